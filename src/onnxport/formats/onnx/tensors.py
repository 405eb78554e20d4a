"""ONNX's stored tensors, left where they are until they are needed."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np
from onnx import GraphProto, ModelProto, SparseTensorProto, TensorProto

from onnxport.base.errors import InvalidModelError
from onnxport.formats.paths import inside
from onnxport.formats.protobuf import fields, parse
from onnxport.graph.dtypes import UINT8, Array, bit_width, from_onnx, is_onnx_type
from onnxport.graph.encoding import from_raw_bytes, tensor_array
from onnxport.graph.mapping import map_file, to_read
from onnxport.graph.protos import place_outside
from onnxport.graph.weights import SMALL, Data, Weight, load, view
from onnxport.writer.wire import field

_EXTERNAL = TensorProto.EXTERNAL


def parse_model(path: Path) -> ModelProto:
    """The model, whose large initializers are external data in its own file and so are never copied."""
    data = map_file(path)

    def slimmed(span: slice, number: int, slim: Callable[[slice], list[bytes]]) -> list[bytes]:
        """A message, with what `slim` makes of each large value of one field in the place of that."""
        message, parts, kept_from = data[span], [], 0
        for found, start, payload, end in fields(message):
            if end - start > SMALL:
                to_read(np.asarray(message[start:payload]))
            if end - start > SMALL and found == number:
                parts.append(bytes(message[kept_from:start]))
                parts += slim(slice(span.start + payload, span.start + end))
                kept_from = end
        return [*parts, bytes(message[kept_from:])]

    def slim_graph(span: slice) -> list[bytes]:
        parts = slimmed(span, GraphProto.INITIALIZER_FIELD_NUMBER, slim_initializer)
        return field(ModelProto.GRAPH_FIELD_NUMBER, parts)

    def slim_initializer(span: slice) -> list[bytes]:
        place = TensorProto()

        def note_place(raw: slice) -> list[bytes]:
            place.Clear()
            place_outside(place, path.name, raw.start, raw.stop - raw.start)
            return []

        parts = slimmed(span, TensorProto.RAW_DATA_FIELD_NUMBER, note_place)
        return field(GraphProto.INITIALIZER_FIELD_NUMBER, [*parts, place.SerializeToString()])

    slim = b"".join(slimmed(slice(0, None), ModelProto.GRAPH_FIELD_NUMBER, slim_graph))
    return cast(ModelProto, parse(ModelProto, slim, path.name))


class TensorReader:
    def __init__(self, model: Path):
        self._model = model
        self.files: dict[Path, memoryview] = {}

    def read(self, proto: TensorProto) -> Data:
        shape, is_external = tuple(proto.dims[:]), proto.data_location == _EXTERNAL
        if not is_onnx_type(proto.data_type) or (shape and min(shape) < 0):
            raise InvalidModelError(f"tensor {proto.name!r} has an invalid type or shape")
        if not is_external and math.prod(shape) <= SMALL:
            return _decoded(proto)
        weight = Weight(shape, dtype := from_onnx(proto.data_type), lambda: _decoded(proto))
        if is_external:
            length = -(-weight.size * bit_width(dtype) // 8)
            buffer, offset = self._external(proto, length)
            if bit_width(dtype) >= 8:
                return view(buffer, offset, dtype, shape, proto.name)
            packed = view(buffer, offset, UINT8, (length,), proto.name)
            weight = Weight(shape, dtype, lambda: _decoded(proto, packed))
        elif weight.size > 8 * proto.ByteSize():
            raise InvalidModelError(
                f"tensor {proto.name!r} holds too little data for its shape {list(shape)}"
            )
        return weight if weight.size > SMALL else load(weight)

    def read_sparse(self, proto: SparseTensorProto) -> Data:
        values, indices = (load(self.read(part)) for part in (proto.values, proto.indices))

        def densify() -> Array:
            dense = np.zeros(proto.dims, values.dtype)
            dense.flat[np.ravel_multi_index(indices.T, dense.shape) if indices.ndim > 1 else indices] = values
            return dense

        weight = Weight(tuple(proto.dims), values.dtype, densify)
        return weight if weight.size > SMALL else load(weight)

    def _external(self, proto: TensorProto, length: int) -> tuple[memoryview, int]:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location, offset = entries.get("location", ""), entries.get("offset", "0")
        path = self._model
        if location != path.name:
            path = inside(path.parent, location, f"the data of {proto.name!r}")
        if not offset.isdecimal() or entries.get("length", str(length)) != str(length):
            raise _mismatch(proto)
        if not path.is_file():
            raise InvalidModelError(f"the external data file {location!r} is missing")
        if path not in self.files:
            self.files[path] = map_file(path)
        return self.files[path], int(offset)


def _decoded(proto: TensorProto, packed: Array | None = None) -> Array:
    try:
        if packed is not None:
            return from_raw_bytes(packed, from_onnx(proto.data_type), tuple(proto.dims))
        return tensor_array(proto)
    except ValueError as error:
        raise _mismatch(proto) from error


def _mismatch(proto: TensorProto) -> InvalidModelError:
    return InvalidModelError(f"the data of tensor {proto.name!r} does not match its type and shape")
