"""Converts a saved model, runs it in onnxruntime and compares it with the framework's answers."""

import copy
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime

import onnxport
from tests.kit.census import Observation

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


def assert_converts(source, runs, *, edges=(), rtol=None, atol=None, warns=None, **options):
    """Check a saved model against `runs`, a list of (inputs, outputs) that its framework computed.

    Inputs and outputs are lists in the model's order, or dicts by name. State is carried from one
    run to the next, and on through `edges`, the variants that the framework then answered. Any warning or
    notice fails the test unless it holds the text `warns`. Gives the result of `convert`, and enters
    what was compared in the census.
    """
    with Observation().watching() as observation:
        result = onnxport.convert(source, **options)
    expected = [warns] if isinstance(warns, str) else warns or []
    assert all(any(text in w for text in expected) for w in result.warnings), result.warnings
    assert all(any(text in w for w in result.warnings) for text in expected), result.warnings

    calls = _Calls(result.model, rtol, atol)
    assert runs
    for inputs, outputs in runs:
        calls.compare(inputs, outputs)
    failures = []
    for variant in edges:
        comparable = observation.comparable(variant.kind)
        try:
            if variant.outputs is not None and any(comparable):
                calls.compare(variant.inputs, variant.outputs, comparable)
            observation.credit(variant, variant.changed)
        except Exception as error:
            failures.append(f"on the edge {variant.kind!r}: {error}")
    observation.enter()
    assert not failures, "\n".join(failures)
    return result


class _Calls:
    """Consecutive calls of a converted model."""

    def __init__(self, model, rtol, atol):
        self._runtime, self._tolerances, self._state = session(model), (rtol, atol), {}
        self._model, self._names = model, [value.name for value in self._runtime.get_outputs()]
        self._own = [name for name in self._names if not name.endswith(".next")]

    def compare(self, inputs, outputs, comparable=None):
        wanted = outputs if isinstance(outputs, dict) else dict(zip(self._own, outputs, strict=True))
        assert set(self._own) == set(wanted)
        flags = zip(self._own, comparable or [True] * len(self._own), strict=False)
        compared = [name for name, is_comparable in flags if is_comparable and wanted[name] is not None]
        got = self._run(inputs, compared)
        for name in compared:
            assert_same(got[name], _settled(wanted[name], got[name]), *self._tolerances, name)

    def _run(self, inputs, compared):
        """An output that is not compared may fail, as it did in the framework."""
        arrays = feeds(self._runtime, inputs) | self._state
        try:
            got = dict(zip(self._names, self._runtime.run(None, arrays), strict=True))
        except Exception:
            if compared == self._own:
                raise
            part = _part(self._model, compared)
            return dict(zip(compared, session(part).run(compared, arrays), strict=True)) if compared else {}
        self._state = {name.removesuffix(".next"): got[name] for name in self._names if name not in self._own}
        return got


def _part(model, outputs):
    def reads(node):
        inner = [each for attribute in node.attribute for each in attribute.g.node]
        return {*node.input}.union(*map(reads, inner))

    part, needed = copy.deepcopy(model), set(outputs)
    for index, node in reversed(list(enumerate(model.graph.node))):
        if needed.intersection(filter(None, node.output)):
            needed |= reads(node)
        else:
            del part.graph.node[index]
    del part.graph.output[:]
    part.graph.output.extend(value for value in model.graph.output if value.name in outputs)
    return part


def _settled(wanted, got):
    """A kit masks the elements for which its framework has several answers."""
    if np.ma.is_masked(wanted) and (wanted.shape, wanted.dtype) == (got.shape, got.dtype):
        return np.where(wanted.mask, got, wanted.data)
    return wanted


def op_counts(model):
    """How many nodes of each operator a ModelProto has, those of subgraphs included."""
    counts, graphs = Counter(), [model.graph]
    while graphs:
        for node in graphs.pop().node:
            counts[node.op_type] += 1
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return counts
