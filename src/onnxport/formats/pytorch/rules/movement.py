"""Views and other operators that only move elements."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from onnxport import ops
from onnxport.formats.pytorch.rules.table import ALONG, MOVING, Scalar, cast, require, rule, same_as
from onnxport.graph.dtypes import DType
from onnxport.ops.diagonals import matrix_diag
from onnxport.tensor import Size, Sizes, Tensor, op, vector


def along(x: Tensor, dim: int, index: object) -> Tensor:
    return x[(*[slice(None)] * x.axis(dim), index)]


def _at_least(x: Tensor, rank: int) -> Tensor:
    if x.rank >= rank:
        return x
    return _at_least(x, 2).unsqueeze(-1) if rank == 3 else x.unsqueeze(range(rank - x.rank))


def _each_at_least(rank: int) -> Callable[[Any], Any]:
    return lambda x: [_at_least(each, rank) for each in x] if isinstance(x, list) else _at_least(x, rank)


same_as(
    {
        "t": lambda x: x.T if x.rank > 1 else x,
        "mT": lambda x: x.mT if x.rank else x,
        "view_as": lambda x, other: x.reshape(other.shape),
        "expand_as": lambda x, other: ops.broadcast_to(x, other.shape),
        "fliplr": lambda x: ops.flip(x, 1),
        "flipud": lambda x: ops.flip(x, 0),
    },
    MOVING,
)
same_as({f"atleast_{rank}d": _each_at_least(rank) for rank in (1, 2, 3)})
same_as({"mH matrix_H adjoint": lambda x: x.mT if x.rank else x})
same_as({"broadcast_tensors": lambda tensors: list(ops.broadcast_arrays(*tensors))})


@rule("view", MOVING)
def view(x: Tensor, *, size: Sizes) -> Tensor:
    return x.reshape(size)


@rule("reshape", MOVING)
def reshape(x: Tensor, *, shape: Sizes) -> Tensor:
    return x.reshape(shape)


@rule("flatten", MOVING)
def flatten(x: Tensor, *, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return x.flatten(start_dim, end_dim)


@rule("unflatten", MOVING)
def unflatten(x: Tensor, *, dim: int, sizes: Sizes) -> Tensor:
    return x.reshape(*x.shape[: x.axis(dim)], *sizes, *x.shape[x.axis(dim) + 1 :])


@rule("resize")
def resize(x: Tensor, *, size: Sizes) -> Tensor:
    require(isinstance(x.size, int) and x.size == math.prod(size), "if it changes the number of elements")
    return x.reshape(size)


@rule("squeeze", MOVING)
def squeeze(x: Tensor, *, dim: list[int] | None = None) -> Tensor:
    """Tracing takes a free size to be other than 1."""
    axes = range(x.rank) if dim is None or not x.rank else dim
    return x.squeeze([axis for axis in axes if x.ranked_dims[axis] == 1])


@rule("unsqueeze", MOVING)
def unsqueeze(x: Tensor, *, dim: int) -> Tensor:
    return x.unsqueeze(dim)


@rule("expand", MOVING, ignore="implicit")
def expand(x: Tensor, *, size: Sizes) -> Tensor:
    return ops.broadcast_to(x, [1 if isinstance(each, int) and each == -1 else each for each in size])


@rule("permute", MOVING)
def permute(x: Tensor, *, dims: list[int]) -> Tensor:
    return x.transpose(dims) if dims else x


@rule("transpose", MOVING)
def transpose(x: Tensor, *, dim0: int, dim1: int) -> Tensor:
    return x.swapaxes(dim0, dim1) if x.rank else x


@rule("swapaxes", MOVING)
def swapaxes(x: Tensor, *, axis0: int, axis1: int) -> Tensor:
    return transpose(x, dim0=axis0, dim1=axis1)


@rule("movedim", MOVING)
def movedim(x: Tensor, *, source: list[int], destination: list[int]) -> Tensor:
    return ops.moveaxis(x, source, destination) if x.rank else x


@rule("select", MOVING)
def select(x: Tensor, *, dim: int, index: Size) -> Tensor:
    return op.Gather(x, index, axis=dim)


@rule("slice", MOVING)
def sliced(x: Tensor, *, dim: int = 0, start: Size = 0, end: Size | None = None, step: Size = 1) -> Tensor:
    return along(x, dim, slice(start, end, step))


@rule("narrow", MOVING)
def narrow(x: Tensor, *, dim: int, start: Size, length: Size) -> Tensor:
    start = start + (start < 0) * x.shape[dim]
    return along(x, dim, slice(start, start + length))


@rule("split_with_sizes", MOVING)
def split_with_sizes(x: Tensor, *, split_sizes: Sizes, dim: int = 0) -> list[Tensor]:
    return list(op.Split(x, vector(split_sizes), axis=dim)) if len(split_sizes) > 1 else [x]


def _in_parts(x: Tensor, length: Size, count: int, dim: int) -> list[Tensor]:
    """The last has what is left."""
    sizes = [*[length] * (count - 1), x.shape[dim] - length * (count - 1)]
    return split_with_sizes(x, split_sizes=sizes, dim=dim)


@rule("split", MOVING)
def split(x: Tensor, *, split_size: Sizes, dim: int = 0, result_types: Sequence[object]) -> list[Tensor]:
    if len(split_size) > 1:
        return split_with_sizes(x, split_sizes=split_size, dim=dim)
    return _in_parts(x, split_size[0], len(result_types), dim)


@rule("chunk", MOVING)
def chunk(x: Tensor, *, chunks: int, dim: int = 0, result_types: Sequence[object]) -> list[Tensor]:
    return _in_parts(x, (x.shape[dim] + chunks - 1) // chunks, len(result_types), dim)


@rule("tensor_split", MOVING)
def tensor_split(
    x: Tensor, cuts: Tensor | None = None, *, sections: int | None = None, indices: Sizes = (), dim: int = 0
) -> list[Tensor]:
    if cuts is not None:
        sections, indices = (None, list(cuts)) if cuts.rank else (int(cuts), ())
    if sections is not None:
        size = x.shape[dim]
        indices = [k * (size // sections) + ops.minimum(size % sections, k) for k in range(1, sections)]
    return [along(x, dim, slice(*ends)) for ends in itertools.pairwise([0, *indices, None])]


def _split_along(dim: int) -> Callable[..., list[Tensor]]:
    def split_along(x: Tensor, *, sections: int | None = None, indices: Sizes = ()) -> list[Tensor]:
        return tensor_split(x, sections=sections, indices=indices, dim=min(dim, x.rank - 1))

    return split_along


for _dim, _name in enumerate(["vsplit", "hsplit", "dsplit"]):
    rule(_name, MOVING)(_split_along(_dim))


@rule("unbind", MOVING)
def unbind(x: Tensor, *, dim: int = 0, result_types: Sequence[object]) -> list[Tensor]:
    return ops.unstack(x, dim, len(result_types))


@rule("cat", MOVING)
def cat(tensors: list[Tensor], *, dim: int = 0, dtype: DType) -> Tensor:
    """An empty vector may stand among tensors of any rank."""
    return ops.concat(_alike([x for x in tensors if x.dims != (0,)], dtype), dim)


@rule("stack", MOVING)
def stack(tensors: list[Tensor], *, dim: int = 0, dtype: DType) -> Tensor:
    return ops.stack(_alike(tensors, dtype), dim)


def _alike(tensors: list[Tensor], dtype: DType) -> list[Tensor]:
    return [x.astype(dtype) for x in tensors]


def _stacked(dim: int, shaped: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def stacked(tensors: list[Tensor], *, dtype: DType) -> Tensor:
        parts = list(map(shaped, tensors))
        return cat(parts, dim=min(dim, parts[0].rank - 1), dtype=dtype)

    return stacked


rule("vstack")(_stacked(0, lambda x: _at_least(x, 2)))
rule("hstack")(_stacked(1, lambda x: _at_least(x, 1)))
rule("dstack")(_stacked(2, lambda x: _at_least(x, 3)))
rule("column_stack")(_stacked(1, lambda x: x if x.rank > 1 else x.reshape(-1, 1)))


@rule("block_diag")
def block_diag(tensors: list[Tensor], *, dtype: DType) -> Tensor:
    blocks = [_at_least(x, 2) for x in _alike(tensors, dtype)]
    edges = list(itertools.accumulate([0, *(x.shape[1] for x in blocks)]))
    return ops.concat(
        [ops.pad(x, [(0, 0), (edges[k], edges[-1] - edges[k + 1])]) for k, x in enumerate(blocks)]
    )


@rule("meshgrid")
def meshgrid(tensors: list[Tensor], *, indexing: str = "ij") -> list[Tensor]:
    return list(ops.meshgrid(*(x.reshape(-1) for x in tensors), indexing=indexing))


@rule("cartesian_prod")
def cartesian_prod(tensors: list[Tensor]) -> Tensor:
    return ops.stack([x.reshape(-1) for x in meshgrid(tensors)], 1) if len(tensors) > 1 else tensors[0]


@rule("pad_sequence")
def pad_sequence(
    sequences: list[Tensor],
    *,
    batch_first: bool = False,
    padding_value: float = 0,
    padding_side: str = "right",
) -> Tensor:
    longest = functools.reduce(ops.maximum, [ops.asarray(x.shape[0]) for x in sequences])

    def filled(x: Tensor) -> Tensor:
        widths = (0, longest - x.shape[0])[:: 1 if padding_side == "right" else -1]
        return ops.pad(x, [widths, *[(0, 0)] * (x.rank - 1)], value=cast(padding_value, x.dtype))

    return ops.stack(list(map(filled, _alike(sequences, sequences[0].dtype))), 0 if batch_first else 1)


@rule("repeat", MOVING)
def repeat(x: Tensor, *, repeats: Sizes) -> Tensor:
    return ops.tile(x, repeats) if repeats else x


@rule("tile", MOVING)
def tile(x: Tensor, *, dims: Sizes) -> Tensor:
    return repeat(x, repeats=dims)


@rule("repeat_interleave", ignore="output_size")
def repeat_interleave(x: Tensor, repeats: Any = None, *, dim: int | None = None) -> Tensor:
    """Counts alone repeat their own positions."""
    return ops.repeat(ops.arange(x.shape[0]), x) if repeats is None else ops.repeat(x, repeats, dim)


@rule("flip", MOVING, ALONG)
def flip(x: Tensor, *, dims: list[int]) -> Tensor:
    return ops.flip(x, dims)


@rule("roll", MOVING)
def roll(x: Tensor, *, shifts: Sizes, dims: Sequence[int] = ()) -> Tensor:
    return ops.roll(x, shifts, dims or None)


@rule("rot90", MOVING)
def rot90(x: Tensor, *, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    for _ in range(k % 4):
        x = ops.flip(x, dims[1]).swapaxes(*dims)
    return x


@rule("tril")
def tril(x: Tensor, *, diagonal: Size = 0) -> Tensor:
    return ops.tril(x, diagonal)


@rule("triu")
def triu(x: Tensor, *, diagonal: Size = 0) -> Tensor:
    return ops.triu(x, diagonal)


@rule("diagonal", MOVING)
def diagonal(x: Tensor, *, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return ops.diagonal(x, offset, dim1, dim2)


@rule("linalg_diagonal", MOVING)
def linalg_diagonal(x: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return ops.diagonal(x, offset, dim1, dim2)


@rule("diag_embed", MOVING)
def diag_embed(x: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    return ops.moveaxis(matrix_diag(x, (offset, offset)), [-2, -1], [dim1, dim2])


@rule("diag")
def diag(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return diag_embed(x, offset=diagonal) if x.rank == 1 else ops.diagonal(x, diagonal)


@rule("diagflat")
def diagflat(x: Tensor, *, offset: int = 0) -> Tensor:
    return diag_embed(x.reshape(-1), offset=offset)


@rule("unfold", MOVING)
def unfold(x: Tensor, *, dimension: int, size: int, step: int) -> Tensor:
    if not x.rank:
        return x.reshape(1)[:size]
    axis = x.axis(dimension)
    starts = ops.arange(0, x.shape[axis] - size + 1, step)
    return op.Gather(x, starts.unsqueeze(1) + ops.arange(size), axis=axis).moveaxis(axis + 1, -1)


@rule("as_strided")
def as_strided(
    x: Tensor, *, size: Sizes, stride: Sizes, storage_offset: Size | None = None, memory: Any
) -> Tensor:
    positions = _strided_positions(x, size, stride, storage_offset, memory)
    return op.Gather(permute(x, dims=memory[0]).reshape(-1), positions)


@rule("as_strided_scatter")
def as_strided_scatter(
    x: Tensor, src: Tensor, *, size: Sizes, stride: Sizes, storage_offset: Size | None = None, memory: Any
) -> Tensor:
    positions, order = _strided_positions(x, size, stride, storage_offset, memory), memory[0]
    stored = permute(x, dims=order)
    filled = op.ScatterElements(stored.reshape(-1), positions.reshape(-1), src.astype(x.dtype).reshape(-1))
    return permute(filled.reshape(stored.shape), dims=[order.index(axis) for axis in range(x.rank)])


def _strided_positions(
    x: Tensor, size: Sizes, stride: Sizes, storage_offset: Size | None, memory: Any
) -> Tensor:
    """Only the operand's own elements are known, and not the rest of its storage."""
    require(memory, "for an operand with gaps between its elements")
    first = 0 if storage_offset is None else storage_offset - memory[1]
    last = first + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
    is_before = isinstance(first, int) and first < 0
    is_after = isinstance(last, int) and isinstance(x.size, int) and last >= x.size
    require(not (is_before or is_after), "where it reads beyond its operand")
    positions = ops.asarray(first)
    for length, step in zip(size, stride, strict=True):
        positions = positions.unsqueeze(-1) + ops.arange(length) * step
    return positions


@rule("sym_stride")
def sym_stride(x: Tensor, *, dim: int, memory: Any) -> Size:
    require(memory, "for an operand with gaps between its elements")
    order = memory[0]
    return math.prod(x.shape[axis] for axis in order[order.index(x.axis(dim)) + 1 :])


@rule("sym_storage_offset")
def sym_storage_offset(x: Tensor, *, memory: Any) -> int:
    require(memory, "for an operand with gaps between its elements")
    return int(memory[1])


@rule("pad constant_pad_nd")
def padded(x: Tensor, *, pad: Sizes, mode: str = "constant", value: Scalar = 0) -> Tensor:
    """The widths begin with the last axis."""
    pairs = [*zip(pad[::2], pad[1::2], strict=True), *[(0, 0)] * (x.rank - len(pad) // 2)][::-1]
    if mode == "constant":
        return ops.pad(x, pairs, value=cast(value, x.dtype)) if x.rank else x
    named = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    grown = [[ops.maximum(width, 0) for width in pair] for pair in pairs]
    cropped = [[ops.minimum(width, 0) for width in pair] for pair in pairs]
    # A circle is cropped before it wraps, and the others after they grow.
    if mode == "circular":
        return ops.pad(ops.pad(x, cropped), grown, named)
    return ops.pad(ops.pad(x, grown, named), cropped)


@rule("reflection_pad1d reflection_pad2d reflection_pad3d")
def reflection_pad(x: Tensor, *, padding: Sizes) -> Tensor:
    return padded(x, pad=padding, mode="reflect")


@rule("replication_pad1d replication_pad2d replication_pad3d")
def replication_pad(x: Tensor, *, padding: Sizes) -> Tensor:
    return padded(x, pad=padding, mode="replicate")


@rule("pixel_shuffle")
def pixel_shuffle(x: Tensor, *, upscale_factor: int) -> Tensor:
    images = x if x.rank == 4 else x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])
    y = op.DepthToSpace(images, blocksize=upscale_factor, mode="CRD")
    return y if x.rank == 4 else y.reshape(*x.shape[:-3], *y.shape[1:])


@rule("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, *, downscale_factor: int) -> Tensor:
    (*batch, channels, height, width), block = x.shape, downscale_factor
    blocks = x.reshape(*batch, channels, height // block, block, width // block, block)
    return ops.moveaxis(blocks, [-3, -1], [-4, -3]).flatten(-5, -3)


@rule("channel_shuffle")
def channel_shuffle(x: Tensor, *, groups: int) -> Tensor:
    return unflatten(x, dim=1, sizes=[groups, x.shape[1] // groups]).swapaxes(1, 2).reshape(x.shape)
