"""Makes nodes. Inference, folding, simplification and sharing all happen here, as a graph grows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.base.limits import DEEPEST_LOOPS
from onnxport.graph.contents import infer_contents
from onnxport.graph.dims import is_static
from onnxport.graph.families import ALONG_AXIS, RANDOM
from onnxport.graph.folding import fold
from onnxport.graph.inference import infer_types
from onnxport.graph.nodes import Attributes, Domain, Origin, frozen
from onnxport.graph.schemas import schema_of
from onnxport.graph.types import TensorType, Type
from onnxport.graph.window import SLIDING, canonical_attributes
from onnxport.tensor import literals, simplify
from onnxport.tensor.core import Tensor
from onnxport.tensor.nodes import Node

# Sees each new node, and may give the values to use in place of its outputs.
Interceptor: TypeAlias = Callable[[Node], Sequence[Tensor] | None]
Kind = TypeVar("Kind", bound=Tensor)


@dataclass(eq=False)
class Scope:
    """A graph being built. Its nodes stay in it, so a branch computes nothing unless it is taken."""

    parent: Scope | None
    intercept: Interceptor | None
    shares: bool = True
    loops: int = 0  # how many are around it
    built: dict[Hashable, tuple[Tensor, ...]] = field(default_factory=dict)
    # Keys know a tensor by its address, which a new tensor could take if a folded node let go of it.
    nodes: list[Node] = field(default_factory=list)

    def find(self, key: Hashable) -> tuple[Tensor, ...] | None:
        scope: Scope | None = self
        while scope is not None and key not in scope.built:
            scope = scope.parent
        return None if scope is None else scope.built[key]


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
_origin: ContextVar[Origin | None] = ContextVar("origin", default=None)


@contextmanager
def _entered(scope: Scope) -> Iterator[Scope]:
    token = _scope.set(scope)
    try:
        yield scope
    finally:
        _scope.reset(token)
        scope.built.clear()
        scope.nodes.clear()


def new_graph(intercept: Interceptor | None = None, *, shares: bool = True) -> AbstractContextManager[Scope]:
    """A context for building a graph of its own. Sharing equal nodes keeps every value until it ends."""
    return _entered(Scope(None, intercept, shares))


def new_subgraph(*, is_loop: bool = False) -> AbstractContextManager[Scope]:
    """A context for building a branch or a loop body of the current graph."""
    outer = _scope.get()
    loops = (outer.loops if outer else 0) + is_loop
    if loops > DEEPEST_LOOPS:
        raise UnsupportedError(f"loops are nested more than {DEEPEST_LOOPS} deep")
    return _entered(Scope(outer, outer.intercept if outer else None, loops=loops))


def reopened(scope: Scope) -> AbstractContextManager[Scope]:
    """A context for adding to a subgraph that no node holds yet."""
    return _entered(scope)


def current_scope() -> Scope | None:
    return _scope.get()


class originating:  # noqa: N801  # a class, because a generator costs several times more per node
    """A context whose new nodes stand for a source operator."""

    def __init__(self, origin: Origin | None):
        self._origin = origin

    def __enter__(self) -> None:
        self._token = _origin.set(self._origin)

    def __exit__(self, *_: object) -> None:
        _origin.reset(self._token)


def current_origin() -> Origin | None:
    return _origin.get()


def is_local(tensor: Tensor) -> bool:
    """Whether a node of the graph being built, and not of an enclosing one, makes this tensor."""
    return tensor.node is not None and tensor.node.scope is _scope.get()


def apply(op: str, inputs: Sequence[Tensor | None], attrs: Attributes, count: int = 1) -> tuple[Tensor, ...]:
    """The results of a standard operator."""
    schema, scope, operands = schema_of(op), _scope.get(), tuple(inputs)
    while operands and operands[-1] is None:
        operands = operands[:-1]
    attrs = {**schema.defaults, **attrs}
    if op in ALONG_AXIS:
        _count_axis_from_front(attrs, operands[0])
    node = Node(op, operands, attrs, scope, _origin.get())
    if op in SLIDING:
        node.attrs = canonical_attributes(node)
    return _shared(node, count, lambda: _build(node, infer_types(node, schema, count)))


def repeat(old: Node, inputs: Sequence[Tensor | None]) -> tuple[Tensor, ...]:
    """A node again, on inputs that are known to be like its own, which spares the inference."""
    node = Node(old.op, tuple(inputs), old.attrs, _scope.get(), _origin.get())
    node.frozen_attrs = old.frozen_attrs

    def build() -> tuple[Tensor, ...]:
        node.outputs = tuple(Tensor(x.type, node, x.index) for x in old.outputs)
        node.output.contents = old.output.contents
        return _finished(node)

    return _shared(node, len(old.outputs), build)


def _shared(node: Node, count: int, build: Callable[[], tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
    """The results of an equal node that the graph has already, or else of this one."""
    scope = _scope.get()
    if scope is None or not scope.shares or node.op in RANDOM:
        return build()
    if node.frozen_attrs is None:
        node.frozen_attrs = tuple((name, frozen(value)) for name, value in sorted(node.attrs.items()))
    key = node.op, count, node.frozen_attrs, *[None if x is None else x.identity for x in node.inputs]
    results = scope.find(key)
    if results is None:
        scope.nodes.append(node)
        results = scope.built[key] = build()
    return results


def declare(
    op: str,
    inputs: Sequence[Tensor | None],
    attrs: Attributes,
    types: Sequence[Type],
    domain: Domain | None = None,
) -> tuple[Tensor, ...]:
    """The results of a node whose types the caller knows: control flow, or a foreign operator."""
    node = Node(op, tuple(inputs), attrs, _scope.get(), _origin.get(), domain)
    node.outputs = tuple(Tensor(type, node, index) for index, type in enumerate(types))
    return _intercepted(node)


def alias(x: Tensor, kind: type[Kind]) -> Kind:
    """`x` as a value of its own and of a subclass, until the graph is next rebuilt."""
    node = Node("Identity", (x,), {}, _scope.get(), _origin.get())
    result = kind(x.type, node)
    node.outputs, result.contents = (result,), x.contents
    return result


def _count_axis_from_front(attrs: dict[str, Any], operand: Tensor | None) -> None:
    axis = attrs.get("axis")
    if isinstance(axis, int) and operand is not None and operand.dims and -operand.rank <= axis < 0:
        attrs["axis"] = axis + operand.rank


def _build(node: Node, types: Sequence[Type]) -> tuple[Tensor, ...]:
    if (folded := fold(node, types)) is not None:
        return tuple(map(literals.constant, folded))
    node.outputs = tuple(Tensor(type, node, index) for index, type in enumerate(types))
    if len(types) == 1:
        node.output.contents = infer_contents(node)
    return _finished(node)


def _finished(node: Node) -> tuple[Tensor, ...]:
    if len(node.outputs) == 1:
        for shortcut in (_determined, simplify.simplified):
            if (replacement := shortcut(node)) is not None:
                return (replacement,)
    return _intercepted(node)


def _determined(node: Node) -> Tensor | None:
    """The result as a constant, where its shape or its symbolic contents leave no doubt."""
    result = node.output
    if not isinstance(result.type, TensorType) or not is_static(result.dims):
        return None
    if 0 in result.dims and result.dtype.itemsize:
        return literals.constant(np.empty(result.dims, result.dtype))
    if result.contents is not None and all(isinstance(item, int) for item in result.contents):
        return literals.constant(np.array(result.contents, result.dtype).reshape(result.dims))
    return None


def _intercepted(node: Node) -> tuple[Tensor, ...]:
    scope = _scope.get()
    replacement = scope.intercept(node) if scope and scope.intercept else None
    return node.outputs if replacement is None else tuple(replacement)
