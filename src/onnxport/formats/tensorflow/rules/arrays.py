"""Making tensors, and changing their shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import INT32, STRING, DType, is_float
from onnxport.graph.folding import GROWTH_LIMIT
from onnxport.ops import blocks, movement, run_time, slicing
from onnxport.ops.complex import Complex
from onnxport.tensor import (
    Size,
    Tensor,
    arange,
    as_tensor,
    broadcast_to,
    concat,
    constant,
    full,
    maximum,
    op,
    pad,
    split,
    stack,
    unstack,
    vector,
    where,
)
from onnxport.tensor.simplify import is_all, producer


def zero_of(dtype: DType) -> str | int:
    return "" if dtype == STRING else 0


def is_filled_with(x: Tensor, value: float) -> bool:
    filling = producer(x, "ConstantOfShape")
    return is_all(x, value) or (filling is not None and bool(filling.attrs["value"] == value))


@rule("Const", "HostConst", ignore=["dtype"])
def const(*, value: Any) -> Tensor:
    data = value()
    # One value that the file gives for a large tensor is not written out in full.
    if (
        isinstance(data, np.ndarray)
        and data.size > GROWTH_LIMIT
        and not any(data.strides)
        and data.dtype.kind != "c"
    ):
        return full(data.shape, constant(data.flat[0], data.dtype))
    return constant(data)


same_as(
    {
        "Fill": full,
        "OnesLike": ops.ones_like,
        "Rank": lambda x: op.Size(op.Shape(x)).astype(INT32),
        "Reshape": lambda x, shape: x.reshape(vector(shape)),
        "ExpandDims": Tensor.unsqueeze,
        "BroadcastArgs": movement.broadcast_shapes,
        "Transpose": run_time.transposed,
        "ReverseV2": run_time.flipped,
        "Roll": run_time.rolled,
        "BroadcastTo": broadcast_to,
        "Tile": lambda x, repeats: op.Tile(x, vector(repeats)) if x.dims != () else x,
    }
)


@rule("Empty", ignore=["init"])
def empty(shape: Tensor, *, dtype: DType) -> Tensor:
    return ops.zeros(shape, dtype)


@rule("Shape")
def shape_of(x: Tensor, *, out_type: DType) -> Tensor:
    # `tf.map_fn` also asks a ragged tensor's variant.
    return (op.Shape(x) if isinstance(x, Tensor) else vector(x.shape)).astype(out_type)


@rule("ShapeN")
def shapes_of(xs: list[Tensor], *, out_type: DType) -> list[Tensor]:
    return [shape_of(x, out_type=out_type) for x in xs]


@rule("Size")
def size_of(x: Tensor, *, out_type: DType) -> Tensor:
    return op.Size(x).astype(out_type)


@rule("EnsureShape")
def ensure_shape(x: Tensor, *, shape: Sequence[int] | None = None) -> Tensor:
    return x if shape is None else x.assume(shape)


@rule("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if not is_float(start.dtype):
        return arange(start, limit, delta, start.dtype)
    # Adding the step again and again would gather rounding errors.
    return start + arange(op.Ceil(abs((limit - start) / delta))).astype(start.dtype) * delta


@rule("LinSpace")
def linspace(start: Tensor, stop: Tensor, count: Size) -> Tensor:
    positions, last = arange(count), as_tensor(maximum(count - 1, 1))
    between = start + positions.astype(start.dtype) * ((stop - start) / last)
    return where(positions == 0, start, where(positions == last, stop, between))


@rule("Squeeze")
def squeeze(x: Tensor, *, squeeze_dims: Sequence[int]) -> Tensor:
    return x.squeeze(squeeze_dims or None)


@rule("ConjugateTranspose")
def conjugate_transpose(x: Tensor | Complex, perm: Tensor) -> Tensor | Complex:
    if isinstance(x, Complex):
        return x.conj().map(lambda part: run_time.transposed(part, perm))
    return run_time.transposed(x, perm)


@rule("ConcatV2")
def concat_v2(values: list[Tensor], axis: Size) -> list[Tensor]:
    # Scalars are joined as if they were vectors.
    values = [x.reshape(1) if x.dims == () else x for x in values]
    return run_time.along(axis, values[0], lambda axis: [concat(values, axis)])


@rule("Concat")
def concat_v1(axis: Size, values: list[Tensor]) -> list[Tensor]:
    return concat_v2(values, axis)


@rule("Pack")
def pack(values: list[Tensor], *, axis: int) -> Tensor:
    return stack(values, axis)


@rule("ParallelConcat", ignore=["shape"])
def parallel_concat(values: list[Tensor]) -> Tensor:
    return concat(values)


@rule("Unpack")
def unpack(x: Tensor, *, num: int, axis: int) -> list[Tensor]:
    return unstack(x, axis, num)


@rule("Split")
def split_evenly(axis: Size, x: Tensor, *, num_split: int) -> list[Tensor]:
    return run_time.along(axis, x, lambda axis: ops.split_at(x, num_split, axis))


@rule("SplitV")
def split_by_sizes(x: Tensor, sizes: Tensor, axis: Size, *, num_split: int) -> list[Tensor]:
    parts = run_time.along(axis, x, lambda axis: split(x, sizes.reshape(num_split), axis))
    return parts if x.dims is None else [part.assume([None] * x.rank) for part in parts]


@rule("Pad", "PadV2")
def pad_constant(x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    if x.dims == ():
        return x
    # Pair by pair, the sizes that are fixed stay known when others are computed.
    return pad(x, slicing.pairs_of(paddings) if is_static(paddings.dims) else paddings, value=value)


@rule("_PadSpatialAxes")
def pad_spatial_axes(x: Tensor, margins: Tensor) -> Tensor:
    """The reader makes it for a dilated convolution, whose channels must stay known."""
    return pad(x, [(0, 0), *slicing.pairs_of(margins), (0, 0)])


@rule("MirrorPad")
def mirror_pad(x: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    return slicing.mirror_pad(x, paddings, mode)


@rule("Reverse")
def reverse_flagged(x: Tensor, flags: Sequence[bool]) -> Tensor:
    return ops.flip(x, [axis for axis, flag in enumerate(flags) if flag])


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Tensor:
    return movement.reverse_sequences(x, lengths, seq_dim, batch_dim)


@rule("SpaceToDepth")
def space_to_depth(x: Tensor, *, block_size: int, data_format: str) -> Tensor:
    return blocks.space_to_depth(x, block_size, is_channels_last(data_format))


@rule("DepthToSpace")
def depth_to_space(x: Tensor, *, block_size: int, data_format: str) -> Tensor:
    return blocks.depth_to_space(x, block_size, is_channels_last(data_format))


rule("SpaceToBatchND")(blocks.space_to_batch)
rule("BatchToSpaceND")(blocks.batch_to_space)


@rule("SpaceToBatch")
def image_to_batch(x: Tensor, paddings: Tensor, *, block_size: int) -> Tensor:
    return blocks.space_to_batch(x, [block_size] * 2, paddings)


@rule("BatchToSpace")
def batch_to_image(x: Tensor, crops: Tensor, *, block_size: int) -> Tensor:
    return blocks.batch_to_space(x, [block_size] * 2, crops)


def is_channels_last(data_format: str) -> bool:
    if data_format not in ("NHWC", "NDHWC", "CHANNELS_LAST", "NCHW", "NCDHW", "CHANNELS_FIRST"):
        raise UnsupportedError(f"the layout {data_format!r} is not supported")
    return data_format in ("NHWC", "NDHWC", "CHANNELS_LAST")


@rule("DataFormatDimMap")
def map_axes(axes: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    return op.Gather(constant(list(map(dst_format.index, src_format)), axes.dtype), axes % len(src_format))


@rule("DataFormatVecPermute")
def permute_sizes(sizes: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    """A shorter vector holds just the spatial sizes."""
    source, target = (
        [c for c in f if len(sizes) == len(f) or c not in "NC"] for f in (src_format, dst_format)
    )
    return op.Gather(sizes, list(map(source.index, target)))
