"""Complex numbers as a pair of real tensors, since no ONNX operator computes with them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxport.graph.dims import Dims
from onnxport.graph.dtypes import Array, DType
from onnxport.ops.arithmetic import hypot
from onnxport.tensor import Operand, Size, Tensor, as_tensor, constant, full_like, maximum, op, stack, unstack


@dataclass(frozen=True, eq=False)
class Complex:
    """The two parts have the same type and shape."""

    real: Tensor
    imag: Tensor

    @staticmethod
    def of(value: Complex | Tensor | Array) -> Complex:
        if isinstance(value, np.ndarray):
            return Complex(constant(value.real.copy()), constant(value.imag.copy()))
        return value if isinstance(value, Complex) else Complex(value, full_like(value, 0))

    @staticmethod
    def from_pairs(pairs: Tensor) -> Complex:
        """From ONNX's form, in which the last axis holds the two parts."""
        return Complex(*unstack(pairs, -1, 2))

    def parts(self) -> list[Tensor]:
        return [self.real, self.imag]

    def with_parts(self, real: Tensor, imag: Tensor) -> Complex:
        return Complex(real, imag)

    def pairs(self) -> Tensor:
        return stack([self.real, self.imag], -1)

    @property
    def dtype(self) -> DType:
        return np.result_type(self.real.dtype, np.complex64)

    @property
    def dims(self) -> Dims | None:
        return self.real.dims

    @property
    def rank(self) -> int:
        return self.real.rank

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.real.shape

    def map(self, function: Callable[[Tensor], Tensor]) -> Complex:
        """Apply a function that is linear over the reals, such as any that only moves elements."""
        return Complex(function(self.real), function(self.imag))

    def conj(self) -> Complex:
        return Complex(self.real, -self.imag)

    def squared_magnitude(self) -> Tensor:
        return self.real * self.real + self.imag * self.imag

    def __abs__(self) -> Tensor:
        return hypot(self.real, self.imag)

    def __neg__(self) -> Complex:
        return self.map(op.Neg)

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            return self.product(other, op.Mul)
        factor = as_tensor(other, self.real)
        return self.map(lambda part: part * factor)

    def __matmul__(self, other: Complex) -> Complex:
        return self.product(other, op.MatMul)

    def __truediv__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            size = maximum(abs(other.real), abs(other.imag))
            scaled = other / size  # so that its square neither overflows nor vanishes
            return self * scaled.conj() / scaled.squared_magnitude() / size
        divisor = as_tensor(other, self.real)
        return self.map(lambda part: part / divisor)

    def product(self, other: Complex, times: Callable[[Tensor, Tensor], Tensor]) -> Complex:
        return Complex(
            times(self.real, other.real) - times(self.imag, other.imag),
            times(self.real, other.imag) + times(self.imag, other.real),
        )


def holds_complex(value: object) -> bool:
    """Whether it is a pair, or a list with one at any depth."""
    return any(map(holds_complex, value)) if type(value) is list else type(value) is Complex


def part_of(value: Any, name: str) -> Any:
    """A value or nested lists, with the `real` or the `imag` part in the place of each pair."""
    if type(value) is list:
        return [part_of(item, name) for item in value]
    return getattr(value, name) if isinstance(value, Complex) else value


def on_each_part(rule: Callable[[list[Any]], list[Any]], operands: list[Any]) -> list[Any]:
    """The results of a rule that treats the two parts alike, as one does that only moves or adds elements."""

    def paired(real: Any, imag: Any) -> Any:
        return list(map(paired, real, imag)) if isinstance(real, list) else Complex(real, imag)

    return list(map(paired, rule(part_of(operands, "real")), rule(part_of(operands, "imag"))))
