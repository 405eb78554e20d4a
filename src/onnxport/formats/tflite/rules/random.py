"""Random numbers. Those made from a state that the model passes in are exact; others only look alike."""

import math

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import FLOAT32, FLOAT64, UINT64
from onnxport.ops.philox import halves, joined, philox, threefry
from onnxport.ops.random import seed_of_pair
from onnxport.ops.sampling import categories
from onnxport.tensor import Size, Tensor, arange, constant, full, op, stack


@rule("RANDOM_UNIFORM")
def random_uniform(shape: Tensor, *, seed: int = 0, seed_2: int = 0) -> Tensor:
    return op.RandomUniformLike(full(shape, 0, FLOAT32), seed=seed_of_pair(seed, seed_2, "LiteRT"))


@rule("RANDOM_STANDARD_NORMAL")
def random_standard_normal(shape: Tensor, *, seed: int = 0, seed_2: int = 0) -> Tensor:
    return op.RandomNormalLike(full(shape, 0, FLOAT32), seed=seed_of_pair(seed, seed_2, "LiteRT"))


@rule("MULTINOMIAL")
def multinomial(
    logits: Tensor, count: Size, *, seed: int = 0, seed_2: int = 0, stored_results: Stored
) -> Tensor:
    drawn = op.RandomUniformLike(
        full([logits.shape[0], count], 0, FLOAT64), seed=seed_of_pair(seed, seed_2, "LiteRT")
    )
    return categories(logits, drawn).astype(stored_results[0].type.dtype)


@rule("STABLEHLO_RNG_BIT_GENERATOR")
def rng_bit_generator(state: Tensor, *, algorithm: str = "DEFAULT", stored_results: Stored) -> list[Tensor]:
    """`state` is a key, a counter and, for Philox, perhaps the counter's upper half."""
    dtype, shape = stored_results[1].type.dtype, stored_results[1].type.dims
    if not is_static(shape):
        raise UnsupportedError("the shape of its result must be fixed")
    words = math.prod(shape) * dtype.itemsize // 4
    blocks = -(-words // (2 if algorithm == "THREEFRY" else 4))
    key, counters = halves(state[0]), halves(state[1] + arange(blocks).astype(UINT64))
    if algorithm == "THREEFRY":
        block = threefry(key, counters)
    else:
        upper = halves(op.Expand(state[2 if len(state) == 3 else 0], [blocks]))
        block = philox(key, [*counters, *upper])
    bits = stack(block, -1).flatten()[:words]
    if dtype.itemsize == 8:
        bits = joined(bits[::2], bits[1::2])
    advance = constant([0, blocks, 0][: len(state)], UINT64)
    return [state + advance, bits.astype(dtype).reshape(shape)]
