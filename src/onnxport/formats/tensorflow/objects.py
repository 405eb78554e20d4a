"""The traced functions of a SavedModel's root object, for a model that has no signature.

The graph holds such a function but never calls it, so the call is added here, with all that it captures.
"""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnxport.base.diagnostics import notify
from onnxport.base.errors import InvalidModelError, UnsupportedError, UsageError
from onnxport.base.text import table
from onnxport.formats.tensorflow import restoring, schema
from onnxport.formats.tensorflow.checkpoint import Checkpoint, open_checkpoint
from onnxport.formats.tensorflow.model import Signature, Stored
from onnxport.formats.tensorflow.nodes import Node, new_node, tensor_name
from onnxport.formats.tensorflow.values import dtype_of, shape_of
from onnxport.graph.types import tensor_type
from onnxport.graph.weights import load

CALL = "(call)"  # no node of TensorFlow's own has such a name
_KERAS_OWN = ("_default_save_signature", "call_and_return_all_conditional_losses")
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


class Trace(NamedTuple):
    attribute: str  # of the root object
    position: int  # among that function's traces
    name: str  # in the graph's library
    arguments: Mapping[str, Any]  # each leaf as a StructuredValue
    saved: Any

    @property
    def tensors(self) -> dict[str, Any]:
        specs = {path: x.tensor_spec for path, x in self.arguments.items() if x.HasField("tensor_spec")}
        return {spec.name or path: spec for path, spec in specs.items()}

    @property
    def is_training(self) -> bool:
        return any(x.flag for path, x in self.arguments.items() if path in ("training", "is_training"))

    @property
    def described(self) -> str:
        def shown(x: Any) -> object:
            if x.HasField("tensor_spec"):
                return tensor_type(dtype_of(x.tensor_spec.dtype), shape_of(x.tensor_spec.shape))
            return next((value for field, value in x.ListFields() if field.message_type is None), None)

        return ", ".join(f"{path}={shown(x)}" for path, x in self.arguments.items())


def traces_of(objects: Any) -> dict[str, Trace]:
    """By the name that `--signature` takes: the attribute's, and a number if it has several."""
    found = {}
    for child in objects.nodes[0].children if objects.nodes else ():
        function = _object(objects, child.node_id).function
        for position, name in enumerate(() if child.name in _KERAS_OWN else function.traces):
            saved, key = (
                objects.traces[name],
                f"{child.name}/{position}" if function.traces[1:] else child.name,
            )
            found[key] = Trace(
                child.name, position, name, dict(_arguments(function.spec, saved.inputs)), saved
            )
    return found


def chosen_trace(objects: Any, wanted: str | None) -> Trace | None:
    """Unless one is wanted: that for inference, of `__call__` or else of the only function."""
    traces = traces_of(objects)
    if wanted is not None:
        return traces.get(wanted)
    likely = {key: x for key, x in traces.items() if x.attribute == "__call__"} or traces
    likely = {key: x for key, x in likely.items() if not x.is_training} or likely
    if len({(x.attribute, x.described) for x in likely.values()}) > 1:
        rows = [[f"  --signature {shlex.quote(key)}", x.described] for key, x in likely.items()]
        raise UsageError("the SavedModel has no signature, and several functions; add one of:", *table(rows))
    if not likely:
        raise UsageError("the SavedModel has no signature and no traced function; save it with `signatures=`")
    key, trace = next(iter(likely.items()))
    notify(f"the SavedModel has no signature, so its function {key!r} was taken")
    return trace


def _object(objects: Any, index: int) -> Any:
    if not 0 <= index < len(objects.nodes):
        raise InvalidModelError("the SavedModel's graph of objects is damaged")
    return objects.nodes[index]


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """In the order of `tf.nest.flatten`."""
    items = [*enumerate([*value.list.values, *value.tuple.values]), *sorted(value.dict.fields.items())]
    items += [(pair.key, pair.value) for pair in value.named_tuple.values]
    if not any(map(value.HasField, ("list", "tuple", "dict", "named_tuple"))):
        yield path, value
    for key, item in items:
        yield from _leaves(item, f"{path}_{key}" if path else str(key))


def _arguments(spec: Any, inputs: Any) -> Iterator[tuple[str, Any]]:
    """`inputs` is a pair of the positional ones and the keywords."""
    listed = [pair.value.list.values for pair in spec.arguments.named_tuple.values if pair.key == "args"]
    names = [x.text for each in listed for x in each if x.text != "self"]
    for part in inputs.tuple.values:
        for position, value in enumerate(part.tuple.values):
            yield from _leaves(value, names[position] if position < len(names) else f"args_{position}")
        yield from _leaves(part, "") if part.HasField("dict") else ()


def add_call(stored: Stored, meta: Any, trace: Trace, location: Path) -> None:
    """Gives the model a signature, whose outputs are the results of that call."""
    results = dict(_leaves(trace.saved.outputs, ""))
    if any(x.HasField("composite") for x in [*trace.arguments.values(), *results.values()]):
        raise UnsupportedError(f"{trace.attribute} has ragged or sparse tensors; save it with `signatures=`")
    paths = [path for path, x in results.items() if x.HasField("tensor_spec")]
    is_dict = trace.saved.outputs.HasField("dict")
    inputs = {
        name: new_node("Placeholder", f"{CALL} {k}", dtype=dtype_of(spec.dtype), shape=shape_of(spec.shape))
        for k, (name, spec) in enumerate(trace.tensors.items())
    }
    captures = _Captures(stored, meta)
    operands = [*(node.outputs[0] for node in inputs.values()), *map(captures.tensor, trace.saved.captures)]
    call = new_node("StatefulPartitionedCall", CALL, operands, len(paths), f=trace.name)
    stored.graph.add(*inputs.values(), call)
    outputs = {path if is_dict else f"output_{k}": call.outputs[k] for k, path in enumerate(paths)}
    stored.signature = Signature({name: node.outputs[0] for name, node in inputs.items()}, outputs, {})
    if captures.variables:
        keys = _checkpoint_keys(open_checkpoint(restoring.index_file(location)))
        saver = restoring.by_keys(
            stored.graph, {x: keys.get(k, x.name) for k, x in captures.variables.items()}
        )
        restoring.restore(stored, location, saver)


class _Captures:
    """The graph's tensor for each object. A table has the name that loading fills it under."""

    def __init__(self, stored: Stored, meta: Any):
        self._graph, self._objects, self._assets = stored.graph, meta.object_graph_def, meta.asset_file_def
        self.variables: dict[int, Node] = {}

    def tensor(self, index: int) -> str:
        saved = _object(self._objects, index)
        if saved.HasField("variable"):
            name = f"{saved.variable.name or 'variable'} ({index})"
            node = self.variables[index] = new_node("VarHandleOp", name, dtype=dtype_of(saved.variable.dtype))
        elif saved.HasField("constant"):
            return tensor_name(saved.constant.operation)
        elif saved.HasField("asset") and 0 <= saved.asset.index < len(self._assets):
            return tensor_name(self._assets[saved.asset.index].tensor_info.name)
        else:
            makers = (x.node_id for x in saved.children if x.name == "_create_resource")
            names = [name for k in makers for name in _object(self._objects, k).function.traces]
            if not names:
                raise UnsupportedError(
                    "the function captures an object that is neither a variable nor a table"
                )
            node = new_node("StatefulPartitionedCall", f"{CALL} object {index}", f=names[0])
        self._graph.add(node)
        return node.outputs[0]


def _checkpoint_keys(checkpoint: Checkpoint) -> dict[int, str]:
    """The checkpoint numbers its objects as the SavedModel does."""
    stored = np.asarray(load(checkpoint.read("_CHECKPOINTABLE_OBJECT_GRAPH"))).item()
    objects = schema.parse("Tracked", stored if isinstance(stored, bytes) else str(stored).encode())
    return {
        k: x.key for k, each in enumerate(objects.nodes) for x in each.attributes if x.key.endswith(_VALUE)
    }
