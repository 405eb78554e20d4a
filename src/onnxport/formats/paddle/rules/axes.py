"""Axes that are tensors. ONNX takes most as attributes, so one that a run computes needs a branch."""

from collections.abc import Callable

from onnxport.base.errors import InvalidModelError
from onnxport.tensor import Size, Tensor, builder, cond


def along(axis: Size, x: Tensor, compute: Callable[[int], list[Tensor]]) -> list[Tensor]:
    """`compute` for an axis of `x`. An axis that the sizes rule out gets no branch."""
    if isinstance(axis, int):
        return compute(axis)

    def is_possible(candidate: int) -> bool:
        try:
            with builder.new_subgraph():
                compute(candidate)
        except InvalidModelError:
            return False
        return True

    def among(first: int, *others: int) -> list[Tensor]:
        if not others:
            return compute(first)
        return cond(axis % x.rank == first, lambda: compute(first), lambda: among(*others))

    return among(*(list(filter(is_possible, range(x.rank))) or [0]))
