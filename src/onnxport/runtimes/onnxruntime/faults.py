"""Nodes that onnxruntime accepts and gets wrong, or fails on in a run. Each is decomposed instead."""

from collections.abc import Iterator

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    is_float,
    is_integer,
)
from onnxport.graph.families import BROADCASTING, REDUCTIONS, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.runtimes import window_faults
from onnxport.tensor import Tensor
from onnxport.tensor.emptiness import may_be_empty, may_reduce_nothing
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import producer, source_through

FAULTS = Faults(window_faults.FAULTS)
_LONGEST_SEARCH = 256
_ANY_LAYOUT = (
    SHAPE_PRESERVING
    | BROADCASTING
    | REDUCTIONS
    | frozenset(
        "Concat DequantizeLinear LogSoftmax Pad QuantizeLinear Resize Slice Softmax Split Tile".split()
    )
)


def _are_sizes(x: Tensor) -> bool:
    if x.contents is not None and None not in x.contents:
        return True
    return producer(source_through(x, "Cast", "Gather", "Slice"), "Shape") is not None


def _may_be_large(x: Tensor) -> bool:
    """Whether integers may be past 2^53, or sum to more than an int32. Sizes and counts don't."""
    cast = producer(x, "Cast")
    are_counts = cast is not None and cast[0].dtype.itemsize <= (1 if x.dtype == INT32 else 2)
    return x.dtype in (INT32, INT64, UINT64) and not (_are_sizes(x) or are_counts)


@FAULTS.of("ReduceL1", "ReduceSum", "ReduceSumSquare")
def _sums_in_float64(node: Node) -> bool:
    """That rounds an int64, and makes an int32 saturate where it should wrap around."""
    return _may_be_large(node[0])


@FAULTS.of("Einsum")
def _sums_an_unshared_axis_in_float64(node: Node) -> bool:
    return is_integer(node[0].dtype)


@FAULTS.of("Pow", "ReduceProd")
def _multiplies_in_float64(node: Node) -> bool:
    if node.op == "Pow":
        return is_integer(node[0].dtype) and is_integer(node[1].dtype)
    return is_integer(node[0].dtype) and not _are_sizes(node[0])


@FAULTS.of("Mod", "ReduceMean")
def _divides_in_float64(node: Node) -> bool:
    return bool(node.attrs.get("fmod", True)) and node[0].dtype != INT32 and _may_be_large(node[0])


@FAULTS.of("ReduceMean")
def _mean_of_nothing_is_zero(node: Node) -> bool:
    return is_float(node[0].dtype) and may_reduce_nothing(node)


@FAULTS.of("GlobalAveragePool")
def _refuses_an_empty_image(node: Node) -> bool:
    x = node[0]
    return x.dims is not None and any(may_be_empty(x, axis) for axis in range(2, x.rank))


@FAULTS.of("GlobalMaxPool")
def _starts_from_the_lowest_finite_float(node: Node) -> bool:
    return node[0].dims is not None


@FAULTS.of("ReduceLogSumExp")
def _mishandles_minus_infinity(node: Node) -> bool:
    """Beside one, it does not shift the others, whose exponentials then underflow."""
    return is_float(node[0].dtype)


@FAULTS.of("Clip")
def _absent_bound_is_finite(node: Node) -> bool:
    return is_float(node[0].dtype) and (node.input(1) is None or node.input(2) is None)


@FAULTS.of("Clip")
def _ignores_a_bound_of_nan(node: Node) -> bool:
    bounds = [bound.known for bound in node.dependencies[1:]]
    return is_float(node[0].dtype) and any(bound is None or np.isnan(bound).any() for bound in bounds)


@FAULTS.of("Clip")
def _fails_to_fuse_with_a_relu(node: Node) -> bool:
    x = source_through(node[0], "Cast", "Transpose", *RESHAPING)
    return node[0].dtype not in (FLOAT16, FLOAT32) and producer(x, "Relu") is not None


@FAULTS.of("Range")
def _adds_up_its_steps(node: Node) -> bool:
    """So each rounding error stays in all the later elements."""
    start, delta = node[0].known, node[2].known
    are_whole = start is not None and delta is not None and start.item() % 1 == delta.item() % 1 == 0
    return is_float(node[0].dtype) and not are_whole


@FAULTS.of("LogSoftmax", "Sigmoid")
def _is_careless_in_float64(node: Node) -> bool:
    """The one loses NaN, and the other the digits of a small result."""
    return node[0].dtype == FLOAT64


@FAULTS.of("BatchNormalization", "Celu", "Gemm", "LayerNormalization", "RMSNormalization")
def _has_float32_attributes(node: Node) -> bool:
    factors = [value for value in node.attrs.values() if isinstance(value, float)]
    return node[0].dtype == FLOAT64 and any(np.float32(factor).item() != factor for factor in factors)


@FAULTS.of("GRU", "LSTM", "RNN")
def _recurrence_is_a_stub(node: Node) -> bool:
    return bool(node.attrs["layout"]) or node[0].dtype == FLOAT64


@FAULTS.of("MaxUnpool")
def _has_over_three_spatial_axes(node: Node) -> bool:
    return Window.of(node).rank > 3


@FAULTS.of("MeanVarianceNormalization")
def _divides_by_zero(node: Node) -> bool:
    return True


@FAULTS.of("Pad")
def _wraps_or_reflects_only_once(node: Node) -> bool:
    if node.attrs["mode"] not in ("wrap", "reflect") or node[0].dims is None or node.input(3) is not None:
        return False
    if node[1].known is None:
        return bool(node.attrs["mode"] == "wrap")
    pairs = zip(node[1].known.tolist(), node[0].dims * 2, strict=True)
    return any(width < 0 or (isinstance(size, int) and width >= max(size, 1)) for width, size in pairs)


@FAULTS.of("Resize")
def _cubic_is_moved_to_channels_last(node: Node) -> bool:
    """The optimiser pushes a Transpose through, and the cubic kernel then refuses to shrink."""
    return node.attrs["mode"] == "cubic" and any(_perms_before(node[0]))


@FAULTS.of("Resize")
def _linear_is_moved_to_axes_apart(node: Node) -> bool:
    """The same push can leave it to scale axes 1 and 3, for which the linear kernel refuses to load."""
    if node[0].dims is None or node.output.dims is None:
        return False
    pairs = zip(node[0].dims, node.output.dims, strict=True)
    scaled = [axis for axis, (before, after) in enumerate(pairs) if axis and before != after]
    harmful = (0, 2, 3, 1) if scaled == [2, 3] else (0, 3, 1, 2) if scaled == [1, 2] else None
    return node.attrs["mode"] == "linear" and harmful is not None and harmful in _perms_before(node[0])


def _perms_before(x: Tensor) -> Iterator[tuple[int, ...]]:
    """Of the Transposes that the optimiser could push as far as this value."""
    pending, seen = [x], {x}
    while pending and len(seen) < _LONGEST_SEARCH:
        value = pending.pop()
        if transpose := producer(value, "Transpose"):
            yield transpose.attrs.get("perm", ())
        elif node := producer(value, *_ANY_LAYOUT):
            pending += set(node.dependencies) - seen
            seen.update(node.dependencies)


@FAULTS.of("MatMul")
def _loses_a_transpose_before_a_vector(node: Node) -> bool:
    """The optimiser takes it into a FusedMatMul, whose kernel for a vector takes no notice of it."""
    is_by_a_vector = node[1].dims is not None and node[1].rank == 1
    return is_by_a_vector and node[0].dims is not None and any(True for _ in _perms_before(node[0]))


@FAULTS.of("BatchNormalization")
def _is_fused_across_a_reshape(node: Node) -> bool:
    """It goes into the MatMul's weights, though the value between them may be an output."""
    x = source_through(node[0], "Reshape", "Transpose")
    return x is not node[0] and producer(x, "MatMul") is not None


@FAULTS.of("ConvInteger")
def _takes_one_zero_point(node: Node) -> bool:
    return (zero := node.input(3)) is not None and zero.dims not in ((), (1,))


@FAULTS.of("Shrink")
def _rounds_to_float32(node: Node) -> bool:
    return node[0].dtype == FLOAT64


@FAULTS.of("ScatterND")
def _threads_race_where_indices_repeat(node: Node) -> bool:
    depth = (node[1].dims or [None])[-1]
    return node.attrs["reduction"] != "none" and node[0].dims is not None and isinstance(depth, int)


@FAULTS.of("ScatterElements")
def _cannot_reduce_16_bit_floats(node: Node) -> bool:
    return node.attrs["reduction"] != "none" and node[0].dtype in (FLOAT16, BFLOAT16)


@FAULTS.of("ReduceMax", "ReduceMin")
def _refuses_no_booleans(node: Node) -> bool:
    return node[0].dtype == BOOL and not (is_static(node[0].dims) and all(node[0].dims))
