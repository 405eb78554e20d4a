"""The rounding that quantization-aware training puts in a float model."""

from onnxport.tensor import Operand, Tensor, as_tensor, clip, op


def fake_quant(x: Tensor, low: Operand, high: Operand, bits: int = 8, narrow_range: bool = False) -> Tensor:
    """The range is first shifted so that zero is a step. Its bounds may be vectors over the last axis."""
    low, high = as_tensor(low, x), as_tensor(high, x)
    first, last = int(narrow_range), 2**bits - 1
    scale = (high - low) / (last - first)
    zero = clip(op.Floor(first - low / scale + 0.5), first, last)
    low, high = (first - zero) * scale, (last - zero) * scale
    return op.Add(op.Floor((clip(x, low, high) - low) * (1 / scale) + 0.5) * scale, low)
