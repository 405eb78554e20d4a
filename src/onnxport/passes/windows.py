"""Merges padding, block shuffles and means into the operators that slide a window.

Pad -> Conv                                   becomes      Conv with pads
space to batch -> Conv -> batch to space      becomes      Conv with dilations
ReduceMean over the spatial axes              becomes      GlobalAveragePool
"""

import math
from collections.abc import Sequence

import numpy as np

from onnxport.graph.dims import is_static, product
from onnxport.graph.dtypes import FLOAT16, FLOAT32
from onnxport.graph.nodes import Node
from onnxport.graph.shapes import known_axes, reduced_axes
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor, op
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer

MERGE_WINDOWS = Peepholes()
FIND_DILATIONS = Peepholes()


@MERGE_WINDOWS.at("Conv", "AveragePool", "MaxPool")
def _padding(site: Site) -> Tensor | None:
    pad, attrs = producer(site[0], "Pad"), site.attrs
    if pad is None or pad.attrs["mode"] != "constant" or pad[1].known is None or pad.input(3) is not None:
        return None
    widths = pad[1].known.reshape(2, -1)
    if (
        widths[:, :2].any()
        or widths.min() < 0
        or attrs["auto_pad"].startswith("SAME")
        or attrs.get("ceil_mode")
    ):
        return None
    own = np.array(attrs.get("pads", 0))
    pads, fill = (widths[:, 2:].ravel() + own).tolist(), pad.input(2)
    is_zero = fill is None or is_all(fill, 0)
    if site.op == "Conv":
        return site.again(pad[0], pads=tuple(pads)) if is_zero else None
    if any(p >= w for p, w in zip(pads, attrs["kernel_shape"] * 2, strict=True)) or "dilations" in attrs:
        return None
    if site.op == "AveragePool":
        counts_alike = is_zero and (attrs["count_include_pad"] or not own.any())
        return site.again(pad[0], pads=tuple(pads), count_include_pad=1) if counts_alike else None
    never_wins = is_all(fill, -math.inf) or (is_zero and _is_never_negative(pad[0]))
    return site.again(pad[0], pads=tuple(pads)) if never_wins else None


def _is_never_negative(x: Tensor) -> bool:
    clip = producer(x, "Clip")
    floored = (
        clip is not None
        and len(clip.inputs) > 1
        and all(b is not None and b.known is not None and b.known >= 0 for b in clip.inputs[1:])
    )
    return floored or producer(x, "Relu", "Sigmoid") is not None


@MERGE_WINDOWS.at("Slice")
def _crop(site: Site) -> Tensor | None:
    """Cropping a convolution's result takes away padding that it need not have had."""
    conv, before, after = site.sole(0, "Conv"), site[0].dims, site.node.output.dims
    if conv is None or before is None or after is None or set(conv.attrs.get("strides", [1])) != {1}:
        return None
    axes, steps = known_axes(site.input(3), len(before)), site.input(4)
    if axes is None or site[1].known is None or not (steps is None or is_all(steps, 1)):
        return None
    pads = np.reshape(conv.attrs.get("pads", (0,) * 2 * (len(before) - 2)), (2, -1)).copy()
    for axis, start in zip(axes, site[1].known.tolist(), strict=False):
        sizes = before[axis], after[axis]
        if axis < 2 or start < 0 or not is_static(sizes):
            return None
        pads[:, axis - 2] -= start, sizes[0] - sizes[1] - start
    fits = pads.min() >= 0 and conv.attrs["auto_pad"] == "NOTSET"
    return reapply(conv, conv.inputs, pads=tuple(pads.ravel().tolist()))[0] if fits else None


@MERGE_WINDOWS.at("ReduceMean")
def _global_mean(site: Site) -> Tensor | None:
    x = site[0]
    if x.dtype not in (FLOAT16, FLOAT32) or x.dims is None or site.node[0].dims is None or x.rank < 4:
        return None
    if sorted(reduced_axes(site.node) or ()) != list(range(2, x.rank)):
        return None
    pooled = op.GlobalAveragePool(x)
    return pooled if site.attrs["keepdims"] else op.Flatten(pooled)


@MERGE_WINDOWS.at("AveragePool", "MaxPool")
def _global_window(site: Site) -> Tensor | None:
    dims, attrs = site[0].dims, site.attrs
    is_padded = any(attrs.get("pads", ())) or attrs["auto_pad"].startswith("SAME")
    if (
        dims is None
        or dims[2:] != attrs["kernel_shape"]
        or is_padded
        or site[0].dtype not in (FLOAT16, FLOAT32)
    ):
        return None
    return op.GlobalAveragePool(site[0]) if site.op == "AveragePool" else op.GlobalMaxPool(site[0])


@FIND_DILATIONS.at("Reshape")
def _dilated_conv(site: Site) -> Tensor | None:
    """TensorFlow's form, channels last, which splits the image into one smaller image for each phase."""
    chain = _chain(site[0], "Transpose Reshape Transpose Conv Transpose Reshape Transpose Reshape".split())
    if chain is None:
        return None
    weave, unbatch, to_last, conv, to_first, batch, unweave, split = chain
    x, result, count = split[0], site.node.output.dims, len(conv[1].dims or ()) - 2
    phases = split.output.dims or ()
    grid, block = phases[1:-1:2], phases[2:-1:2]
    plain = not any(conv.attrs.get("pads", ())) and conv.attrs["auto_pad"] in ("NOTSET", "VALID")
    plain &= set(conv.attrs.get("strides", ())) | set(conv.attrs.get("dilations", ())) <= {1}
    if not (plain and x.dims and result and len(phases) == 2 * count + 2 and is_static(phases[1:])):
        return None
    inner, spatial = (to_last.output.dims or ())[1:], range(1, count + 1)
    expected = [
        (x.dims[1:], (*map(product, zip(grid, block, strict=True)), phases[-1])),
        (unweave.attrs["perm"], (*(2 * i for i in spatial), 0, *(2 * i - 1 for i in spatial), 2 * count + 1)),
        ((batch.output.dims or ())[1:], (*grid, phases[-1])),
        (to_first.attrs["perm"], (0, count + 1, *spatial)),
        (to_last.attrs["perm"], (0, *(i + 1 for i in spatial), 1)),
        ((*(unbatch.output.dims or ())[:count], *(unbatch.output.dims or ())[count + 1 :]), (*block, *inner)),
        (weave.attrs["perm"], (count, *(a for i in spatial for a in (count + i, i - 1)), 2 * count + 1)),
        (result[1:], (*map(product, zip(inner, block, strict=False)), *inner[-1:])),
    ]
    if any(found != wanted for found, wanted in expected):
        return None
    (y,) = reapply(conv, [x.transpose(to_first.attrs["perm"]), *conv.inputs[1:]], dilations=block)
    return y.transpose(to_last.attrs["perm"])


def _chain(value: Tensor, ops: Sequence[str]) -> list[Node] | None:
    """The nodes that make a value, going back along first inputs, if they are of these operators."""
    nodes = []
    for name in ops:
        if (node := producer(value, name)) is None:
            return None
        nodes.append(node)
        value = node[0]
    return nodes
