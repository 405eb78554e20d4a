"""The source formats. Each is a package that can recognise, read, describe, save and run its models."""

from pathlib import Path

from onnxport.base.errors import UsageError
from onnxport.formats import keras, onnx, paddle, pytorch, stablehlo, tensorflow, tflite
from onnxport.formats.format import Format, Saved

# The first that recognises a file, or that can save a live model, has it.
FORMATS: list[Format] = [
    paddle.Paddle(),
    tflite.TFLite(),
    keras.Keras(),
    pytorch.PyTorch(),
    stablehlo.StableHLO(),
    tensorflow.TensorFlow(),
    onnx.Onnx(),
]


def named(name: str) -> Format:
    for format in FORMATS:
        if format.name == name:
            return format
    raise UsageError(f"the formats are {', '.join(format.name for format in FORMATS)}, not {name!r}")


def save_live(model: object, folder: Path, signature: object) -> Saved:
    for format in FORMATS:
        if saved := format.save(model, folder, signature):
            return saved
    *others, last = ["a path", "a file's bytes", *filter(None, (format.live_models for format in FORMATS))]
    raise UsageError(f"cannot convert a {type(model).__name__}; give {', '.join(others)} or {last}")
