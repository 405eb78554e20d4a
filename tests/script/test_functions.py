"""`onnxport.functions` against ONNX's own operators, as its reference evaluator computes them in float64."""

import math

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from onnxport import functions
from onnxport.lowering.decompositions import activations
from tests.kit.compare import op_counts, run, session
from tests.script.kit import assert_all_same, calling, types_of

X = np.array([-6e4, -800, -30, -3.5, -1, -0.5, -1e-3, 0, 1e-3, 0.25, 0.5, 1, 2.5, 30, 800, 3e4])
CASES = [
    *((name, [], {}) for name in functions.__all__ if name != "PRelu"),
    ("Celu", [], {"alpha": 2.0}),
    ("Clip", [-0.75], {}),
    ("Clip", [None, 0.75], {}),
    ("Clip", [-2, 0.75], {}),
    ("Elu", [], {"alpha": 0.5}),
    ("Gelu", [], {"approximate": "tanh"}),
    ("HardSigmoid", [], {"alpha": 0.25, "beta": 0.375}),
    ("LeakyRelu", [], {"alpha": 0.125}),
    ("PRelu", [[0.25]], {}),
    ("Selu", [], {"alpha": 2.0, "gamma": 0.5}),
    ("Shrink", [], {"bias": 0.25, "lambd": 1.0}),
    ("ThresholdedRelu", [], {"alpha": 0.25}),
]
# ONNX keeps an attribute in float32, so these defaults are a little off in it.
ROUNDED_DEFAULTS = {"HardSigmoid", "HardSwish", "LeakyRelu"}


def reference(name, arrays, attributes):
    x = arrays[0].astype("float64")
    # Here the evaluator overflows, or computes in float32.
    if name in ("Softplus", "Mish"):
        return np.logaddexp(x, 0) if name == "Softplus" else x * np.tanh(np.logaddexp(x, 0))
    if name == "Gelu" and attributes:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    if name == "Gelu":
        return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2
    inputs = {f"x{index}": x.astype("float64") for index, x in enumerate(arrays) if x is not None}
    names = ["" if x is None else f"x{index}" for index, x in enumerate(arrays)]
    declared = [helper.make_tensor_value_info(name, 11, None) for name in [*inputs, "y"]]
    graph = helper.make_graph(
        [helper.make_node(name, names, ["y"], **attributes)], "g", declared[:-1], declared[-1:]
    )
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(helper.make_model(graph)).run(None, inputs)[0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("name", "operands", "attributes"), CASES)
def test_matches_the_operator(name, operands, attributes, dtype):
    function = getattr(functions, name)
    arrays = [None if x is None else np.array(x, dtype) for x in [X, *operands]]
    given = [x for x in arrays if x is not None]
    want = reference(name, arrays, attributes).astype(dtype)
    rounded = dtype == "float64" and name in ROUNDED_DEFAULTS and not attributes
    tolerances = {"rtol": 1e-7} if rounded else {}
    assert_all_same(function(*arrays, **attributes), want, **tolerances)

    types = [None if x is None else types_of([x])[0] for x in arrays]
    model = function.to_model_proto(input_types=types, attributes=attributes)
    assert op_counts(model).keys().isdisjoint(functions.__all__)
    feed = dict(zip([value.name for value in model.graph.input], given, strict=True))
    assert_all_same(session(model).run(None, feed), want, **tolerances)

    # onnxruntime has no Erf for float64, and only a function that knows its type can make up for that.
    proto = function.to_function_proto(input_types=types if (name, dtype) == ("Gelu", "float64") else ())
    assert_all_same(run(calling(proto, arrays, [want], **attributes), *given), want, **tolerances)


def test_they_are_the_decompositions():
    assert functions.Selu.__wrapped__ is activations.selu
