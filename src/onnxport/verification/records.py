"""Arrays in .npz files: a user's inputs, and records of inputs with the framework's answers.

A record holds `0/in/NAME` and `0/out/NAME` for its first call, and so on, as the ONNX model names
and lays them out. `about` is JSON.
"""

import json
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TypeProto

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import STRING, Array, is_float
from onnxport.graph.protos import type_from_proto
from onnxport.graph.types import TensorType
from onnxport.verification.measures import as_array, describe, errors
from onnxport.verification.options import Data
from onnxport.verification.sessions import Values
from onnxport.writer.files import replacing

_ENTRY = re.compile(r"(\d{1,6})/(in|out)/(.*)", re.DOTALL)


@dataclass(frozen=True)
class Record:
    framework: str
    inputs: Sequence[Values]
    outputs: Sequence[Values]
    # By output: the size of a quantization step, and how far the framework's own answers lie apart.
    steps: Mapping[str, float] = field(default_factory=dict)
    spreads: Mapping[str, float] = field(default_factory=dict)


def save_record(record: Record, path: Path) -> None:
    about = {"framework": record.framework, "steps": record.steps, "spreads": record.spreads}
    arrays: dict[str, Any] = {
        f"{number}/{side}/{name}": value
        for side, calls in (("in", record.inputs), ("out", record.outputs))
        for number, call in enumerate(calls)
        for name, value in call.items()
    }
    with replacing(path) as file:
        np.savez_compressed(file, about=json.dumps(about), **arrays)


def load_record(path: Path) -> Record:
    arrays = _load(path)
    inputs, outputs = _calls(arrays)
    if not outputs or any(call.keys() != outputs[0].keys() for call in outputs) or not outputs[0]:
        raise UsageError(f"{path} is no record of a framework's answers; make one with --record")
    try:
        about = json.loads(str(arrays.get("about", "{}")))
        steps, spreads = (
            {k: float(x) for k, x in about.get(key, {}).items()} for key in ("steps", "spreads")
        )
        return Record(str(about.get("framework", path.name)), inputs, outputs, steps, spreads)
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error


def _load(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return dict(loaded)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(
            f"{path} is not an .npz or .npy file of numbers and text, as numpy.savez writes"
        ) from error


def _calls(arrays: Values) -> tuple[list[Values], list[Values]]:
    calls: dict[int, dict[str, dict[str, Array]]] = {}
    for key, value in arrays.items():
        if entry := _ENTRY.fullmatch(key):
            calls.setdefault(int(entry[1]), {"in": {}, "out": {}})[entry[2]][entry[3]] = as_array(value)
    return [calls[k]["in"] for k in sorted(calls)], [calls[k]["out"] for k in sorted(calls)]


def load_data(data: Sequence[Data], declared: Mapping[str, TypeProto]) -> list[Values]:
    """A call for each file or mapping, or for each call of a record."""
    calls = []
    for item in data:
        arrays, origin = (item, "the data") if isinstance(item, Mapping) else (_load(Path(item)), str(item))
        calls += [fitted(call, declared, origin) for call in _calls(arrays)[0] or [arrays]]
    return calls


def fitted(arrays: Mapping[str, Any], declared: Mapping[str, TypeProto], origin: str) -> Values:
    """The array for each input, found by its name or its position, and of its type."""
    call = {}
    for position, (name, type) in enumerate(declared.items()):
        spellings = (name, name.removesuffix(":0"), f"arr_{position}", f"in_{position}")
        key = next((key for key in spellings if key in arrays), None)
        if key is None:
            raise UsageError(
                f"{origin} has no array for input {name!r}; it has {', '.join(map(repr, arrays))}"
            )
        call[name] = _cast(as_array(np.asarray(arrays[key])), type, f"{key!r} in {origin}")
    return call


def _cast(array: Array, declared: TypeProto, subject: str) -> Array:
    type = type_from_proto(declared)
    mistake = UsageError(f"{subject} is {describe(array)}, but the model takes {type}")
    if not isinstance(type, TensorType) or (type.dtype == STRING) != (array.dtype.kind == "U"):
        raise mistake
    dims = array.shape if type.dims is None else type.dims
    if len(dims) != array.ndim or any(
        isinstance(d, int) and d != n for d, n in zip(dims, array.shape, strict=True)
    ):
        raise mistake
    if type.dtype == STRING:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(type.dtype)
    if not is_float(type.dtype) and errors(cast, array).any():
        raise mistake
    return cast
