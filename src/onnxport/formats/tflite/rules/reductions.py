"""Reductions, searches for extremes and running sums."""

from onnxport import ops
from onnxport.formats.tflite.rules.table import Stored, rule
from onnxport.graph.dtypes import INT64, is_float
from onnxport.ops import segments
from onnxport.ops.run_time import along
from onnxport.tensor import Size, Tensor, as_tensor, maximum, op


def _axes(x: Tensor, axes: Tensor) -> list[int] | Tensor:
    """An axis may be listed twice."""
    if not axes.is_constant or x.dims is None:
        return axes
    return sorted({x.axis(axis) for axis in axes.numpy().ravel().tolist()}) if x.rank else []


def _register_reduction(name: str, reduction: str) -> None:
    @rule(name)
    def reduce(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
        return x.reduce(reduction, _axes(x, axes), keep_dims)


for _name, _reduction in {
    "REDUCE_ALL": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_PROD": "ReduceProd",
    "SUM": "ReduceSum",
}.items():
    _register_reduction(_name, _reduction)


@rule("MEAN")
def mean(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    if is_float(x.dtype):
        return x.mean(_axes(x, axes), keep_dims)
    total = x.astype(INT64).sum(_axes(x, axes), keep_dims)
    return op.Div(total, as_tensor(maximum(x.size // maximum(total.size, 1), 1), INT64)).astype(x.dtype)


@rule("ARG_MAX", ignore=["output_type"])
def arg_max(x: Tensor, axis: Size, *, stored_results: Stored) -> list[Tensor]:
    return along(
        axis, x, lambda axis: [ops.argmax(x, axis, assume_no_nan=True).astype(stored_results[0].type.dtype)]
    )


@rule("ARG_MIN", ignore=["output_type"])
def arg_min(x: Tensor, axis: Size, *, stored_results: Stored) -> list[Tensor]:
    return along(
        axis, x, lambda axis: [ops.argmin(x, axis, assume_no_nan=True).astype(stored_results[0].type.dtype)]
    )


@rule("TOPK_V2")
def top_k(x: Tensor, k: Size, *, stored_results: Stored) -> tuple[Tensor, Tensor]:
    values, indices = ops.top_k(x, k, assume_no_nan=True)
    return values, indices.astype(stored_results[1].type.dtype)


@rule("CUMSUM")
def cumsum(x: Tensor, axis: Size, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return ops.cumsum(x, axis, exclusive=exclusive, reverse=reverse)


@rule("SEGMENT_SUM")
def segment_sum(data: Tensor, ids: Tensor) -> Tensor:
    return segments.segment("sum", data, ids)


def _register_unsorted_segment(kind: str) -> None:
    @rule(f"UNSORTED_SEGMENT_{kind.upper()}")
    def unsorted_segment(data: Tensor, ids: Tensor, count: Size) -> Tensor:
        return segments.unsorted_segment(kind, data, ids, count)


for _kind in ("max", "min", "prod", "sum"):
    _register_unsorted_segment(_kind)
