"""Finds the operators that frameworks write out as arithmetic.

    x * Clip(x + 3, 0, 6) / 6                       becomes      HardSwish(x)
    0.5 * x * (1 + Erf(x / sqrt(2)))                becomes      Gelu(x)
    (x - mean(x)) / Sqrt(variance(x) + epsilon)     becomes      LayerNormalization(x)

Where the target lacks the fused operator, lowering writes it out again in its shortest form.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from onnxport.graph.dtypes import FLOAT32
from onnxport.graph.nodes import Node
from onnxport.graph.shapes import reduced_axes
from onnxport.passes.affine import whole_affine
from onnxport.passes.peephole import Peepholes, Site
from onnxport.passes.polynomials import ARITHMETIC, leaves, polynomial, scalars
from onnxport.tensor import Tensor, op
from onnxport.tensor.simplify import producer

FUSE = Peepholes()


def _is_near(values: list[float] | None, *wanted: float) -> bool:
    """To the rounding of a float32 constant."""
    return values is not None and all(
        math.isclose(a, b, rel_tol=1e-6) for a, b in zip(values, wanted, strict=True)
    )


def _scalar(value: Tensor | None) -> float | None:
    return None if value is None or value.known is None or value.known.size != 1 else float(value.item())


def _bounds(node: Node) -> tuple[Tensor, float, float] | None:
    """A Relu, Clip, Max or Min with fixed bounds as its operand and those bounds."""
    if node.op in ("Relu", "Clip"):
        low, high = (
            _scalar(node.input(i)) if node.input(i) is not None else limit
            for i, limit in ((1, -math.inf), (2, math.inf))
        )
        low = 0.0 if node.op == "Relu" else low
        return None if low is None or high is None else (node[0], low, high)
    for x, other in (node.dependencies, node.dependencies[::-1]) if len(node.inputs) == 2 else ():
        if (bound := _scalar(other)) is not None and x.dims == node.output.dims and x.dims is not None:
            return (x, bound, math.inf) if node.op == "Max" else (x, -math.inf, bound)
    return None


@FUSE.at("Max", "Min", "Relu", "Clip")
def _one_clip(site: Site) -> Tensor | None:
    node = producer(site.again(), "Max", "Min", "Relu", "Clip")
    bounds = node and site.node.output.dtype == FLOAT32 and _bounds(node)
    if not bounds:
        return None
    x, low, high = bounds
    inner = producer(x, "Relu", "Clip")
    if inner and (earlier := _bounds(inner)):
        x, low, high = earlier[0], max(low, earlier[1]), min(high, earlier[2])
    if not low <= high:
        return None
    if (low, high) == (0, math.inf):
        return op.Relu(x)
    return op.Clip(x, None if low == -math.inf else low, None if high == math.inf else high)


@FUSE.at("Max")
def _leaky_relu(site: Site) -> Tensor | None:
    for x, scaled in (site.inputs, site.inputs[::-1]) if len(site.inputs) == 2 else ():
        if x is not None and scaled is not None and x.dtype == FLOAT32 and x.dims == scaled.dims:
            slope = scalars(polynomial(scaled, [x], 1), (1,))
            if slope and 0 < slope[0] < 1:
                return op.LeakyRelu(x, alpha=slope[0])
    return None


@FUSE.at("Add", "Sub", "Mul", "Div")
def _arithmetic(site: Site) -> Tensor | None:
    if site.node.output.dtype != FLOAT32 or site.node.output.dims is None:
        return None
    anchors = {node: None for x in (site[0], site[1]) for node in leaves(x, *_MATCHERS, depth=4)}
    for anchor in anchors:
        fused = _MATCHERS[anchor.op](site.again(), anchor)
        if fused is not None and fused.dims == site.again().dims:
            return fused
    return None


def _hard_sigmoid(y: Tensor, clip: Node) -> Tensor | None:
    """Clip(a * x + b, 0, top) / top, alone or times x."""
    bounds = _bounds(clip)
    if bounds is None or bounds[1] != 0 or not 0 < (top := bounds[2]) < math.inf:
        return None
    for x in _earlier(clip[0]):
        terms = polynomial(clip[0], [x])
        line = scalars(terms, (1,), (0,)) or (scalars(terms, (1,)) or [0]) + [0]
        gated = scalars(polynomial(y, [x, clip.output]), (1, 1))
        if gated and _is_near([line[0] / top, line[1] / top, gated[0] * top], 1 / 6, 0.5, 1):
            return op.HardSwish(x)
    if not _is_near(scalars(polynomial(y, [clip.output]), (1,)), 1 / top):
        return None
    x, scale, offset = whole_affine(clip[0])
    if scale.size > 1 or offset.size > 1:
        x, scale, offset = clip[0], np.ones(()), np.zeros(())
    return op.HardSigmoid(x, alpha=scale.item() / top, beta=offset.item() / top)


def _hard_swish(y: Tensor, gate: Node) -> Tensor | None:
    is_standard = _is_near([gate.attrs["alpha"], gate.attrs["beta"]], 1 / 6, 0.5)
    gated = is_standard and _is_near(scalars(polynomial(y, [gate[0], gate.output]), (1, 1)), 1)
    return op.HardSwish(gate[0]) if gated else None


def _earlier(value: Tensor, depth: int = 4) -> Iterator[Tensor]:
    """A value, and those that arithmetic made it from."""
    if not value.is_constant:
        yield value
    if depth and (node := producer(value, *ARITHMETIC)):
        for operand in node.dependencies:
            yield from _earlier(operand, depth - 1)


def _gelu(y: Tensor, curve: Node) -> Tensor | None:
    for x in dict.fromkeys(_earlier(curve[0])):
        outer = scalars(polynomial(y, [x, curve.output]), (1, 0), (1, 1))
        if outer is None or not _is_near([abs(outer[1])], abs(outer[0])):
            continue
        # Both curves are odd, so the sign may sit inside or outside.
        inner, sign, root = polynomial(curve[0], [x]), outer[1] / outer[0], math.sqrt(2 / math.pi)
        if curve.op == "Erf" and _is_near(scalars(inner, (1,)), sign * math.sqrt(0.5)):
            return op.Gelu(x) * (2 * outer[0])
        if curve.op == "Tanh" and _is_near(scalars(inner, (1,), (3,)), sign * root, sign * root * 0.044715):
            return op.Gelu(x, approximate="tanh") * (2 * outer[0])
    return None


def _prelu(y: Tensor, negative: Node) -> Tensor | None:
    """Relu(x) - slope * Relu(-x)"""
    negation = producer(negative[0], "Neg")
    if negation is None:
        return None
    terms = polynomial(y, [op.Relu(negation[0]), negative.output])
    if terms.keys() != {(1, 0), (0, 1)} or np.any(terms[1, 0] != 1):
        return None
    return op.PRelu(negation[0], (-terms[0, 1]).astype(FLOAT32)) if negation[0].dims == y.dims else None


def _trailing_mean(value: Tensor) -> Node | None:
    """The node that makes a value, if it is a mean over the last axis that keeps the rank."""
    node = producer(value, "ReduceMean")
    if node is None or node[0].dims is None or not node.attrs["keepdims"]:
        return None
    return node if reduced_axes(node) == [node[0].rank - 1] else None


def _variance_of(spread: Tensor) -> Tensor | None:
    """The value whose variance along the last axis this is, up to a shift."""
    if mean := _trailing_mean(spread):
        for centre in leaves(mean[0], "ReduceMean", depth=2):
            square = scalars(polynomial(mean[0], [centre[0], centre.output]), (2, 0), (1, 1), (0, 2))
            if _trailing_mean(centre.output) and _is_near(square, 1, -2, 1):
                return centre[0]
        return None
    # The mean of the squares less the square of the mean, which rounding can make negative.
    floor = producer(spread, "Relu")
    spread = spread if floor is None else floor[0]
    means = list(dict.fromkeys(leaves(spread, "ReduceMean", depth=2)))
    for of_squares, plain in itertools.permutations(means, 2):
        difference = scalars(polynomial(spread, [of_squares.output, plain.output]), (1, 0), (0, 2))
        is_square = _is_near(scalars(polynomial(of_squares[0], [plain[0]]), (2,)), 1)
        if is_square and _is_near(difference, 1, -1) and all(_trailing_mean(n.output) for n in means):
            shift = producer(plain[0], "Sub")
            return (
                shift[0]
                if shift and _trailing_mean(shift[1]) and shift[0].dims == plain[0].dims
                else plain[0]
            )
    return None


def _layer_norm(y: Tensor, root: Node) -> Tensor | None:
    spread, scale, epsilon = whole_affine(root[0], 1)
    x = _variance_of(spread) if epsilon.size == 1 and np.all(scale == 1) else None
    if x is None:
        return None
    for mean in dict.fromkeys(leaves(y, "ReduceMean")):
        if mean[0] is not x or not _trailing_mean(mean.output):
            continue
        terms, width = polynomial(y, [x, mean.output, root.output]), (x.dims or ())[-1]
        beta = terms.pop((0, 0, 0), None)
        if terms.keys() != {(1, 0, -1), (0, 1, -1)} or np.any(terms[1, 0, -1] != -terms[0, 1, -1]):
            continue
        affine = [v for v in (terms[1, 0, -1], beta) if v is not None]
        if isinstance(width, int) and all(v.size == (v.shape or (1,))[-1] for v in affine):
            vectors = (np.broadcast_to(v.ravel(), width).astype(FLOAT32) for v in affine)
            return op.LayerNormalization(x, *vectors, epsilon=epsilon.item())
    return None


# For each operator that a pattern is built around: given the pattern's last value and that node, the fusion.
_MATCHERS: dict[str, Callable[[Tensor, Node], Tensor | None]] = {
    "Clip": _hard_sigmoid,
    "HardSigmoid": _hard_swish,
    "Erf": _gelu,
    "Tanh": _gelu,
    "Relu": _prelu,
    "Sqrt": _layer_norm,
}
