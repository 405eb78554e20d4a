"""Sorting, and finding the largest, the distinct and the non-zero."""

from collections.abc import Callable, Sequence

from onnxport import ops
from onnxport.formats.paddle.datatypes import TypeCode, dtype_of
from onnxport.formats.paddle.rules.axes import along
from onnxport.formats.paddle.spellings import legacy_rule, rule, same_as
from onnxport.graph.dtypes import INT32, INT64
from onnxport.tensor import Size, Tensor, op, where


def _position_of(name: str, legacy: str, find: Callable[[Tensor, int, bool], Tensor]) -> None:
    @rule(name, f"{legacy}(X)")
    def position(
        x: Tensor, axis: Size = -1, *, keepdim: bool = False, flatten: bool = False, dtype: TypeCode = -1
    ) -> Tensor:
        if flatten or x.dims == ():
            index = find(x.flatten(), 0, False).reshape([1] * x.rank if keepdim else [])
        else:
            (index,) = along(axis, x, lambda a: [find(x, a, keepdim)])
        return index.astype(dtype_of(dtype, INT64))


_position_of("argmax", "arg_max", ops.nanargmax)
_position_of("argmin", "arg_min", ops.nanargmin)

same_as({"nonzero where_index": lambda x: op.NonZero(x).T}, "Condition")


@legacy_rule("top_k(X, k=K) -> Out, Indices")
@rule("topk", "top_k_v2(X, k=K) -> Out, Indices", ignore=["sorted"])
def topk(x: Tensor, k: Size = 1, *, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    return ops.top_k(x, k, axis, largest)


@rule("argsort(X) -> Out, Indices", ignore=["stable"])
def argsort(x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    return topk(x, 1 if x.dims == () else x.shape[axis], axis=axis, largest=descending)


@rule("kthvalue(X) -> Out, Indices")
def kthvalue(x: Tensor, *, k: int = 1, axis: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    smallest = topk(x, k, axis=axis, largest=False)
    return tuple(op.Gather(y, [k - 1] if keepdim else k - 1, axis=axis) if x.rank else y for y in smallest)


@rule("unique(X) -> Out, Indices, Index, Counts", ignore=["return_index", "return_inverse", "return_counts"])
def unique(
    x: Tensor, *, axis: Sequence[int] = (), dtype: TypeCode = "int64", is_sorted: bool = False
) -> tuple[Tensor, ...]:
    values, *positions = op.Unique(
        x if axis else x.flatten(), axis=axis[0] if axis else None, sorted=is_sorted
    )
    return values, *(indices.astype(dtype_of(dtype)) for indices in positions)


@rule("searchsorted(SortedSequence, Values)")
def searchsorted(ordered: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """NaN and either infinity go after everything."""
    places = ops.searchsorted(ordered, values, "right" if right else "left")
    return where(ops.isfinite(values), places, ordered.shape[-1]).astype(INT32 if out_int32 else INT64)
