"""The simplest quantization, which is the one that integer kernels take."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from onnxport.graph.dtypes import FLOAT32, INT8, INT16, UINT8, Array, DType
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node

# Within these, dequantizing and quantizing again gives back every integer.
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-30, 1e30


@dataclass(frozen=True)
class Encoding:
    """One float32 scale and one zero point for a whole float32 tensor."""

    scale: float
    zero_point: int
    dtype: DType

    @staticmethod
    def of(node: Node) -> Encoding | None:
        """That of a QuantizeLinear or DequantizeLinear, if it is so simple."""
        if node.input(2) is None or (scale := node[1].known) is None or (zero := node[2].known) is None:
            return None
        real = node[0] if node.op == "QuantizeLinear" else node.output
        is_float32 = real.dtype == scale.dtype == FLOAT32 and not node.attrs.get("precision")
        if not (is_float32 and scale.ndim == zero.ndim == 0 and zero.dtype in (INT8, UINT8, INT16)):
            return None
        is_reversible = _SMALLEST_SCALE < scale < _LARGEST_SCALE
        return Encoding(scale.item(), zero.item(), zero.dtype) if is_reversible else None

    @property
    def operands(self) -> tuple[Array, Array]:
        return np.array(self.scale, FLOAT32), np.array(self.zero_point, self.dtype)

    def quantize(self, x: Tensor) -> Tensor:
        return op.QuantizeLinear(x, *self.operands)

    def dequantize(self, x: Tensor) -> Tensor:
        return op.DequantizeLinear(x, *self.operands)

    def code(self, value: float) -> int:
        """What `quantize` makes of a number."""
        limits = np.iinfo(self.dtype)
        with np.errstate(over="ignore"):
            steps = np.rint(np.float32(value) / np.float32(self.scale))
        return int(np.clip(float(steps) + self.zero_point, limits.min, limits.max))
