"""The gradients that a GradientTape leaves of resizing and cropping."""

from collections.abc import Callable

from onnxport import ops
from onnxport.formats.tensorflow.rules import resizing
from onnxport.formats.tensorflow.rules.gradients import totals_along
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, INT64, DType
from onnxport.ops import images
from onnxport.tensor import Size, Sizes, Tensor, arange, minimum, op


def _sources(resize: Callable[..., Tensor], old: Size, new: Size, modes: dict[str, bool]) -> Tensor:
    """Where along one axis each new pixel is read, found by resizing the old pixels' positions."""
    return resize(arange(old).astype(FLOAT32).reshape(1, -1, 1, 1), [new, 1], **modes).reshape(-1)


@rule("ResizeNearestNeighborGrad")
def resize_nearest(g: Tensor, size: Sizes, **modes: bool) -> Tensor:
    for axis, old in enumerate(size, 1):
        g = totals_along(g, axis, _sources(images.resize_nearest, old, g.shape[axis], modes), old)
    return g


@rule("ResizeBilinearGrad")
def resize_bilinear(g: Tensor, x: Tensor, **modes: bool) -> Tensor:
    for axis, old in enumerate(x.assume([None] * 4).shape[1:3], 1):
        sources = _sources(images.resize_bilinear, old, g.shape[axis], modes)
        below, share = op.Floor(sources).astype(INT64), (sources % 1).unsqueeze(range(1, 4 - axis))
        above = minimum(below + 1, old - 1)
        g = totals_along(g * (1 - share), axis, below, old) + totals_along(g * share, axis, above, old)
    return g.astype(x.dtype)


def _pulled_back(forward: Callable[[Tensor], Tensor], x: Tensor, g: Tensor) -> Tensor:
    from onnxport.autodiff.reverse import pullback  # few models need it, and it is slow to import

    return pullback(lambda x: [forward(x)], [x], [g.assume([None] * 4)])[0]


@rule("ResizeBicubicGrad")
def resize_bicubic(g: Tensor, x: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    size, modes = (
        g.assume([None] * 4).shape[1:3],
        {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers},
    )
    return _pulled_back(lambda x: resizing.resize_bicubic(x, size, **modes), x.assume([None] * 4), g)


@rule("ScaleAndTranslateGrad")
def scale_and_translate(
    g: Tensor, x: Tensor, scale: Tensor, translation: Tensor, *, kernel_type: str, antialias: bool
) -> Tensor:
    def resized(x: Tensor) -> Tensor:
        size = g.assume([None] * 4).shape[1:3]
        return resizing.scale_and_translate(
            x, size, scale, translation, kernel_type=kernel_type, antialias=antialias
        )

    return _pulled_back(resized, x.assume([None] * 4), g)


def _crops(x: Tensor, boxes: Tensor, image: Tensor, like: Tensor, method: str) -> Tensor:
    size = like.assume([None] * 4).shape[1:3]
    return resizing.crop_and_resize(x, boxes, image, size, method=method, extrapolation_value=0.0)


@rule("CropAndResizeGradImage")
def crop_by_image(g: Tensor, boxes: Tensor, image: Tensor, shape: Sizes, *, T: DType, method: str) -> Tensor:
    return _pulled_back(lambda x: _crops(x, boxes, image, g, method), ops.zeros(shape), g).astype(T)
