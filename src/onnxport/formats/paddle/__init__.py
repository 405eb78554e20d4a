"""PaddlePaddle inference models: the protobuf programs of 1.x and 2.x, and the PIR JSON of 3.x."""

import sys
from pathlib import Path

from onnxport.formats.format import TEXT_START, VARINT, Format, Glimpse, Saved, lazily, packages_of

# A ProgramDesc begins with block 0, whose parent is -1.
_PROGRAM = rb"\x0a" + VARINT + rb"\x08\x00\x10\xff"


class Paddle(Format):
    name = "paddle"
    title = "Paddle"
    options = frozenset({"weights", "paddle_version"})
    channels_first = True
    live_models = "a Paddle layer"
    companions = r"\.pdiparams(\.info)?|\.[wb]_\d+|^(__)?params(__)?"
    whole_weights = r"\.pdiparams|^(__)?params(__)?"

    read = lazily("reader.read")
    rules = lazily("rules.RULES")
    survey = lazily("survey.survey")
    oracle = lazily("oracle.PaddleOracle")

    def recognises(self, file: Glimpse) -> bool:
        return file.begins(_PROGRAM, TEXT_START + rb'\{.*"(base_code|program)"\s*:\s*\{')

    def mistake(self, file: Glimpse) -> str | None:
        if file.begins(rb"[\x01\x02]\0(v?\d+\.\d+|[0-9a-f]{7})"):
            return (
                "is a Paddle Lite model, compiled for one device; "
                "convert the inference model that it was made from"
            )
        if file.path.suffix.lower() in (".pdparams", ".pdopt"):
            return (
                "is a Paddle training checkpoint, with no graph; export an inference model with "
                "paddle.jit.save(layer, 'model', input_spec=[...]) or your toolkit's export_model.py"
            )
        return None

    def save(self, model: object, folder: Path, signature: object) -> Saved | None:
        if "paddle" not in packages_of(model):
            return None
        sys.modules["paddle"].jit.save(model, str(folder / "model"), signature)
        return Saved(folder)
