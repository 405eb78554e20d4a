"""`Tensor`, the `op` namespace and control flow: the one way in which every graph is built."""

# `core` goes first: the other modules need `Tensor`, and its methods need them only when called.
from onnxport.tensor.core import Operand, Size, Sizes, Tensor  # isort: skip
from onnxport.tensor import op
from onnxport.tensor.control import Step, cond, loop, scan, while_loop
from onnxport.tensor.functions import (
    arange,
    broadcast_to,
    ceil_div,
    clip,
    concat,
    full,
    full_like,
    maximum,
    minimum,
    pad,
    split,
    stack,
    unstack,
    where,
)
from onnxport.tensor.literals import as_tensor, constant, parameter, vector

__all__ = [
    "Operand",
    "Size",
    "Sizes",
    "Step",
    "Tensor",
    "arange",
    "as_tensor",
    "broadcast_to",
    "ceil_div",
    "clip",
    "concat",
    "cond",
    "constant",
    "full",
    "full_like",
    "loop",
    "maximum",
    "minimum",
    "op",
    "pad",
    "parameter",
    "scan",
    "split",
    "stack",
    "unstack",
    "vector",
    "where",
    "while_loop",
]
