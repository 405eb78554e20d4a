"""Lookup tables. Each is two variables, its keys and its values, which a call may change."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tensorflow.rules.arrays import zero_of
from onnxport.formats.tensorflow.rules.indexing import selected
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.formats.tensorflow.values import strings
from onnxport.graph.dtypes import INT32, STRING, Array, DType
from onnxport.graph.mapping import map_file
from onnxport.ops.lookup import positions_among
from onnxport.tensor import Tensor, as_tensor, broadcast_to, concat, constant, op, where
from onnxport.translation import state

FILE_READERS = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
_WHOLE_LINE, _LINE_NUMBER = -2, -1


@dataclass(frozen=True)
class Table:
    name: str
    key_dtype: DType
    value_dtype: DType
    value_shape: tuple[int, ...]
    is_mutable: bool
    markers: tuple[Any, ...] = ()  # the keys that stand for a free place in a dense table

    def entries(self) -> tuple[Tensor, Tensor]:
        if self.is_mutable:
            return self._read(
                constant([], self.key_dtype), constant(np.empty((0, *self.value_shape), self.value_dtype))
            )
        try:
            return self._read()
        except InvalidModelError as error:
            raise InvalidModelError(
                f"the table {self.name!r} is read, but the model never fills it"
            ) from error

    def _read(self, keys: Tensor | None = None, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return state.read(f"{self.name}/keys", keys), state.read(f"{self.name}/values", values)

    def fill(self, keys: Tensor, values: Tensor) -> None:
        """A table that is not mutable keeps what it is first filled with."""
        keys, values = keys.reshape(-1), values.reshape([keys.size, *self.value_shape])
        if not self.is_mutable:
            self._read(keys, values)
            return
        self.entries()
        state.assign(f"{self.name}/keys", keys)
        state.assign(f"{self.name}/values", values)


@rule("HashTable", "HashTableV2")
def fixed_table(*, resource: str, key_dtype: DType, value_dtype: DType) -> Table:
    return Table(resource, key_dtype, value_dtype, (), is_mutable=False)


@rule(
    "MutableHashTableV2",
    "MutableHashTableOfTensorsV2",
    "MutableDenseHashTableV2",
    ignore=["initial_num_buckets", "max_load_factor"],
)
def mutable_table(
    *markers: Tensor, resource: str, key_dtype: DType, value_dtype: DType, value_shape: Any = ()
) -> Table:
    if any(marker.size != 1 for marker in markers):
        raise UnsupportedError("a table whose keys are vectors is not supported")
    return Table(
        resource, key_dtype, value_dtype, value_shape, True, tuple(marker.item() for marker in markers)
    )


@rule("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
def import_entries(table: Table, keys: Tensor, values: Tensor) -> None:
    if table.markers:
        taken = ~np.isin(keys.numpy().ravel(), table.markers)
        keys, values = constant(keys.numpy()[taken]), constant(values.numpy()[taken])
    table.fill(keys, values)


def asset(folder: Path | None, name: Tensor) -> Path:
    """A stored path is the author's own, so only its last part counts."""
    file_name = PureWindowsPath(name.item()).name
    if folder is None or not (folder / file_name).is_file():
        raise InvalidModelError(f"the vocabulary {file_name!r} is missing from {folder or 'the model'}")
    return folder / file_name


@rule(*FILE_READERS)
def import_file(
    table: Table,
    path: Path,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    lines = _lines(path, vocab_size)

    def column(index: int, dtype: DType) -> Array:
        if index == _LINE_NUMBER:
            return (np.arange(len(lines)) + offset).astype(dtype)
        try:
            cells = (
                lines if index == _WHOLE_LINE else [line.split(delimiter.encode())[index] for line in lines]
            )
            values = strings(cells) if dtype == STRING else np.array(cells).astype(dtype)
        except (IndexError, ValueError, OverflowError) as error:
            raise InvalidModelError(f"a line of {path} does not fit its table: {error}") from error
        return values + offset if dtype == INT32 else values  # TensorFlow adds it to no other type

    keys, values = column(key_index, table.key_dtype), column(value_index, table.value_dtype)
    entries: dict[object, object] = {}
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        if entries.setdefault(key, value) not in [value]:
            raise InvalidModelError(f"{path} has {key!r} twice, which TensorFlow refuses too")
    table.fill(constant(keys), constant(values))


def _lines(path: Path, count: int) -> list[bytes]:
    """The first `count`, or all if that is negative."""
    lines = bytes(map_file(path)).replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
    if len(lines) < count:
        raise InvalidModelError(f"{path} has {len(lines)} lines, but the model expects {count}")
    lines = lines[:count] if count >= 0 else lines
    if b"" in lines:
        raise InvalidModelError(
            f"line {lines.index(b'') + 1} of {path} is blank, which TensorFlow refuses too"
        )
    return lines


@rule("LookupTableFind", "LookupTableFindV2")
def find(table: Table, queries: Tensor, default: Tensor) -> Tensor:
    keys, values = table.entries()
    rows = positions_among(keys, queries)
    # The default gets a row of its own, unless each query has another.
    shared = default.rank <= len(table.value_shape)
    spare = default if shared else as_tensor(zero_of(values.dtype), values)
    found = op.Gather(concat([values, broadcast_to(spare, [1, *table.value_shape])]), rows)
    if shared:
        return found
    return where((rows == keys.shape[0]).unsqueeze(range(-len(table.value_shape), 0)), default, found)


@rule("LookupTableSize", "LookupTableSizeV2")
def size(table: Table) -> Tensor:
    keys = table.entries()[0]
    return as_tensor(len(set(keys.numpy())) if keys.is_constant else keys.shape[0])


@rule("LookupTableExportV2", ignore=["Tkeys", "Tvalues"])
def export(table: Table) -> tuple[Tensor, Tensor]:
    """In any order, as in TensorFlow."""
    if table.markers:
        raise UnsupportedError("the places of a dense table cannot be listed")
    return table.entries()


@rule("LookupTableRemoveV2")
def remove(table: Table, removed: Tensor) -> None:
    keys, values = table.entries()
    kept = positions_among(removed.reshape(-1), keys) == removed.size
    table.fill(selected(keys, kept), selected(values, kept))


@rule("LookupTableInsertV2")
def insert(table: Table, new_keys: Tensor, new_values: Tensor) -> None:
    """Of equal keys, the last counts."""
    keys, values = table.entries()
    keys = concat([keys, new_keys.reshape(-1)])[::-1]
    values = concat([values, new_values.reshape([new_keys.size, *table.value_shape])])[::-1]
    firsts = op.Unique(keys, sorted=False)[1].assume([None])
    table.fill(op.Gather(keys, firsts), op.Gather(values, firsts))
