"""Operations as layers: shapes, slices and indexing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.formats.keras.calls import leaves, mapped
from onnxport.formats.keras.rules.convolution import is_channels_last
from onnxport.formats.keras.rules.maths import in_common_type, spelt, tensor_of, typed
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, FLOAT32
from onnxport.ops import slicing
from onnxport.tensor import Operand, Sizes, Tensor, as_tensor, concat, full, op, pad, stack, unstack, vector
from onnxport.tensor.sizes import as_size, as_sizes


def listed(values: Tensor | list[Operand]) -> list[Tensor]:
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


rule("ops.Ravel")(ops.ravel)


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
    return ops.moveaxis(x, source, destination)


@rule("ops.BroadcastTo")
def broadcast(x: Operand, shape: Any) -> Tensor:
    sizes = [1 if size is None else size for size in shape] if isinstance(shape, list) else shape
    return op.Expand(tensor_of(x), vector(as_sizes(sizes)))


@rule("ops.Concatenate")
def concatenate(values: Tensor | list[Operand], axis: int = 0) -> Tensor:
    return concat(listed(values), axis)


@rule("ops.Stack")
def stacked(values: Tensor | list[Operand], axis: int = 0) -> Tensor:
    return stack(listed(values), axis)


@rule("ops.Hstack")
def hstack(values: Tensor | list[Operand]) -> Tensor:
    return ops.hstack(listed(values))


@rule("ops.Vstack")
def vstack(values: Tensor | list[Operand]) -> Tensor:
    return ops.vstack(listed(values))


@rule("ops.Append")
def append(a: Operand, b: Operand, *, axis: int | None = None) -> Tensor:
    return concat([x.reshape(-1) if axis is None else x for x in in_common_type(a, b)], axis or 0)


@rule("ops.Split")
def split_at(x: Tensor, *, indices_or_sections: int | list[int], axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(ops.split_at(x, indices_or_sections, axis))


@rule("ops.Unstack")
def unstacked(x: Tensor, num: int | None = None, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(unstack(x, axis, num))


@rule("ops.Tile")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    return ops.tile(x, repeats)


@rule(*spelt("Repeat", "repeat"))
def repeat(x: Tensor, repeats: Sizes, axis: int | None = None) -> Tensor:
    return ops.repeat(x, repeats, axis)


@rule("ops.Flip")
def flip(x: Tensor, axis: Sequence[int] | None = None) -> Tensor:
    return ops.flip(x, axis)


rule("ops.Roll")(ops.roll)


@rule("ops.Pad")
def padded(
    x: Tensor, constant_values: Operand | None = None, *, pad_width: Any, mode: str = "constant"
) -> Tensor:
    sizes = as_sizes(pad_width if isinstance(pad_width, Tensor | np.ndarray) else list(leaves(pad_width)))
    widths = vector(sizes * (2 * x.rank // len(sizes))).reshape(x.rank, 2)
    if mode.upper() != "CONSTANT":
        return slicing.mirror_pad(x, widths, mode.upper())
    fill = None if constant_values is None else as_tensor(constant_values).astype(x.dtype)
    return pad(x, widths, value=fill)


@rule("ops.Take")
def take(x: Operand, indices: Operand, *, axis: int | None = None) -> Tensor:
    return ops.take(tensor_of(x), tensor_of(indices), axis)


@rule("ops.TakeAlongAxis")
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int | None = None) -> Tensor:
    return ops.take_along_axis(x.flatten() if axis is None else x, indices, axis or 0)


@rule("ops.Slice")
def sliced(x: Tensor, start_indices: Sizes, shape: Sizes) -> Tensor:
    return slicing.slice_by_size(x, start_indices, shape)


@rule("ops.SliceUpdate")
def slice_update(x: Tensor, start_indices: Sizes, updates: Tensor) -> Tensor:
    return slicing.dynamic_update_slice(x, updates.astype(x.dtype), start_indices)


@rule("ops.Diff")
def difference(x: Tensor, *, n: int = 1, axis: int = -1) -> Tensor:
    return ops.diff(x, n, axis)


rule("ops.Tril")(ops.tril)
rule("ops.Triu")(ops.triu)


@rule("ops.ZerosLike", "ops.EmptyLike")
def zeros_like(x: Tensor, dtype: str | None = None) -> Tensor:
    return filled_like(x, 0, dtype)


@rule("ops.OnesLike")
def ones_like(x: Tensor, dtype: str | None = None) -> Tensor:
    return filled_like(x, 1, dtype)


@rule("ops.FullLike")
def filled_like(x: Tensor, fill_value: Operand, dtype: str | None = None) -> Tensor:
    return full(op.Shape(x), typed(as_tensor(fill_value), dtype, x.dtype))


@rule("ops.OneHot")
def one_hot(x: Tensor, *, num_classes: int, axis: int = -1, dtype: str | None = None) -> Tensor:
    on, off = (typed(as_tensor(value), dtype, FLOAT32) for value in (1, 0))
    return ops.one_hot(x, num_classes, on, off, axis)


@rule("ops.DepthToSpace")
def depth_to_space(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    return ops.depth_to_space(x, block_size, is_channels_last(data_format))


@rule("ops.SpaceToDepth")
def space_to_depth(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    return ops.space_to_depth(x, block_size, is_channels_last(data_format))
