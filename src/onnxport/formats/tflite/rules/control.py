"""Branches, loops and calls of subgraphs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.rules.table import rule
from onnxport.ops.carried import flattened, rebuilt, refuse_different_handles
from onnxport.tensor import Tensor
from onnxport.translation import state
from onnxport.translation.source import Body


def _branch(
    condition: Tensor, then: Callable[[], list[Any]], otherwise: Callable[[], list[Any]]
) -> list[Any]:
    traced: list[list[Any]] = []

    def trace(branch: Callable[[], list[Any]]) -> list[Tensor]:
        traced.append(results := branch())
        return flattened(results)

    tensors = state.cond(condition, lambda: trace(then), lambda: trace(otherwise))
    refuse_different_handles(traced[0], traced[-1])
    return rebuilt(traced[0], tensors)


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
        results = body(*rebuilt(initial, carried))
        refuse_different_handles(initial, results)
        return flattened(results)

    final = state.while_loop(lambda *carried: cond(*rebuilt(initial, carried))[0], turn, flattened(initial))
    return rebuilt(initial, final)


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
