"""Values that no runtime's optimiser sees through. They keep it from a rewrite that it would get wrong."""

import math

from onnxport.graph.dtypes import BOOL
from onnxport.tensor import Tensor, op


def copy_of(x: Tensor) -> Tensor:
    """An Identity would be dropped."""
    return x | x if x.dtype == BOOL else op.Max(x, x)


def unforeseen_zero(x: Tensor) -> Tensor:
    """A scalar that needs an element of this float, so that what it is added to is no longer a constant."""
    return (x.flatten()[:1] > math.inf).astype(x.dtype).sum()
