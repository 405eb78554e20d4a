"""Checks a model and puts it in place, whole or not at all."""

import itertools
import mmap
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from onnx import GraphProto, ModelProto, StringStringEntryProto, TensorProto, checker, helper, shape_inference

from onnxport.base.diagnostics import notify
from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.base.watching import require_unchanged
from onnxport.graph.dtypes import to_onnx
from onnxport.graph.protos import place_outside
from onnxport.graph.weights import Data
from onnxport.writer.messages import Skeleton
from onnxport.writer.wire import Elements, Part, field, size_of, write_parts

_PROTOBUF_LIMIT = 2**31 - 1
# Runtimes map external weights, which takes offsets at a multiple of the page size.
_ALIGNMENT = 4096
_LARGEST_COPIED = 2 << 20


def check(skeleton: Skeleton) -> None:
    """ONNX's full check, with each weight standing as an input of its type."""
    weights, declared = ModelProto(), {value.name for value in skeleton.proto.graph.input}
    for name, data in skeleton.weights.items():
        if name not in declared:
            weights.graph.input.append(helper.make_tensor_value_info(name, to_onnx(data.dtype), data.shape))
    try:
        # Messages that follow each other are merged.
        with _for_checker(skeleton.proto.SerializeToString() + weights.SerializeToString()) as model:
            checker.check_model(model, full_check=True)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        raise InvalidModelError(f"the result fails ONNX's checks: {' '.join(str(error).split())}") from error


@contextmanager
def _for_checker(serialized: bytes) -> Iterator[bytes | str]:
    """The checker copies a model that it is given in memory, at ten times its size, but not one in a file."""
    if len(serialized) <= _LARGEST_COPIED:
        yield serialized
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "model.onnx")).write_bytes(serialized)
        del serialized
        yield str(path)


def to_bytes(skeleton: Skeleton) -> bytes:
    parts = _whole(skeleton)
    if size_of(parts) > _PROTOBUF_LIMIT:
        raise UsageError("the model is over 2 GB, so it needs an output path for its external data")
    buffer = BytesIO()
    write_parts(buffer, parts)
    require_unchanged()
    return buffer.getvalue()


def save(
    skeleton: Skeleton,
    path: Path,
    *,
    external_data: bool = False,
    is_taken: Callable[[Path], bool] | None = None,
) -> list[Path]:
    """Write the model, and give the paths of its files. Past 2 GB its weights get their own.

    `is_taken` tells which files the command needs for something else.
    """
    parts = _whole(skeleton)
    if not external_data and size_of(parts) <= _PROTOBUF_LIMIT:
        _write(path, parts)
        return [path]
    usual = path.with_name(f"{path.name}.data")
    numbered = (path.with_name(f"{path.name}.{number}.data") for number in itertools.count(2))
    free = (x for x in itertools.chain([usual], numbered) if not (is_taken and is_taken(x)))
    data_path = next(x for x in free if not x.exists() or _is_read_only_by(x, path))
    if data_path != usual:
        notify(f"the weights are in {data_path}, since another model may need {usual}")
    _save_pair(skeleton, path, data_path)
    return [path, data_path]


def _is_read_only_by(weights: Path, model: Path) -> bool:
    """A model that was renamed or copied in order to keep it still reads its weights by their old name."""
    location = StringStringEntryProto(key="location", value=weights.name).SerializeToString()

    def names_them(path: Path) -> bool:
        if not (path.is_file() and path.stat().st_size):
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(location) >= 0

    relatives = (x for x in model.parent.iterdir() if ".onnx" in x.suffixes and x.suffix != ".data")
    return weights.is_file() and names_them(model) and not any(names_them(x) for x in relatives if x != model)


def _save_pair(skeleton: Skeleton, path: Path, data_path: Path) -> None:
    """Two files cannot be replaced at once, so the model first moves on to weights under a passing name.

    At every moment `path` is the old model with the old weights, or the new with the new.
    """
    passing = path.with_name(f"{path.name}.{os.urandom(4).hex()}.data")
    model_parts, data_parts = _split(skeleton, passing.name)
    _write(passing, data_parts, like=path)
    try:
        _write(path, model_parts)
    except UsageError:
        passing.unlink()
        raise
    data_path.unlink(missing_ok=True)
    try:
        os.link(passing, data_path)
    except OSError:  # not every file system has links
        shutil.copy(passing, data_path)
    _write(path, _split(skeleton, data_path.name)[0])
    passing.unlink()


def _write(path: Path, parts: list[Part], like: Path | None = None) -> None:
    with replacing(path, like) as file:
        write_parts(file, parts)
        require_unchanged()


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete, as private as that or `like` was."""
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # there may be no such file, and not every file system has modes
                shutil.copymode(like or path, partial)
            yield file
        os.replace(partial, path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.chmod(stat.S_IRUSR | stat.S_IWUSR)  # Windows deletes no file that is read-only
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
        place_outside(header, location, offset + padding, length)
        initializers.append([header.SerializeToString()])
        data_parts += [bytes(padding), Elements(data)]
        offset += padding + length
    return _model(skeleton, initializers), data_parts


def _model(skeleton: Skeleton, initializers: list[list[Part]]) -> list[Part]:
    """Fields may come in any order, so the weights simply follow the rest of the graph."""
    rest = ModelProto(**{key.name: x for key, x in skeleton.proto.ListFields() if key.name != "graph"})
    graph: list[Part] = [skeleton.proto.graph.SerializeToString()]
    for initializer in initializers:
        graph += field(GraphProto.INITIALIZER_FIELD_NUMBER, initializer)
    return [rest.SerializeToString(), *field(ModelProto.GRAPH_FIELD_NUMBER, graph)]
