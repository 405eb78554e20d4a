"""Resizing, sampling and shuffling feature maps."""

from collections.abc import Sequence
from typing import Any

from onnxport.formats.paddle.rules.convolution import is_channels_last
from onnxport.formats.paddle.spellings import legacy_rule, rule
from onnxport.graph.contents import elements
from onnxport.graph.dims import quotient
from onnxport.graph.dtypes import FLOAT32, INT64
from onnxport.ops.resize import resize
from onnxport.ops.windows import from_channels_first, to_channels_first
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, concat, minimum, op, pad, vector, where

_METHODS = ("linear", "bilinear", "trilinear", "bicubic", "nearest")
_SIZES = "(X, OutSize, SizeTensor*, Scale)"
_EXACT_FACTORS = range(1, 41)  # beyond these, float32 makes k * (1 / factor) fall short of a whole number


@rule(*(f"{method}_interp" for method in _METHODS), *(f"{method}_interp_v2{_SIZES}" for method in _METHODS))
def interpolate(
    x: Tensor,
    out_size: Sizes = (),
    size_list: Sizes = (),
    scale_tensor: Tensor | None = None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: Sequence[float] = (),
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
    scale_maps_coordinates: bool = True,
) -> Tensor:
    channels_last = is_channels_last(data_format)
    x = to_channels_first(x, channels_last)
    old, factors = x.shape[2:], None
    if not size_list and (scale_tensor is not None or (scale and min(scale) > 0)):
        given = as_tensor(list(scale)) if scale_tensor is None else scale_tensor.astype(FLOAT32)
        factors = op.Expand(given.flatten(), [len(old)])
    new = size_list or out_size
    if not new and factors is not None:
        new = [_scaled(size, factor) for size, factor in zip(old, factors, strict=True)]
    new = new or (out_d, out_h, out_w)[-len(old) :]
    if align_corners or not scale_maps_coordinates:
        factors = None
    if interp_method == "nearest":
        y = _nearest(x, new, factors, align_corners)
    else:
        is_cubic = interp_method == "bicubic"
        if is_cubic and not align_corners and any(isinstance(size, int) and size == 1 for size in new):
            x, factors = _cubic_to_one(x, new, factors)
        centred = "pytorch_half_pixel" if is_cubic or align_mode == 0 else "asymmetric"
        attributes: dict[str, Any] = {
            "mode": "cubic" if is_cubic else "linear",
            "coordinate_transformation_mode": "align_corners" if align_corners else centred,
        }
        y = _blended(x, new, None if out_size else factors, attributes)
    return from_channels_first(y, channels_last)


def _blended(x: Tensor, new: Sizes, factors: Tensor | None, attributes: dict[str, Any]) -> Tensor:
    if factors is None:
        return resize(x, new, **attributes)
    return op.Resize(x, None, concat([[1.0, 1.0], factors]), **attributes)


def _cubic_to_one(x: Tensor, new: Sizes, factors: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Paddle samples a result of one pixel half a pixel before the first, where ONNX takes the first."""
    is_single = [isinstance(size, int) and size == 1 for size in new]
    for axis in (axis for axis, single in enumerate(is_single, 2) if single):
        first, second = (op.Gather(x, vector(minimum(i, x.shape[axis] - 1)), axis=axis) for i in (0, 1))
        x = first + (first - second) * (3 / 32)
    return x, None if factors is None else where(is_single, 1, factors)


def _scaled(size: Size, factor: Tensor) -> Size:
    if factor.is_constant and float(factor).is_integer():
        return size * int(factor)
    scaled = (factor * size).astype(INT64)
    return int(scaled) if scaled.is_constant else scaled


def _nearest(x: Tensor, new: Sizes, factors: Tensor | None, align_corners: bool) -> Tensor:
    wanted = elements(vector(new)) or [None] * len(new)
    whole = [n and quotient(n, o) for n, o in zip(wanted, x.ranked_dims[2:], strict=True)]
    agrees = factors is None or (factors.is_constant and factors.numpy().tolist() == whole)
    if not align_corners and agrees and all(factor in _EXACT_FACTORS for factor in whole):
        return resize(
            x, new, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    # Which pixel is nearest can hang on how a ratio rounds, so Paddle's float32 arithmetic is repeated.
    for axis, (size, count) in enumerate(zip(x.shape[2:], new, strict=True)):
        before, after = as_tensor(size).astype(FLOAT32), as_tensor(count).astype(FLOAT32)
        steps = arange(count).astype(FLOAT32)
        if align_corners:
            sources = steps * ((before - 1) / op.Max(after - 1, 1)) + 0.5
        else:
            sources = steps * (before / after if factors is None else 1 / factors[axis])
        x = op.Gather(x, minimum(sources.astype(INT64), size - 1), axis=axis + 2)
    return x


@legacy_rule(*(f"{method}_interp{_SIZES}" for method in _METHODS))
def interpolate_v1(
    x: Tensor,
    out_size: Sizes = (),
    size_list: Sizes = (),
    scale_tensor: Tensor | None = None,
    *,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    scale: float = 0.0,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Tensor:
    """The first version has one scale, which only decides the size."""
    return interpolate(
        x,
        out_size,
        size_list,
        scale_tensor,
        out_d=out_d,
        out_h=out_h,
        out_w=out_w,
        scale=[scale],
        interp_method=interp_method,
        align_corners=align_corners,
        align_mode=align_mode,
        data_format=data_format,
        scale_maps_coordinates=False,
    )


@rule("grid_sample", "grid_sampler(X, Grid) -> Output")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    mode = "linear" if mode == "bilinear" else mode
    return op.GridSample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


@rule("affine_grid(Theta, output_shape=OutputShape) -> Output")
def affine_grid(theta: Tensor, output_shape: Sizes = (), *, align_corners: bool = True) -> Tensor:
    grid = op.AffineGrid(theta, vector([theta.shape[0], *output_shape[1:]]), align_corners=align_corners)
    return grid.assume([None] * (len(output_shape) - 1) + [len(output_shape) - 2])


@rule("pixel_shuffle(X)")
def pixel_shuffle(x: Tensor, *, upscale_factor: int = 1, data_format: str = "NCHW") -> Tensor:
    channels_last = is_channels_last(data_format)
    y = op.DepthToSpace(to_channels_first(x, channels_last, 4), blocksize=upscale_factor, mode="CRD")
    return from_channels_first(y, channels_last)


@rule("pixel_unshuffle(X)")
def pixel_unshuffle(x: Tensor, *, downscale_factor: int = 1, data_format: str = "NCHW") -> Tensor:
    channels_last, side = is_channels_last(data_format), downscale_factor
    x = to_channels_first(x, channels_last, 4)
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // side, side, width // side, side).transpose(0, 1, 3, 5, 2, 4)
    return from_channels_first(blocks.flatten(1, 3), channels_last)


@rule("channel_shuffle", "channel_shuffle(X)", "shuffle_channel(X, groups=group)")
def channel_shuffle(x: Tensor, *, groups: int = 1, data_format: str = "NCHW") -> Tensor:
    axis = 3 if is_channels_last(data_format) else 1
    return op.Gather(x, arange(x.shape[axis]).reshape(groups, -1).T.flatten(), axis=axis)


@rule("temporal_shift(X)")
def temporal_shift(
    x: Tensor, *, seg_num: int, shift_ratio: float = 0.25, data_format: str = "NCHW"
) -> Tensor:
    channels_last = is_channels_last(data_format)
    x = to_channels_first(x, channels_last, 4)
    first, second = (_scaled(x.shape[1], as_tensor(ratio)) for ratio in (shift_ratio, 2 * shift_ratio))
    clips = pad(x.reshape(-1, seg_num, *x.shape[1:]), [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
    shifted = concat([clips[:, :-2, :first], clips[:, 2:, first:second], clips[:, 1:-1, second:]], 2)
    return from_channels_first(shifted.reshape(x.shape), channels_last)
