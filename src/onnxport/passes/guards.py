"""Keeps onnxruntime's own optimiser from changing the bits of a pinned value.

    MatMul(x, w) / 41      becomes      -(-MatMul(x, w) / 41)
    x + 0                  becomes      0 - -x

It would move the 41 into the product as a rounded 1/41, and drop the sum that turns -0 into 0. Negating is
exact, and none of its patterns looks past a Neg.
"""

from onnxport.graph.dtypes import is_float
from onnxport.graph.nodes import Model, Node
from onnxport.passes.affine import are_powers_of_two
from onnxport.passes.facts import PRODUCTS, Facts
from onnxport.passes.rewriting import are_constant
from onnxport.tensor import Tensor
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import is_all, producer


def guard_pinned(model: Model) -> Model:
    facts = Facts(model.graph)
    at_risk = {node for value in facts.pinned if (node := producer(value, "Add", "Div", "Mul"))}
    at_risk = {node for node in at_risk if _adds_zero(node) or _scales_a_product(node, facts)}

    def guarded(node: Node, inputs: Inputs) -> Tensor | None:
        if node not in at_risk:
            return None
        x, number = _constant_last([value for value in inputs if value is not None])
        if node.op == "Add":
            return number - -x
        # One Neg before and one after, since the product may be on either side.
        return -reapply(node, [-x, number])[0]

    return rebuild(model, guarded) if at_risk else model


def _constant_last(operands: list[Tensor]) -> list[Tensor]:
    return operands[::-1] if operands[0].is_constant else operands


def _adds_zero(node: Node) -> bool:
    is_sum = node.op == "Add" and is_float(node.output.dtype)
    return is_sum and any(is_all(x, 0) and x.size == 1 for x in node.dependencies)


def _scales_a_product(node: Node, facts: Facts) -> bool:
    x, factor = _constant_last(node.dependencies)
    is_scaling = node.op == "Mul" or (node.op == "Div" and factor is node[1])
    if not is_scaling or factor.known is None or are_powers_of_two(factor.known):
        return False
    return _follows_a_product(x) or _leads_to_a_product(node.output, facts)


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
