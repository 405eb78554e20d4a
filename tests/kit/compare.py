"""Converts a saved model, runs it in onnxruntime and compares it with the framework's answers."""

import os
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime

import onnxport
from onnxport.frontends.translate import _Frame

CENSUS = Path(__file__).parents[2] / "build" / "census"
TOLERANCES = {"float16": (1e-2, 1e-2), "float32": (1e-4, 1e-5), "float64": (1e-10, 1e-12)}


def session(model):
    """onnxruntime with its default optimisations, on a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if any(opset.domain == "ai.onnx.contrib" for opset in getattr(model, "opset_import", ())):
        from onnxruntime_extensions import get_library_path

        options.register_custom_ops_library(get_library_path())
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def feeds(runtime, arrays):
    """Arrays by name, or in the order of the model's required inputs."""
    if not isinstance(arrays, dict):
        arrays = dict(zip([value.name for value in runtime.get_inputs()], arrays, strict=True))
    return {name: _as_text(np.asarray(x)) for name, x in arrays.items()}


def run(model, *arrays):
    runtime = session(model)
    return runtime.run(None, feeds(runtime, arrays))


def _as_text(array):
    if array.dtype.kind not in "OSU":
        return array
    items = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
    return np.array(items, object).reshape(array.shape)


def assert_same(got, want, rtol=None, atol=None, name="the output"):
    """Same type, shape and values. Integers are exact unless `atol` allows them some steps."""
    got, want = _as_text(np.asarray(got)), _as_text(np.asarray(want))
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{name} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
    )
    if want.dtype.name in TOLERANCES:
        default_rtol, default_atol = TOLERANCES[want.dtype.name]
        rtol, atol = default_rtol if rtol is None else rtol, default_atol if atol is None else atol
        np.testing.assert_allclose(got, want, rtol, atol, err_msg=name)
    elif want.dtype.kind in "iu" and want.dtype.itemsize <= 2 and atol:
        np.testing.assert_allclose(got.astype(int), want.astype(int), 0, atol, err_msg=name)
    else:
        np.testing.assert_array_equal(got, want, err_msg=name)


def assert_converts(source, runs, *, rtol=None, atol=None, warns=None, **options):
    """Check a saved model against `runs`, a list of (inputs, outputs) that its framework computed.

    Inputs and outputs are lists in the model's order, or dicts by name. State is carried from one
    run to the next. Any warning fails the test unless it holds the text `warns`. Gives the result
    of `convert`, and enters the rules that it used in the census.
    """
    used = set()
    apply_rule = _Frame._apply_rule

    def recording(frame, node, operands):
        used.add(f"{frame._rules.format} {node.op}")
        return apply_rule(frame, node, operands)

    with mock.patch.object(_Frame, "_apply_rule", recording):
        result = onnxport.convert(source, **options)
    expected = [warns] if isinstance(warns, str) else warns or []
    assert all(any(text in w for text in expected) for w in result.warnings), result.warnings
    assert all(any(text in w for w in result.warnings) for text in expected), result.warnings

    runtime, state = session(result.model), {}
    names = [value.name for value in runtime.get_outputs()]
    own = [name for name in names if not name.endswith(".next")]
    assert runs
    for inputs, outputs in runs:
        got = dict(zip(names, runtime.run(None, feeds(runtime, inputs) | state), strict=True))
        wanted = outputs if isinstance(outputs, dict) else dict(zip(own, outputs, strict=True))
        assert set(own) == set(wanted)
        for name, want in wanted.items():
            assert_same(got[name], want, rtol, atol, name)
        state = {name.removesuffix(".next"): got[name] for name in names if name not in own}

    CENSUS.mkdir(parents=True, exist_ok=True)
    with (CENSUS / str(os.getpid())).open("a") as record:
        record.writelines(f"{entry}\n" for entry in used)
    return result


def op_counts(model):
    """How many nodes of each operator a ModelProto has, those of subgraphs included."""
    counts, graphs = Counter(), [model.graph]
    while graphs:
        for node in graphs.pop().node:
            counts[node.op_type] += 1
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return counts
