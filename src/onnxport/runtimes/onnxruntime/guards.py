"""Keeps onnxruntime's own optimiser from the rewrites that our passes declined as inexact.

    MatMul(x, w) / 41      becomes      -(-MatMul(x, w) / 41)
    x + 0                  becomes      0 - -x

It would move the 41 into the product as a rounded 1/41, and drop the sum that turns -0 into 0. Negating is
exact, and none of its patterns looks past a Neg.
"""

import numpy as np

from onnxport.graph.dtypes import FLOAT32, FLOAT64, is_float
from onnxport.passes.affine import affine_of, are_powers_of_two
from onnxport.passes.facts import PRODUCTS, Facts
from onnxport.passes.rewriting import are_constant, made_by
from onnxport.passes.scales import bias_takes
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import is_all, producer


def guard_arithmetic(model: Model) -> Model:
    facts = Facts(model.graph)
    at_risk = {node for node in model.graph.walk() if _is_at_risk(node, facts)}

    def guarded(node: Node, inputs: Inputs) -> Tensor | None:
        if node not in at_risk:
            return None
        x, number = _constant_last([value for value in inputs if value is not None])
        if node.op == "Sub":
            return -number - -x
        if node.op != "Add" and _is_neutral_in_float32(node, number):
            return reapply(node, [-x, -number])[0]
        # A product may be on either side of a scale, so that gets a Neg on both.
        return number - -x if node.op == "Add" else -reapply(node, [-x, number])[0]

    return rebuild(model, guarded) if at_risk else model


def _constant_last(operands: list[Tensor]) -> list[Tensor]:
    return operands[::-1] if operands[0].is_constant else operands


def _is_at_risk(node: Node, facts: Facts) -> bool:
    if (
        node.op not in ("Add", "Div", "Mul", "Sub")
        or node.domain is not None
        or not is_float(node.output.dtype)
    ):
        return False
    x, number = _constant_last(node.dependencies)
    if number.known is None or (node.op in ("Div", "Sub") and number is not node[1]):
        return False
    if (is_dropped := _is_neutral_in_float32(node, number)) or node.op == "Sub":
        return is_dropped
    if node.op != "Div" and (conv := made_by(x, "Conv")) and _would_spoil(conv, node, number):
        return True
    if node.output not in facts.pinned:
        return False
    if node.op == "Add":
        return number.known.size == 1 and is_all(number, 0)
    is_beside_a_product = _follows_a_product(x) or _leads_to_a_product(node.output, facts)
    return is_beside_a_product and not are_powers_of_two(number.known)


def _is_neutral_in_float32(node: Node, number: Tensor) -> bool:
    """It judges a float64 as rounded to float32, and so drops a product with 1 + 1e-9."""
    if number.dtype != FLOAT64 or number.known is None or number.known.size != 1:
        return False
    is_sum = node.op in ("Add", "Sub")
    error = abs(number.known.item() - (not is_sum))
    return bool(0 < error <= float(np.finfo(FLOAT32).tiny if is_sum else np.finfo(FLOAT32).eps))


def _would_spoil(conv: Node, node: Node, number: Tensor) -> bool:
    """Whether folding a node into a convolution's weights would make NaNs, or digits cancel."""
    if not are_constant(conv.inputs[1:]):
        return False
    affine = affine_of(node.output)
    vectors = affine and affine.along(1)
    return not np.isfinite(number.numpy()).all() or (vectors is not None and not bias_takes(conv, vectors))


def _follows_a_product(x: Tensor) -> bool:
    """Past the biases and Transposes that onnxruntime gets out of the way first."""
    while node := producer(x, "Add", "Transpose"):
        x, *bias = _constant_last(node.dependencies)
        if not are_constant(bias):
            return False
    return producer(x, *PRODUCTS) is not None


def _leads_to_a_product(x: Tensor, facts: Facts) -> bool:
    return any(
        user.op == "MatMul" or (user.op == "Transpose" and _leads_to_a_product(user.output, facts))
        for user in facts.graph.users[x]
        if user
    )
