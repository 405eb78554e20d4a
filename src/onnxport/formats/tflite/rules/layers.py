"""Products, convolutions, pools, norms and resizing. Images have their channels last."""

from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dtypes import INT32, is_integer
from onnxport.ops import images
from onnxport.ops.conv import conv, conv_transpose
from onnxport.ops.pool import average_pool, local_response_norm, max_pool
from onnxport.tensor import Sizes, Tensor, maximum, op


@rule("FULLY_CONNECTED")
def fully_connected(
    x: Tensor, weights: Tensor, bias: Tensor | None = None, *, keep_num_dims: bool = False
) -> Tensor:
    if keep_num_dims and (x.dims is None or x.rank != 2):
        return x @ weights.T if bias is None else x @ weights.T + bias
    depth = weights.shape[1]
    is_matrix = x.dims is not None and x.rank == 2 and (keep_num_dims or x.dims[1] == weights.ranked_dims[1])
    return op.Gemm(x if is_matrix else x.reshape(-1, depth), weights, bias, transB=True)


@rule("BATCH_MATMUL")
def batch_matmul(a: Tensor, b: Tensor, *, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    if is_integer(a.dtype):
        a, b = a.astype(INT32), b.astype(INT32)
    return (a.mT if adj_x else a) @ (b.mT if adj_y else b)


@rule("CONV_2D")
def conv_2d(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    stored_operands: Stored,
) -> Tensor:
    strides, dilations = (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    # The file may fix channels that inference has lost.
    known = [
        dims[-1] for dims in (x.dims, stored_operands[0].type.dims) if dims and isinstance(dims[-1], int)
    ]
    groups = known[0] // int(kernel.shape[3]) if known else None
    kernel = kernel.transpose(0, 3, 1, 2)
    return conv(
        x,
        kernel,
        bias,
        strides=strides,
        dilations=dilations,
        padding=padding,
        groups=groups,
        channels_last=True,
    )


@rule("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    depth_multiplier: int,
) -> Tensor:
    # LiteRT goes by the shapes, since some converters write a wrong multiplier.
    channels = x.assume([None] * 4).ranked_dims[-1]
    groups = channels if isinstance(channels, int) else int(kernel.shape[3]) // max(depth_multiplier, 1)
    return conv(
        x,
        kernel.transpose(3, 0, 1, 2),
        bias,
        strides=(stride_h, stride_w),
        dilations=(dilation_h_factor, dilation_w_factor),
        padding=padding,
        groups=groups,
        channels_last=True,
    )


@rule("TRANSPOSE_CONV")
def transpose_conv(
    shape: Sizes,
    kernel: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
) -> Tensor:
    kernel, strides = kernel.transpose(3, 0, 1, 2), (stride_h, stride_w)
    return conv_transpose(
        x, kernel, bias, strides=strides, padding=padding, output_size=shape[1:3], channels_last=True
    )


@rule("CONV_3D")
def conv_3d(x: Tensor, kernel: Tensor, bias: Tensor | None = None, *, padding: str, **steps: int) -> Tensor:
    strides, dilations = _in_3d(steps)
    kernel = kernel.transpose(4, 3, 0, 1, 2)
    return conv(
        x, kernel, bias, strides=strides, dilations=dilations, padding=padding, groups=1, channels_last=True
    )


@rule("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    shape: Sizes, kernel: Tensor, x: Tensor, bias: Tensor | None = None, *, padding: str, **steps: int
) -> Tensor:
    strides, dilations = _in_3d(steps)
    return conv_transpose(
        x,
        kernel.transpose(4, 3, 0, 1, 2),
        bias,
        strides=strides,
        dilations=dilations,
        padding=padding,
        output_size=shape[1:4],
        channels_last=True,
    )


def _in_3d(steps: dict[str, int]) -> tuple[list[int], list[int]]:
    return [steps[f"stride_{axis}"] for axis in "dhw"], [steps[f"dilation_{axis}_factor"] for axis in "dhw"]


@rule("MAX_POOL_2D")
def max_pool_2d(
    x: Tensor, *, padding: str, stride_h: int, stride_w: int, filter_height: int, filter_width: int
) -> Tensor:
    window, strides = (filter_height, filter_width), (stride_h, stride_w)
    return max_pool(x, window, strides=strides, padding=padding, channels_last=True)


@rule("AVERAGE_POOL_2D")
def average_pool_2d(
    x: Tensor, *, padding: str, stride_h: int, stride_w: int, filter_height: int, filter_width: int
) -> Tensor:
    window, strides = (filter_height, filter_width), (stride_h, stride_w)
    return average_pool(x, window, strides=strides, padding=padding, channels_last=True)


@rule("L2_POOL_2D")
def l2_pool_2d(x: Tensor, *, padding: str, **window: int) -> Tensor:
    return op.Sqrt(average_pool_2d(x * x, padding=padding, **window))


@rule("L2_NORMALIZATION")
def l2_normalization(x: Tensor) -> Tensor:
    return x / maximum(x.reduce("ReduceL2", -1, keepdims=True), 1e-6)


rule("LOCAL_RESPONSE_NORMALIZATION")(local_response_norm)


@rule("RESIZE_BILINEAR")
def resize_bilinear(
    x: Tensor, size: Sizes, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    return images.resize_bilinear(x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)


@rule("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest_neighbor(
    x: Tensor, size: Sizes, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    return images.resize_nearest(x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
