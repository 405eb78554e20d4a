"""The operations of keras.ops.image that sample an image at new places."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

from onnxport import ops
from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.rules.images import in_channels_last
from onnxport.formats.keras.rules.maths import floating, tensor_of
from onnxport.formats.keras.rules.pictures import gaussian_blur
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import FLOAT32, INT64, DType, is_float
from onnxport.tensor import (
    Operand,
    Size,
    Sizes,
    Tensor,
    arange,
    as_tensor,
    clip,
    maximum,
    op,
    stack,
    unstack,
    vector,
    where,
)

_LEAST_TOTAL_WEIGHT = 1000 * 2.0**-23


@rule("ops.AffineTransform")
def affine_transform(
    x: Tensor,
    transform: Operand,
    *,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    def project(batch: Tensor) -> Tensor:
        operands = (
            as_tensor(transform).astype(FLOAT32).reshape(-1, 8),
            op.Shape(batch)[1:3],
            float(fill_value),
        )
        settings = {"interpolation": interpolation.upper(), "fill_mode": fill_mode.upper()}
        result: Tensor = tensorflow_op("ImageProjectiveTransformV3", batch, *operands, **settings)
        return result

    return in_channels_last(project, x, data_format)


@rule("ops.PerspectiveTransform")
def perspective_transform(
    x: Tensor,
    start_points: Operand,
    end_points: Operand,
    *,
    interpolation: str = "bilinear",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """Each of four corners gives two equations for the eight factors that take its end to its start."""
    starts, ends = (
        as_tensor(points).astype(FLOAT32).reshape(-1, 4, 2) for points in (start_points, end_points)
    )
    (a, b), (u, v) = unstack(starts, -1), unstack(ends, -1)
    zero, one = ops.zeros_like(u), ops.ones_like(u)
    rows = [[u, v, one, zero, zero, zero, -a * u, -a * v], [zero, zero, zero, u, v, one, -b * u, -b * v]]
    equations = stack([stack(row, -1) for row in rows], 2).reshape(-1, 8, 8)
    factors = ops.solve(equations, starts.reshape(-1, 8, 1))
    return affine_transform(
        x, factors, interpolation=interpolation, fill_value=fill_value, data_format=data_format
    )


def _mirrored(index: Tensor, size: Size) -> Tensor:
    return abs((index + size - 1) % maximum(2 * (size - 1), 1) - (size - 1))


_BROUGHT_INSIDE: dict[str, Callable[[Tensor, Size], Tensor]] = {
    "constant": lambda index, size: clip(index, 0, size - 1),
    "nearest": lambda index, size: clip(index, 0, size - 1),
    "mirror": _mirrored,
    "reflect": lambda index, size: (_mirrored(2 * index + 1, 2 * size + 1) - 1) // 2,
    "wrap": operator.mod,
}


@rule("ops.MapCoordinates")
def map_coordinates(
    x: Tensor, coordinates: Operand, *, order: int, fill_mode: str = "constant", fill_value: float = 0.0
) -> Tensor:
    places = unstack(floating(tensor_of(coordinates)), 0, x.rank)
    return _sampled(x, places, order, fill_mode, fill_value)


def _sampled(
    x: Tensor, places: Sequence[Tensor], order: int, fill_mode: str, fill_value: float, is_batch: bool = False
) -> Tensor:
    """`places` has a coordinate for each axis, or in a batch of images for the height and the width."""
    if order not in (0, 1) or fill_mode not in _BROUGHT_INSIDE:
        raise UnsupportedError(f"there is no sampling of order {order} with the fill mode {fill_mode!r}")

    def neighbours(place: Tensor) -> list[tuple[Tensor, Tensor]]:
        below = op.Floor(place) if order else op.Round(place)
        share = place - below if order else as_tensor(0, place)
        return [(below.astype(INT64), 1 - share), (below.astype(INT64) + 1, share)][: order + 1]

    def weighted(corner: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        given = [index for index, _ in corner]
        inside = list(map(_BROUGHT_INSIDE[fill_mode], given, x.shape[is_batch:]))
        weight = functools.reduce(operator.mul, (weight for _, weight in corner))
        value = op.GatherND(x, stack(inside, -1), batch_dims=int(is_batch))
        value = value.moveaxis(-1, 0) if is_batch else value  # so that the channels broadcast
        if fill_mode == "constant":
            is_inside = functools.reduce(operator.and_, map(operator.eq, given, inside))
            value = where(is_inside, value, as_tensor(fill_value).astype(x.dtype))
        return as_tensor(weight * value.astype(weight.dtype))

    y = functools.reduce(operator.add, map(weighted, itertools.product(*map(neighbours, places))))
    y = y.moveaxis(0, -1) if is_batch else y
    return (y if is_float(x.dtype) else op.Round(y)).astype(x.dtype)


@rule("ops.ElasticTransform")
def elastic_transform(
    x: Tensor,
    *,
    alpha: float,
    sigma: float,
    interpolation: str,
    fill_mode: str,
    fill_value: float,
    seed: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Blurred noise moves each pixel. TensorFlow draws it twice from one seed, so the move is diagonal."""

    def distort(images: Tensor) -> Tensor:
        _, height, width, _ = images.shape
        noise = _normal(images.shape[:3], images.dtype, seed).unsqueeze(-1) * sigma
        blurred = gaussian_blur(noise, kernel_size=[6 * int(sigma) + 1] * 2, sigma=[sigma] * 2)
        move = alpha * blurred.squeeze(-1)
        rows, columns = (arange(size).astype(images.dtype) for size in (height, width))
        places = [rows.unsqueeze(1) + move, columns + move]
        order = int(interpolation == "bilinear")
        return _sampled(images, places, order, fill_mode, fill_value, is_batch=True)

    return in_channels_last(distort, x, data_format)


def _normal(shape: Sizes, dtype: DType, seed: int | None) -> Tensor:
    if seed is None:
        notify("elastic_transform without a seed is random, with Keras' distribution but not its numbers")
        return ops.random_normal(shape, dtype)
    key = as_tensor([seed, 0])
    noise: Tensor = tensorflow_op("StatelessRandomNormal", vector(shape), key, dtype=dtype)
    return noise


@rule("ops.ScaleAndTranslate")
def scale_and_translate(
    x: Tensor,
    output_shape: Sequence[int],
    scale: Operand,
    translation: Operand,
    *,
    spatial_dims: Sequence[int],
    method: str,
    antialias: bool = True,
) -> Tensor:
    """By a product with a whole matrix as in Keras, so that a NaN spreads along its axes."""
    from onnxport.formats.tensorflow.rules.resizing import KERNELS

    _, kernel = KERNELS.get("keyscubic" if "cubic" in method else method, KERNELS["triangle"])
    y, steps, shifts = floating(x), 1 / floating(tensor_of(scale)), floating(tensor_of(translation))
    for k, axis in enumerate(spatial_dims):
        old, new = (arange(size).astype(steps.dtype) for size in (x.shape[axis], output_shape[axis]))
        centres = (new + 0.5) * steps[k] - shifts[k] * steps[k] - 0.5
        distances = abs(centres - old.unsqueeze(1)) / (maximum(steps[k], 1) if antialias else 1)
        weights = kernel(distances)
        totals = weights.sum(0)
        is_seen = (abs(totals) > _LEAST_TOTAL_WEIGHT) & (centres >= -0.5) & (centres <= old[-1] + 0.5)
        y = (y.moveaxis(axis, -1) @ where(is_seen, weights / totals, 0).astype(y.dtype)).moveaxis(-1, axis)
    if is_float(x.dtype):
        return y
    return clip(op.Round(y), x.min().astype(y.dtype), x.max().astype(y.dtype)).astype(x.dtype)
