"""Operators that make tensors, or rearrange them without looking at their elements."""

from collections.abc import Sequence

from onnxport import tensor
from onnxport.formats.tflite.rules.table import Stored, rule, same_as
from onnxport.graph.dtypes import INT32
from onnxport.ops import blocks, diagonals, movement, run_time, slicing
from onnxport.tensor import Size, Sizes, Tensor, concat, op, vector

same_as(
    {
        "BROADCAST_ARGS": movement.broadcast_shapes,
        "BROADCAST_TO": tensor.broadcast_to,
        "EXPAND_DIMS": Tensor.unsqueeze,
        "FILL": tensor.full,
        "MATRIX_DIAG": diagonals.matrix_diag,
        "MATRIX_SET_DIAG": diagonals.matrix_set_diag,
        "REVERSE_V2": run_time.flipped,
        "TRANSPOSE": run_time.transposed,
        "TILE": lambda x, repeats: op.Tile(x, vector(repeats)),
        "ZEROS_LIKE": lambda x: tensor.full_like(x, 0),
    }
)


@rule("SHAPE", ignore=["out_type"])
def shape(x: Tensor, *, stored_results: Stored) -> Tensor:
    return vector(x.shape).astype(stored_results[0].type.dtype)


@rule("RANK")
def rank(x: Tensor) -> Tensor:
    return op.Size(vector(x.shape)).astype(INT32)


@rule("RANGE")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    return tensor.arange(start, limit, delta, start.dtype)


@rule("RESHAPE")
def reshape(x: Tensor, shape: Tensor | None = None, *, new_shape: Sequence[int] = ()) -> Tensor:
    if shape is not None and (shape.dims is None or shape.rank == 1):
        return x.reshape(shape)
    return x.reshape([] if list(new_shape) == [0] else new_shape)  # how old files write a scalar


@rule("SQUEEZE")
def squeeze(x: Tensor, *, squeeze_dims: Sequence[int] = ()) -> Tensor:
    return x.squeeze(squeeze_dims or None)


@rule("CONCATENATION")
def concatenation(*values: Tensor, axis: int = 0) -> Tensor:
    return concat(values, axis)


@rule("PACK", ignore=["values_count"])
def pack(*values: Tensor, axis: int = 0) -> Tensor:
    return tensor.stack(values, axis)


@rule("UNPACK")
def unpack(x: Tensor, *, num: int, axis: int) -> list[Tensor]:
    return tensor.unstack(x, axis, num)


@rule("SPLIT")
def split(axis: Size, x: Tensor, *, num_splits: int) -> list[Tensor]:
    return run_time.along(axis, x, lambda axis: movement.split_at(x, num_splits, axis))


@rule("SPLIT_V", ignore=["num_splits"])
def split_v(x: Tensor, sizes: Tensor, axis: Size) -> list[Tensor]:
    return run_time.along(axis, x, lambda axis: tensor.split(x, sizes, axis))


@rule("SLICE")
def slice_(x: Tensor, begin: Sizes, size: Sizes) -> Tensor:
    return slicing.slice_by_size(x, begin, size)


@rule("STRIDED_SLICE")
def strided_slice(
    x: Tensor, begin: Sizes, end: Sizes, strides: Sizes, *, offset: bool = False, **masks: int
) -> Tensor:
    if offset:
        end = [start + length for start, length in zip(begin, end, strict=True)]
    return slicing.strided_slice(x, begin, end, strides, **masks)


@rule("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(x: Tensor, update: Tensor, starts: Sizes) -> Tensor:
    return slicing.dynamic_update_slice(x, update, starts)


@rule("REVERSE_SEQUENCE")
def reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int = 0, batch_dim: int = 0) -> Tensor:
    return movement.reverse_sequences(x, lengths, seq_dim, batch_dim)


@rule("PAD", "PADV2")
def pad(x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    return tensor.pad(x, paddings, value=value)


@rule("MIRROR_PAD")
def mirror_pad(x: Tensor, paddings: Tensor, *, mode: str = "REFLECT") -> Tensor:
    return slicing.mirror_pad(x, paddings, mode)


@rule("DILATE")
def dilate(x: Tensor, dilations: Sizes, value: Tensor) -> Tensor:
    """Spread the elements out, with `value` between them."""
    for axis, factor in enumerate(dilations):
        if isinstance(factor, Tensor) or factor != 1:
            x = _dilate_axis(x, axis, factor, value)
    return x


def _dilate_axis(x: Tensor, axis: int, factor: Size, value: Tensor) -> Tensor:
    widths = [(0, factor - 1 if index == axis + 1 else 0) for index in range(x.rank + 1)]
    spread = tensor.pad(x.unsqueeze(axis + 1), widths, value=value).flatten(axis, axis + 1)
    return spread[(*[slice(None)] * axis, slice((x.shape[axis] - 1) * factor + 1))]


@rule("SPACE_TO_DEPTH")
def space_to_depth(x: Tensor, *, block_size: int) -> Tensor:
    return blocks.space_to_depth(x, block_size)


@rule("DEPTH_TO_SPACE")
def depth_to_space(x: Tensor, *, block_size: int) -> Tensor:
    return blocks.depth_to_space(x, block_size)


rule("SPACE_TO_BATCH_ND")(blocks.space_to_batch)
rule("BATCH_TO_SPACE_ND")(blocks.batch_to_space)
