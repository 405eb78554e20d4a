"""Compares a graph after the passes with the same graph before them, on ordinary and awkward values."""

import numpy as np
import onnxruntime

from tests.kit.compare import assert_same, feeds, run
from tests.kit.data import rng
from tests.kit.graphs import export, trace

AWKWARD = [np.nan, np.inf, -np.inf, -0.0, 0.0]


def run_literally(model, *arrays):
    """Node by node, without onnxruntime's own rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, feeds(session, arrays))


def with_one(value, x, seed=0):
    """A float array with the value at one place."""
    x = x.copy()
    if x.dtype.kind == "f" and x.size:
        x.flat[rng(seed, x.shape).integers(x.size)] = value
    return x


def assert_unchanged(function, *arrays, dims=None, opset=20, awkward=AWKWARD):
    """Gives the optimised model, which is run as users run it."""
    model = trace(function, *arrays, dims=dims)
    before, after = export(model, opset=opset), export(model, opset=opset, optimize=True)
    for inputs in [arrays, *([with_one(value, arrays[0]), *arrays[1:]] for value in awkward)]:
        for got, want in zip(run(after, *inputs), run_literally(before, *inputs), strict=True):
            assert_same(got, want)
    return after
