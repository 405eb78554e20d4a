"""Checks a model and puts it in place, whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from onnx import GraphProto, ModelProto, TensorProto, checker, helper, shape_inference

from onnxport.errors import InvalidModelError, UsageError
from onnxport.graph.dtypes import to_onnx
from onnxport.graph.weights import Data
from onnxport.writer.messages import Skeleton
from onnxport.writer.wire import Elements, Part, field, size_of, write_parts

_PROTOBUF_LIMIT = 2**31 - 1
# Runtimes map external weights, which takes offsets at a multiple of the page size.
_ALIGNMENT = 4096


def check(skeleton: Skeleton) -> None:
    """ONNX's full check, with each weight standing as an input of its type."""
    proto = ModelProto()
    proto.CopyFrom(skeleton.proto)
    declared = {value.name for value in proto.graph.input}
    for name, data in skeleton.weights.items():
        if name not in declared:
            proto.graph.input.append(helper.make_tensor_value_info(name, to_onnx(data.dtype), data.shape))
    try:
        checker.check_model(proto, full_check=True)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        raise InvalidModelError(f"the result fails ONNX's checks: {' '.join(str(error).split())}") from error


def to_bytes(skeleton: Skeleton) -> bytes:
    parts = _whole(skeleton)
    if size_of(parts) > _PROTOBUF_LIMIT:
        raise UsageError("the model is over 2 GB, so it needs an output path for its external data")
    buffer = BytesIO()
    write_parts(buffer, parts)
    return buffer.getvalue()


def save(skeleton: Skeleton, path: Path, *, external_data: bool = False) -> list[Path]:
    """Write the model, and give the paths of its files. Past 2 GB its weights get their own."""
    parts = _whole(skeleton)
    if not external_data and size_of(parts) <= _PROTOBUF_LIMIT:
        with replacing(path) as file:
            write_parts(file, parts)
        return [path]
    data_path = path.with_name(f"{path.name}.data")
    model_parts, data_parts = _split(skeleton, data_path.name)
    with replacing(path) as file, replacing(data_path) as data_file:
        write_parts(file, model_parts)
        file.flush()
        write_parts(data_file, data_parts)
    return [path, data_path]


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        os.replace(partial, path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def _header(name: str, data: Data) -> TensorProto:
    return TensorProto(name=name, dims=data.shape, data_type=to_onnx(data.dtype))


def _whole(skeleton: Skeleton) -> list[Part]:
    return _model(
        skeleton,
        [
            [
                _header(name, data).SerializeToString(),
                *field(TensorProto.RAW_DATA_FIELD_NUMBER, [Elements(data)]),
            ]
            for name, data in skeleton.weights.items()
        ],
    )


def _split(skeleton: Skeleton, location: str) -> tuple[list[Part], list[Part]]:
    initializers: list[list[Part]] = []
    data_parts: list[Part] = []
    offset = 0
    for name, data in skeleton.weights.items():
        padding, length = -offset % _ALIGNMENT, size_of([Elements(data)])
        header = _header(name, data)
        header.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": offset + padding, "length": length}.items():
            header.external_data.add(key=key, value=str(value))
        initializers.append([header.SerializeToString()])
        data_parts += [bytes(padding), Elements(data)]
        offset += padding + length
    return _model(skeleton, initializers), data_parts


def _model(skeleton: Skeleton, initializers: list[list[Part]]) -> list[Part]:
    """Fields may come in any order, so the weights simply follow the rest of the graph."""
    rest = ModelProto()
    rest.CopyFrom(skeleton.proto)
    rest.ClearField("graph")
    graph: list[Part] = [skeleton.proto.graph.SerializeToString()]
    for initializer in initializers:
        graph += field(GraphProto.INITIALIZER_FIELD_NUMBER, initializer)
    return [rest.SerializeToString(), *field(ModelProto.GRAPH_FIELD_NUMBER, graph)]
