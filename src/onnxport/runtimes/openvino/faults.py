"""What OpenVINO gets wrong only beside other nodes."""

from collections.abc import Sequence

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, is_integer
from onnxport.graph.families import BROADCASTING, REDUCTIONS, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.disguises import copy_of, of_copies
from onnxport.runtimes.enclosing import ENCLOSE_DYNAMIC_BRANCHES
from onnxport.runtimes.narrow_numbers import NARROW_FLOATS
from onnxport.runtimes.openvino import loops
from onnxport.runtimes.openvino.quantized import ADAPT_QUANTIZED
from onnxport.runtimes.openvino.ranks import with_fixed_ranks
from onnxport.runtimes.openvino.recurrence import with_inputs_apart
from onnxport.runtimes.packed_sequences import PACK_SEQUENCES
from onnxport.runtimes.plain import SCALING, layer_scaled_by
from onnxport.runtimes.quotients import KEEP_QUOTIENTS
from onnxport.runtimes.runtime import Adaptation
from onnxport.runtimes.shared_faults import COMMON, SMALL_INTEGERS, WRAPPING
from onnxport.runtimes.subgraphs import built_again
from onnxport.runtimes.ties import ORDER_TIES
from onnxport.tensor import Tensor, builder, constant, op, vector
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer, source_through

FAULTS = Faults(loops.FAULTS, COMMON, SMALL_INTEGERS, WRAPPING)
# An offset above this costs a float32 the digits that results are compared to.
_LARGE_OFFSET = 1000


@FAULTS.of("Add", "Div", "Mul", "Sub")
def _forgets_to_broadcast_a_size(node: Node) -> bool:
    """A lone size and a vector of one constant give it a scalar."""
    size, other = sorted(node.dependencies, key=lambda x: x.is_constant)
    return size.dims == () and other.dims == (1,) and follows_from_sizes(size)


@FAULTS.around(_forgets_to_broadcast_a_size)
def of_vectors(*operands: Tensor, node: Node) -> Sequence[Tensor]:
    return reapply(node, [x.reshape(1) for x in operands])


@FAULTS.of("If", "Loop", "ReduceSum", "Reshape", "Squeeze")
def _must_know_every_rank(node: Node) -> bool:
    return any(y.dims is None for y in node.outputs)


@FAULTS.of("GRU", "LSTM", "RNN")
def _may_take_lengths_for_full(node: Node) -> bool:
    """It guesses so from the nodes that compute them, and wherever sizes are dynamic."""
    return node.input(4) is not None and (node[4].node is not None or not is_static(node[0].dims))


@FAULTS.of("Conv")
def _folds_a_factor_into_the_kernel(node: Node) -> bool:
    """Even one that varies across the image, if it happens to have the kernel's size."""
    scaling = producer(node[0], "Div", "Mul")
    factors = (x.ranked_dims for x in scaling.dependencies if x.is_constant) if scaling else ()
    return any(size != 1 for dims in factors for size in dims[2 - node[0].rank :])


@FAULTS.of("Add", "Div", "Mul", "Sub")
def _reorders_a_large_offset(node: Node) -> bool:
    """It would compute (x - 1e6) / 7 as x / 7 - 1e6 / 7, whose digits cancel."""
    shifts = (producer(x, "Add", "Sub") for x in node.dependencies if x.dtype == FLOAT32)
    offsets = [x.known for shift in filter(None, shifts) for x in shift.dependencies if x.known is not None]
    is_large = any((np.abs(offset) > _LARGE_OFFSET).any() for offset in offsets)
    return is_large and any(x.is_constant for x in node.dependencies)


@FAULTS.of(*SCALING)
def _scales_the_wrong_axis_of_a_product(node: Node) -> bool:
    """It takes a PRelu's slopes for those of the columns, and has no kernel for a scale in five axes."""
    product = layer_scaled_by(node, "MatMul")
    return product is not None and (product.output.known_rank or 0) > (2 if node.op == "PRelu" else 4)


FAULTS.around(_scales_the_wrong_axis_of_a_product)(of_copies)
FAULTS.around(_folds_a_factor_into_the_kernel)(of_copies)
FAULTS.around(_reorders_a_large_offset)(of_copies)


@FAULTS.of("Conv")
def _pads_past_its_kernel(node: Node) -> bool:
    return is_static(node[1].dims) and not Window.of(node).pads_are_narrower_than_kernel


@FAULTS.of("Div")
def _rounds_a_quotient_after_a_reduction(node: Node) -> bool:
    """It fuses the two, and divides as floats."""
    source = source_through(node[0], *BROADCASTING, *SHAPE_PRESERVING, *RESHAPING)
    return is_integer(node[0].dtype) and producer(source, *REDUCTIONS) is not None


@FAULTS.around(_rounds_a_quotient_after_a_reduction)
def after_a_barrier(a: Tensor, b: Tensor) -> Tensor:
    return op.Div(op.CumSum(a[None], 0).squeeze(0), b)


@FAULTS.of("NonMaxSuppression")
def _suppresses_at_the_threshold(node: Node) -> bool:
    """An overlap must be above it."""
    return node.input(2) is not None


@FAULTS.mending(_suppresses_at_the_threshold)
def just_above_it(
    boxes: Tensor, scores: Tensor, limit: Tensor, *_: Tensor | None, node: Node
) -> Sequence[Tensor]:
    overlap, floats = constant([0.0]) if node.input(3) is None else node[3], np.finfo(np.float32)
    above = op.Max(overlap * float(1 + floats.eps), float(floats.tiny))
    return reapply(node, [boxes, scores, limit, above, node.input(4)])


@FAULTS.of("GatherElements")
def _drops_the_slice_before_it(node: Node) -> bool:
    return producer(node[0], "Slice") is not None


@FAULTS.around(_drops_the_slice_before_it)
def from_a_copy(x: Tensor, indices: Tensor, *, node: Node) -> Sequence[Tensor]:
    return reapply(node, [copy_of(x), indices])


@FAULTS.of("Resize")
def _never_excludes_the_outside(node: Node) -> bool:
    return node.attrs["mode"] == "cubic" and bool(node.attrs["exclude_outside"])


@FAULTS.of("Tile")
def _leaves_its_result_unwritten(node: Node) -> bool:
    """Where only a run can tell that most axes repeat."""
    repeats = node[1].contents or [None] * (node[0].known_rank or 0)
    return not node[1].is_constant and sum(count != 1 for count in repeats) > 2


def _is_empty_constant(x: Tensor | None) -> bool:
    """It reads one as a scalar."""
    return x is not None and x.is_constant and 0 in x.ranked_dims


@FAULTS.of("Loop")
def _starts_from_an_empty_constant(node: Node) -> bool:
    return any(map(_is_empty_constant, node.inputs))


@FAULTS.of("If")
def _gives_an_empty_constant(node: Node) -> bool:
    return any(_is_empty_constant(y) for branch in node.subgraphs for y in branch.outputs)


@FAULTS.around(_gives_an_empty_constant)
def making_it_in_the_run(_: Tensor, *, node: Node) -> list[Tensor]:
    def made(y: Tensor) -> Tensor:
        """Declared, since the builder would make it a constant again."""
        attrs = {"value": np.zeros(1, y.dtype)}
        return builder.declare("ConstantOfShape", [vector(y.shape)], attrs, [y.type])[0]

    return built_again(node, lambda y: made(y) if _is_empty_constant(y) else y)


ADAPTATIONS = [
    Adaptation(with_fixed_ranks, "needs outputs of a fixed rank"),
    PACK_SEQUENCES,
    NARROW_FLOATS,
    Adaptation(loops.with_varying_sizes_hidden, "misjudges the sizes that vary in a loop"),
    ENCLOSE_DYNAMIC_BRANCHES,
    ORDER_TIES,
    KEEP_QUOTIENTS,
    Adaptation(with_inputs_apart, "spoils an input that recurrent layers share"),
    ADAPT_QUANTIZED,
]
