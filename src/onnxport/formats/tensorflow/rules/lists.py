"""TensorList operators, and TensorFlow 1's TensorArray, whose list travels in its `flow`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.formats.tensorflow.rules.ragged import Ragged
from onnxport.formats.tensorflow.rules.sequences import TensorList
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.graph.dtypes import INT32, INT64, UNKNOWN, DType
from onnxport.tensor import Size, Step, Tensor, arange, as_tensor, constant, loop, op, where

_TYPES = ["element_dtype", "dtype"]


def _shaped(items: TensorList, element_shape: Tensor, element_dtype: DType) -> TensorList:
    """A variant counts as a scalar, whatever it holds."""
    return items if element_dtype == UNKNOWN else items.shaped(element_shape)


@rule("TensorListReserve")
def reserve(element_shape: Tensor, count: Size, *, element_dtype: DType) -> TensorList:
    return _shaped(TensorList(element_dtype, count), element_shape, element_dtype)


@rule("EmptyTensorList")
def empty(element_shape: Tensor, capacity: Any, *, element_dtype: DType) -> TensorList:
    return reserve(element_shape, 0, element_dtype=element_dtype)


@rule("TensorListFromTensor")
def from_tensor(rows: Tensor | Ragged, element_shape: Any) -> TensorList | Ragged:
    return rows if isinstance(rows, Ragged) else TensorList.of(rows)


@rule("TensorListGetItem", ignore=_TYPES)
def get_item(items: TensorList | Ragged, index: Size, element_shape: Tensor) -> Tensor | Ragged:
    return items.row(index) if isinstance(items, Ragged) else items.shaped(element_shape).get(index)


@rule("TensorListSetItem")
def set_item(
    items: TensorList, index: Size, item: Tensor, *, resize_if_index_out_of_bounds: bool
) -> TensorList:
    return items.set(index, item, resize_if_index_out_of_bounds)


@rule("TensorListPushBack")
def push_back(items: TensorList, item: Tensor) -> TensorList:
    return items.set(items.length, item, grow=True)


@rule("TensorListPopBack")
def pop_back(items: TensorList, element_shape: Tensor, *, element_dtype: DType) -> tuple[TensorList, Tensor]:
    last = items.length - 1
    return items.resized(last), _shaped(items, element_shape, element_dtype).get(last)


@rule("TensorListStack", ignore=["num_elements"])
def list_stack(items: TensorList, element_shape: Tensor, *, element_dtype: DType) -> Tensor | TensorList:
    # A tensor of variants stays a list, until RaggedTensorFromVariant joins it.
    return items if element_dtype == UNKNOWN else items.shaped(element_shape).stacked()


@rule("TensorListGather", ignore=_TYPES)
def list_gather(items: TensorList, indices: Tensor, element_shape: Tensor) -> Tensor:
    return items.shaped(element_shape).gathered(indices)


@rule("TensorListConcat", "TensorListConcatV2", ignore=[*_TYPES, "element_shape"])
def list_concat(items: TensorList, *shapes: Any) -> tuple[Tensor, Tensor]:
    return items.joined()


@rule("TensorListLength")
def length(items: TensorList) -> Tensor:
    return as_tensor(items.length).astype(INT32)


@rule("TensorListElementShape")
def element_shape(items: TensorList, *, shape_type: DType) -> Tensor:
    """A scalar -1 says that nothing is known."""
    if items.items is not None and items.slots is None:
        return op.Shape(items.items, start=1).astype(shape_type)
    return as_tensor(-1 if items.element_shape is None else items.element_shape).astype(shape_type)


@rule("TensorListResize")
def resize(items: TensorList, size: Size) -> TensorList:
    return items.resized(size)


@rule("TensorListScatter", "TensorListScatterV2")
def list_scatter(rows: Tensor, indices: Tensor, element_shape: Tensor, count: Size = 0) -> TensorList:
    count = max(count, 0) if isinstance(count, int) else where(count < 0, 0, count)
    return scatter_into(TensorList(rows.dtype, count), rows, indices)


@rule("TensorListScatterIntoExistingList")
def scatter_into(items: TensorList, rows: Tensor, indices: Tensor) -> TensorList:
    return items.shaped(op.Shape(rows)[1:]).scattered(indices, rows, grow=True)


@rule("TensorListSplit")
def list_split(x: Tensor, element_shape: Any, lengths: Tensor) -> TensorList:
    lengths = lengths.astype(INT64)

    def turn(position: Tensor, items: Tensor, start: Tensor) -> Step:
        end = start + lengths[position]
        return Step([op.SequenceInsert(items, x[start:end]), end])

    items, _ = loop(turn, [op.SequenceEmpty(dtype=x.dtype), 0], trips=lengths.shape[0])
    return TensorList(x.dtype, 0).with_parts(items, arange(lengths.shape[0]))


@rule("TensorArrayV3", ignore=["clear_after_read", "identical_element_shapes", "tensor_array_name"])
def tensor_array(
    size: Size, *, dtype: DType, dynamic_size: bool, element_shape: Sequence[int] | None
) -> tuple[Tensor, TensorList]:
    items = TensorList(dtype, size, grows=dynamic_size)
    handle = constant(np.False_)  # nothing reads it
    return handle, items if element_shape is None else items.shaped(constant(element_shape, INT64))


@rule("TensorArrayReadV3", ignore=_TYPES)
def array_read(handle: Any, index: Size, flow: TensorList) -> Tensor:
    return flow.get(index)


@rule("TensorArrayWriteV3")
def array_write(handle: Any, index: Size, item: Tensor, flow: TensorList) -> TensorList:
    return flow.set(index, item)


@rule("TensorArrayGatherV3", ignore=_TYPES)
def array_gather(
    handle: Any, indices: Tensor, flow: TensorList, *, element_shape: Sequence[int] | None
) -> Tensor:
    return (flow if element_shape is None else flow.shaped(constant(element_shape, INT64))).gathered(indices)


@rule("TensorArrayScatterV3")
def array_scatter(handle: Any, indices: Tensor, rows: Tensor, flow: TensorList) -> TensorList:
    return flow.scattered(indices, rows)


@rule("TensorArrayConcatV3", ignore=[*_TYPES, "element_shape_except0"])
def array_concat(handle: Any, flow: TensorList) -> tuple[Tensor, Tensor]:
    return flow.joined()


@rule("TensorArraySplitV3")
def array_split(handle: Any, x: Tensor, lengths: Tensor, flow: TensorList) -> TensorList:
    return replace(list_split(x, None, lengths), grows=flow.grows)


@rule("TensorArraySizeV3")
def array_size(handle: Any, flow: TensorList) -> Tensor:
    return length(flow)


@rule("ZerosLike")
def zeros_like(x: Tensor | TensorList) -> Tensor | TensorList:
    return x.zeros_like() if isinstance(x, TensorList) else ops.zeros_like(x)
