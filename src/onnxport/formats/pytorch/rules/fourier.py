"""Fourier transforms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.formats.pytorch.rules.movement import unfold
from onnxport.formats.pytorch.rules.table import COMPLEX, MOVING, cast, require, rule
from onnxport.graph.dtypes import FLOAT64, DType
from onnxport.ops.complex import Complex
from onnxport.ops.fourier import overlap_add
from onnxport.tensor import Size, Sizes, Tensor


def _fitted(x: Tensor, dim: int, length: Size) -> Tensor:
    return ops.pad(x, [(0, length - x.shape[dim] if axis == x.axis(dim) else 0) for axis in range(x.rank)])


def _transformed(z: Any, kind: str, dim: int, length: Size, is_inverse: bool) -> Any:
    """Along one axis, with no scaling. `kind` says whether the operand and the result are real or complex."""
    last = Complex.of(z).map(lambda part: part.moveaxis(dim, -1))
    if kind == "r2c":
        half = ops.rfft(last.real, [length])
        return (half.conj() if is_inverse else half).map(lambda part: part.moveaxis(-1, dim))
    count = cast(length, last.real.dtype)
    if kind == "c2r":
        return ops.irfft(last if is_inverse else last.conj(), [length]).moveaxis(-1, dim) * count
    whole = ops.fft(last.map(lambda part: _fitted(part, -1, length)), inverse=is_inverse)
    return (whole * count if is_inverse else whole).map(lambda part: part.moveaxis(-1, dim))


def _transform(z: Any, kind: str, dims: Sequence[int], lengths: Sizes, is_inverse: bool, power: float) -> Any:
    """Only the last axis is halved. The result is divided by this power of the number of samples."""
    steps = [("c2c", *axis) for axis in zip(dims[:-1], lengths, strict=False)]
    steps.insert(len(steps) if kind == "c2r" else 0, (kind, dims[-1], lengths[-1]))
    for step, dim, length in steps:
        z = _transformed(z, step, dim, length, is_inverse)
    dtype = z.real.dtype if isinstance(z, Complex) else z.dtype
    return z / cast(math.prod(lengths), dtype) ** power if power else z


def _register_transforms(name: str, kind: str, is_inverse: bool) -> None:
    @rule(f"fft_{name}n", COMPLEX)
    def over_axes(
        x: Any, *, s: Sizes = (), dim: Sequence[int] = (), norm: str = "backward", dtype: DType
    ) -> Any:
        x = x if isinstance(x, Complex) else x.astype(np.finfo(dtype).dtype)
        dims = dim or range(x.rank - (len(s) or x.rank), x.rank)
        usual = [x.shape[axis] for axis in dims]
        usual[-1] = 2 * (usual[-1] - 1) if kind == "c2r" else usual[-1]
        lengths = [
            old if isinstance(new, int) and new < 0 else new
            for old, new in zip(usual, s or usual, strict=True)
        ]
        power = 0.5 if norm == "ortho" else int(is_inverse == (norm == "backward"))
        return _transform(x, kind, dims, lengths, is_inverse, power)

    @rule(f"fft_{name}2", COMPLEX)
    def over_two(
        x: Any, *, s: Sizes = (), dim: Sequence[int] = (-2, -1), norm: str = "backward", dtype: DType
    ) -> Any:
        return over_axes(x, s=s, dim=dim, norm=norm, dtype=dtype)

    @rule(f"fft_{name}", COMPLEX)
    def over_one(x: Any, *, n: Size = -1, dim: int = -1, norm: str = "backward", dtype: DType) -> Any:
        return over_axes(x, s=[n], dim=[dim], norm=norm, dtype=dtype)


for _forward, _backward, _kind in [
    ("fft", "ifft", "c2c"),
    ("rfft", "ihfft", "r2c"),
    ("hfft", "irfft", "c2r"),
]:
    _register_transforms(_forward, _kind, is_inverse=False)
    _register_transforms(_backward, _kind, is_inverse=True)


@rule("_fft_c2c", COMPLEX)
def fft_c2c(x: Complex, *, dim: list[int], normalization: int, forward: bool) -> Any:
    return _transform(x, "c2c", dim, [x.shape[axis] for axis in dim], not forward, normalization / 2)


@rule("_fft_r2c", COMPLEX)
def fft_r2c(x: Tensor, *, dim: list[int], normalization: int, onesided: bool) -> Any:
    return _transform(
        x, "r2c" if onesided else "c2c", dim, [x.shape[axis] for axis in dim], False, normalization / 2
    )


@rule("_fft_c2r", COMPLEX)
def fft_c2r(x: Complex, *, dim: list[int], normalization: int, last_dim_size: Size) -> Any:
    return _transform(
        x, "c2r", dim, [*(x.shape[axis] for axis in dim[:-1]), last_dim_size], True, normalization / 2
    )


def _shifted(direction: int) -> Callable[..., Tensor]:
    def shifted(x: Tensor, *, dim: Sequence[int] = ()) -> Tensor:
        axes = list(dim or range(x.rank))
        return ops.roll(x, [x.shape[axis] // 2 * direction for axis in axes], axes) if axes else x

    return shifted


rule("fft_fftshift", MOVING)(_shifted(1))
rule("fft_ifftshift", MOVING)(_shifted(-1))


@rule("stft", COMPLEX, ignore="return_complex align_to_window")
def stft(
    x: Any,
    *,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool = True,
    dtype: DType,
) -> Complex | Tensor:
    """A signal that is to be centred has been padded already."""
    require(isinstance(x, Tensor) and _is_real(window), "for complex numbers")
    frames = unfold(x, dimension=-1, size=n_fft, step=hop_length or n_fft // 4)
    frames *= _centred(window, win_length or n_fft, n_fft, x.dtype)
    spectra = _transform(frames, "r2c" if onesided else "c2c", [-1], [n_fft], False, normalized / 2)
    result: Complex = spectra.map(lambda part: part.mT)
    return result if dtype.kind == "c" else result.pairs()


@rule("istft", COMPLEX, ignore="onesided")
def istft(
    spectra: Complex,
    *,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    length: Size | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The frames are added where they overlap, and divided by the like sum of the squared window."""
    require(_is_real(window) and not return_complex, "for a complex signal")
    frames = spectra.map(lambda part: part.mT)
    frames = _transform(frames, "c2r", [-1], [n_fft], True, 0.5 if normalized else 1)
    window = _centred(window, win_length or n_fft, n_fft, frames.dtype)
    hop, squares = hop_length or n_fft // 4, ops.broadcast_to(window * window, frames.shape[-2:])
    signal = overlap_add(frames * window, n_fft, hop) / overlap_add(squares, n_fft, hop)
    start = n_fft // 2 if center else 0
    length = signal.shape[-1] - 2 * start if length is None else length
    return _fitted(signal[..., start : start + length], -1, length).reshape(*frames.shape[:-2], length)


def _centred(window: Tensor | None, width: int, n_fft: int, dtype: DType) -> Tensor:
    """In a frame of zeros. Without one, the window is all ones."""
    window = ops.ones([width], dtype) if window is None else window
    spare = n_fft - window.shape[0]
    return ops.pad(window, [(spare // 2, spare - spare // 2)])


def _is_real(window: Tensor | None) -> bool:
    return window is None or window.dtype.kind != "c"


@rule("fft_fftfreq")
def frequencies(*, n: Size, d: float = 1, dtype: DType) -> Tensor:
    steps = ops.arange(n)
    return ops.where(2 * steps < n, steps, steps - n).astype(dtype) * cast(1 / (cast(n, FLOAT64) * d), dtype)


@rule("fft_rfftfreq")
def half_frequencies(*, n: Size, d: float = 1, dtype: DType) -> Tensor:
    return ops.arange(n // 2 + 1).astype(dtype) * cast(1 / (cast(n, FLOAT64) * d), dtype)
