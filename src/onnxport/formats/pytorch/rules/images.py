"""Resizing and sampling images, and torchvision's operators on boxes."""

from collections.abc import Callable, Sequence

import numpy as np

from onnxport import ops
from onnxport.formats.pytorch.rules.table import RULES, cast, rule, wide, widened
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT64, DType
from onnxport.tensor import Size, Sizes, Tensor, op, vector, where

_CUBIC = -0.75
_SMALL_IMAGE = 128  # its height and its width together
_FINEST_EXACT_FACTOR = 256  # its denominator
_SCALES = ("scales", "scales_d", "scales_h", "scales_w")


def _wanted(x: Tensor, settings: dict[str, object]) -> tuple[Sizes, Sequence[float | None]]:
    """The new sizes, and for each the factor that maps coordinates, if that is not the ratio of the sizes."""
    factors, sizes = settings.get("scale_factors"), settings.get("output_size")
    if isinstance(factors, list):
        return list(map(_scaled_size, x.shape[2:], factors)), factors
    assert isinstance(sizes, list)
    given = [settings.get(name) for name in (_SCALES[:1] if x.rank == 3 else _SCALES[2 - x.rank :])]
    return sizes, [factor if isinstance(factor, float) and factor > 0 else None for factor in given]


def _scaled_size(size: Size, factor: float) -> Size:
    if factor.is_integer():
        return size * int(factor)
    # A factor such as 0.5 or 1.25 gives an exact product, which needs no float64.
    numerator, denominator = factor.as_integer_ratio()
    if denominator <= _FINEST_EXACT_FACTOR:
        return size * numerator // denominator
    return int(size * factor) if isinstance(size, int) else (size.astype(FLOAT64) * factor).astype(INT64)


def _step(old: Size, new: Size, factor: float | None, dtype: DType) -> Tensor:
    return cast(1 / factor, dtype) if factor else cast(old, dtype) / cast(new, dtype)


def _whole_factor(old: Size, new: Size, factor: float | None) -> float | None:
    factor = factor or (new / old if isinstance(old, int) and isinstance(new, int) else None)
    return factor if factor and factor.is_integer() else None


def _nearest(offset: float) -> Callable[..., Tensor]:
    def nearest(x: Tensor, **settings: object) -> Tensor:
        """Resize rounds coordinates in another way, so it serves only for whole factors."""
        axes = list(zip(x.shape[2:], *_wanted(x, settings), strict=True))
        whole = [factor for axis in axes if (factor := _whole_factor(*axis))]
        if len(whole) == len(axes):
            return ops.resize(
                x, scales=whole, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
            )
        for axis, (old, new, factor) in enumerate(axes, 2):
            step = _step(old, new, factor, FLOAT32)
            if factor and x.rank == 4 and not offset:
                # The kernel for small images disregards the factor where a size stays or doubles.
                is_small = axes[0][1] + axes[1][1] <= _SMALL_IMAGE
                step = where(
                    is_small & ((new == old) | (new == 2 * old)), _step(old, new, None, FLOAT32), step
                )
            sources = (ops.arange(new).astype(FLOAT32) + offset) * step
            x = op.Gather(x, ops.minimum(sources.astype(INT64), old - 1), axis=axis)
        return x

    return nearest


rule("upsample_nearest1d upsample_nearest2d upsample_nearest3d")(_nearest(0))
rule("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d")(_nearest(0.5))


def _smooth(mode: str) -> Callable[..., Tensor]:
    def smooth(x: Tensor, *, align_corners: bool, **settings: object) -> Tensor:
        sizes, factors = _wanted(x, settings)
        mapping = "align_corners" if align_corners else "half_pixel"
        if align_corners or not any(factors):
            return ops.resize(x, sizes, mode=mode, coordinate_transformation_mode=mapping)
        # Resize holds a factor as float32, and blurs an axis that keeps its size, which PyTorch copies.
        plain = [f for f in factors if f and float(np.float32(f)) == f and not 1 < f < 1.5]
        if len(plain) == len(sizes):
            return ops.resize(x, scales=plain, mode=mode, coordinate_transformation_mode=mapping)
        for axis, (size, factor) in enumerate(zip(sizes, factors, strict=True), 2):
            x = _interpolated(x, axis, size, factor, mode)
        return x

    return smooth


def _interpolated(x: Tensor, axis: int, new: Size, factor: float | None, mode: str) -> Tensor:
    old, dtype = x.shape[axis], widened(x.dtype)
    step = _step(old, new, factor, dtype)
    step = where(old == new, 1, step) if mode == "linear" else step
    sources = (ops.arange(new).astype(dtype) + 0.5) * step - 0.5
    taps = ops.floor(sources).unsqueeze(1) + cast([0, 1] if mode == "linear" else [-1, 0, 1, 2], dtype)
    gaps = abs(taps - sources.unsqueeze(1))
    near, far = (
        ((_CUBIC + 2) * gaps - (_CUBIC + 3)) * gaps * gaps + 1,
        (((gaps - 5) * gaps + 8) * gaps - 4) * _CUBIC,
    )
    weights = 1 - gaps if mode == "linear" else where(gaps <= 1, near, far)
    pixels = op.Gather(x.astype(dtype), ops.clip(taps.astype(INT64), 0, old - 1), axis=axis)
    return (pixels * weights.reshape(*weights.shape, *[1] * (x.rank - 1 - axis))).sum(axis + 1)


rule("upsample_linear1d upsample_bilinear2d upsample_trilinear3d")(_smooth("linear"))
rule("upsample_bicubic2d")(_smooth("cubic"))


def _antialiased(mode: str) -> Callable[..., Tensor]:
    def antialiased(x: Tensor, *, align_corners: bool, **settings: object) -> Tensor:
        x = wide(x)
        # The width goes first, as it does in PyTorch.
        for axis, (new, factor) in reversed(list(enumerate(zip(*_wanted(x, settings), strict=True), 2))):
            old = x.shape[axis]
            step = _step(old - 1, ops.maximum(new - 1, 1), None, x.dtype) * cast(new > 1, x.dtype)
            x = _filtered(x, axis, new, step if align_corners else _step(old, new, factor, x.dtype), mode)
        return x

    return antialiased


def _filtered(x: Tensor, axis: int, new: Size, step: Tensor, mode: str) -> Tensor:
    """Each pixel is a weighted mean of those under a filter, which is stretched where the axis shrinks."""
    old = x.shape[axis]
    step = where(old == new, 1, step)
    stretch = ops.maximum(step, 1)
    reach = where(old == new, 0.5, stretch * (1 if mode == "linear" else 2))
    centres = (ops.arange(new).astype(x.dtype).unsqueeze(1) + 0.5) * step
    first, end = (ops.clip((edge + 0.5).astype(INT64), 0, old) for edge in (centres - reach, centres + reach))
    taps = first + ops.arange((end - first).max())
    gaps = abs(taps.astype(x.dtype) + 0.5 - centres) / stretch
    near, far = (1.5 * gaps - 2.5) * gaps * gaps + 1, (((gaps - 5) * gaps + 8) * gaps - 4) / -2
    curve = op.Relu(1 - gaps) if mode == "linear" else where(gaps < 1, near, where(gaps < 2, far, 0))
    weights = where(taps < end, curve, 0)
    # The taps that only fill a row read a zero past the end, so that they spread no NaN.
    padded = ops.pad(x, [(0, int(each == axis)) for each in range(x.rank)])
    pixels = op.Gather(padded, where(taps < end, taps, old), axis=axis)
    shares = (weights / weights.sum(1, keepdims=True)).unsqueeze(range(2, x.rank + 1 - axis))
    return (pixels * shares).sum(axis + 1)


rule("_upsample_bilinear2d_aa")(_antialiased("linear"))
rule("_upsample_bicubic2d_aa")(_antialiased("cubic"))


@rule("grid_sampler")
def grid_sampler(
    x: Tensor, grid: Tensor, *, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    mode, padding = (
        ("linear", "nearest", "cubic")[interpolation_mode],
        ("zeros", "border", "reflection")[padding_mode],
    )
    return op.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=align_corners)


@rule("affine_grid_generator")
def affine_grid(theta: Tensor, *, size: Sizes, align_corners: bool) -> Tensor:
    return op.AffineGrid(theta, vector(size), align_corners=align_corners)


@RULES.rule("torchvision.nms")
def nms(boxes: Tensor, scores: Tensor, *, iou_threshold: float) -> Tensor:
    return ops.non_max_suppression(boxes, scores, boxes.shape[0], iou_threshold)


@RULES.rule("torchvision.roi_align")
def roi_align(
    x: Tensor,
    rois: Tensor,
    *,
    spatial_scale: float,
    pooled_height: int,
    pooled_width: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    """Each box is led by the number of its image."""
    return op.RoiAlign(
        x,
        rois[:, 1:],
        rois[:, 0].astype(INT64),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=pooled_height,
        output_width=pooled_width,
        sampling_ratio=max(sampling_ratio, 0),
        spatial_scale=spatial_scale,
    )


@RULES.rule("torchvision.roi_pool")
def roi_pool(
    x: Tensor, rois: Tensor, *, spatial_scale: float, pooled_height: int, pooled_width: int
) -> Tensor:
    """Its second result serves only training."""
    return op.MaxRoiPool(x, rois, pooled_shape=[pooled_height, pooled_width], spatial_scale=spatial_scale)


@RULES.rule("torchvision.deform_conv2d")
def deformable_convolution(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    *,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Tensor:
    return op.DeformConv(
        x,
        weight,
        offset,
        bias,
        mask if use_mask else None,
        kernel_shape=list(map(int, weight.shape[2:])),
        strides=[stride_h, stride_w],
        pads=[pad_h, pad_w] * 2,
        dilations=[dilation_h, dilation_w],
        group=groups,
        offset_group=offset_groups,
    )
