"""What MNN's converter makes wrongly of a graph, as it fuses nodes, folds them and chooses layouts."""

import math
from collections.abc import Sequence

from onnxport.graph.dtypes import FLOAT32, is_float, is_integer, to_onnx
from onnxport.graph.families import BROADCASTING, REDUCTIONS, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.shapes import reduced_axes
from onnxport.graph.window import POOLS, Window
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import measured_by
from onnxport.runtimes.shared_faults import of_one_rank
from onnxport.tensor import Tensor, builder, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer, source_through

FAULTS = Faults()
_LAYERS = POOLS | {"BatchNormalization", "Conv", "ConvTranspose", "Resize"}


@FAULTS.of("DequantizeLinear")
def _swaps_the_axes_of_a_kernel(node: Node) -> bool:
    return node[0].is_constant


@FAULTS.of(*(BROADCASTING - {"PRelu", "Where"}))
def _cannot_add_axes_to_an_image(node: Node) -> bool:
    return any(
        producer(x, "Conv", "ConvTranspose") and x.known_rank != node.output.known_rank
        for x in node.dependencies
    )


FAULTS.around(_cannot_add_axes_to_an_image)(of_one_rank)


@FAULTS.of(*REDUCTIONS)
def _misreads_these_axes(node: Node) -> bool:
    return node.input(1) is not None and (not node[1].is_constant or node[1].dims == (0,))


@FAULTS.of("ReduceMean")
def _normalises_over_axes_apart(node: Node) -> bool:
    """It fuses them as if they were neighbours."""
    axes = None if node[0].dims is None else reduced_axes(node)
    return axes is not None and max(axes, default=0) - min(axes, default=1) >= len(axes)


@FAULTS.of("Cast")
def _takes_outer_floats_for_integers(node: Node) -> bool:
    """In a branch or a loop, where it then drops a Cast to integers as needless."""
    is_nested = isinstance(node.scope, builder.Scope) and node.scope.parent is not None
    return is_nested and is_float(node[0].dtype) and is_integer(node.output.dtype)


@FAULTS.mending(_takes_outer_floats_for_integers)
def from_declared_floats(x: Tensor, *, node: Node) -> Sequence[Tensor]:
    """Declared, since the builder would drop the first."""
    (floats,) = builder.declare("Cast", [x], {**node.attrs, "to": to_onnx(x.dtype)}, [x.type])
    return builder.declare("Cast", [floats], node.attrs, [node.output.type])


@FAULTS.of("Clip", "Conv", "Div", "Gemm", "MatMul")
def _folds_a_batch_of_one(node: Node) -> bool:
    """It takes a batch for 1 if no other size is dynamic, and folds what follows from that."""
    return any(map(_follows_from_a_batch, node.dependencies[1:]))


def _follows_from_a_batch(x: Tensor) -> bool:
    measured = measured_by(x) if is_float(x.dtype) else None
    counts = [sum(not isinstance(dim, int) for dim in y.dims or ()) for y in measured or ()]
    return max(counts, default=0) == 1


@FAULTS.mending(_folds_a_batch_of_one)
def after_reading_data(x: Tensor, *rest: Tensor | None, node: Node) -> Tensor:
    if node.op == "Div":
        return x * op.Reciprocal(node[1])
    zero = (x.flatten()[:1] > math.inf).astype(x.dtype).sum()
    return reapply(node, [x, *(None if y is None else y + zero for y in rest)])[0]


@FAULTS.of("Div", "Mod")
def _divides_by_the_padding_of_channels(node: Node) -> bool:
    """Integers that were cast from a layer's result keep its layout, whose zeros end the process."""
    source = source_through(node[0], "Transpose", *BROADCASTING, *RESHAPING, *SHAPE_PRESERVING)
    return is_integer(node[0].dtype) and producer(source, *_LAYERS) is not None and node[1].dims != ()


@FAULTS.around(_divides_by_the_padding_of_channels)
def as_floats(a: Tensor, b: Tensor, *, node: Node) -> Tensor | None:
    return (a.astype(FLOAT32) / b.astype(FLOAT32)).astype(a.dtype) if node.op == "Div" else None


@FAULTS.of("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub")
def _takes_the_layout_of_a_lone_number(node: Node) -> bool:
    """If that comes first, and has axes."""
    a, b = node[0], node.dependencies[-1]
    is_lone = a.known is not None and a.known.size == 1
    return is_lone and len(node.inputs) == 2 and 0 < a.rank <= (b.known_rank or 0)


@FAULTS.around(_takes_the_layout_of_a_lone_number)
def with_a_scalar(a: Tensor, b: Tensor, *, node: Node) -> Sequence[Tensor]:
    return reapply(node, [a.reshape(()), b])


@FAULTS.of("Conv", "ConvTranspose")
def _takes_only_plain_volumes(node: Node) -> bool:
    return node[0].known_rank == 5 and (Window.of(node).is_dilated or not node[1].is_constant)


@FAULTS.of("Squeeze")
def _is_moved_past_its_readers(node: Node) -> bool:
    """Even past an output, or a node whose other operand then has an axis too few."""
    return (
        is_float(node[0].dtype)
        and (node[0].known_rank or 0) > 2
        and node.input(1) is not None
        and node[1].is_constant
    )


@FAULTS.around(_is_moved_past_its_readers)
def as_a_reshape(x: Tensor, axes: Tensor) -> Tensor:
    dropped = set(map(x.axis, axes.tolist()))
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])
