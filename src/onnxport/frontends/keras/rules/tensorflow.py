"""TensorFlow's functions as Keras 2 layers, where they differ from Keras 3's operations."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from onnxport.frontends.common import gathering, slicing
from onnxport.frontends.keras.rules import arrays
from onnxport.frontends.keras.rules.images import in_channels_last, resized
from onnxport.frontends.keras.rules.maths import in_common_type, tensor_of, typed
from onnxport.frontends.keras.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, INT32, INT64, DType, is_float
from onnxport.tensor import Size, Sizes, Tensor, as_tensor, full, op, split


@rule("TensorFlowOpLayer")
def raw_operator(
    x: Any, *, node_def: Mapping[str, Any], constants: Mapping[str, Any] | None = None
) -> tuple[Any, ...]:
    """Before TensorFlow 2.4 a layer held a whole node, with its constant operands as plain lists."""
    from onnxport.frontends.tensorflow import run_node

    operands = x if isinstance(x, list) else [x]
    dtypes = [operand.dtype for operand in operands]
    for position, value in sorted((int(key), value) for key, value in (constants or {}).items()):
        operands = [*operands[:position], _constant(value, dtypes), *operands[position:]]
    return tuple(run_node(node_def, operands))


def _constant(value: Any, others: Collection[DType]) -> Tensor:
    """The file does not give its type, so it follows the node's other operands."""
    x = tensor_of(value)
    fitting = [
        dtype
        for dtype in others
        if (is_float(dtype) if is_float(x.dtype) else (x.dtype, dtype) == (INT32, INT64))
    ]
    return as_tensor(value).astype(fitting[0]) if fitting else x


@rule("tf.__operators__.getitem")
def get_item(x: Tensor, slice_spec: Any = None) -> Tensor:
    return arrays.get_item(x, slice_spec)


@rule("tf.compat.v1.shape")
def shape_of(x: Tensor, *, out_type: Any = None) -> Tensor:
    return typed(op.Shape(x), out_type, INT32)


@rule("tf.reshape")
def reshape(x: Tensor, shape: Sizes) -> Tensor:
    return x.reshape(shape)


@rule("tf.compat.v1.transpose", ignore=["conjugate"])
def transpose(x: Tensor, perm: Sequence[int] = ()) -> Tensor:
    return x.transpose(perm)


@rule("tf.linalg.matrix_transpose", ignore=["conjugate"])
def matrix_transpose(x: Tensor) -> Tensor:
    return x.mT


@rule("tf.split")
def split_into(
    x: Tensor, num_or_size_splits: Any, axis: int = 0, num: int | None = None
) -> tuple[Tensor, ...]:
    return tuple(split(x, num_or_size_splits, axis))


@rule("tf.tile")
def tile(x: Tensor, multiples: Sizes) -> Tensor:
    return arrays.tile(x, multiples)


@rule("tf.compat.v1.pad")
def pad(x: Tensor, paddings: Any, mode: str = "CONSTANT", constant_values: Any = None) -> Tensor:
    return arrays.padded(x, constant_values, pad_width=paddings, mode=mode)


@rule("tf.slice")
def sliced(x: Tensor, begin: Sizes, size: Sizes) -> Tensor:
    return slicing.slice_by_size(x, begin, size)


@rule("tf.compat.v1.gather", ignore=["validate_indices"])
def gather(x: Any, indices: Any, *, axis: int | None = None, batch_dims: int = 0) -> Tensor:
    return gathering.gather(
        tensor_of(x), tensor_of(indices), batch_dims if axis is None else axis, batch_dims
    )


@rule("tf.compat.v1.gather_nd", ignore=["bad_indices_policy"])
def gather_nd(x: Any, indices: Any, *, batch_dims: int = 0) -> Tensor:
    return op.GatherND(tensor_of(x), tensor_of(indices).astype("int64"), batch_dims=batch_dims)


@rule("tf.one_hot")
def one_hot(
    x: Tensor, depth: Size, on_value: Any = None, off_value: Any = None, axis: int = -1, dtype: Any = None
) -> Tensor:
    given = [tensor_of(value) for value in (on_value, off_value) if value is not None]
    values = (1 if on_value is None else on_value, 0 if off_value is None else off_value)
    on, off = (typed(as_tensor(value), dtype, given[0].dtype if given else FLOAT32) for value in values)
    return gathering.one_hot(x, depth, on, off, axis)


@rule("tf.fill")
def fill(dims: Sizes, value: Any) -> Tensor:
    return full(dims, tensor_of(value))


@rule("tf.zeros")
def zeros(shape: Sizes, dtype: Any = None) -> Tensor:
    return full(shape, typed(as_tensor(0), dtype, FLOAT32))


@rule("tf.ones")
def ones(shape: Sizes, dtype: Any = None) -> Tensor:
    return full(shape, typed(as_tensor(1), dtype, FLOAT32))


@rule("tf.range")
def counted(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Tensor:
    bounds = [
        typed(x, dtype) for x in in_common_type(*((0, start) if limit is None else (start, limit)), delta)
    ]
    return op.Range(*bounds)


@rule("tf.nn.bias_add")
def bias_add(x: Tensor, bias: Any, data_format: str = "NHWC") -> Tensor:
    x, offsets = in_common_type(x, bias)
    return x + (offsets.reshape(-1, *[1] * (x.rank - 2)) if data_format.startswith("NC") else offsets)


@rule("tf.image.resize")
def resize(x: Tensor, size: Sizes, method: str = "bilinear", *, antialias: bool = False) -> Tensor:
    return in_channels_last(lambda image: resized(image, size, method, antialias), x, None)
