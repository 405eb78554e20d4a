"""Complex numbers, which are pairs of real tensors. A model takes and gives them with a last axis of 2."""

import operator
from collections.abc import Callable
from typing import Any

from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.nodes import PASSING
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.ops import complex_maths
from onnxport.ops.complex import Complex, holds_complex, on_each_part, part_of
from onnxport.tensor import Tensor, broadcast_to, builder, full_like, op, where

# Those that treat the two parts alike, so that their rule is run on each.
_LINEAR = frozenset(
    """
    Add AddN AddV2 BatchToSpaceND BiasAdd BroadcastTo Concat ConcatV2 Cumsum EnsureShape ExpandDims Fill
    Gather GatherNd GatherV2 MatrixBandPart MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3 Mean MirrorPad Neg
    OneHot Pack Pad PadV2 Reshape ReverseV2 Roll ScatterNd SegmentSum Select SelectV2 Slice SpaceToBatchND
    Split SplitV Squeeze StridedSlice Sub Sum TensorScatterAdd TensorScatterUpdate Tile Transpose Unpack
    UnsortedSegmentSum ZerosLike
    """.split()
)
_OF_THE_SHAPE = frozenset({"Shape", "ShapeN", "Size", "Rank"})
# Those whose rule takes a pair itself.
_AWARE = PASSING | frozenset(
    """
    _Retval Angle Assign AssignVariableOp
    BatchMatMul BatchMatMulV2 BatchMatMulV3 Cast ComplexAbs Conj ConjugateTranspose FFT FFT2D
    FFT3D IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D IdentityN Imag LoopCond MatMul Mul PlaceholderWithDefault
    Real Square StatelessWhile StopGradient While
    """.split()
)


def _unless_zero(z: Complex, value: Complex) -> Complex:
    return value.map(lambda part: where((z.real == 0) & (z.imag == 0), 0, part))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Div", "RealDiv"], operator.truediv),
    **dict.fromkeys(["Reciprocal", "Inv"], lambda z: Complex.of(full_like(z.real, 1)) / z),
    "DivNoNan": lambda a, b: _unless_zero(b, a / b),
    **{name: getattr(complex_maths, name.lower()) for name in "Cos Exp Log Sign Sin Sqrt".split()},
    "Pow": complex_maths.power,
    "Equal": complex_maths.equal,
    "NotEqual": lambda a, b: ~complex_maths.equal(a, b),
    "OnesLike": lambda z: Complex.of(full_like(z.real, 1)),
}


def apply(operator_name: str, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """The results of a rule for operands that may be complex."""
    if operator_name in _AWARE or not holds_complex(operands):
        return list(map(_as_pair, rule(operands)))
    if operator_name in _OF_THE_SHAPE:
        return rule(part_of(operands, "real"))
    if operator_name in _LINEAR:
        return on_each_part(rule, operands)
    if operator_name in _FUNCTIONS:
        return [_FUNCTIONS[operator_name](*operands)]
    raise UnsupportedError("it cannot be converted for complex numbers")


def _as_pair(value: Any) -> Any:
    """Constants and variables come from the file as complex arrays."""
    is_complex = isinstance(value, Tensor) and value.is_constant and value.dtype.kind == "c"
    return Complex.of(value.numpy()) if is_complex else value


def _announce() -> None:
    origin = builder.current_origin()
    notify(f"{origin.name if origin else ''!r} is complex, so its parts lie along a last axis of size 2")


@rule("_Arg")
def complex_input(pairs: Tensor) -> Complex:
    _announce()
    return Complex.from_pairs(pairs)


@rule("_Retval")
def output(value: Any) -> tuple[Any]:
    if not isinstance(value, Complex):
        return (value,)
    _announce()
    return (value.pairs(),)


@rule("Complex", ignore=["Tout"])
def from_parts(real: Tensor, imag: Tensor) -> Complex:
    return Complex(broadcast_to(real, op.Shape(imag)), broadcast_to(imag, op.Shape(real)))


same_as(
    {
        "Real": operator.attrgetter("real"),
        "Imag": operator.attrgetter("imag"),
        "Conj": lambda z: z.conj(),
        "ComplexAbs": abs,
        "Angle": complex_maths.angle,
    },
    ignore=["Tout"],
)
