"""Element-wise maths and logic."""

from onnxport.graph.dtypes import is_float
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Tensor, op, where


@decomposes("Log1p")
def log1p(x: Tensor) -> Tensor:
    # The rounding error of 1 + x cancels in log(u) / (u - 1).
    u = 1 + x
    return where(u == 1, x, op.Log(u) * where(u == x, 1, x / (u - 1)))


@decomposes("Expm1")
def expm1(x: Tensor) -> Tensor:
    # The rounding error of exp(x) cancels in (u - 1) / log(u).
    u = op.Exp(x)
    return where(u == 1, x, (u - 1) * where(abs(x) < 1, x / op.Log(u), 1))


@decomposes("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    if is_float(a.dtype) and not fmod:
        rest = op.Mod(a, b, fmod=1)
    else:
        rest = a - (op.Sign(a / b) * op.Floor(abs(a / b)) if is_float(a.dtype) else op.Div(a, b)) * b
    return rest if fmod else where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)
