"""Windows and sizes on which onnxruntime, the other runtimes and ONNX's checker disagree. None gets them."""

import numpy as np

from onnxport.graph.dims import Symbol, fresh_dims, is_static
from onnxport.graph.window import POOLS, Window
from onnxport.lowering.engine import Faults
from onnxport.tensor.nodes import Node

FAULTS = Faults()


@FAULTS.of(*POOLS)
def _pads_reach_past_the_window(node: Node) -> bool:
    return not Window.of(node).pads_are_narrower_than_kernel


@FAULTS.of(*POOLS, "Conv", "ConvInteger")
def _has_no_same_padding_with_dilation(node: Node) -> bool:
    return node.output.dims is not None and (window := Window.of(node)).is_dilated and bool(window.same)


@FAULTS.of(*POOLS)
def _same_padding_may_be_negative(node: Node) -> bool:
    """Where the stride passes the window, onnxruntime refuses to run or shifts the windows."""
    window = Window.of(node)
    pairs = zip(window.strides, _growths(window), strict=True)
    return bool(window.same) and any(stride + growth > 0 for stride, growth in pairs)


@FAULTS.of(*POOLS)
def _disagrees_with_onnx_on_the_windows(node: Node) -> bool:
    """onnxruntime keeps a lone window that overhangs, and drops a last one that starts in the padding.

    The specification does the opposite, in the second case before opset 22.
    """
    window, sizes, counts = Window.of(node), node[0].dims, node.output.dims
    if sizes is None or counts is None or window.same:
        return bool(window.same) and window.ceil_mode
    for size, count, growth, stride in zip(
        sizes[2:], counts[2:], _growths(window), window.strides, strict=True
    ):
        if isinstance(size, int):
            steps = -(-(size + growth) // stride) if window.ceil_mode else (size + growth) // stride
            if count != max(steps + 1, 0):
                return True
    return False


@FAULTS.of("AveragePool")
def _counts_what_a_lone_window_overhangs(node: Node) -> bool:
    """Before opset 19, if the padded image turns out to be smaller than the window."""
    window = Window.of(node)
    if not node.attrs["count_include_pad"] or window.ceil_mode or window.same:
        return False
    sizes = fresh_dims(window.rank) if node[0].dims is None else node[0].dims[2:]
    axes = zip(sizes, _growths(window), window.strides, strict=True)
    return any(isinstance(size, Symbol) and growth < -1 and stride > 1 for size, growth, stride in axes)


def _growths(pool: Window) -> list[int]:
    """For each axis, its padding less the window's extent."""
    extents = pool.extents
    assert is_static(extents)
    return [
        before + after - extent
        for before, after, extent in zip(pool.before, pool.after, extents, strict=True)
    ]


@FAULTS.of("Resize")
def _disagrees_with_onnx_on_the_size(node: Node) -> bool:
    """Runtimes scale in float32, and the checker in float64: 10 times 0.7 is 7 to them, and 6 to it."""
    dims, scales = node[0].dims, node.input(2)
    if dims is None or scales is None or scales.known is None or node.input(3) is not None:
        return False
    sizes = [dims[axis] for axis in node.attrs.get("axes", range(len(dims)))]
    fixed = [(size, scale) for size, scale in zip(sizes, scales.known, strict=True) if isinstance(size, int)]
    return any(int(np.float32(size) * scale) != int(size * float(scale)) for size, scale in fixed)
