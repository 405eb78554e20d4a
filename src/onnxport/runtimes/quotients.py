"""Keeps a whole quotient whole, for a runtime that divides by multiplying with the rounded reciprocal.

    Floor(x / 41)      becomes      Floor(Where(n * 41 == x, n, x / 41)), with n the nearest half

41 times 1/41 is just below 1. The last bit matters only on the way to a step or a pole, so only there.
"""

from onnxport.graph.dtypes import FLOAT32
from onnxport.passes.affine import are_powers_of_two
from onnxport.passes.facts import Facts
from onnxport.runtimes.runtime import Adaptation
from onnxport.tensor import Tensor, op, where
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, rebuild


def _with_whole_quotients(model: Model) -> Model:
    pinned = Facts(model.graph).pinned

    def rewrite(node: Node, inputs: Inputs) -> Tensor | None:
        if node.output not in pinned or not _has_an_inexact_reciprocal(node[1]):
            return None
        x, divisor = (operand for operand in inputs if operand is not None)
        quotient = x / divisor
        nearest = op.Floor(quotient * 2 + 0.5) * 0.5
        return where(nearest * divisor == x, nearest, quotient)

    return rebuild(model, rewrite, only={"Div"})


def _has_an_inexact_reciprocal(x: Tensor) -> bool:
    return x.dtype == FLOAT32 and not (x.known is not None and are_powers_of_two(x.known))


KEEP_QUOTIENTS = Adaptation(_with_whole_quotients, "divides by multiplying, where the last bit counts")
