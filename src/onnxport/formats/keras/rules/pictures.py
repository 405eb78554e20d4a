"""The operations of keras.ops.image, but for resizing."""

from collections.abc import Callable, Sequence

from onnxport import ops
from onnxport.formats.keras.rules.convolution import is_channels_last
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.tensor import Size, Tensor, as_tensor

_GREY = [0.2989, 0.5870, 0.1140]


def _on_channels_last(x: Tensor, data_format: str | None, function: Callable[[Tensor], Tensor]) -> Tensor:
    """The function gets a batch."""
    is_last, batch = is_channels_last(data_format), x if x.rank == 4 else x.unsqueeze(0)
    y = function(batch) if is_last else function(batch.moveaxis(1, -1)).moveaxis(-1, 1)
    return y if x.rank == 4 else y.squeeze(0)


def _colours(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, data_format: str | None = None) -> Tensor:
        return _on_channels_last(x, data_format, function)

    return apply


def _grey(x: Tensor) -> Tensor:
    wide = x.astype("float64" if x.dtype.itemsize == 8 else "float32")
    return x if x.shape[-1] == 1 else (wide * as_tensor(_GREY, wide)).sum(-1, keepdims=True).astype(x.dtype)


rule("ops.RGBToGrayscale")(_colours(_grey))
rule("ops.RGBToHSV")(_colours(lambda x: tensorflow_op("RGBToHSV", x)))
rule("ops.HSVToRGB")(_colours(lambda x: tensorflow_op("HSVToRGB", x)))


@rule("ops.ExtractPatches")
def extract_patches(
    x: Tensor,
    *,
    size: Sequence[int],
    dilation_rate: Sequence[int],
    padding: str,
    data_format: str | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    """By a convolution as in Keras, so that a NaN spreads over its patches."""

    def patches(y: Tensor) -> Tensor:
        rows, columns, channels = size[0], size[-1], int(y.shape[-1])
        kernel = ops.eye(rows * columns * channels, dtype=y.dtype).reshape(-1, rows, columns, channels)
        steps, rates = ([pair[0], pair[-1]] for pair in (strides or size, dilation_rate))
        return ops.conv(
            y,
            kernel.moveaxis(-1, 1),
            strides=steps,
            dilations=rates,
            padding=padding.upper(),
            channels_last=True,
        )

    return _on_channels_last(x, data_format, patches)


def _borders(word: str, sign: int) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, data_format: str | None = None, **given: int) -> Tensor:
        """Each axis has two of: the border before, the one after, and the size of the result."""

        def pair(size: Size, before: str, after: str, target: str) -> tuple[Size, Size]:
            first, last = given.get(f"{before}_{word}"), given.get(f"{after}_{word}")
            if first is not None and last is not None:
                return sign * first, sign * last
            rest = given[f"target_{target}"] - size - sign * (first or last or 0)
            return (rest, sign * (last or 0)) if first is None else (sign * first, rest)

        def change(y: Tensor) -> Tensor:
            rows, columns = (
                pair(y.shape[1], "top", "bottom", "height"),
                pair(y.shape[2], "left", "right", "width"),
            )
            return ops.pad(y, [(0, 0), rows, columns, (0, 0)])

        return _on_channels_last(x, data_format, change)

    return apply


rule("ops.PadImages")(_borders("padding", 1))
rule("ops.CropImages")(_borders("cropping", -1))
