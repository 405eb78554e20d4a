"""What OpenCV gets wrong only on some numbers, which a tiny model's traits don't tell."""

from collections.abc import Sequence

from onnxport.graph.dtypes import FLOAT64
from onnxport.graph.families import BROADCASTING
from onnxport.lowering.engine import Faults
from onnxport.runtimes.disguises import as_a_difference
from onnxport.runtimes.enclosing import ENCLOSE_CONTROL_FLOW
from onnxport.runtimes.narrow_numbers import may_sum_large_integers
from onnxport.runtimes.opencv import control
from onnxport.runtimes.packed_sequences import PACK_SEQUENCES
from onnxport.runtimes.shared_faults import (
    COMMON,
    EMPTY_TENSORS,
    LAYER_NORMS,
    SMALL_INTEGERS,
    WRAPPING,
    has_slopes_along_other_axes,
    of_one_rank,
)
from onnxport.runtimes.ties import suppressing_by_rank
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import producer, source_through

FAULTS = Faults(control.FAULTS, COMMON, EMPTY_TENSORS, LAYER_NORMS, SMALL_INTEGERS, WRAPPING)
ADAPTATIONS = [PACK_SEQUENCES, ENCLOSE_CONTROL_FLOW, KEEP_WHOLE_FLOATS]
FAULTS.of("PRelu")(has_slopes_along_other_axes)
FAULTS.of("ReduceSum")(may_sum_large_integers)


@FAULTS.of("NonMaxSuppression")
def _refuses_a_negative_threshold(node: Node) -> bool:
    threshold = node.input(4)
    return threshold is not None and threshold.known is not None and bool((threshold.known < 0).any())


@FAULTS.workarounds.decomposes("NonMaxSuppression")
def of_positive_ranks(*operands: Tensor | None, node: Node) -> Sequence[Tensor] | None:
    return suppressing_by_rank(node, operands)


@FAULTS.workarounds.decomposes("LogSoftmax")
def unrecognisable(x: Tensor, *, axis: int) -> Tensor:
    """It would fuse the usual decomposition back into its own kernel, which underflows."""
    below = x.max(axis, keepdims=True) - x
    return -(below + op.Log(op.Exp(-below).sum(axis, keepdims=True)))


@FAULTS.of("Mul")
def _is_taken_for_the_half_of_a_gelu(node: Node) -> bool:
    """It goes by the operators alone, so a gated Gelu loses its gate."""
    return any(map(_is_scaled_curve, node.dependencies))


def _is_scaled_curve(x: Tensor) -> bool:
    """Whether it is `a * (erf(b) + c)`, or the same with tanh."""
    sums = [producer(factor, "Add") for factor in product.inputs] if (product := producer(x, "Mul")) else []
    return any(producer(term, "Erf", "Tanh") for each in filter(None, sums) for term in each.inputs)


@FAULTS.around(_is_taken_for_the_half_of_a_gelu)
def of_negatives(a: Tensor, b: Tensor) -> Tensor:
    return -a * -b


@FAULTS.of("Add")
def _is_fused_as_a_residual(node: Node) -> bool:
    """Into the convolution before it, which cannot broadcast."""
    a, b = node[0], node[1]
    if a.is_constant or b.is_constant or a.dims is None or b.dims is None:
        return False
    broadcasts = [dim == 1 for dim in a.dims] != [dim == 1 for dim in b.dims]
    return broadcasts and any(producer(source_through(x, "BatchNormalization"), "Conv") for x in (a, b))


FAULTS.around(_is_fused_as_a_residual)(as_a_difference)


@FAULTS.of("Softmax")
def _is_fused_as_if_along_the_keys(node: Node) -> bool:
    is_of_scores = producer(source_through(node[0], "Add", "Div", "Mul"), "MatMul") is not None
    return is_of_scores and node[0].dims is not None and node.attrs["axis"] < node[0].rank - 1


@FAULTS.of("InstanceNormalization", "PRelu", "Resize")
def _takes_only_images(node: Node) -> bool:
    """The first two take a signal or a volume too, unless a convolution left it in blocks."""
    return node[0].known_rank in (3, 5)


@FAULTS.of("Pad")
def _has_over_five_axes(node: Node) -> bool:
    return (node[0].known_rank or 0) > 5


@FAULTS.of("MatMul")
def _needs_matrices_in_float64(node: Node) -> bool:
    return node[0].dtype == FLOAT64 and any(x.known_rank == 1 for x in node.dependencies)


@FAULTS.of(*BROADCASTING)
def _misplaces_the_axes_of_a_float64_constant(node: Node) -> bool:
    rank = node.output.known_rank or 0
    return any(x.dtype == FLOAT64 and x.is_constant and 1 < x.rank < rank for x in node.dependencies)


FAULTS.around(_misplaces_the_axes_of_a_float64_constant)(of_one_rank)
