"""Keeps MNN from its fast kernel for square convolutions, which is right to three digits.

    Conv(x, 3x3)      becomes      Conv(x, its outer columns) + Conv(x, its middle column)

That kernel is Winograd's method in tiles of 8. The two halves are not square, and have the same products.
"""

from onnxport.base.diagnostics import accepts_differences
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

FAULTS = Faults()
_SQUARES = [(width, width) for width in range(2, 8)]


@FAULTS.of("Conv")
def _is_right_to_three_digits(node: Node) -> bool:
    """On large images it is about twice as fast, so --no-strict keeps it."""
    if node[1].known_rank not in (4, 5) or accepts_differences():
        return False
    window, is_depthwise = Window.of(node), node[1].ranked_dims[1] == 1 < node.attrs["group"]
    is_dense = not (window.is_strided or window.is_dilated or is_depthwise)
    return is_dense and window.has_fixed_pads and window.kernel[-2:] in _SQUARES


@FAULTS.around(_is_right_to_three_digits)
def in_two_halves(x: Tensor, kernel: Tensor, *bias: Tensor | None, node: Node) -> Tensor:
    columns = range(int(kernel.shape[-1]))
    # Every other column seldom needs the image cropped, but MNN cannot dilate in a volume.
    first, second = (columns[::2], columns[1::2]) if kernel.rank == 4 else (columns[:-1], columns[-1:])
    return _with_columns(node, first, *bias) + _with_columns(node, second)


def _with_columns(conv: Node, columns: range, *bias: Tensor | None) -> Tensor:
    window, kernel = Window.of(conv), conv[1][..., columns.start : columns.stop : columns.step]
    # What is left out on each side comes off the padding, and then off the image.
    before = window.before[-1] - columns[0]
    after = window.after[-1] - (int(conv[1].shape[-1]) - 1 - columns[-1])
    cropped = conv[0][..., max(-before, 0) : min(after, 0) or None]
    pads = (*window.before[:-1], max(before, 0), *window.after[:-1], max(after, 0))
    dilations = (*window.dilations[:-1], columns.step if len(columns) > 1 else 1)
    geometry = {"pads": pads, "dilations": dilations, "kernel_shape": kernel.shape[2:]}
    return reapply(conv, [cropped, kernel, *bias], auto_pad="NOTSET", **geometry)[0]
