"""Gradients of Fourier transforms. Each is linear, so its gradient is its adjoint."""

from onnxport.autodiff.table import differentiates, equivalent
from onnxport.graph.dtypes import INT64
from onnxport.tensor import Size, Tensor, arange, op, pad, where
from onnxport.tensor.sizes import as_size


def _fitted(x: Tensor, axis: int, size: Size) -> Tensor:
    """Cropped, or padded with zeros."""
    return pad(x, [(0, size - x.shape[axis] if along == axis else 0) for along in range(x.rank)])


@differentiates("DFT")
def transform(
    g: Tensor,
    x: Tensor,
    length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    along = x.axis(-2 if axis is None else int(axis))
    count = g.shape[along] if inverse else x.shape[along] if length is None else as_size(length)
    if not inverse:
        back = op.DFT(_fitted(g, along, count), None, along, inverse=True) * count
    elif not onesided:
        back = op.DFT(g, None, along) / count
    else:
        # Each bin of a half spectrum, but for the first and the middle one, stands for two.
        bins = arange(count // 2 + 1).unsqueeze(range(1, x.rank - along))
        uses = op.CastLike(where((bins == 0) | (2 * bins == count), 1, 2), g)
        back = op.DFT(g, None, along, onesided=True) * uses / count
    return _fitted(back, along, x.shape[along])[..., : x.shape[-1]]


@equivalent("STFT")
def short_time_transform(
    signal: Tensor, step: Tensor, window: Tensor | None = None, length: Tensor | None = None, *, onesided: int
) -> Tensor:
    size = signal.shape[1]
    width = window.shape[0] if window is not None else size if length is None else as_size(length)
    frames = op.Gather(
        signal, arange(0, size - width + 1, step.astype(INT64))[:, None] + arange(width), axis=1
    )
    return op.DFT(frames if window is None else frames * window[:, None], None, 2, onesided=onesided)
