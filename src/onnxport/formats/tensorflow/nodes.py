"""TensorFlow's nodes, and their order.

A tensor is `node:k`, and `^node` stands for that node's having run.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from onnxport.base.errors import InvalidModelError
from onnxport.formats.protobuf import require_text
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.operators import signature_of
from onnxport.formats.tensorflow.values import attribute_of, tensor_of
from onnxport.graph.dtypes import Array
from onnxport.graph.weights import load

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall", "BatchFunction"})
# Operators that give their first operand as it is. So does a call's node, once the function is inlined.
PASSING = CALLS | {
    f"{prefix}{op}"
    for prefix in ("", "Ref")
    for op in ("Identity", "Enter", "Exit", "NextIteration", "Switch")
}
# Operators whose results come from outside the graph, and so become inputs.
FED = frozenset(
    """
    Placeholder PlaceholderV2 IteratorGetNext IteratorGetNextSync QueueDequeue QueueDequeueV2
    QueueDequeueMany QueueDequeueManyV2 QueueDequeueUpTo QueueDequeueUpToV2
    """.split()
)
_LARGE_NODE = 1 << 12
_ASSIGNING = ("Assign", "ResourceScatter", "ResourceApply", "ResourceSparseApply", "Apply", "SparseApply")
_OTHER_EFFECTS = frozenset(
    """
    ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax ScatterNdUpdate
    ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax StridedSliceAssign ResourceStridedSliceAssign
    CountUpTo ResourceCountUpTo RngSkip RngReadAndSkip InitializeTable InitializeTableV2
    InitializeTableFromTextFile InitializeTableFromTextFileV2 LookupTableImport LookupTableImportV2
    LookupTableInsert LookupTableInsertV2 LookupTableRemoveV2
    """.split()
)


class Region(NamedTuple):
    """A branch, or a loop's condition or body. It reads by name whatever it does not define."""

    parameters: Sequence[str]
    results: Sequence[str]
    nodes: Sequence[Node]


@dataclass(slots=True, eq=False)
class Node:
    op: str
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attrs: Mapping[str, Any]
    after: Sequence[str] = ()  # all else that must come first
    marks: Sequence[str] = ()  # the `^node`s that it stands for
    regions: Sequence[Region] = ()

    @property
    def needs(self) -> list[str]:
        return [*self.inputs, *self.after]

    @property
    def resource(self) -> str | None:
        """The name of the variable or table that it is a handle to."""
        if "HashTable" in self.op:
            return str(self.attrs.get("shared_name") or self.name)
        return self.name if self.op in ("VarHandleOp", "Variable", "VariableV2") else None

    @property
    def has_effect(self) -> bool:
        """Whether it changes a variable or a table."""
        return _changes_state(self.op) or any(n.has_effect for region in self.regions for n in region.nodes)


@functools.cache
def _changes_state(op: str) -> bool:
    return op.startswith(_ASSIGNING) or op in _OTHER_EFFECTS


def tensor_name(name: str) -> str:
    return name if ":" in name or name.startswith("^") else f"{name}:0"


def read_node(data: memoryview) -> Node:
    if len(data) <= _LARGE_NODE:
        proto = schema.parse("RawNode", data)
        attrs = dict(map(_small_attribute, proto.attr[:]))
    else:
        proto = schema.parse_without(data, "RawNode", "attr")
        attrs = dict(map(_large_attribute, schema.select(data, "RawNode", "attr")))
    op, name, references = proto.op, proto.name, proto.input[:]
    require_text(op, name, *references)
    signature = signature_of(op)
    try:
        count = 1 if signature is None else signature.result_count(attrs)
    except InvalidModelError as error:
        raise InvalidModelError(f"{op} {name!r}: {error}") from error
    if op == "Const" and not callable(attrs.get("value")):
        raise InvalidModelError(f"the constant {name!r} has no value")
    inputs = [reference for reference in references if not reference.startswith("^")]
    after = references[len(inputs) :]
    return Node(op, name, inputs, [f"{name}:{k}" for k in range(count)], attrs, after, (f"^{name}",))


@functools.lru_cache(4096)
def _small_attribute(data: bytes | memoryview) -> tuple[str, Any]:
    entry = schema.parse("Attribute", data)
    require_text(entry.key)
    return entry.key, attribute_of(entry.value)


def _large_attribute(data: memoryview) -> tuple[str, Any]:
    """A tensor's content stays where it is in the file."""
    for tensor in schema.select(data, "Attribute", "value", "tensor"):
        key = schema.parse_without(data, "Attribute", "value").key
        return key, functools.partial(_mapped_tensor, tensor)
    return _small_attribute.__wrapped__(data)


def _mapped_tensor(data: memoryview) -> Any:
    content = next(schema.select(data, "Tensor", "tensor_content"), None)
    return tensor_of(schema.parse_without(data, "Tensor", "tensor_content"), content)


def producers(nodes: Iterable[Node]) -> dict[str, Node]:
    return {name: node for node in nodes for name in (*node.outputs, *node.marks)}


def in_order(roots: Iterable[str], producer: Callable[[str], Node | None]) -> list[Node]:
    """The nodes that `roots` need, each after those that it needs, but for a loop's way back."""
    order: list[Node] = []
    finished: dict[Node, bool] = {}
    pending: list[str | Node] = [*reversed(list(roots))]
    ways_back: list[str] = []
    while pending or ways_back:
        item = pending.pop() if pending else ways_back.pop()
        if isinstance(item, Node):
            finished[item] = True
            order.append(item)
        elif (node := producer(item)) is None or finished.get(node):
            continue
        elif pending and node.op.endswith("NextIteration"):
            ways_back.append(item)
        elif node in finished:
            raise InvalidModelError(f"the graph has a cycle through {node.name!r}")
        else:
            finished[node] = False
            pending += [node, *node.needs[::-1]]
    return order


def passed_on(tensor: str, producer: Callable[[str], Node | None], ops: Iterable[str] = ("Identity",)) -> str:
    """The tensor that this one is a copy of."""
    seen = set[Node]()
    while (
        (node := producer(tensor))
        and node.op in ops
        and node.inputs
        and not node.regions
        and node not in seen
    ):
        seen.add(node)
        tensor = node.inputs[0]
    return tensor


def constant_node(tensor: str, value: Array) -> Node:
    return Node("Const", tensor, [], [tensor], {"value": lambda: value})


def constant_value(tensor: str, index: Mapping[str, Node]) -> Array | None:
    """What a tensor holds, if it is a Const or a copy of one."""
    node = index.get(passed_on(tensor, index.get, PASSING))
    return load(node.attrs["value"]()) if node is not None and node.op == "Const" else None
