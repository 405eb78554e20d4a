"""Gradients of the operators that move, pick or overwrite elements."""

from collections.abc import Sequence
from typing import Any

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules import images, indexing, shapes
from onnxport.formats.paddle.rules.gradients.derived import derive, forward_rule, pulled_back
from onnxport.formats.paddle.spellings import rule
from onnxport.tensor import Size, Sizes, Tensor, arange, op, pad, stack, where

derive("x g", "slice strided_slice expand tile concat stack pad pad3d roll repeat_interleave")
derive("x g", "broadcast_tensors meshgrid diag diagonal trace frame overlap_add fold unfold")
derive("x c g", "gather gather_nd index_select index_sample take_along_axis masked_select")
derive("x c g", "repeat_interleave_with_tensor_index")
derive("x c x g", "index_put")
derive("c x g", "embedding")

rule("tril_grad")(shapes.tril)
rule("triu_grad")(shapes.triu)


@rule("reshape_grad", "flatten_grad", "squeeze_grad", "unsqueeze_grad")
def reshape_gradient(x: Tensor, g: Tensor, *_axes: object) -> Tensor:
    return g.reshape(x.shape)


@rule("transpose_grad")
def transpose_gradient(g: Tensor, *, perm: Sequence[int]) -> Tensor:
    return g.transpose(sorted(range(len(perm)), key=lambda axis: g.axis(perm[axis])))


@rule("expand_as_grad", ignore=["target_shape"])
def expand_as_gradient(x: Tensor, g: Tensor) -> tuple[Tensor, ...]:
    return pulled_back(lambda x: shapes.expand_as(x, g), [x], [g])


@rule("unstack_grad")
def unstack_gradient(parts: list[Tensor], *, axis: int) -> Tensor:
    return stack(parts, axis)


@rule("crop_grad")
def crop_gradient(x: Tensor, g: Tensor, offsets: Sizes) -> Tensor:
    axes = zip(offsets or [0] * x.rank, x.shape, g.shape, strict=True)
    return pad(g, [(start, whole - part - start) for start, whole, part in axes])


@rule("pixel_shuffle_grad")
def pixel_shuffle_gradient(g: Tensor, *, upscale_factor: int, data_format: str) -> Tensor:
    return images.pixel_unshuffle(g, downscale_factor=upscale_factor, data_format=data_format)


@rule("pixel_unshuffle_grad")
def pixel_unshuffle_gradient(g: Tensor, *, downscale_factor: int, data_format: str) -> Tensor:
    return images.pixel_shuffle(g, upscale_factor=downscale_factor, data_format=data_format)


def _of_rearrangement(name: str) -> None:
    """These are linear and keep the shape, so `g` can stand for the operand that the file leaves out."""

    @rule(f"{name}_grad")
    def gradient(g: Tensor, **attrs: Any) -> tuple[Tensor, ...]:
        return pulled_back(forward_rule(name, attrs), [g], [g])


_of_rearrangement("channel_shuffle")
_of_rearrangement("temporal_shift")


@rule("scatter_grad", ignore=["overwrite"])
def scatter_gradient(index: Tensor, updates: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    """Each of several updates of one row gets its gradient, even those that another overwrote."""
    return indexing.scatter(g, index, ops.zeros_like(updates)), indexing.gather(g, index)


@rule("scatter_nd_add_grad")
def scatter_nd_add_gradient(index: Tensor, _updates: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    return g, ops.gather_nd(g, index)


@rule("index_add_grad")
def index_add_gradient(index: Tensor, _values: Tensor, g: Tensor, *, axis: int) -> tuple[Tensor, Tensor]:
    return g, op.Gather(g, index, axis=axis)


@rule("put_along_axis_grad")
def put_along_axis_gradient(
    x: Tensor, indices: Tensor, values: Tensor, _y: Tensor, g: Tensor, **attrs: Any
) -> tuple[Tensor, ...]:
    if attrs["reduce"] not in ("assign", "add"):
        raise UnsupportedError(f"the gradient of the reduction {attrs['reduce']!r} is not supported")
    put = forward_rule("put_along_axis", attrs)
    by_x, by_values = pulled_back(lambda x, values: put(x, indices, values), [x, values], [g])
    if attrs["reduce"] != "assign":
        return by_x, by_values
    serial = arange(indices.size).reshape(indices.shape)
    latest = op.ScatterElements(
        ops.zeros_like(x, serial.dtype), indices, serial, axis=attrs["axis"], reduction="max"
    )
    return by_x, where(op.GatherElements(latest, indices, axis=attrs["axis"]) == serial, by_values, 0)


@rule("set_value_grad")
def set_value_gradient(g: Tensor) -> Tensor:
    """Paddle passes it on whole, even where the number overwrote the operand."""
    return g


@rule("set_value_with_tensor_grad")
def set_value_with_tensor_gradient(
    values: Tensor, g: Tensor, *bounds: Any, release: Release, **attrs: Any
) -> tuple[Tensor, ...]:
    put = forward_rule("set_value_with_tensor", attrs | {"release": release})
    return pulled_back(lambda x, values: put(x, values, *bounds), [g, values], [g])


def _at_indices(x: Tensor, indices: Tensor, g: Tensor, axis: Size) -> Tensor:
    """The gradient of `x`, from which an operator took these positions along an axis."""
    if x.rank == 0:
        return g.reshape(())
    if g.rank < x.rank:
        indices, g = indices.unsqueeze(axis), g.unsqueeze(axis)
    return op.ScatterElements(ops.zeros_like(x), indices, g, axis=int(axis), reduction="add")


@rule(
    "topk_grad",
    "kthvalue_grad",
    "cummax_grad",
    "cummin_grad",
    ignore="k largest sorted keepdim dtype".split(),
)
def picked_gradient(x: Tensor, indices: Tensor, g: Tensor, *_count: Size, axis: int) -> Tensor:
    return _at_indices(x, indices, g, axis)


@rule("argsort_grad", ignore=["descending", "stable"])
def argsort_gradient(indices: Tensor, x: Tensor, g: Tensor, *, axis: int) -> Tensor:
    return _at_indices(x, indices, g, axis)
