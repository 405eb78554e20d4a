"""TensorFlow's nodes, and their order.

A tensor is `node:k`, and `^node` stands for that node's having run.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
# XLA's operators that take a function of scalars, and the attribute that names it.
COMBINERS = {
    "XlaReduce": "reducer",
    "XlaVariadicReduceV2": "reducer",
    "XlaReduceWindow": "computation",
    "XlaScatter": "update_computation",
    "XlaVariadicSort": "comparator",
}
RESTORES = frozenset({"Restore", "RestoreSlice", "RestoreV2"})
VARIABLES = frozenset({"VarHandleOp", "Variable", "VariableV2"})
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
        return self.name if self.op in VARIABLES else None

    @property
    def has_effect(self) -> bool:
        """Whether it changes a variable or a table."""
        return _changes_state(self.op) or any(n.has_effect for region in self.regions for n in region.nodes)


@functools.cache
def _changes_state(op: str) -> bool:
    return op.startswith(_ASSIGNING) or op in _OTHER_EFFECTS


def tensor_name(name: str) -> str:
    return name if ":" in name or name.startswith("^") else f"{name}:0"


class _Attribute(NamedTuple):
    name: str
    kind: str | None  # the field that holds the value, with [] for a list of such
    value: object


def read_node(data: memoryview) -> Node:
    if len(data) <= _LARGE_NODE:
        proto = schema.parse("RawNode", data)
        attributes = list(map(_small_attribute, proto.attr[:]))
    else:
        proto = schema.parse_without(data, "RawNode", "attr")
        attributes = list(map(_large_attribute, schema.select(data, "RawNode", "attr")))
    op, name, references = proto.op, proto.name, proto.input[:]
    require_text(op, name, *references)
    attrs = {key: value for key, kind, value in attributes if kind}
    inputs = [reference for reference in references if not reference.startswith("^")]
    try:
        count = _checked_result_count(op, len(inputs), attributes, attrs)
    except InvalidModelError as error:
        error.locate(f"{op} {name!r}")
        raise
    after = references[len(inputs) :]
    return Node(op, name, inputs, [f"{name}:{k}" for k in range(count)], attrs, after, (f"^{name}",))


def _checked_result_count(
    op: str, operands: int, attributes: Sequence[_Attribute], attrs: Mapping[str, object]
) -> int:
    """A file can give any attribute any kind of value, and all that follows relies on the right one."""
    if (signature := signature_of(op)) is None:
        return 1
    for name, kind, value in attributes:
        wanted = signature.kinds.get(name, kind)
        if kind not in (wanted, None, "placeholder") and not (kind == "[]" and str(wanted).endswith("[]")):
            raise InvalidModelError(f"its attribute {name!r} cannot be {value!r}")
    if operands < signature.fewest_operands:
        raise InvalidModelError(f"it has {operands} operands, but needs {signature.fewest_operands}")
    if op in ("Const", "HostConst") and not callable(attrs.get("value")):
        raise InvalidModelError("it has no value")
    return signature.result_count(attrs)


@functools.lru_cache(4096)
def _small_attribute(data: bytes | memoryview) -> _Attribute:
    entry = schema.parse("Attribute", data)
    require_text(entry.key)
    return _Attribute(entry.key, *attribute_of(entry.value))


def _large_attribute(data: memoryview) -> _Attribute:
    """A tensor's content stays where it is in the file."""
    for tensor in schema.select(data, "Attribute", "value", "tensor"):
        key = schema.parse_without(data, "Attribute", "value").key
        return _Attribute(key, "tensor", functools.partial(_mapped_tensor, tensor))
    if (key := schema.parse_without(data, "Attribute", "value").key) == "module":  # XlaCallModule's weights
        for module in schema.select(data, "Attribute", "value", "s"):
            return _Attribute(key, "s", module)
    return _small_attribute.__wrapped__(data)


def _mapped_tensor(data: memoryview) -> Array:
    content = next(schema.select(data, "Tensor", "tensor_content"), None)
    return tensor_of(schema.parse_without(data, "Tensor", "tensor_content"), content)


def producers(nodes: Iterable[Node]) -> dict[str, Node]:
    return {name: node for node in nodes for name in (*node.outputs, *node.marks)}


class Wiring:
    """What makes each tensor of some nodes, and what reads it."""

    def __init__(self, nodes: Sequence[Node]):
        self.producers = producers(nodes)
        self.readers: defaultdict[str, list[tuple[Node, int]]] = defaultdict(list)  # and as which operand
        for node in nodes:
            for position, name in enumerate(node.inputs):
                self.readers[name].append((node, position))

    def reading(self, tensors: Iterable[str]) -> list[Node]:
        return [node for name in tensors for node, _ in self.readers[name]]

    def downstream(self, starts: Iterable[Node], barriers: Collection[str] = ()) -> set[Node]:
        """These nodes and all that is computed from them, but not by way of the operators in `barriers`."""
        found, pending = set[Node](), list(starts)
        while pending:
            if (node := pending.pop()) not in found and node.op not in barriers:
                found.add(node)
                pending += self.reading(node.outputs)
        return found

    def upstream(self, tensors: Iterable[str]) -> set[str]:
        """These tensors and all that they are computed from."""
        found, pending = set[str](), list(tensors)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.producers[name].inputs if name in self.producers else ()
        return found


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


def new_node(op: str, name: str, inputs: Sequence[str] = (), results: int = 1, **attrs: object) -> Node:
    return Node(op, name, inputs, [f"{name}:{k}" for k in range(results)], attrs, marks=[f"^{name}"])


def constant_node(tensor: str, value: Array) -> Node:
    return Node("Const", tensor, [], [tensor], {"value": lambda: value})


def constant_value(tensor: str, index: Mapping[str, Node]) -> Array | None:
    """What a tensor holds, if it is a Const or a copy of one."""
    node = index.get(passed_on(tensor, index.get, PASSING))
    return load(node.attrs["value"]()) if node is not None and node.op == "Const" else None
