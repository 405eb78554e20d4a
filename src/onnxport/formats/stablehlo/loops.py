"""Finds the `scan` and the `fori_loop` in a `while`.

JAX counts the turns in a variable, and writes each turn's result into a row of another, which a Loop would
have to copy whole every turn. A Loop counts and stacks by itself.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.stablehlo.module import Shaped
from onnxport.graph.dtypes import INT32, INT64
from onnxport.translation.source import SourceGraph, SourceNode, names_in

# A sum of multiples of tensors, by name. The empty name stands for 1.
_Sum: TypeAlias = dict[str, int]

_DEEPEST = 8


def whole_number(constant: Any) -> int | None:
    is_one = isinstance(constant, np.ndarray) and constant.size == 1 and constant.dtype.kind in "iu"
    return int(constant.item()) if is_one else None


def operands_of(node: SourceNode) -> list[str]:
    return names_in(node.inputs)


def analysed(
    node: SourceNode,
    regions: Sequence[SourceGraph],
    makers: Mapping[str, SourceNode],
    constants: Mapping[str, Any],
) -> dict[str, Any]:
    """The facts of a loop that counts, and none for any other.

    Its condition then gives the counter's limit, and for each stacked variable its body gives one row.
    """
    starts = operands_of(node)
    counts = {len(node.outputs), *(len(x.inputs) for x in regions), *(len(x.outputs) for x in regions[1:])}
    if len(regions) != 2 or counts != {len(starts)} or len(regions[0].outputs) != 1:
        raise InvalidModelError(f"the condition and the body of {node.name!r} do not fit its variables")
    test, body = regions
    fixed = [
        k for k, (before, after) in enumerate(zip(body.inputs, body.outputs, strict=True)) if before == after
    ]
    loop = _Loop(
        node, test, body, makers, constants, {x.inputs[k]: starts[k] for x in regions for k in fixed}
    )
    if (counting := loop.counting()) is None:
        return {}
    counter, limit = counting
    rows = {k: row for k in range(len(starts)) if (row := loop.row(k, counter, limit))}
    while True:
        outputs = [rows[k][0] if k in rows else name for k, name in enumerate(body.outputs)]
        read = SourceGraph([], outputs, body.nodes).captures
        unread = {k: row for k, row in rows.items() if body.inputs[k] not in read}
        if unread == rows:
            break
        rows = unread
    return {
        "regions": (
            SourceGraph(test.inputs, [limit], test.nodes),
            SourceGraph(body.inputs, outputs, body.nodes),
        ),
        "counter": counter,
        "stacked": {k: is_backwards for k, (_, is_backwards) in rows.items()},
    }


@dataclass(frozen=True)
class _Loop:
    node: SourceNode
    test: SourceGraph
    body: SourceGraph
    makers: Mapping[str, SourceNode]
    constants: Mapping[str, Any]
    unchanging: Mapping[str, str]  # the variables that the body passes on, and what they start as

    def counting(self) -> tuple[int, str] | None:
        """Which variable goes up by one while it is below a limit that does not change, and that limit."""
        compared = self._less_than(self.test.outputs[0])
        if not compared or compared[0] not in self.test.inputs:
            return None
        counter, limit = self.test.inputs.index(compared[0]), compared[1]
        varying = set(self.test.inputs) - self.unchanging.keys()
        is_fixed = varying.isdisjoint(SourceGraph([], [limit], self.test.nodes).captures)
        is_index = self._type(counter) in (Shaped(INT32), Shaped(INT64))
        steps_by_one = self._sum(self.body.outputs[counter]) == {self.body.inputs[counter]: 1, "": 1}
        return (counter, limit) if is_fixed and is_index and steps_by_one else None

    def row(self, k: int, counter: int, limit: str) -> tuple[str, bool] | None:
        """What each turn writes to its own row of a variable, and whether the last row comes first."""
        written = self._operands(self.body.outputs[k], "dynamic_update_slice")
        if len(written) < 3 or written[0] != self.body.inputs[k] or any(map(self._sum, written[3:])):
            return None
        is_one_row = self.makers[self.body.outputs[k]].facts["operand_types"][1].dims[:1] == (1,)
        starts_at_zero = not self._sum(operands_of(self.node)[counter])
        if not (is_one_row and starts_at_zero and self._length(k) == self._sum(limit)):
            return None
        forwards = {self.body.inputs[counter]: 1}
        backwards = _combined(_combined(self._sum(limit), forwards, -1), {"": 1}, -1)
        position = self._sum(self._unwrapped(written[2]))
        return (written[1], position == backwards) if position in (forwards, backwards) else None

    def _type(self, k: int) -> Shaped:
        type: Shaped = self.node.facts["operand_types"][k]
        return type

    def _length(self, k: int) -> _Sum | None:
        """Of a variable. A free one is known if the variable starts as a broadcast."""
        if (size := next(iter(self._type(k).dims), None)) is not None:
            return {"": size}
        shape = self._operands(operands_of(self.node)[k], "dynamic_broadcast_in_dim")[1:]
        return self._sum((self._operands(shape[0], "concatenate") or shape)[0]) if shape else None

    def _unwrapped(self, index: str) -> str:
        """The `i` of `i + n if i < 0 else i`, by which older releases of JAX count from the end."""
        match self._operands(index, "select"):
            case [test, _, plain] if (compared := self._less_than(test)) and compared[0] == plain:
                return index if self._sum(compared[1]) else plain
        return index

    def _less_than(self, name: str) -> list[str]:
        operands = self._operands(name, "compare")
        return (
            operands
            if len(operands) == 2 and self.makers[name].attrs.get("comparison_direction") == "LT"
            else []
        )

    def _operands(self, name: str, op: str) -> list[str]:
        node = self.makers.get(name)
        return operands_of(node) if node and node.op == f"stablehlo.{op}" else []

    def _sum(self, name: str, depth: int = _DEEPEST) -> _Sum:
        name = self.unchanging.get(name, name)
        if (number := whole_number(self.constants.get(name))) is not None:
            return {"": number} if number else {}
        node = self.makers.get(name)
        types = [*node.facts["operand_types"], *node.facts["result_types"]] if node else []
        if node and depth and all(type.dtype in (INT32, INT64) and type.dims in ((), (1,)) for type in types):
            match node.op.removeprefix("stablehlo."), operands_of(node):
                case "convert" | "reshape", [x]:
                    return self._sum(x, depth - 1)
                case "add" | "subtract" as op, [x, y]:
                    return _combined(
                        self._sum(x, depth - 1), self._sum(y, depth - 1), 1 if op == "add" else -1
                    )
        return {name: 1}


def _combined(a: _Sum, b: _Sum, sign: int) -> _Sum:
    total = Counter(a)
    total.update({name: sign * multiple for name, multiple in b.items()})
    return {name: multiple for name, multiple in total.items() if multiple}
