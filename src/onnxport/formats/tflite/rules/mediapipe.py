"""MediaPipe's custom operators."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32
from onnxport.ops import images
from onnxport.ops.conv import conv_transpose
from onnxport.ops.windows import explicit_padding, from_channels_first, padded, to_channels_first
from onnxport.tensor import Sizes, Tensor, arange, as_tensor, concat, op, pad, stack, unstack, vector, where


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


def _turned(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return op.Cos(angle) * x - op.Sin(angle) * y, op.Sin(angle) * x + op.Cos(angle) * y


def _mapped(x: Tensor, y: Tensor, matrix: Tensor) -> list[Tensor]:
    """Points in a plane, under a 4 by 4 matrix."""
    return [row[0] * x + row[1] * y + row[3] for row in unstack(matrix.reshape(4, 4)[:2])]


@rule("Landmarks2TransformMatrix")
def crop_around_landmarks(
    landmarks: Tensor,
    *,
    subset_idxs: Sequence[int],
    left_rotation_idx: int,
    right_rotation_idx: int,
    output_height: int,
    output_width: int,
    scale_x: float,
    scale_y: float,
    target_rotation_radians: float = 0.0,
) -> Tensor:
    """The map from a crop to the image. The crop is upright for two landmarks, and holds a subset of all."""
    points = landmarks.reshape(-1, 3)
    slope = points[right_rotation_idx] - points[left_rotation_idx]
    angle = ops.arctan2(slope[1], slope[0]) - target_rotation_radians
    subset = op.Gather(points, as_tensor(subset_idxs))
    upright = stack(_turned(subset[:, 0], subset[:, 1], -angle))
    low, high, size = upright.min(1), upright.max(1), as_tensor([output_width, output_height], FLOAT32)
    steps, centre = (high - low) * [scale_x, scale_y] / size, (low + high) / 2
    corner = centre - steps * size / 2
    rows = _turned(stack([steps[0], 0, 0, corner[0]]), stack([0, steps[1], 0, corner[1]]), angle)
    return concat([*rows, as_tensor([0, 0, 1, 0, 0, 0, 0, 1], FLOAT32)]).reshape(1, 4, 4)


@rule("TransformLandmarks")
def transform_landmarks(landmarks: Tensor, matrix: Tensor) -> Tensor:
    return concat([*_mapped(landmarks[..., :1], landmarks[..., 1:2], matrix), landmarks[..., 2:]], -1)


@rule("TransformTensorBilinear", ignore=["mode"])
def transform_image(x: Tensor, matrix: Tensor, *, output_height: int, output_width: int) -> Tensor:
    rows, columns = (arange(size).astype(FLOAT32) + 0.5 for size in (output_height, output_width))
    xs, ys = (places[None] - 0.5 for places in _mapped(columns, rows[:, None], matrix))
    return where(images.is_inside(x, ys, xs), images.sample(x, as_tensor(0), ys, xs, bilinear=True), 0)
