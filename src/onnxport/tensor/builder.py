"""Makes nodes. Inference, folding, simplification and sharing all happen here, as a graph grows."""

from __future__ import annotations

import operator
import threading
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
from onnxport.graph.types import Type
from onnxport.graph.window import SLIDING, canonical_attributes
from onnxport.tensor import literals, memo, simplify
from onnxport.tensor.core import Tensor
from onnxport.tensor.nodes import Graph, Node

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
    answers: dict[Hashable, memo.Answer] = field(default_factory=dict)
    types: dict[Type, Type] = field(default_factory=dict)
    is_reusable: bool = False  # whether it is a whole graph, is finished, and had no interceptor
    free: threading.Lock = field(default_factory=threading.Lock)

    def keep(self, key: Hashable, node: Node, results: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        self.nodes.append(node)
        self.built[key] = results
        return results

    def find(self, key: Hashable) -> tuple[Tensor, ...] | None:
        return self.built.get(key) or (self.parent.find(key) if self.parent else None)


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
        scope.answers.clear()
        scope.types.clear()
        scope.is_reusable = scope.shares and not (scope.parent or scope.intercept)


def new_graph(intercept: Interceptor | None = None, *, shares: bool = True) -> AbstractContextManager[Scope]:
    """A context for building a graph of its own. Sharing equal nodes keeps every value until it ends."""
    return _entered(Scope(None, intercept, shares))


def same_graph(graph: Graph) -> AbstractContextManager[Scope]:
    """A context for building a graph again, in which its unchanged nodes may stay as they are."""
    scope = graph.nodes[-1].scope if graph.nodes else None
    # Another thread may be rebuilding the same graph.
    is_free = isinstance(scope, Scope) and scope.is_reusable and scope.free.acquire(blocking=False)
    return _released_after(scope) if isinstance(scope, Scope) and is_free else new_graph()


@contextmanager
def _released_after(scope: Scope) -> Iterator[Scope]:
    try:
        with _entered(scope):
            yield scope
    finally:
        scope.free.release()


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


def set_origin(origin: Origin | None) -> None:
    """Inside `originating`, which restores it. A loop over many nodes pays for no context of its own so."""
    _origin.set(origin)


def current_origin() -> Origin | None:
    return _origin.get()


def is_local(tensor: Tensor) -> bool:
    """Whether a node of the graph being built, and not of an enclosing one, makes this tensor."""
    return tensor.node is not None and tensor.node.scope is _scope.get()


def apply(op: str, inputs: Sequence[Tensor | None], attrs: Attributes, count: int = 1) -> tuple[Tensor, ...]:
    """The results of a standard operator."""
    scope, operands = _scope.get(), tuple(inputs)
    while operands and operands[-1] is None:
        operands = operands[:-1]
    node = Node(op, operands, attrs, scope, _origin.get())
    node.attrs, node.frozen_attrs, types, _ = _answer(node, count, scope)
    key = _key(node, count, scope)
    if scope and key and (results := scope.find(key)):
        return results
    is_foldable = not operands or operands[0] is None or operands[0].data is not None
    if is_foldable and (folded := fold(node, types)) is not None:
        results = tuple(map(literals.constant, folded))
    elif count == 1:
        node.outputs = (result := Tensor(types[0], node),)
        result.contents = infer_contents(node)
        results = _finished(node, scope)
    else:
        node.outputs = tuple(Tensor(type, node, index) for index, type in enumerate(types))
        results = _intercepted(node)
    return scope.keep(key, node, results) if scope and key else results


def _answer(node: Node, count: int, scope: Scope | None) -> memo.Answer:
    if scope is None:
        return _inferred(node, count)
    question = memo.question(node.op, node.inputs, node.attrs, count)
    try:
        answer = scope.answers.get(question)
    except TypeError:  # an attribute is an array
        return _inferred(node, count)
    if answer is not None:
        return answer
    answer = _inferred(node, count)
    if memo.may_be_kept(answer):
        # Equal types become one object, so that the next layer's question is one that was asked before.
        types = [scope.types.setdefault(type, type) for type in answer.types]
        answer = scope.answers[question] = answer._replace(types=types)
    return answer


def _inferred(node: Node, count: int) -> memo.Answer:
    schema = schema_of(node.op)
    node.attrs = attrs = {**schema.defaults, **node.attrs}
    if node.op in ALONG_AXIS:
        _count_axis_from_front(attrs, node.inputs[0])
    if node.op in SLIDING:
        node.attrs = canonical_attributes(node)
    types = infer_types(node, schema, count)
    return memo.Answer(node.attrs, _frozen(node.attrs), types, [x.type for x in node.inputs if x is not None])


def _frozen(attrs: Attributes) -> Hashable:
    return tuple((name, frozen(value)) for name, value in sorted(attrs.items()))


def repeat(old: Node, inputs: Sequence[Tensor | None]) -> tuple[Tensor, ...]:
    """A node again, on inputs that are known to be like its own, which spares the inference.

    In the scope that made it, and on its very own inputs, it is simply kept.
    """
    scope = _scope.get()
    # An alias has no frozen attributes, and lasts only until now.
    is_kept = (
        old.scope is scope and old.frozen_attrs is not None and all(map(operator.is_, old.inputs, inputs))
    )
    node = old if is_kept else Node(old.op, tuple(inputs), old.attrs, scope, _origin.get())
    node.frozen_attrs = _frozen(old.attrs) if old.frozen_attrs is None else old.frozen_attrs
    key = _key(node, len(old.outputs), scope)
    if scope and key and (results := scope.find(key)):
        return results
    if is_kept:
        results = old.outputs
    else:
        node.outputs = tuple([Tensor(x.type, node, x.index) for x in old.outputs])
        node.outputs[0].contents = old.outputs[0].contents
        results = _finished(node, scope) if len(node.outputs) == 1 else _intercepted(node)
    return scope.keep(key, node, results) if scope and key else results


def _key(node: Node, count: int, scope: Scope | None) -> Hashable:
    """Equal for nodes that give the same results. None where nothing is shared."""
    if scope is None or not scope.shares or node.op in RANDOM:
        return None
    return node.op, count, node.frozen_attrs, *[None if x is None else x.identity for x in node.inputs]


def once(make: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`make(x)`, from the first time that this graph asked for it. It spares looking up each of its nodes."""
    if (scope := _scope.get()) is None or not scope.shares:
        return make(x)
    if (found := scope.find(key := (make, x.identity))) is None:
        found = scope.built[key] = make(x), x  # while `x` is kept, no other tensor gets its identity
    return found[0]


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


def _finished(node: Node, scope: Scope | None) -> tuple[Tensor, ...]:
    """Of a node with one result."""
    replacement = _determined(node)
    if replacement is None:
        replacement = simplify.simplified(node)
    if replacement is not None:
        return (replacement,)
    return _intercepted(node) if scope and scope.intercept else node.outputs


def _determined(node: Node) -> Tensor | None:
    """The result as a constant, where its shape or its symbolic contents leave no doubt."""
    result = node.outputs[0]
    dims = result.dims
    if dims is None or (result.contents is None and 0 not in dims) or not is_static(dims):
        return None
    if 0 in dims and result.dtype.itemsize:
        return literals.constant(np.empty(dims, result.dtype))
    if result.contents is not None and all(isinstance(item, int) for item in result.contents):
        return literals.constant(np.array(result.contents, result.dtype).reshape(dims))
    return None


def _intercepted(node: Node) -> tuple[Tensor, ...]:
    scope = _scope.get()
    replacement = scope.intercept(node) if scope and scope.intercept else None
    return node.outputs if replacement is None else tuple(replacement)
