"""A loaded model, alone and inside a script function."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxport
from onnxport import UsageError, script
from onnxport.types import FLOAT, UINT8
from tests.kit.compare import assert_same, run
from tests.kit.data import floats, ints
from tests.kit.tflite import record
from tests.script.kit import assert_all_same

DIGITS = Path(__file__).parents[2] / "examples" / "digits.tflite"


def test_it_runs_and_is_inlined():
    model, pixels = onnxport.load(DIGITS), ints(1, 16, 16, high=256, dtype="uint8")
    images = pixels[..., None] / np.float32(255)
    ((_, (want,)),) = record(DIGITS.read_bytes(), [[images]])
    assert_same(model(images), want)
    assert_same(model(**{model.input_names[0]: images}), want)

    @script
    def classify(x: UINT8["N", 16, 16]):  # noqa: F821
        return model(x[..., None].astype("float32") / 255).max(-1)

    assert_all_same([classify(pixels), *run(classify.to_model_proto(), pixels)], [want.max(-1)] * 2)
    assert tuple(value.name for value in model.to_model_proto().graph.output) == model.output_names
    with pytest.raises(UsageError, match=r"is float64\[1, 16, 16, 1\], but must be FLOAT"):
        model(images.astype("float64"))


def test_names_defaults_and_fixed_sizes():
    source = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        g (float[1] bias, float[2] "in:0") => (float[2] y, int64 size) <float[1] bias = {5}> {
            y = Add("in:0", bias)
            size = Size(y)
        }""")
    model, x = onnxport.load(source.SerializeToString()), floats(2)
    assert_all_same(model(x), [x + 5, np.int64(2)])
    assert_all_same(model(**{"in:0": x}, bias=[1]), [x + 1, np.int64(2)])
    wrapped = script(lambda x: model(x)).to_model_proto(input_types=[FLOAT["N"]])
    assert_all_same(run(wrapped, x), [x + 5, np.int64(2)])
    with pytest.raises(Exception, match="reshaped"):
        run(wrapped, floats(3))
