"""What OpenCV gets wrong only on some numbers, which a tiny model's traits don't tell."""

from onnxport.graph.dtypes import BOOL
from onnxport.lowering.engine import Faults
from onnxport.runtimes.narrow_integers import may_sum_large_integers
from onnxport.tensor import Tensor, op
from onnxport.tensor.emptiness import may_reduce_nothing
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import source_through

FAULTS = Faults()
FAULTS.of("ReduceSum")(may_sum_large_integers)


@FAULTS.of("NonMaxSuppression")
def _refuses_a_negative_threshold(node: Node) -> bool:
    threshold = node.input(4)
    return threshold is not None and threshold.known is not None and bool((threshold.known < 0).any())


@FAULTS.of("ReduceMax", "ReduceMin")
def _fails_on_no_truths(node: Node) -> bool:
    """Which `any` and `all` often meet. A sum of them does not fail."""
    return source_through(node[0], "Cast").dtype == BOOL and may_reduce_nothing(node)


@FAULTS.workarounds.decomposes("LogSoftmax")
def unrecognisable(x: Tensor, *, axis: int) -> Tensor:
    """It would fuse the usual decomposition back into its own kernel, which underflows."""
    below = x.max(axis, keepdims=True) - x
    return -(below + op.Log(op.Exp(-below).sum(axis, keepdims=True)))
