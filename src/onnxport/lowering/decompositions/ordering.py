"""Operators that only compare, on uint64, which no other type holds."""

import numpy as np

from onnxport.graph.dtypes import INT64, UINT64
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

# Adding it flips the top bit, which maps either type onto the other and keeps the order.
_TOP_BIT = np.int64(-(2**63))


@decomposes("ArgMax", "ArgMin", "Less", "MaxPool", "ReduceMax", "ReduceMin", "TopK", "Unique")
def in_signed_order(*inputs: Tensor | None, node: Node) -> list[Tensor] | None:
    if node[0].dtype != UINT64:
        return None
    signed = [x.astype(INT64) + _TOP_BIT if x is not None and x.dtype == UINT64 else x for x in inputs]
    return [
        (new + _TOP_BIT).astype(UINT64) if old.dtype == UINT64 else new
        for new, old in zip(reapply(node, signed), node.outputs, strict=True)
    ]
