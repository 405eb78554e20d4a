"""Keras 3's operations for linear algebra, transforms, segments and losses."""

import math
import re
from collections.abc import Callable

import numpy as np

from onnxport import ops
from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.keras.config import dtype_of
from onnxport.formats.keras.rules.maths import floating, in_common_type, tensor_of
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import INT32, INT64, is_float
from onnxport.ops.factors import lu
from onnxport.ops.segments import unsorted_segment
from onnxport.ops.solvers import identity_like, log_determinant, solve_triangular
from onnxport.tensor import Operand, Size, Sizes, Tensor, arange, as_tensor, clip, maximum, op, pad, where
from onnxport.tensor.simplify import producer

_EPSILON = 1e-7


@rule("ops.Cholesky")
def cholesky(x: Tensor, *, upper: bool = False) -> Tensor:
    return ops.cholesky(x).mT if upper else ops.cholesky(x)


@rule("ops.CholeskyInverse")
def cholesky_inverse(x: Tensor, *, upper: bool = False) -> Tensor:
    inverse = solve_triangular(x, identity_like(x), lower=not upper)
    return inverse @ inverse.mT if upper else inverse.mT @ inverse


rule("ops.Det")(ops.det)
rule("ops.Inv")(ops.inv)
rule("ops.Slogdet")(log_determinant)


@rule("ops.Logdet")
def logdet(x: Tensor) -> Tensor:
    return log_determinant(x)[1]


@rule("ops.MatrixPower")
def matrix_power(x: Tensor, *, n: int) -> Tensor:
    return ops.matrix_power(x, n)


def _solved(solve: Callable[[Tensor, Tensor], Tensor], a: Operand, b: Operand) -> Tensor:
    left, right = in_common_type(a, b)
    return solve(left, right.unsqueeze(-1)).squeeze(-1) if right.rank < left.rank else solve(left, right)


@rule("ops.Solve")
def solve(a: Operand, b: Operand) -> Tensor:
    return _solved(ops.solve, a, b)


@rule("ops.SolveTriangular")
def triangular(a: Operand, b: Operand, *, lower: bool = False) -> Tensor:
    return _solved(lambda left, right: solve_triangular(left, right, lower), a, b)


@rule("ops.Qr")
def qr(x: Tensor, *, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    return ops.qr(x, mode == "complete")


@rule("ops.Eigh")
def eigh(x: Tensor) -> tuple[Tensor, Tensor]:
    return ops.eigh(x)


@rule("ops.SVD")
def svd(x: Tensor, *, full_matrices: bool = True, compute_uv: bool = True) -> tuple[Tensor, ...]:
    u, s, v = ops.svd(x, full_matrices and compute_uv)
    return (u, s, v.mT) if compute_uv else (s,)


@rule("ops.LuFactor")
def lu_factor(x: Tensor) -> tuple[Tensor, Tensor]:
    found = lu(x)
    return found.packed, ops.argsort(found.permutation, -1).astype(INT32)


def _precision(x: Tensor) -> Tensor:
    """The share of the largest singular value below which another is taken for noise."""
    return as_tensor(maximum(x.shape[-2], x.shape[-1])).astype(x.dtype) * float(np.finfo(x.dtype).eps)


@rule("ops.MatrixRank")
def matrix_rank(x: Tensor, *, tol: float | None = None) -> Tensor:
    s = ops.svd(x)[1]
    return (s > (_precision(x) * s[..., :1] if tol is None else tol)).astype(INT32).sum(-1)


@rule("ops.Pinv")
def pseudo_inverse(x: Tensor, *, rcond: float | None = None) -> Tensor:
    u, s, v = ops.svd(x)
    is_kept = s > (10 * _precision(x) if rcond is None else rcond) * s[..., :1]
    return (v * where(is_kept, 1 / s, 0).unsqueeze(-2)) @ u.mT


@rule("ops.Lstsq")
def least_squares(a: Operand, b: Operand, *, rcond: float | None = None) -> Tensor:
    left, right = in_common_type(a, b)
    u, s, v = ops.svd(left)
    share = _precision(left) if rcond is None else float(np.finfo(left.dtype).eps) if rcond < 0 else rcond
    return (v * where((s > 0) & (s >= share * s[0]), 1 / s, 0)) @ (u.mT @ right)


@rule("ops.CDist")
def distances(a: Operand, b: Operand) -> Tensor:
    x, y = map(floating, in_common_type(a, b))
    gaps = x.unsqueeze(-2) - y.unsqueeze(-3)
    return op.Sqrt((gaps * gaps).sum(-1))


def _fourier(axes: int, inverse: bool) -> Callable[..., tuple[Tensor, Tensor]]:
    def transform(parts: list[Tensor]) -> tuple[Tensor, Tensor]:
        y = ops.fft(ops.Complex(*parts), axes, inverse=inverse)
        return y.real, y.imag

    return transform


rule("ops.FFT")(_fourier(1, False))
rule("ops.FFT2")(_fourier(2, False))
rule("ops.IFFT2")(_fourier(2, True))


@rule("ops.RFFT")
def rfft(x: Tensor, *, fft_length: int | None = None) -> tuple[Tensor, Tensor]:
    y = ops.rfft(x, [fft_length or x.shape[-1]])
    return y.real, y.imag


@rule("ops.IRFFT")
def irfft(parts: list[Tensor], *, fft_length: int | None = None) -> Tensor:
    return ops.irfft(ops.Complex(*parts), [fft_length or 2 * (parts[0].shape[-1] - 1)])


@rule("ops.ExtractSequences")
def frames(x: Tensor, *, sequence_length: int, sequence_stride: int) -> Tensor:
    starts = arange(0, x.shape[-1] - sequence_length + 1, sequence_stride)
    return op.Gather(x, starts.unsqueeze(1) + arange(sequence_length), axis=-1)


@rule("ops.STFT")
def stft(
    x: Tensor,
    *,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    center: bool,
    window: object = None,
) -> tuple[Tensor, Tensor]:
    if center:
        x = pad(x, [*[(0, 0)] * (x.rank - 1), (fft_length // 2,) * 2], mode="reflect")
    pieces = frames(x, sequence_length=fft_length, sequence_stride=sequence_stride)
    return rfft(pieces * _window(window, sequence_length, fft_length, x))


def _window(name: object, length: int, fft_length: int, like: Tensor) -> Tensor:
    """In the middle of a frame."""
    if name not in (None, "hann", "hamming"):
        raise UnsupportedError("its window is neither 'hann' nor 'hamming'")
    before, steps = (fft_length - length) // 2, arange(length).astype(like.dtype)
    base = {"hann": 0.5, "hamming": 0.54, None: 1.0}[name]
    # TensorFlow's window is periodic only at an even length.
    weights = base - (1 - base) * op.Cos(steps * (2 * math.pi / max(length - length % 2, 1)))
    return pad(weights, [(before, fft_length - length - before)])


@rule("ops.ISTFT")
def istft(
    parts: list[Tensor],
    *,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    center: bool,
    length: int | None = None,
    window: object = None,
) -> Tensor:
    pieces = irfft(parts, fft_length=fft_length)
    if window is not None:
        # Each sample is divided by the squares of the weights in the frames that overlap there.
        weights = _window(window, sequence_length, fft_length, pieces)
        overlaps = pad(weights * weights, [(0, -fft_length % sequence_stride)]).reshape(-1, sequence_stride)
        pieces *= weights / overlaps.sum(0)[arange(fft_length) % sequence_stride]
    *leading, count, _ = pieces.shape
    total = fft_length + sequence_stride * (count - 1)
    columns = pieces.reshape(math.prod(leading), count, fft_length).mT
    y = op.Col2Im(columns, [1, total], [1, fft_length], strides=[1, sequence_stride]).reshape(*leading, total)
    start = fft_length // 2 if center else 0
    return y[..., start : total - start if length is None else start + length]


def _segments(kind: str) -> Callable[..., Tensor]:
    def reduce(data: Tensor, segment_ids: Operand, *, num_segments: int, sorted: bool = False) -> Tensor:
        if sorted:
            raise UnsupportedError("TensorFlow takes no number of segments for sorted ones")
        y = unsorted_segment(kind, data, tensor_of(segment_ids), num_segments)
        if kind in ("sum", "prod") or not is_float(data.dtype):
            return y
        nans = unsorted_segment(
            "sum", ops.isnan(data).astype(data.dtype), tensor_of(segment_ids), num_segments
        )
        return where(nans > 0, math.nan, y)

    return reduce


for _kind in ("sum", "max", "min", "prod"):
    rule(f"ops.Segment{_kind.title()}")(_segments(_kind))


@rule("ops.Scatter")
def scatter(indices: Operand, values: Operand, *, shape: Sizes) -> Tensor:
    return ops.scatter_nd(tensor_of(indices), tensor_of(values), shape)


@rule("ops.ScatterUpdate")
def scatter_update(x: Tensor, indices: Operand, updates: Operand, *, reduction: str | None = None) -> Tensor:
    positions, values = tensor_of(indices).astype(INT64), tensor_of(updates).astype(x.dtype)
    return op.ScatterND(x, positions, values, reduction=reduction or "none")


@rule("ops.SaturateCast")
def saturate_cast(x: Tensor, *, dtype: str) -> Tensor:
    target = dtype_of(dtype)
    ranges = [np.finfo(t) if is_float(t) else np.iinfo(t) for t in (x.dtype, target)]
    low, high = max(float(r.min) for r in ranges), min(float(r.max) for r in ranges)
    if float(np.array(high, x.dtype)) > high:
        high = float(np.nextafter(np.array(high, x.dtype), np.array(0, x.dtype)))
    return clip(x, np.array(low).astype(x.dtype), np.array(high).astype(x.dtype)).astype(target)


@rule("ops.InTopK")
def in_top_k(targets: Tensor, predictions: Tensor, *, k: int) -> Tensor:
    result: Tensor = tensorflow_op("InTopKV2", predictions, targets, k)
    return result


@rule("ops.MultiHot")
def multi_hot(x: Tensor, *, num_classes: int, axis: int, dtype: str | None = None) -> Tensor:
    hot = ops.one_hot(x, num_classes, 1.0, 0.0, axis).max(1 if x.rank > 1 else 0)
    return hot.astype(dtype_of(dtype or "float32"))


@rule("ops.BinaryCrossentropy")
def binary_crossentropy(target: Tensor, output: Tensor, *, from_logits: bool = False) -> Tensor:
    """Keras finds the logits behind a sigmoid, and so clips nothing."""
    target, logits = target.astype(output.dtype), output if from_logits else _behind(output, "Sigmoid")
    if logits is not None:
        return op.Relu(logits) - logits * target + op.Log1p(op.Exp(-abs(logits)))
    shares = clip(output, _EPSILON, 1 - _EPSILON)
    return -(target * op.Log(shares) + (1 - target) * op.Log(1 - shares))


def _behind(x: Tensor, activation: str) -> Tensor | None:
    node = producer(x, activation)
    return None if node is None else node[0]


@rule("ops.CategoricalCrossentropy")
def categorical_crossentropy(
    target: Tensor, output: Tensor, *, from_logits: bool = False, axis: int = -1
) -> Tensor:
    logits = output if from_logits else _behind(output, "Softmax")
    if logits is not None:
        return -(target.astype(output.dtype) * op.LogSoftmax(logits, axis=axis)).sum(axis)
    shares = clip(output / output.sum(axis, keepdims=True), _EPSILON, 1 - _EPSILON)
    return -(target.astype(output.dtype) * op.Log(shares)).sum(axis)


@rule("ops.SparseCategoricalCrossentropy")
def sparse_crossentropy(
    target: Tensor, output: Tensor, *, from_logits: bool = False, axis: int = -1
) -> Tensor:
    if output.axis(axis) != output.rank - 1:
        raise UnsupportedError("Keras takes the classes on the last axis only")
    logits = output if from_logits else _behind(output, "Softmax")
    logits = op.Log(clip(output, _EPSILON, 1 - _EPSILON)) if logits is None else logits
    classes = (target if target.rank == output.rank else target.unsqueeze(-1)).astype(INT64)
    return -op.GatherElements(op.LogSoftmax(logits, axis=-1), classes, axis=-1).squeeze(-1)


@rule("ops.PSNR")
def psnr(x: Tensor, y: Tensor, *, max_val: float) -> Tensor:
    return 20 * math.log10(max_val) - 10 * ops.log10(((x - y) * (x - y)).mean())


@rule("ops.Rearrange")
def rearrange(x: Tensor, pattern: str, **sizes: int) -> Tensor:
    """A pattern such as `b (h w) c -> b h w c`."""
    source, _, target = pattern.partition("->")
    before, after = (
        [group.strip("()").split() for group in re.findall(r"\(.*?\)|\w+", s)] for s in (source, target)
    )
    names = [name for group in before for name in group]
    if len(before) != x.rank or sorted(names) != sorted(name for group in after for name in group):
        raise InvalidModelError(f"the pattern {pattern!r:.80} does not fit a tensor of rank {x.rank}")
    known: dict[str, Size] = dict(sizes)
    for group, size in zip(before, x.shape, strict=True):
        given = math.prod(sizes.get(name, 1) for name in group)
        known |= {name: size // given for name in group if name not in sizes}
    y = x.reshape([known[name] for name in names]).transpose(
        [names.index(n) for group in after for n in group]
    )
    return y.reshape([math.prod(known[name] for name in group) for group in after])
