"""Variables and hash tables, which last from one call to the next."""

from dataclasses import dataclass

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import rule
from onnxport.graph.dtypes import INT64, Array
from onnxport.ops.lookup import positions_among
from onnxport.tensor import Tensor, concat, constant, op
from onnxport.translation import state


@dataclass(frozen=True)
class Resource:
    name: str


@dataclass(frozen=True, eq=False)
class _Table:
    keys: Array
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
    state.read(table.name, initial=_Table(keys.ravel(), values.ravel()))


@rule("HASHTABLE_FIND")
def hashtable_find(table: Resource, keys: Tensor, default: Tensor) -> Tensor:
    entries: _Table = state.read(table.name)
    rows = positions_among(constant(entries.keys), keys)
    return op.Gather(concat([entries.values, default.reshape(-1)[:1]]), rows)


@rule("HASHTABLE_SIZE")
def hashtable_size(table: Resource) -> Tensor:
    return constant([len(set(state.read(table.name).keys))], INT64)
