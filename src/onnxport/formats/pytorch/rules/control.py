"""Branches and loops. Each body takes what varies, and then the tensors that it uses from outside."""

from collections.abc import Sequence
from typing import Any

from onnxport import tensor
from onnxport.formats.pytorch.rules.table import RULES
from onnxport.tensor import Operand, Tensor, as_tensor
from onnxport.translation.source import Body


def _tensors(values: Sequence[Operand]) -> list[Tensor]:
    return [as_tensor(x) for x in values]


@RULES.rule("higher_order.cond")
def cond(predicate: Tensor, operands: list[Any], *, bodies: Sequence[Body]) -> list[Tensor]:
    then, otherwise = bodies
    return tensor.cond(predicate, lambda: then(*operands), lambda: otherwise(*operands))


@RULES.rule("higher_order.while_loop")
def while_loop(initial: list[Any], others: list[Any], *, bodies: Sequence[Body]) -> list[Tensor]:
    condition, body = bodies
    return tensor.while_loop(
        lambda *carried: condition(*carried, *others)[0],
        lambda *carried: body(*carried, *others),
        _tensors(initial),
    )


@RULES.rule("higher_order.scan")
def scan(initial: list[Any], xs: list[Tensor], others: list[Any], *, bodies: Sequence[Body]) -> list[Tensor]:
    def step(carried: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = bodies[0](*carried, *rows, *others)
        return results[: len(initial)], results[len(initial) :]

    last, stacked = tensor.scan(step, _tensors(initial), xs)
    return last + stacked


@RULES.rule("higher_order.map_impl")
def map_rows(xs: list[Tensor], others: list[Any], *, bodies: Sequence[Body]) -> list[Tensor]:
    return scan([], xs, others, bodies=bodies)
