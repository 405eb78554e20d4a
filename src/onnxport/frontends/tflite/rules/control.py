"""Branches, loops and calls of subgraphs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from onnxport.errors import InvalidModelError, UnsupportedError
from onnxport.frontends import state
from onnxport.frontends.common.complex import Complex
from onnxport.frontends.source import Body
from onnxport.frontends.tflite.rules.resources import Resource
from onnxport.frontends.tflite.rules.table import rule
from onnxport.tensor import Tensor


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    """The tensors that carry some values through control flow. A resource is only a name."""
    tensors = []
    for value in values:
        if isinstance(value, Complex):
            tensors += [value.real, value.imag]
        elif isinstance(value, Tensor):
            tensors.append(value)
        elif not isinstance(value, Resource):
            raise UnsupportedError(f"a {type(value).__name__} cannot pass through control flow")
    return tensors


def _values(tensors: Sequence[Tensor], like: Sequence[Any]) -> list[Any]:
    parts = iter(tensors)

    def rebuild(value: Any) -> Any:
        if isinstance(value, Complex):
            return Complex(next(parts), next(parts))
        return value if isinstance(value, Resource) else next(parts)

    return list(map(rebuild, like))


def _require_same_resources(a: Sequence[Any], b: Sequence[Any]) -> None:
    if [x for x in a if isinstance(x, Resource)] != [x for x in b if isinstance(x, Resource)]:
        raise UnsupportedError("which variable it uses is chosen at run time")


def _branch(
    condition: Tensor, then: Callable[[], list[Any]], otherwise: Callable[[], list[Any]]
) -> list[Any]:
    traced: list[list[Any]] = []

    def trace(branch: Callable[[], list[Any]]) -> list[Tensor]:
        traced.append(results := branch())
        return _tensors(results)

    tensors = state.cond(condition, lambda: trace(then), lambda: trace(otherwise))
    _require_same_resources(traced[0], traced[-1])
    return _values(tensors, traced[0])


@rule("IF")
def if_(condition: Tensor, *operands: Any, then: Body, **branches: Body) -> list[Any]:
    return _branch(condition, lambda: then(*operands), lambda: branches["else"](*operands))


@rule("STABLEHLO_CASE")
def case(index: Tensor, *operands: Any, branches: Sequence[Body]) -> list[Any]:
    """An index out of range picks the last branch."""
    if not branches:
        raise InvalidModelError("it has no branches")
    *others, rest = (functools.partial(branch, *operands) for branch in branches)
    for number, branch in reversed(list(enumerate(others))):
        rest = functools.partial(_branch, index == number, branch, rest)
    return rest()


@rule("WHILE")
def while_(*initial: Any, cond: Body, body: Body) -> list[Any]:
    def turn(*carried: Tensor) -> list[Tensor]:
        results = body(*_values(carried, initial))
        _require_same_resources(initial, results)
        return _tensors(results)

    final = state.while_loop(lambda *carried: cond(*_values(carried, initial))[0], turn, _tensors(initial))
    return _values(final, initial)


@rule(
    "STABLEHLO_COMPOSITE", ignore=["name", "version", "composite_attributes", "composite_attributes_format"]
)
def composite(*operands: Any, decomposition: Body) -> list[Any]:
    return decomposition(*operands)


@rule("CALL_ONCE")
def call_once(*, init: Body) -> None:
    """The reader moves it out of the call, into the model's initializer."""
    init()


@rule("Flex")
def flex(*operands: Any, run: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
    return run(operands)
