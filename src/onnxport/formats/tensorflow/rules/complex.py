"""Complex numbers, which are pairs of real tensors. A model takes and gives them with a last axis of 2."""

import operator
from collections.abc import Callable
from typing import Any

from onnxport import ops
from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.nodes import PASSING
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.ops.complex import Complex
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


def _polar(size: Tensor, angle: Tensor) -> Complex:
    return Complex(size * op.Cos(angle), size * op.Sin(angle))


def _angle(z: Complex) -> Tensor:
    return ops.arctan2(z.imag, z.real)


def _exp(z: Complex) -> Complex:
    return _polar(op.Exp(z.real), z.imag)


def _log(z: Complex) -> Complex:
    return Complex(op.Log(abs(z)), _angle(z))


def _unless_zero(z: Complex, value: Complex) -> Complex:
    return value.map(lambda part: where((z.real == 0) & (z.imag == 0), 0, part))


def _equal(a: Complex, b: Complex) -> Tensor:
    return (a.real == b.real) & (a.imag == b.imag)


def _power(base: Complex, exponent: Complex) -> Complex:
    power = _unless_zero(base, _exp(_log(base) * exponent))
    is_one = (exponent.real == 0) & (exponent.imag == 0)
    return Complex(where(is_one, 1, power.real), power.imag)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Div", "RealDiv"], operator.truediv),
    **dict.fromkeys(["Reciprocal", "Inv"], lambda z: Complex.of(full_like(z.real, 1)) / z),
    "DivNoNan": lambda a, b: _unless_zero(b, a / b),
    "Exp": _exp,
    "Log": _log,
    "Pow": _power,
    "Sqrt": lambda z: _polar(op.Sqrt(abs(z)), _angle(z) / 2),
    "Sign": lambda z: _unless_zero(z, z / abs(z)),
    "Sin": lambda z: Complex(op.Sin(z.real) * op.Cosh(z.imag), op.Cos(z.real) * op.Sinh(z.imag)),
    "Cos": lambda z: Complex(op.Cos(z.real) * op.Cosh(z.imag), -op.Sin(z.real) * op.Sinh(z.imag)),
    "Equal": _equal,
    "NotEqual": lambda a, b: ~_equal(a, b),
    "OnesLike": lambda z: Complex.of(full_like(z.real, 1)),
}


def apply(operator_name: str, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """The results of a rule for operands that may be complex."""
    flat = (item for operand in operands for item in (operand if type(operand) is list else (operand,)))
    if operator_name in _AWARE or Complex not in map(type, flat):
        return list(map(_as_pair, rule(operands)))
    if operator_name in _OF_THE_SHAPE:
        return rule(_part(operands, "real"))
    if operator_name in _LINEAR:
        return list(map(Complex, rule(_part(operands, "real")), rule(_part(operands, "imag"))))
    if operator_name in _FUNCTIONS:
        return [_FUNCTIONS[operator_name](*operands)]
    raise UnsupportedError("it cannot be converted for complex numbers")


def _part(value: Any, name: str) -> Any:
    if type(value) is list:
        return [_part(item, name) for item in value]
    return getattr(value, name) if isinstance(value, Complex) else value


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
        "Angle": _angle,
    },
    ignore=["Tout"],
)
