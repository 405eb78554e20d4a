"""Puts equal elements in the order of their positions, for a runtime whose sort leaves them in any.

ONNX and the frameworks promise that order. Quantized scores are often equal, so a detector depends on it.
"""

from collections.abc import Sequence

from onnxport.graph.dtypes import FLOAT32, INT32
from onnxport.runtimes.runtime import Adaptation
from onnxport.tensor import Tensor, arange, as_tensor, op, pad, vector, where
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

# The keys that settle the order go up to the square of the count, and must fit in 32 bits.
_MOST_ORDERED = 46_340


def _with_ties_in_order(model: Model) -> Model:
    def rewrite(node: Node, inputs: Inputs) -> Sequence[Tensor] | None:
        if node.op != "TopK" or node[0].dims is None or not model.graph.users[node.outputs[1]]:
            return None
        x, count = (operand for operand in inputs if operand is not None)
        return _top(x, count, axis=node.attrs["axis"], largest=node.attrs["largest"])

    return rebuild(model, rewrite) if "TopK" in model.graph.operators else model


def _top(x: Tensor, count: Tensor, *, axis: int = -1, largest: int = 1) -> list[Tensor]:
    rows = x.moveaxis(axis, -1)
    values, positions = op.TopK(rows, count, axis=-1, largest=largest)
    # After one more in front, there is a last value even if none was asked for.
    shifted = pad(values, [*[(0, 0)] * (x.rank - 1), (1, 0)])
    if values.dims != rows.dims:
        last = shifted[..., -1:]
        positions = where(values == last, _earliest(rows, last, count, largest), positions)
    runs = op.CumSum((values != shifted[..., :-1]).astype(INT32), x.rank - 1)
    return [y.moveaxis(-1, axis) for y in (values, _ascending_in_each_run(positions, runs))]


def _earliest(rows: Tensor, last: Tensor, count: Tensor, largest: int) -> Tensor:
    """The positions of the elements that beat `last`, and then of the first that equal it."""
    size = as_tensor(rows.shape[-1]).astype(INT32)
    grades = (rows > last if largest else rows < last).astype(INT32) * 2 + (rows == last).astype(INT32)
    return op.TopK(grades * size - arange(size, dtype=INT32), count, axis=-1)[1]


def _ascending_in_each_run(positions: Tensor, runs: Tensor) -> Tensor:
    count = as_tensor(positions.shape[-1]).astype(INT32)
    order = _ascending(positions.astype(INT32))
    keys = (op.GatherElements(runs, order, axis=-1) - 1) * count + arange(count, dtype=INT32)
    ordered = op.GatherElements(positions, op.GatherElements(order, _ascending(keys), axis=-1), axis=-1)
    return where(count > _MOST_ORDERED, positions, ordered)


def _ascending(keys: Tensor) -> Tensor:
    """The order that sorts each row, whose keys all differ."""
    return op.TopK(-keys, vector(keys.shape[-1]), axis=-1)[1]


def _with_scores_ranked(model: Model) -> Model:
    return rebuild(model, suppressing_by_rank) if "NonMaxSuppression" in model.graph.operators else model


def suppressing_by_rank(node: Node, inputs: Inputs) -> Sequence[Tensor] | None:
    """Each score gives way to its rank, which no other has."""
    if node.op != "NonMaxSuppression" or node.input(2) is None:
        return None
    boxes, scores, limit, overlap, threshold = (*inputs, None, None)[:5]
    assert scores is not None
    # With one more, since OpenCV crashes in ordering none.
    padded = pad(scores, [(0, 0), (0, 0), (0, 1)])
    size = as_tensor(padded.shape[-1])
    ranks = (size - _ascending(_top(padded, vector(size))[1].astype(INT32)))[..., :-1].astype(FLOAT32)
    if threshold is not None:
        ranks = ranks * (scores > threshold.reshape(())).astype(FLOAT32)
    overlap = as_tensor([0.0]) if overlap is None else overlap
    return reapply(node, [boxes, ranks, limit, overlap, as_tensor([0.5])])


ORDER_TIES = Adaptation(_with_ties_in_order, "gives the equal elements of a TopK in any order")
RANK_SCORES = Adaptation(_with_scores_ranked, "suppresses boxes of equal scores in any order")
