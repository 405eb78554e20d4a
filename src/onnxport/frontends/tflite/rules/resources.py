"""Variables and hash tables, which last from one call to the next."""

from dataclasses import dataclass

from onnxport.errors import UnsupportedError
from onnxport.frontends import state
from onnxport.frontends.tflite.rules.table import rule
from onnxport.graph.dtypes import INT64, STRING, Array
from onnxport.graph.nodes import Domain
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor, builder, concat, constant, op

_ML = Domain("ai.onnx.ml", 2)


@dataclass(frozen=True)
class Resource:
    name: str


@dataclass(frozen=True, eq=False)
class _Table:
    keys: list[int] | list[str]
    values: Array


@rule("VAR_HANDLE")
def var_handle(*, container: str = "", shared_name: str = "") -> Resource:
    return Resource("/".join(filter(None, (container, shared_name))) or "variable")


@rule("READ_VARIABLE")
def read_variable(resource: Resource) -> object:
    return state.read(resource.name)


@rule("ASSIGN_VARIABLE")
def assign_variable(resource: Resource, value: object) -> None:
    if not isinstance(value, Tensor):
        raise UnsupportedError(f"a variable cannot hold a {type(value).__name__}")
    state.assign(resource.name, value)


@rule("HASHTABLE", ignore=["key_dtype", "value_dtype"])
def hashtable(*, table_id: int = 0) -> Resource:
    return Resource(f"hash table {table_id}")


@rule("HASHTABLE_IMPORT")
def hashtable_import(table: Resource, keys: Array, values: Array) -> None:
    """A table is filled only once, and of equal keys the first counts."""
    first = {key: row for row, key in reversed(list(enumerate(keys.ravel().tolist())))}
    state.read(table.name, initial=_Table(list(first), values.ravel()[list(first.values())]))


@rule("HASHTABLE_FIND")
def hashtable_find(table: Resource, keys: Tensor, default: Tensor) -> Tensor:
    entries: _Table = state.read(table.name)
    count = len(entries.keys)
    attrs = {
        "keys_strings" if keys.dtype == STRING else "keys_int64s": tuple(entries.keys),
        "values_int64s": tuple(range(count)),
        "default_int64": count,
    }
    (rows,) = builder.declare("LabelEncoder", [keys], attrs, [TensorType(INT64, keys.dims)], _ML)
    return op.Gather(concat([entries.values, default.reshape(-1)[:1]]), rows)


@rule("HASHTABLE_SIZE")
def hashtable_size(table: Resource) -> Tensor:
    return constant([len(state.read(table.name).keys)], INT64)
