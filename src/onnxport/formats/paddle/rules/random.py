"""Random numbers, which have Paddle's distribution."""

from onnxport import ops
from onnxport.base.diagnostics import notify
from onnxport.formats.paddle.datatypes import TypeCode, dtype_of
from onnxport.formats.paddle.rules.creation import SHAPE
from onnxport.formats.paddle.rules.elementwise import scalar
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import FLOAT64, INT64
from onnxport.tensor import Operand, Size, Sizes, Tensor, arange, full, op, vector


def notify_of_seed(seed: int) -> None:
    if seed:
        notify("a seeded random operator keeps its distribution, but not Paddle's numbers")


@rule("gaussian", f"gaussian_random({SHAPE})")
def gaussian(
    shape: Sizes = (), *, mean: float = 0.0, std: float = 1.0, seed: int = 0, dtype: TypeCode = "float32"
) -> Tensor:
    notify_of_seed(seed)
    return ops.random_normal(shape, dtype_of(dtype)) * std + mean


@rule("uniform", f"uniform_random({SHAPE})")
def uniform(
    shape: Sizes = (),
    min: Operand = -1.0,
    max: Operand = 1.0,
    *,
    seed: int = 0,
    dtype: TypeCode = "float32",
    diag_num: int = 0,
    diag_step: int = 0,
    diag_val: float = 1.0,
) -> Tensor:
    low, high = (scalar(bound, dtype_of(dtype)) for bound in (min, max))
    notify_of_seed(seed)
    noise = ops.random_uniform(shape, dtype_of(dtype)) * (high - low) + low
    if not diag_num:
        return noise
    fixed = arange(diag_num).unsqueeze(1) * (diag_step + 1)
    return op.ScatterND(noise.flatten(), fixed, full(diag_num, diag_val, noise.dtype)).reshape(shape)


@rule(f"randint({SHAPE})")
def randint(shape: Sizes = (), *, low: int, high: int, seed: int = 0, dtype: TypeCode = "int64") -> Tensor:
    notify_of_seed(seed)
    steps = (ops.random_uniform(shape, FLOAT64) * (high - low)).astype(INT64)
    return (op.Min(steps, high - low - 1) + low).astype(dtype_of(dtype))


@rule("multinomial(X)")
def multinomial(weights: Tensor, num_samples: Size = 1, *, replacement: bool = False) -> Tensor:
    # Each category waits for a time that is exponential in its weight, and the first to come is drawn.
    rates = weights.unsqueeze(-2) if replacement else weights
    shape = [*weights.shape[:-1], *([num_samples] if replacement else []), weights.shape[-1]]
    speeds = rates / -op.Log(ops.random_uniform(shape, weights.dtype))
    return (
        op.ArgMax(speeds, axis=-1, keepdims=False) if replacement else op.TopK(speeds, vector(num_samples))[1]
    )


@rule("bernoulli(X)")
def bernoulli(p: Tensor) -> Tensor:
    return (ops.random_uniform(p.shape, p.dtype) < p).astype(p.dtype)


@rule("randperm()")
def randperm(*, n: int, dtype: TypeCode, seed: int = 0) -> Tensor:
    notify_of_seed(seed)
    return op.TopK(ops.random_uniform([n], FLOAT64), [n])[1].astype(dtype_of(dtype))


def _waiting_times(like: Tensor) -> Tensor:
    return -op.Log(1 - ops.random_uniform(like.shape, like.dtype))


@rule("exponential_", "exponential(X, lam=threshold)")
def exponential(x: Tensor, *, lam: float) -> Tensor:
    return _waiting_times(x) / lam


@rule("gumbel_softmax(X)")
def gumbel_softmax(x: Tensor, *, temperature: float, hard: bool, axis: int) -> Tensor:
    scores = (x - op.Log(_waiting_times(x) + 1e-30)) / temperature  # a wait of 0 would make NaN
    return op.Hardmax(scores, axis=axis) if hard else op.Softmax(scores, axis=axis)
