"""Takes the writes out of a program, so that every name has one value.

A tensor is a base, or a view of one. A write through a view gives its base a new value, and any other view of
that base is taken again when it is next read:

    row = select(y, 0, 1)                  row = select(y, 0, 1)
    add_(row, 1)                becomes    y' = select_scatter(y, add(row, 1), 0, 1)
    return t(y)                            return t(y')
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple, NoReturn

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import DType
from onnxport.ops.bits import bitcast_last_axis
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, arange
from onnxport.translation.source import Reference, SourceNode

_RESHAPES = frozenset(
    f"aten.{name}" for name in "view reshape view_as flatten unflatten squeeze unsqueeze alias".split()
)
# For a view of a part, the operator that puts a new part in its place. It has the same arguments.
_SCATTERS = {"aten.slice": "aten.slice_scatter", "aten.select": "aten.select_scatter"}
_OWN_INVERSES = frozenset(["aten.transpose", "aten.t"])
_INVERTIBLE = _RESHAPES | _SCATTERS.keys() | _OWN_INVERSES
# Views whose elements are not their parent's own. Each gives the parent's new value from its own and the old.
_RECODINGS: dict[str, Callable[[Any, Any], Tensor | Complex]] = {
    "aten.view_as_real": lambda pairs, _: Complex.from_pairs(pairs),
    "aten.view_as_complex": lambda z, _: z.pairs(),
    "aten.real": lambda real, z: Complex(real, z.imag),
    "aten.imag": lambda imag, z: Complex(z.real, imag),
    "aten.conj": lambda z, _: z.conj(),
    "aten.bitcast": lambda bits, x: bitcast_last_axis(bits, x.dtype),
}
# Several of their elements may be one of their parent's.
_REPEATING = frozenset(
    f"aten.{name}" for name in "expand expand_as broadcast_tensors meshgrid unfold as_strided".split()
)


def _positions(x: Tensor | Complex) -> Tensor:
    return arange(math.prod(x.shape)).reshape(x.shape)


def _untraceable(*, view: str) -> NoReturn:
    raise UnsupportedError(
        f"the program writes to memory that {view} may share; export it after run_decompositions()"
    )


OWN_RULES: dict[str, Callable[..., Any]] = {
    "positions": _positions,
    "write": _untraceable,
    **{f"write through {view}": inverse for view, inverse in _RECODINGS.items()},
}


class _View(NamedTuple):
    base: str
    parent: str
    node: SourceNode  # that takes it from its parent
    operand: str  # the value of the parent that the node reads
    position: int  # among that node's results
    is_certain: bool


class Memory:
    def __init__(self) -> None:
        self.nodes: list[SourceNode] = []
        self.writes = Counter[str]()  # to each base
        self._same: dict[str, str] = {}
        self._views: dict[str, _View] = {}
        self._values: dict[str, str] = {}  # where the latest is not the first
        self._writes_seen = Counter[str]()  # by the latest value of each view

    def identify(self, name: str, tensor: str) -> None:
        """Enter a second name for a tensor."""
        self._same[name] = self._same.get(tensor, tensor)

    def add_view(self, name: str, parent: str, node: SourceNode, position: int, is_certain: bool) -> None:
        parent = self._same.get(parent, parent)
        base = self._views[parent].base if parent in self._views else parent
        self._views[name] = _View(base, parent, node, self.read(parent), position, is_certain)
        self._writes_seen[name] = self.writes[base]

    def read(self, name: str) -> str:
        """The name of the tensor's present value."""
        name = self._same.get(name, name)
        view = self._views.get(name)
        if view and self._writes_seen[name] != self.writes[view.base]:
            self._values[name] = self._again(view, self.read(view.parent))
            self._writes_seen[name] = self.writes[view.base]
        return self._values.get(name, name)

    def read_as(self, name: str, dtype: DType) -> str:
        return self._emit(replace(_plain("aten.to", self.read(name)), facts={"dtype": dtype}))

    def pass_through(self, name: str, op: str) -> None:
        self.write(name, self._emit(_plain(op, self.read(name))))

    def write(self, name: str, value: str) -> None:
        name = base = self._same.get(name, name)
        chain: list[_View] = []
        while base in self._views:
            chain.append(self._views[base])
            base = chain[-1].parent
        self._values[base] = self._written(chain, value)
        self.writes[base] += 1
        self._values[name], self._writes_seen[name] = value, self.writes[base]

    def _written(self, chain: list[_View], value: str) -> str:
        """The base's new value. `chain` leads to it from the view that is written."""
        if uncertain := [view for view in chain if not view.is_certain]:
            return self._refusal(uncertain[0])
        runs = [list(run) for _, run in groupby(chain, lambda view: view.node.op in _RECODINGS)]
        # Only the first run has no elements but those that are written, so another's repeats would disagree.
        if repeating := [view for run in runs[1:] for view in run if view.node.op in _REPEATING]:
            return self._refusal(repeating[0])
        for run in runs:
            if all(view.node.op in _INVERTIBLE or view.node.op in _RECODINGS for view in run):
                value = reduce(self._inverted, run, value)
            else:
                value = self._scattered(value, run)
        return value

    def _scattered(self, value: str, chain: list[_View]) -> str:
        """The same views of the elements' numbers tell where each element of the value belongs."""
        whole = self.read(chain[-1].parent)
        positions = self._emit(_plain("positions", whole))
        for view in reversed(chain):
            positions = self._again(view, positions)
        return self._emit(_plain("aten.put", whole, positions, value))

    def _inverted(self, value: str, view: _View) -> str:
        if view.node.op in _RECODINGS:
            return self._emit(_plain(f"write through {view.node.op}", value, self.read(view.parent)))
        if view.node.op in _OWN_INVERSES:
            return self._again(view, value)
        if view.node.op in _RESHAPES:
            return self._emit(_plain("aten.view_as", value, self.read(view.parent)))
        inputs = [self.read(view.parent), value]
        return self._emit(replace(view.node, op=_SCATTERS[view.node.op], inputs=inputs, facts={}))

    def _again(self, view: _View, parent: str) -> str:
        """The same view of another tensor, whose type may differ from the one that was recorded."""
        if not view.is_certain:
            return self._refusal(view)

        def swapped(reference: Reference) -> Reference:
            if isinstance(reference, tuple):
                return tuple(parent if name == view.operand else name for name in reference)
            return parent if reference == view.operand else reference

        node = view.node
        facts = {**node.facts, "result_types": [None] * len(node.outputs)}
        facts["dtype"] = facts["dtype"] if node.op in _RECODINGS else None
        keywords = {key: swapped(reference) for key, reference in node.keywords.items()}
        taken = replace(node, inputs=list(map(swapped, node.inputs)), keywords=keywords, facts=facts)
        return self._emit(taken, view.position)

    def _refusal(self, view: _View) -> str:
        """It takes effect only if the value is needed."""
        return self._emit(SourceNode("write", view.node.name, [], [], {"view": view.node.op}))

    def _emit(self, node: SourceNode, position: int = 0) -> str:
        name = f"{node.name}/{len(self.nodes)}"
        self.nodes.append(replace(node, name=name, outputs=[*[None] * position, name]))
        return name


def _plain(op: str, *inputs: str) -> SourceNode:
    return SourceNode(op, op.removeprefix("aten."), inputs, [])
