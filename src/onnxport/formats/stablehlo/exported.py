"""The flatbuffer that `jax.export` puts around a module."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.flatbuffer import Schema, Table, pick
from onnxport.formats.stablehlo import elements
from onnxport.formats.stablehlo.bytecode import MAGIC
from onnxport.formats.stablehlo.module import Type
from onnxport.graph.mapping import map_file

_SCHEMA = Schema(
    {
        "Exported": {
            "input_tree": (2, "Tree", None),
            "input_types": (3, "[Array]", None),
            "platforms": (9, "[string]", None),
            "module": (13, "[B]", None),
            "kept_inputs": (15, "[H]", None),
            "distinct_types": (19, "[Array]", None),
            "input_type_numbers": (22, "[I]", None),
        },
        "Tree": {"container": (0, "b", 0), "children": (1, "[Tree]", None), "keys": (2, "[string]", None)},
        "Array": {"shape": (1, "[string]", None), "dtype": (2, "b", 0)},
    },
    {"dtype": "i1 i8 i16 i32 i64 ui8 ui16 ui32 ui64 f16 f32 f64 complex64 complex128 bf16 i4 ui4".split()},
)
_LEAF = 0
_MOST_BRANCHES = 1 << 17


class Argument(NamedTuple):
    """One array among those that the exported function takes."""

    path: tuple[int | str, ...]  # a position or a keyword, then the keys that lead from there to the array
    is_kept: bool  # the module leaves out one that is unused and has a fixed shape
    type: Type


def is_exported(path: Path) -> bool:
    try:
        return bytes(_root(map_file(path)).module[: len(MAGIC)]) == MAGIC
    except InvalidModelError:
        return False


def unwrap(data: memoryview) -> tuple[memoryview, list[str], list[Argument]]:
    """The module's bytecode, the platforms that it is for, and the function's arguments."""
    root = _root(data)
    distinct = root.distinct_types
    arrays = [pick(distinct, n, "type") for n in root.input_type_numbers.tolist()] or root.input_types
    paths, kept = list(_paths(root.input_tree)), set(root.kept_inputs.tolist())
    if len(paths) != len(arrays):
        raise InvalidModelError(
            f"the exported function takes {len(paths)} arrays, but has {len(arrays)} types"
        )
    arguments = [Argument(paths[k], k in kept, _type(array)) for k, array in enumerate(arrays)]
    return root.module.data, root.platforms, arguments


def _root(data: memoryview) -> Table:
    return _SCHEMA.root(data, "Exported")


def _paths(tree: Table | None) -> Iterator[tuple[int | str, ...]]:
    """The tree is a pair of the positional arguments and the keywords."""
    pending: list[tuple[tuple[int | str, ...], Table]] = [((), tree)] if tree else []
    branches = 0
    while pending:
        path, node = pending.pop()
        children = node.children
        branches += len(children) + len(path) // 32
        if branches > _MOST_BRANCHES:
            raise UnsupportedError(f"the exported function's arguments have over {_MOST_BRANCHES:,} parts")
        if node.container == _LEAF:
            yield path[1:] or (0,)
        keys = node.keys or range(len(children))
        pending += [((*path, key), child) for key, child in zip(keys, children, strict=False)][::-1]


def _type(array: Table) -> Type:
    dims = [int(size) if size.isdecimal() and len(size) < 20 else None for size in array.shape]
    return elements.tensor_of(dims, elements.element(_SCHEMA.member("dtype", array.dtype)))
