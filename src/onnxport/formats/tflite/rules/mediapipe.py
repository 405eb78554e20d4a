"""MediaPipe's custom operators."""

from dataclasses import dataclass

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dims import is_static
from onnxport.ops.conv import conv_transpose
from onnxport.ops.windows import explicit_padding, from_channels_first, padded, to_channels_first
from onnxport.tensor import Sizes, Tensor, op, pad, vector


@dataclass(frozen=True, eq=False)
class PoolArgmax:
    """Where a pool found its maxima. Every implementation numbers them in a way of its own."""

    indices: Tensor  # into the flattened channels-first input
    input_shape: Sizes
    padding: list[Sizes]


@rule("Convolution2DTransposeBias")
def convolution_2d_transpose_bias(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    stored_operands: Stored,
    stored_results: Stored,
) -> Tensor:
    # Several sizes convolve to that of `x`. The file says which, unless `x` has been resized.
    declared = stored_results[0].type.dims
    size = declared[1:3] if is_static(declared) and x.dims == stored_operands[0].type.dims else None
    kernel, strides = kernel.transpose(3, 0, 1, 2), (stride_h, stride_w)
    return conv_transpose(
        x, kernel, bias, strides=strides, padding=padding, output_size=size, channels_last=True
    )


@rule("MaxPoolingWithArgmax2D")
def max_pooling_with_argmax_2d(
    x: Tensor, *, padding: str, stride_h: int, stride_w: int, filter_height: int, filter_width: int
) -> tuple[Tensor, PoolArgmax]:
    x, window, strides = to_channels_first(x, rank=4), (filter_height, filter_width), (stride_h, stride_w)
    widths = explicit_padding(x.shape[2:], window, strides, padding)
    source, attrs = padded(x, window, strides, (1, 1), padding, -float("inf"))
    y, indices = op.call("MaxPool", source, outputs=2, **attrs)
    return from_channels_first(y), PoolArgmax(indices, source.shape, widths if source is x else [(0, 0)] * 2)


@rule("MaxUnpooling2D", ignore=["padding"])
def max_unpooling_2d(
    x: Tensor, argmax: object, *, stride_h: int, stride_w: int, filter_height: int, filter_width: int
) -> Tensor:
    if not isinstance(argmax, PoolArgmax):
        raise UnsupportedError("its indices must come straight from a MaxPoolingWithArgmax2D")
    x, window, strides = to_channels_first(x, rank=4), (filter_height, filter_width), (stride_h, stride_w)
    y = op.MaxUnpool(x, argmax.indices, vector(argmax.input_shape), kernel_shape=window, strides=strides)
    y.assume([size if isinstance(size, int) else None for size in argmax.input_shape])
    # The result has whole windows, also where the pool's input had only a part of one.
    widths = [
        (before, count * stride - size - before)
        for (before, _), count, stride, size in zip(
            argmax.padding, x.shape[2:], strides, argmax.input_shape[2:], strict=True
        )
    ]
    return from_channels_first(pad(y, [(0, 0), (0, 0), *widths]))
