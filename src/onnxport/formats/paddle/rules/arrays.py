"""Tensor arrays, as ONNX sequences."""

from onnxport.formats.paddle.datatypes import TypeCode, dtype_of
from onnxport.formats.paddle.spellings import rule
from onnxport.graph.dtypes import FLOAT32, INT32, DType
from onnxport.graph.types import SequenceType
from onnxport.tensor import Size, Step, Tensor, arange, cond, loop, op


def _empty(dtype: DType) -> Tensor:
    return op.SequenceEmpty(dtype=dtype)


@rule("create_array")
def create_array(*, dtype: TypeCode) -> Tensor:
    return _empty(dtype_of(dtype, FLOAT32))


@rule("array_length", "lod_array_length(X)")
def array_length(array: Tensor) -> Tensor:
    return op.SequenceLength(array).unsqueeze(0)


@rule("array_read", "read_from_array(X, I)")
def array_read(array: Tensor, index: Size) -> Tensor:
    return op.SequenceAt(array, index)


@rule("array_write_", "write_to_array(Array, X, I)")
def array_write(array: Tensor, x: Tensor, index: Size) -> Tensor:
    if isinstance(array.type, SequenceType) and array.type.empty:
        # A Python list becomes an array of floats, whatever is then put in it.
        return op.SequenceInsert(array if array.dtype == x.dtype else _empty(x.dtype), x)
    length = op.SequenceLength(array)
    if index is length:
        return op.SequenceInsert(array, x)

    def extended() -> list[Tensor]:
        # Paddle leaves any skipped places unset, and they cannot be read.
        return loop(lambda _, grown: Step([op.SequenceInsert(grown, x)]), [array], trips=index + 1 - length)

    return cond(
        index < length, lambda: [op.SequenceInsert(op.SequenceErase(array, index), x, index)], extended
    )[0]


@rule("array_pop")
def array_pop(array: Tensor, *, index: int) -> tuple[Tensor, Tensor]:
    return op.SequenceErase(array, index), op.SequenceAt(array, index)


@rule("slice_array_dense")
def item_of_array(array: Tensor, starts: Size) -> Tensor:
    return op.SequenceAt(array, starts)


@rule("slice_array")
def slice_array(array: Tensor, starts: Size, ends: Size) -> Tensor:
    chosen = arange(op.SequenceLength(array))[starts:ends]

    def append(turn: Tensor, part: Tensor) -> Step:
        return Step([op.SequenceInsert(part, op.SequenceAt(array, chosen[turn]))])

    return loop(append, [_empty(array.dtype)], trips=chosen.shape[0])[0]


@rule("array_to_tensor", "tensor_array_to_tensor(X) -> Out, OutIndex")
def array_to_tensor(array: Tensor, *, axis: int = 0, use_stack: bool = False) -> tuple[Tensor, Tensor]:
    def measure(turn: Tensor) -> Step:
        return Step([], [op.Shape(op.SequenceAt(array, turn))[axis].astype(INT32)])

    (sizes,) = loop(measure, [], trips=op.SequenceLength(array))
    return op.ConcatFromSequence(array, axis=axis, new_axis=use_stack), sizes
