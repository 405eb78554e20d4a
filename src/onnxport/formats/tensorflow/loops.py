"""What can be proved about a loop's variables, so that it becomes a counted Loop with scan outputs."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from onnxport.formats.tensorflow.nodes import (
    PASSING,
    Node,
    Region,
    constant_value,
    in_order,
    passed_on,
    producers,
)
from onnxport.graph.dtypes import UNKNOWN

LOOPS = frozenset({"While", "StatelessWhile", "LoopCond"})
FIXED, COUNTER, CARRIED = "fixed", "counter", "carried"  # a counter grows by one each turn

# Operators that need all of a list's items to have one shape, or don't look at them.
_STACKING = {
    "TensorListStack",
    "TensorListGather",
    "TensorListLength",
    "TensorArrayGatherV3",
    "TensorArraySizeV3",
}
# Where the list, the index and the item are among the operands.
_WRITING = {
    "TensorListSetItem": (0, 1, 2),
    "TensorArrayWriteV3": (3, 1, 2),
    "TensorListPushBack": (0, None, 1),
}


class Stacked(NamedTuple):
    """A list that gets one item each turn: at a counter, at a fixed index, or else at its end."""

    item: str
    counter: int | None = None
    position: int | None = None


Role: TypeAlias = str | Stacked


def roles(body: Region, readers: Sequence[Collection[str]]) -> list[Role]:
    """`readers` are the operators that read each variable after the loop."""
    index = producers(body.nodes)
    found: list[Role] = [_change(index, *pair) for pair in zip(body.parameters, body.results, strict=True)]
    counters = {name: k for k, name in enumerate(body.parameters) if found[k] == COUNTER}
    for k, (parameter, result) in enumerate(zip(body.parameters, body.results, strict=True)):
        write = index.get(_source(index, result))
        if write is None or write.op not in _WRITING or not _STACKING.issuperset(readers[k]):
            continue
        if write.attrs.get("element_dtype") == UNKNOWN:  # ragged rows, which differ in length
            continue
        target, at, item = (
            None if i is None else _source(index, write.inputs[i]) for i in _WRITING[write.op]
        )
        if target == parameter and item is not None:
            position = None if at is None else _integer(index, at)
            if at is None or at in counters or position is not None:
                found[k] = Stacked(item, counters.get(at or ""), position)
    return found


def _change(index: Mapping[str, Node], parameter: str, result: str) -> Role:
    source = _source(index, result)
    if source == parameter:
        return FIXED
    if source in index and index[source].op in ("Add", "AddV2"):
        terms = {_integer(index, name) or _source(index, name) for name in index[source].inputs}
        if terms == {parameter, 1}:
            return COUNTER
    return CARRIED


def bounds(condition: Region, roles: Sequence[Role]) -> list[tuple[int, str]]:
    """Each counter with its limit, if the condition is just that counters are below unchanging limits."""
    if any(node.has_effect or node.regions or "Random" in node.op for node in condition.nodes):
        return []
    index, role_of = producers(condition.nodes), dict(zip(condition.parameters, roles, strict=True))
    found, pending = [], list(condition.results)
    while pending:
        node = index.get(_source(index, pending.pop()))
        if node is not None and node.op == "LogicalAnd":
            pending += node.inputs
            continue
        if node is None or node.op != "Less":
            return []
        counter, limit = (_source(index, name) for name in node.inputs)
        behind = in_order([limit], lambda name: None if name.startswith("^") else index.get(name))
        read = [limit, *(name for source in behind for name in source.inputs)]
        # The body may assign a variable that a limit is read from.
        varies = any(role_of.get(name, FIXED) != FIXED for name in read) or any(map(_reads_state, behind))
        if role_of.get(counter) != COUNTER or varies:
            return []
        found.append((condition.parameters.index(counter), limit))
    return found


def renumbered(role: Role, kept: Sequence[int]) -> Role:
    """A role among just the variables that are kept."""
    if isinstance(role, Stacked) and role.counter is not None:
        return role._replace(counter=kept.index(role.counter))
    return role


def _reads_state(node: Node) -> bool:
    return "Variable" in node.op or node.op.startswith(("Resource", "LookupTable"))


def _source(index: Mapping[str, Node], tensor: str) -> str:
    return passed_on(tensor, index.get, PASSING)


def _integer(index: Mapping[str, Node], tensor: str) -> int | None:
    value = constant_value(tensor, index)
    return int(value) if value is not None and value.shape == () and value.dtype.kind == "i" else None
