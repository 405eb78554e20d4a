"""Made-up inputs: seeded, in range where they are indices, and at several sizes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TypeProto

from onnxport.base.errors import UsageError
from onnxport.graph.dims import Dim, Symbol
from onnxport.graph.dtypes import BOOL, STRING, Array, is_float, is_integer
from onnxport.graph.protos import type_from_proto
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph
from onnxport.verification.ports import Port
from onnxport.verification.sessions import Values
from onnxport.verification.sources import Source


class Sizes(NamedTuple):
    """For dynamic dims. Those after the batch grow along the axes, so that a height is no width."""

    batch: int
    first: int
    growth: int = 0


# In the order of trying. Most models take the first two, and some of the rest suits nearly any other.
SIZES = (
    Sizes(2, 32, 32),
    Sizes(1, 64, 32),
    Sizes(1, 32),
    Sizes(1, 64),
    Sizes(2, 3),
    Sizes(3, 2),
    Sizes(1, 224),
    Sizes(1, 320),
    Sizes(1, 16000),
    Sizes(16000, 1),
    Sizes(1, 1),
)
_MOST_ELEMENTS = 1 << 24
_WORDS = ("the", "model", "is", "good", "a", "bad", "film", "of", "to", "and", "Zebra", "42")
# An index that goes through these is an index still.
_KEEPING_INDICES = frozenset(
    """Abs Add Cast Clip Concat Expand Flatten Gather Identity Max Min Mod Pad Reshape Slice Split Squeeze Sub
    Tile Transpose Unsqueeze Where""".split()
)


class Generator:
    def __init__(self, source: Source, ports: Sequence[Port], declared: Mapping[str, TypeProto], seed: int):
        self._source, self._ports = source, ports
        self._random = np.random.default_rng(seed)
        self._dims = {
            port.name: _dims(port, source.inputs[port.tensor], declared[port.name]) for port in ports
        }
        self._bounds = {x: _index_bound(source.model.graph, x) for x in source.inputs.values()}

    @property
    def is_dynamic(self) -> bool:
        return any(isinstance(dim, Symbol) for dims in self._dims.values() for dim in dims)

    def shapes(self) -> Iterator[dict[str, tuple[int, ...]]]:
        """Each distinct choice of the inputs' shapes."""
        seen: list[dict[str, tuple[int, ...]]] = []
        for sizes in SIZES:
            named: dict[str, int] = {}
            shapes = {name: _shape(dims, sizes, named) for name, dims in self._dims.items()}
            is_huge = any(np.prod(shape, dtype=float) > _MOST_ELEMENTS for shape in shapes.values())
            if shapes not in seen and not (seen and is_huge):
                seen.append(shapes)
                yield shapes

    def call(self, shapes: Mapping[str, tuple[int, ...]], is_signed: bool) -> Values:
        """Floats are in [-1, 1) if `is_signed`, and otherwise in [0, 1), where logarithms and roots exist."""
        return {
            port.name: port.from_source(self._values(port.tensor, shapes[port.name], is_signed))
            for port in self._ports
        }

    def _values(self, tensor: str, shape: tuple[int, ...], is_signed: bool) -> Array:
        x, random = self._source.inputs[tensor], self._random
        if encoding := self._source.encodings.get(tensor):
            limits = np.iinfo(encoding.dtype)
            stored = random.integers(limits.min, limits.max, shape, encoding.dtype, endpoint=True)
            return self._source.as_converted(tensor, np.asarray(stored))
        if x.dtype == STRING:
            phrases = [" ".join(random.choice(_WORDS, random.integers(1, 6))) for _ in np.ndindex(shape)]
            return np.array(phrases, str).reshape(shape)
        if x.dtype == BOOL:
            # A lone flag is nearly always `is_training`.
            return np.asarray(random.random(shape) < (0.5 if np.prod(shape) > 1 else 0))
        values: Array
        if bound := self._bounds[x]:
            values = random.integers(
                0, min(bound, np.iinfo(x.dtype).max) if is_integer(x.dtype) else bound, shape
            )
        elif is_float(x.dtype):
            values = random.uniform(-1 if is_signed and shape else 0, 1, shape)
        elif x.dtype.itemsize == 1:
            values = random.integers(0, 256, shape)
        else:
            # Small enough for a count or a size, and if not signed fit to divide by.
            values = random.integers(0, 4, shape) if is_signed else random.integers(1, 3, shape)
        return np.asarray(values).astype(x.dtype)


def _dims(port: Port, x: Tensor, declared: TypeProto) -> list[Dim]:
    """In the source's order: the ONNX file's dims, and the source's where only that fixes them."""
    type = type_from_proto(declared)
    if not (isinstance(type, TensorType) and isinstance(x.type, TensorType)) or type.dims is None:
        raise UsageError(f"no values can be made up for input {port.name!r}, a {type}; give some with --data")
    dims = list(type.dims)
    if port.is_nchw and len(dims) > 2:
        dims.append(dims.pop(1))
    if x.dims is None:
        return dims
    if len(dims) != len(x.dims) or any(
        isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(dims, x.dims, strict=True)
    ):
        raise UsageError(
            f"input {port.name!r} is {type} in the ONNX model and {x.type} in the source; "
            "give the flags that it was converted with"
        )
    return [own if isinstance(own, int) else dim for dim, own in zip(dims, x.dims, strict=True)]


def _shape(dims: Sequence[Dim], sizes: Sizes, named: dict[str, int]) -> tuple[int, ...]:
    shape, size = [], sizes.first
    for axis, dim in enumerate(dims):
        if isinstance(dim, int):
            shape.append(dim)
            continue
        chosen = size if axis else sizes.batch
        shape.append(named.setdefault(dim.name, chosen) if dim.name else chosen)
        size += sizes.growth if axis else 0
    return tuple(shape)


def _index_bound(graph: Graph, x: Tensor) -> int | None:
    """The length of the shortest table that an input's values index."""
    carriers, bounds = {x}, []
    for node in graph.walk():
        if node.op in ("Gather", "GatherElements", "GatherND") and node[1] in carriers:
            dims = node[0].dims
            bounds.append(dims and dims[node.attrs.get("axis", node.attrs.get("batch_dims", 0))])
        elif node.op == "OneHot" and node[0] in carriers and node[1].known is not None:
            bounds.append(int(node[1].known.item()))
        elif node.op in _KEEPING_INDICES and any(operand in carriers for operand in node.inputs):
            # Arithmetic on floats makes coordinates, which are no reason for whole numbers.
            carriers.update(y for y in node.outputs if node.op not in ("Add", "Sub") or is_integer(y.dtype))
    return min((bound for bound in bounds if isinstance(bound, int)), default=None)
