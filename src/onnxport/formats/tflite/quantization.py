"""How a tensor's integers stand for real numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tflite.flatbuffer import Table
from onnxport.graph.dtypes import FLOAT32, INT32, INT64, Array, DType
from onnxport.graph.types import TensorType
from onnxport.graph.weights import Weight
from onnxport.tensor import Tensor, clip, constant, op


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero_point), with the parameters shaped as DequantizeLinear takes them."""

    scale: Array
    zero_point: Array  # of the stored type
    axis: int | None = None
    block_size: int | None = None

    def same_as(self, other: Quantization | None) -> bool:
        return (
            other is not None
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero_point, other.zero_point)
        )

    def of_products(self, kernel: Quantization, bias: TensorType) -> Quantization:
        """That of the sums in which a kernel adds up products of these values with its weights."""
        scale = np.asarray(self.scale * kernel.scale)
        last = len(bias.dims) - 1 if bias.dims else 0  # a bias may have leading axes of size 1
        return Quantization(scale, np.zeros(scale.shape, bias.dtype), last if scale.ndim else None)

    def dequantize(self, x: Tensor) -> Tensor:
        if x.dtype == INT64 and x.is_constant and not self.zero_point.any():
            return self._dequantize_wide_bias(x.numpy())
        if x.dtype == INT64 or (x.dtype == INT32 and self.zero_point.any()):
            return self.to_floats(x)  # DequantizeLinear is not defined for these
        zero_point = None if x.dtype == INT32 else self.zero_point
        return op.DequantizeLinear(x, self.scale, zero_point, axis=self.axis, block_size=self.block_size)

    def dequantize_weights(self, x: Tensor) -> Tensor:
        """For a kernel that rounds its float activations to bytes. Only these weights omit a zero point."""
        if self.zero_point.astype(INT64).any() or x.dtype == INT64:
            return self.dequantize(x)
        return op.DequantizeLinear(x, self.scale, axis=self.axis, block_size=self.block_size)

    def quantize(self, x: Tensor) -> Tensor:
        dtype = self.zero_point.dtype
        if dtype in (INT32, INT64):
            steps = op.Round(x / self._spread(self.scale, x))
            return steps.astype(dtype) + self._spread(self.zero_point, x)
        return op.QuantizeLinear(x, self.scale, self.zero_point, axis=self.axis, block_size=self.block_size)

    def to_floats(self, x: Tensor) -> Tensor:
        """`dequantize` in plain arithmetic, which turns a constant into floats."""
        zero_point = self._spread(self.zero_point.astype(FLOAT32), x)
        return (x.astype(FLOAT32) - zero_point) * self._spread(self.scale, x)

    def saturate(self, x: Tensor) -> Tensor:
        """Real numbers held to the range that the integers cover."""
        limits, zero_point = _limits(self.zero_point.dtype), self.zero_point.astype(FLOAT32)
        bounds = (np.asarray((np.float32(limit) - zero_point) * self.scale, FLOAT32) for limit in limits)
        return clip(x, *(self._spread(bound, x) for bound in bounds))

    def read_as(self, other: Quantization, x: Tensor) -> Tensor:
        """What real numbers become when they are stored in this encoding and read in the other."""
        if self.same_as(other):
            return x
        shift = (self.zero_point.astype(FLOAT32) - other.zero_point.astype(FLOAT32)) * other.scale
        return self.saturate(x) * float(other.scale / self.scale) + float(shift)

    def _dequantize_wide_bias(self, bias: Array) -> Tensor:
        """As int32, with a coarser scale for any element that needs more bits than float32 keeps anyway."""
        magnitude = np.abs(bias.astype(np.float64))
        bits = np.frexp(magnitude if self.scale.shape == bias.shape else magnitude.max(initial=0))[1]
        shift = np.maximum(bits - 31, 0)
        scale = np.asarray(np.ldexp(self.scale, shift), FLOAT32)
        return op.DequantizeLinear((bias >> shift).astype(INT32), scale, axis=self.axis)

    def _spread(self, parameter: Array, x: Tensor) -> Tensor:
        """A parameter in a shape that broadcasts against `x`."""
        values = constant(parameter)
        if self.axis is None:
            return values
        if self.block_size is None:
            return values.reshape(-1, *[1] * (x.rank - 1 - self.axis))
        owners = np.arange(int(x.shape[self.axis])) // self.block_size
        spread = partial(np.take, parameter, owners, self.axis)
        return constant(Weight(tuple(map(int, x.shape)), parameter.dtype, spread))


def read_quantization(
    parameters: Table, dtype: DType, shape: tuple[int, ...], tensor: Callable[[int], Array]
) -> Quantization | None:
    """`tensor` gives the tensor of an index, which is how blockwise scales are stored."""
    if details := parameters.union("details", "QuantizationDetails"):
        if details.kind not in ("BlockwiseQuantization", "MultiAxisQuantization"):
            raise UnsupportedError(f"it has {details.kind}, which only its own delegate can read")
        scale = tensor(details.scales).astype(FLOAT32)
        zero_point = tensor(details.zero_points) if details.zero_points >= 0 else np.zeros(1)
        return _on_grid(scale, _zero_points(zero_point, scale, dtype), shape, _block_shape(details, shape))
    scale = parameters.scale
    if not scale.any():
        return None
    zero_point = _zero_points(parameters.zero_point, scale, dtype)
    if len(scale) == 1:
        return Quantization(scale.reshape(()), zero_point.reshape(()))
    # Converters give a bias the axis of its filter, and may give it leading axes of size 1.
    is_a_vector = shape[-1:] == (len(scale),) and all(size == 1 for size in shape[:-1])
    axis = len(shape) - 1 if is_a_vector else parameters.quantized_dimension
    if not 0 <= axis < len(shape) or shape[axis] != len(scale):
        raise InvalidModelError(f"it has {len(scale)} scales for axis {axis} of shape {list(shape)}")
    return Quantization(scale, zero_point, axis)


def _limits(dtype: DType) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return limits.min, limits.max


def _zero_points(stored: Array, scale: Array, dtype: DType) -> Array:
    if stored.size not in (0, 1, scale.size):
        raise InvalidModelError(f"it has {scale.size} scales and {stored.size} zero points")
    values, (low, high) = np.resize(stored.astype(INT64), scale.shape), _limits(dtype)
    if np.any((values < low) | (values > high)):
        raise InvalidModelError(f"its zero point is not a value of type {dtype.name}")
    return values.astype(dtype)


def _block_shape(details: Table, shape: tuple[int, ...]) -> list[int]:
    """How many elements along each axis share a scale."""
    if details.kind == "BlockwiseQuantization":
        return details.block_shape.tolist() or [*[1] * (len(shape) - 1), details.block_size]
    block = [1 if axis in details.quantized_dimensions else size for axis, size in enumerate(shape)]
    return [*block[:-1], details.block_size] if details.block_size else block


def _on_grid(scale: Array, zero_point: Array, shape: tuple[int, ...], block: list[int]) -> Quantization:
    """ONNX has blocks along one axis, so the parameters are repeated along the others."""
    if not block or len(block) != len(shape) or min(block) < 1:
        raise InvalidModelError(f"blocks of {block} do not fit its shape {list(shape)}")
    grid = [-(-size // width) for size, width in zip(shape, block, strict=True)]
    if scale.size != np.prod(grid):
        raise InvalidModelError(f"it has {scale.size} scales for {grid} blocks")
    widest = int(np.argmax(block))
    owners = [np.arange(size) // width for size, width in zip(shape, block, strict=True)]
    owners[widest] = np.arange(grid[widest])
    scale, zero_point = (values.reshape(grid)[np.ix_(*owners)] for values in (scale, zero_point))
    return Quantization(scale, zero_point, widest, block[widest])
