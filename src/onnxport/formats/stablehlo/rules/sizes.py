"""The sizes in a tensor of them, which JAX puts together from int32 scalars."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from onnxport.formats.stablehlo.rules.table import for_each_axis, require
from onnxport.graph.dims import Symbol, is_static
from onnxport.graph.dtypes import INT32, INT64, is_integer
from onnxport.graph.families import RESHAPING
from onnxport.tensor import Size, Sizes, Tensor, builder, maximum, minimum, vector
from onnxport.tensor.simplify import producer, source_through
from onnxport.tensor.sizes import as_size, as_sizes

_LONGEST = 64
_DEEPEST = 8
_ARITHMETIC: dict[str, Callable[..., Size]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Max": maximum,
    "Min": minimum,
}


def sizes_in(x: Tensor, count: int) -> list[Size]:
    """Those that are fixed come out as numbers."""
    _check_count(x, count)
    return _entries(x)


def shape_in(x: Tensor, rank: int) -> Tensor:
    """The same as an int64 vector. A model asks for its few shapes again and again."""
    _check_count(x, rank)
    return builder.once(_as_vector, x)


def _as_vector(x: Tensor) -> Tensor:
    return vector(_entries(x))


def _check_count(x: Tensor, count: int) -> None:
    require(
        is_integer(x.dtype) and is_static(x.dims) and math.prod(x.dims) == count <= _LONGEST,
        f"it needs {count} sizes",
    )


def _entries(x: Tensor, depth: int = _DEEPEST) -> list[Size]:
    """Arithmetic on a whole vector is done again on each entry, where much of it comes out fixed."""
    node = producer(x, *RESHAPING, "Concat", *_ARITHMETIC) if depth and x.size != 1 else None
    if node and all(is_static(part.dims) for part in node.dependencies):
        if node.op in RESHAPING:
            return _entries(node[0], depth - 1)
        parts = [_entries(part, depth - 1) for part in node.dependencies]
        if node.op == "Concat" and node.attrs["axis"] == 0:
            return [size for part in parts for size in part]
        if node.op in _ARITHMETIC and [part.dims for part in node.dependencies] == [x.dims] * 2:
            return [as_size(_ARITHMETIC[node.op](a, b)) for a, b in zip(*parts, strict=True)]
    return [as_size(source_through(x, "Unsqueeze"))] if x.size == 1 else as_sizes(x)


def pairs(widths: Sequence[Size], rank: int) -> list[Sizes]:
    """The padding before and after each axis, from one list that may be left out."""
    flat = for_each_axis(widths, 2 * rank, 0)
    return list(zip(flat[::2], flat[1::2], strict=True))


def is_number(size: Size, number: int) -> bool:
    return isinstance(size, int) and size == number


def are_numbers(sizes: Sizes) -> bool:
    return all(isinstance(size, int) for size in sizes)


def difference(a: Size, b: Size) -> int | None:
    """`a - b`, if it is the same in every run."""
    terms = _terms(a, _DEEPEST)
    terms.subtract(_terms(b, _DEEPEST))
    fixed = terms.pop(None, 0)
    return None if any(terms.values()) else fixed


def _terms(size: Size, depth: int) -> Counter[Hashable]:
    """The multiple of each unknown. That of None is the fixed part."""
    if isinstance(size, int) or size.is_constant:
        return Counter({None: int(size)})
    if size.contents and isinstance(symbol := size.contents[0], Symbol):
        return Counter({symbol.factors: symbol.scale})
    node = producer(size, "Add", "Sub", "Cast", *RESHAPING)
    if not (node and depth and node[0].dtype in (INT32, INT64) and node[0].dims in ((), (1,))):
        return Counter({size.identity: 1})
    terms = _terms(node[0], depth - 1)
    if node.op in ("Add", "Sub"):
        (terms.update if node.op == "Add" else terms.subtract)(_terms(node[1], depth - 1))
    return terms
