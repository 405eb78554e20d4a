"""Makes nodes. Inference, folding, simplification and sharing all happen here, as a graph grows."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np
from typing_extensions import Self

from onnxport.base.errors import UnsupportedError
from onnxport.base.limits import DEEPEST_LOOPS
from onnxport.graph.contents import infer_contents, may_have_contents
from onnxport.graph.dims import is_static
from onnxport.graph.families import ALONG_AXIS, RANDOM
from onnxport.graph.folding import fold
from onnxport.graph.inference import infer_types
from onnxport.graph.nodes import Attributes, Domain, Form, Origin
from onnxport.graph.schemas import schema_of
from onnxport.graph.types import Type
from onnxport.graph.window import SLIDING, canonical_attributes
from onnxport.tensor import literals, memo, simplify
from onnxport.tensor.core import Tensor
from onnxport.tensor.nodes import Graph, Node

# Sees each new node, and may give the values to use in place of its outputs.
Interceptor: TypeAlias = Callable[[Node], Sequence[Tensor] | None]
Operands: TypeAlias = tuple[Tensor | None, ...]
Kind = TypeVar("Kind", bound=Tensor)


@dataclass(eq=False)
class Scope:
    """A graph being built. Its nodes stay in it, so a branch computes nothing unless it is taken."""

    parent: Scope | None
    intercept: Interceptor | None
    shares: bool = True
    loops: int = 0  # how many are around it
    built: dict[Hashable, tuple[Tensor, ...]] = field(default_factory=dict)
    # Keys know a tensor by its address, which a new tensor could take if a replaced node let go of it.
    nodes: list[Node] = field(default_factory=list)
    retained: list[Node] = field(default_factory=list)  # entered in `built` only if that is ever searched
    answers: dict[Hashable, memo.Answer] = field(default_factory=dict)
    types: dict[Type, Type] = field(default_factory=dict)
    is_reusable: bool = False  # whether it is a whole graph, is finished, and had no interceptor
    free: threading.Lock = field(default_factory=threading.Lock)

    def find(self, key: Hashable) -> tuple[Tensor, ...] | None:
        while self.retained:
            node = self.retained.pop()
            self.built[_key(node.form, node.inputs)] = node.outputs
        return self.built.get(key) or (self.parent.find(key) if self.parent else None)


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


@contextmanager
def _entered(scope: Scope) -> Iterator[Scope]:
    token = _scope.set(scope)
    try:
        yield scope
    finally:
        _scope.reset(token)
        scope.built.clear()
        scope.nodes.clear()
        scope.retained.clear()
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
    """A context whose new nodes stand for a source operator. A loop over many nodes changes its `origin`."""

    __slots__ = ("_token", "origin")

    def __init__(self, origin: Origin | None):
        self.origin = origin

    def __enter__(self) -> Self:
        self._token = _originating.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _originating.reset(self._token)


_originating = ContextVar("originating", default=originating(None))  # noqa: B039  # nothing changes that one


def current_origin() -> Origin | None:
    return _originating.get().origin


def is_local(tensor: Tensor) -> bool:
    """Whether a node of the graph being built, and not of an enclosing one, makes this tensor."""
    return tensor.node is not None and tensor.node.scope is _scope.get()


def apply(op: str, inputs: Sequence[Tensor | None], attrs: Attributes, count: int = 1) -> tuple[Tensor, ...]:
    """The results of a standard operator."""
    scope, operands = _scope.get(), tuple(inputs)
    while operands and operands[-1] is None:
        operands = operands[:-1]
    try:
        question = memo.question(op, operands, attrs, count)
        answer = scope.answers.get(question) if scope else None
    except TypeError:  # an attribute is an array
        question = answer = None
    answer = answer or _new_answer(question, Node(op, operands, attrs, scope, None), count)
    key = _key(answer.form, operands) if scope and scope.shares else None
    if scope and key and (results := scope.find(key)):
        return results
    node = Node(op, operands, answer.attrs, scope, _originating.get().origin, None, answer.form)
    is_foldable = not operands or operands[0] is None or operands[0].data is not None
    if is_foldable and (folded := fold(node, answer.types)) is not None:
        return _kept(tuple(map(literals.constant, folded)), node, key, scope)
    if count != 1:
        node.give(Tensor(type, node, index) for index, type in enumerate(answer.types))
        return _kept(_intercepted(node), node, key, scope)
    node.output = result = Tensor(answer.types[0], node)
    node.outputs = (result,)
    if answer.may_have_contents:
        result.contents = infer_contents(node)
    return _finished(node, key, scope)


def _new_answer(question: Hashable, asked: Node, count: int) -> memo.Answer:
    answer, scope = _inferred(asked, count), _scope.get()
    if scope and question and asked.op not in RANDOM and memo.may_be_kept(answer, asked.attrs):
        # Equal types become one object, so that the next layer's question is one that was asked before.
        answer.types = [scope.types.setdefault(type, type) for type in answer.types]
        scope.answers[question] = answer
    return answer


def _inferred(asked: Node, count: int) -> memo.Answer:
    op, schema = asked.op, schema_of(asked.op)
    node = Node(op, asked.inputs, attrs := {**schema.defaults, **asked.attrs}, None, None)
    if op in ALONG_AXIS:
        _count_axis_from_front(attrs, node.inputs[0])
    if op in SLIDING:
        node.attrs = canonical_attributes(node)
    types = infer_types(node, schema, count)
    form = Form(attrs) if op in RANDOM else Form.of(op, node.attrs, count)
    operand_types = [x.type for x in node.inputs if x is not None]
    return memo.Answer(node.attrs, form, types, operand_types, count == 1 and may_have_contents(types[0]))


def repeat(old: Node, inputs: Operands) -> tuple[Tensor, ...]:
    """A node again, on inputs that are known to be like its own, which spares the inference."""
    scope = _scope.get()
    key = _key(old.form, inputs) if scope and scope.shares and old.form else None
    if scope and key and (results := scope.find(key)):
        return results
    node = Node(old.op, inputs, old.attrs, scope, _originating.get().origin, None, old.form)
    if len(old.outputs) != 1:
        node.give(Tensor(x.type, node, x.index) for x in old.outputs)
        return _kept(_intercepted(node), node, key, scope)
    node.output = result = Tensor(old.output.type, node)
    node.outputs, result.contents = (result,), old.output.contents
    return _finished(node, key, scope)


def retain(node: Node, scope: Scope) -> tuple[Tensor, ...]:
    """A node of the graph that `same_graph` builds again, as it is, unless an equal one has come first."""
    if scope.built:
        return scope.built.setdefault(_key(node.form, node.inputs), node.outputs)
    scope.retained.append(node)
    return node.outputs


def _key(form: Form | None, operands: Operands) -> Hashable:
    """Equal for nodes that give the same results."""
    key: list[Hashable] = [form]
    for x in operands:  # a comprehension costs a call before Python 3.12
        key.append(None if x is None else x.identity)
    return tuple(key)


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
    node = Node(op, tuple(inputs), attrs, _scope.get(), _originating.get().origin, domain)
    node.give(Tensor(type, node, index) for index, type in enumerate(types))
    return _intercepted(node)


def alias(x: Tensor, kind: type[Kind]) -> Kind:
    """`x` as a value of its own and of a subclass, until the graph is next rebuilt."""
    node = Node("Identity", (x,), {}, _scope.get(), _originating.get().origin)
    result = kind(x.type, node)
    result.contents = x.contents
    node.give([result])
    return result


def _count_axis_from_front(attrs: dict[str, Any], operand: Tensor | None) -> None:
    axis = attrs.get("axis")
    if isinstance(axis, int) and operand is not None and operand.dims and -operand.rank <= axis < 0:
        attrs["axis"] = axis + operand.rank


def _finished(node: Node, key: Hashable, scope: Scope | None) -> tuple[Tensor, ...]:
    """Of a node with one result."""
    result, replacement = node.output, None
    if result.contents is not None or (result.dims and 0 in result.dims):
        replacement = _determined(result)
    if replacement is None and node.op in simplify.SIMPLIFIERS and not (node.form and node.form.is_generic):
        replacement = simplify.SIMPLIFIERS[node.op](node)
    if replacement is not None:
        return _kept((replacement,), node, key, scope)
    if scope and scope.intercept:
        return _kept(_intercepted(node), node, key, scope)
    if scope and key:
        scope.built[key] = node.outputs
    return node.outputs


def _kept(results: tuple[Tensor, ...], node: Node, key: Hashable, scope: Scope | None) -> tuple[Tensor, ...]:
    if scope and key:
        scope.nodes.append(node)
        scope.built[key] = results
    return results


def _determined(result: Tensor) -> Tensor | None:
    """A result as a constant, where its shape or its symbolic contents leave no doubt."""
    if not is_static(dims := result.dims):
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
