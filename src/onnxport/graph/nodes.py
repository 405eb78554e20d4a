"""Values, nodes and graphs.

A value points to the node that makes it, and a node to its inputs, so a graph is just what its
outputs reach. Nothing points forwards, which is why dead code needs no pass.
"""

from __future__ import annotations

import itertools
import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from typing_extensions import Self, TypeVar

from onnxport.base.errors import RankError, UnsupportedError
from onnxport.graph.dims import Dim, Dims
from onnxport.graph.dtypes import STRING, Array, DType
from onnxport.graph.types import TensorType, Type, refine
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


def has_references(attrs: Attributes) -> bool:
    """Whether the caller of the enclosing function gives some of these."""
    return AttributeReference in map(type, attrs.values())


class NotConstantError(UnsupportedError):
    value: Value

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return UnsupportedError, self.args  # and not the graph that the value reaches


class Value:
    """A node's result, a constant (`data`), or a graph's input (neither)."""

    __slots__ = ("contents", "data", "dims", "dtype", "identity", "index", "known", "label", "node", "type")

    def __init__(self, type: Type, node: Node[Self] | None = None, index: int = 0, data: Data | None = None):
        # These three change only together, through `narrow_to`.
        self.type = type
        self.dtype: DType = type.dtype
        self.dims: Dims | None = type.dims  # what is known of the shape before a run; None if not the rank
        self.node: Node[Self] | None = node
        self.index = index
        self.data = data
        self.contents: Contents | None = None
        self.label: Label | None = None
        # `known` is the value of a small constant, which is cheap to look at. `identity` is equal for values
        # that are interchangeable: small constants go by what they hold.
        self.known: Array | None = None
        self.identity: Hashable = id(self)
        if data is not None and isinstance(data, np.ndarray) and data.size <= SMALL:
            self.known, self.identity = data, frozen(data)

    def narrow_to(self, hint: TensorType) -> None:
        """Take on the element type, rank and fixed sizes that only `hint` knows."""
        if isinstance(self.type, TensorType):
            self.type = type = refine(self.type, hint)
            self.dtype, self.dims = type.dtype, type.dims

    @property
    def ranked_dims(self) -> Dims:
        """`dims`, for a caller that cannot go on without the rank."""
        if (dims := self.dims) is None:
            subject = repr(self.label.name) if self.label else "an operand"
            raise RankError(f"the rank of {subject} must be known")
        return dims

    @property
    def rank(self) -> int:
        return len(self.ranked_dims if self.dims is None else self.dims)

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


class Form:
    """One object for all nodes with the same operator, attributes and number of results.

    A deep model has few, so whatever follows from just those is worked out once for each. A random node
    has its own, and so is never taken for another.
    """

    __slots__ = ("__weakref__", "findings", "is_generic")

    def __init__(self, attrs: Attributes) -> None:
        self.is_generic = has_references(attrs)
        self.findings: dict[Hashable, Any] = {}  # a key starts with the function that found its value

    @staticmethod
    def of(op: str, attrs: Attributes, count: int) -> Form:
        # Python takes 0.0 and -0.0 for one key.
        values = ((name, x.hex() if type(x) is float else frozen(x)) for name, x in sorted(attrs.items()))
        return _forms.setdefault((op, count, *values), Form(attrs))


_forms: WeakValueDictionary[Hashable, Form] = WeakValueDictionary()


class Node(Generic[V]):
    """One operator of the pinned opset, or of a foreign `domain`. Defaults are filled in."""

    __slots__ = ("attrs", "domain", "form", "inputs", "op", "origin", "output", "outputs", "scope", "serial")
    # Whoever makes a node gives it these, since they point back to it.
    outputs: tuple[V, ...]
    output: V  # the first

    def __init__(
        self,
        op: str,
        inputs: tuple[V | None, ...],
        attrs: Attributes,
        scope: object,
        origin: Origin | None,
        domain: Domain | None = None,
        form: Form | None = None,
    ):
        self.op = op
        self.inputs = inputs
        self.attrs = attrs
        self.scope = scope
        self.origin = origin
        self.domain = domain
        self.form = form  # None unless the builder inferred its types
        self.serial = next(_serial)

    def give(self, outputs: Iterable[V]) -> tuple[V, ...]:
        self.outputs = tuple(outputs)
        if self.outputs:
            self.output = self.outputs[0]
        return self.outputs

    def input(self, index: int) -> V | None:
        """An optional input."""
        return self.inputs[index] if index < len(self.inputs) else None

    def __getitem__(self, index: int) -> V:
        """A required input."""
        value = self.inputs[index]
        assert value is not None
        return value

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
    def _reached(self) -> tuple[list[Node[V]], list[V]]:
        nodes: set[Node[V]] = set()
        captures: dict[V, None] = {}
        inputs, scope = set(self.inputs), self.scope
        pending: list[V | None] = list(self.outputs)
        while pending:
            value = pending.pop()
            if value is None or value.data is not None or (node := value.node) in nodes or value in inputs:
                continue
            if node is None or (scope is not None and node.scope is not scope):
                captures[value] = None
            else:
                nodes.add(node)
                pending += node.dependencies if node.op in NESTING else node.inputs
        return sorted(nodes, key=attrgetter("serial")), list(captures)

    @property
    def nodes(self) -> list[Node[V]]:
        """In the order of building, which puts every node after those that it reads."""
        return self._reached[0]

    @property
    def captures(self) -> list[V]:
        """The values of enclosing graphs that this one reads."""
        return self._reached[1]

    @cached_property
    def used(self) -> set[V]:
        """The values that this graph's own nodes, and its outputs, read."""
        return {value for node in self.nodes for value in node.dependencies}.union(self.outputs)

    def forget_readers(self) -> None:
        """Gives back the memory of `users`, which is worked out again if it is ever needed."""
        vars(self).pop("users", None)

    def walk(self) -> Iterator[Node[V]]:
        """Every node, those of subgraphs too."""
        return iter(self._all_nodes)

    @cached_property
    def _all_nodes(self) -> list[Node[V]]:
        if NESTING.isdisjoint(map(attrgetter("op"), self.nodes)):
            return self.nodes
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
