"""TFLite (LiteRT) flatbuffers, and MediaPipe's bundles of them."""

from onnxport.formats.format import Format, Glimpse, lazily


class TFLite(Format):
    name = "tflite"
    title = "TFLite"
    options = frozenset({"signature", "signature_names", "member", "dequantize", "delegate"})

    read = lazily("reader.read")
    rules = lazily("rules.RULES")
    survey = lazily("survey.survey")
    contents = lazily("contents.TFLiteContents")
    oracle = lazily("oracle.LiteRT")

    def recognises(self, file: Glimpse) -> bool:
        is_bundle = any("/" not in name and name.endswith((".tflite", ".task")) for name in file.zipped)
        return is_bundle or file.begins(rb"....TFL3")
