"""ONNX's stored tensors, left where they are until they are needed."""

from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from onnxport.errors import InvalidModelError
from onnxport.graph.dtypes import UINT8, Array, bit_width, from_onnx
from onnxport.graph.weights import SMALL, Data, Weight, load, map_file, view


class TensorReader:
    def __init__(self, folder: Path):
        self._folder = folder
        self.files: dict[Path, memoryview] = {}

    def read(self, proto: TensorProto) -> Data:
        if proto.data_type not in TensorProto.DataType.values()[1:] or min(proto.dims, default=0) < 0:
            raise InvalidModelError(f"tensor {proto.name!r} has an invalid type or shape")
        dtype, shape = from_onnx(proto.data_type), tuple(proto.dims)
        weight = Weight(shape, dtype, lambda: _decoded(proto))
        if proto.data_location == TensorProto.EXTERNAL:
            buffer, offset = self._external(proto)
            if bit_width(dtype) >= 8:
                return view(buffer, offset, dtype, shape, proto.name)
            packed = view(buffer, offset, UINT8, (-(-weight.size * bit_width(dtype) // 8),), proto.name)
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

    def _external(self, proto: TensorProto) -> tuple[memoryview, int]:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location, offset = Path(entries.get("location", "")), entries.get("offset", "0")
        if location.anchor or ".." in location.parts or not offset.isdecimal():
            raise InvalidModelError(f"the external data of {proto.name!r} lies outside the model's folder")
        path = self._folder / location
        if not path.is_file():
            raise InvalidModelError(f"the external data file {str(location)!r} is missing")
        if path not in self.files:
            self.files[path] = map_file(path)
        return self.files[path], int(offset)


def _decoded(proto: TensorProto, packed: Array | None = None) -> Array:
    if packed is not None:
        proto = TensorProto(
            name=proto.name, dims=proto.dims, data_type=proto.data_type, raw_data=packed.tobytes()
        )
    try:
        return numpy_helper.to_array(proto)
    except ValueError as error:
        raise InvalidModelError(
            f"the data of tensor {proto.name!r} does not match its type and shape"
        ) from error
