"""What OpenCV gets wrong only on some numbers, which a tiny model's traits don't tell."""

from onnxport.lowering.engine import Faults
from onnxport.runtimes.narrow_integers import may_sum_large_integers
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node

FAULTS = Faults()
FAULTS.of("ReduceSum")(may_sum_large_integers)


@FAULTS.of("NonMaxSuppression")
def _refuses_a_negative_threshold(node: Node) -> bool:
    threshold = node.input(4)
    return threshold is not None and threshold.known is not None and bool((threshold.known < 0).any())


@FAULTS.workarounds.decomposes("LogSoftmax")
def unrecognisable(x: Tensor, *, axis: int) -> Tensor:
    """It would fuse the usual decomposition back into its own kernel, which underflows."""
    below = x.max(axis, keepdims=True) - x
    return -(below + op.Log(op.Exp(-below).sum(axis, keepdims=True)))


@FAULTS.of("IsInf", "IsNaN")
def _skips_a_computed_scalar(node: Node) -> bool:
    return node[0].dims == ()
