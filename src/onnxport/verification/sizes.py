"""Sizes for the dynamic dims of made-up inputs: first those with which the graph's shapes work out."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeAlias

from onnxport.base.errors import ConversionError
from onnxport.graph.dims import Dim
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor, builder, parameter
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import Inputs, inline

Shapes: TypeAlias = dict[str, tuple[int, ...]]
Dims: TypeAlias = Mapping[str, Sequence[Dim]]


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
    _Sizes(48, 48),  # for an image with no batch
    _Sizes(1, 320),
    _Sizes(1, 16000),
    _Sizes(1, 24000),
    _Sizes(16000, 1),
    _Sizes(1, 1),
)
_COMMON_SIDES = (32, 28, 96, 128, 256, 299, 384, 512, 640)
_LINEAR = re.compile(r"(?:(\d{1,4})\*)?([A-Za-z_]\w*)(?: ([-+]) (\d{1,4}))?")
_MOST_FROM_GRAPH = 48
_MOST_ELEMENTS = 1 << 24
_MOST_NODES_TRIED = 200_000


def choices(dims: Dims, graph: Graph, inputs: Mapping[str, Tensor], taken: Sized) -> Iterator[Shapes]:
    """Each choice of shapes that fits. Inference may be wrong, so more come while none is `taken`."""
    usual = [_shapes(dims, sizes, {}) for sizes in _USUAL]
    if all(isinstance(dim, int) for own in dims.values() for dim in own):
        yield usual[0]
        return
    search = _Search(dims, graph, inputs)
    fitting = itertools.chain(filter(search.fits, usual), search.mended(), search.alike())
    seen: list[Shapes] = []
    for shapes in itertools.chain(fitting, (shapes for shapes in usual if not taken)):
        if shapes not in seen and not (seen and _is_huge(shapes)):
            seen.append(shapes)
            yield shapes


def _is_huge(shapes: Shapes) -> bool:
    return any(math.prod(shape) > _MOST_ELEMENTS for shape in shapes.values())


class _Search:
    """Tries shapes by inference alone, until it has gone through so many nodes."""

    def __init__(self, dims: Dims, graph: Graph, inputs: Mapping[str, Tensor]):
        self._dims, self._graph, self._inputs = dims, graph, inputs
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        self._budget = _MOST_NODES_TRIED

    def fits(self, shapes: Shapes) -> bool:
        return self._clash(shapes) is None

    def alike(self) -> Iterator[Shapes]:
        """Those that fit, with one size on every axis after the batch."""
        for size in self._likely:
            for sizes in (_Sizes(1, size), _Sizes(2, size), _Sizes(size, size)):
                if self._budget > 0 and self.fits(shapes := _shapes(self._dims, sizes, {})):
                    yield shapes

    def mended(self) -> Iterator[Shapes]:
        """The first usual ones, with a size changed for each clash, as where an input has only a rank."""
        for sizes in _USUAL[:2]:
            named: dict[str, int] | None = {}
            while named is not None and (clash := self._clash(_shapes(self._dims, sizes, named))) is not None:
                named = self._past(clash, sizes, named)
            if named is not None:
                yield _shapes(self._dims, sizes, named)

    def _past(self, clash: int, sizes: _Sizes, named: Mapping[str, int]) -> dict[str, int] | None:
        """With one size changed, so that inference gets further."""
        before = Graph(self._graph.inputs, self._graph.nodes[clash].outputs).used
        suspects: dict[str, int] = {}
        _shapes({x: own for x, own in self._dims.items() if self._inputs[x] in before}, sizes, suspects)
        # The last axes are the likeliest to be fixed, and the batch the least.
        for size, name in itertools.product(sorted(self._likely), reversed(suspects)):
            if self._budget <= 0:
                break
            changed = {**named, name: size}
            shapes = _shapes(self._dims, sizes, changed)
            if not _is_huge(shapes) and ((found := self._clash(shapes)) is None or found > clash):
                return changed
        return None

    @cached_property
    def _likely(self) -> list[int]:
        """A size that the graph needs is mostly written in it, as in a table of positions or a kernel."""
        nodes = self._graph.nodes
        operands = (x for node in nodes for x in node.dependencies if x.dims is not None)
        counts = (len(node.outputs) for node in nodes if node.op == "Split")
        rows = (math.prod(_fixed(node.output)) for node in nodes if node.op == "Reshape")
        written = dict.fromkeys([*(dim for x in operands for dim in _fixed(x)), *counts, *rows])
        return list(dict.fromkeys([1, *list(filter(None, written))[:_MOST_FROM_GRAPH], *_COMMON_SIDES]))

    def _clash(self, shapes: Shapes) -> int | None:
        """The position of the node at which inference fails, or from which on an output is empty."""
        graph, given = self._graph, {self._inputs[name]: shape for name, shape in shapes.items()}
        reached, emptied = [0], list[int]()

        def watch(node: Node, operands: Inputs) -> None:
            self._budget -= 1
            reached.append(self._positions.get(node, reached[-1]))
            if any(
                _is_empty(new) and not _is_empty(old) for old, new in zip(node.inputs, operands, strict=True)
            ):
                emptied.append(reached[-1])
            if _splits_unevenly(node, operands):
                raise ConversionError("few frameworks would")

        inputs = [
            parameter(TensorType(x.dtype, given[x]), "input") if x in given else x for x in graph.inputs
        ]
        with suppress(ConversionError), builder.new_graph():
            if not any(map(_is_empty, inline(graph, inputs, watch))) or not graph.nodes:
                return None
        return min([reached[-1], *emptied])


def _fixed(x: Tensor) -> list[int]:
    return [dim for dim in x.dims or () if isinstance(dim, int)]


def _splits_unevenly(node: Node, operands: Inputs) -> bool:
    x, *sizes = (*operands, None)
    if node.op != "Split" or x is None or x.dims is None or any(y is not None for y in sizes):
        return False
    length = x.dims[node.attrs.get("axis", 0)]
    return isinstance(length, int) and length % len(node.outputs) > 0


def _is_empty(x: Tensor | None) -> bool:
    return x is not None and x.dims is not None and 0 in x.dims


def _shapes(dims: Dims, sizes: _Sizes, named: dict[str, int]) -> Shapes:
    """`named` has the sizes that are settled, and gets the rest."""
    return {name: _shape(name, own, sizes, named) for name, own in dims.items()}


def _shape(name: str, dims: Sequence[Dim], sizes: _Sizes, named: dict[str, int]) -> tuple[int, ...]:
    shape, size = [], sizes.first
    for axis, dim in enumerate(dims):
        if isinstance(dim, int):
            shape.append(dim)
            continue
        shape.append(_named_size(dim.name or f"{name}/{axis}", size if axis else sizes.batch, named))
        size += sizes.growth if axis else 0
    return tuple(shape)


def _named_size(name: str, chosen: int, named: dict[str, int]) -> int:
    """JAX names a size such as `2*n + 1` after another."""
    if (parts := _LINEAR.fullmatch(name)) is None:
        return named.setdefault(name, chosen)
    factor, stem, sign, offset = parts.groups()
    return max(int(factor or 1) * named.setdefault(stem, chosen) + int((sign or "") + (offset or "0")), 0)


def agrees(shape: Sequence[int], dims: Sequence[Dim]) -> bool:
    pairs = zip(shape, dims, strict=False)
    return len(shape) == len(dims) and all(size == dim for size, dim in pairs if isinstance(dim, int))


def named_in(refusal: str, dims: Dims, refused: Shapes) -> Shapes | None:
    """The shapes with a refused one replaced, if the refusal names it beside another that could be meant."""
    told = [tuple(map(int, text.split(","))) for text in re.findall(r"[(\[](\d+(?:, ?\d+)+)[)\]]", refusal)]
    for name, shape in itertools.product(dims, told):
        if refused[name] in told and shape != refused[name] and agrees(shape, dims[name]):
            return {**refused, name: shape}
    return None
