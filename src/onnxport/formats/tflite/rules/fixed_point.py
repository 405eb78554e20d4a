"""What the operators of TFLite Micro's signal library share: C's integer arithmetic, and their state."""

import numpy as np

from onnxport import ops
from onnxport.formats.tflite.rules.table import Stored
from onnxport.graph.dtypes import INT64, DType
from onnxport.tensor import Tensor, as_tensor, constant, maximum
from onnxport.translation import state

LOWEST, HIGHEST = -(1 << 15), (1 << 15) - 1  # of an int16


def wrapped(x: Tensor, dtype: DType) -> Tensor:
    """An int64, as it would be had it been computed in a narrower type."""
    return x.astype(dtype).astype(INT64)


def shifted(x: Tensor, bits: int | Tensor) -> Tensor:
    return ops.right_shift(x, as_tensor(bits, x))


def bit_length(x: Tensor) -> Tensor:
    return (x.unsqueeze(-1) >= constant([1 << k for k in range(32)])).astype(INT64).sum(-1)


def leading_bits(x: Tensor, count: int) -> Tensor:
    """Those after the highest one."""
    return shifted(x * (1 << count), maximum(bit_length(x) - 1, 0)) % (1 << count)


def kept(results: Stored, role: str, shape: list[int], dtype: DType) -> tuple[str, Tensor]:
    """The name and the value of what an operator keeps between calls, which starts as zeros."""
    name = f"{results[0].name}/{role}"
    return name, state.read(name, constant(np.zeros(shape, dtype)))
