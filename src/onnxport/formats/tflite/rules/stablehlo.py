"""The StableHLO operators that LiteRT runs, but for control flow and random bits.

StableHLO's own rules convert them. Few models have any, so those are imported only when one does.
"""

import operator
from collections.abc import Sequence
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import rule, same_as
from onnxport.tensor import Sizes, Tensor, op
from onnxport.translation.source import Body

same_as(
    {
        "STABLEHLO_ADD": operator.add,
        "STABLEHLO_AND": operator.and_,
        "STABLEHLO_MAXIMUM": op.Max,
        "STABLEHLO_MINIMUM": op.Min,
        "STABLEHLO_MULTIPLY": operator.mul,
        "STABLEHLO_SHIFT_LEFT": operator.lshift,
    }
)

_FUNCTIONS = {
    "ADD": operator.add,
    "MUL": operator.mul,
    "MAXIMUM": op.Max,
    "MINIMUM": op.Min,
    "ANY": operator.or_,
    "ALL": operator.and_,
}


def _as_in_stablehlo(name: str, *operands: Tensor, **attributes: Any) -> Any:
    from onnxport.formats.stablehlo.embedded import run_operator

    return run_operator(f"stablehlo.{name}", operands, attributes)


@rule("STABLEHLO_PAD")
def stablehlo_pad(x: Tensor, value: Tensor, **widths: Sequence[int]) -> Any:
    return _as_in_stablehlo("pad", x, value.reshape(()), **widths)


@rule("REDUCE_WINDOW")
def reduce_window(
    x: Tensor, initial: Tensor, window: Sizes, strides: Sizes, dilations: Sizes, *, reduce_function: str
) -> Any:
    if (combine := _FUNCTIONS.get(reduce_function)) is None:
        raise UnsupportedError("it has no function to reduce with")
    steps = {"window_dimensions": window, "window_strides": strides, "window_dilations": dilations}
    return stablehlo_reduce_window(x, initial, body=lambda a, b: [combine(a, b)], **steps)


@rule("STABLEHLO_REDUCE_WINDOW")
def stablehlo_reduce_window(x: Tensor, initial: Tensor, *, body: Body, **window: Sizes) -> Any:
    return _as_in_stablehlo("reduce_window", x, initial.reshape(()), regions=[body], **window)


@rule("STABLEHLO_GATHER")
def stablehlo_gather(x: Tensor, indices: Tensor, **axes: Any) -> Any:
    return _as_in_stablehlo("gather", x, indices, **axes)


@rule("STABLEHLO_SCATTER")
def stablehlo_scatter(
    x: Tensor, indices: Tensor, updates: Tensor, *, update_computation: Body, **axes: Any
) -> Any:
    """Of a slice that sticks out, LiteRT still writes the part that fits."""
    return _as_in_stablehlo(
        "scatter", x, indices, updates, regions=[update_computation], crops_slices=True, **axes
    )
