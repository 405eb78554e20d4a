"""Frames of a signal, and Fourier transforms."""

import math
from collections.abc import Sequence

from onnxport.formats.paddle.spellings import rule
from onnxport.ops import fourier
from onnxport.ops.complex import Complex
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, op


def _positions(count: Size, length: Size, hop: int) -> Tensor:
    """Where in the signal each sample of each frame is."""
    return arange(count)[:, None] * hop + arange(length)


@rule("frame(X)")
def frame(x: Tensor, *, frame_length: int, hop_length: int, axis: int = -1) -> Tensor:
    positions = _positions((x.shape[axis] - frame_length) // hop_length + 1, frame_length, hop_length)
    frames = op.Gather(x, positions, axis=axis)
    return frames if axis == 0 else frames.swapaxes(-1, -2)


@rule("overlap_add(X)")
def overlap_add(x: Tensor, *, hop_length: int, axis: int = -1) -> Tensor:
    frames = x if axis == 0 else x.T
    count, length = frames.shape[:2]
    positions = _positions(count, length, hop_length)
    signal = unsorted_segment("sum", frames, positions, (count - 1) * hop_length + length)
    return signal if axis == 0 else signal.T


def _normalized(sums: Tensor, lengths: Sizes, normalization: str, forward: bool) -> Tensor:
    count = as_tensor(math.prod(lengths)).astype(sums.dtype)
    if normalization == "ortho":
        return sums / op.Sqrt(count)
    return sums / count if (normalization == "forward") == forward else sums


def _transformed(pairs: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes:
        pairs = op.DFT(pairs, None, axis).assume(pairs.ranked_dims)
    return pairs


def _directed(z: Complex, forward: bool) -> Complex:
    """The backward transform is the forward one between two conjugations."""
    return z if forward else z.conj()


@rule("fft_r2c(X)")
def fft_r2c(x: Tensor, *, axes: Sequence[int], normalization: str, forward: bool, onesided: bool) -> Complex:
    *others, last = map(x.axis, axes)
    sums = _transformed(op.DFT(x.unsqueeze(-1), None, last, onesided=onesided), others)
    spectrum = _normalized(sums, [x.shape[axis] for axis in axes], normalization, forward)
    return _directed(Complex.from_pairs(spectrum), forward)


@rule("fft_c2c(X)")
def fft_c2c(x: Complex, *, axes: Sequence[int], normalization: str, forward: bool) -> Complex:
    sums = _transformed(_directed(x, forward).pairs(), list(map(x.real.axis, axes)))
    spectrum = _normalized(sums, [x.shape[axis] for axis in axes], normalization, forward)
    return _directed(Complex.from_pairs(spectrum), forward)


@rule("fft_c2r(X)")
def fft_c2r(
    x: Complex, *, axes: Sequence[int], normalization: str, forward: bool, last_dim_size: int = 0
) -> Tensor:
    axes = list(map(x.real.axis, axes))
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    *lengths, half = (x.shape[axis] for axis in axes)
    lengths.append(last_dim_size if last_dim_size > 0 else 2 * (half - 1))
    means = fourier.irfft(_directed(x, not forward).map(lambda part: part.transpose(order)), lengths)
    sums = means * as_tensor(math.prod(lengths)).astype(means.dtype)
    return _normalized(sums, lengths, normalization, forward).transpose(list(map(order.index, range(x.rank))))
