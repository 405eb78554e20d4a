"""What MNN gets wrong only beside other nodes, and the ways round its gaps that suit it alone."""

import numpy as np

from onnxport.graph.dtypes import INT32, UINT8, is_float
from onnxport.graph.shapes import known_axes
from onnxport.graph.types import TensorType
from onnxport.lowering.engine import Faults
from onnxport.tensor import Tensor, builder, op
from onnxport.tensor.nodes import Node

FAULTS = Faults()
_instead_of = FAULTS.workarounds.decomposes


@FAULTS.of("DequantizeLinear")
def _swaps_the_axes_of_a_kernel(node: Node) -> bool:
    return node[0].is_constant


@FAULTS.of("Split")
def _crashes_on_an_empty_part(node: Node) -> bool:
    return any(y.dims is not None and 0 in y.dims for y in node.outputs)


@FAULTS.of("Where")
def _broadcasts_by_arithmetic(node: Node) -> bool:
    """So that a NaN in one operand spreads to the others."""
    return node.output.dims is not None and any(x.dims != node.output.dims for x in node.dependencies)


@_instead_of("Where")
def of_one_shape(*operands: Tensor, node: Node) -> Tensor | None:
    if not _broadcasts_by_arithmetic(node):
        return None
    whole = next((x for x in operands if x.dims == node.output.dims), None)
    if whole is None:
        whole = op.Expand(op.Expand(operands[0], op.Shape(operands[1])), op.Shape(operands[2]))
    shape = op.Shape(whole)

    def spread(x: Tensor) -> Tensor:
        """Declared, since inference cannot tell that the result has the very same sizes."""
        return builder.declare("Expand", [x, shape], {}, [TensorType(x.dtype, whole.dims)])[0]

    return op.Where(*(x if x.dims == whole.dims else spread(x) for x in operands))


@_instead_of("Cast")
def by_looking_up(x: Tensor, *, node: Node) -> Tensor | None:
    return (
        op.Gather(np.arange(256, dtype=UINT8), x.astype(INT32) % 256) if node.output.dtype == UINT8 else None
    )


@FAULTS.of("Equal")
def _finds_nan_equal(node: Node) -> bool:
    return is_float(node[0].dtype)


@FAULTS.of("Slice")
def _wraps_a_start_before_the_first(node: Node) -> bool:
    starts, dims = node[1].known, node[0].dims
    axes = None if dims is None else known_axes(node.input(3), len(dims))
    if starts is None or dims is None or axes is None:
        return False
    sizes = [size if isinstance(size := dims[axis], int) else 1 for axis in axes]
    return any(start < -size for start, size in zip(starts, sizes, strict=False))


@FAULTS.of("Pad")
def _cannot_crop_an_image(node: Node) -> bool:
    return node[0].known_rank == 4 and (node[1].known is None or bool((node[1].known < 0).any()))


@FAULTS.of("Slice")
def _cannot_always_go_backwards(node: Node) -> bool:
    steps = node.input(4)
    return steps is not None and (steps.known is None or bool((steps.known < 0).any()))


@FAULTS.of("Loop")
def _is_unsteady_in_stacking(node: Node) -> bool:
    """A model with such loops, whose turns only a run can count, was right in most runs and wrong in one."""
    trips, is_stacking = node.input(0), len(node.outputs) > len(node.inputs) - 2
    return is_stacking and (trips is None or not trips.is_constant)
