"""The faults that several runtimes share. A runtime lists those that it has, as `FAULTS = Faults(...)`."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, highest, is_integer, lowest
from onnxport.graph.families import BROADCASTING, REDUCTIONS
from onnxport.graph.shapes import known_axes, reduced_axes
from onnxport.graph.window import POOLS, Window
from onnxport.lowering.decompositions.indexing import from_front
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import is_sized_by_data
from onnxport.runtimes import plain, window_faults
from onnxport.runtimes.disguises import as_a_difference
from onnxport.runtimes.subgraphs import turns_by_data
from onnxport.tensor import Tensor, full_like, maximum, op, pad, vector
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer, source_through

# Every runtime but onnxruntime is spared these.
COMMON = Faults(window_faults.FAULTS, plain.FAULTS)
WRAPPING = Faults()
SMALL_INTEGERS = Faults()
NEGATIVE_POSITIONS = Faults()
EMPTY_TENSORS = Faults()
LAYER_NORMS = Faults()
_SMALL = (INT8, UINT8, INT16, UINT16)


@COMMON.of(*POOLS)
def _may_add_a_window_in_the_padding(node: Node) -> bool:
    """Rounding up can give one, which some drop and some keep."""
    window = Window.of(node)
    axes = zip(window.after, window.strides, window.extents, strict=True)
    has_room = any(isinstance(extent, int) and after + stride > extent for after, stride, extent in axes)
    return window.ceil_mode and has_room


@COMMON.of("AveragePool")
def _may_count_the_overhang(node: Node) -> bool:
    return bool(node.attrs["ceil_mode"] and node.attrs["count_include_pad"])


@COMMON.of(*POOLS, "Conv")
def _pads_the_same_after_a_pad(node: Node) -> bool:
    """OpenVINO takes the Pad into the window, where SAME then overrules it."""
    return node.attrs["auto_pad"].startswith("SAME") and producer(node[0], "Pad") is not None


@COMMON.of("Conv")
def _may_skip_pixels_to_stay_the_same(node: Node) -> bool:
    """Where the stride passes the kernel, MNN shifts the windows."""
    if not (node.attrs["auto_pad"].startswith("SAME") and is_static(node[1].dims)):
        return False
    window = Window.of(node)
    return any(stride > width for stride, width in zip(window.strides, node[1].dims[2:], strict=True))


@COMMON.of("Clip")
def _has_crossed_bounds(node: Node) -> bool:
    low, high = (None if (bound := node.input(index)) is None else bound.known for index in (1, 2))
    return low is not None and high is not None and bool(low > high)


@COMMON.of("Equal")
def _seeks_an_infinite_maximum(node: Node) -> bool:
    """In tract and OpenVINO none is below the lowest finite float, so a masked row would go unseen."""
    return producer(node[0], "ReduceMax") is not None and is_all(node[1], -math.inf)


@COMMON.around(_seeks_an_infinite_maximum)
def with_nothing_above(largest: Tensor, lowest: Tensor) -> Tensor:
    reduction = largest.node
    assert reduction is not None
    above = (reduction[0] != -math.inf).astype(largest.dtype)
    return reapply(reduction, [above, *reduction.inputs[1:]])[0] < full_like(lowest, 1)


@SMALL_INTEGERS.of(*(BROADCASTING - {"Where"}), "Abs", "Neg")
def _computes_with_small_integers(node: Node) -> bool:
    """OpenCV and OpenVINO saturate where they should wrap around, and MNN misreads their constants."""
    return node[0].dtype in _SMALL


@SMALL_INTEGERS.of(*REDUCTIONS, "ArgMax", "ArgMin", "Clip", "CumSum")
def _compares_or_sums_small_integers(node: Node) -> bool:
    """They all have uint8, in which `any` and `all` are computed."""
    return node[0].dtype in _SMALL and node[0].dtype != UINT8


@SMALL_INTEGERS.around(_compares_or_sums_small_integers)
@SMALL_INTEGERS.around(_computes_with_small_integers)
def in_int32(*operands: Tensor | None, node: Node) -> Tensor | None:
    if node.op == "BitShift":
        return None
    wide = [x.astype(INT32) if x is not None and x.dtype in _SMALL else x for x in operands]
    return reapply(node, wide)[0].astype(node.output.dtype)


@WRAPPING.of("Cast")
def _does_not_wrap_around(node: Node) -> bool:
    """Some saturate, and onnxruntime 1.16 drops the Cast if another follows it."""
    x, dtype = node[0], node.output.dtype
    return is_integer(x.dtype) and dtype in _SMALL and not np.can_cast(x.dtype, dtype)


@WRAPPING.around(_does_not_wrap_around)
def by_looking_up(x: Tensor, *, node: Node) -> Tensor:
    dtype = node.output.dtype
    count = 1 << 8 * dtype.itemsize
    wide = x if x.dtype == INT64 else x.astype(INT32)
    return op.Gather(np.arange(count).astype(dtype), wide % count)


@NEGATIVE_POSITIONS.of("Slice")
def _may_start_before_the_first(node: Node) -> bool:
    """It should then start at the first."""
    starts, dims = node[1].known, node[0].dims
    axes = None if dims is None else known_axes(node.input(3), len(dims))
    if starts is None or dims is None or axes is None:
        return False
    sizes = [size if isinstance(size := dims[axis], int) else 1 for axis in axes]
    return any(start < -size for start, size in zip(starts, sizes, strict=False))


@NEGATIVE_POSITIONS.around(_may_start_before_the_first)
def starting_from_the_front(x: Tensor, starts: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor]:
    pairs = zip(starts.tolist(), known_axes(node.input(3), x.rank) or (), strict=False)
    # Bounded, so that a runtime with 32 bits can add a size to it.
    firsts = [
        maximum(x.shape[axis] + max(start, -(2**31)), 0) if start < 0 else start for start, axis in pairs
    ]
    return reapply(node, [x, vector(firsts).astype(starts.dtype), *rest])


@NEGATIVE_POSITIONS.of("ScatterElements", "ScatterND")
def _may_count_from_the_end(node: Node) -> bool:
    return not node[1].is_constant or bool((node[1].numpy() < 0).any())


@NEGATIVE_POSITIONS.mending(_may_count_from_the_end)
def counting_from_the_front(x: Tensor, indices: Tensor, updates: Tensor, *, node: Node) -> Sequence[Tensor]:
    shape = op.Shape(x)
    sizes = shape[: indices.shape[-1]] if node.op == "ScatterND" else shape[node.attrs["axis"]]
    return reapply(node, [x, from_front(indices, sizes), updates])


@EMPTY_TENSORS.of(*REDUCTIONS, "ArgMax", "ArgMin", "Gemm", "LogSoftmax", "Softmax")
def _may_get_nothing(node: Node) -> bool:
    """As where a detector finds no box, or `any` is asked of none. An empty batch is not worth the copy."""
    x = node[0]
    if x.dims is None or is_static(x.dims):
        return False
    is_of_truths = node.op in ("ReduceMax", "ReduceMin") and source_through(x, "Cast").dtype == BOOL
    return is_of_truths or is_sized_by_data(x)


@EMPTY_TENSORS.mending(_may_get_nothing)
def with_one_more(x: Tensor, *rest: Tensor | None, node: Node) -> Tensor | None:
    """A neutral element along each axis that may be empty. The other operators decompose into these."""
    least, most = lowest(x.dtype), highest(x.dtype)
    neutrals = {
        "ArgMax": least,
        "ArgMin": most,
        "ReduceMax": least,
        "ReduceMin": most,
        "ReduceProd": 1,
        "ReduceSum": 0,
    }
    if node.op not in neutrals:
        return None
    reduced = reduced_axes(node) if node.op in REDUCTIONS else [node.attrs["axis"]]
    if reduced is None:
        return None
    spares = [int(not isinstance(dim, int)) for dim in x.ranked_dims]
    padded = pad(x, [(0, spare) for spare in spares], value=neutrals[node.op])
    (y,) = reapply(node, [padded, *rest], keepdims=1)
    y = y[tuple(slice(-1 if spare and axis not in reduced else None) for axis, spare in enumerate(spares))]
    return y if node.attrs["keepdims"] else y.squeeze(reduced)


@EMPTY_TENSORS.of("Loop")
def _may_stack_no_rows(node: Node) -> bool:
    is_stacking = len(node.outputs) > len(node.inputs) - 2
    return is_stacking and turns_by_data(node)


@LAYER_NORMS.of("Add")
def _is_taken_for_part_of_a_layer_norm(node: Node) -> bool:
    """A variance and its epsilon. The fusion heeds neither their axes nor the shape of the next factor."""
    orders = itertools.permutations(node.dependencies)
    return any(producer(variance, "ReduceMean") and epsilon.is_constant for variance, epsilon in orders)


LAYER_NORMS.around(_is_taken_for_part_of_a_layer_norm)(as_a_difference)


def has_slopes_along_other_axes(node: Node) -> bool:
    """The fault of a runtime that takes a PRelu's slopes to be those of the channels."""
    x, slopes = node[0].dims, node[1].dims
    if x is None or slopes is None:
        return True
    return any(size != 1 for axis, size in enumerate(slopes, len(x) - len(slopes)) if axis != 1)


def of_one_rank(*operands: Tensor, node: Node) -> Sequence[Tensor]:
    """The way round a fault in adding axes to an operand."""
    return reapply(node, [x.unsqueeze(range(node.output.rank - x.rank)) for x in operands])
