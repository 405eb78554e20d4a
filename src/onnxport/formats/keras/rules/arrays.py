"""Operations as layers: shapes, slices and indexing."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.formats.keras.calls import leaves, mapped
from onnxport.formats.keras.rules.convolution import is_channels_last
from onnxport.formats.keras.rules.maths import in_common_type, spelt, tensor_of, typed
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, FLOAT32
from onnxport.ops import blocks, gathering, slicing
from onnxport.tensor import Sizes, Tensor, as_tensor, concat, full, op, pad, split, stack, unstack, vector
from onnxport.tensor.sizes import as_size, as_sizes


def listed(values: Any) -> list[Tensor]:
    """Keras 2 writes a list of one tensor as that tensor."""
    return in_common_type(*(values if isinstance(values, list) else [values]))


@rule("ops.GetItem")
def get_item(x: Tensor, key: Any) -> Tensor:
    def index(item: Any) -> Any:
        if isinstance(item, slice):
            return mapped(as_size, Tensor, item)
        return as_size(item) if isinstance(item, Tensor) and item.dims == () and item.dtype != BOOL else item

    return x[tuple(map(index, key)) if isinstance(key, list) else index(key)]


@rule("ops.Reshape")
def reshape(x: Tensor, newshape: Sizes) -> Tensor:
    return x.reshape(newshape)


@rule("ops.Ravel")
def ravel(x: Tensor) -> Tensor:
    return x.reshape(-1)


@rule("ops.ExpandDims")
def expand_dims(x: Tensor, axis: Sequence[int]) -> Tensor:
    return x.unsqueeze(axis)


@rule("ops.Squeeze")
def squeeze(x: Tensor, axis: Sequence[int] | None = None) -> Tensor:
    if axis is None and is_static(x.dims):
        axis = [k for k, size in enumerate(x.dims) if size == 1]
    return x.squeeze(axis)


@rule("ops.Transpose")
def transpose(x: Tensor, axes: Sequence[int] = ()) -> Tensor:
    return x.transpose(axes)


@rule("ops.Swapaxes")
def swapaxes(x: Tensor, *, axis1: int, axis2: int) -> Tensor:
    return x.swapaxes(axis1, axis2)


@rule("ops.Moveaxis")
def moveaxis(x: Tensor, *, source: Sequence[int], destination: Sequence[int]) -> Tensor:
    moved = dict(zip(map(x.axis, destination), map(x.axis, source), strict=True))
    others = (axis for axis in range(x.rank) if axis not in moved.values())
    return x.transpose([moved[place] if place in moved else next(others) for place in range(x.rank)])


@rule("ops.BroadcastTo")
def broadcast(x: Any, shape: Any) -> Tensor:
    sizes = [1 if size is None else size for size in shape] if isinstance(shape, list) else shape
    return op.Expand(tensor_of(x), vector(as_sizes(sizes)))


@rule("ops.Concatenate")
def concatenate(values: Any, axis: int = 0) -> Tensor:
    return concat(listed(values), axis)


@rule("ops.Stack")
def stacked(values: Any, axis: int = 0) -> Tensor:
    return stack(listed(values), axis)


@rule("ops.Hstack")
def hstack(values: Any) -> Tensor:
    tensors = listed(values)
    return concat(tensors, min(tensors[0].rank - 1, 1))


@rule("ops.Vstack")
def vstack(values: Any) -> Tensor:
    return concat([x[None] if x.rank == 1 else x for x in listed(values)])


@rule("ops.Append")
def append(a: Any, b: Any, *, axis: int | None = None) -> Tensor:
    return concat([x.reshape(-1) if axis is None else x for x in in_common_type(a, b)], axis or 0)


@rule("ops.Split")
def split_at(x: Tensor, *, indices_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    if isinstance(indices_or_sections, int):
        return tuple(split(x, indices_or_sections, axis))
    before = [slice(None)] * x.axis(axis)
    bounds = itertools.pairwise([None, *map(int, indices_or_sections), None])
    return tuple(x[(*before, slice(start, stop))] for start, stop in bounds)


@rule("ops.Unstack")
def unstacked(x: Tensor, num: int | None = None, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(unstack(x, axis, num))


@rule("ops.Tile")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    x = x.unsqueeze(range(len(repeats) - x.rank)) if len(repeats) > x.rank else x
    return op.Tile(x, vector([*[1] * (x.rank - len(repeats)), *repeats]))


@rule(*spelt("Repeat", "repeat"))
def repeat(x: Tensor, repeats: Sizes, axis: int | None = None) -> Tensor:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, x.axis(axis))
    if len(repeats) > 1:
        return op.Gather(x, np.repeat(np.arange(len(repeats)), list(map(int, repeats))), axis=axis)
    copies = op.Expand(x.unsqueeze(axis + 1), vector([repeats[0], *[1] * (x.rank - 1 - axis)]))
    return copies.flatten(axis, axis + 1)


@rule("ops.Flip")
def flip(x: Tensor, axis: Sequence[int] | None = None) -> Tensor:
    return slicing.reverse(x, range(x.rank) if axis is None else axis)


rule("ops.Roll")(ops.roll)


@rule("ops.Pad")
def padded(x: Tensor, constant_values: Any = None, *, pad_width: Any, mode: str = "constant") -> Tensor:
    sizes = as_sizes(pad_width if isinstance(pad_width, Tensor | np.ndarray) else list(leaves(pad_width)))
    widths = vector(sizes * (2 * x.rank // len(sizes))).reshape(x.rank, 2)
    if mode.upper() != "CONSTANT":
        return slicing.mirror_pad(x, widths, mode.upper())
    fill = None if constant_values is None else as_tensor(constant_values).astype(x.dtype)
    return pad(x, widths, value=fill)


@rule("ops.Take")
def take(x: Any, indices: Any, *, axis: int | None = None) -> Tensor:
    x = tensor_of(x)
    return gathering.gather(x.reshape(-1) if axis is None else x, tensor_of(indices), axis or 0)


@rule("ops.TakeAlongAxis")
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, x.axis(axis))

    def broadcast_beside(a: Tensor, b: Tensor) -> Tensor:
        return op.Expand(a, vector([1 if k == axis else size for k, size in enumerate(b.shape)]))

    return op.GatherElements(
        broadcast_beside(x, indices), gathering.as_indices(broadcast_beside(indices, x)), axis=axis
    )


@rule("ops.Slice")
def sliced(x: Tensor, start_indices: Sizes, shape: Sizes) -> Tensor:
    return slicing.slice_by_size(x, start_indices, shape)


@rule("ops.SliceUpdate")
def slice_update(x: Tensor, start_indices: Sizes, updates: Tensor) -> Tensor:
    return slicing.dynamic_update_slice(x, updates.astype(x.dtype), start_indices)


@rule("ops.Diff")
def difference(x: Tensor, *, n: int = 1, axis: int = -1) -> Tensor:
    x = x.moveaxis(axis, -1)
    for _ in range(n):
        x = x[..., 1:] - x[..., :-1]
    return x.moveaxis(-1, axis)


def _triangle(upper: bool) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, k: int = 0) -> Tensor:
        return op.Trilu(x, k, upper=upper)

    return apply


rule("ops.Tril")(_triangle(upper=False))
rule("ops.Triu")(_triangle(upper=True))


@rule("ops.ZerosLike")
def zeros_like(x: Tensor, dtype: Any = None) -> Tensor:
    return filled_like(x, 0, dtype)


@rule("ops.OnesLike")
def ones_like(x: Tensor, dtype: Any = None) -> Tensor:
    return filled_like(x, 1, dtype)


@rule("ops.FullLike")
def filled_like(x: Tensor, fill_value: Any, dtype: Any = None) -> Tensor:
    return full(op.Shape(x), typed(as_tensor(fill_value), dtype, x.dtype))


@rule("ops.OneHot")
def one_hot(x: Tensor, *, num_classes: int, axis: int = -1, dtype: Any = None) -> Tensor:
    on, off = (typed(as_tensor(value), dtype, FLOAT32) for value in (1, 0))
    return gathering.one_hot(x, num_classes, on, off, axis)


@rule("ops.DepthToSpace")
def depth_to_space(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    return blocks.depth_to_space(x, block_size, is_channels_last(data_format))


@rule("ops.SpaceToDepth")
def space_to_depth(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    return blocks.space_to_depth(x, block_size, is_channels_last(data_format))
