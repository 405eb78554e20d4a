"""The diagonals of a batch of matrices.

`band` is the lowest and highest diagonal, where positive ones lie above the main one. Several are
stored as rows, the highest first. `align` says at which end of its row a short diagonal lies: first
for those above the main one, then for those below.
"""

from onnxport.ops.movement import moveaxis
from onnxport.tensor import Operand, Size, Tensor, arange, as_tensor, clip, maximum, minimum, op, where

Band = tuple[Size, Size]


def _is_single(band: Band) -> bool:
    """Two bounds that only a run can tell are a single diagonal if they are the very same tensor."""
    low, high = band
    return low == high if isinstance(low, int) and isinstance(high, int) else low is high


def tril(x: Tensor, k: Size = 0) -> Tensor:
    """Zeros above diagonal `k`."""
    return op.Trilu(x, k, upper=False)


def triu(x: Tensor, k: Size = 0) -> Tensor:
    return op.Trilu(x, k, upper=True)


def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The two axes give way to a last one that runs along the diagonal."""
    return matrix_diag_part(moveaxis(x, (axis1, axis2), (-2, -1)), (offset, offset))


def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return diagonal(x, offset, axis1, axis2).sum(-1)


def matrix_diag(
    diagonals: Tensor,
    band: Band = (0, 0),
    rows: Size | None = None,
    columns: Size | None = None,
    padding: Operand | None = None,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Without `rows` and `columns` the matrix is square; with one, the other is as small as can be."""
    length = diagonals.shape[-1]
    least_rows, least_columns = length - minimum(band[1], 0), length + maximum(band[0], 0)
    if rows is None and columns is None:
        rows = columns = maximum(least_rows, least_columns)
    rows, columns = least_rows if rows is None else rows, least_columns if columns is None else columns
    return _written(
        as_tensor(0 if padding is None else padding, diagonals), rows, columns, diagonals, band, align
    )


def matrix_set_diag(x: Tensor, diagonals: Tensor, band: Band = (0, 0), align: str = "RIGHT_LEFT") -> Tensor:
    return _written(x, x.shape[-2], x.shape[-1], diagonals, band, align)


def matrix_diag_part(
    x: Tensor, band: Band = (0, 0), padding: Operand | None = None, align: str = "RIGHT_LEFT"
) -> Tensor:
    (low, high), rows, columns = band, x.shape[-2], x.shape[-1]
    length = minimum(rows + minimum(high, 0), columns - maximum(low, 0))
    flat = x.flatten(-2, -1)
    if _is_single(band):
        first = maximum(-low, 0) * columns + maximum(low, 0)
        return op.Gather(flat, first + arange(length) * (columns + 1), axis=-1)
    offset = arange(high, low - 1, -1)[:, None]
    along = arange(length) - _shift(offset, rows, columns, length, align)
    row, column = along + maximum(-offset, 0), along + maximum(offset, 0)
    inside = (along >= 0) & (row < rows) & (column < columns)
    picked = op.Gather(flat, where(inside, row * columns + column, 0), axis=-1)
    return where(inside, picked, as_tensor(0 if padding is None else padding, x))


def _written(others: Tensor, rows: Size, columns: Size, diagonals: Tensor, band: Band, align: str) -> Tensor:
    (low, high), length = band, diagonals.shape[-1]
    row, column = arange(rows)[:, None], arange(columns)
    offset, along = column - row, minimum(row, column)
    if not _is_single(band):
        along = along + _shift(offset, rows, columns, length, align) + (high - offset) * length
        diagonals = diagonals.flatten(-2, -1)
    picked = op.Gather(diagonals, clip(along, 0, (high - low + 1) * length - 1), axis=-1)
    return where(offset == low if _is_single(band) else (offset >= low) & (offset <= high), picked, others)


def _shift(offset: Tensor, rows: Size, columns: Size, length: Size, align: str) -> Tensor:
    """How far into its stored row each diagonal starts."""
    above, below = (side == "RIGHT" for side in align.split("_"))
    own_length = minimum(rows + minimum(offset, 0), columns - maximum(offset, 0))
    return where(where(offset > 0, above, below), length - own_length, 0)
