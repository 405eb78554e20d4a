"""What MNN's kernels get wrong in ways that no trait tells, and the ways round that suit it alone."""

from onnxport.graph.dims import Dims, is_static
from onnxport.graph.dtypes import FLOAT32, UINT8, is_float
from onnxport.graph.types import TensorType
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.runtimes.mnn import folding, layouts, winograd
from onnxport.runtimes.narrow_numbers import NARROW_FLOATS
from onnxport.runtimes.packed_sequences import PACK_SEQUENCES
from onnxport.runtimes.quotients import KEEP_QUOTIENTS
from onnxport.runtimes.shared_faults import (
    COMMON,
    EMPTY_TENSORS,
    LAYER_NORMS,
    NEGATIVE_POSITIONS,
    SMALL_INTEGERS,
    WRAPPING,
    by_looking_up,
    has_slopes_along_other_axes,
)
from onnxport.runtimes.ties import ORDER_TIES, RANK_SCORES
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor, builder, concat, full, op, vector
from onnxport.tensor.nodes import Node

_OWN = (folding.FAULTS, layouts.FAULTS, winograd.FAULTS)
FAULTS = Faults(*_OWN, COMMON, EMPTY_TENSORS, LAYER_NORMS, NEGATIVE_POSITIONS, SMALL_INTEGERS, WRAPPING)
ADAPTATIONS = [PACK_SEQUENCES, NARROW_FLOATS, ORDER_TIES, RANK_SCORES, KEEP_QUOTIENTS, KEEP_WHOLE_FLOATS]
FAULTS.of("PRelu")(has_slopes_along_other_axes)


@FAULTS.of("Split")
def _crashes_on_an_empty_part(node: Node) -> bool:
    return any(y.dims is not None and 0 in y.dims for y in node.outputs)


@FAULTS.of("Where")
def _broadcasts_by_arithmetic(node: Node) -> bool:
    """So that a NaN in one operand spreads to the others."""
    return node.output.dims is not None and any(x.dims != node.output.dims for x in node.dependencies)


@FAULTS.around(_broadcasts_by_arithmetic)
def of_one_shape(*operands: Tensor, node: Node) -> Tensor:
    whole = next((x for x in operands if x.dims == node.output.dims), None)
    if whole is None:
        whole = op.Expand(op.Expand(operands[0], op.Shape(operands[1])), op.Shape(operands[2]))
    shape = op.Shape(whole)
    return op.Where(*(_spread(x, shape, whole.dims) for x in operands))


def _spread(x: Tensor, shape: Tensor, dims: Dims | None) -> Tensor:
    """Declared, since inference cannot tell that the result has the very same sizes."""
    return x if x.dims == dims else builder.declare("Expand", [x, shape], {}, [TensorType(x.dtype, dims)])[0]


@FAULTS.of("MatMul")
def _keeps_the_batches_of_an_earlier_run(node: Node) -> bool:
    """Where it has to repeat a stack of matrices."""
    a, b = (x.dims[:-2] if x.dims else () for x in node.dependencies)
    return bool(a and b) and a != b and not is_static(a + b)


@FAULTS.around(_keeps_the_batches_of_an_earlier_run)
def of_equal_batches(a: Tensor, b: Tensor, *, node: Node) -> Tensor:
    batch = node.output.ranked_dims[:-2]
    sizes = op.Shape(op.Expand(full(a.shape[:-2], 0), vector(b.shape[:-2])))
    a, b = (_spread(x, concat([sizes, [1, 1]]), batch + x.ranked_dims[-2:]) for x in (a, b))
    return a @ b


@FAULTS.of("Pow")
def _needs_an_exponent_of_the_same_type(node: Node) -> bool:
    return node[0].dtype != node[1].dtype


@FAULTS.around(_needs_an_exponent_of_the_same_type)
def to_a_float_power(base: Tensor, exponent: Tensor) -> Tensor | None:
    return op.Pow(base, exponent.astype(base.dtype)) if base.dtype == FLOAT32 else None


@FAULTS.workarounds.decomposes("Cast")
def to_bytes(x: Tensor, *, node: Node) -> Tensor | None:
    """Its own Cast cannot make them."""
    return by_looking_up(x, node=node) if node.output.dtype == UINT8 else None


@FAULTS.of("Equal")
def _finds_nan_equal(node: Node) -> bool:
    return is_float(node[0].dtype)


@FAULTS.of("Pad")
def _cannot_crop(node: Node) -> bool:
    return node[1].known is None or bool((node[1].known < 0).any())


@FAULTS.of("Pad")
def _pads_a_volume_with_zeros(node: Node) -> bool:
    """Whatever the value that it is given."""
    return node.input(2) is not None and (node[0].known_rank or 0) > 4


@FAULTS.of("Pad")
def _misses_the_corners_beside_a_batch(node: Node) -> bool:
    """Of an image, where it pads the batch and another axis with anything but zeros."""
    has_zeros = node.attrs["mode"] == "constant" and node.input(2) is None
    return node[0].known_rank == 4 and layouts.pads_the_batch(node) and not has_zeros


@FAULTS.of("Slice")
def _cannot_always_go_backwards(node: Node) -> bool:
    steps = node.input(4)
    return steps is not None and (steps.known is None or bool((steps.known < 0).any()))


@FAULTS.of("Conv")
def _takes_only_plain_volumes(node: Node) -> bool:
    if node[0].known_rank != 5:
        return False
    return Window.of(node).is_dilated or node.attrs["group"] > 1 or not node[1].is_constant


@FAULTS.of("ConvTranspose")
def _cannot_spread_a_volume(node: Node) -> bool:
    """It drops the bias, and mixes up a batch."""
    return node[0].known_rank == 5


@FAULTS.of("Resize")
def _resizes_only_images(node: Node) -> bool:
    return node[0].known_rank != 4


@FAULTS.of("LSTM")
def _overruns_a_lone_first_step(node: Node) -> bool:
    """Without a state it computes the first step apart, and then goes on to a second."""
    starts_afresh = node.input(5) is None or node[5].is_constant
    return starts_afresh and node[0].dims is not None and node[0].dims[0] == 1
