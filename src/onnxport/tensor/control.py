"""Branches and loops, traced from Python functions. These read outer tensors by closure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnxport.base.errors import InvalidModelError
from onnxport.graph.contents import elements
from onnxport.graph.dims import Symbol, as_dim, fresh
from onnxport.graph.dtypes import BOOL, INT64
from onnxport.graph.types import OptionalType, TensorType, Type, covers, join, symbols
from onnxport.tensor import builder, op
from onnxport.tensor.core import Operand, Size, Tensor
from onnxport.tensor.literals import as_tensor, parameter, scalar_bool
from onnxport.tensor.nodes import Graph

Branch = Callable[[], Sequence[Operand]]


class Step(NamedTuple):
    """What one turn of a loop gives."""

    carried: Sequence[Operand]
    scanned: Sequence[Tensor] = ()  # stacked over the turns
    proceed: Operand = True


def cond(predicate: Operand, then: Branch, otherwise: Branch) -> list[Tensor]:
    """The results of the branch that a run takes. Sizes on which the two differ become dynamic."""
    predicate = scalar_bool(predicate)
    if predicate.is_constant:
        return [as_tensor(x) for x in (then if predicate else otherwise)()]
    with builder.new_subgraph() as then_scope:
        firsts = list(then())
    with builder.new_subgraph() as else_scope:
        seconds = list(otherwise())
    if len(firsts) != len(seconds):
        raise InvalidModelError(f"one branch has {len(firsts)} results and the other {len(seconds)}")
    pairs = [
        (
            as_tensor(a, b if isinstance(b, Tensor) else None),
            as_tensor(b, a if isinstance(a, Tensor) else None),
        )
        for a, b in zip(firsts, seconds, strict=True)
    ]
    return choose(predicate, pairs, then_scope, else_scope)


def choose(
    predicate: Tensor,
    pairs: Sequence[tuple[Tensor, Tensor]],
    then_scope: builder.Scope,
    else_scope: builder.Scope,
) -> list[Tensor]:
    """One of each pair of values, from two subgraphs that are built already."""
    # What both branches leave the same need not pass through the If.
    differing = [(a, b) for a, b in pairs if a.identity != b.identity]
    if not differing:
        return [a for a, _ in pairs]
    branches = {
        "then_branch": Graph([], [a for a, _ in differing], then_scope),
        "else_branch": Graph([], [b for _, b in differing], else_scope),
    }
    results = iter(builder.declare("If", [predicate], branches, [join(a.type, b.type) for a, b in differing]))
    return [a if a.identity == b.identity else next(results) for a, b in pairs]


def loop(
    body: Callable[..., Step],
    initial: Sequence[Operand],
    *,
    trips: Size | None = None,
    proceed: Operand = True,
) -> list[Tensor]:
    """Run `body(turn, *carried)` at most `trips` times, while it says to proceed.

    Gives the last carried values, then the scanned ones. The body is traced again whenever its
    results show that a carried size varies, or that a carried value never does.
    """
    starts = [as_tensor(x) for x in initial]
    limit = None if trips is None else as_tensor(trips).astype(INT64).reshape(())
    entry = scalar_bool(proceed)
    types = {index: x.type for index, x in enumerate(starts)}
    varying: set[Symbol] = set()
    while True:
        graph, carried, results = _trace(body, starts, types)
        widened = {
            i: t if covers(t, results[i].type, frozenset(varying)) else join(t, results[i].type)
            for i, t in types.items()
        }
        if widened != types:
            widened = {i: _separated(t, starts[i].type) for i, t in widened.items()}
            varying |= {s for i, t in widened.items() for s in symbols(t) if s not in symbols(starts[i].type)}
        else:
            widened = {i: t for i, t in types.items() if results[i] is not carried[i]}
            if len(widened) == len(types):
                break
        types = widened

    scanned = graph.outputs[1 + len(types) :]
    counted = limit is not None and _is_true(entry) and _is_true(graph.outputs[0])
    length = _count(limit) if counted and limit is not None else fresh()
    result_types = [_separated(t, starts[i].type) for i, t in types.items()]
    result_types += [_stacked(x, length) for x in scanned]
    if not result_types:
        return starts
    inputs = [limit, entry, *(starts[index] for index in types)]
    outputs = iter(builder.declare("Loop", inputs, {"body": graph}, result_types))
    return [next(outputs) if index in types else x for index, x in enumerate(starts)] + list(outputs)


def _trace(
    body: Callable[..., Step], starts: list[Tensor], types: dict[int, Type]
) -> tuple[Graph, list[Tensor], list[Tensor]]:
    """The body as a graph that carries the values in `types`, and has the others as they start."""
    turn, running = parameter(TensorType(INT64, ())), parameter(TensorType(BOOL, ()))
    carried = [parameter(types[index]) if index in types else x for index, x in enumerate(starts)]
    with builder.new_subgraph(is_loop=True) as scope:
        step = body(turn, *carried)
        if len(step.carried) != len(starts):
            raise InvalidModelError(
                f"a loop carries {len(starts)} values, but its body gives {len(step.carried)}"
            )
        results = [as_tensor(x, start) for x, start in zip(step.carried, starts, strict=True)]
        outputs = [scalar_bool(step.proceed), *(_as_type(results[i], types[i]) for i in types), *step.scanned]
    return (Graph([turn, running, *(carried[index] for index in types)], outputs, scope), carried, results)


def _as_type(value: Tensor, type: Type) -> Tensor:
    wraps = isinstance(type, OptionalType) and not isinstance(value.type, OptionalType)
    return op.Optional(value) if wraps else value


def _separated(type: Type, start: Type) -> Type:
    """`type` with a new symbol for each size that varies from turn to turn."""
    if isinstance(type, OptionalType):
        return OptionalType(
            _separated(type.element, start.element if isinstance(start, OptionalType) else start)
        )
    return join(type, start) if isinstance(type, TensorType) else type


def _is_true(condition: Tensor) -> bool:
    return condition.is_constant and bool(condition)


def _count(limit: Tensor) -> int | Symbol:
    (count,) = elements(limit) or (None,)
    return max(count, 0) if isinstance(count, int) else as_dim(count)


def _stacked(x: Tensor, length: int | Symbol) -> TensorType:
    if x.dims is None:
        return TensorType(x.dtype)
    # After no turns at all, a run cannot know the sizes that are not fixed.
    return TensorType(x.dtype, (length, *(d if isinstance(d, int) else fresh() for d in x.dims)))


def while_loop(
    condition: Callable[..., Operand], body: Callable[..., Sequence[Operand]], initial: Sequence[Operand]
) -> list[Tensor]:
    """`while condition(*values): values = body(*values)`"""
    starts = [as_tensor(x) for x in initial]

    def turn(_: Tensor, *carried: Tensor) -> Step:
        results = [as_tensor(x, start) for x, start in zip(body(*carried), starts, strict=True)]
        return Step(results, proceed=condition(*results))

    return loop(turn, starts, proceed=condition(*starts))


def scan(
    step: Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]],
    initial: Sequence[Operand],
    xs: Sequence[Tensor],
    *,
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Fold `state, ys = step(state, rows)` over the first axis of `xs`.

    Gives the last state and the stacked `ys`, which line up with `xs` in either direction.
    """
    length = xs[0].shape[0]

    def turn(index: Tensor, *state: Tensor) -> Step:
        position = length - 1 - index if reverse else index
        return Step(*step(list(state), [op.Gather(x, position) for x in xs]))

    results = loop(turn, initial, trips=length)
    return results[: len(initial)], [y[::-1] if reverse else y for y in results[len(initial) :]]
