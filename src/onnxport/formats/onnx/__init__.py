"""ONNX as a source format, at any opset."""

from onnxport.formats.format import Format, Glimpse, lazily


class Onnx(Format):
    name = "onnx"
    title = "ONNX"
    is_runnable = True
    channels_first = True
    companions = r"\.onnx[._]data"
    is_a_result = True

    read = lazily("reader.read")
    rules = lazily("rules.RULES")
    survey = lazily("survey.survey")
    contents = lazily("contents.OnnxContents")
    oracle = lazily("oracle.OnnxOracle")

    def recognises(self, file: Glimpse) -> bool:
        # The IR version, and then any later field.
        return file.begins(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")
