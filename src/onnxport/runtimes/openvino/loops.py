"""What OpenVINO gets wrong about the values that a Loop carries.

It infers a range for each size that varies from turn to turn, and the range is too narrow.

    Loop(x)      becomes      Loop(Reshape(x, sizes that it cannot foresee))

It then refuses to start from an empty tensor, and fails after no turns. The body's results get the same.
"""

from onnxport.graph.dtypes import BOOL, INT64
from onnxport.graph.families import RESHAPING
from onnxport.lowering.engine import Faults
from onnxport.runtimes.subgraphs import (
    Carried,
    carried_by,
    copying_what_it_carries,
    loop_again,
    may_not_turn,
    replacing,
)
from onnxport.tensor import Tensor, full, minimum, where
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.simplify import source_through

FAULTS = Faults()


def with_varying_sizes_hidden(model: Model) -> Model:
    return replacing(model, lambda node: any(_varying(node)), _rewritten)


def _varying(node: Node) -> list[bool]:
    """For each value that a Loop carries, whether its sizes vary."""
    carried = carried_by(node) if node.op == "Loop" else []
    return [x.dims is not None and node[index].type != x.type for index, x in enumerate(carried, 2)]


def _rewritten(node: Node) -> list[Tensor] | None:
    computed = next((x for x in node.dependencies if not x.is_constant), None)
    if computed is None:
        return None

    def hidden(values: Carried, count: Tensor) -> list[Tensor]:
        triples = zip(values, carried_by(node), _varying(node), strict=True)
        return [_unforeseen(x, like, minimum(count, 0)) if it_varies else x for x, like, it_varies in triples]

    return loop_again(
        node,
        starting=lambda starts: hidden(starts, _any_count(computed)),
        leaving=lambda turn, _, news: hidden(news, turn),
    )


def _any_count(x: Tensor) -> Tensor:
    """It is never negative, and needs the elements."""
    return x.astype(BOOL).astype(INT64).sum()


def _unforeseen(x: Tensor, like: Tensor, zero: Tensor) -> Tensor:
    pairs = zip(x.shape, like.ranked_dims, strict=True)
    shape = [dim if isinstance(dim, int) else size + zero for size, dim in pairs]
    # It reads an empty constant as a scalar.
    return full(shape, 0, x.dtype) if 0 in x.ranked_dims else x.reshape(shape)


@FAULTS.of("Loop")
def _loses_a_start_that_no_turn_reads(node: Node) -> bool:
    """After no turns, that should be the result."""
    return may_not_turn(node) and not node.attrs["body"].used.issuperset(carried_by(node))


@FAULTS.around(_loses_a_start_that_no_turn_reads)
def reading_every_value(*_: Tensor | None, node: Node) -> list[Tensor]:
    are_read = [x in node.attrs["body"].used for x in carried_by(node)]

    def after_reading(turn: Tensor, old: Tensor, new: Tensor) -> Tensor:
        if old.type == new.type:
            return where(turn < 0, old, new)
        return (new.flatten()[minimum(_any_count(old), 0) :]).reshape(new.shape)

    def leaving(turn: Tensor, olds: Carried, news: Carried) -> Carried:
        triples = zip(olds, news, are_read, strict=True)
        return [new if is_read else after_reading(turn, old, new) for old, new, is_read in triples]

    return loop_again(node, leaving=leaving)


@FAULTS.of("Loop")
def _passes_on_a_view(node: Node) -> bool:
    """One carried value that is another reshaped shares its memory, which the next turn overwrites."""
    carried = carried_by(node)
    pairs = zip(carried, node.attrs["body"].outputs[1:], strict=False)
    views = ((old, source_through(new, *RESHAPING)) for old, new in pairs if new.node is not None)
    return any(source is not old and source in set(carried) for old, source in views)


FAULTS.around(_passes_on_a_view)(copying_what_it_carries)
