"""How far an array is from the framework's, and how far it may be."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from onnxport.graph.dtypes import FLOAT16, FLOAT64, Array, DType, dtype_name, is_float

Verdict: TypeAlias = Literal["match", "inconclusive", "mismatch"]
# A result that should be zero comes out as noise of about this size, which no share of it covers.
NOISE_OF_ZERO = 1e-6
_PLAIN_MOVE = 2  # as a multiple of the tolerance
_STEP_ROUNDING = 1.001  # whole steps are not quite whole as floats


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `rtol` of itself, plus `atol`, plus `share` of the tensor's scale."""

    rtol: float = 0.0
    atol: float = 0.0
    share: float = 0.0
    # The size of a quantization step, in the tensor's own units.
    step: float | None = None
    # How far the framework's own answers lie apart, which is allowed where it is more than the rest.
    spread: float = 0.0

    def scaled(self, factor: float) -> "Tolerance":
        return replace(self, rtol=self.rtol * factor, share=self.share * factor)

    def allowed(self, magnitudes: Array, scale: Array | float) -> Array:
        return np.asarray(self.rtol * magnitudes + self.atol + self.share * scale)


class Limits(NamedTuple):
    """What the user chose. Where one applies, the framework's spread is not allowed besides."""

    rtol: float | None = None
    atol: float | None = None
    steps: float | None = None
    fp16: bool = False

    @property
    def are_chosen(self) -> bool:
        return any(x is not None for x in (self.rtol, self.atol, self.steps))

    def tolerance(self, dtype: DType, step: float | None = None, spread: float = 0.0) -> Tolerance:
        if step is not None and self.steps is not None:
            return Tolerance(atol=step * self.steps * _STEP_ROUNDING, step=step)
        if not is_float(dtype):
            return Tolerance() if step is None else Tolerance(atol=step, step=step, spread=spread)
        rtol, share = (1e-2, 1e-2) if self.fp16 or dtype == FLOAT16 else (1e-3, 1e-4)
        rtol, share = (1e-7, 1e-8) if dtype == FLOAT64 else (rtol, share)
        rtol = rtol if self.rtol is None else self.rtol
        if self.atol is not None:
            return Tolerance(rtol, self.atol, step=step)
        return Tolerance(rtol, step or 0.0, share, step, spread if self.rtol is None else 0.0)


@dataclass(frozen=True)
class Comparison:
    """One tensor against the framework's, over every call."""

    name: str
    verdict: Verdict
    absolute: float  # the largest error
    relative: float  # that, as a share of the tensor's scale
    cosine: float | None
    allowed: float  # at the element that goes furthest past its limit, or else at the largest error
    steps: float | None = None  # the largest error, for a quantized tensor
    remark: str = ""
    call: int = 0  # the first that mismatches
    is_noise: bool = False  # whether the framework's own rounding is as large as all that the tensor does


def describe(array: Array) -> str:
    return f"{'string' if array.dtype.kind == 'U' else dtype_name(array.dtype)}{list(array.shape)}"


def errors(got: Array, want: Array) -> Array:
    """For each element. A NaN or an infinity is right only where the framework has the same."""
    if want.dtype.kind == "U":
        return np.asarray(got != want, FLOAT64)
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.abs(got.astype(FLOAT64) - want.astype(FLOAT64))
    if not is_float(want.dtype):
        # Large integers that differ can be equal as floats.
        return np.asarray(np.maximum(distance, got != want))
    is_same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(is_same, 0.0, np.where(np.isnan(distance), np.inf, distance))


def largest_gap(left: Iterable[Array], right: Iterable[Array]) -> float:
    """Between two of the framework's own answers, where they can be compared."""
    gaps = (errors(a, b) for a, b in zip(left, right, strict=True) if a.shape == b.shape)
    return max((float(gap.max(initial=0, where=np.isfinite(gap))) for gap in gaps), default=0.0)


def _magnitudes(want: Array) -> Array:
    if want.dtype.kind == "U":
        return np.ones(want.shape)
    return np.asarray(np.nan_to_num(np.abs(want.astype(FLOAT64)), nan=0, posinf=0))


def _scale(magnitudes: Array) -> float:
    """The largest, unless that is an outlier such as a mask's 1e9, which would excuse any error."""
    largest = float(magnitudes.max(initial=0))
    return (
        largest if largest <= 1 else min(largest, max(1, 100 * float(np.median(magnitudes[magnitudes > 0]))))
    )


def compare(name: str, gots: Sequence[Array], wants: Sequence[Array], tolerance: Tolerance) -> Comparison:
    for call, (got, want) in enumerate(zip(gots, wants, strict=True)):
        if describe(got) != describe(want):
            remark = f"is {describe(got)}, and should be {describe(want)}"
            return Comparison(name, "mismatch", math.inf, math.inf, None, 0.0, None, remark, call)
    sizes = [want.size for want in wants]
    got, want = (np.concatenate([x.ravel() for x in side]) for side in (gots, wants))
    if not want.size or (
        is_float(want.dtype) and not np.isfinite(want).any() and not errors(got, want).any()
    ):
        remark = "is never finite on these inputs" if want.size else "is empty on these inputs"
        return Comparison(name, "inconclusive", 0.0, 0.0, None, 0.0, None, remark)

    error, magnitudes = errors(got, want), _magnitudes(want)
    # Where the framework itself makes a NaN, its kernels disagree on how far that spreads.
    is_undefined = np.isnan(want) & (error > 0) if is_float(want.dtype) else np.zeros(want.shape, bool)
    error[is_undefined] = 0
    scales = np.repeat([_scale(part) for part in np.split(magnitudes, np.cumsum(sizes)[:-1])], sizes)
    allowed = tolerance.allowed(magnitudes, scales)
    verdict: Verdict = "match"
    remark, is_noise = "", False
    if (error > allowed).any():
        slack = max(
            tolerance.spread, NOISE_OF_ZERO if tolerance.share and scales.max() < NOISE_OF_ZERO else 0
        )
        allowed = np.maximum(allowed, slack)
        if (error > allowed).any():
            verdict = "mismatch"
        elif slack >= _extent(want):
            verdict, is_noise = "inconclusive", True
            remark = "varies no more than the framework's own rounding does"
        else:
            remark = "is within the spread of the framework's own answers"
    if verdict == "mismatch" and np.isinf(error).any():
        remark = _not_finite(got[np.isinf(error)], want[np.isinf(error)])
    elif verdict == "match" and is_undefined.any():
        verdict = "inconclusive"
        remark = f"is NaN in the framework in {is_undefined.sum()} places where the ONNX model has a number"
    with np.errstate(divide="ignore", invalid="ignore"):
        worst = (np.nan_to_num(error / allowed, nan=0) if verdict == "mismatch" else error).argmax()
    absolute, scale = float(error.max()), float(scales[error.argmax()])
    return Comparison(
        name,
        verdict,
        absolute,
        absolute / scale if scale else absolute,
        _cosine(got, want),
        float(allowed[worst]),
        absolute / tolerance.step if tolerance.step else None,
        remark,
        int(np.searchsorted(np.cumsum(sizes), (error > allowed).argmax(), "right")),
        is_noise,
    )


def share_beyond(gots: Sequence[Array], wants: Sequence[Array], tolerance: Tolerance) -> float:
    """Of the elements, those that are further off than this allows without its spread."""
    limits = (tolerance.allowed(sizes, _scale(sizes)) for sizes in map(_magnitudes, wants))
    beyond = (errors(got, want) > limit for got, want, limit in zip(gots, wants, limits, strict=True))
    return float(np.concatenate([x.ravel() for x in beyond]).mean())


def _not_finite(got: Array, want: Array) -> str:
    return f"is {got[0]:.3g} in the ONNX model where the framework has {want[0]:.3g}, in {got.size} places"


def varies(wants: Sequence[Array], tolerance: Tolerance) -> bool:
    """Whether the calls move a tensor plainly. With only one call, whether its elements differ."""
    first, *others = (want.ravel() for want in wants)
    if not others:
        others = [np.roll(first, 1) if first.size > 1 else np.zeros_like(first)]
    if not first.size:
        return any(other.size for other in others)
    magnitudes = _magnitudes(first)
    least = _PLAIN_MOVE * tolerance.allowed(magnitudes, _scale(magnitudes))

    def moves(other: Array) -> bool:
        size = min(first.size, other.size)
        return not size or bool((errors(other[:size], first[:size]) > least[:size]).any())

    return any(map(moves, others))


def _extent(want: Array) -> float:
    """How far the values lie apart, or a lone one from zero. A wider tolerance would pass a constant."""
    finite = want[np.isfinite(want)].astype(FLOAT64)
    return float(np.ptp(finite) or np.abs(finite).max())


def _cosine(got: Array, want: Array) -> float | None:
    if want.dtype.kind == "U":
        return None
    finite = np.isfinite(got) & np.isfinite(want)
    a, b = (x[finite].astype(FLOAT64) for x in (got, want))
    with np.errstate(all="ignore"):
        cosine = float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))
    return cosine if math.isfinite(cosine) else None
