"""The less common of the operations that Keras 3 has from numpy."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from onnxport import ops
from onnxport.base.errors import InvalidModelError
from onnxport.formats.keras.config import dtype_of
from onnxport.formats.keras.rules.arrays import listed
from onnxport.formats.keras.rules.maths import floating, in_common_type, tensor_of, typed
from onnxport.formats.keras.rules.reductions import Axes
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import INT32, INT64, is_float
from onnxport.ops.bits import bitcast
from onnxport.tensor import Operand, Size, Sizes, Tensor, arange, as_tensor, clip, concat, op, where


@rule("ops.Rot90")
def rotated(x: Tensor, *, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    for _ in range(k % 4):
        x = ops.flip(x, axes[1]).swapaxes(*axes)
    return x


def _flip(axis: int) -> Callable[[Tensor], Tensor]:
    def flip(x: Tensor) -> Tensor:
        return ops.flip(x, axis)

    return flip


rule("ops.Flipud")(_flip(0))
rule("ops.Fliplr")(_flip(1))


def _split(axis: int) -> Callable[..., tuple[Tensor, ...]]:
    def split(x: Tensor, *, indices_or_sections: int | list[int]) -> tuple[Tensor, ...]:
        return tuple(ops.split_at(x, indices_or_sections, min(axis, x.rank - 1)))

    return split


for _axis, _name in enumerate("VHD"):
    rule(f"ops.{_name}split")(_split(_axis))


@rule("ops.ArraySplit")
def array_split(x: Tensor, *, indices_or_sections: int, axis: int = 0) -> tuple[Tensor, ...]:
    size, spare = x.shape[axis] // indices_or_sections, x.shape[axis] % indices_or_sections
    ends = [size * k + ops.minimum(spare, k) for k in range(1, indices_or_sections)]
    return tuple(ops.split_at(x, ends, axis))


@rule("ops.Dstack")
def dstack(values: Tensor | list[Operand]) -> Tensor:
    return concat(
        [x.unsqueeze([[0, 1, 2], [0, 2], [2]][x.rank]) if x.rank < 3 else x for x in listed(values)], 2
    )


@rule("ops.ColumnStack")
def column_stack(values: Tensor | list[Operand]) -> Tensor:
    return concat([x.reshape(-1, 1) if x.rank < 2 else x for x in listed(values)], 1)


@rule("ops.Meshgrid")
def meshgrid(*vectors: Tensor, indexing: str = "xy") -> tuple[Tensor, ...]:
    return tuple(ops.meshgrid(*(x.flatten() for x in vectors), indexing=indexing))


@rule("ops.Diag")
def diag(x: Tensor, *, k: int = 0) -> Tensor:
    if x.rank > 1:
        return ops.diagonal(x, k)
    column = ops.pad(x, [(max(-k, 0), max(k, 0))]).unsqueeze(1)
    places = arange(column.shape[0])
    return where(places.unsqueeze(1) + k == places, column, 0)


@rule("ops.Diagflat")
def diagflat(x: Tensor, *, k: int = 0) -> Tensor:
    return diag(x.flatten(), k=k)


@rule("ops.Diagonal")
def diagonal(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.diagonal(x, offset, axis1, axis2)


@rule("ops.Trace")
def trace(x: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return ops.trace(x, offset, axis1, axis2)


@rule("ops.Cross")
def cross(
    a: Operand, b: Operand, *, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis, axis, axis)
    x, y = in_common_type(a, b)
    return ops.cross(x.moveaxis(axisa, -1), y.moveaxis(axisb, -1)).moveaxis(-1, axisc)


@rule("ops.Kron")
def kron(a: Operand, b: Operand) -> Tensor:
    return ops.kron(*in_common_type(a, b))


@rule("ops.Inner")
def inner(a: Operand, b: Operand) -> Tensor:
    x, y = in_common_type(a, b)
    return ops.tensordot(x, y, [[-1], [-1]]) if x.rank and y.rank else x * y


@rule("ops.Vdot")
def vdot(a: Operand, b: Operand) -> Tensor:
    x, y = in_common_type(a, b)
    return (x.flatten() * y.flatten()).sum()


@rule("ops.Vander")
def vander(x: Tensor, *, N: int | None = None, increasing: bool = False) -> Tensor:
    powers = arange(x.shape[0] if N is None else N)[:: 1 if increasing else -1]
    return x.unsqueeze(1) ** powers.astype(x.dtype)


@rule("ops.Select")
def select(conditions: list[Tensor], choices: list[Operand], default: Operand = 0) -> Tensor:
    result, *options = in_common_type(default, *choices)
    for condition, option in zip(conditions[::-1], options[::-1], strict=True):
        result = where(condition, option, result)
    return result


@rule("ops.Isclose")
def isclose(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, *, equal_nan: bool = False
) -> Tensor:
    x, y = in_common_type(a, b)
    return ops.isclose(x, y, rtol, atol, equal_nan) if is_float(x.dtype) else x == y


@rule("ops.AllClose")
def allclose(a: Operand, b: Operand, *, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    return isclose(a, b, rtol, atol, equal_nan=equal_nan).all()


@rule("ops.IsIn", ignore=["assume_unique"])
def isin(a: Operand, b: Operand, *, invert: bool = False) -> Tensor:
    found = ops.isin(*in_common_type(a, b))
    return ~found if invert else found


@rule("ops.SearchSorted")
def searchsorted(ordered: Operand, values: Operand, *, side: str = "left") -> Tensor:
    row, wanted = in_common_type(ordered, values)
    return ops.searchsorted(row, wanted, side).astype(INT32)


@rule("ops.Digitize")
def digitize(x: Operand, bins: Operand) -> Tensor:
    values, edges = in_common_type(x, bins)
    return (~(values.unsqueeze(-1) < edges)).sum(-1).astype(INT32)


@rule("ops.UnravelIndex")
def unravel_index(indices: Tensor, *, shape: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(indices // math.prod(shape[k + 1 :]) % size for k, size in enumerate(shape))


@rule("ops.Full")
def filled(fill_value: Operand, *, shape: Sizes, dtype: str | None = None) -> Tensor:
    return op.Expand(typed(tensor_of(fill_value), dtype or "float32"), as_tensor(list(shape)).astype(INT64))


@rule("ops.Linspace", ignore=["retstep"])  # with which no model can be built
def linspace(start: Operand, stop: Operand, *, num: int, endpoint: bool, axis: int) -> Tensor:
    first, last = ops.broadcast_arrays(*map(floating, in_common_type(start, stop)))
    last = last if endpoint or num < 2 else last - (last - first) / num
    step = (last - first) / max(num - 1, 1)
    points = first + step * arange(num).astype(step.dtype).unsqueeze(range(1, 1 + step.rank))
    points = concat([first.unsqueeze(0), points[1:]])[:num]
    points = concat([points[:-1], last.unsqueeze(0)]) if num > 1 else points
    return points.moveaxis(0, axis)


@rule("ops.Logspace")
def logspace(start: Operand, stop: Operand, *, num: int, endpoint: bool, base: float, axis: int) -> Tensor:
    return float(base) ** linspace(start, stop, num=num, endpoint=endpoint, axis=axis)


@rule("ops.Geomspace")
def geomspace(start: Operand, stop: Operand, *, num: int, endpoint: bool, axis: int) -> Tensor:
    first, last = map(floating, in_common_type(start, stop))
    low, high = ops.log10(abs(first)), ops.log10(abs(last))
    return logspace(low, high, num=num, endpoint=endpoint, base=10, axis=axis) * op.Sign(first)


@rule("ops.View")
def view(x: Tensor, *, dtype: str | None = None) -> Tensor:
    target = dtype_of(dtype) if dtype else x.dtype
    if (pieces := target.itemsize // x.dtype.itemsize) > 1:
        return bitcast(x.reshape(*x.shape[:-1], x.shape[-1] // pieces, pieces), target)
    return bitcast(x, target) if pieces else bitcast(x, target).flatten(-2)


@rule("ops.Trapezoid")
def trapezoid(y: Tensor, *, dx: float, axis: int) -> Tensor:
    rows = floating(y).moveaxis(axis, -1)
    return ((rows[..., 1:] + rows[..., :-1]) * 0.5 * dx).sum(-1)


@rule("ops.Ptp")
def peak_to_peak(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return ops.amax(x, axis, keepdims) - ops.amin(x, axis, keepdims)


@rule("ops.SaturateCast")
def saturate_cast(x: Tensor, *, dtype: str) -> Tensor:
    target = dtype_of(dtype)
    ranges = [np.finfo(t) if is_float(t) else np.iinfo(t) for t in (x.dtype, target)]
    low, high = max(float(r.min) for r in ranges), min(float(r.max) for r in ranges)
    if float(np.array(high, x.dtype)) > high:
        high = float(np.nextafter(np.array(high, x.dtype), np.array(0, x.dtype)))
    return clip(x, np.array(low).astype(x.dtype), np.array(high).astype(x.dtype)).astype(target)


@rule("ops.Rearrange")
def rearrange(x: Tensor, pattern: str, **sizes: int) -> Tensor:
    """A pattern such as `b (h w) c -> b h w c`."""
    source, _, target = pattern.partition("->")
    before, after = (
        [group.strip("()").split() for group in re.findall(r"\(.*?\)|\w+", s)] for s in (source, target)
    )
    names = [name for group in before for name in group]
    if len(before) != x.rank or sorted(names) != sorted(name for group in after for name in group):
        raise InvalidModelError(f"the pattern {pattern!r:.80} does not fit a tensor of rank {x.rank}")
    known: dict[str, Size] = dict(sizes)
    for group, size in zip(before, x.shape, strict=True):
        given = math.prod(sizes.get(name, 1) for name in group)
        known |= {name: size // given for name in group if name not in sizes}
    y = x.reshape([known[name] for name in names]).transpose(
        [names.index(n) for group in after for n in group]
    )
    return y.reshape([math.prod(known[name] for name in group) for group in after])
