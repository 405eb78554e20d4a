"""Plain Lambdas, and the operations of keras.ops that take a function.

A file names a function of Keras, and holds the bytecode of a `lambda`. That is read, and never run.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.bytecode import Term, term_of
from onnxport.formats.keras.config import EXPORT
from onnxport.formats.keras.rules.activations import activate, is_known_activation
from onnxport.formats.keras.rules.core import unchanged
from onnxport.formats.keras.rules.maths import ELEMENTWISE, tensor_of
from onnxport.formats.keras.rules.reductions import REDUCTIONS
from onnxport.formats.keras.rules.table import RULES, rule
from onnxport.graph.dtypes import is_float
from onnxport.tensor import Operand, Step, Tensor, arange, concat, cond, loop, op, scan

# Called with only their operands, these do what their rules do with no settings.
_BY_NAME = {kind.removeprefix("ops.").lower(): kind for kind in {*ELEMENTWISE, *REDUCTIONS, "ops.Matmul"}}
_BY_NAME |= {"abs": "ops.Absolute", "amax": "ops.Max", "amin": "ops.Min", "conj": "ops.Conjugate"}


@rule("PlainLambda")
def plain_lambda(x: Tensor | list[Tensor], *, term: Term) -> Any:
    return unchanged(_value(term, [x]))


def _value(part: object, arguments: Sequence[Any]) -> Any:
    if not isinstance(part, Term):
        return part
    if part.operator == "argument":
        return arguments[part.operands[0]]
    operands = [_value(operand, arguments) for operand in part.operands]
    if part.operator == "tuple":
        return operands
    if part.operator != "getitem" and not all(map(_is_number_or_floats, operands)):
        raise UnsupportedError(f"it computes with something other than floats; {EXPORT}")
    return getattr(operator, part.operator)(*operands)


def _is_number_or_floats(x: object) -> bool:
    return is_float(x.dtype) if isinstance(x, Tensor) else isinstance(x, int | float)


def _function(stored: object, arity: int) -> Callable[..., Any]:
    if isinstance(stored, str) and (kind := _BY_NAME.get(stored.replace("_", ""))):
        return lambda *operands: RULES.rules[kind](operands, {}, {})
    if isinstance(stored, str) and arity == 1 and is_known_activation(stored):
        return lambda x: activate(x, stored)
    if isinstance(stored, dict) and (term := term_of(stored, arity)):
        return lambda *operands: _value(term, operands)
    raise UnsupportedError(f"its function is more than arithmetic or a simple one of Keras; {EXPORT}")


def _one(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise UnsupportedError(f"its function takes or gives something other than one tensor; {EXPORT}")
    return value


@rule("ops.Map")
def mapped(function: Any, xs: Tensor | list[Tensor]) -> Tensor:
    apply, is_list = _function(function, 1), isinstance(xs, list)

    def step(_: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        return [], [_one(apply(rows if is_list else rows[0]))]

    return scan(step, [], list(map(_one, xs if isinstance(xs, list) else [xs])))[1][0]


@rule("ops.VectorizedMap")
def vectorized_map(xs: Tensor | list[Tensor], *, function: Any) -> Tensor:
    return mapped(function, xs)


@rule("ops.Scan", ignore=["unroll", "length"])  # Keras checks that the length is that of `xs`
def scanned(function: Any, initial: Operand, xs: Tensor, *, reverse: bool = False) -> tuple[Tensor, Tensor]:
    apply = _function(function, 2)

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        match apply(*state, *rows):
            case [carried, result]:
                return [_one(carried)], [_one(result)]
        raise UnsupportedError(f"its function gives no pair of tensors; {EXPORT}")

    (last,), (results,) = scan(step, [tensor_of(initial)], [_one(xs)], reverse=reverse)
    return last, results


@rule("ops.AssociativeScan")
def associative_scan(function: Any, x: Tensor, *, reverse: bool = False, axis: int = 0) -> Tensor:
    """Each turn combines every element with the one that lies twice as far back as in the turn before."""
    combine, x = _function(function, 2), _one(x)
    x = ops.flip(x, axis) if reverse else x
    length = x.shape[axis]

    def between(y: Tensor, start: Tensor | int, end: Tensor | int) -> Tensor:
        return op.Gather(y, arange(start, end), axis=axis)

    def step(_: Tensor, y: Tensor, distance: Tensor) -> Step:
        combined = _one(combine(between(y, 0, length - distance), between(y, distance, length)))
        y = concat([between(y, 0, distance), combined], axis).reshape(x.shape)
        return Step([y, 2 * distance], proceed=2 * distance < length)

    y, _ = loop(step, [x, 1], proceed=length > 1)
    return ops.flip(y, axis) if reverse else y


@rule("ops.Switch")
def switch(index: Operand, branches: Any, *operands: Tensor) -> Tensor:
    """An index outside the branches takes the nearest."""
    functions = [_function(branch, len(operands)) for branch in branches]

    def starting_at(position: int) -> list[Tensor]:
        def own() -> list[Tensor]:
            return [_one(functions[position](*operands))]

        if position == len(functions) - 1:
            return own()
        return cond(tensor_of(index) <= position, own, lambda: starting_at(position + 1))

    return starting_at(0)[0]


@rule("ops.JVP")
def jvp(
    function: Any, primals: list[Tensor], tangents: list[Tensor], *, has_aux: bool
) -> tuple[Tensor, Tensor]:
    """A pullback is linear in its seed, so that its own pullback pushes the tangents forward."""
    from onnxport.autodiff.reverse import pullback

    if has_aux:
        raise UnsupportedError(f"its function gives further results; {EXPORT}")
    apply = _function(function, len(primals))

    def pulled_back(seed: Tensor) -> list[Tensor]:
        return pullback(lambda *xs: [_one(apply(*xs))], primals, [seed])

    y = _one(apply(*primals))
    return y, pullback(pulled_back, [ops.zeros_like(y)], tangents)[0]
