"""Random numbers. They have a framework's distribution, but never its sequence."""

from onnxport.base.diagnostics import notify
from onnxport.graph.dtypes import FLOAT32, FLOAT64, DType
from onnxport.tensor import Operand, Sizes, Tensor, full, op


def random_uniform(shape: Sizes | Tensor, dtype: DType = FLOAT32) -> Tensor:
    """From 0 up to 1."""
    return op.RandomUniformLike(_template(shape, dtype)).astype(dtype)


def random_normal(shape: Sizes | Tensor, dtype: DType = FLOAT32) -> Tensor:
    return op.RandomNormalLike(_template(shape, dtype)).astype(dtype)


def random_mask(shape: Sizes | Tensor, rate: Operand) -> Tensor:
    """Each element is false with the probability `rate`."""
    return random_uniform(shape) >= op.Cast(rate, to=FLOAT32)


def _template(shape: Sizes | Tensor, dtype: DType) -> Tensor:
    return full(shape, 0, FLOAT64 if dtype == FLOAT64 else FLOAT32)


def seed_of_pair(first: int, second: int, framework: str) -> float | None:
    """ONNX's seed, a float32, for an operator that has two. Two zeros ask for none."""
    if not (first or second):
        return None
    notify(f"a seeded random operator gives numbers of the same distribution, but not {framework}'s own")
    return float((first * 8191 + second) % 2**24)
