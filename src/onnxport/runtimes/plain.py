"""Spellings that more runtimes read rightly, and that cost onnxruntime next to nothing.

A file without a target gets them as its last pass. The targets that are not onnxruntime get them in lowering.
"""

import math
from collections.abc import Sequence

import numpy as np

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, highest, is_float, is_integer
from onnxport.graph.families import REDUCTIONS, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.shapes import reduced_axes
from onnxport.graph.window import Window
from onnxport.lowering.engine import Faults
from onnxport.runtimes.disguises import of_copies
from onnxport.runtimes.enclosing import with_image_branches_enclosed
from onnxport.tensor import Tensor, arange, constant, full_like, op, pad, where
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import reapply, rebuild
from onnxport.tensor.simplify import is_all, producer

FAULTS = Faults()
SCALING = ("Add", "BatchNormalization", "Div", "Mul", "PRelu", "Sub")
_MOST_FUSED_STEPS = 16


def spell_plainly(model: Model) -> Model:
    def respelt(node: Node) -> Sequence[Tensor] | None:
        attempts = (workaround(node) for workaround in FAULTS.workarounds.of(node.op) if node.domain is None)
        return next(filter(None, attempts), None)

    is_plain = not any(node.domain is None and FAULTS.strike(node) for node in model.graph.walk())
    return with_image_branches_enclosed(model if is_plain else rebuild(model, intercept=respelt))


@FAULTS.of("IsInf", "IsNaN")
def _is_a_rare_test(node: Node) -> bool:
    """MNN lacks both, and OpenCV skips them on a scalar."""
    return node[0].dtype in (FLOAT32, FLOAT64)


@FAULTS.around(_is_a_rare_test)
def by_comparing(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1, node: Node) -> Tensor:
    if node.op == "IsNaN":
        return ~(x <= math.inf)
    largest = float(np.finfo(x.dtype).max)
    if detect_negative and detect_positive:
        return abs(x) > largest
    return x < -largest if detect_negative else x > (largest if detect_positive else math.inf)


@FAULTS.of("Cast")
def _asks_if_a_float_is_true(node: Node) -> bool:
    """MNN would round it to an integer first."""
    return node[0].dtype == FLOAT32 and node.output.dtype == BOOL


@FAULTS.around(_asks_if_a_float_is_true)
def unlike_zero(x: Tensor) -> Tensor:
    return x != 0


@FAULTS.of("Gemm")
def _has_a_float64_bias(node: Node) -> bool:
    """tract scales it by a float32."""
    return node[0].dtype == FLOAT64 and node.input(2) is not None and node.attrs["beta"] == 1


@FAULTS.around(_has_a_float64_bias)
def with_the_bias_apart(a: Tensor, b: Tensor, bias: Tensor, *, node: Node) -> Tensor:
    return reapply(node, [a, b])[0] + bias


@FAULTS.of("RandomUniformLike")
def _draws_in_float64(node: Node) -> bool:
    """OpenVINO cannot load that."""
    return node[0].dtype == node.output.dtype == FLOAT64 and "seed" not in node.attrs


@FAULTS.around(_draws_in_float64)
def from_two_draws(like: Tensor, *, low: float, high: float) -> Tensor:
    """Each gives 23 bits. onnxruntime would draw twice too."""
    steps, template = 2**23, full_like(like, 0, FLOAT32)
    coarse, fine = (
        op.Min(op.Floor(op.RandomUniformLike(template) * steps), steps - 1).astype(FLOAT64) for _ in range(2)
    )
    return low + (coarse + fine / steps) * ((high - low) / steps)


@FAULTS.of("GRU", "RNN")
def _stops_each_sequence_at_its_length(node: Node) -> bool:
    """MNN ignores the lengths, and so may OpenVINO. Going forwards, they only say what to keep."""
    return node.input(4) is not None and node.attrs["direction"] == "forward" and not node.attrs["layout"]


@FAULTS.around(_stops_each_sequence_at_its_length)
def running_to_the_longest(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor]:
    lengths, (steps, batch, _) = node[4].astype(INT64), x.shape
    longest = pad(lengths, [(0, 1)], value=1).max()
    states = reapply(node, [x[:longest], *rest[:3], None, *rest[4:]])[0]
    # Row 0 is for a sequence of no steps, and for every step past a sequence's end.
    rows = pad(states.reshape(-1, states.shape[-1]), [(1, 0), (0, 0)])

    def after(counts: Tensor) -> Tensor:
        is_inside = (counts > 0) & (counts <= lengths)
        return op.Gather(rows, where(is_inside, (counts - 1) * batch + arange(batch) + 1, 0))

    return after(arange(steps).unsqueeze([1, 2]) + 1), after(lengths[None])


@FAULTS.of("HardSigmoid")
def _has_no_offset(node: Node) -> bool:
    """OpenVINO takes that for the default."""
    return bool(node.attrs["beta"] == 0)


@FAULTS.around(_has_no_offset)
def as_a_clip(x: Tensor, *, alpha: float) -> Tensor:
    return op.Clip(x * alpha, 0, 1)


@FAULTS.of("Pad")
def _has_an_idle_value(node: Node) -> bool:
    """tract pads with it, whatever the mode."""
    return node.attrs["mode"] != "constant" and node.input(2) is not None


@FAULTS.around(_has_an_idle_value)
def without_the_value(x: Tensor, pads: Tensor, _: Tensor, *axes: Tensor, node: Node) -> Sequence[Tensor]:
    return reapply(node, [x, pads, None, *axes])


@FAULTS.of(*REDUCTIONS)
def _has_axes_out_of_order(node: Node) -> bool:
    """MNN then finds a layer normalisation where there is none."""
    axes = None if node.input(1) is None or node[0].dims is None else node[1].known
    return axes is not None and axes.size > 1 and bool((np.diff(axes % node[0].rank) < 0).any())


@FAULTS.around(_has_axes_out_of_order)
def with_axes_in_order(x: Tensor, axes: Tensor, *, node: Node) -> Sequence[Tensor]:
    return reapply(node, [x, constant(np.sort(axes.numpy() % x.rank))])


@FAULTS.of("ReduceL1", "ReduceL2", "ReduceSumSquare")
def _is_a_norm_along_some_axes(node: Node) -> bool:
    """MNN takes it along all of them, where the axes are an operand."""
    return node[0].dtype == FLOAT32 and node.input(1) is not None


@FAULTS.around(_is_a_norm_along_some_axes)
def as_a_sum(x: Tensor, axes: Tensor, *, node: Node) -> Tensor:
    total = op.ReduceSum(abs(x) if node.op == "ReduceL1" else x * x, axes, **node.attrs)
    return op.Sqrt(total) if node.op == "ReduceL2" else total


@FAULTS.of("Clip")
def _bounds_a_lone_integer(node: Node) -> bool:
    """OpenCV leaves the result unwritten."""
    return is_integer(node[0].dtype) and node[0].dims == ()


@FAULTS.around(_bounds_a_lone_integer)
def between_extremes(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    """The largest integer stands for no bound, as in a slice. tract's Min would take it for -1."""
    raised = x if low is None else op.Max(x, low)
    bounds = [y for y in (raised, high) if y is not None and not is_all(y, highest(x.dtype))]
    return op.Min(*bounds) if len(bounds) > 1 else next(iter(bounds), raised)


@FAULTS.of("ScatterND")
def _has_no_plain_list_of_points(node: Node) -> bool:
    """MNN counts the points by the first axis of the indices."""
    x, indices = node[0].dims, node[1].dims
    return x is not None and indices is not None and len(indices) != 2 and isinstance(indices[-1], int)


@FAULTS.around(_has_no_plain_list_of_points)
def with_points_in_rows(x: Tensor, indices: Tensor, updates: Tensor, *, node: Node) -> Sequence[Tensor]:
    count, depth = math.prod(indices.shape[:-1]), int(indices.shape[-1])
    return reapply(node, [x, indices.reshape(count, depth), updates.reshape(count, *x.shape[depth:])])


@FAULTS.of("Softmax")
def _scores_quantized_classes(node: Node) -> bool:
    """tract takes it for an element-wise function, and makes a table of it."""
    return node[0].known_rank == 2 and producer(node[0], "DequantizeLinear") is not None


FAULTS.around(_scores_quantized_classes)(of_copies)


@FAULTS.of(*SCALING)
def _scales_the_channels_of_a_pooled_signal(node: Node) -> bool:
    """OpenVINO fuses it into a reduction of three axes, and then loses count of the channels."""
    reduction = layer_scaled_by(node, *REDUCTIONS, "GlobalAveragePool", "GlobalMaxPool")
    if reduction is None or reduction[0].known_rank != 3 or not is_float(reduction[0].dtype):
        return False
    return reduction.op not in REDUCTIONS or 1 not in (reduced_axes(reduction) or ())


def layer_scaled_by(node: Node, *layers: str) -> Node | None:
    """The one of these that the node has a constant for each channel of, past the steps that get fused."""
    if not any(x.data is not None and x.data.size > 1 for x in node.dependencies):
        return None
    x = _lone_variable(node)
    for _ in range(_MOST_FUSED_STEPS):
        if (step := producer(x, *SCALING, *RESHAPING, *SHAPE_PRESERVING)) is None:
            break
        x = _lone_variable(step)
    return producer(x, *layers)


def _lone_variable(node: Node) -> Tensor | None:
    variables = [x for x in node.dependencies if not x.is_constant]
    return variables[0] if len(variables) == 1 else None


FAULTS.around(_scales_the_channels_of_a_pooled_signal)(of_copies)


@FAULTS.of("Conv", "ConvTranspose")
def _leaves_its_depth_unsaid(node: Node) -> bool:
    """MNN reads only the height and the width from the weights."""
    return "kernel_shape" not in node.attrs and node[1].known_rank == 5 and is_static(node[1].dims)


@FAULTS.around(_leaves_its_depth_unsaid)
def with_its_kernel_shape(*operands: Tensor | None, node: Node) -> Sequence[Tensor]:
    return reapply(node, operands, kernel_shape=Window.of(node).kernel)


@FAULTS.of("ConvTranspose")
def _crops_by_a_mode(node: Node) -> bool:
    """Each runtime has its own idea of SAME here."""
    is_same = node.attrs["auto_pad"].startswith("SAME") and "output_shape" not in node.attrs
    return is_same and node[0].dims is not None and is_static(node[1].dims)


@FAULTS.around(_crops_by_a_mode)
def with_listed_cropping(*operands: Tensor | None, node: Node) -> Sequence[Tensor]:
    window = Window.of(node)
    extras = node.attrs.get("output_padding", (0,) * window.rank)
    axes = zip(window.extents, extras, window.strides, strict=True)
    totals = (max(extent + extra - stride, 0) for extent, extra, stride in axes)
    before, after = zip(*map(window.split_same, totals), strict=True)
    return reapply(node, operands, auto_pad="NOTSET", pads=before + after)
