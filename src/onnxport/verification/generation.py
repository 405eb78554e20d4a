"""Made-up inputs: seeded, in range where they are indices, and at several sizes."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TypeProto

from onnxport.base.errors import UsageError
from onnxport.graph.dims import Dim, Symbol
from onnxport.graph.dtypes import BOOL, INT16, STRING, Array, DType, is_float, is_integer
from onnxport.graph.protos import type_from_proto
from onnxport.graph.types import TensorType
from onnxport.oracles import Values
from onnxport.tensor import Tensor
from onnxport.verification.expectations import Expectation, expected_of, is_only_broadcast
from onnxport.verification.ports import Port
from onnxport.verification.sizes import Shapes, agrees, choices, named_in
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
_WORDS = np.array(["the", "model", "is", "good", "a", "bad", "film", "of", "to", "and", "Zebra", "42"])
_MOST_TEXTS = 100  # larger sizes are meant for sounds and images, and may take a text model minutes
_SHARE_OF_STRANGERS = 0.1  # among keys, since a table's answer to those is a weight too
_SAMPLE_RATE, _USUAL_SAMPLE_RATE = re.compile("sampl(e|ing)_?rate", re.IGNORECASE), 16000


class Generator:
    def __init__(self, source: Source, ports: Sequence[Port], declared: Mapping[str, TypeProto], seed: int):
        self._source, self._ports = source, ports
        self._random = np.random.default_rng(seed)
        self._dims = {
            port.name: _dims(port, source.inputs[port.tensor], declared[port.name]) for port in ports
        }
        for port in ports:
            if is_only_broadcast(source.model.graph, source.inputs[port.tensor]):
                self._dims[port.name] = [dim if isinstance(dim, int) else 1 for dim in self._dims[port.name]]
        self._expected = {x: expected_of(source.model.graph, x) for x in source.inputs.values()}

    @property
    def is_dynamic(self) -> bool:
        return any(isinstance(dim, Symbol) for dims in self._dims.values() for dim in dims)

    def shapes(self, refusals: Sequence[str], taken: Sequence[Shapes]) -> Iterator[Shapes]:
        """Both lists grow with the framework's answers. It may know sizes that the file does not tell."""
        values = {port.name: self._source.inputs[port.tensor] for port in self._ports}
        for shapes in choices(self._dims, self._source.model.graph, values, taken):
            texts = (math.prod(shape) for name, shape in shapes.items() if values[name].dtype == STRING)
            if (refusals or taken) and max(texts, default=0) > _MOST_TEXTS and self.is_dynamic:
                continue
            told = len(refusals)
            yield shapes
            if len(refusals) > told and (hint := named_in(refusals[-1], self._dims, shapes)):
                yield hint
            if not (taken or told) and (traced := self._traced()):
                yield traced

    def _traced(self) -> Shapes | None:
        """Those of the export's examples meet any relation between sizes, as of a cache to its mask."""
        examples = self._source.stored.examples
        shapes = {port.name: tuple(examples.get(port.tensor, ())) for port in self._ports}
        return shapes if all(agrees(shapes[name], dims) for name, dims in self._dims.items()) else None

    def call(self, shapes: Shapes, style: Style) -> Values:
        return {
            port.name: port.from_source(self._values(port.tensor, shapes[port.name], style))
            for port in self._ports
        }

    def _values(self, tensor: str, shape: tuple[int, ...], style: Style) -> Array:
        x = self._source.inputs[tensor]
        if encoding := self._source.encodings.get(tensor):
            return self._source.as_converted(
                tensor, self._codes(shape, style, encoding.dtype, encoding.zero_point)
            )
        expected = self._expected[x]
        if not shape and _SAMPLE_RATE.search(self._source.input_names[tensor]) and x.dtype.kind in "if":
            return np.asarray(_USUAL_SAMPLE_RATE, x.dtype)
        if x.dtype == STRING:
            return np.array([self._text(expected) for _ in np.ndindex(shape)], str).reshape(shape)
        if x.dtype == BOOL:
            # A lone flag is nearly always `is_training`.
            return np.asarray(self._random.random(shape) < (0.5 if np.prod(shape) > 1 else 0))
        return np.asarray(self._numbers(x.dtype, expected, shape, style)).astype(x.dtype)

    def _text(self, expected: Expectation) -> str:
        random = self._random
        is_known = bool(expected.tables) and random.random() > _SHARE_OF_STRANGERS
        words = expected.tables[int(random.integers(len(expected.tables)))] if is_known else _WORDS
        return " ".join(
            random.choice(words, random.integers(1, 6) if expected.is_split or not is_known else 1)
        )

    def _numbers(self, dtype: DType, expected: Expectation, shape: tuple[int, ...], style: Style) -> Array:
        random = self._random
        if expected.setting is not None:
            return np.full(shape, expected.setting)
        if expected.is_threshold and style not in (SIGNED, POSITIVE):
            return np.zeros(shape)  # a detector finds nothing in noise otherwise
        if expected.tables:
            return random.choice(np.concatenate(expected.tables), shape)
        if bound := expected.bound:
            return random.integers(0, min(bound, np.iinfo(dtype).max) if is_integer(dtype) else bound, shape)
        if expected.span:
            return random.uniform(*expected.span, shape)
        if is_float(dtype) and not shape:
            # A lone number is a setting, such as a factor. With an extreme one, a loop may never finish.
            return random.uniform(0.25, 0.75, shape) * expected.magnitude
        if is_float(dtype):
            fractions = self._fractions(shape, style)
            return (2 * fractions - 1 if style.is_signed else fractions) * style.gain * expected.magnitude
        if dtype.itemsize == 1:
            return self._codes(shape, style, dtype, 0 if style.is_signed else 127)
        if dtype == INT16:  # samples of sound
            return self._codes(shape, style, dtype, 0)
        # Small enough for a count or a size, and if not signed fit to divide by.
        return random.integers(0, 4, shape) if style.is_signed else random.integers(1, 3, shape)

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
