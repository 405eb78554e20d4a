"""--inputs, --outputs and --shape on a format whose reader leaves them to the shared code."""

import numpy as np
import pytest
from onnx import parser

from onnxport import convert
from onnxport.errors import UsageError
from tests.kit.compare import run
from tests.kit.data import floats

MODEL = parser.parse_model(
    """<ir_version: 8, opset_import: ["": 18]>
    g (float[2, 3] x, float[3] shift) => (float[2, 3] y) {
        doubled = Add(x, x)
        shifted = Add(doubled, shift)
        y = Neg(shifted)
    }"""
).SerializeToString()


def names(result):
    return [
        [value.name for value in values] for values in (result.model.graph.input, result.model.graph.output)
    ]


def test_an_inner_output_drops_the_inputs_that_it_does_not_need():
    result = convert(MODEL, outputs=["doubled"])
    assert names(result) == [["x"], ["doubled"]]
    np.testing.assert_array_equal(run(result.model, floats(2, 3))[0], floats(2, 3) * 2)


def test_an_inner_input_gets_its_type_from_what_made_it():
    result = convert(MODEL, inputs=["doubled"])
    assert names(result) == [["doubled", "shift"], ["y"]]
    assert "also need 'shift'" in result.warnings[0]
    np.testing.assert_array_equal(run(result.model, floats(2, 3), floats(3))[0], -(floats(2, 3) + floats(3)))


def test_a_fixed_size_can_be_freed():
    model = convert(MODEL, shapes={"x": ["batch", 3]}).model
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert run(model, floats(5, 3), floats(3))[0].shape == (5, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["dubled"]}, "did you mean 'doubled'"),
        ({"inputs": ["x", "x"]}, "names a tensor twice"),
        ({"shapes": {"q": [1]}}, "no input 'q'; it has 'x', 'shift'"),
        ({"shapes": {"x": [1]}}, "cannot have 1 dims"),
    ],
)
def test_a_wrong_choice_is_explained(options, message):
    with pytest.raises(UsageError, match=message):
        convert(MODEL, **options)
