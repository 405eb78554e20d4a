"""Folds constant scales and offsets into the weights beside them.

    Conv -> BatchNormalization -> Mul -> Add      becomes      Conv
    MatMul -> Add                                 becomes      Gemm
    Mul -> Add -> Conv, without padding           becomes      Conv

The new weights are lazy, so nothing is computed until the writer streams them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxport.graph.dims import is_static, product
from onnxport.graph.dtypes import FLOAT32, FLOAT64, Array
from onnxport.graph.nodes import Node
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor, constant, op
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer

FOLD_AFFINE = Peepholes()
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_STEPPED = frozenset("Cast Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Round Sign".split())
_SAFE_LIMITS = {dtype: math.sqrt(np.finfo(dtype).max) for dtype in (FLOAT32, FLOAT64)}
_WIDEST = 1 << 18


class Affine(NamedTuple):
    """`x * scale + offset`, where neither constant changes the shape. They are float64, and broadcast."""

    x: Tensor
    scale: Array
    offset: Array

    def then(self, outer: "Affine") -> "Affine":
        return Affine(self.x, self.scale * outer.scale, self.offset * outer.scale + outer.offset)

    def along(self, axis: int) -> tuple[Array, Array] | None:
        """The scale and offset as vectors, if they vary along no other axis."""
        size = (self.x.dims or ())[axis]
        if not isinstance(size, int):
            return None
        return self.flattened(tuple(size if a == self.x.axis(axis) else 1 for a in range(self.x.rank)))

    def flattened(self, shape: tuple[int, ...]) -> tuple[Array, Array] | None:
        """The scale and offset broadcast to a shape and flattened, if they fit in it."""
        if np.broadcast_shapes(self.scale.shape, self.offset.shape, shape) != shape:
            return None
        scale, offset = (
            np.broadcast_to(v, shape).ravel().astype(self.x.dtype) for v in (self.scale, self.offset)
        )
        return scale, offset

    @property
    def is_identity(self) -> bool:
        return bool(np.all(self.scale == 1)) and not self.offset.any()

    @property
    def is_safe(self) -> bool:
        """Whether no constant is NaN, or so large that a product with a weight could overflow."""
        limit = _SAFE_LIMITS[self.x.dtype]
        return bool(abs(self.scale).max(initial=0) < limit and abs(self.offset).max(initial=0) < limit)


def as_affine(name: str, inputs: list[Tensor], attrs: dict[str, float]) -> Affine | None:
    """float16 is left alone: it has too few digits to spare for another order of operations."""
    variable = [index for index, x in enumerate(inputs) if not x.is_constant]
    if len(variable) != 1 or (x := inputs[variable[0]]).dtype not in (FLOAT32, FLOAT64) or x.dims is None:
        return None
    if any(value.size > _WIDEST for value in inputs if value is not x):
        return None
    values = [value.numpy().astype(FLOAT64) for value in inputs if value is not x]
    one, zero, first = np.ones(()), np.zeros(()), variable == [0]
    with np.errstate(all="ignore"):
        if name == "BatchNormalization" and first and not attrs["training_mode"]:
            gamma, beta, mean, variance = (v.reshape(-1, *[1] * (x.rank - 2)) for v in values)
            scale = gamma / np.sqrt(variance + attrs["epsilon"])
            result = Affine(x, scale, beta - mean * scale)
        elif name in _ARITHMETIC and _keeps_shape(x, values[0]) and (first or name != "Div"):
            (c,) = values
            subtracted = (one, -c) if first else (-one, c)
            result = Affine(
                x, *{"Add": (one, c), "Sub": subtracted, "Mul": (c, zero), "Div": (1 / c, zero)}[name]
            )
        else:
            return None
    return result if result.is_safe else None


def _keeps_shape(x: Tensor, value: Array) -> bool:
    pairs = zip(reversed(x.dims or ()), reversed(value.shape), strict=False)
    return value.ndim <= x.rank and all(size in (1, dim) for dim, size in pairs)


def affine_of(value: Tensor) -> Affine | None:
    node = producer(value, *_ARITHMETIC, "BatchNormalization")
    return as_affine(node.op, node.dependencies, dict(node.attrs)) if node else None


def whole_affine(value: Tensor, steps: int = 2) -> Affine:
    """A value as an affine function of an earlier one. A merged chain is at most a Mul and an Add."""
    result = Affine(value, np.ones(()), np.zeros(()))
    for _ in range(steps):
        if (inner := affine_of(result.x)) is not None:
            result = inner.then(result)
    return result


def _private_chain(site: Site, index: int) -> int:
    """How many affine nodes in a row lead to an input and nowhere else."""
    value, count = site.node[index], 0
    while count < 2 and len(site.graph.users[value]) == 1 and (inner := affine_of(value)) is not None:
        value, count = inner.x, count + 1
    return count


def _own(site: Site) -> tuple[Affine, int] | None:
    """A node as an affine function, and which of its inputs is the variable."""
    affine = as_affine(site.op, [x for x in site.inputs if x is not None], dict(site.attrs))
    return affine and (affine, next(i for i, x in enumerate(site.inputs) if x is affine.x))


def merged_chain(site: Site) -> Affine | None:
    """A node and the affine nodes that lead only to it as one function, where that is harmless."""
    if (own := _own(site)) is None:
        return None
    affine, index = own
    merged = whole_affine(affine.x, _private_chain(site, index)).then(affine)
    if not merged.is_safe or _loses_digits(merged):
        return None
    # Before a step function, another rounding can mean another result altogether. Powers of two need none.
    is_stepped = any(user and user.op in _STEPPED for user in site.graph.users[site.node.output])
    is_exact = merged.is_identity and np.all(np.frexp(affine.scale)[0] == 0.5)
    return None if is_stepped and not is_exact else merged


@FOLD_AFFINE.at(*_ARITHMETIC, "BatchNormalization")
def _into_producer(site: Site) -> Tensor | None:
    own = _own(site)
    return _absorbed(own[0]) if own and site.is_only_use(own[1]) else None


@FOLD_AFFINE.at(*_ARITHMETIC, "BatchNormalization")
def _into_one(site: Site) -> Tensor | None:
    is_chain = any(producer(x, *_ARITHMETIC, "BatchNormalization") for x in site.inputs)
    merged = merged_chain(site) if is_chain else None
    if merged is None or any(x is merged.x for x in site.inputs):
        return None
    if merged.is_identity:
        return merged.x
    varies = max(merged.scale.size, merged.offset.size) > 1
    needs_both = np.any(merged.scale != 1) and merged.offset.any()
    return as_batch_norm(merged) if varies and needs_both and merged.x.rank > 3 else None


def _loses_digits(affine: Affine) -> bool:
    """`(x - c) * s` is exact for `x` near a large `c`, where `x * s - c * s` is not."""
    return bool(np.any(np.abs(affine.offset) > 1e3))


def as_batch_norm(affine: Affine) -> Tensor | None:
    """One node that scales and shifts each channel of an image."""
    if (vectors := affine.along(1)) is None:
        return None
    scale, offset = vectors
    # Some runtimes refuse an epsilon of zero. This one and its variance add up to exactly 1.
    epsilon = 2.0**-16
    return op.BatchNormalization(
        affine.x, scale, offset, 0 * scale, 0 * scale + (1 - epsilon), epsilon=epsilon
    )


def _absorbed(affine: Affine) -> Tensor | None:
    """The affine function as new constants of the node that makes its operand."""
    node = producer(affine.x, *_ABSORBERS)
    return _ABSORBERS[node.op](node, affine) if node and len(node.outputs) == 1 else None


def _has_constant_weights(node: Node) -> bool:
    return all(x is None or x.is_constant for x in node.inputs[1:])


def _new_bias(bias: Tensor | None, scale: Array, offset: Array) -> Tensor | None:
    if bias is None:
        return constant(offset) if offset.any() else None
    return bias * scale + offset


def _into_conv(node: Node, affine: Affine) -> Tensor | None:
    vectors, kernel, bias = affine.along(1), node[1], node.input(2)
    if vectors is None or not (bias is None or bias.is_constant):
        return None
    scale, offset = vectors
    if np.any(scale != 1):
        if not kernel.is_constant:
            return None
        spatial, groups = [1] * (kernel.rank - 2), node.attrs["group"]
        if node.op == "Conv":
            kernel = kernel * scale.reshape(-1, 1, *spatial)
        else:
            rows = np.repeat(scale.reshape(groups, -1), len(kernel) // groups, 0)
            kernel = kernel * rows.reshape(*rows.shape, *spatial)
    return reapply(node, [node[0], kernel, _new_bias(bias, scale, offset)])[0]


def _into_gemm(node: Node, affine: Affine) -> Tensor | None:
    vectors = affine.along(-1)
    if vectors is None or not _has_constant_weights(node) or node.attrs["beta"] != 1:
        return None
    scale, offset = vectors
    weights = node[1] * (scale[:, None] if node.attrs["transB"] else scale)
    return reapply(node, [node[0], weights, _new_bias(node.input(2), scale, offset)])[0]


def _into_matmul(node: Node, affine: Affine) -> Tensor | None:
    vectors = affine.along(-1) if node[1].is_constant and node[1].rank == 2 and affine.x.rank else None
    if vectors is None:
        return None
    scale, offset = vectors
    if not offset.any():
        return node[0] @ (node[1] * scale)
    if node[0].rank == 2:
        return op.Gemm(node[0], node[1] * scale, offset)
    return node[0] @ (node[1] * scale) + offset


def _into_biased_matmul(node: Node, affine: Affine) -> Tensor | None:
    product = producer(node[0], "MatMul") or producer(node[1], "MatMul")
    inner = product and affine_of(node.output)
    if not (product and inner) or _loses_digits(inner):
        return None
    return _into_matmul(product, inner.then(affine))


def _into_layer_norm(node: Node, affine: Affine) -> Tensor | None:
    vectors = affine.along(-1)
    if vectors is None or not _has_constant_weights(node) or node[1].rank != 1:
        return None
    return reapply(node, [node[0], node[1] * vectors[0], _new_bias(node.input(2), *vectors)])[0]


def _through_reshape(node: Node, affine: Affine) -> Tensor | None:
    """A dense layer whose result is split into heads: MatMul -> Reshape -> Add."""
    source, dims = node[0], affine.x.dims or ()
    inner = affine_of(source)
    if not source.dims or not producer(source if inner is None else inner.x, "MatMul", "Gemm"):
        return None
    heads = next((dims[i:] for i in range(len(dims)) if product(dims[i:]) == source.dims[-1]), None)
    vectors = affine.flattened((1,) * (len(dims) - len(heads)) + heads) if is_static(heads) else None
    moved = None if vectors is None else _absorbed(Affine(source, *vectors))
    return None if moved is None else reapply(node, [moved, node[1]])[0]


_ABSORBERS: dict[str, Callable[[Node, Affine], Tensor | None]] = {
    "Conv": _into_conv,
    "ConvTranspose": _into_conv,
    "Gemm": _into_gemm,
    "MatMul": _into_matmul,
    "Add": _into_biased_matmul,
    "LayerNormalization": _into_layer_norm,
    "Reshape": _through_reshape,
}


@FOLD_AFFINE.at("Conv")
def _into_consumer(site: Site) -> Tensor | None:
    steps = _private_chain(site, 0)
    if not steps or not all(x is None or x.is_constant for x in site.inputs[1:]):
        return None
    affine, kernel = whole_affine(site[0], steps), site[1]
    is_padded = any(site.attrs.get("pads", ())) or site.attrs["auto_pad"].startswith("SAME")
    vectors = affine.along(1) if affine.is_safe and not _loses_digits(affine) else None
    if vectors is None or affine.x is site[0] or not vectors[0].all():
        return None
    groups, spatial = site.attrs["group"], [1] * (kernel.rank - 2)
    scale, offset = (np.repeat(v.reshape(groups, -1, *spatial), len(kernel) // groups, 0) for v in vectors)
    if not offset.any():
        return site.again(affine.x, kernel * scale)
    if is_padded:
        # Padding would add zeros where the offset belongs, so only the scale moves.
        shift = (affine.offset / affine.scale).astype(kernel.dtype)
        worthwhile = producer(site[0], "Add") and steps == 2 and np.all(np.abs(shift) < 1e3)
        return site.again(affine.x + shift, kernel * scale) if worthwhile else None
    shift = (kernel.numpy() * offset).sum(tuple(range(1, kernel.rank)), FLOAT64).astype(kernel.dtype)
    return site.again(affine.x, kernel * scale, _new_bias(site.input(2), np.ones_like(shift), shift))
