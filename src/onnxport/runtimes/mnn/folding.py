"""What MNN's converter gets wrong as it fuses nodes, and as it works out values ahead of the run."""

from collections.abc import Sequence

from onnxport.graph.dtypes import is_float, is_integer
from onnxport.graph.families import REDUCTIONS, RESHAPING
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import measured_by
from onnxport.runtimes.disguises import as_a_difference, cast_to_itself, unforeseen_zero
from onnxport.runtimes.mnn.layouts import is_in_blocks
from onnxport.tensor import Tensor, builder, op, vector
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer, source_through

FAULTS = Faults()


@FAULTS.of("DequantizeLinear")
def _swaps_the_axes_of_a_kernel(node: Node) -> bool:
    return node[0].is_constant


@FAULTS.of(*REDUCTIONS)
def _misreads_these_axes(node: Node) -> bool:
    """It needs them as it converts, and takes none for all."""
    return node.input(1) is not None and (not node[1].is_constant or node[1].dims == (0,))


@FAULTS.of("Add")
def _is_taken_for_a_bias(node: Node) -> bool:
    """If it has as many elements as a convolution has channels, along whatever axis, and even past a Relu."""
    source = source_through(node[0], "Clip", "Relu", *RESHAPING)
    return producer(source, "Conv", "ConvTranspose") is not None and node[1].is_constant


FAULTS.around(_is_taken_for_a_bias)(as_a_difference)


@FAULTS.of("Tanh")
def _is_taken_for_part_of_a_gelu(node: Node) -> bool:
    """It goes by the operators alone, whatever the constants and the last factor are."""
    terms = _operands(_operands([node[0]], "Mul"), "Add")
    return any(producer(factor, "Pow") for factor in _operands(terms, "Mul"))


def _operands(values: Sequence[Tensor], name: str) -> list[Tensor]:
    """Of those values that this operator makes."""
    return [x for value in values if (node := producer(value, name)) for x in node.dependencies]


@FAULTS.around(_is_taken_for_part_of_a_gelu)
def mirrored(x: Tensor) -> Tensor:
    return -op.Tanh(-x)


def _is_nested(node: Node) -> bool:
    return isinstance(node.scope, builder.Scope) and node.scope.parent is not None


@FAULTS.of("LogSoftmax", "Softmax")
def _forgets_the_opset(node: Node) -> bool:
    """In a branch or a loop, where it then joins the axis with all that follow, as opset 11 did."""
    return _is_nested(node) and node[0].dims is not None and node.attrs["axis"] < node[0].rank - 1


@FAULTS.around(_forgets_the_opset)
def along_the_last_axis(x: Tensor, *, axis: int, node: Node) -> Tensor:
    return reapply(node, [x.swapaxes(axis, -1)], axis=-1)[0].swapaxes(axis, -1)


@FAULTS.of("Cast")
def _takes_outer_floats_for_integers(node: Node) -> bool:
    """In a branch or a loop, where it then drops a Cast to integers as needless."""
    return _is_nested(node) and is_float(node[0].dtype) and is_integer(node.output.dtype)


@FAULTS.mending(_takes_outer_floats_for_integers)
def from_declared_floats(x: Tensor, *, node: Node) -> Sequence[Tensor]:
    """Declared, since the builder would drop the first."""
    return builder.declare("Cast", [cast_to_itself(x)], node.attrs, [node.output.type])


@FAULTS.of("Conv", "ConvTranspose", "Gather", "Shape")
def _miscounts_the_axes(node: Node) -> bool:
    """In a branch or a loop it gives each outer value one axis, and infers the other ranks from that.

    An image may then pass for a signal, and a row of a matrix for a scalar.
    """
    x, maker = node[0], node[0].node
    if not _is_nested(node) or maker is None or maker.scope is not node.scope:
        return False
    return x.dims is not None and not (x.is_constant or maker.op == "Shape" or is_in_blocks(x))


@FAULTS.mending(_miscounts_the_axes)
def with_declared_axes(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor]:
    (ranked,) = builder.declare("Expand", [x, vector([1] * x.rank)], {}, [x.type])
    return reapply(node, [ranked, *rest])


@FAULTS.of("Clip", "Conv", "Div", "Gemm", "MatMul")
def _folds_a_batch_of_one(node: Node) -> bool:
    """It takes a batch for 1 if no other size is dynamic, and folds what follows from that."""
    return any(map(_follows_from_a_batch, node.dependencies[1:]))


def _follows_from_a_batch(x: Tensor) -> bool:
    measured = measured_by(x) if is_float(x.dtype) else None
    counts_of_dynamic_sizes = [sum(not isinstance(dim, int) for dim in y.dims or ()) for y in measured or ()]
    return max(counts_of_dynamic_sizes, default=0) == 1


@FAULTS.mending(_folds_a_batch_of_one)
def after_reading_data(x: Tensor, *rest: Tensor | None, node: Node) -> Tensor:
    if node.op == "Div":
        return x * op.Reciprocal(node[1])
    return reapply(node, [x, *(None if y is None else y + unforeseen_zero(x) for y in rest)])[0]
