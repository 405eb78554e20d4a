"""Operators that rearrange elements, or tell a tensor's shape."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from onnxport import ops
from onnxport.formats.paddle.rules.axes import along
from onnxport.formats.paddle.rules.elementwise import scalar
from onnxport.formats.paddle.spellings import RULES, legacy_rule, rule, same_as
from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import INT32, INT64
from onnxport.graph.types import SequenceType
from onnxport.ops.windows import from_channels_first, to_channels_first
from onnxport.tensor import (
    Operand,
    Size,
    Sizes,
    Tensor,
    as_tensor,
    broadcast_to,
    concat,
    maximum,
    op,
    pad,
    split,
    stack,
    unstack,
    vector,
)
from onnxport.tensor.surrogates import stop_gradient

_PAD_MODES = {"replicate": "edge", "circular": "wrap"}

same_as({"shape": lambda x: op.Shape(x).astype(INT32), "numel size": lambda x: as_tensor(x.size)}, "Input")
same_as({"is_empty": lambda x: as_tensor(x.size) == 0})
RULES.same_as(
    {"pd_op.shape64": op.Shape, "builtin.combine": lambda *items: list(items), "builtin.split": tuple}
)


@rule("builtin.slice")
def item_of_list(items: list[Tensor], *, index: int) -> Tensor:
    return items[index]


@rule("assign", "assign_out_", "assign_array", "assign(X)")
def assign(x: Any, _overwritten: Any = None) -> Any:
    return x


@rule("share_data", "share_data_", "share_data(X)")
def detach(x: Any) -> Any:
    return stop_gradient(x) if isinstance(x, Tensor) else x


@rule("memcpy(X)", ignore=["dst_place_type"])
def copy_to_device(x: Tensor) -> Tensor:
    return x


def _is_empty(x: Tensor) -> bool:
    """Whether it is known to be."""
    return x.dims is not None and 0 in x.dims


@legacy_rule("reshape(X, shape=ShapeTensor*|Shape)")
@rule("reshape", "reshape2(X, shape=ShapeTensor*|Shape)")
def reshape(x: Tensor, shape: Sizes = ()) -> Tensor:
    # A zero copies the input's size, except in a tensor that has no elements.
    return op.Reshape(x, vector(shape), allowzero=_is_empty(x))


@legacy_rule("transpose(X, perm=axis)", ignore=["data_format"])
@rule("transpose", "transpose2(X, perm=axis)", ignore=["data_format"])
def transpose(x: Tensor, *, perm: Sequence[int]) -> Tensor:
    return x.transpose(perm) if perm else x


@rule("flatten", "flatten_contiguous_range(X)")
def flatten(x: Tensor, *, start_axis: int = 1, stop_axis: int = 1) -> Tensor:
    return x.flatten(start_axis, stop_axis)


@legacy_rule("flatten(X)", "flatten2(X)")
def flatten_to_matrix(x: Tensor, *, axis: int = 1) -> Tensor:
    return op.Flatten(x, axis=axis)


@rule("squeeze", "squeeze(X, axis=axes)", "squeeze2(X, axis=axes)")
def squeeze(x: Tensor, axis: Sizes = (), *, is_result: bool = False) -> Tensor:
    """Paddle skips an axis whose size is not one, so with dynamic sizes the rank may vary.

    A dynamic size that is named is taken to be 1, as Paddle declares it, except in a result of the model.
    """
    if x.dims == ():
        return x
    if x.dims is None or not all(isinstance(a, int) for a in axis):
        return x.squeeze(vector(axis) if axis else None)
    axes = sorted({x.axis(int(a)) for a in axis}) or range(x.rank)
    ones = [a for a in axes if x.dims[a] == 1]
    unknown = [a for a in axes if not isinstance(x.dims[a], int)]
    if unknown and (is_result or not axis):
        shape = op.Shape(x)
        return op.Reshape(
            x, op.Compress(shape, (shape != 1) | [a not in axes for a in range(x.rank)]), allowzero=1
        )
    return x.squeeze(sorted(ones + unknown))


@rule(
    "unsqueeze", *(f"{name}(X, axis=AxesTensorList*|AxesTensor|axes)" for name in ("unsqueeze", "unsqueeze2"))
)
def unsqueeze(x: Tensor, axis: Sizes = ()) -> Tensor:
    """Each axis counts in the result of inserting those before it."""
    if not all(isinstance(a, int) for a in axis):
        return functools.reduce(lambda y, a: y.unsqueeze(a).assume([None] * (y.rank + 1)), axis, x)
    is_new = [False] * x.rank
    for position in map(int, axis):
        is_new.insert(position if position >= 0 else position + len(is_new) + 1, True)
    return x.unsqueeze([index for index, new in enumerate(is_new) if new]) if axis else x


@rule("concat(X*, axis=AxisTensor)")
def concat_(xs: list[Tensor], axis: Size = 0) -> Tensor:
    # An operand with no elements is skipped, whatever its other sizes.
    parts = [x for x in xs if not _is_empty(x)] or xs
    return along(axis, parts[0], lambda a: [concat(parts, a)])[0]


@rule("stack(X*) -> Y")
def stack_(xs: list[Tensor], *, axis: int = 0) -> Tensor:
    if isinstance(xs[0].type, SequenceType):
        return op.ConcatFromSequence(xs[0], axis=axis, new_axis=1)
    return stack(xs, axis)


def _split(x: Tensor, sections: Sizes, count: int, axis: int) -> list[Tensor]:
    return split(x, sections, axis) if sections else ops.split_at(x, count, axis)


@rule("split(X, sections=SectionsTensorList*, axis=AxisTensor) -> Out*")
def split_(x: Tensor, sections: Sizes = (), axis: Size = 0, *, num: int = 0) -> list[Tensor]:
    return along(axis, x, lambda a: _split(x, sections, num, a))


@rule("split_with_num")
def split_with_num(x: Tensor, axis: Size, *, num: int) -> list[Tensor]:
    return split_(x, (), axis, num=num)


@rule("unstack(X) -> Y*", "unbind(X) -> Out*")
def unstack_(x: Tensor, *, axis: int = 0, num: int = 0) -> list[Tensor]:
    return unstack(x, axis, num or None)


def _is_measured(size: Size) -> bool:
    """Whether it is some tensor's size, and so not negative."""
    return isinstance(size, Tensor) and isinstance((size.contents or (None,))[0], Symbol)


@rule("expand", "expand_v2(X, shape=Shape|expand_shapes_tensor*)")
def expand(x: Tensor, shape: Sizes = ()) -> Tensor:
    # -1 keeps a size, and so does 1 when broadcasting.
    return broadcast_to(x, [size if _is_measured(size) else maximum(size, -size) for size in shape])


@rule("expand_as", "expand_as_v2(X, y=Y|target_tensor)")
def expand_as(x: Tensor, y: Tensor | None = None, *, target_shape: Sequence[int] = ()) -> Tensor:
    return expand(x, target_shape) if y is None else op.Expand(x, op.Shape(y))


@legacy_rule("expand_as(X, target_tensor)")
def tile_as(x: Tensor, target: Tensor) -> Tensor:
    return op.Tile(x, op.Div(op.Shape(target), op.Shape(x))).assume(target.ranked_dims)


@rule("broadcast_tensors(X*) -> Out*")
def broadcast_tensors(xs: list[Tensor]) -> list[Tensor]:
    return ops.broadcast_arrays(*xs)


@rule(
    "tile",
    "tile(X, repeat_times=RepeatTimes|repeat_times_tensor*)",
    "expand(X, repeat_times=ExpandTimes|expand_times_tensor*|expand_times)",
)
def tile(x: Tensor, repeat_times: Sizes = ()) -> Tensor:
    return ops.tile(x, repeat_times)


@rule(
    "repeat_interleave",
    "repeat_interleave_with_tensor_index",
    "repeat_interleave(X, repeats=RepeatsTensor|Repeats, axis=dim)",
    ignore=["output_size"],
)
def repeat_interleave(x: Tensor, repeats: Tensor, *, axis: int = 0) -> Tensor:
    return ops.repeat(x, repeats.astype(INT64), axis)


@rule("flip", "flip(X, axis=dims)", "reverse(X)")
def flip(x: Tensor, *, axis: Sequence[int]) -> Tensor:
    return ops.flip(x, axis) if x.rank else x


@rule("roll(X, shifts=ShiftsTensor, axis=dims)")
def roll(x: Tensor, shifts: Sizes = (), *, axis: Sequence[int] = ()) -> Tensor:
    return ops.roll(x, shifts, axis or None)


def pairs(widths: Sizes) -> list[Sizes]:
    return list(zip(widths[::2], widths[1::2], strict=True))


@rule("pad(X)")
def pad_(x: Tensor, pad_value: Operand = 0.0, *, paddings: Sizes) -> Tensor:
    return pad(x, pairs(paddings), value=scalar(pad_value, x.dtype))


def _pad_spatially(x: Tensor, widths: list[Sizes], mode: str, value: Operand, data_format: str) -> Tensor:
    channels_last = data_format.endswith("C")
    x = to_channels_first(x, channels_last, len(widths) + 2)
    fill = scalar(value, x.dtype) if mode == "constant" else None
    y = pad(x, [(0, 0), (0, 0), *widths], _PAD_MODES.get(mode, mode), fill)
    return from_channels_first(y, channels_last)


@legacy_rule("pad2d(X, paddings=Paddings)")
def pad2d(
    x: Tensor, paddings: Sizes, *, mode: str = "constant", pad_value: float = 0.0, data_format: str = "NCHW"
) -> Tensor:
    return _pad_spatially(x, pairs(paddings), mode, pad_value, data_format)


@rule("pad3d(X, paddings=Paddings, pad_value=value)")
def pad3d(
    x: Tensor, paddings: Sizes, *, mode: str = "constant", pad_value: float = 0.0, data_format: str = "NCDHW"
) -> Tensor:
    return _pad_spatially(x, pairs(paddings)[::-1], mode, pad_value, data_format)


@legacy_rule("tril_triu(X)")
def triangle(x: Tensor, *, diagonal: int = 0, lower: bool = False) -> Tensor:
    return (ops.tril if lower else ops.triu)(x, diagonal)


@rule("tril")
def tril(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return triangle(x, diagonal=diagonal, lower=True)


@rule("triu")
def triu(x: Tensor, *, diagonal: int = 0) -> Tensor:
    return triangle(x, diagonal=diagonal)


def _columns(xs: list[Tensor], start: int, length: int) -> list[Tensor]:
    return [x[:, start:] if length < 0 else x[:, start:][:, :length] for x in xs]


@rule("partial_concat(X*)")
def partial_concat(xs: list[Tensor], *, start_index: int = 0, length: int = -1) -> Tensor:
    return concat(_columns(xs, start_index, length), 1)


@rule("partial_sum(X*)")
def partial_sum(xs: list[Tensor], *, start_index: int = 0, length: int = -1) -> Tensor:
    return functools.reduce(operator.add, _columns(xs, start_index, length))
