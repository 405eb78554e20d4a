"""Restores the dilated convolutions that TensorFlow spells with two rearrangements.

BatchToSpaceND(Conv(SpaceToBatchND(x, b, paddings)), b, crops)
becomes    Conv(Pad(x, paddings - crops), dilations=b)
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxport.formats.tensorflow.nodes import Node, constant_value, producers

_CONVOLUTIONS = {"Conv2D": 2, "DepthwiseConv2dNative": 2, "Conv3D": 3}


def with_dilations(nodes: Sequence[Node]) -> Sequence[Node]:
    if not any(node.op == "BatchToSpaceND" for node in nodes):
        return nodes
    index = producers(nodes)
    return [
        new for node in nodes for new in (node.op == "BatchToSpaceND" and _dilated(node, index)) or [node]
    ]


def _dilated(end: Node, index: Mapping[str, Node]) -> list[Node] | None:
    chain = [end]
    while (
        len(chain) < 5 and chain[0].op != "SpaceToBatchND" and chain[0].inputs and chain[0].inputs[0] in index
    ):
        chain.insert(0, index[chain[0].inputs[0]])
    start, *middle = chain[:-1] or chain
    if start.op != "SpaceToBatchND" or len(start.inputs) != 3 or len(end.inputs) != 3:
        return None
    block, other_block = (constant_value(node.inputs[1], index) for node in (start, end))
    if block is None or other_block is None or not np.array_equal(block, other_block):
        return None
    rates = block.ravel().tolist()
    if _is_one_dimensional(middle, index):
        rates, convolution = [1, *rates], middle[1]
    elif len(middle) == 1:
        convolution = middle[0]
    else:
        return None
    if not _is_plain(convolution) or _CONVOLUTIONS[convolution.op] != len(rates):
        return None

    def step(op: str, role: str, *inputs: str) -> Node:
        return Node(op, f"{end.name}/{role}", inputs, [f"{end.name}/{role}:0"], {})

    margins = step("Sub", "margins", start.inputs[2], end.inputs[2])
    steps = [margins, step("_PadSpatialAxes", "padded", start.inputs[0], *margins.outputs)]
    for node in middle:
        attrs = {name: value for name, value in node.attrs.items() if name != "_output_shapes"}
        attrs |= {"dilations": (1, *rates, 1)} if node is convolution else {}
        inputs = [*steps[-1].outputs, *node.inputs[1:]]
        steps.append(Node(node.op, node.name, inputs, [f"{end.name}/{node.op}:0"], attrs))
    return [*steps, replace(end, op="Identity", inputs=steps[-1].outputs, attrs={})]


def _is_one_dimensional(middle: Sequence[Node], index: Mapping[str, Node]) -> bool:
    """A convolution over one axis is one over two, with a height of 1."""
    if [node.op for node in middle[::2]] != ["ExpandDims", "Squeeze"]:
        return False
    added = constant_value(middle[0].inputs[-1], index)
    return (
        added is not None
        and added.tolist() in (1, -3)
        and middle[2].attrs.get("squeeze_dims") in ((1,), (-3,))
    )


def _is_plain(node: Node) -> bool:
    attrs = node.attrs
    is_dense = {*attrs.get("strides", ()), *attrs.get("dilations", ())} == {1}
    is_channels_last = attrs.get("data_format", "NHWC") in ("NHWC", "NDHWC")
    return node.op in _CONVOLUTIONS and attrs.get("padding") == "VALID" and is_dense and is_channels_last
