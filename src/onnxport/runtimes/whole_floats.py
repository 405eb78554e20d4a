"""Keeps quantized activations as whole floats, for a runtime whose 8-bit tensors cannot be relied on.

    Q -> Reshape -> DQ      becomes      Div -> Round -> Add -> Clip -> Reshape -> Sub -> Mul

The numbers are the same. The integers are still made from the floats, and are dead unless they are outputs.
"""

import numpy as np

from onnxport.graph.dtypes import FLOAT32, INT8, INT16, UINT8
from onnxport.graph.families import RESHAPING
from onnxport.lowering.decompositions.quantization import as_arithmetic, whole_steps
from onnxport.passes.integer_kernels import is_quantized
from onnxport.runtimes.runtime import Adaptation
from onnxport.tensor import Tensor, builder
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

_CODES = (INT8, UINT8, INT16)
# These only choose among their operands' elements.
_CHOOSING = RESHAPING | frozenset(
    """Clip Concat DepthToSpace Expand Gather Max MaxPool Min Pad Slice SpaceToDepth Split Tile
    Transpose""".split()
)


def _keep_activations_as_floats(model: Model) -> Model:
    floats: dict[Tensor, Tensor] = {}

    def as_floats(x: Tensor) -> Tensor:
        return floats[x] if x in floats else x.astype(FLOAT32)

    def as_codes(x: Tensor, like: Tensor) -> Tensor:
        floats[codes := x.astype(like.dtype)] = x
        return codes

    def rewrite(node: Node, inputs: Inputs) -> list[Tensor] | None:
        x = inputs[0] if inputs and node.domain is None else None
        if x is None or x.is_constant:
            return None
        if node.op == "QuantizeLinear" and node.output.dtype in _CODES:
            return [as_codes(whole_steps(_on(node, inputs)), node.output)]
        if node.op == "DequantizeLinear" and x.dtype in _CODES:
            return [as_arithmetic(_on(node, inputs), as_floats(x))]
        if node.op == "Cast" and x in floats:
            return [floats[x].astype(node.output.dtype)] if np.can_cast(x.dtype, node.output.dtype) else None
        if node.op in _CHOOSING and all(y.dtype in _CODES for y in node.outputs):
            operands = [as_floats(y) if y is not None and y.dtype == x.dtype else y for y in inputs]
            return list(map(as_codes, reapply(node, operands), node.outputs))
        return None

    return rebuild(model, rewrite) if is_quantized(model.graph) else model


def _on(node: Node, inputs: Inputs) -> Node:
    """The node on its new inputs."""
    again = builder.declare(node.op, inputs, node.attrs, [node.output.type])[0].node
    assert again is not None
    return again


KEEP_WHOLE_FLOATS = Adaptation(_keep_activations_as_floats, "cannot be relied on with 8-bit activations")
