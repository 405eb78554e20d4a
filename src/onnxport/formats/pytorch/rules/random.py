"""Random numbers. They have PyTorch's distributions, but come from the runtime's own generator."""

import math

from onnxport import ops
from onnxport.formats.pytorch.rules.table import Scalar, cast, rule
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT64, DType
from onnxport.ops.sampling import categories
from onnxport.tensor import Size, Sizes, Tensor


@rule("randint")
def randint(*, low: Size = 0, high: Size, size: Sizes) -> Tensor:
    return ops.floor(ops.random_uniform(size, FLOAT64) * (high - low)).astype(INT64) + low


@rule("randint_like")
def randint_like(x: Tensor, *, low: Size = 0, high: Size) -> Tensor:
    return randint(low=low, high=high, size=x.shape)


@rule("randperm")
def randperm(*, n: Size) -> Tensor:
    return ops.argsort(ops.random_uniform([n], FLOAT64), assume_no_nan=True)


@rule("bernoulli")
def bernoulli(x: Tensor, p: Scalar | None = None) -> Tensor:
    return ops.random_uniform(x.shape) < cast(x if p is None else p, FLOAT32)


@rule("uniform")
def uniform(x: Tensor, **bounds: float) -> Tensor:
    low, high = bounds.get("from", 0), bounds.get("to", 1)
    return ops.random_uniform(x.shape, x.dtype) * (high - low) + low


@rule("normal")
def normal(mean: Scalar, std: Scalar = 1, *, size: Sizes = (), dtype: DType) -> Tensor:
    centre, spread = cast(mean, dtype), cast(std, dtype)
    return ops.random_normal(size or (centre + spread).shape, dtype) * spread + centre


@rule("normal_functional")
def normal_like(x: Tensor, *, mean: float = 0, std: float = 1) -> Tensor:
    return normal(mean, std, size=x.shape, dtype=x.dtype)


@rule("exponential")
def exponential(x: Tensor, *, lambd: float = 1) -> Tensor:
    return ops.log1p(-ops.random_uniform(x.shape, x.dtype)) / -lambd


@rule("log_normal")
def log_normal(x: Tensor, *, mean: float = 1, std: float = 2) -> Tensor:
    return ops.exp(normal_like(x, mean=mean, std=std))


@rule("cauchy")
def cauchy(x: Tensor, *, median: float = 0, sigma: float = 1) -> Tensor:
    return ops.tan((ops.random_uniform(x.shape) - 0.5) * math.pi) * sigma + median


@rule("geometric")
def geometric(x: Tensor, *, p: float) -> Tensor:
    return ops.floor(ops.log1p(-ops.random_uniform(x.shape)) / math.log1p(-p)) + 1


@rule("multinomial")
def multinomial(x: Tensor, *, num_samples: Size, replacement: bool = False) -> Tensor:
    """Without replacement the classes race, each with an exponential time whose rate is its weight."""
    weights = x.astype(FLOAT64).reshape(-1, x.shape[-1])
    if replacement:
        drawn = categories(ops.log(weights), ops.random_uniform([weights.shape[0], num_samples], FLOAT64))
    else:
        speeds = ops.where(weights > 0, weights / abs(exponential(weights)), -1)
        drawn = ops.top_k(speeds, num_samples, assume_no_nan=True)[1]
    return drawn if x.rank == 2 else drawn.squeeze(0)
