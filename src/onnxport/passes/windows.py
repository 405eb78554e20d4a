"""Merges padding, block shuffles and means into the operators that slide a window.

Pad -> Conv                                   becomes      Conv with pads
space to batch -> Conv -> batch to space      becomes      Conv with dilations
ReduceMean over the spatial axes              becomes      GlobalAveragePool
"""

import math

from onnxport.graph.dims import is_static, product
from onnxport.graph.dtypes import FLOAT16, FLOAT32
from onnxport.graph.shapes import known_axes, reduced_axes
from onnxport.graph.window import Window
from onnxport.ops.foresight import is_never_negative
from onnxport.passes.rewriting import Rewrites, Site
from onnxport.tensor import Tensor, op
from onnxport.tensor.emptiness import may_reduce_nothing
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all

MERGE_WINDOWS = Rewrites()
FIND_DILATIONS = Rewrites()


def can_be_pooled(x: Tensor) -> bool:
    """Runtimes pool floats along one to three axes."""
    return x.dtype in (FLOAT16, FLOAT32) and 3 <= x.rank <= 5


@MERGE_WINDOWS.rewrite("Pad", "Conv", exact=True)
def pad_into_conv(pad: Node, conv: Site) -> Tensor | None:
    window = _with_padding(conv.window, pad)
    if window is None or not _fills_with_zeros(pad):
        return None
    return conv.again(pad[0], **window.attributes)


@MERGE_WINDOWS.rewrite("Pad", "AveragePool", exact=True)
def pad_into_average_pool(pad: Node, pool: Site) -> Tensor | None:
    window = _with_padding(pool.window, pad)
    counts_all_padding = pool.attrs["count_include_pad"] or pool.window.is_unpadded
    if window is None or not (_suits_a_pool(window) and _fills_with_zeros(pad) and counts_all_padding):
        return None
    return pool.again(pad[0], **window.attributes, count_include_pad=1)


@MERGE_WINDOWS.rewrite("Pad", "MaxPool", exact=True)
def pad_into_max_pool(pad: Node, pool: Site) -> Tensor | None:
    window = _with_padding(pool.window, pad)
    zeros_never_win = _fills_with_zeros(pad) and is_never_negative(pad[0])
    fill_never_wins = zeros_never_win or is_all(pad.input(2), -math.inf)
    if window is None or not (_suits_a_pool(window) and fill_never_wins):
        return None
    return pool.again(pad[0], **window.attributes)


def _with_padding(window: Window, pad: Node) -> Window | None:
    """The window with a Pad's widths added to its own, if `pads` can say them."""
    lists_every_axis = pad.input(3) is None
    if pad.attrs["mode"] != "constant" or pad[1].known is None or not lists_every_axis:
        return None
    widths = pad[1].known.reshape(2, -1)
    is_spatial, crops = not widths[:, :2].any(), widths.min() < 0
    # ceil_mode drops a last window that starts in `pads`, but not one that starts in a Pad's result.
    if not is_spatial or crops or not window.has_fixed_pads or window.ceil_mode:
        return None
    return window.padded_by(*widths[:, 2:].tolist())


def _suits_a_pool(window: Window) -> bool:
    """Whether every window holds a pixel of the image."""
    return window.pads_are_narrower_than_kernel and not window.is_dilated


def _fills_with_zeros(pad: Node) -> bool:
    return pad.input(2) is None or is_all(pad[2], 0)


@MERGE_WINDOWS.rewrite("Conv", "Slice", exact=True, only_reader=True)
def crop_into_conv(conv: Node, crop: Site) -> Tensor | None:
    """Cropping a convolution's result takes away padding that it need not have had."""
    window, starts, axes = Window.of(conv), crop[1].known, known_axes(crop.input(3), crop[0].rank)
    takes_every_pixel = crop.input(4) is None or is_all(crop[4], 1)
    if axes is None or starts is None or not takes_every_pixel:
        return None
    if window.is_strided or not window.has_fixed_pads:
        return None
    before, after = [0] * window.rank, [0] * window.rank
    for axis, start in zip(axes, starts.tolist(), strict=False):
        sizes = crop[0].ranked_dims[axis], crop.result_dims[axis]
        if axis < 2 or start < 0 or not is_static(sizes) or 0 in sizes:
            return None
        before[axis - 2], after[axis - 2] = -start, start + sizes[1] - sizes[0]
    window = window.padded_by(before, after)
    crops_only_padding = min(window.pads) >= 0
    return reapply(conv, conv.inputs, **window.attributes)[0] if crops_only_padding else None


@MERGE_WINDOWS.rewrite("ReduceMean", exact=True)
def mean_as_global_pool(mean: Site) -> Tensor | None:
    x, axes = mean[0], reduced_axes(mean.node)
    is_over_image = x.rank > 3 and axes is not None and sorted(axes) == list(range(2, x.rank))
    # The mean of no pixels is NaN, where a pool fails.
    if not (is_over_image and can_be_pooled(x) and not may_reduce_nothing(mean.node)):
        return None
    pooled = op.GlobalAveragePool(x)
    return pooled if mean.attrs["keepdims"] else op.Flatten(pooled)


@MERGE_WINDOWS.rewrite("AveragePool|MaxPool", exact=True)
def whole_window_as_global_pool(pool: Site) -> Tensor | None:
    x, window = pool[0], pool.window
    covers_image = x.ranked_dims[2:] == window.kernel and window.is_unpadded and not window.is_dilated
    if not (covers_image and can_be_pooled(x)):
        return None
    return op.GlobalAveragePool(x) if pool.op == "AveragePool" else op.GlobalMaxPool(x)


@FIND_DILATIONS.rewrite(
    *"Reshape Transpose Reshape Transpose Conv Transpose Reshape Transpose Reshape".split(), exact=True
)
def phases_as_dilation(
    split: Node,
    unweave: Node,
    batch: Node,
    to_first: Node,
    conv: Node,
    to_last: Node,
    unbatch: Node,
    weave: Node,
    merge: Site,
) -> Tensor | None:
    """TensorFlow's form, channels last, which splits the image into one smaller image for each phase."""
    x, window, phases = split[0], Window.of(conv), split.output.ranked_dims
    is_plain = window.is_unpadded and not (window.is_strided or window.is_dilated)
    if not (is_plain and len(phases) == 2 * window.rank + 2 and is_static(phases[1:])):
        return None
    count, spatial = window.rank, range(1, window.rank + 1)
    grid, block, channels = phases[1:-1:2], phases[2:-1:2], phases[-1]
    convolved, unbatched = to_last.output.ranked_dims[1:], unbatch.output.ranked_dims
    is_space_to_batch = (
        x.ranked_dims[1:] == (*map(product, zip(grid, block, strict=True)), channels)
        and unweave.attrs["perm"]
        == (*(2 * i for i in spatial), 0, *(2 * i - 1 for i in spatial), 2 * count + 1)
        and batch.output.ranked_dims[1:] == (*grid, channels)
    )
    is_channels_last = to_first.attrs["perm"] == (0, count + 1, *spatial)
    is_channels_last &= to_last.attrs["perm"] == (0, *(i + 1 for i in spatial), 1)
    is_batch_to_space = (
        (unbatched[:count], unbatched[count + 1 :]) == (block, convolved)
        and weave.attrs["perm"] == (count, *(a for i in spatial for a in (count + i, i - 1)), 2 * count + 1)
        and merge.result_dims[1:] == (*map(product, zip(convolved, block, strict=False)), convolved[-1])
    )
    if not (is_space_to_batch and is_channels_last and is_batch_to_space):
        return None
    (y,) = reapply(conv, [x.transpose(to_first.attrs["perm"]), *conv.inputs[1:]], dilations=block)
    return y.transpose(to_last.attrs["perm"])
