"""Tiny models of one operator each, from which derive_gaps.py learns what a runtime can run.

An array is an input of the model, and a list, a number or a `Fixed` array is a constant. An operator's first
probe is also tried on each element type, and with dynamic sizes. The others each add as few traits to it as
they can, since a failure is blamed on all the traits that a probe has.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from onnxport.graph.families import REDUCTIONS
from onnxport.tensor import Step, cond, loop, op

TYPES = "float32 float64 float16 int64 int32 int16 int8 uint8 bool".split()


@dataclass
class Fixed:
    array: np.ndarray


@dataclass
class Probe:
    op: str
    operands: tuple
    attrs: dict = field(default_factory=dict)
    build: Callable | None = None  # where one call of the operator won't do
    is_dynamic: bool = False
    from_sizes: bool = False  # whether its short int64 operands are worked out from a shape


PROBES: list[Probe] = []
_random = np.random.default_rng(0)


def probe(name, *operands, build=None, dynamic=False, **attrs):
    PROBES.append(Probe(name, operands, attrs, build, dynamic))


def x(*shape, low=-4.0, high=4.0):
    return _random.uniform(low, high, shape).astype(np.float32)


def w(*shape, low=-1.0, high=1.0):
    return Fixed(x(*shape, low=low, high=high))


def floats(*values):
    return np.array(values, np.float32)


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def ints(values):
    return np.array(values, np.int64)


def truths(*shape):
    return np.asarray(x(*shape) > 0)


def elementwise():
    anywhere = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor HardSigmoid HardSwish Identity LeakyRelu
        Neg Relu Selu Shrink Sigmoid Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu"""
    ranges = dict.fromkeys(anywhere.split(), (-4, 4)) | dict.fromkeys(["Acos", "Asin", "Atanh"], (-0.9, 0.9))
    ranges |= dict.fromkeys(["Acosh", "Log", "Reciprocal", "Sqrt"], (1, 9))
    for name, (low, high) in ranges.items():
        probe(name, x(2, 3, 4, low=low, high=high))
        probe(name, x(low=low, high=high))
    for name in ("Elu", "Erf", "Sigmoid", "Softplus", "Tanh"):
        probe(name, floats(-200, -30, 0, 30, 200))
    for name in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "ThresholdedRelu"):
        probe(name, x(2, 9), alpha=0.3)
    probe("HardSigmoid", x(2, 9), beta=0.3)
    probe("HardSigmoid", x(2, 9), beta=0.0)
    probe("Selu", x(2, 9), gamma=1.3)
    probe("ThresholdedRelu", floats(-np.inf, 2, np.inf))
    probe("Shrink", floats(-np.inf, 2, np.inf))
    for name in ("Acosh", "Asinh"):
        probe(name, floats(2, 1e30))
    probe("Shrink", x(2, 9), bias=0.3, lambd=1.0)
    probe("Round", floats(-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.3, -3.7))
    for name in ("IsInf", "IsNaN", "Sign"):
        probe(name, floats(-2, 0, 3, np.inf, -np.inf, np.nan))
    probe("IsInf", floats(0, np.inf, -np.inf), detect_negative=0)
    probe("IsInf", floats(0, np.inf, -np.inf), detect_positive=0)
    probe("Not", truths(2, 5))
    probe("Clip", x(2, 9), 1, 3)
    probe("Clip", x(2, 9), 1)
    probe("Clip", x(2, 9), None, 1)
    probe("Clip", x(2, 9), x(high=0), x(low=0))
    probe("Clip", x(2, 9), x(low=0), x(high=0))
    probe("Clip", floats(-2, 1, 3), 0, np.array(2, np.float32))
    probe("Clip", floats(-2, 1, 3), np.array(0, np.float32), 2)
    probe("PRelu", x(2, 3, 4, 4), w(3, 1, 1))
    probe("PRelu", x(2, 3, 4, 4), w(1))
    for source, result in itertools.permutations(TYPES, 2):
        if {source, result} & {"float32", "int32"} or {source, result} == {"bool", "int64"}:
            is_signed = not {source, result} & {"uint8"}
            values = floats(-2.75 * is_signed, 0, 0.5, 1, 2.75, 100).astype(source)
            probe("Cast", values, to=np.dtype(result))


def pairwise():
    names = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Pow Sub Sum".split()
    for name in names:
        attrs = {"fmod": 1} if name == "Mod" else {}
        left, right = floats(7, -7, 7, -7, 2, 3.5, 3.25), floats(2, 2, -2, -2, 2, 3, 3.75)
        probe(name, left, abs(right) if name == "Pow" else right, **attrs)
        probe(name, x(2, 1, 3, low=1), x(4, 1, low=1), **attrs)
        probe(name, x(low=1), x(low=1), **attrs)
        probe(name, w(3, low=1, high=3), x(2, 3, low=1), **attrs)
        probe(name, x(2, 1, 2, 1, 3, 2, low=1), x(3, 1, 2, 1, 2, low=1), **attrs)
    probe("Mod", ints([7, -7, 7, -7, 6]), ints([2, 2, -2, -2, -3]))
    for name in ("Max", "Mean", "Min", "Sum"):
        probe(name, x(2, 3), x(3), x(2, 1))
    for name in ("And", "Or", "Xor"):
        probe(name, truths(4, 5), truths(4, 5))
        probe(name, truths(4, 1), truths(5))
    # What is not chosen must leave no trace.
    probe("Where", np.array([True, False, True]), floats(1, np.nan, 3), floats(np.inf, 5, np.nan))
    probe("Where", truths(2, 1, 3), x(4, 1), x(3))
    probe("Where", truths(), x(2, 3), x(2, 3))
    probe("Where", Fixed(truths(2, 3)), x(2, 3), x(2, 3))


def reductions():
    for name in sorted(REDUCTIONS):
        low = 1 if "Log" in name else -4
        probe(name, x(2, 3, 4, low=low), [1])
        probe(name, x(2, 3, 4, 2, low=low), [1, -1])
        probe(name, x(2, 3, 4, low=low), [0, 2], keepdims=0)
        probe(name, x(2, 3, low=low))
        probe(name, x(low=low))
        probe(name, x(2, 3, low=low), keepdims=0)
        probe(name, x(2, 3, low=low), [0, 1], keepdims=0)
    probe("ReduceLogSumExp", floats([0, 200, -200]), [1])
    probe("ReduceL2", floats([0, 0], [1e-6, 0]), [1])
    probe("ReduceSum", x(2, 3, 4), ints([1]))
    for name in ("ArgMax", "ArgMin"):
        ties = floats([1, 3, 3, 1], [2, 2, 0, 0])
        probe(name, ties, axis=1)
        probe(name, ties, axis=1, keepdims=0)
        probe(name, ties, axis=1, select_last_index=1)
        probe(name, x(3, 4, 2), axis=1)
        probe(name, x(5), keepdims=0)
    for name in ("Hardmax", "LogSoftmax", "Softmax"):
        probe(name, x(2, 3, 4))
        probe(name, x(2, 3, 4, 2), axis=1)
        probe(name, x(2, 3, 4, 2), axis=2)
    probe("LogSoftmax", floats([0, 200, -200]))
    probe("CumSum", x(3, 4), 1)
    probe("CumSum", x(3, 4), ints(1))
    probe("CumSum", x(3, 4), 0, exclusive=1)
    probe("CumSum", x(3, 4), 1, reverse=1)
    probe("TopK", floats([1, 3, 4, 0, 6, 2], [5, 1, 2, 3, 0, 7]), [4])
    probe("TopK", x(5, 3), [2], axis=0)
    probe("TopK", x(2, 6), [2], largest=0)
    probe("TopK", x(2, 6), ints([2]))


def movement():
    probe("Shape", x(2, 3, 4))
    probe("Shape", x(2, 3, 4), start=1, dynamic=True)
    probe("Shape", x(2, 3, 4), end=-1, dynamic=True)
    probe("Size", x(2, 3))
    probe("Reshape", x(2, 3, 4), [0, -1, 2])
    probe("Reshape", x(2, 3, 4), ints([4, 6]))
    probe("Reshape", x(2, 3, 4), ints([4, 6]), allowzero=1)
    probe("Reshape", x(1, 1), Fixed(ints([])))
    probe("Reshape", x(), [1, 1])
    probe("Reshape", x(4, 12), [2, 2, 1, 2, 3, 2])
    probe("Flatten", x(2, 3, 4))
    probe("Flatten", x(2, 3, 4), axis=2)
    probe("Squeeze", x(2, 1, 3), [1])
    probe("Squeeze", x(1), [0])
    probe("Unsqueeze", x(2, 3), [0, -1])
    probe("Unsqueeze", x(), [0])
    probe("Transpose", x(2, 3, 4), perm=[2, 0, 1])
    probe("Transpose", x(2, 3, 2, 2, 3, 2), perm=[0, 3, 5, 1, 2, 4])
    probe("Concat", x(2, 3), x(2, 2), axis=1)
    probe("Concat", x(2, 3), w(1, 3), x(2, 3), axis=0)
    probe("Split", x(2, 6), [2, 4], axis=1)
    probe("Split", x(2, 6), axis=1, num_outputs=3)
    probe("Split", x(2, 6), ints([2, 4]), axis=1, outputs=2)
    probe("Slice", x(4, 6), [1, -4], [3, 2**63 - 1], [0, 1], [1, 2])
    probe("Slice", x(4, 6), [1], [3])
    probe("Slice", x(4, 6), [1], [-1], [1])
    probe("Slice", x(4, 6), [-1], [-(2**63)], [1], [-1])
    probe("Slice", x(4, 6), [4], [0], [1], [-2])
    probe("Slice", x(4, 6), ints([1]), [4], [1])
    probe("Slice", x(4, 6), [1], ints([4]), [1])
    probe("Slice", x(4, 6), [0], [6], [1], ints([2]))
    probe("Expand", x(3, 1), [2, 1, 4])
    probe("Expand", x(), [2, 3])
    probe("Expand", x(3, 1), ints([2, 3, 4]))
    probe("Tile", x(2, 3), [2, 2])
    probe("Tile", x(2, 3), ints([2, 2]))
    for dtype in ("float32", "int64", "int32", "bool"):
        probe("ConstantOfShape", ints([2, 3]), value=np.ones(1, dtype))
    probe("Range", x(low=0, high=0), x(low=6, high=6), 2)
    probe("Range", 0, ints(5), 1)
    probe("Range", ints(7), ints(0), ints(-2))
    for mode in ("constant", "edge", "reflect"):
        probe("Pad", x(1, 2, 4, 5), [0, 0, 1, 2, 0, 0, 2, 0], mode=mode)
        probe("Pad", x(3, 4, 5), [1, 2, 0, 2, 0, 1], mode=mode)
        probe("Pad", x(2, 2, 2, 3, 3), [0, 1, 1, 2, 0, 0, 0, 1, 1, 0], mode=mode)
    probe("Pad", x(3, 4), [1, 2, 0, 1], 1.5)
    probe("Pad", x(3, 4), [1, 2, 0, 1], x())
    probe("Pad", x(3, 4), [-1, 2, 0, -1])
    probe("Pad", x(3, 4), ints([1, 2, 0, -1]))
    probe("Pad", x(1, 2, 2, 2, 3), [0, 0, 1, 0, 1, 0, 0, 0, 1, 1])
    for mode in ("DCR", "CRD"):
        probe("DepthToSpace", x(1, 8, 2, 3), blocksize=2, mode=mode)
    probe("SpaceToDepth", x(1, 2, 4, 6), blocksize=2)
    probe("Trilu", x(2, 3, 4))
    probe("Trilu", counting(5, 2))
    probe("Trilu", x(3, 4), 1, upper=0)
    probe("Trilu", counting(2, 3, 4), ints(-1))
    probe("ReverseSequence", x(4, 2, 3), ints([3, 0]))
    probe("ReverseSequence", x(2, 4), ints([4, 0]), batch_axis=0, time_axis=1)


def indexing():
    probe("Gather", x(4, 5), ints([3, 0, 3]), axis=1)
    probe("Gather", x(4, 5), 2)
    probe("Gather", x(4), 2)
    probe("Gather", x(4, 5), -1)
    probe("Gather", x(4, 5), [-1, 1])
    probe("Gather", x(4, 5), ints(1), axis=1)
    probe("Gather", x(4, 5), ints([-1, 2]))
    probe("Gather", w(4, 5), ints([[3, 0], [1, 1]]))
    probe("Gather", x(2, 4, 5), ints([[3, 0], [1, 1]]), axis=1)
    probe("GatherElements", x(2, 4), ints([[3, 0], [-1, 1]]), axis=1)
    probe("GatherElements", counting(3, 4), ints([[3, 0], [2, 1]]), axis=1)
    probe("GatherND", x(3, 4, 2), ints([[2, 0], [-1, 3]]))
    probe("GatherND", x(2, 4, 2), ints([[2], [1]]), batch_dims=1)
    for reduction in ("none", "add", "mul"):
        last = 0 if reduction == "none" else 2
        probe("ScatterElements", x(2, 4), ints([[2, last], [1, 3]]), x(2, 2), axis=1, reduction=reduction)
        probe("ScatterND", x(4, 3), ints([[2], [last]]), x(2, 3), reduction=reduction)
    probe("ScatterElements", x(1, 2), ints([[0, 1, 0]]), x(1, 3), axis=1, reduction="add")
    probe("OneHot", ints([0, 2, -1]), 4, floats(1, 3))
    probe("NonZero", floats([0, 2, 0], [1, 0, 3]))
    boxes = floats([0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 2, 1, 3], [1, 4, 0, 3])[None]
    scores = floats([0.9, 0.8, 0.1, 0.7], [0.2, 0.6, 0.5, 0.4])[None]
    probe("NonMaxSuppression", boxes, scores, [2], [0.5], [0.3])
    probe("NonMaxSuppression", boxes, scores - 0.45, [9], [0.5])
    probe("NonMaxSuppression", boxes, scores, ints([2]), [0.5], [0.3])
    probe("NonMaxSuppression", boxes, scores, [2], floats(0.5), floats(0.3))


def layers():
    probe("MatMul", x(3, 4), x(4, 2))
    shapes = [(4,), (4, 4), (2, 4, 4), (3, 1, 4, 4)]
    for left, right in itertools.product(shapes, repeat=2):
        probe("MatMul", x(*left), x(*right))
        probe("MatMul", x(*left), w(*right))
    probe("MatMul", w(3, 4), x(4, 2))
    probe("Gemm", x(3, 4), w(4, 2), w(2))
    probe("Gemm", x(3, 4), w(4, 2))
    probe("Gemm", x(3, 4), x(4, 2))
    probe("Gemm", x(3, 4), w(4, 2), x(3, 2))
    probe("Gemm", x(4, 3), w(4, 2), transA=1)
    probe("Gemm", x(3, 4), w(2, 4), w(2), transB=1)
    probe("Gemm", x(3, 4), w(4, 2), alpha=0.5)
    probe("Gemm", x(3, 4), w(4, 2), w(2), beta=0.5)
    for shape in ((2, 3, 4, 4), (2, 3), (2, 3, 5), (1, 3, 2, 2, 2)):
        probe("BatchNormalization", x(*shape), w(3), w(3), w(3), w(3, low=0.5))
    probe("BatchNormalization", x(2, 3, 4, 4), x(3), x(3), x(3), x(3, low=0.5))
    probe("BatchNormalization", x(2, 3, 4, 4), w(3), w(3), x(3), x(3, low=0.5))
    probe("BatchNormalization", x(2, 3, 4, 4), w(3), w(3), w(3), w(3, low=0.5), training_mode=1, outputs=3)
    for shape in ((2, 3, 4, 4), (2, 3, 5)):
        probe("InstanceNormalization", x(*shape), w(3), w(3))
    probe("LayerNormalization", x(2, 3, 8), w(8), w(8))
    probe("LayerNormalization", x(2, 3, 8), w(8))
    probe("LayerNormalization", x(2, 3, 8), x(8), x(8))
    probe("LayerNormalization", x(2, 3, 8), w(3, 8), w(3, 8), axis=1)
    probe("LRN", x(1, 6, 3, 3), size=3, alpha=0.5, beta=0.6, bias=2.0)
    for name, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        recurrent(name, gates)


def recurrent(name, gates):
    def layer(*rest, sides=1, **attrs):
        weights = w(sides, 3 * gates, 4), w(sides, 3 * gates, 3), w(sides, 6 * gates)
        probe(name, x(5, 2, 4), *weights, *rest, hidden_size=3, **attrs)

    def states(sides):
        return [x(sides, 2, 3) for _ in range(1 + (name == "LSTM"))]

    for direction, sides in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
        for kind in ({}, {"linear_before_reset": 1})[: 1 + (name == "GRU")]:
            layer(sides=sides, direction=direction, **kind)
            layer(None, *states(sides), sides=sides, direction=direction, **kind)
            layer(np.array([3, 0], np.int32), sides=sides, direction=direction, **kind)
    layer(None, *map(Fixed, states(1)))
    layer(clip=0.5)
    layer(layout=1)
    layer(activations=["Relu", "Tanh", "Relu"][: max(gates - 1, 1)])
    probe(name, x(5, 2, 4), w(1, 3 * gates, 4), w(1, 3 * gates, 3), hidden_size=3)
    probe(name, x(5, 2, 4), x(1, 3 * gates, 4) / 4, x(1, 3 * gates, 3) / 4, hidden_size=3)
    if name == "LSTM":
        layer(input_forget=1)
        layer(None, None, None, w(1, 9))


def windows():
    steps = [{}, {"strides": [2, 2]}, {"dilations": [2, 2]}, {"pads": [1, 1, 1, 1]}, {"pads": [0, 1, 1, 0]}]
    steps += [{"strides": [2, 2], "pads": [0, 0, 1, 1]}]
    same = {"strides": [2, 2], "auto_pad": "SAME_UPPER", "dynamic": True}
    for name in ("Conv", "ConvTranspose"):
        for attrs in steps:
            probe(name, x(2, 4, 7, 8), w(4, 4, 3, 3), w(4), kernel_shape=[3, 3], **attrs)
        for mode in ("SAME_UPPER", "SAME_LOWER"):
            probe(name, x(2, 4, 7, 8), w(4, 4, 3, 3), kernel_shape=[3, 3], **same | {"auto_pad": mode})
        probe(name, x(2, 4, 7, 8), w(4, 2, 3, 3), kernel_shape=[3, 3], group=2)
        probe(name, x(2, 4, 7, 8), w(4, 1, 3, 3), kernel_shape=[3, 3], group=4)
        probe(name, x(2, 4, 7, 8), x(4, 4, 3, 3), kernel_shape=[3, 3])
        probe(name, x(2, 4, 7, 8), w(4, 4, 3, 3), x(4), kernel_shape=[3, 3])
        probe(name, x(2, 4, 7), w(4, 4, 3), kernel_shape=[3])
        probe(name, x(1, 4, 4, 5, 4), w(4, 4, 2, 3, 2), kernel_shape=[2, 3, 2])
    doubling = {"kernel_shape": [3, 3], "strides": [2, 2]}
    probe("ConvTranspose", x(1, 2, 4, 4), w(2, 3, 3, 3), output_padding=[1, 1], **doubling)
    probe("ConvTranspose", x(1, 2, 4, 4), w(2, 3, 3, 3), output_shape=[8, 8], **doubling)
    for name in ("AveragePool", "MaxPool"):
        for attrs in [*steps, same, same | {"auto_pad": "SAME_LOWER"}, {"strides": [2, 2], "ceil_mode": 1}]:
            probe(name, x(2, 3, 7, 8, high=1), kernel_shape=[3, 3], **attrs)
        probe(name, x(2, 3, 7, 8), ceil_mode=1, pads=[1, 1, 1, 1], **doubling)
        probe(name, x(2, 3, 7), kernel_shape=[3])
        probe(name, x(1, 2, 4, 5, 4), kernel_shape=[2, 3, 2])
    for attrs in (*steps[3:], same, {"strides": [2, 2], "ceil_mode": 1}):
        probe("AveragePool", x(2, 3, 7, 8), kernel_shape=[3, 3], count_include_pad=1, **attrs)
    probe("MaxPool", x(2, 3, 4, 4), kernel_shape=[2, 2], outputs=2)
    for name, shape in itertools.product(["GlobalAveragePool", "GlobalMaxPool"], [(4, 5), (5,), (2, 3, 2)]):
        probe(name, x(2, 3, *shape))


def images():
    modes = [{"mode": "linear"}, {"mode": "cubic"}]
    modes += [{"nearest_mode": x} for x in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")]
    placings = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    for mode, placing in itertools.product(modes, placings):
        attrs = {**mode, "coordinate_transformation_mode": placing}
        probe("Resize", x(1, 2, 4, 5), None, [1.0, 1.0, 2.0, 3.0], **attrs)
        probe("Resize", x(1, 2, 4, 5), None, [1.0, 1.0, 1.7, 0.7], **attrs)
        probe("Resize", x(1, 2, 4, 6), None, None, [1, 2, 7, 4], **attrs)
    for attrs in (
        {"mode": "linear"},
        {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"},
    ):
        probe("Resize", x(1, 2, 4, 5), None, None, ints([1, 2, 8, 10]), **attrs)
        probe("Resize", x(1, 2, 4, 5), None, floats(1, 1, 2, 2), **attrs)
    for shape in ((1, 2, 4), (1, 2, 2, 3, 2)):
        for attrs in (
            {"mode": "linear"},
            {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"},
        ):
            probe("Resize", x(*shape), None, [1.0, 1.0] + [2.0] * (len(shape) - 2), **attrs)
    probe("Resize", x(1, 2, 4, 5), None, [1.0, 1.0, 2.0, 2.0], mode="cubic", cubic_coeff_a=-0.5)
    probe("Resize", x(1, 2, 4, 5), None, [1.0, 1.0, 2.0, 2.0], mode="cubic", exclude_outside=1)
    cropping = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    probe("Resize", x(1, 2, 4, 5), [0, 0, 0.2, 0.4, 1, 1, 0.9, 1.2], None, [1, 2, 3, 3], **cropping)
    halfway = floats([0, 0], [0.5, 0], [-0.5, 0.5]).reshape(1, 1, 3, 2)
    probe("GridSample", x(1, 1, 4, 4), halfway, mode="nearest")
    paddings = ("zeros", "border", "reflection")
    for mode, padding, aligned in itertools.product(("linear", "nearest", "cubic"), paddings, (0, 1)):
        grid = x(2, 3, 4, 2, low=-1.5, high=1.5)
        probe("GridSample", x(2, 2, 4, 5), grid, mode=mode, padding_mode=padding, align_corners=aligned)
    for placing in ("half_pixel", "output_half_pixel"):
        regions = floats([0.5, 1, 4, 5], [2, 0, 6.5, 3]), ints([0, 1])
        sizes = {"output_height": 2, "output_width": 3, "coordinate_transformation_mode": placing}
        probe("RoiAlign", x(2, 2, 8, 8), *regions, **sizes)
        probe("RoiAlign", x(2, 2, 8, 8), *regions, mode="max", **sizes)
        probe("RoiAlign", x(2, 2, 8, 8), *regions, sampling_ratio=2, spatial_scale=0.5, **sizes)


def quantization():
    for dtype in (np.uint8, np.int8):
        zero, zeros = Fixed(np.array(3, dtype)), Fixed(np.array([0, 1, 2], dtype))
        # None is half way between two steps, where the frameworks' own kernels disagree too.
        reals = floats(-300, -1.3, -0.7, -0.2, 0.2, 0.8, 1.2, 3.1, 300)
        probe("QuantizeLinear", reals, 0.5, zero)
        probe("QuantizeLinear", reals, np.array(0.5, np.float32), zero.array)
        probe("QuantizeLinear", x(2, 3, 4), w(3, low=0.1), zeros)
        codes = x(2, 3, 4, low=0, high=120).astype(dtype)
        probe("DequantizeLinear", codes, 0.5, zero)
        probe("DequantizeLinear", codes, np.array(0.5, np.float32), zero.array)
        probe("DequantizeLinear", codes, w(3, low=0.1), zeros)
        for scale, point in ((0.5, zero), (w(3, low=0.1), zeros)):
            probe("DequantizeLinear", Fixed(codes), scale, point, x(4), build=_weights_in_use)


def _weights_in_use(codes, scale, zero_point, other):
    return op.DequantizeLinear(codes, scale, zero_point) * other


def control():
    def branching(flag, a):
        return cond(flag, lambda: [a + a], lambda: [a * a])

    def counted(trips, a):
        return loop(lambda _, total: Step([total + a]), [a], trips=trips)

    def scanning(trips, a):
        return loop(lambda turn, total: Step([total + a], [total * op.Gather(a, turn)]), [a], trips=trips)

    def until_large(a):
        return loop(lambda _, total: Step([total + a], proceed=total.sum() < 50), [a])

    def listing(a):
        def turn(index, total):
            return Step([total + a], [total * op.Gather(a, index)], proceed=index < 2)

        return loop(turn, [a])

    for flag in (True, False):
        probe("If", np.array(flag), x(2, 3), build=branching)
    probe("Loop", ints(3), x(4), build=counted)
    probe("Loop", ints(3), x(4), build=scanning)
    probe("Loop", 3, x(4), build=scanning)
    probe("Loop", x(4, low=1), build=until_large)
    probe("Loop", x(4), build=listing)
    # Whatever it draws, the floor is 0.
    probe("RandomUniformLike", x(2, 3), build=lambda a: op.Floor(op.RandomUniformLike(a)) + a)
    probe("RandomNormalLike", x(2, 3), build=lambda a: op.Floor(abs(op.RandomNormalLike(a)) / 100) + a)


for family in (
    elementwise,
    pairwise,
    reductions,
    movement,
    indexing,
    layers,
    windows,
    images,
    quantization,
    control,
):
    family()
