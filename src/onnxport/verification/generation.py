"""Made-up inputs: seeded, in range where they are indices, and at several sizes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TypeProto

from onnxport.base.errors import UsageError
from onnxport.graph.dims import Dim, Symbol
from onnxport.graph.dtypes import BOOL, STRING, Array, DType, is_float, is_integer
from onnxport.graph.protos import type_from_proto
from onnxport.graph.types import TensorType
from onnxport.oracles import Values
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph
from onnxport.verification.ports import Port
from onnxport.verification.sizes import Shapes, choices, named_in, works_out
from onnxport.verification.sources import Source


class Style(NamedTuple):
    """How the numbers of a call are drawn."""

    is_signed: bool  # otherwise they are in [0, 1), where logarithms and roots exist
    gain: float = 1.0
    patch: int = 1  # how many neighbours along a long axis are alike, as in a picture


SIGNED, POSITIVE = Style(True), Style(False)
# White noise averages out in a deep network, and saturates one that expects other magnitudes.
FURTHER_STYLES = [
    Style(is_signed, gain, patch)
    for gain in (1, 0.1, 255, 4, 0.01, 32)
    for patch in (8, 1, 32)
    for is_signed in (False, True)
]
_SHORTEST_PATCHED_AXIS = 8
_LEAST_NORMALISING_FACTOR, _LARGEST_NORMALISING_FACTOR = 16, 1 << 16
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
        self._ranges = {x: _expected_range(source.model.graph, x) for x in source.inputs.values()}

    @property
    def is_dynamic(self) -> bool:
        return any(isinstance(dim, Symbol) for dims in self._dims.values() for dim in dims)

    def shapes(self, refusals: Sequence[str]) -> Iterator[Shapes]:
        """`refusals` are the framework's so far. It may know sizes that the file does not tell."""
        values = {port.name: self._source.inputs[port.tensor] for port in self._ports}
        graph = self._source.model.graph

        def fits(shapes: Shapes) -> bool:
            return not self.is_dynamic or works_out(graph, {values[x]: shape for x, shape in shapes.items()})

        for shapes in choices(self._dims, graph, fits):
            told = len(refusals)
            yield shapes
            if len(refusals) > told and (hint := named_in(refusals[-1], self._dims, shapes)):
                yield hint

    def call(self, shapes: Shapes, style: Style) -> Values:
        return {
            port.name: port.from_source(self._values(port.tensor, shapes[port.name], style))
            for port in self._ports
        }

    def _values(self, tensor: str, shape: tuple[int, ...], style: Style) -> Array:
        x, random = self._source.inputs[tensor], self._random
        if encoding := self._source.encodings.get(tensor):
            return self._source.as_converted(
                tensor, self._codes(shape, style, encoding.dtype, encoding.zero_point)
            )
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
        elif is_float(x.dtype) and not shape:
            # A lone number is a setting, such as a factor. With an extreme one, a loop may never finish.
            values = random.uniform(0.25, 0.75, shape) * self._ranges[x]
        elif is_float(x.dtype):
            fractions = self._fractions(shape, style)
            values = (2 * fractions - 1 if style.is_signed else fractions) * style.gain * self._ranges[x]
        elif x.dtype.itemsize == 1:
            values = self._codes(shape, style, x.dtype, 0 if style.is_signed else 127)
        else:
            # Small enough for a count or a size, and if not signed fit to divide by.
            values = random.integers(0, 4, shape) if style.is_signed else random.integers(1, 3, shape)
        return np.asarray(values).astype(x.dtype)

    def _fractions(self, shape: tuple[int, ...], style: Style) -> Array:
        """In [0, 1)."""
        patches = [min(style.patch, size // 2) if size >= _SHORTEST_PATCHED_AXIS else 1 for size in shape]
        coarse = self._random.random([-(-size // patch) for size, patch in zip(shape, patches, strict=True)])
        places = (np.arange(size) // patch for size, patch in zip(shape, patches, strict=True))
        return np.asarray(coarse[np.ix_(*places)] if style.patch > 1 else coarse)

    def _codes(self, shape: tuple[int, ...], style: Style, dtype: DType, centre: int) -> Array:
        """Integers of the whole range. A gain other than 1 narrows them: around `centre`, if it is signed."""
        limits = np.iinfo(dtype)
        whole = limits.min + self._fractions(shape, style) * (limits.max - limits.min + 1.0)
        share = style.gain if style.gain <= 1 else style.gain**-0.5
        anchor = centre if style.is_signed else self._random.uniform(limits.min, limits.max)
        return np.asarray(np.clip(np.floor(anchor + (whole - anchor) * share), limits.min, limits.max), dtype)


def _expected_range(graph: Graph, x: Tensor) -> float:
    """An input that the graph begins by dividing by 255, or by taking 127 from, has pixels."""
    while len(users := graph.users[x]) == 1 and (node := users[0]) is not None:
        number = next((y.known for y in node.dependencies if y.known is not None and is_float(y.dtype)), None)
        if node.op == "Div" and node[1] is x and number is not None:
            return 4 * float(np.abs(number).max()) or 1.0  # so that the quotient is below 1
        if node.op in ("Add", "Div", "Mul", "Sub") and number is not None and number.any():
            size = float(np.abs(number).max())
            expected = {"Div": size, "Mul": 1 / size}.get(node.op, 2 * size)
            return expected if _LEAST_NORMALISING_FACTOR <= expected <= _LARGEST_NORMALISING_FACTOR else 1.0
        if node.op not in _KEEPING_INDICES | {"Resize"}:
            break
        x = node.output
    return 1.0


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
