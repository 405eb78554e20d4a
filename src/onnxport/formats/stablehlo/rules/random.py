"""Random numbers. Those made from a state that the model passes in are XLA's own, bit for bit."""

import math
from collections.abc import Sequence

from onnxport.formats.stablehlo.elements import fixed_shape
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.bits import from_bits
from onnxport.formats.stablehlo.rules.movement import along
from onnxport.formats.stablehlo.rules.sizes import sizes_in
from onnxport.formats.stablehlo.rules.table import require, rule
from onnxport.graph.dtypes import BOOL, FLOAT32, FLOAT64, UINT64, DType, is_float
from onnxport.ops.philox import halves, joined, philox, threefry
from onnxport.tensor import Size, Sizes, Tensor, arange, as_tensor, ceil_div, concat, full, op, stack, where


@rule("stablehlo.rng")
def rng(a: Tensor, b: Tensor, shape: Tensor, *, rng_distribution: str, result: Shaped) -> Tensor:
    """Uniform from `a` up to `b`, or normal with the mean `a` and the deviation `b`."""
    wide = FLOAT32 if is_float(a.dtype) and a.dtype != FLOAT64 else FLOAT64
    like, low, other = full(sizes_in(shape, len(result.dims)), 0, wide), a.astype(wide), b.astype(wide)
    if rng_distribution == "NORMAL":
        return (op.RandomNormalLike(like) * other + low).astype(a.dtype)
    drawn = op.RandomUniformLike(like) * (other - low) + low
    drawn = (drawn if is_float(a.dtype) else op.Floor(drawn)).astype(a.dtype)
    return drawn if a.dtype == BOOL else where(drawn < b, drawn, a)  # rounding may reach the open end


@rule("stablehlo.rng_bit_generator", "stablehlo.dynamic_rng_bit_generator")
def rng_bit_generator(
    state: Tensor, shape: Tensor | None = None, *, rng_algorithm: str, result_types: Sequence[Shaped]
) -> list[Tensor]:
    """`state` is a key and a counter. Philox, the CPU's default, may have the counter's upper half."""
    require(
        state.dtype == UINT64 and state.dims in ((2,), (3,)) and len(result_types) == 2,
        "it has no state to go on from",
    )
    drawn = result_types[1]
    sizes = fixed_shape(drawn) if shape is None else sizes_in(shape, len(drawn.dims))
    draw = _by_threefry if rng_algorithm == "THREE_FRY" else _by_philox
    following, bits = draw(state, sizes, drawn.dtype)
    return [following, from_bits(bits, drawn.dtype)]


def _unsigned(size: Size) -> Tensor:
    return as_tensor(size).astype(UINT64)


def _by_philox(state: Tensor, shape: Sizes, dtype: DType) -> tuple[Tensor, Tensor]:
    words = math.prod(shape) * (2 if dtype.itemsize == 8 else 1)
    blocks, low, high = ceil_div(words, 4), state[1], state[2 if len(state) == 3 else 0]

    def advanced(steps: Tensor) -> list[Tensor]:
        return [low + steps, high + (low + steps < low).astype(UINT64)]

    counter = [word for half in advanced(arange(blocks).astype(UINT64)) for word in halves(half)]
    bits = stack(philox(halves(state[0]), counter), -1).flatten()[:words]
    bits = joined(bits[::2], bits[1::2]) if dtype.itemsize == 8 else bits
    return stack([state[0], *advanced(_unsigned(blocks))][: len(state)]), bits.reshape(shape)


def _by_threefry(state: Tensor, shape: Sizes, dtype: DType) -> tuple[Tensor, Tensor]:
    """Each count gives two words. If they are two elements, they are neighbours along one axis."""
    sizes = list(shape) or [1]
    halved = list(sizes)
    if dtype.itemsize < 8:
        axis = _axis_to_halve(list(map(int, sizes)))
        halved[axis] = ceil_div(sizes[axis], 2)
    count = math.prod(halved)
    words = threefry(halves(state[0]), halves(state[1] + arange(count).astype(UINT64)))
    if dtype.itemsize < 8:
        paired = stack([word.reshape(halved) for word in words], axis + 1).flatten(axis, axis + 1)
        bits = along(paired, axis, slice(sizes[axis]))
    else:
        bits = joined(*words)
    return concat([state[:1], state[1:2] + _unsigned(count), state[2:]]), bits.reshape(shape)


def _axis_to_halve(shape: Sequence[int]) -> int:
    """The first that is even, or else the longest."""
    return next((axis for axis, size in enumerate(shape) if size % 2 == 0), shape.index(max(shape)))
