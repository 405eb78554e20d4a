"""Keras 3's operations that put values at given places, or gather them in segments."""

import math
from collections.abc import Callable

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.rules.maths import tensor_of
from onnxport.formats.keras.rules.table import rule
from onnxport.graph.dtypes import INT64, is_float
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import Operand, Sizes, Tensor, op, where


def _segments(kind: str) -> Callable[..., Tensor]:
    def reduce(data: Tensor, segment_ids: Operand, *, num_segments: int, sorted: bool = False) -> Tensor:
        if sorted:
            raise UnsupportedError("TensorFlow takes no number of segments for sorted ones")
        y = unsorted_segment(kind, data, tensor_of(segment_ids), num_segments)
        if kind in ("sum", "prod") or not is_float(data.dtype):
            return y
        nans = unsorted_segment(
            "sum", ops.isnan(data).astype(data.dtype), tensor_of(segment_ids), num_segments
        )
        return where(nans > 0, math.nan, y)

    return reduce


for _kind in ("sum", "max", "min", "prod"):
    rule(f"ops.Segment{_kind.title()}")(_segments(_kind))


@rule("ops.Scatter")
def scatter(indices: Operand, values: Operand, *, shape: Sizes) -> Tensor:
    return ops.scatter_nd(tensor_of(indices), tensor_of(values), shape)


@rule("ops.ScatterUpdate")
def scatter_update(x: Tensor, indices: Operand, updates: Operand, *, reduction: str | None = None) -> Tensor:
    positions, values = tensor_of(indices).astype(INT64), tensor_of(updates).astype(x.dtype)
    return op.ScatterND(x, positions, values, reduction=reduction or "none")
