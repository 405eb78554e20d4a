"""Python's binary operators on tensors, with numpy's meaning."""

from collections.abc import Callable

import numpy as np

from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import BOOL, FLOAT64, INT64, STRING, UNKNOWN, DType, is_float, is_integer
from onnxport.tensor import literals, op
from onnxport.tensor.core import Number, Operand, Tensor


def promote(*operands: Operand) -> list[Tensor]:
    """The operands in their common type.

    It is numpy's, except that an int64 scalar beside a float counts as a Python integer.
    Otherwise `x / x.shape[0]` would change its type with whether that size is fixed.
    """
    typed = [literals.as_tensor(x) for x in operands if not literals.is_weak(x)]
    if not typed and any(isinstance(x, Number) for x in operands):
        typed = [literals.as_tensor(x) for x in operands if isinstance(x, Number)]
    elif not typed:
        typed = [literals.constant(max(operands, key=lambda x: "biuf".find(literals.kind_of(x))))]
    generic = [x for x in typed if x.dtype == UNKNOWN]
    if generic:
        tensors = [literals.as_tensor(x, generic[0]) for x in operands]
        return [op.CastLike(x, generic[0]) if _is_count(x) or x.dtype == BOOL else x for x in tensors]
    dtypes = {x.dtype for x in typed}
    if len(dtypes) > 1 and any(map(is_float, dtypes)):
        dtypes = {x.dtype for x in typed if not _is_count(x)}
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)
    for operand in operands:
        if literals.is_weak(operand):
            dtype = _widened(dtype, operand)
    return [literals.as_tensor(x, dtype).astype(dtype) for x in operands]


def _is_count(x: Tensor) -> bool:
    return x.dtype == INT64 and x.dims == ()


def _widened(dtype: DType, literal: Operand) -> DType:
    kind = literals.kind_of(literal)
    if kind == "f" and (dtype == BOOL or is_integer(dtype)):
        return FLOAT64
    return INT64 if kind == "i" and dtype == BOOL else dtype


def binary(symbol: str, a: Operand, b: Operand) -> Tensor:
    if type(a) is Tensor and type(b) is Tensor and a.dtype == b.dtype != UNKNOWN:
        return _OPERATORS[symbol](a, b)
    if Number not in (type(a), type(b)) or not (literals.is_weak(a) and literals.is_weak(b)):
        return _OPERATORS[symbol](*promote(a, b))
    left, right = promote(a, b)
    if left.dtype == BOOL and symbol not in ("&", "|", "^"):
        left, right = left.astype(INT64), right.astype(INT64)  # in Python, True + True is 2
    result = _OPERATORS[symbol](left, right)
    return result.item() if result.is_constant and result.dims == () else _as_number(result)


def _as_number(x: Tensor) -> Tensor:
    return Number.of(x) if x.dims == () else x


def _true_divide(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype == BOOL or is_integer(a.dtype):
        a, b = a.astype(FLOAT64), b.astype(FLOAT64)
    return op.Div(a, b)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if is_float(a.dtype):
        # Floor(a / b) is one too large where the quotient rounds up, as for 1.0 // 0.1.
        rest = op.Mod(a, b, fmod=1)
        is_past = (rest != 0) & ((rest < 0) ^ (b < 0))
        whole, quotient = op.Round((a - rest) / b) - is_past.astype(a.dtype), a / b
        # A zero has the sign of the quotient.
        return op.Where(b == 0, quotient, op.Where(abs(whole) > 0, whole, quotient * 0))
    if a.dtype == UNKNOWN:
        return op.Div(a - a % b, b)
    truncated = op.Div(a, b)
    if a.dtype.kind == "u" or (_never_negative(a) and _never_negative(b)):
        return truncated
    nearest = truncated * b
    return truncated - op.Where(b > 0, nearest > a, nearest < a).astype(a.dtype)


def _never_negative(x: Tensor) -> bool:
    if x.contents is not None:
        return all(isinstance(e, Symbol) or (e is not None and e >= 0) for e in x.contents)
    return x.known is not None and bool(np.all(x.known >= 0))


def _add(a: Tensor, b: Tensor) -> Tensor:
    return op.Or(a, b) if a.dtype == BOOL else op.StringConcat(a, b) if a.dtype == STRING else op.Add(a, b)


def _logical(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: op.call(f"Bitwise{name}" if is_integer(a.dtype) else name, a, b)


_OPERATORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "+": _add,
    "-": op.Sub,
    "*": lambda a, b: op.And(a, b) if a.dtype == BOOL else op.Mul(a, b),
    "/": _true_divide,
    "//": _floor_divide,
    "%": op.Mod,
    "**": op.Pow,
    "@": op.MatMul,
    "&": _logical("And"),
    "|": _logical("Or"),
    "^": _logical("Xor"),
    "<<": lambda a, b: op.BitShift(a, b, direction="LEFT"),
    ">>": lambda a, b: op.BitShift(a, b, direction="RIGHT"),
    "<": op.Less,
    "<=": op.LessOrEqual,
    ">": op.Greater,
    ">=": op.GreaterOrEqual,
    "==": op.Equal,
    "!=": lambda a, b: op.Not(op.Equal(a, b)),
}
