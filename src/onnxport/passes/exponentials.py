"""Finds the layers that a framework without layers writes out around an exponential.

Exp(x - max(x)) / sum(Exp(x - max(x)))         becomes      Softmax(x)
x - max(x) - Log(sum(Exp(x - max(x))))         becomes      LogSoftmax(x)
1 / (1 + Exp(-x))                              becomes      Sigmoid(x)
0.5 * x * erfc(-x / sqrt(2))                   becomes      Gelu(x)
"""

import math

import numpy as np

from onnxport.graph.dtypes import FLOAT32, Array, is_float
from onnxport.graph.evaluators import EVALUATORS
from onnxport.graph.families import BROADCASTING, UNARY
from onnxport.graph.shapes import reduced_axes
from onnxport.passes.polynomials import leaves, polynomial, scalars
from onnxport.passes.rewriting import Rewrites, Site, made_by
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import is_all, source_through

FIND_EXPONENTIALS = Rewrites()

_MOST_STEPS = 128  # in an approximation of erfc
_EVALUATORS = {
    name: EVALUATORS[name] for name in (UNARY | BROADCASTING) - {"Cast", "Mod"} if name in EVALUATORS
}
_EVALUATORS["Erf"] = np.vectorize(math.erf, [FLOAT32])


@FIND_EXPONENTIALS.rewrite("Sub", "Exp", "Div")
def softmax(shift: Node, exp: Node, site: Site) -> Tensor | None:
    axis = _axis_of_maximum(shift)
    is_over_the_sum = axis is not None and _reduces(site[1], "ReduceSum", exp.output) == axis
    return op.Softmax(shift[0], axis=axis) if is_over_the_sum else None


@FIND_EXPONENTIALS.rewrite("Sub", "Sub")
def log_softmax(shift: Node, site: Site) -> Tensor | None:
    log = made_by(site[1], "Log")
    total = log and made_by(log[0], "ReduceSum")
    exp = total and made_by(total[0], "Exp")
    if not (log and exp and exp[0] is shift.output) or (axis := _axis_of_maximum(shift)) is None:
        return None
    return op.LogSoftmax(shift[0], axis=axis) if _reduces(log[0], "ReduceSum", exp.output) == axis else None


def _reduces(value: Tensor, reduction: str, x: Tensor) -> int | None:
    """The one axis along which a value is this reduction of `x`, if it keeps that axis."""
    node = made_by(value, reduction)
    axes = reduced_axes(node) if node and node[0] is x and node.attrs["keepdims"] else None
    return axes[0] if axes is not None and len(axes) == 1 else None


def _axis_of_maximum(shift: Node) -> int | None:
    """Of `x - max(x)`. The maximum may start from minus infinity, and be made to heed NaN."""
    x, largest = shift[0], shift[1]
    if (start := made_by(largest, "Max")) and len(start.inputs) == 2:
        others = [y for y in start.dependencies if not (y.dims == () and is_all(y, -math.inf))]
        largest = others[0] if len(others) == 1 else largest
    choice = made_by(largest, "Where")
    test = choice and made_by(choice[0], "IsNaN")
    axis = _reduces(choice[2] if choice else largest, "ReduceMax", x) if is_float(x.dtype) else None
    return axis if choice is None or (test and _reduces(test[0], "ReduceL1", x) == axis) else None


@FIND_EXPONENTIALS.rewrite("Div")
def sigmoid(site: Site) -> Tensor | None:
    total = made_by(site[1], "Add") if is_all(site[0], 1) and site[1].dtype == FLOAT32 else None
    for one, other in [(total[0], total[1]), (total[1], total[0])] if total else []:
        exp = made_by(other, "Exp")
        negation = exp and made_by(exp[0], "Neg")
        if negation and is_all(one, 1) and one.dims == site[0].dims == ():
            return op.Sigmoid(negation[0])
    return None


@FIND_EXPONENTIALS.rewrite("Mul")
def gelu(site: Site) -> Tensor | None:
    """ONNX has no erfc, so that is written in pieces, among which a Where on its argument chooses."""
    for choice in (node for x in (site[0], site[1]) for node in leaves(x, "Where", depth=1)):
        test = made_by(choice[0], "Less", "Greater")
        argument = source_through(test[0], "Abs") if test else choice[0]
        scaling = made_by(argument, "Mul", "Div")
        variables = [x for x in scaling.dependencies if not x.is_constant] if scaling else []
        if len(variables) != 1 or argument.dtype != FLOAT32:
            continue
        x, y = source_through(variables[0], "Neg"), site.again()
        inner, outer = (
            scalars(polynomial(argument, [x]), (1,)),
            scalars(polynomial(y, [x, choice.output]), (1, 1)),
        )
        has_its_factors = inner and outer and math.isclose(inner[0], -math.sqrt(0.5), rel_tol=1e-6)
        if outer and has_its_factors and y.dims == x.dims and _is_erfc(choice.output, argument):
            return op.Gelu(x) * (2 * outer[0])
    return None


def _is_erfc(y: Tensor, x: Tensor) -> bool:
    """Whether arithmetic on `x` alone gives it, on a grid and beside each number at which a piece may end."""
    steps = _steps_between(x, y)
    numbers = np.array([value.item() for node in steps for value in node.dependencies if value.is_constant])
    with np.errstate(all="ignore"):
        ends = np.concatenate([numbers * 0.999, numbers, numbers * 1.001])
        points = np.concatenate([np.linspace(0, 12, 385), ends, [1e30]]).astype(FLOAT32)
        values: dict[Tensor, Array] = {x: np.concatenate([points, -points])}
        for node in steps:
            operands = (value.numpy() if value.is_constant else values[value] for value in node.dependencies)
            values[node.output] = _EVALUATORS[node.op](*operands)
        return bool(steps) and np.allclose(
            values[y], list(map(math.erfc, values[x])), 1e-5, 1e-7, equal_nan=True
        )


def _steps_between(x: Tensor, y: Tensor) -> list[Node]:
    """The element-wise nodes that make `y` from `x` and scalars, in order. None if it takes anything else."""
    steps, pending = set[Node](), [y]
    while pending:
        value = pending.pop()
        if value is x or (value.is_constant and value.dims == ()) or value.node in steps:
            continue
        if (node := made_by(value, *_EVALUATORS)) is None or len(steps) > _MOST_STEPS:
            return []
        steps.add(node)
        pending += node.dependencies
    return sorted(steps, key=lambda node: node.serial)
