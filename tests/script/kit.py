"""Runs a script function in each of its forms."""

import numpy as np
import onnx
from onnx import helper

from onnxport.scripting.annotations import annotation
from tests.kit.compare import assert_same, run


def types_of(arrays, dynamic=True):
    return [annotation(x.dtype, [None] * x.ndim if dynamic else x.shape) for x in map(np.asarray, arrays)]


def as_model(function, *arrays, dynamic=True, opset=None, **attributes):
    types = types_of(arrays, dynamic)
    return run(function.to_model_proto(input_types=types, opset=opset, attributes=attributes), *arrays)


def calling(proto, arrays, expected, **attributes):
    """A model of one node, which calls a FunctionProto. An array that is None is left out."""

    def declared(name, x):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)

    names = ["" if x is None else f"x{index}" for index, x in enumerate(arrays)]
    inputs = [declared(name, x) for name, x in zip(names, arrays, strict=True) if name]
    outputs = [declared(f"y{index}", np.asarray(y)) for index, y in enumerate(expected)]
    node = helper.make_node(proto.name, names, [y.name for y in outputs], domain=proto.domain, **attributes)
    model = helper.make_model(
        helper.make_graph([node], "caller", inputs, outputs),
        opset_imports=[*proto.opset_import, helper.make_opsetid(proto.domain, 1)],
        functions=[proto],
        ir_version=10,
    )
    onnx.checker.check_model(model, full_check=True)
    return model


def as_function(function, arrays, expected, **attributes):
    model = calling(function.to_function_proto(), arrays, expected, **attributes)
    return run(model, *(x for x in arrays if x is not None))


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def assert_all_same(got, want, **tolerances):
    for x, y in zip(listed(got), listed(want), strict=True):
        assert_same(x, y, **tolerances)


def assert_agrees(function, *calls, generic=False):
    """numpy, the eager run and one exported model agree on each call. The function must suit numpy."""
    model = function.to_model_proto(input_types=types_of(calls[0]))
    for arrays in calls:
        want = function.__wrapped__(*(np.array(x) for x in arrays))
        assert_all_same(function(*arrays), want)
        assert_all_same(run(model, *arrays), want)
        if generic:
            assert_all_same(as_function(function, arrays, listed(want)), want)
    return model
