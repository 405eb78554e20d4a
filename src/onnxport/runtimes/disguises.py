"""Values that no runtime's optimiser sees through. They keep it from a rewrite that it would get wrong."""

import math

from onnxport.graph.dtypes import BOOL
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node


def copy_of(x: Tensor) -> Tensor:
    """An Identity would be dropped."""
    return x | x if x.dtype == BOOL else op.Max(x, x)


def is_copy(node: Node, of: Tensor) -> bool:
    return node.op in ("Max", "Or") and all(x is of for x in node.inputs)


def unforeseen_zero(x: Tensor) -> Tensor:
    """A scalar that needs an element of this float, so that what it is added to is no longer a constant."""
    return (x.flatten()[:1] > math.inf).astype(x.dtype).sum()
