"""Real Fourier transforms of integers, with each rounding where KISS FFT has it.

Pairs of samples go through a complex transform of half the length, whose mirrored bins are then untangled.
Every stage divides by its radix, so that little can overflow.
"""

from collections.abc import Sequence

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import INT64, Array, DType
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, as_tensor, concat, op


def rfft(x: Tensor, length: int) -> Tensor:
    """From [rows, length] to [rows, length / 2 + 1, 2]."""
    fixed = _Transform(x.dtype, length, is_inverse=False)
    packed = fixed.of(Complex.from_pairs(x.astype(INT64).reshape(-1, length // 2, 2)))
    even, odd = fixed.untangled(packed)
    low, high = (
        y.map(lambda part: ops.right_shift(part, as_tensor(1))) for y in (even + odd, (even - odd).conj())
    )
    start = fixed.divided(_picked(packed, np.arange(1)), 2)
    first, last = (Complex(y, y * 0) for y in (start.real + start.imag, start.real - start.imag))
    return _joined([first, *_in_order(low, high), last]).pairs().astype(x.dtype)


def irfft(x: Tensor, length: int) -> Tensor:
    """From [rows, length / 2 + 1, 2] to [rows, length]."""
    fixed, spectrum = _Transform(x.dtype, length, is_inverse=True), Complex.from_pairs(x.astype(INT64))
    even, odd = fixed.untangled(spectrum)
    first, last = spectrum.real[:, :1], spectrum.real[:, -1:]
    start = fixed.divided(fixed.wrapped(Complex(first + last, first - last)), 2)
    packed = fixed.wrapped(_joined([start, *_in_order(even + odd, (even - odd).conj())]))
    return fixed.of(packed).pairs().reshape(-1, length).astype(x.dtype)


def _in_order(low: Complex, high: Complex) -> list[Complex]:
    """Both run from an end of the spectrum to its middle bin, of which the second has the last word."""
    return [low.map(lambda part: part[:, :-1]), high.map(lambda part: part[:, ::-1])]


def _joined(pieces: Sequence[Complex]) -> Complex:
    return Complex(concat([x.real for x in pieces], -1), concat([x.imag for x in pieces], -1))


class _Transform:
    """Its numbers are int64, in the range of `dtype`."""

    def __init__(self, dtype: DType, length: int, is_inverse: bool):
        if length < 4 or length & (length - 1):
            raise UnsupportedError(f"a transform of integers needs a power of two from 4 up, not {length}")
        self._dtype, self._half, self._sign = dtype, length // 2, 1 if is_inverse else -1
        self._one = int(np.iinfo(dtype).max)

    def wrapped(self, x: Complex) -> Complex:
        return x.map(lambda part: part.astype(self._dtype).astype(INT64))

    def divided(self, x: Complex, divisor: int) -> Complex:
        return self._rounded(x.map(lambda part: part * (self._one // divisor)))

    def untangled(self, x: Complex) -> tuple[Complex, Complex]:
        """Half the sums and turned differences of the bins up to the middle, and their mirror images."""
        bins = np.arange(1, self._half // 2 + 1)
        own, mirrored = _picked(x, bins), self.wrapped(_picked(x, self._half - bins).conj())
        own, mirrored = self.divided(own, 2), self.divided(mirrored, 2)
        angles = np.pi * (bins / self._half + 0.5)
        return self.wrapped(own + mirrored), self._turned(self.wrapped(own - mirrored), angles)

    def of(self, x: Complex) -> Complex:
        """Decimation in time. A stage has [rows, sequences, bins], and the only radix of 2 comes first."""
        count, bins = self._half, 1
        x = x.map(lambda part: part.unsqueeze(-1))
        while count > 1:
            radix = 4 if count.bit_length() % 2 else 2
            count //= radix
            scaled = self.divided(x, radix)
            parts = [_picked(scaled, np.arange(count) + k * count) for k in range(radix)]
            angles = 2 * np.pi * np.arange(bins) / (bins * radix)
            turned = [self._turned(part, k * angles) if k else part for k, part in enumerate(parts)]
            x, bins = self.wrapped(_joined(self._butterfly(turned))), bins * radix
        return x.map(lambda part: part.squeeze(1))

    def _butterfly(self, parts: Sequence[Complex]) -> list[Complex]:
        if len(parts) == 2:
            return [parts[0] + parts[1], parts[0] - parts[1]]
        (even_sum, even_gap), (odd_sum, odd_gap) = (self._butterfly(parts[k::2]) for k in (0, 1))
        across = Complex(odd_gap.imag * -self._sign, odd_gap.real * self._sign)
        return [even_sum + odd_sum, even_gap + across, even_sum - odd_sum, even_gap - across]

    def _turned(self, x: Complex, angles: Array) -> Complex:
        cos, sin = (
            as_tensor(np.floor(0.5 + self._one * f(self._sign * angles)).astype(INT64))
            for f in (np.cos, np.sin)
        )
        return self.wrapped(self._rounded(Complex(x.real * cos - x.imag * sin, x.real * sin + x.imag * cos)))

    def _rounded(self, product: Complex) -> Complex:
        bits = self._one.bit_length()
        return product.map(lambda part: ops.right_shift(part + (1 << (bits - 1)), as_tensor(bits)))


def _picked(x: Complex, positions: Array) -> Complex:
    return x.map(lambda part: op.Gather(part, positions, axis=1))
