"""New tensors, conversions, and sizes as values."""

import math
from collections.abc import Callable

from onnxport import ops
from onnxport.formats.pytorch.rules.table import COMPLEX, MOVING, SHAPED, Scalar, cast, rule, same_as
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, is_float
from onnxport.ops.bits import bitcast_last_axis
from onnxport.ops.complex import Complex
from onnxport.ops.special import scaled_bessel
from onnxport.tensor import Size, Sizes, Tensor, op

same_as({"alias clone": lambda x: x}, MOVING)
same_as({"item": lambda x: x.reshape(())})
same_as({"sym_numel": lambda x: math.prod(x.shape)}, COMPLEX)


@rule("sym_size", COMPLEX)
def sym_size(x: Tensor, *, dim: int) -> Size:
    return x.shape[dim]


@rule("to", COMPLEX)
def to(x: Tensor | Complex | float, *_: object, dtype: DType) -> Tensor | Complex:
    if dtype.kind == "c":
        real = FLOAT32 if dtype.itemsize == 8 else FLOAT64
        return Complex.of(x if isinstance(x, Complex) else cast(x, real)).map(lambda part: part.astype(real))
    if isinstance(x, Complex):
        return x.real.astype(BOOL) | x.imag.astype(BOOL) if dtype == BOOL else x.real.astype(dtype)
    return cast(x, dtype)


@rule("bitcast")
def view_bits(x: Tensor, *, dtype: DType) -> Tensor:
    return bitcast_last_axis(x, dtype)


@rule("copy")
def copy(x: Tensor, src: Scalar) -> Tensor:
    return ops.broadcast_to(cast(src, x.dtype), x.shape)


@rule("fill")
def fill(x: Tensor, value: Scalar) -> Tensor:
    return ops.full_like(x, cast(value, x.dtype))


@rule("scalar_tensor")
def scalar_tensor(*, s: Scalar, dtype: DType) -> Tensor:
    return cast(s, dtype)


@rule("full new_full", SHAPED)
def full(*_: Tensor, size: Sizes, fill_value: Scalar, dtype: DType) -> Tensor:
    return ops.full(size, cast(fill_value, dtype))


@rule("full_like", SHAPED)
def full_like(x: Tensor, *, fill_value: Scalar, dtype: DType) -> Tensor:
    return ops.full_like(x, cast(fill_value, dtype), dtype)


def _register_maker(sized: str, alike: str, make: Callable[[Sizes, DType], Tensor]) -> None:
    """Most come in two forms: one is given a size, and one a tensor of that size."""

    @rule(sized, SHAPED, ignore="stride physical_layout")
    def of_size(*_: Tensor, size: Sizes, dtype: DType) -> Tensor:
        return make(size, dtype)

    @rule(alike, SHAPED)
    def like(x: Tensor, *, dtype: DType) -> Tensor:
        return make(x.shape, dtype)


_register_maker("zeros new_zeros empty new_empty new_empty_strided", "zeros_like empty_like zero", ops.zeros)
_register_maker("ones new_ones", "ones_like", ops.ones)
_register_maker("rand", "rand_like", ops.random_uniform)
_register_maker("randn", "randn_like", ops.random_normal)


@rule("arange")
def arange(*, start: Scalar = 0, end: Scalar, step: Scalar = 1, dtype: DType) -> Tensor:
    bounds = [start, end, step]
    is_whole = not any(is_float(x.dtype) if isinstance(x, Tensor) else isinstance(x, float) for x in bounds)
    if is_whole or dtype == INT64:
        return op.Range(*(cast(x, INT64) for x in bounds))
    # Range would add up its rounding errors.
    first, last, stride = (cast(x, FLOAT64) for x in bounds)
    return ops.arange(ops.ceil((last - first) / stride).astype(INT64)).astype(FLOAT64) * stride + first


@rule("linspace")
def linspace(start: Scalar, end: Scalar, *, steps: Size, dtype: DType) -> Tensor:
    first, last = (cast(x, dtype).astype(FLOAT64) for x in (start, end))
    return ops.linspace(first, last, steps, dtype=FLOAT64)


@rule("logspace")
def logspace(start: Scalar, end: Scalar, *, steps: Size, base: float = 10.0) -> Tensor:
    return cast(base, FLOAT64) ** linspace(start, end, steps=steps, dtype=FLOAT64)


@rule("eye")
def eye(*, n: Size, m: Size | None = None, dtype: DType) -> Tensor:
    return ops.eye(n, m, dtype=dtype)


@rule("tril_indices")
def tril_indices(*, row: Size, col: Size, offset: Size = 0) -> Tensor:
    return op.NonZero(ops.arange(col) <= ops.arange(row).unsqueeze(1) + offset)


@rule("triu_indices")
def triu_indices(*, row: Size, col: Size, offset: Size = 0) -> Tensor:
    return op.NonZero(ops.arange(col) >= ops.arange(row).unsqueeze(1) + offset)


def _cosines(length: Size, periodic: bool, *weights: float) -> Tensor:
    """A window that is a sum of harmonics. One of a single sample is 1."""
    angles = ops.arange(length).astype(FLOAT64) * (2 * math.pi) / cast(length - (not periodic), FLOAT64)
    harmonics = [ops.cos(angles * k) * weight for k, weight in enumerate(weights)]
    return ops.where(length == 1, 1, sum(harmonics[1:], harmonics[0]))


@rule("hann_window")
def hann_window(*, window_length: Size, periodic: bool = True) -> Tensor:
    return _cosines(window_length, periodic, 0.5, -0.5)


@rule("hamming_window")
def hamming_window(
    *, window_length: Size, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46
) -> Tensor:
    return _cosines(window_length, periodic, alpha, -beta)


@rule("blackman_window")
def blackman_window(*, window_length: Size, periodic: bool = True) -> Tensor:
    return _cosines(window_length, periodic, 0.42, -0.5, 0.08)


def _from_the_middle(length: Size, periodic: bool) -> Tensor:
    """Each sample's distance from a window's middle, as a share of its reach."""
    span = cast(length - (not periodic), FLOAT64)
    return ops.where(length == 1, 0, abs(2 * ops.arange(length).astype(FLOAT64) / span - 1))


@rule("bartlett_window")
def bartlett_window(*, window_length: Size, periodic: bool = True) -> Tensor:
    return 1 - _from_the_middle(window_length, periodic)


@rule("kaiser_window")
def kaiser_window(*, window_length: Size, periodic: bool = True, beta: float = 12.0) -> Tensor:
    peak = cast(abs(beta), FLOAT64)
    heights = ops.sqrt(1 - ops.square(_from_the_middle(window_length, periodic))) * peak
    return scaled_bessel(heights, 0) / scaled_bessel(peak, 0) * ops.exp(heights - peak)


@rule("one_hot")
def one_hot(x: Tensor, *, num_classes: Size = -1) -> Tensor:
    is_open = isinstance(num_classes, int) and num_classes < 0
    return x.unsqueeze(-1) == ops.arange(x.max() + 1 if is_open else num_classes)
