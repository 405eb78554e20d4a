"""Finds the operators that frameworks write out as arithmetic.

    x * Clip(x + 3, 0, 6) / 6                       becomes      HardSwish(x)
    0.5 * x * (1 + Erf(x / sqrt(2)))                becomes      Gelu(x)
    (x - mean(x)) / Sqrt(variance(x) + epsilon)     becomes      LayerNormalization(x)

Where the target lacks the fused operator, lowering writes it out again in its shortest form.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.shapes import reduced_axes
from onnxport.passes.affine import Affine, affine_of, extended
from onnxport.passes.polynomials import ARITHMETIC, leaves, polynomial, scalars
from onnxport.passes.rewriting import Rewrites, Site, made_by
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import is_all

FUSE = Rewrites()


def _is_near(values: list[float] | None, *wanted: float) -> bool:
    """To the rounding of a float32 constant."""
    return values is not None and all(
        math.isclose(a, b, rel_tol=1e-6) for a, b in zip(values, wanted, strict=True)
    )


def _number(value: Tensor) -> float | None:
    """A constant of one element that is not NaN."""
    known = value.known
    return None if known is None or known.size != 1 or math.isnan(known.item()) else float(known.item())


class Bounds(NamedTuple):
    """`min(max(x, low), high)`"""

    x: Tensor
    low: float = -math.inf
    high: float = math.inf


def bounds_of(node: Node) -> Bounds | None:
    """What a Relu, Clip, Max or Min computes, if its bounds are fixed numbers."""
    if node.op == "Relu":
        return Bounds(node[0], low=0.0)
    if node.op == "Clip":
        low = -math.inf if node.input(1) is None else _number(node[1])
        high = math.inf if node.input(2) is None else _number(node[2])
        return None if low is None or high is None else Bounds(node[0], low, high)
    for x, other in _both_orders(node):
        if (bound := _number(other)) is not None and x.dims == node.output.dims:
            return Bounds(x, low=bound) if node.op == "Max" else Bounds(x, high=bound)
    return None


def _both_orders(node: Node) -> list[tuple[Tensor, Tensor]]:
    return [(node[0], node[1]), (node[1], node[0])] if len(node.inputs) == 2 else []


@FUSE.rewrite("Max|Min|Relu|Clip", exact=True)
def one_clip(site: Site) -> Tensor | None:
    node = made_by(site.again(), "Max", "Min", "Relu", "Clip")
    bounds = node and node.output.dtype == FLOAT32 and bounds_of(node)
    if not bounds:
        return None
    x, low, high = bounds
    if (inner := made_by(x, "Relu", "Clip")) and (earlier := bounds_of(inner)):
        x, low, high = earlier.x, max(low, earlier.low), min(high, earlier.high)
    if low > high:  # the result then depends on which bound comes last
        return None
    # Both bounds are written, since runtimes take an absent one for the largest finite float.
    return op.Relu(x) if (low, high) == (0, math.inf) else op.Clip(x, low, high)


@FUSE.rewrite("Max", exact=True)
def leaky_relu(site: Site) -> Tensor | None:
    """Max(x, slope * x)"""
    node = made_by(site.again(), "Max")
    for x, scaled in _both_orders(node) if node else []:
        is_scaled = x.dtype == FLOAT32 and x.dims == scaled.dims and made_by(scaled, "Mul")
        slope = scalars(polynomial(scaled, [x], 1), (1,)) if is_scaled else None
        if slope and 0 < slope[0] < 1:
            return op.LeakyRelu(x, alpha=slope[0])
    return None


@FUSE.rewrite("Greater|GreaterOrEqual", "Where")
def chosen_slope(test: Node, choice: Site) -> Tensor | None:
    """Where(x > 0, x, slopes * x). The two comparisons differ only in the sign of a zero."""
    x, product = choice[1], made_by(choice[2], "Mul")
    if product is None or test[0] is not x or not is_all(test[1], 0) or x.dtype != FLOAT32:
        return None
    slopes = next((other for own, other in _both_orders(product) if own is x), None)
    if slopes is None or slopes.known is None or not np.isfinite(slopes.known).all():
        return None
    if not x.dims == product.output.dims == test.output.dims:
        return None
    return op.LeakyRelu(x, alpha=slopes.known.item()) if slopes.known.size == 1 else op.PRelu(x, slopes)


@FUSE.rewrite("Add|Sub|Mul|Div")
def arithmetic_around_an_anchor(site: Site) -> Tensor | None:
    """Each pattern is arithmetic around one telling operator, whose matcher is tried."""
    if site.node.output.dtype != FLOAT32:
        return None
    anchors = {node: None for x in (site[0], site[1]) for node in leaves(x, *_MATCHERS, depth=4)}
    for anchor in anchors:
        written_out = site.again()
        fused = _MATCHERS[anchor.op](written_out, anchor)
        if fused is not None and fused.dims == written_out.dims:  # or else a constant broadcast it
            return fused
    return None


def _hard_sigmoid(y: Tensor, clip: Node) -> Tensor | None:
    """Clip(a * x + b, 0, top) / top, alone or times x."""
    bounds = bounds_of(clip)
    if bounds is None or bounds.low != 0 or not 0 < (top := bounds.high) < math.inf:
        return None
    for x in _earlier(clip[0]):
        line = scalars(polynomial(clip[0], [x]), (1,), (0,))
        gated = scalars(polynomial(y, [x, clip.output]), (1, 1))
        if line and gated and _is_near([line[0] / top, line[1] / top, gated[0] * top], 1 / 6, 0.5, 1):
            return op.HardSwish(x)
    if not _is_near(scalars(polynomial(y, [clip.output]), (1,)), 1 / top):
        return None
    ramp = Affine(clip[0], scale=np.array(1 / top))
    if (whole := extended(ramp)).scale.size == whole.offset.size == 1:
        ramp = whole
    return op.HardSigmoid(ramp.x, alpha=ramp.scale.item(), beta=ramp.offset.item())


def _hard_swish(y: Tensor, gate: Node) -> Tensor | None:
    is_standard = _is_near([gate.attrs["alpha"], gate.attrs["beta"]], 1 / 6, 0.5)
    gated = is_standard and _is_near(scalars(polynomial(y, [gate[0], gate.output]), (1, 1)), 1)
    return op.HardSwish(gate[0]) if gated else None


def _earlier(value: Tensor, depth: int = 4) -> Iterator[Tensor]:
    """A value, and those that arithmetic made it from."""
    if not value.is_constant:
        yield value
    if depth and (node := made_by(value, *ARITHMETIC)):
        for operand in node.dependencies:
            yield from _earlier(operand, depth - 1)


def _gelu(y: Tensor, curve: Node) -> Tensor | None:
    """A multiple of x * (1 + curve(...)), where the curve is Erf or Tanh."""
    for x in dict.fromkeys(_earlier(curve[0])):
        outer = scalars(polynomial(y, [x, curve.output]), (1, 0), (1, 1))
        if outer is None or not all(outer) or not _is_near([abs(outer[1])], abs(outer[0])):
            continue
        # Both curves are odd, so the sign may sit inside or outside.
        inner, sign, root = polynomial(curve[0], [x]), outer[1] / outer[0], math.sqrt(2 / math.pi)
        if curve.op == "Erf" and _is_near(scalars(inner, (1,)), sign * math.sqrt(0.5)):
            return op.Gelu(x) * (2 * outer[0])
        if curve.op == "Tanh" and _is_near(scalars(inner, (1,), (3,)), sign * root, sign * root * 0.044715):
            return op.Gelu(x, approximate="tanh") * (2 * outer[0])
    return None


def _rest_of_gelu(y: Tensor, gelu: Node) -> Tensor | None:
    """Where the 0.5 comes last, what is before it was found as twice a Gelu."""
    return gelu.output if _is_near(scalars(polynomial(y, [gelu.output]), (1,)), 1) else None


def _prelu(y: Tensor, negative: Node) -> Tensor | None:
    """Relu(x) - slope * Relu(-x)"""
    negation = made_by(negative[0], "Neg")
    if negation is None:
        return None
    terms = polynomial(y, [op.Relu(negation[0]), negative.output])
    if terms.keys() != {(1, 0), (0, 1)} or np.any(terms[1, 0] != 1):
        return None
    return op.PRelu(negation[0], (-terms[0, 1]).astype(FLOAT32)) if negation[0].dims == y.dims else None


def _trailing_mean(value: Tensor) -> Node | None:
    """The node that makes a value, if it is a mean over the last axis that keeps the rank."""
    node = made_by(value, "ReduceMean")
    if node is None or not node.attrs["keepdims"]:
        return None
    return node if reduced_axes(node) == [node[0].rank - 1] else None


def _variance_of(spread: Tensor) -> Tensor | None:
    """The value whose variance along the last axis this is, up to a shift."""
    mean = _trailing_mean(spread)
    return _from_moments(spread) if mean is None else _from_squared_deviations(mean[0])


def _from_squared_deviations(squares: Tensor) -> Tensor | None:
    """The x of (x - mean(x)) ** 2."""
    for centre in leaves(squares, "ReduceMean", depth=2):
        square = scalars(polynomial(squares, [centre[0], centre.output]), (2, 0), (1, 1), (0, 2))
        if _trailing_mean(centre.output) and _is_near(square, 1, -2, 1):
            return centre[0]
    return None


def _from_moments(spread: Tensor) -> Tensor | None:
    """The x of mean(x ** 2) - mean(x) ** 2, which rounding can make negative unless a Relu follows."""
    floor = made_by(spread, "Relu")
    spread = spread if floor is None else floor[0]
    means = list(dict.fromkeys(leaves(spread, "ReduceMean", depth=2)))
    if not all(_trailing_mean(mean.output) for mean in means):
        return None
    for of_squares, plain in itertools.permutations(means, 2):
        difference = scalars(polynomial(spread, [of_squares.output, plain.output]), (1, 0), (0, 2))
        is_square = _is_near(scalars(polynomial(of_squares[0], [plain[0]]), (2,)), 1)
        if is_square and _is_near(difference, 1, -1):
            return _uncentred(plain[0])
    return None


def _uncentred(x: Tensor) -> Tensor:
    """Taking away its mean does not change a value's variance."""
    shift = made_by(x, "Sub")
    mean = shift and _trailing_mean(shift[1])
    return shift[0] if shift and mean and mean[0] is shift[0] else x


def _layer_norm(y: Tensor, root: Node) -> Tensor | None:
    """(x - mean(x)) / Sqrt(variance(x) + epsilon) * gamma + beta"""
    spread, scale, epsilon = affine_of(root[0]) or Affine(root[0])
    x = _variance_of(spread) if epsilon.size == 1 and np.all(scale == 1) else None
    if x is None or not isinstance(width := x.ranked_dims[-1], int):
        return None
    for mean in dict.fromkeys(leaves(y, "ReduceMean")):
        if mean[0] is not x or not _trailing_mean(mean.output):
            continue
        terms = polynomial(y, [x, mean.output, root.output])
        beta, gamma, of_mean = (terms.pop(powers, None) for powers in [(0, 0, 0), (1, 0, -1), (0, 1, -1)])
        if terms or gamma is None or of_mean is None or np.any(gamma != -of_mean):
            continue
        constants = [gamma] if beta is None else [gamma, beta]
        vary_only_along_last_axis = all(c.size == 1 or c.size == c.shape[-1] == width for c in constants)
        if vary_only_along_last_axis:
            vectors = (np.broadcast_to(c.ravel(), width).astype(FLOAT32) for c in constants)
            return op.LayerNormalization(x, *vectors, epsilon=epsilon.item())
    return None


def _rms_norm(y: Tensor, root: Node) -> Tensor | None:
    """x / Sqrt(mean(x ** 2) + epsilon) * gamma"""
    spread, scale, epsilon = affine_of(root[0]) or Affine(root[0])
    mean = _trailing_mean(spread) if epsilon.size == 1 and np.all(scale == 1) else None
    square = mean and made_by(mean[0], "Mul", "Pow")
    if not square or scalars(polynomial(square.output, [x := square[0]]), (2,)) != [1]:
        return None
    terms, width = polynomial(y, [x, root.output]), x.ranked_dims[-1]
    if terms.keys() != {(1, -1)} or not isinstance(width, int):
        return None
    gamma = terms[1, -1]
    if gamma.size != 1 and not gamma.size == gamma.shape[-1] == width:
        return None
    return op.RMSNormalization(
        x, np.broadcast_to(gamma.ravel(), width).astype(FLOAT32), epsilon=epsilon.item()
    )


def _norm(y: Tensor, root: Node) -> Tensor | None:
    centred = _layer_norm(y, root)
    return _rms_norm(y, root) if centred is None else centred


# For each operator that a pattern is built around: given the pattern's last value and that node, the fusion.
_MATCHERS: dict[str, Callable[[Tensor, Node], Tensor | None]] = {
    "Clip": _hard_sigmoid,
    "HardSigmoid": _hard_swish,
    "Erf": _gelu,
    "Tanh": _gelu,
    "Gelu": _rest_of_gelu,
    "Relu": _prelu,
    "Sqrt": _norm,
}
