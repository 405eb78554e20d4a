"""Anchors, the coding of boxes, and features pooled from boxes."""

import math
from collections.abc import Sequence

import numpy as np

from onnxport import ops
from onnxport.base.errors import InvalidModelError
from onnxport.formats.paddle.rules.creation import meshgrid
from onnxport.formats.paddle.rules.sequences import as_batch_of_one
from onnxport.formats.paddle.rules.shapes import repeat_interleave
from onnxport.formats.paddle.spellings import legacy_rule, rule
from onnxport.graph.dtypes import INT32, INT64
from onnxport.tensor import (
    Tensor,
    arange,
    as_tensor,
    clip,
    concat,
    constant,
    full,
    maximum,
    minimum,
    op,
    stack,
    vector,
    where,
)


def _cells(feature: Tensor) -> Tensor:
    """The (x, y) of each cell of a feature map, as [height, width, 2]."""
    rows, columns = meshgrid([arange(size).astype(feature.dtype) for size in feature.shape[-2:]])
    return stack([columns, rows], -1)


def _extent(image: Tensor) -> Tensor:
    return op.Shape(image)[:1:-1].astype(image.dtype)


def _steps(feature: Tensor, image: Tensor, step_w: float, step_h: float) -> Tensor:
    return as_tensor([step_w, step_h], image) if step_w and step_h else _extent(image) / _extent(feature)


def _with_variances(boxes: Tensor, variances: Sequence[float]) -> tuple[Tensor, Tensor]:
    return boxes, op.Expand(constant(variances, boxes.dtype), op.Shape(boxes))


@rule("prior_box(Input, Image) -> Boxes, Variances")
def prior_box(
    feature: Tensor,
    image: Tensor,
    *,
    min_sizes: Sequence[float],
    max_sizes: Sequence[float] = (),
    aspect_ratios: Sequence[float] = (),
    variances: Sequence[float] = (),
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    ratios = [1.0]
    for ratio in aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes: list[tuple[float, float]] = []
    for index, size in enumerate(min_sizes):
        shapes = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        if max_sizes:
            side = math.sqrt(size * max_sizes[index])
            shapes.insert(1 if min_max_aspect_ratios_order else len(shapes), (side, side))
        sizes += shapes
    centres = ((_cells(feature) + offset) * _steps(feature, image, step_w, step_h)).unsqueeze(2)
    half, extent = constant(sizes, feature.dtype) / 2, _extent(image)
    boxes = concat([(centres - half) / extent, (centres + half) / extent], -1)
    return _with_variances(op.Clip(boxes, 0, 1) if clip else boxes, variances)


@legacy_rule("density_prior_box(Input, Image) -> Boxes, Variances")
def density_prior_box(
    feature: Tensor,
    image: Tensor,
    *,
    variances: Sequence[float],
    fixed_sizes: Sequence[float] = (),
    fixed_ratios: Sequence[float] = (),
    densities: Sequence[int] = (),
    clip: bool = True,
    flatten_to_2d: bool = False,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    # For each box of a cell: its width and height, its column and row among its kind, and their number.
    table = constant(
        [
            (size * math.sqrt(ratio), size / math.sqrt(ratio), column, row, density)
            for size, density in zip(fixed_sizes, densities, strict=True)
            for ratio in fixed_ratios
            for row, column in np.ndindex(density, density)
        ],
        feature.dtype,
    )
    steps, extent, half = _steps(feature, image, step_w, step_h), _extent(image), table[:, :2] / 2
    pitch = op.Floor(steps.mean())
    shifts = op.Floor(pitch / table[:, 4:]) * (table[:, 2:4] + 0.5) - pitch / 2
    centres = ((_cells(feature) + offset) * steps).unsqueeze(2) + shifts
    boxes = concat([maximum((centres - half) / extent, 0), minimum((centres + half) / extent, 1)], -1)
    boxes = op.Clip(boxes, 0, 1) if clip else boxes
    return _with_variances(boxes.reshape(-1, 4) if flatten_to_2d else boxes, variances)


@rule("anchor_generator(Input) -> Anchors, Variances")
def anchor_generator(
    feature: Tensor,
    *,
    anchor_sizes: Sequence[float],
    aspect_ratios: Sequence[float],
    variances: Sequence[float],
    stride: Sequence[float] = (16.0, 16.0),
    offset: float = 0.5,
) -> tuple[Tensor, Tensor]:
    sizes = []
    for ratio in aspect_ratios:
        width = math.floor(math.sqrt(stride[0] * stride[1] / ratio) + 0.5)
        height = math.floor(width * ratio + 0.5)
        sizes += [(size / stride[0] * width, size / stride[1] * height) for size in anchor_sizes]
    steps, half = constant(stride, feature.dtype), (constant(sizes, feature.dtype) - 1) / 2
    centres = (_cells(feature) * steps + offset * (steps - 1)).unsqueeze(2)
    return _with_variances(concat([centres - half, centres + half], -1), variances)


def sides(boxes: Tensor, margin: float) -> Tensor:
    """Widths and heights. In pixels both ends count, which `margin` of 1 stands for."""
    return boxes[..., 2:] - boxes[..., :2] + margin


def decode(anchors: Tensor, deltas: Tensor, margin: float) -> Tensor:
    size = sides(anchors, margin)
    centre = deltas[..., :2] * size + (anchors[..., :2] + size / 2)
    half = op.Exp(deltas[..., 2:]) * size / 2
    return concat([centre - half, centre + half - margin], -1)


@rule("box_coder(PriorBox, PriorBoxVar, TargetBox) -> OutputBox")
def box_coder(
    priors: Tensor,
    variances: Tensor | None,
    targets: Tensor,
    *,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    variance: Sequence[float] = (),
) -> Tensor:
    margin = 0 if box_normalized else 1
    spread = constant(variance or [1] * 4, priors.dtype) if variances is None else variances
    if code_type == "decode_center_size":
        if axis == 1:
            priors, spread = priors.unsqueeze(1), spread.unsqueeze(-2)
        return decode(priors, targets * spread, margin)
    if code_type != "encode_center_size":
        raise InvalidModelError(f"{code_type!r} is not a way to code boxes")
    targets, size = targets.unsqueeze(1), sides(priors, margin)
    shift = ((targets[..., :2] + targets[..., 2:]) / 2 - (priors[:, :2] + size / 2)) / size
    return concat([shift, op.Log(abs(sides(targets, margin) / size))], -1) / spread


def clipped(boxes: Tensor, height_and_width: Tensor, margin: float) -> Tensor:
    limits = height_and_width[[1, 0, 1, 0]] - margin
    return maximum(where(limits < boxes, limits, boxes), 0)


@rule("box_clip(Input, ImInfo) -> Output")
def box_clip(boxes: Tensor, info: Tensor) -> Tensor:
    info = info.squeeze(0)  # the boxes of several images are told apart only by their LoD
    return clipped(boxes, op.Floor(info[:2] / info[2] + 0.5), 1)


@rule("yolo_box(X, ImgSize) -> Boxes, Scores")
def yolo_box(
    x: Tensor,
    image_size: Tensor,
    *,
    anchors: Sequence[int],
    class_num: int = 1,
    conf_thresh: float = 0.01,
    downsample_ratio: int = 32,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    count, (batch, _, height, width) = len(anchors) // 2, x.shape
    fields = (
        (x[:, count:] if iou_aware else x).reshape(batch, count, 5 + class_num, height, width).moveaxis(2, -1)
    )
    confidence = op.Sigmoid(fields[..., 4:5])
    if iou_aware:
        overlap = op.Sigmoid(x[:, :count]).unsqueeze(-1)
        confidence = confidence ** (1 - iou_aware_factor) * overlap**iou_aware_factor
    image = image_size[:, ::-1].astype(x.dtype).unsqueeze([1, 2, 3])
    shifts = op.Sigmoid(fields[..., :2]) * scale_x_y - (scale_x_y - 1) / 2
    centres = (_cells(x) + shifts) * image / _extent(x)
    priors = constant(anchors, x.dtype).reshape(count, 1, 1, 2)
    half = op.Exp(fields[..., 2:4]) * priors * image / (_extent(x) * downsample_ratio) / 2
    low, high = centres - half, centres + half
    if clip_bbox:  # NaN goes to the border
        low, high = where(low > 0, low, 0), where(high < image - 1, high, image - 1)
    boxes = concat([low, high], -1)
    scores, doubtful = confidence * op.Sigmoid(fields[..., 5:]), confidence < conf_thresh
    return where(doubtful, 0, boxes).flatten(1, 3), where(doubtful, 0, scores).flatten(1, 3)


def _image_of_each(boxes: Tensor, counts: Tensor | None) -> Tensor:
    if counts is None or counts.dims == (1,):
        return full(boxes.shape[0], 0, INT64)
    return repeat_interleave(arange(counts.shape[0]), counts)


@rule("roi_align(X, ROIs, RoisNum)")
def roi_align(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None = None,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    return op.RoiAlign(
        as_batch_of_one(x) if counts is None else x,
        boxes,
        _image_of_each(boxes, counts),
        output_height=pooled_height,
        output_width=pooled_width,
        spatial_scale=spatial_scale,
        sampling_ratio=max(sampling_ratio, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )


@rule("roi_pool(X, ROIs, RoisNum)")
def roi_pool(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None = None,
    *,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
) -> Tensor:
    rois = concat([_image_of_each(boxes, counts).astype(boxes.dtype).unsqueeze(1), boxes], 1)
    x = as_batch_of_one(x) if counts is None else x
    return op.MaxRoiPool(x, rois, pooled_shape=[pooled_height, pooled_width], spatial_scale=spatial_scale)


@legacy_rule(
    "collect_fpn_proposals(MultiLevelRois*, MultiLevelScores*, MultiLevelRoIsNum*, limit=post_nms_topN)"
    "-> FpnRois, RoisNum"
)
def collect_fpn_proposals(
    boxes: list[Tensor], scores: list[Tensor], counts: list[Tensor] | None = None, *, limit: int
) -> tuple[Tensor, Tensor]:
    """The best boxes of the whole batch, image by image."""
    every = concat(scores).flatten()
    best = op.TopK(every, vector(minimum(every.shape[0], limit)))[1]
    images = concat([_image_of_each(level, counts[i] if counts else None) for i, level in enumerate(boxes)])[
        best
    ]
    order = op.TopK(images, op.Shape(images), largest=False)[1]
    in_image = images == arange(counts[0].shape[0] if counts else 1).unsqueeze(1)
    return concat(boxes)[best[order]], in_image.sum(1).astype(INT32)


@rule("distribute_fpn_proposals(FpnRois, RoisNum) -> MultiFpnRois*, MultiLevelRoIsNum*, RestoreIndex")
def distribute_fpn_proposals(
    boxes: Tensor,
    counts: Tensor | None = None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    scale = op.Sqrt(area(boxes, int(pixel_offset))) / refer_scale
    levels = op.Floor(op.Log(scale + 1e-6) / math.log(2) + refer_level)
    levels = where(ops.isfinite(levels), clip(levels, min_level, max_level), min_level)
    members = [levels == level for level in range(min_level, max_level + 1)]
    chosen = [op.NonZero(member)[0] for member in members]
    in_image = _image_of_each(boxes, counts) == arange(1 if counts is None else counts.shape[0]).unsqueeze(1)
    positions = arange(boxes.shape[0])
    restore = op.ScatterElements(positions, concat(chosen), positions).astype(INT32).unsqueeze(1)
    return [boxes[rows] for rows in chosen], [(in_image & m).sum(1).astype(INT32) for m in members], restore


def area(boxes: Tensor, margin: float) -> Tensor:
    """A box whose corners are the wrong way round has none."""
    return where((sides(boxes, 0) < 0).any(-1), 0, sides(boxes, margin).prod(-1))
