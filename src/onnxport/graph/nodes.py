"""Values, nodes and graphs.

A value points to the node that makes it, and a node to its inputs, so a graph is just what its
outputs reach. Nothing points forwards, which is why dead code needs no pass.
"""

from __future__ import annotations

import itertools
import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeAlias

import numpy as np
from typing_extensions import Self, TypeVar

from onnxport.base.errors import RankError, UnsupportedError
from onnxport.graph.dims import Dim, Dims
from onnxport.graph.dtypes import STRING, Array, DType
from onnxport.graph.types import TensorType, Type, innermost
from onnxport.graph.weights import SMALL, Data, load

Attributes: TypeAlias = Mapping[str, Any]
# The elements of a short integer tensor that is made of sizes. None is an unknown element.
Contents: TypeAlias = tuple[Dim | None, ...]

# The kind of value that a graph is made of. All the packages that build graphs use `Tensor`.
V = TypeVar("V", bound="Value", default="Value", covariant=True)

NESTING = frozenset({"If", "Loop"})  # the operators that have subgraphs
_serial = itertools.count()


class Origin(NamedTuple):
    """The source operator that a node stands for."""

    op: str
    name: str

    def __str__(self) -> str:
        return f"{self.op} {self.name!r}" if self.name else self.op


class Label(NamedTuple):
    """The source tensor that a value stands for: it is `value.transpose(perm)`."""

    name: str
    perm: tuple[int, ...] | None = None
    is_unsigned: bool = False  # whether the value is a uint8 that is 128 larger than the source's int8


class Domain(NamedTuple):
    name: str
    version: int


class AttributeReference(NamedTuple):
    """An attribute whose value is that of the enclosing function's attribute."""

    name: str
    kind: int


class NotConstantError(UnsupportedError):
    value: Value

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return UnsupportedError, self.args  # and not the graph that the value reaches


class Value:
    """A node's result, a constant (`data`), or a graph's input (neither)."""

    __slots__ = ("contents", "data", "identity", "index", "known", "label", "node", "type")

    def __init__(self, type: Type, node: Node[Self] | None = None, index: int = 0, data: Data | None = None):
        self.type = type
        self.node: Node[Self] | None = node
        self.index = index
        self.data = data
        self.contents: Contents | None = None
        self.label: Label | None = None
        # The value of a small constant, which is cheap to look at.
        self.known: Array | None = data if isinstance(data, np.ndarray) and data.size <= SMALL else None
        # Equal for values that are interchangeable: small constants go by what they hold.
        self.identity: Hashable = id(self) if self.known is None else frozen(self.known)

    @property
    def dtype(self) -> DType:
        type = self.type
        return type.dtype if isinstance(type, TensorType) else innermost(type).dtype

    @property
    def dims(self) -> Dims | None:
        """What is known of the shape before a run. None if the rank is unknown."""
        return self.type.dims if isinstance(self.type, TensorType) else None

    @property
    def ranked_dims(self) -> Dims:
        """`dims`, for a caller that cannot go on without the rank."""
        if (dims := self.dims) is None:
            subject = repr(self.label.name) if self.label else "an operand"
            raise RankError(f"the rank of {subject} must be known")
        return dims

    @property
    def rank(self) -> int:
        return len(self.ranked_dims)

    @property
    def known_rank(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    def move_to(self, copy: Data) -> None:
        """Have a constant read its elements from a copy of them."""
        self.data = copy
        if self.known is not None:
            self.known = load(copy)

    def numpy(self) -> Array:
        """The value of any constant."""
        if self.data is None:
            subject = repr(self.label.name) if self.label else "a value"
            error = NotConstantError(f"{subject} is computed at run time, but must be a constant here")
            error.value = self
            raise error
        return load(self.data)


class Node(Generic[V]):
    """One operator of the pinned opset, or of a foreign `domain`. Defaults are filled in."""

    __slots__ = ("attrs", "domain", "frozen_attrs", "inputs", "op", "origin", "outputs", "scope", "serial")

    def __init__(
        self,
        op: str,
        inputs: tuple[V | None, ...],
        attrs: Attributes,
        scope: object,
        origin: Origin | None,
        domain: Domain | None = None,
    ):
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.scope = scope
        self.origin = origin
        self.domain = domain
        self.outputs: tuple[V, ...] = ()
        self.serial = next(_serial)
        self.frozen_attrs: Hashable = None  # kept by the builder, to find equal nodes

    def input(self, index: int) -> V | None:
        """An optional input."""
        return self.inputs[index] if index < len(self.inputs) else None

    def __getitem__(self, index: int) -> V:
        """A required input."""
        value = self.inputs[index]
        assert value is not None
        return value

    @property
    def output(self) -> V:
        return self.outputs[0]

    @property
    def subgraphs(self) -> list[Graph[V]]:
        if self.op not in NESTING:
            return []
        return [value for value in self.attrs.values() if isinstance(value, Graph)]

    @property
    def dependencies(self) -> list[V]:
        """The inputs, and what the subgraphs read from outside."""
        values = [value for value in self.inputs if value is not None]
        if self.op in NESTING:
            values += (value for graph in self.subgraphs for value in graph.captures)
        return values

    def __repr__(self) -> str:
        return f"{self.op}({', '.join('None' if x is None else str(x.type) for x in self.inputs)})"


@dataclass(frozen=True, eq=False)
class Graph(Generic[V]):
    """What `outputs` reach. A subgraph has a `scope`, and owns only the nodes built in it."""

    inputs: Sequence[V]
    outputs: Sequence[V]
    scope: object = None

    @cached_property
    def _reached(self) -> tuple[list[Node[V]], list[V], set[V]]:
        nodes: set[Node[V]] = set()
        used: set[V] = set()
        captures: dict[V, None] = {}
        inputs, pending = set(self.inputs), list(self.outputs)
        while pending:
            value = pending.pop()
            node = value.node
            used.add(value)
            if value.data is not None or value in inputs or node in nodes:
                continue
            if node is None or (self.scope is not None and node.scope is not self.scope):
                captures[value] = None
            else:
                nodes.add(node)
                pending += node.dependencies
        return sorted(nodes, key=attrgetter("serial")), list(captures), used

    @property
    def nodes(self) -> list[Node[V]]:
        """In the order of building, which puts every node after those that it reads."""
        return self._reached[0]

    @property
    def captures(self) -> list[V]:
        """The values of enclosing graphs that this one reads."""
        return self._reached[1]

    @property
    def used(self) -> set[V]:
        """The values that this graph's own nodes, and its outputs, read."""
        return self._reached[2]

    def walk(self) -> Iterator[Node[V]]:
        """Every node, those of subgraphs too."""
        return iter(self._all_nodes)

    @cached_property
    def _all_nodes(self) -> list[Node[V]]:
        found: list[Node[V]] = []
        for node in self.nodes:
            if node.op in NESTING:
                found += (inner for graph in node.subgraphs for inner in graph.walk())
            found.append(node)
        return found

    @cached_property
    def operators(self) -> frozenset[str]:
        """Those of its subgraphs too."""
        return frozenset(map(attrgetter("op"), self._all_nodes))

    @cached_property
    def users(self) -> Mapping[V, Sequence[Node[V] | None]]:
        """The nodes that read each value, once for each use. None is a use as a graph's output."""
        users: defaultdict[V, list[Node[V] | None]] = defaultdict(list)
        outputs = list(self.outputs)
        for node in self.walk():
            for value in node.inputs:
                if value is not None:
                    users[value].append(node)
            if node.op in NESTING:
                outputs += (value for graph in node.subgraphs for value in graph.outputs)
        for value in outputs:
            users[value].append(None)
        return users


@dataclass(frozen=True)
class Model(Generic[V]):
    """A graph with the names that its users know it by."""

    graph: Graph[V]
    input_names: Sequence[str]
    output_names: Sequence[str]
    defaults: Mapping[str, Data] = field(default_factory=dict)  # for inputs that may be left out
    metadata: Mapping[str, str] = field(default_factory=dict)


def frozen(value: Any) -> Hashable:
    """An array or attribute as a dictionary key."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, tuple(value.flat) if value.dtype == STRING else value.tobytes()
    key: Hashable = value
    return key


def flags_for_ranks(names: Sequence[str], inputs: Sequence[Value]) -> str:
    """What the user must add for the inputs that have no rank."""
    lacking = (
        name
        for name, x in zip(names, inputs, strict=True)
        if isinstance(x.type, TensorType) and x.dims is None
    )
    return " ".join(f"--shape {shlex.quote(f'{name}=DIMS')}" for name in lacking)
