"""Keras 3's operations that count, correlate and tell values apart."""

from collections.abc import Sequence

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.rules.maths import floating, in_common_type, tensor_of
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import BOOL, INT32, INT64, Array
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import (
    Operand,
    Size,
    Tensor,
    arange,
    as_tensor,
    clip,
    concat,
    constant,
    maximum,
    minimum,
    op,
    where,
)


@rule("ops.Nonzero")
def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(indices.astype(INT32) for indices in ops.nonzero(x.astype(BOOL)))


@rule("ops.Bincount")
def bincount(x: Tensor, *, minlength: int = 0, weights: Array | None = None) -> Tensor:
    values, shares = x.astype(INT64), constant([], INT32) if weights is None else tensor_of(weights.tolist())
    size = concat([values.flatten() + 1, [minlength]]).max()
    counts: Tensor = tensorflow_op("DenseBincount", values, size, shares, binary_output=False)
    return counts


@rule("ops.Histogram")
def histogram(x: Tensor, *, bins: int, range: Sequence[float] | None = None) -> tuple[Tensor, Tensor]:
    values = floating(x).flatten()
    low, high = (as_tensor(end, values) for end in range) if range else (ops.amin(values), ops.amax(values))
    widening = (low == high).astype(values.dtype) / 2
    low, high = low - widening, high + widening
    edges = concat([low + (high - low) / bins * arange(bins).astype(values.dtype), high.unsqueeze(0)])
    found = (values.unsqueeze(1) >= edges[1:-1]).astype(INT64).sum(1)
    ids = where((values >= low) & (values <= high), found, -1)
    return unsorted_segment("sum", ops.ones_like(values), ids, bins), edges


@rule("ops.Unique")
def unique(
    x: Tensor,
    *,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: float | None = None,
) -> tuple[Tensor, ...]:
    along = 0 if axis is None else x.axis(axis)
    rows = x.flatten() if axis is None else x.moveaxis(along, 0)
    _, firsts, inverse, counts = ops.unique_all(_ranked(rows.flatten(1)) if rows.rank > 1 else rows)
    if not sorted:
        order = ops.argsort(firsts)
        firsts, inverse, counts = firsts[order], ops.argsort(order)[inverse], counts[order]

    def sized(y: Tensor, fill: float) -> Tensor:
        if size is None:
            return y
        spare = ops.full([size, *y.shape[1:]], as_tensor(fill).astype(y.dtype), y.dtype)
        return op.Gather(concat([y, spare]), arange(size))

    inverse = inverse.reshape(x.shape) if axis is None else inverse
    others = sized(firsts, 1), inverse, sized(counts, 0)
    wanted = (
        y
        for y, is_wanted in zip(others, (return_index, return_inverse, return_counts), strict=True)
        if is_wanted
    )
    return sized(op.Gather(rows, firsts), fill_value or 0).moveaxis(0, along), *(
        y.astype(INT32) for y in wanted
    )


def _ranked(rows: Tensor) -> Tensor:
    """Numbers that are ordered as the rows are in a dictionary."""

    def refine(state: list[Tensor], column: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        keys = state[0] * rows.shape[0] + ops.unique_all(column[0]).inverse_indices
        return [ops.unique_all(keys).inverse_indices], []

    return ops.scan(refine, [ops.zeros([rows.shape[0]], INT64)], [rows.T])[0][0]


def _covariances(x: Tensor) -> Tensor:
    rows = floating(x if x.rank > 1 else x.reshape(1, -1))
    centred = rows - rows.mean(-1, keepdims=True)
    return centred @ centred.mT / as_tensor(rows.shape[-1] - 1).astype(rows.dtype)


@rule("ops.Cov")
def covariances(x: Tensor) -> Tensor:
    if x.rank > 1 and not isinstance(x.ranked_dims[0], int):
        raise UnsupportedError(
            "its rank depends on whether there is but one row; fix their number with --shape"
        )
    return _covariances(x).reshape(()) if x.rank < 2 or x.shape[0] == 1 else _covariances(x)


@rule("ops.Corrcoef")
def correlations(x: Tensor) -> Tensor:
    matrix = _covariances(x)
    deviations = op.Sqrt(ops.diagonal(matrix))
    y = clip(matrix / ops.outer(deviations, deviations), -1, 1)
    return y if x.rank > 1 else y.reshape(())


@rule("ops.Correlate")
def correlate(a: Operand, b: Operand, *, mode: str = "valid") -> Tensor:
    x, y = map(floating, in_common_type(a, b))
    (n,), (m,) = x.shape, y.shape
    shorter, longer = minimum(n, m), maximum(n, m)
    is_shorter = as_tensor(n < m).astype(INT64)
    spans: dict[str, tuple[Size, Size]] = {
        "full": (0, n + m - 1),
        "same": ((shorter - 1 + is_shorter) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }
    start, count = spans[mode]
    return op.Gather(ops.pad(x, [(m - 1, m - 1)]), (start + arange(count)).unsqueeze(1) + arange(m)) @ y
