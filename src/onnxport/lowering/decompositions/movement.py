"""Operators that only make, move or reshape elements."""

from collections.abc import Sequence

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, STRING, Array, from_onnx, is_float
from onnxport.graph.shapes import known_axes
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import (
    Size,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    ceil_div,
    clip,
    concat,
    full,
    maximum,
    op,
    vector,
    where,
)
from onnxport.tensor.nodes import Node


@decomposes("Shape")
def part_of_shape(x: Tensor, *, start: int, end: int | None = None) -> Tensor | None:
    return op.Shape(x)[start:end] if (start, end) != (0, None) else None


@decomposes("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    shape = op.Shape(x)
    return x.reshape(shape[:axis].prod(), shape[axis:].prod())


@decomposes("Squeeze")
def squeeze(x: Tensor, axes: Tensor | None = None) -> Tensor | None:
    shape = op.Shape(x)
    if axes is None:
        return x.reshape(shape[shape != 1])
    if x.dims is None:
        return None
    return x.reshape(shape[~(arange(x.rank)[:, None] == axes % x.rank).any(1)])


@decomposes("Unsqueeze")
def unsqueeze(x: Tensor, axes: Tensor, *, node: Node) -> Tensor | None:
    if x.dims is None or node.output.dims is None:
        return None
    if is_static(node.output.dims):
        return x.reshape(node.output.dims)
    rank = node.output.rank
    is_new = (np.arange(rank)[:, None] == axes % rank).any(1)
    sources = where(is_new, 0, op.CumSum((~is_new).astype(INT64), 0))
    return x.reshape(concat([[1], op.Shape(x)])[sources])


@decomposes("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    return op.Expand(np.zeros((), FLOAT32) if value is None else value.reshape(()), shape)


@decomposes("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor | None:
    if x.dims is None or not is_static(shape.dims):
        return None
    rank = max(x.rank, len(shape))
    x, shape = x.unsqueeze(range(rank - x.rank)), concat([np.ones(rank - len(shape), INT64), shape])
    # Without Where, which came after Expand.
    return op.Tile(x, (op.Shape(x) == 1).astype(INT64) * (shape - 1) + 1)


@decomposes("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor | None:
    if x.dims is None:
        return None
    counts = list(repeats)
    spread = x.unsqueeze(range(0, 2 * x.rank, 2))
    expanded = broadcast_to(spread, [size for count in counts for size in (count, 1)])
    return expanded.reshape(op.Shape(x) * repeats)


@decomposes("Range")
def range_of_unit_steps(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor | None:
    if is_float(start.dtype) or delta.known is None or (step := int(delta)) in (0, 1):
        return None
    span = limit.astype(INT64) - start.astype(INT64)
    return start + arange(ceil_div(span if step > 0 else -span, abs(step))).astype(start.dtype) * step


@decomposes("Range")
def range_by_counting(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    work = FLOAT32 if is_float(start.dtype) and start.dtype.itemsize < 4 else start.dtype
    start_, limit, delta = (x.astype(work) for x in (start, limit, delta))
    count = op.Relu(op.Ceil((limit - start_).astype(FLOAT64) / delta.astype(FLOAT64))).astype(INT64)
    steps = arange(count) if is_float(work) else op.NonZero(full([count], True, BOOL)).reshape(-1)
    return (start_ + steps.astype(work) * delta).astype(start.dtype)


@decomposes("Split")
def split(x: Tensor, sizes: Tensor | None = None, *, axis: int, node: Node) -> list[Tensor]:
    count = len(node.outputs)
    widths: Sequence[Size] = [ceil_div(op.Shape(x)[axis], count)] * count if sizes is None else list(sizes)
    parts, start = [], as_tensor(0)
    for width in widths:
        parts.append(op.Slice(x, vector(start), vector(start + width), [axis]))
        start = start + width
    return parts


@decomposes("Slice")
def slice_by_gathering(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor | None:
    chosen = None if x.dims is None else known_axes(axes, x.rank)
    if chosen is None or not is_static(starts.dims):
        return None
    for index, axis in enumerate(chosen[: len(starts)]):
        size, step = as_tensor(x.shape[axis]), as_tensor(1) if steps is None else steps[index].astype(INT64)
        backwards = (step < 0).astype(INT64)
        start, end = (
            where(bound < 0, bound + size, bound)
            for bound in (starts[index].astype(INT64), ends[index].astype(INT64))
        )
        positions = arange(clip(start, 0, size - backwards), clip(end, -backwards, size - backwards), step)
        x = op.Gather(x, positions, axis=axis)
    return x


@decomposes("Pad")
def pad_every_axis(
    x: Tensor, pads: Tensor, value: Tensor | None = None, axes: Tensor | None = None, *, mode: str
) -> Tensor | None:
    if axes is None or x.dims is None:
        return None
    placed = (axes.astype(INT64)[:, None] % x.rank == np.arange(x.rank)).astype(INT64)
    return op.Pad(x, (pads.reshape(2, -1) @ placed).flatten(), value, mode=mode)


@decomposes("Pad")
def pad_by_gathering(
    x: Tensor, pads: Tensor, value: Tensor | None = None, *_: Tensor, mode: str, node: Node
) -> Tensor | None:
    if x.dims is None or node.input(3) is not None:
        return None
    for axis in range(x.rank):
        before, after = pads[axis], pads[axis + x.rank]
        if before.is_constant and after.is_constant and not (before or after):
            continue
        # Negative widths crop first, and what is left is then mirrored or repeated.
        first, cropped = maximum(-before, 0), maximum(-after, 0)
        size = x.shape[axis] - first - cropped
        positions = arange(-maximum(before, 0), size + maximum(after, 0))
        if mode == "constant":
            fill = ("" if x.dtype == STRING else 0) if value is None else value
            x = concat([x, full([1 if a == axis else s for a, s in enumerate(x.shape)], fill, x.dtype)], axis)
            positions = where((positions < 0) | (positions >= size), size + cropped, positions)
        elif mode == "reflect":
            period = maximum(2 * size - 2, 1)
            positions = op.Min(positions % period, -positions % period)
        else:
            positions = positions % size if mode == "wrap" else clip(positions, 0, size - 1)
        x = op.Gather(x, positions + first, axis=axis)
    return x


@decomposes("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str) -> Tensor:
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, channels, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, channels, height * blocksize, width * blocksize)


@decomposes("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str) -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape(batch, channels * blocksize**2, rows, columns)


def _diagonals(x: Tensor) -> Tensor:
    """For each position of the last two axes, how far it is above the main diagonal."""
    shape = op.Shape(x)
    return arange(shape[-1]) - arange(shape[-2])[:, None]


@decomposes("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    offset = 0 if k is None else k.reshape(())
    kept = _diagonals(x) >= offset if upper else _diagonals(x) <= offset
    return where(kept, x, np.array("" if x.dtype == STRING else 0, x.dtype))


@decomposes("EyeLike")
def eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    return (_diagonals(x) == k).astype(x.dtype if dtype is None else from_onnx(dtype))
