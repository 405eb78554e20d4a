"""Builds a model straight from a function of Tensors, for tests of the core."""

import onnx

from onnxport.graph.types import tensor_type
from onnxport.runtimes import named
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton
from tests.kit.compare import assert_same, run
from tests.kit.data import floats

TUNED = named("onnxruntime")


def weights(*shape, seed=0):
    return constant(floats(*shape, low=-0.5, high=0.5, seed=seed))


def trace(function, *arrays, dynamic=False, dims=None):
    """A model whose inputs have the types of `arrays`, but for any `dims`; with `dynamic`, no sizes."""
    names = [f"x{index}" for index in range(len(arrays))]
    dims = dims or [[None] * x.ndim if dynamic else x.shape for x in arrays]
    types = [tensor_type(x.dtype, sizes) for x, sizes in zip(arrays, dims, strict=True)]
    inputs = list(map(parameter, types, names))
    with builder.new_graph():
        results = function(*inputs)
    outputs = [results] if isinstance(results, Tensor) else list(results)
    return Model(Graph(inputs, outputs), names, [f"y{index}" for index in range(len(outputs))])


def export(model, *, opset=None, optimize=False, without=(), runtime=TUNED):
    skeleton = build_skeleton(
        *runtime.lower(runtime.optimize(model) if optimize else model, opset, without=without)
    )
    files.check(skeleton)
    return onnx.ModelProto.FromString(files.to_bytes(skeleton))


def evaluate(function, *arrays, dynamic=False, **options):
    """What onnxruntime computes for a function of Tensors: one array, or a list of several."""
    results = run(export(trace(function, *arrays, dynamic=dynamic), **options), *arrays)
    return results[0] if len(results) == 1 else results


def optimised(function, *arrays, dims=None, opset=20, runtime=TUNED):
    """The model after the passes, which must compute what it did before them."""
    model = trace(function, *arrays, dims=dims)
    result = export(model, optimize=True, opset=opset, runtime=runtime)
    for got, want in zip(run(result, *arrays), run(export(model), *arrays), strict=True):
        assert_same(got, want)
    return result
