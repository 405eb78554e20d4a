"""Loops and branches, for a runtime that lacks them: written out, and computed side by side."""

import itertools

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import STRING, is_integer
from onnxport.graph.families import BROADCASTING, REDUCTIONS, SHAPE_PRESERVING
from onnxport.graph.types import TensorType
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Step, Tensor, as_tensor, broadcast_to, concat, full, loop, op, stack
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import inline

# A loop is not written out into more nodes than this.
_MOST_NODES = 10_000
# These cannot fail on the values that they are given, so they may run where their branch is not taken.
_HARMLESS = (
    SHAPE_PRESERVING
    | BROADCASTING
    | REDUCTIONS
    | frozenset(
        """BatchNormalization Flatten RandomNormalLike RandomUniformLike Shape Size
        Softmax Transpose Unsqueeze""".split()
    )
)


@decomposes("Loop")
def unrolled(trips: Tensor | None, proceed: Tensor, *carried: Tensor, body: Graph) -> list[Tensor] | None:
    """Where the number of turns is known before the run."""
    if trips is not None and not trips.is_constant:
        return None
    most = _MOST_NODES // (1 + sum(1 for _ in body.walk()))
    state, turns = list(carried), list[list[Tensor]]()
    while trips is None or len(turns) < int(trips):
        if not proceed.is_constant or len(turns) > most:
            return None
        if not proceed:
            break
        proceed, *results = inline(body, [as_tensor(len(turns)), proceed, *state])
        state = results[: len(state)]
        turns.append(results[len(state) :])
    return [*state, *map(stack, zip(*turns, strict=True))]


@decomposes("Loop")
def with_rows_carried(
    trips: Tensor | None, proceed: Tensor, *starts: Tensor, body: Graph
) -> list[Tensor] | None:
    """Each turn appends to what would be stacked. That begins with a dummy, so as never to be empty."""
    count = len(starts)
    rows = body.outputs[1 + count :]
    if not rows:
        return None

    def turn(index: Tensor, *carried: Tensor) -> Step:
        again, *results = inline(body, [index, as_tensor(True), *carried[:count]])
        stacks = map(_with_row, carried[count:], results[count:])
        return Step([*results[:count], *stacks], proceed=again)

    results = loop(turn, [*starts, *map(_dummy, rows)], trips=trips, proceed=proceed)
    return [*results[:count], *(stacked[1:] for stacked in results[count:])]


def _dummy(row: Tensor) -> Tensor:
    """With 1 for each size that only the first turn can tell."""
    sizes = (dim if isinstance(dim, int) else 1 for dim in row.ranked_dims)
    return full([1, *sizes], "" if row.dtype == STRING else 0, row.dtype)


def _with_row(stacked: Tensor, row: Tensor) -> Tensor:
    return concat([stacked if is_static(row.dims) else broadcast_to(stacked, [1, *row.shape]), row[None]])


@decomposes("If")
def both_branches(condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> list[Tensor] | None:
    pairs = list(zip(then_branch.outputs, else_branch.outputs, strict=True))
    are_alike = all(
        isinstance(a.type, TensorType) and a.dims is not None and a.type == b.type for a, b in pairs
    )
    if not (are_alike and all(map(_is_harmless, (*then_branch.walk(), *else_branch.walk())))):
        return None
    results = zip(inline(then_branch, []), inline(else_branch, []), strict=True)
    return [op.Where(condition.reshape(()), a, b) for a, b in results]


def _may_not_broadcast(node: Node) -> bool:
    """Whether the sizes of a run can make an element-wise node fail."""
    if node.op not in BROADCASTING:
        return False
    shapes = [x.dims for x in node.dependencies]
    columns = itertools.zip_longest(*(reversed(dims) for dims in shapes if dims is not None), fillvalue=1)
    return None in shapes or any(len(set(column) - {1}) > 1 for column in columns)


def _is_harmless(node: Node) -> bool:
    if _may_not_broadcast(node):
        return False
    if node.op in ("Div", "Mod") and is_integer(node[0].dtype):
        return node[1].known is not None and bool(node[1].known.all())
    if node.op in ("ConstantOfShape", "Expand", "Reshape"):
        return node.dependencies[-1].contents is not None or node.dependencies[-1].is_constant
    if node.op == "Gather":  # as of a size out of a shape
        return node[1].known is not None and node.output.contents is not None
    return node.domain is None and node.op in _HARMLESS
