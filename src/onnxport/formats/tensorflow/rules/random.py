"""Random numbers. A stateless operator is a function of its seed, and gives TensorFlow's very numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.sparse import ascending
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.formats.tensorflow.rules.variables import Variable
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT64, DType
from onnxport.ops.philox import halves, joined, philox
from onnxport.ops.random import seed_of_pair
from onnxport.ops.sampling import categories
from onnxport.ops.special import erfinv
from onnxport.tensor import (
    Size,
    Tensor,
    arange,
    ceil_div,
    concat,
    constant,
    full,
    maximum,
    minimum,
    op,
    pad,
    stack,
    unstack,
    vector,
)
from onnxport.tensor.sizes import as_size

_PHILOX, _THREEFRY = 1, 2
_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


def _draw(shape: Any, dtype: DType, seed: int = 0, seed2: int = 0) -> Tensor:
    """Uniform in [0, 1), but that a float32 may be rounded up to 1."""
    return op.RandomUniformLike(full(shape, 0, dtype), seed=seed_of_pair(seed, seed2, "TensorFlow"))


@rule("RandomUniform")
def uniform(shape: Tensor, *, dtype: DType, **seeds: int) -> Tensor:
    """On the type's own grid, so that rounding never gives 1."""
    steps = 2.0 ** _FRACTION_BITS[dtype.name]
    drawn = _draw(shape, FLOAT64 if dtype == FLOAT64 else FLOAT32, **seeds)
    return (minimum(op.Floor(drawn * steps), steps - 1) / steps).astype(dtype)


@rule("RandomUniformInt")
def uniform_integers(shape: Tensor, low: Tensor, high: Tensor, **seeds: int) -> Tensor:
    span = high.astype(FLOAT64) - low.astype(FLOAT64)
    return minimum(
        op.Floor(_draw(shape, FLOAT64, **seeds) * span + low.astype(FLOAT64)).astype(low.dtype), high - 1
    )


@rule("RandomStandardNormal")
def normal(shape: Tensor, *, dtype: DType, seed: int, seed2: int) -> Tensor:
    drawn = op.RandomNormalLike(
        full(shape, 0, FLOAT64 if dtype == FLOAT64 else FLOAT32), seed=seed_of_pair(seed, seed2, "TensorFlow")
    )
    return drawn.astype(dtype)


def _within_two_deviations(drawn: Tensor, dtype: DType) -> Tensor:
    return (erfinv((2 * drawn - 1) * math.erf(math.sqrt(2))) * math.sqrt(2)).astype(dtype)


@rule("TruncatedNormal")
def truncated_normal(shape: Tensor, *, dtype: DType, **seeds: int) -> Tensor:
    return _within_two_deviations(_draw(shape, FLOAT64, **seeds), dtype)


@rule("Multinomial")
def multinomial(logits: Tensor, count: Size, *, output_dtype: DType, **seeds: int) -> Tensor:
    return categories(logits, _draw([logits.shape[0], count], FLOAT64, **seeds)).astype(output_dtype)


@rule("RandomShuffle")
def shuffle(x: Tensor, **seeds: int) -> Tensor:
    return op.Gather(x, ascending(_draw(x.shape[0], FLOAT64, **seeds))) if x.rank else x


@rule("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", ignore=["use_image_if_no_bounding_boxes"])
def distorted_box(
    image_size: Tensor,
    boxes: Tensor,
    min_object_covered: Tensor,
    *,
    aspect_ratio_range: Sequence[float],
    area_range: Sequence[float],
    max_attempts: int,
    seed: int,
    seed2: int,
) -> list[Tensor]:
    """All attempts are made at once. The first that covers enough of a box wins, or else the whole image."""
    size = image_size[:2].astype(FLOAT64)
    height, width = unstack(size, count=2)
    shape_draw, size_draw, *corner_draws = unstack(_draw([4, max_attempts], FLOAT64, seed, seed2))
    ratio = aspect_ratio_range[0] + shape_draw * (aspect_ratio_range[1] - aspect_ratio_range[0])
    least, most = (share * height * width for share in area_range)
    tallest = minimum(
        minimum(op.Round(op.Sqrt(most / ratio)), op.Floor((width + 0.5 - 1e-7) / ratio)), height
    )
    shortest = minimum(op.Round(op.Sqrt(least / ratio)), tallest)
    heights = shortest + op.Floor(size_draw * (tallest - shortest + 1))
    areas = heights * op.Round(heights * ratio)
    heights += (areas < least).astype(FLOAT64) - (areas > most).astype(FLOAT64)
    sizes = stack([heights, op.Round(heights * ratio)], 1)
    starts = op.Floor(stack(corner_draws, 1) * (size - sizes))

    objects = boxes.reshape(-1, 2, 2).astype(FLOAT64)
    objects = op.Floor(
        concat([objects, np.array([[[0.0, 0.0], [1.0, 1.0]]])])[: maximum(objects.shape[0], 1)] * size
    )
    shared = maximum(
        minimum((starts + sizes)[:, None], objects[:, 1]) - maximum(starts[:, None], objects[:, 0]), 0
    )
    extents = (objects[:, 1] - objects[:, 0]).prod(1)
    covers = ((extents >= 1) & (shared.prod(2) >= extents * min_object_covered.astype(FLOAT64))).any(1)
    fits = ((sizes > 0) & (sizes <= size)).all(1) & (sizes.prod(1) >= least) & (sizes.prod(1) <= most)
    first = op.ArgMax(concat([fits & covers, [True]]).astype(INT32), keepdims=False)
    start, extent = concat([starts, np.zeros((1, 2))])[first], concat([sizes, size[None]])[first]
    box = concat([start / size, (start + extent) / size]).astype(FLOAT32).reshape(1, 1, 4)
    return [
        concat([start, [0]]).astype(image_size.dtype),
        concat([extent, [-1]]).astype(image_size.dtype),
        box,
    ]


class _Stream(NamedTuple):
    """Philox's numbers from a 64-bit key and the two halves of a 128-bit counter."""

    key: Tensor
    counter: Tensor

    @staticmethod
    def of(key: Tensor, counter: Tensor, algorithm: Tensor) -> "_Stream":
        if algorithm.is_constant and int(algorithm) == _THREEFRY:
            raise UnsupportedError("only the Philox algorithm is supported")
        return _Stream(key, counter)

    @staticmethod
    def seeded(seed: Tensor) -> "_Stream":
        mixed = _Stream(constant([0x02461E29_3EC8F720], UINT64), seed.astype(INT64).astype(UINT64)).bits(2, 8)
        return _Stream(mixed[:1], pad(mixed[1:], [(1, 0)]))

    def bits(self, count: Size, itemsize: int) -> Tensor:
        """A vector of uint64 for an `itemsize` of 8, and of uint32 otherwise."""
        wide = itemsize == 8
        low = self.counter[0] + arange(ceil_div(count, 2 if wide else 4)).astype(UINT64)
        high = self.counter[1] + (low < self.counter[0]).astype(UINT64)
        words = philox(halves(self.key[0]), [*halves(low), *halves(high)])
        return stack([joined(*words[:2]), joined(*words[2:])] if wide else words, 1).reshape(-1)[:count]

    def uniform(self, count: Size, dtype: DType) -> Tensor:
        bits, steps = self.bits(count, dtype.itemsize), 1 << _FRACTION_BITS[dtype.name]
        if dtype == FLOAT64:  # its first word is the high one
            bits = joined(*halves(bits)[::-1])
        return ((bits & (steps - 1)).astype(FLOAT64) / steps).astype(dtype)

    def normal(self, count: Size, dtype: DType) -> Tensor:
        """Box and Muller's transform, on pairs."""
        pairs = self.uniform(ceil_div(count, 2) * 2, FLOAT64 if dtype == FLOAT64 else FLOAT32)
        radius, angle = op.Sqrt(-2 * op.Log(maximum(pairs[::2], 1e-7))), 2 * math.pi * pairs[1::2]
        return stack([op.Sin(angle) * radius, op.Cos(angle) * radius], 1).reshape(-1)[:count].astype(dtype)

    def integers(
        self, count: Size, dtype: DType, low: Tensor | None = None, high: Tensor | None = None
    ) -> Tensor:
        bits = self.bits(count, dtype.itemsize)
        if low is None or high is None:
            return bits.astype(dtype)
        return low + (bits % (high - low).astype(bits.dtype)).astype(dtype)

    def alike(self, count: Size) -> Tensor:
        """Uniform numbers for an operator whose own way of using the stream depends on what it draws."""
        notify("a stateless random operator gives numbers of the same distribution, but not TensorFlow's own")
        return self.uniform(count, FLOAT64)

    def truncated_normal(self, count: Size, dtype: DType) -> Tensor:
        return _within_two_deviations(self.alike(count), dtype)


def _stateless(name: str, draw: Callable[..., Tensor]) -> None:
    def keyed(
        shape: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor, *limits: Tensor, dtype: DType
    ) -> Tensor:
        return draw(
            _Stream.of(key, counter, algorithm), as_size(vector(shape).prod()), dtype, *limits
        ).reshape(shape)

    def seeded(shape: Tensor, seed: Tensor, *limits: Tensor, dtype: DType) -> Tensor:
        return keyed(shape, *_Stream.seeded(seed), algorithm(), *limits, dtype=dtype)

    rule(name)(seeded)
    rule(f"{name}V2")(keyed)


_stateless("StatelessRandomUniform", _Stream.uniform)
_stateless("StatelessRandomNormal", _Stream.normal)
_stateless("StatelessRandomUniformInt", _Stream.integers)
_stateless("StatelessRandomUniformFullInt", _Stream.integers)
_stateless("StatelessTruncatedNormal", _Stream.truncated_normal)


@rule("StatelessRandomGetAlg")
def algorithm() -> Tensor:
    return constant(_PHILOX, INT32)


@rule("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def key_and_counter(seed: Tensor) -> list[Tensor]:
    return [*_Stream.seeded(seed), algorithm()]


@rule("StatelessMultinomial")
def stateless_multinomial(logits: Tensor, count: Size, seed: Tensor, *, output_dtype: DType) -> Tensor:
    drawn = _Stream.seeded(seed).alike(logits.shape[0] * count)
    return categories(logits, drawn.reshape(logits.shape[0], count)).astype(output_dtype)


@rule("StatelessShuffle")
def stateless_shuffle(x: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor) -> Tensor:
    return op.Gather(x, ascending(_Stream.of(key, counter, algorithm).alike(x.shape[0]))) if x.rank else x


@rule("RngReadAndSkip")
def read_and_skip(generator: Variable, algorithm: Tensor, count: Tensor) -> Tensor:
    """A `tf.random.Generator`'s state is its counter and then its key. Each number moves it on by 256."""
    state: Tensor = generator.read()
    old = _Stream.of(state[2:].astype(UINT64), state[:2].astype(UINT64), algorithm)
    low = old.counter[:1] + count.astype(UINT64) * 256
    high = old.counter[1:] + (low < old.counter[:1]).astype(UINT64)
    generator.assign(concat([low, high, old.key]).astype(state.dtype))
    return state
