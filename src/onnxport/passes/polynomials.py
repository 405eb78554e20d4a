"""Arithmetic as a polynomial over chosen values, so that a pattern matches however it is bracketed.

Arithmetic in which something cancels is never taken for one: `x + c - c` rounds, `2 * x - x` is NaN for an
infinity, and `x * x / x` is for a zero.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from onnxport.graph.dtypes import FLOAT64, Array
from onnxport.passes.rewriting import made_by
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node

# For each term, the power of each atom and the coefficient. Dividing by an atom is a negative power.
Polynomial: TypeAlias = dict[tuple[int, ...], Array]

ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Neg", "Reciprocal", "Pow")
_DEEPEST = 6
_MOST_TERMS = 4
_LONGEST_COEFFICIENT = 1 << 16
_LARGEST_COEFFICIENT = 2.0**20  # a larger one may overflow before another brings it back


def leaves(value: Tensor, *ops: str, depth: int = _DEEPEST) -> Iterator[Node]:
    """The nodes of these operators that the arithmetic which makes `value` starts from."""
    if node := made_by(value, *ops):
        yield node
    elif depth and (node := made_by(value, *ARITHMETIC)):
        for operand in node.dependencies:
            yield from leaves(operand, *ops, depth=depth - 1)


def polynomial(value: Tensor, atoms: Sequence[Tensor], depth: int = _DEEPEST) -> Polynomial:
    """Empty if `value` is not a short polynomial of the atoms with constant coefficients."""
    # Nearly every try fails, and this tells so without any arithmetic.
    if not _is_made_of(value, set(atoms), depth):
        return {}
    with np.errstate(all="ignore"):
        return _expanded(value, atoms)


def _is_made_of(value: Tensor, atoms: set[Tensor], depth: int) -> bool:
    if value in atoms:
        return True
    if value.data is not None:
        return value.data.size <= _LONGEST_COEFFICIENT
    node = made_by(value, *ARITHMETIC) if depth else None
    # A residual sum leads far back through its first operand.
    return node is not None and all(_is_made_of(x, atoms, depth - 1) for x in reversed(node.dependencies))


def _expanded(value: Tensor, atoms: Sequence[Tensor]) -> Polynomial:
    powers = tuple([int(atom is value) for atom in atoms])
    if any(powers):
        return {powers: np.ones(())}
    if (node := value.node) is None:
        return {powers: value.numpy().astype(FLOAT64)}
    operands = [_expanded(x, atoms) for x in node.dependencies]
    result = _combined(node, *operands) if all(operands) else {}
    is_modest = all((np.abs(c) < _LARGEST_COEFFICIENT).all() for c in result.values())
    return result if len(result) <= _MOST_TERMS and is_modest else {}


def _combined(node: Node, a: Polynomial, b: Polynomial | None = None) -> Polynomial:
    if b is None:
        return _negated(a) if node.op == "Neg" else _power(a, -1)
    match node.op:
        case "Add":
            return _sum([*a.items(), *b.items()])
        case "Sub":
            return _sum([*a.items(), *_negated(b).items()])
        case "Pow":
            exponent = node[1].known
            is_square_or_cube = exponent is not None and exponent.size == 1 and exponent.item() in (2, 3)
            return _power(a, int(node[1].item())) if is_square_or_cube else {}
    return _product(a, b if node.op == "Mul" else _power(b, -1))


def _negated(a: Polynomial) -> Polynomial:
    return {powers: -coefficient for powers, coefficient in a.items()}


def _power(a: Polynomial, exponent: int) -> Polynomial:
    if exponent > 1:
        return _product(a, _power(a, exponent - 1))
    if exponent == 1:
        return a
    return {tuple(-p for p in powers): 1 / c for powers, c in a.items()} if len(a) == 1 else {}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    if any(i * j < 0 for p in a for q in b for i, j in zip(p, q, strict=True)):
        return {}
    return _sum([(tuple(map(operator.add, p, q)), c * d) for p, c in a.items() for q, d in b.items()])


def _sum(terms: list[tuple[tuple[int, ...], Array]]) -> Polynomial:
    result: Polynomial = {}
    for powers, coefficient in terms:
        if powers in result and np.any(result[powers] * coefficient < 0):
            return {}
        result[powers] = np.asarray(result.get(powers, 0) + coefficient)
    return result


def scalars(terms: Polynomial, *powers: tuple[int, ...]) -> list[float] | None:
    """The coefficients, if the polynomial has exactly these terms and each is a single number."""
    if terms.keys() != set(powers) or any(coefficient.size != 1 for coefficient in terms.values()):
        return None
    return [terms[term].item() for term in powers]
