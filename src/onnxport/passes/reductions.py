"""Reductions in the form that the fusions look for.

ReduceSum / count                         becomes      ReduceMean
ReduceSum -> arithmetic -> Unsqueeze      becomes      ReduceSum that keeps its axes -> arithmetic
Conv with a kernel of ones / count        becomes      AveragePool
"""

import math
from collections.abc import Sequence

from onnxport.graph.dims import Dim, is_static, product
from onnxport.graph.dtypes import FLOAT32, FLOAT64
from onnxport.graph.families import BROADCASTING, REDUCTIONS, UNARY
from onnxport.graph.shapes import known_axes, reduced_axes
from onnxport.graph.window import Window
from onnxport.passes.facts import Facts
from onnxport.passes.rewriting import Rewrites, Site, made_by
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer, source_through

PLAIN_REDUCTIONS = Rewrites()
FIND_AVERAGE_POOLS = Rewrites()

_ELEMENTWISE = UNARY | BROADCASTING
_DEEPEST = 6


@PLAIN_REDUCTIONS.rewrite("ReduceSum", "Div", exact=True, only_reader=True)
def sum_as_mean(total: Node, site: Site) -> Tensor | None:
    axes, x = reduced_axes(total), total[0]
    if not axes or x.dtype not in (FLOAT32, FLOAT64) or site[1].dims != ():
        return None
    count = product(x.ranked_dims[axis] for axis in axes)
    return op.ReduceMean(x, total.input(1), **total.attrs) if count and _holds(site[1], count) else None


def _holds(number: Tensor, size: Dim) -> bool:
    cast = producer(number, "Cast")
    return is_all(number, size) if isinstance(size, int) else cast is not None and cast[0].contents == (size,)


@PLAIN_REDUCTIONS.rewrite("Unsqueeze", exact=True)
def keep_reduced_axes(site: Site) -> Tensor | None:
    axes = _added_axes(site.node)
    reductions = _reductions_behind(site.node[0], axes, _DEEPEST) if axes else None
    if not reductions or not all(
        _is_only_unsqueezed(x.output, axes, site.facts, _DEEPEST) for x in reductions
    ):
        return None
    return _with_axes_kept(site[0]) if _reductions_behind(site[0], axes, _DEEPEST) else None


def _added_axes(unsqueeze: Node) -> Sequence[int]:
    return sorted(known_axes(unsqueeze[1], unsqueeze.output.rank) or ())


def _reductions_behind(value: Tensor, axes: Sequence[int], depth: int) -> list[Node] | None:
    """Those that a value is computed from, if that is from nothing else but scalars."""
    if node := made_by(value, *REDUCTIONS):
        return [node] if not node.attrs["keepdims"] and sorted(reduced_axes(node) or ()) == axes else None
    if value.dims == () and not made_by(value, *_ELEMENTWISE):
        return []
    if not (depth and (node := made_by(value, *_ELEMENTWISE))):
        return None
    found: list[Node] = []
    for operand in node.dependencies:
        more = _reductions_behind(operand, axes, depth - 1)
        if more is None or (more and operand.rank != value.rank):
            return None
        found += more
    return found


def _is_only_unsqueezed(value: Tensor, axes: Sequence[int], facts: Facts, depth: int) -> bool:
    """Whether every reader will take the reduction that keeps its axes, so that none is computed twice."""

    def passes_it_on(user: Node | None) -> bool:
        if user is None or not made_by(user.output, "Unsqueeze", *_ELEMENTWISE):
            return False
        if user.op == "Unsqueeze":
            return _added_axes(user) == axes and bool(_reductions_behind(user[0], axes, _DEEPEST))
        return depth > 0 and _is_only_unsqueezed(user.output, axes, facts, depth - 1)

    return all(map(passes_it_on, facts.graph.users[value]))


def _with_axes_kept(value: Tensor) -> Tensor:
    if node := made_by(value, *REDUCTIONS):
        return reapply(node, node.inputs, keepdims=1)[0]
    node = made_by(value, *_ELEMENTWISE)
    return reapply(node, list(map(_with_axes_kept, node.dependencies)))[0] if node else value


@FIND_AVERAGE_POOLS.rewrite("Conv", "Div", only_reader=True)
def window_sum_as_average(conv: Node, site: Site) -> Tensor | None:
    """The divisor is the size of the window, or the sum of ones in it, which leaves the padding out."""
    window, counting = Window.of(conv), made_by(site[1], "Conv")
    if not (_sums_windows(conv) and is_static(window.kernel) and site.result_dims == site.node[0].dims):
        return None
    counts_padding = is_all(site[1], math.prod(window.kernel))
    counts_pixels = counting is not None and _counts_pixels(counting, conv)
    if window.is_dilated or not window.pads_are_narrower_than_kernel or not (counts_padding or counts_pixels):
        return None
    attrs = {**window.attributes, "kernel_shape": window.kernel, "count_include_pad": counts_padding}
    return op.call("AveragePool", conv[0], **attrs) if window.has_fixed_pads else None


def _sums_windows(conv: Node) -> bool:
    is_depthwise = conv[1].ranked_dims[:2] == (conv.attrs["group"], 1)
    return is_depthwise and conv.input(2) is None and _is_ones(conv[1])


def _counts_pixels(counting: Node, conv: Node) -> bool:
    is_alike = (
        Window.of(counting) == Window.of(conv) and counting[0].ranked_dims[2:] == conv[0].ranked_dims[2:]
    )
    return (
        is_alike and _sums_windows(counting) and _is_ones(source_through(counting[0], "Expand", "Transpose"))
    )


def _is_ones(x: Tensor) -> bool:
    return x.is_constant and bool((x.numpy() == 1).all())
