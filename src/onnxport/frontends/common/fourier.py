"""Discrete Fourier transforms over the last axes."""

from onnxport.frontends.common.complex import Complex
from onnxport.tensor import Size, Sizes, Tensor, concat, op, pad


def fft(x: Complex, axes: int = 1, *, inverse: bool = False) -> Complex:
    """Over the last `axes` axes. The inverse divides by the number of elements."""
    return Complex.from_pairs(_transform(x.pairs(), range(x.rank - axes, x.rank), inverse))


def rfft(x: Tensor, lengths: Sizes) -> Complex:
    """The last axes are first cropped or padded to `lengths`; the last keeps only its first half."""
    x, last = _fitted(x, lengths), x.rank - 1
    spectrum = op.DFT(x.unsqueeze(-1), None, last, onesided=True)
    spectrum.assume([*(x.dims or ())[:-1], _fixed(lengths[-1] // 2 + 1), 2])
    return Complex.from_pairs(_transform(spectrum, range(x.rank - len(lengths), last), False))


def irfft(x: Complex, lengths: Sizes) -> Tensor:
    """The real signal whose `rfft` is `x`. `lengths` are the result's."""
    length, last = lengths[-1], x.rank - 1
    half = x.map(lambda part: _fitted(part, [*lengths[:-1], length // 2 + 1]))
    if len(lengths) > 1:
        half = Complex.from_pairs(_transform(half.pairs(), range(x.rank - len(lengths), last), True))
    mirrored = half.conj().map(lambda part: part[..., 1 : (length + 1) // 2][..., ::-1])
    whole = concat([half.pairs(), mirrored.pairs()], last)
    return _transform(whole, range(last, last + 1), True)[..., 0]


def _transform(pairs: Tensor, axes: range, inverse: bool) -> Tensor:
    for axis in axes:
        dims = pairs.dims or ()
        if dims[axis] != 1:
            pairs = op.DFT(pairs, None, axis, inverse=inverse).assume(dims)
    return pairs


def _fitted(x: Tensor, lengths: Sizes) -> Tensor:
    leading = x.rank - len(lengths)
    changes = [(0, length - size) for length, size in zip(lengths, x.shape[leading:], strict=True)]
    return pad(x, [(0, 0)] * leading + changes).assume([None] * leading + list(map(_fixed, lengths)))


def _fixed(size: Size) -> int | None:
    return size if isinstance(size, int) else None
