"""Element-wise arithmetic, comparisons and logic."""

import functools

import numpy as np

from onnxport.graph.dtypes import BOOL, FLOAT64, INT64, STRING, from_onnx, is_float, is_integer
from onnxport.lowering.decompositions.table import decomposes
from onnxport.tensor import Tensor, broadcast_to, concat, full_like, op, where, while_loop
from onnxport.tensor.nodes import Node


@decomposes("Neg")
def neg(x: Tensor) -> Tensor:
    return x * -1 if is_float(x.dtype) else 0 - x


@decomposes("Abs")
def absolute(x: Tensor) -> Tensor:
    if is_float(x.dtype):
        return op.Where(x > 0, x, 0 - x)  # the maximum of 0 and -0 may be either
    return x if x.dtype.kind == "u" else op.Max(x, -x)


@decomposes("Reciprocal")
def reciprocal(x: Tensor) -> Tensor:
    return op.Div(1, x)


@decomposes("Sign")
def sign(x: Tensor) -> Tensor:
    signs = (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)
    # Adding a zero that was clipped out of `x` keeps NaN, and needs no Where.
    return signs + op.Clip(x, 0, 0) if is_float(x.dtype) else signs


@decomposes("Ceil")
def ceil(x: Tensor) -> Tensor:
    return -op.Floor(-x)


@decomposes("Round")
def round_to_even(x: Tensor) -> Tensor:
    below = op.Floor(x)
    rest, is_odd = x - below, op.Floor(below / 2) * 2 < below
    goes_up = (rest > 0.5) | ((rest > 0.25) & ~(rest < 0.5) & is_odd)
    return -(-below - goes_up.astype(x.dtype))  # so that -0.3 becomes -0


@decomposes("Sum")
def add_all(*xs: Tensor) -> Tensor:
    return functools.reduce(op.Add, xs)


@decomposes("Mean")
def mean(*xs: Tensor) -> Tensor:
    return op.Div(op.Sum(*xs), len(xs))


@decomposes("Max", "Min")
def extreme_in_pairs(*xs: Tensor, node: Node) -> Tensor | None:
    return functools.reduce(op.Max if node.op == "Max" else op.Min, xs) if len(xs) > 2 else None


@decomposes("Max", "Min")
def extreme_by_clipping(*xs: Tensor, node: Node) -> Tensor | None:
    for x, bound in (xs, xs[::-1]) if len(xs) == 2 else ():
        if bound.is_constant and bound.dims == () and is_float(x.dtype) and not np.isnan(float(bound)):
            return op.Clip(x, bound) if node.op == "Max" else op.Clip(x, None, bound)
    return None


@decomposes("Max", "Min")
def extreme_by_choosing(*xs: Tensor, node: Node) -> Tensor:
    def choose(a: Tensor, b: Tensor) -> Tensor:
        wins = a > b if node.op == "Max" else a < b
        return op.Where(wins | op.IsNaN(a) if is_float(a.dtype) else wins, a, b)

    return functools.reduce(choose, xs)


@decomposes("Max", "Min")
def extreme_of_one_shape(*xs: Tensor, node: Node) -> Tensor | None:
    shape = node.output.dims
    if shape is None or not all(isinstance(dim, int) for dim in shape):
        return None
    result: Tensor = op.call(node.op, *(broadcast_to(x, node.output.shape) for x in xs))
    return result


@decomposes("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int) -> Tensor | None:
    if not is_float(a.dtype):
        rest = a - op.Div(a, b) * b
    elif fmod:
        return None  # a - trunc(a / b) * b loses every digit of a large quotient
    else:
        rest = op.Mod(a, b, fmod=1)
    if fmod:
        return rest
    rest = where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)
    return abs(rest) * op.Sign(b) if is_float(a.dtype) else rest  # a zero has the divisor's sign too


@decomposes("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor | None:
    if is_integer(base.dtype) and is_integer(exponent.dtype):
        return _integer_power(base, exponent.astype(INT64))
    if base.dtype == exponent.dtype:
        return None
    # An exponent that is rounded may lose its parity, and with it the result's sign.
    fits = exponent.known is not None and np.array_equal(exponent.known.astype(base.dtype), exponent.known)
    common = base.dtype if fits and is_float(base.dtype) else FLOAT64
    return op.Pow(base.astype(common), exponent.astype(common)).astype(base.dtype)


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    """By squaring, so that no bit passes through a float."""
    if exponent.dims == () and exponent.is_constant and exponent.item() > 0:
        result = base
        for bit in f"{exponent.item():b}"[1:]:
            result = result * result * base if bit == "1" else result * result
        return result

    def square(result: Tensor, factor: Tensor, bits: Tensor) -> list[Tensor]:
        rest = op.Div(bits, 2)
        return [where(rest * 2 < bits, result * factor, result), factor * factor, rest]

    ones = full_like(base.astype(INT64) + exponent, 1, base.dtype)
    result = while_loop(lambda _r, _f, bits: (bits > 0).any(), square, [ones, base, abs(exponent)])[0]
    return where((exponent < 0) & (abs(base) != 1), 0, result)


@decomposes("Greater")
def greater(a: Tensor, b: Tensor) -> Tensor:
    return b < a


@decomposes("Less")
def less(a: Tensor, b: Tensor) -> Tensor:
    return op.Greater(b, a)


@decomposes("Cast")
def truth(x: Tensor, *, node: Node) -> Tensor | None:
    return x != 0 if node.output.dtype == BOOL and x.dtype != STRING else None


@decomposes("Less")
def less_of_int64(a: Tensor, b: Tensor) -> Tensor | None:
    """By halves, which float64 holds exactly."""
    if a.dtype != INT64:
        return None
    high_a, high_b = op.Div(a, 2**32), op.Div(b, 2**32)
    low_a, low_b = (a - high_a * 2**32).astype(FLOAT64), (b - high_b * 2**32).astype(FLOAT64)
    return (high_a.astype(FLOAT64) < high_b.astype(FLOAT64)) | ((high_a == high_b) & (low_a < low_b))


@decomposes("LessOrEqual", "GreaterOrEqual")
def or_equal(a: Tensor, b: Tensor, *, node: Node) -> Tensor:
    low, high = (a, b) if node.op == "LessOrEqual" else (b, a)
    return (low < high) | (low == high) if is_float(a.dtype) else ~(high < low)


@decomposes("Equal")
def equal(a: Tensor, b: Tensor) -> Tensor | None:
    if a.dtype == STRING:
        return _is_text(a, b) if b.known is not None and b.dims == () else None
    differs = (a < b) | (b < a)
    return ~(differs | op.IsNaN(a) | op.IsNaN(b) if is_float(a.dtype) else differs)


def _is_text(x: Tensor, text: Tensor) -> Tensor:
    """Counting a word is the one comparison of strings that older opsets have."""
    counts = op.TfIdfVectorizer(
        concat([x.reshape(-1), [""]]).unsqueeze(1),  # it takes no empty batch
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=[0],
        pool_strings=[text.item()],
    )
    return (counts[:-1] > 0).reshape(x.shape)


@decomposes("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return ~((x < 1) | (x > 0))


@decomposes("IsInf")
def is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    x = x if x.dtype == FLOAT64 else x.astype(np.float32)
    largest = float(np.finfo(x.dtype).max)
    return ((x > largest) & bool(detect_positive)) | ((x < -largest) & bool(detect_negative))


@decomposes("Or")
def either(a: Tensor, b: Tensor) -> Tensor:
    return ~(~a & ~b)


@decomposes("Xor")
def differ(a: Tensor, b: Tensor) -> Tensor:
    return a != b


@decomposes("Where")
def where_of_booleans(condition: Tensor, a: Tensor, b: Tensor) -> Tensor | None:
    return (condition & a) | (~condition & b) if a.dtype == BOOL else None


@decomposes("BitwiseNot")
def bitwise_not(x: Tensor) -> Tensor:
    return op.Sub(np.array(-1).astype(x.dtype), x)


@decomposes("BitwiseAnd")
def bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    """Bit by bit, along a new last axis."""
    unsigned = np.dtype(f"uint{8 * a.dtype.itemsize}")
    wide = np.dtype(np.uint64) if a.dtype.itemsize == 8 else INT64
    weights = np.array([1 << bit for bit in range(8 * a.dtype.itemsize)], wide)

    def bits(x: Tensor) -> Tensor:
        shifted = op.Div(x.astype(unsigned).astype(wide).unsqueeze(-1), weights)
        return shifted - op.Div(shifted, 2) * 2

    return ((bits(a) * bits(b)) @ weights).astype(a.dtype)


@decomposes("BitwiseOr", "BitwiseXor")
def bitwise_or(a: Tensor, b: Tensor, *, node: Node) -> Tensor:
    return a + b - (a & b) * (1 if node.op == "BitwiseOr" else 2)


@decomposes("BitShift")
def bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    width, unsigned = 8 * x.dtype.itemsize, np.dtype(f"uint{8 * x.dtype.itemsize}")
    within = count.astype(unsigned) < width
    factor = op.Gather(
        unsigned.type(1) << np.arange(width, dtype=unsigned), where(within, count, 0).astype(INT64)
    )
    if direction == "LEFT":
        return where(within, (x.astype(unsigned) * factor).astype(x.dtype), 0)
    # A negative number shifts in ones, so shift its complement.
    negative = x < 0
    shifted = op.Div(where(negative, ~x, x).astype(unsigned), factor).astype(x.dtype)
    shifted = where(within, shifted, 0)
    return where(negative, ~shifted, shifted)


@decomposes("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor | None:
    return x.astype(from_onnx(to)) if is_integer(x.dtype) and is_integer(from_onnx(to)) else None


@decomposes("Dropout")
def dropout(x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> list[Tensor] | None:
    idle = training is None or (training.is_constant and not training)
    return [x, full_like(x, True, BOOL)] if idle else None
