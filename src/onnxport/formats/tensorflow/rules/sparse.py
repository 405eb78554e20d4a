"""Sparse tensors: [n, rank] indices, n values and a dense shape."""

import itertools
from collections.abc import Callable, Sequence

from onnxport.formats.tensorflow.rules.indexing import selected
from onnxport.formats.tensorflow.rules.reductions import counted
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import INT32, INT64
from onnxport.ops import gathering
from onnxport.ops.run_time import strides_of, unravelled
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import (
    Size,
    Tensor,
    arange,
    clip,
    concat,
    full,
    full_like,
    maximum,
    minimum,
    op,
    pad,
    vector,
    where,
)


def sparse_of(rows: Tensor, kept: Tensor) -> list[Tensor]:
    """The kept elements of each row, moved to its start."""
    points = op.NonZero(kept).assume([rows.rank, None]).T
    places = op.GatherND(op.CumSum(kept.astype(INT64), -1, exclusive=True), points)
    width = concat([kept.sum(-1).reshape(-1), [0]]).max()
    return [
        concat([points[:, :-1], places[:, None]], 1),
        op.GatherND(rows, points),
        vector([*rows.shape[:-1], width]),
    ]


def ascending(keys: Tensor) -> Tensor:
    """The order that sorts a vector, in which equal keys stay as they are."""
    return op.TopK(keys, op.Shape(keys), largest=False)[1].assume(keys.assume([None]).ranked_dims)


def _flat(indices: Tensor, shape: Tensor) -> Tensor:
    return (indices * strides_of(shape)).sum(1)


@rule("SparseToDense")
def to_dense(indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
    return gathering.sparse_to_dense(indices, shape, values, default)


@rule("SparseReshape")
def reshape(indices: Tensor, shape: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    wanted = where(wanted < 0, op.Div(shape.prod(), maximum(abs(wanted.prod()), 1)), wanted)
    return unravelled(_flat(indices, shape), wanted), wanted


@rule("SparseReorder")
def reorder(indices: Tensor, values: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    order = ascending(_flat(indices, shape))
    return op.Gather(indices, order), op.Gather(values, order)


@rule("SparseFillEmptyRows")
def fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> list[Tensor]:
    rows = indices[:, 0]
    is_empty = unsorted_segment("sum", full_like(rows, 1), rows, shape[0]) == 0
    empty = op.NonZero(is_empty).reshape(-1)
    indices = concat([indices, pad(empty[:, None], [(0, 0), (0, indices.shape[1] - 1)])])
    values = concat([values, full(empty.shape[0], default)])
    order = ascending(indices[:, 0])
    places = op.ScatterElements(order, order, arange(order.shape[0]))
    return [op.Gather(indices, order), op.Gather(values, order), is_empty, places[: rows.shape[0]]]


@rule("RaggedFillEmptyRows")
def fill_empty_ragged_rows(rows: Tensor, values: Tensor, count: Size, default: Tensor) -> list[Tensor]:
    indices, *rest = fill_empty_rows(rows[:, None], values, vector(count), default)
    return [indices.squeeze(1), *rest]


@rule("SparseSlice")
def slice_(indices: Tensor, values: Tensor, shape: Tensor, start: Tensor, size: Tensor) -> list[Tensor]:
    inside = ((indices >= start) & (indices < start + size)).all(1)
    return [selected(indices, inside) - start, selected(values, inside), clip(shape - start, 0, size)]


@rule("SparseSplit")
def split_(axis: Size, indices: Tensor, values: Tensor, shape: Tensor, *, num_split: int) -> list[Tensor]:
    """The parts' indices, then their values, then their shapes. The first parts take what is left over."""
    along = (arange(shape.shape[0]) == axis % shape.shape[0]).astype(INT64)
    length = (shape * along).sum()
    starts = [k * (length // num_split) + minimum(length % num_split, k) for k in range(num_split + 1)]
    parts = [
        slice_(indices, values, shape, along * start, where(along == 1, end - start, shape))
        for start, end in itertools.pairwise(starts)
    ]
    return [part[k] for k in range(3) for part in parts]


def _side_by_side(operands: Sequence[Tensor]) -> list[Tensor]:
    """The indices that either of two sparse tensors has, in order, and the values of each there."""
    a_indices, a, shape, b_indices, b, _ = operands
    keys, firsts, places, _ = op.Unique(_flat(concat([a_indices, b_indices]), shape))
    count, border = keys.assume([None]).shape[0], a.shape[0]
    values = (
        unsorted_segment("sum", x, own, count) for x, own in ((a, places[:border]), (b, places[border:]))
    )
    has_both = unsorted_segment("sum", full_like(places, 1), places, count) == 2
    return [op.Gather(concat([a_indices, b_indices]), firsts), *values, has_both]


@rule("SparseAdd")
def add(*operands: Tensor) -> list[Tensor]:
    """A sum of two elements is dropped if it is smaller than the threshold."""
    *tensors, threshold = operands
    indices, a, b, has_both = _side_by_side(tensors)
    kept = ~has_both | (threshold <= abs(a + b))
    return [selected(indices, kept), selected(a + b, kept), tensors[2]]


def _extremum(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., list[Tensor]]:
    def extremum(*operands: Tensor) -> list[Tensor]:
        indices, a, b, _ = _side_by_side(operands)
        return [indices, function(a, b)]

    return extremum


rule("SparseSparseMaximum")(_extremum(maximum))
rule("SparseSparseMinimum")(_extremum(minimum))


@rule("SparseConcat")
def join(
    indices: list[Tensor], values: list[Tensor], shapes: list[Tensor], *, concat_dim: int
) -> list[Tensor]:
    rank = shapes[0].shape[0]
    along = (arange(rank) == concat_dim % rank).astype(INT64)
    total, moved = shapes[0] * (1 - along), []
    for own, shape in zip(indices, shapes, strict=True):
        moved.append(own + total * along)
        total += shape * along
    return [*reorder(concat(moved), concat(values), total), total]


@rule("SparseTensorDenseMatMul")
def matmul(
    indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> Tensor:
    terms = values[:, None] * op.Gather(b.T if adjoint_b else b, indices[:, int(not adjoint_a)])
    return unsorted_segment("sum", terms, indices[:, int(adjoint_a)], shape[int(adjoint_a)])


@rule("SparseTensorDenseAdd")
def add_to_dense(indices: Tensor, values: Tensor, shape: Tensor, b: Tensor) -> Tensor:
    return op.ScatterND(b, indices.astype(INT64), values, reduction="add")


def _with_dense(operation: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def combine(indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
        if dense.rank == 0:
            return operation(values, dense)
        # On an axis that broadcasts, every index reads the one element.
        return operation(values, op.GatherND(dense, indices[:, -dense.rank :] % op.Shape(dense)))

    return combine


same_as({f"SparseDenseCwise{name}": _with_dense(getattr(op, name)) for name in ("Add", "Mul", "Div")})


def _reducing(kind: str) -> Callable[..., Tensor]:
    def reduce(
        indices: Tensor, values: Tensor, shape: Tensor, axes: Sequence[int], *, keep_dims: bool
    ) -> Tensor:
        reduced = [axis in axes or axis - len(shape) in axes for axis in range(len(shape))]
        kept_shape = where(reduced, 1, shape)
        groups, count = _flat(where(reduced, 0, indices), kept_shape), kept_shape.prod()
        is_filled = unsorted_segment("sum", full_like(groups, 1), groups, count) > 0
        dense = where(is_filled, unsorted_segment(kind, values, groups, count), 0).reshape(kept_shape)
        return dense if keep_dims else dense.squeeze([axis for axis, flag in enumerate(reduced) if flag])

    return reduce


rule("SparseReduceSum")(_reducing("sum"))
rule("SparseReduceMax")(_reducing("max"))


@rule("SparseSoftmax")
def softmax(indices: Tensor, values: Tensor, shape: Tensor) -> Tensor:
    """Over the elements that each row has."""
    rows, groups = gathering.unique(_flat(indices[:, :-1], shape[:-1]), INT64)
    powers = op.Exp(values - unsorted_segment("max", values, groups, rows.shape[0])[groups])
    return powers / unsorted_segment("sum", powers, groups, rows.shape[0])[groups]


@rule("SparseBincount")
def bincount(
    indices: Tensor, values: Tensor, shape: Tensor, size: Size, weights: Tensor, *, binary_output: bool
) -> Tensor:
    return counted(
        values, size, weights, binary_output, (indices[:, 0], shape[0]) if len(shape) == 2 else None
    )


@rule("DenseToDenseSetOperation")
def set_operation(a: Tensor, b: Tensor, *, set_operation: str) -> list[Tensor]:
    """The sets lie along the last axis, and the result's are sorted."""
    both = concat([a, b], -1)
    # Ranks among all the values stand in for them, since strings cannot be sorted directly.
    distinct, _, ranks, _ = op.Unique(both.reshape(-1))
    ranks = op.TopK(ranks.reshape(both.shape), vector(both.shape[-1]), largest=False)[0]
    ordered = op.Gather(distinct.assume([None]), ranks)
    in_a, in_b = ((ordered.unsqueeze(-1) == x.unsqueeze(-2)).sum(-1) > 0 for x in (a, b))
    wanted = {"a-b": in_a & ~in_b, "b-a": in_b & ~in_a, "intersection": in_a & in_b, "union": in_a | in_b}
    previous = pad(ranks, [*[(0, 0)] * (both.rank - 1), (1, 0)], value=-1)[..., :-1]
    return sparse_of(ordered, wanted[set_operation.lower()] & (ranks != previous))


@rule("SetSize")
def set_size(indices: Tensor, values: Tensor, shape: Tensor) -> Tensor:
    """How many distinct values each row has."""
    ranks, groups = op.Unique(values)[2], _flat(indices[:, :-1], shape[:-1])
    stride = maximum(values.shape[0], 1)
    members = op.Unique(groups * stride + ranks)[0].assume([None]) // stride
    return unsorted_segment("sum", full_like(members, 1, INT32), members, shape[:-1].prod()).reshape(
        shape[:-1]
    )
