"""Sizes for the dynamic dims of made-up inputs: first those with which the graph's shapes work out."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from onnxport.base.errors import ConversionError
from onnxport.graph.dims import Dim
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor, builder, parameter
from onnxport.tensor.nodes import Graph
from onnxport.tensor.rebuild import inline

Shapes: TypeAlias = dict[str, tuple[int, ...]]


class _Sizes(NamedTuple):
    """Those after the batch grow along the axes, so that a height is no width."""

    batch: int
    first: int
    growth: int = 0


# In the order of trying. Most models take the first two, and some of the rest suits nearly any other.
_USUAL = (
    _Sizes(2, 32, 32),
    _Sizes(1, 64, 32),
    _Sizes(1, 32),
    _Sizes(1, 64),
    _Sizes(2, 3),
    _Sizes(3, 2),
    _Sizes(1, 224),
    _Sizes(1, 320),
    _Sizes(1, 16000),
    _Sizes(16000, 1),
    _Sizes(1, 1),
)
_COMMON_SIDES = (28, 96, 128, 256, 299, 384, 512, 640)
_LINEAR = re.compile(r"(?:(\d{1,4})\*)?([A-Za-z_]\w*)(?: ([-+]) (\d{1,4}))?")
_MOST_FROM_GRAPH = 48
_MOST_ELEMENTS = 1 << 24


def choices(
    dims: Mapping[str, Sequence[Dim]], graph: Graph, fits: Callable[[Shapes], bool]
) -> Iterator[Shapes]:
    """Each distinct choice of the inputs' shapes. Inference may be wrong, so the usual ones all come too."""
    seen: list[Shapes] = []
    unfit: list[Shapes] = []
    for sizes in _candidates(graph):
        named: dict[str, int] = {}
        shapes = {name: _shape(own, sizes, named) for name, own in dims.items()}
        is_huge = any(math.prod(shape) > _MOST_ELEMENTS for shape in shapes.values())
        if shapes in seen or (seen and is_huge):
            continue
        seen.append(shapes)
        if fits(shapes):
            yield shapes
        elif sizes in _USUAL:
            unfit.append(shapes)
    yield from unfit


def _candidates(graph: Graph) -> Iterator[_Sizes]:
    yield from _USUAL
    # A size that the graph needs is mostly written in it, as in a table of positions or a dense kernel.
    operands = (x for node in graph.nodes for x in node.dependencies if x.dims is not None)
    written = dict.fromkeys(dim for x in operands for dim in x.shape if isinstance(dim, int) and dim > 1)
    for size in [*list(written)[:_MOST_FROM_GRAPH], *_COMMON_SIDES]:
        yield from (_Sizes(1, size), _Sizes(2, size), _Sizes(size, size))


def _shape(dims: Sequence[Dim], sizes: _Sizes, named: dict[str, int]) -> tuple[int, ...]:
    shape, size = [], sizes.first
    for axis, dim in enumerate(dims):
        if isinstance(dim, int):
            shape.append(dim)
            continue
        chosen = size if axis else sizes.batch
        shape.append(_named_size(dim.name, chosen, named) if dim.name else chosen)
        size += sizes.growth if axis else 0
    return tuple(shape)


def _named_size(name: str, chosen: int, named: dict[str, int]) -> int:
    """JAX names a size such as `2*n + 1` after another."""
    if (parts := _LINEAR.fullmatch(name)) is None:
        return named.setdefault(name, chosen)
    factor, stem, sign, offset = parts.groups()
    return max(int(factor or 1) * named.setdefault(stem, chosen) + int((sign or "") + (offset or "0")), 0)


def named_in(refusal: str, dims: Mapping[str, Sequence[Dim]], refused: Shapes) -> Shapes | None:
    """The shapes with a refused one replaced, if the refusal names it beside another that could be meant."""
    told = [tuple(map(int, text.split(","))) for text in re.findall(r"[(\[](\d+(?:, ?\d+)+)[)\]]", refusal)]
    for name, shape in itertools.product(dims, told):
        is_possible = len(shape) == len(dims[name]) and all(
            size == dim for size, dim in zip(shape, dims[name], strict=True) if isinstance(dim, int)
        )
        if refused[name] in told and shape != refused[name] and is_possible:
            return {**refused, name: shape}
    return None


def works_out(graph: Graph, shapes: Mapping[Tensor, tuple[int, ...]]) -> bool:
    """Whether inference finds no clash, and no output that these sizes leave empty."""
    inputs = [parameter(TensorType(x.dtype, shapes[x]), "input") if x in shapes else x for x in graph.inputs]
    try:
        with builder.new_graph():
            outputs = inline(graph, inputs)
    except ConversionError:
        return False
    return not any(y.dims is not None and 0 in y.dims for y in outputs)
