"""What tract gets wrong only beside other nodes, or only on large numbers."""

from collections.abc import Sequence

from onnxport.graph.dtypes import FLOAT32, is_integer
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.disguises import unforeseen_zero
from onnxport.runtimes.narrow_numbers import may_sum_large_integers
from onnxport.runtimes.packed_sequences import PACK_SEQUENCES
from onnxport.runtimes.quotients import KEEP_QUOTIENTS
from onnxport.runtimes.shared_faults import COMMON, NEGATIVE_POSITIONS
from onnxport.runtimes.tract import strides
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all

FAULTS = Faults(strides.FAULTS, COMMON, NEGATIVE_POSITIONS)
ADAPTATIONS = [PACK_SEQUENCES, KEEP_QUOTIENTS, KEEP_WHOLE_FLOATS]
FAULTS.of("ReduceSum")(may_sum_large_integers)


@FAULTS.of("If")
def _needs_to_choose_as_it_plans(node: Node) -> bool:
    """Even then, it takes the results of both branches to have one shape."""
    firsts, seconds = ([_fixed_sizes(y) for y in branch.outputs] for branch in node.subgraphs)
    return firsts != seconds or not follows_from_sizes(node[0])


def _fixed_sizes(x: Tensor) -> list[int | None] | None:
    return None if x.dims is None else [dim if isinstance(dim, int) else None for dim in x.dims]


@FAULTS.of("Range")
def _miscounts_sizes_in_strides(node: Node) -> bool:
    return is_integer(node.output.dtype) and not is_all(node[2], 1)


@FAULTS.of("Gemm", "MatMul")
def _loses_the_axes_of_a_lone_product(node: Node) -> bool:
    """A dense layer of one unit feeds this one. For a batch of 1, it drops both axes of that result."""
    are_matrices = node[0].known_rank == node[1].known_rank == 2 and not node.attrs.get("transA")
    return are_matrices and node[0].dtype == FLOAT32 and node[0].ranked_dims[1] == 1


@FAULTS.around(_loses_the_axes_of_a_lone_product)
def as_an_outer_product(column: Tensor, row: Tensor, bias: Tensor | None = None, *, node: Node) -> Tensor:
    y = column * row.reshape(1, -1) * float(node.attrs.get("alpha", 1))
    return y if bias is None else y + bias * float(node.attrs["beta"])


@FAULTS.of("Resize")
def _needs_sizes_as_it_plans(node: Node) -> bool:
    return not all(map(follows_from_sizes, node.dependencies[1:]))


@FAULTS.of("Squeeze", "Unsqueeze")
def _needs_constant_axes(node: Node) -> bool:
    return node.input(1) is not None and not node[1].is_constant


@FAULTS.of("Pad")
def _needs_a_scalar(node: Node) -> bool:
    return node.input(2) is not None and node[2].dims != ()


@FAULTS.around(_needs_a_scalar)
def with_a_scalar(x: Tensor, pads: Tensor, value: Tensor, *axes: Tensor, node: Node) -> Sequence[Tensor]:
    return reapply(node, [x, pads, value.reshape(()), *axes])


@FAULTS.of("NonMaxSuppression")
def _needs_vectors(node: Node) -> bool:
    return any(x.dims == () for x in node.dependencies)


@FAULTS.around(_needs_vectors)
def with_vectors(boxes: Tensor, scores: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor]:
    return reapply(node, [boxes, scores, *(None if x is None else x.reshape(1) for x in rest)])


@FAULTS.of("LSTM")
def _merges_equal_first_states(node: Node) -> bool:
    """It then keeps one state for both."""
    if node.input(5) is None or node.input(6) is None:
        return False
    hidden, cell = node[5], node[6]
    if hidden.is_constant and cell.is_constant:
        return bool((hidden.numpy() == cell.numpy()).all())
    return hidden is cell


@FAULTS.around(_merges_equal_first_states)
def with_states_apart(*operands: Tensor | None, node: Node) -> Sequence[Tensor]:
    return reapply(node, [*operands[:6], node[6] + unforeseen_zero(node[0]), *operands[7:]])
