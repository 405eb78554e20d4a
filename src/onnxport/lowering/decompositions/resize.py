"""Resize as gathers and weighted sums, one axis at a time, and the grid that GridSample reads."""

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT64, is_float
from onnxport.graph.nodes import Attributes
from onnxport.lowering.decompositions.table import decomposes
from onnxport.lowering.retyping import precise
from onnxport.tensor import Tensor, arange, as_tensor, clip, op, stack, vector, where
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply


@decomposes("Resize")
def resize_every_axis(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    node: Node,
) -> Tensor | None:
    attrs = dict(node.attrs)
    if "axes" not in attrs or x.dims is None or attrs["keep_aspect_ratio_policy"] != "stretch":
        return None
    axes = [x.axis(axis) for axis in attrs.pop("axes")]

    def spread(values: Tensor, others: list[Tensor]) -> list[Tensor]:
        return [values[axes.index(a)] if a in axes else other for a, other in enumerate(others)]

    if roi is not None:
        zeros, ones = ([as_tensor(bound, roi)] * x.rank for bound in (0, 1))
        roi = stack(spread(roi[: len(axes)], zeros) + spread(roi[len(axes) :], ones))
    if scales is not None:
        scales = stack(spread(scales, [as_tensor(1.0)] * x.rank))
    if sizes is not None:
        sizes = stack(spread(sizes, list(op.Shape(x))))
    return op.Resize(x, roi, scales, sizes, **attrs)


@decomposes("Resize")
def resize_to_sizes(
    x: Tensor, roi: Tensor | None = None, scales: Tensor | None = None, *_: Tensor, node: Node
) -> Tensor | None:
    """Where the sizes imply the very same scales."""
    olds, news = x.dims, node.output.dims
    if scales is None or scales.known is None or olds is None or news is None or "axes" in node.attrs:
        return None
    for old, new, scale in zip(olds, news, scales.known, strict=True):
        ratio = np.float32(new) / np.float32(old) if isinstance(old, int) and isinstance(new, int) else None
        if scale not in (1, ratio):
            return None
    sizes = [new if isinstance(new, int) else old for old, new in zip(x.shape, news, strict=True)]
    return reapply(node, [x, roi, None, vector(sizes)], keep_aspect_ratio_policy="stretch")[0]


@decomposes("Resize")
def resize_by_gathering(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    node: Node,
) -> Tensor | None:
    attrs = node.attrs
    cropping = attrs["coordinate_transformation_mode"] == "tf_crop_and_resize"
    if (
        x.dims is None
        or cropping
        or attrs["antialias"]
        or (attrs["mode"] != "nearest" and not is_float(x.dtype))
    ):
        return None
    old_dims, axes = x.dims, [x.axis(axis) for axis in attrs.get("axes", range(x.rank))]
    # Nearest neighbours are picked by coordinates in float32, as runtimes do.
    real = FLOAT64 if x.dtype == FLOAT64 and attrs["mode"] != "nearest" else FLOAT32
    olds = op.Gather(op.Shape(x), axes).astype(real)
    if sizes is None:
        assert scales is not None
        factors, news = scales.astype(real), op.Floor(olds.astype(FLOAT32) * scales).astype(real)
    elif (policy := attrs["keep_aspect_ratio_policy"]) == "stretch":
        factors, news = sizes.astype(real) / olds, sizes.astype(real)
    else:
        ratios = sizes.astype(real) / olds
        factor = ratios.min() if policy == "not_larger" else ratios.max()
        factors, news = op.Expand(factor, [len(axes)]), op.Floor(olds * factor + 0.5)
    for index, axis in enumerate(axes):
        unchanged = node.output.dims is not None and node.output.dims[axis] == old_dims[axis]
        if not (unchanged and (sizes is not None or (factors.is_constant and factors[index] == 1))):
            source = _coordinates(
                olds[index], news[index], factors[index], attrs["coordinate_transformation_mode"]
            )
            x = _sampled(x, axis, source, attrs)
    return x


def _coordinates(old: Tensor, new: Tensor, factor: Tensor, mode: str) -> Tensor:
    """Where in the input each element of the result lies."""
    steps = arange(new.astype(INT64)).astype(old.dtype)
    if mode == "asymmetric":
        return steps / factor
    if mode == "align_corners":
        return steps * (old - 1) / op.Max(new - 1, 1)
    centred = (steps + 0.5) / factor - 0.5
    if mode == "half_pixel_symmetric":
        return centred + old / 2 * (1 - new / (factor * old))
    return centred * (new > 1).astype(old.dtype) if mode == "pytorch_half_pixel" else centred


def _sampled(x: Tensor, axis: int, source: Tensor, attrs: Attributes) -> Tensor:
    last = as_tensor(x.shape[axis] - 1).astype(source.dtype)

    def at(position: Tensor) -> Tensor:
        return op.Gather(x, clip(position, 0, last).astype(INT64), axis=axis)

    if attrs["mode"] == "nearest":
        mode = attrs["nearest_mode"]
        shifted = source + {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(mode, 0)
        return at(op.Ceil(shifted) if mode in ("ceil", "round_prefer_floor") else op.Floor(shifted))
    taps = [op.Floor(source) + offset for offset in ((0, 1) if attrs["mode"] == "linear" else (-1, 0, 1, 2))]
    distances = [abs(source - tap) for tap in taps]
    weights = [
        1 - d if attrs["mode"] == "linear" else cubic_weight(d, attrs["cubic_coeff_a"]) for d in distances
    ]
    if attrs["exclude_outside"]:
        weights = [
            where((tap < 0) | (tap > last), 0, weight) for tap, weight in zip(taps, weights, strict=True)
        ]
        weights = [weight / op.Sum(*weights) for weight in weights]
    trailing = range(1, x.rank - axis)
    first, *rest = (
        at(tap) * w.astype(x.dtype).unsqueeze(trailing) for tap, w in zip(taps, weights, strict=True)
    )
    return sum(rest, first)


def cubic_weight(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return where(distance > 1, (((distance - 5) * distance + 8) * distance - 4) * a, near)


@decomposes("AffineGrid")
def affine_grid(theta: Tensor, size: Tensor, *, align_corners: int) -> Tensor:
    """Each column of `theta` times its coordinate. ONNX's own body squeezes a batch of 1 away."""
    count = int(theta.shape[1]) if not is_static(size.dims) else len(size) - 2
    columns = precise(theta).unsqueeze(range(1, count + 1))
    grid = columns[..., count]
    for column in range(count):  # x comes first, and runs along the last axis
        steps = arange(size[-1 - column]).astype(grid.dtype)
        length = size[-1 - column].astype(grid.dtype)
        along = (2 * steps + 1) / length - 1
        if align_corners:  # a lone point is the last, as in onnxruntime
            along = 1 - 2 * (length - 1 - steps) / op.Max(length - 1, 1)
        grid = grid + columns[..., column] * along.unsqueeze(range(1, column + 2))
    return grid.astype(theta.dtype)
