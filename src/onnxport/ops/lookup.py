"""Looking keys up in a table."""

from onnxport.graph.dtypes import INT32, INT64, STRING
from onnxport.graph.nodes import Domain
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor, builder, concat, full, op

_MACHINE_LEARNING = Domain("ai.onnx.ml", 2)


def positions_among(keys: Tensor, queries: Tensor) -> Tensor:
    """Where each integer or string first is in the vector `keys`, or its length if it is not there."""
    if not keys.is_constant or not len(keys):
        matches = (queries.unsqueeze(-1) == keys).astype(INT32)
        return op.ArgMax(concat([matches, full([*queries.shape, 1], 1, INT32)], -1), axis=-1, keepdims=False)
    first: dict[int | str, int] = {}
    for position, key in enumerate(keys.numpy().tolist()):
        first.setdefault(key, position)
    attrs = {
        "keys_strings" if keys.dtype == STRING else "keys_int64s": tuple(first),
        "values_int64s": tuple(first.values()),
        "default_int64": len(keys),
    }
    operand = queries if keys.dtype == STRING else queries.astype(INT64)
    return builder.declare(
        "LabelEncoder", [operand], attrs, [TensorType(INT64, queries.dims)], _MACHINE_LEARNING
    )[0]
