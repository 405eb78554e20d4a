"""The rounding that quantization-aware training puts in a float model."""

from onnxport.tensor import Operand, Tensor, as_tensor, clip, op, where
from onnxport.tensor.surrogates import with_gradient_of

Range = tuple[Tensor, Tensor]


def fake_quant(x: Tensor, low: Operand, high: Operand, bits: int = 8, narrow_range: bool = False) -> Tensor:
    """The range is first shifted so that zero is a step. Its bounds may be vectors over the last axis."""
    given = as_tensor(low, x), as_tensor(high, x)
    low, high, scale = nudged(*given, bits, narrow_range)
    rounded = op.Add(op.Floor((clip(x, low, high) - low) * (1 / scale) + 0.5) * scale, low)
    return straight_through(rounded, x, (low, high), given)


def nudged(low: Tensor, high: Tensor, bits: int, narrow_range: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The shifted range, and its step."""
    first, last = int(narrow_range), 2**bits - 1
    scale = (high - low) / (last - first)
    zero = clip(op.Floor(first - low / scale + 0.5), first, last)
    return (first - zero) * scale, (last - zero) * scale, scale


def straight_through(rounded: Tensor, x: Tensor, inside: Range, bounds: Range) -> Tensor:
    """Training sees no rounding: the gradient goes to `x` where that is `inside`, and else to a bound."""
    return with_gradient_of(rounded, where(x < inside[0], bounds[0], where(x > inside[1], bounds[1], x)))
