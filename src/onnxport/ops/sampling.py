"""From uniform numbers to other distributions."""

import math

from onnxport.graph.dtypes import FLOAT64
from onnxport.ops.classification import isfinite
from onnxport.tensor import Tensor, op, where


def categories(logits: Tensor, drawn: Tensor) -> Tensor:
    """The class that each number in [0, 1) picks in its row; never one whose logit is not finite."""
    is_possible = isfinite(logits)
    shares = op.Softmax(where(is_possible, logits.astype(FLOAT64), -math.inf))
    totals = op.CumSum(where(is_possible, shares, 0), 1)
    return (totals[:, None] <= (drawn * totals[:, -1:])[:, :, None]).sum(2)
