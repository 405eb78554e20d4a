"""--inputs, --outputs and --shape on a format whose reader leaves them to the shared code."""

import numpy as np
import pytest
from onnx import parser

import onnxport
from onnxport import convert
from onnxport.base.errors import UnsupportedError, UsageError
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


def reshaping(saved, *targets):
    """Reshapes in a row, with a Neg after each so that they stay apart."""
    constants = ", ".join(f"int64[{len(t)}] s{k} = {{{str(t)[1:-1]}}}" for k, t in enumerate(targets))
    steps = " ".join(f"r{k} = Reshape(x{k}, s{k}) x{k + 1} = Neg(r{k})" for k in range(len(targets)))
    result = ",".join("?" * len(targets[-1]))
    return parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 18]>
        g (float{saved} x0) => (float[{result}] x{len(targets)}) <{constants}> {{ {steps} }}"""
    ).SerializeToString()


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    ("saved", "targets", "new", "expected"),
    [
        ([1, 2, 3], [[1, 6]], [4, 2, 3], (4, 6)),
        ([1, 2, 3], [[1, -1]], [4, 2, 3], (4, 6)),
        ([1, 2, 3], [[-1, 3]], [4, 2, 3], (8, 3)),
        ([1, 6], [[1, 6]], [4, 6], (4, 6)),
        ([2, 6], [[2, 2, 3]], [5, 6], (5, 2, 3)),
        ([1, 7, 7, 12], [[1, 147, 4]], [2, 3, 5, 12], (2, 45, 4)),
        ([1, 5, 8], [[1, 5, 2, 4]], [1, 9, 8], (1, 9, 2, 4)),
        ([1, 5, 8], [[-1, 8], [1, 5, 8]], [3, 5, 8], (3, 5, 8)),
    ],
)
def test_a_reshape_follows_new_sizes(saved, targets, new, expected, is_dynamic):
    dims = [f"d{k}" if is_dynamic and a != b else b for k, (a, b) in enumerate(zip(saved, new, strict=True))]
    (y,) = run(convert(reshaping(saved, *targets), shapes={"x0": dims}).model, floats(*new))
    np.testing.assert_array_equal(y, floats(*new).reshape(expected) * (-1) ** len(targets), strict=True)


@pytest.mark.parametrize(
    ("saved", "targets", "new"),
    [
        ([1, 12], [[1, 3, 4]], [1, "T"]),
        ([1, 5, 8], [[5, 1, 8]], ["N", 5, 8]),
        ([5, 1, 8], [[-1, 8], [5, 1, 8]], [5, "N", 8]),
        ([1, 5, 8], [[-1, 8], [1, 5, 8]], ["N", "T", 8]),
    ],
)
def test_a_reshape_that_could_follow_in_several_ways_is_refused(saved, targets, new):
    with pytest.raises(UnsupportedError, match="holds only for the sizes"):
        convert(reshaping(saved, *targets), shapes={"x0": new}, strict=True)


def test_a_graph_keeps_its_only_input_though_the_output_does_not_read_it():
    value = 'attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape {} float_val: 2 } } }'
    kind = 'attr { key: "dtype" value { type: DT_FLOAT } }'
    shape = 'attr { key: "shape" value { shape { dim { size: 2 } } } }'
    text = f'node {{ name: "x" op: "Placeholder" {kind} {shape} }}'
    text += f'node {{ name: "y" op: "Const" {kind} {value} }}'
    assert [x.name for x in onnxport.convert(text.encode(), outputs="y").summary.inputs] == ["x:0"]
