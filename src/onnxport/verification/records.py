"""Arrays in .npz files: a user's inputs, and records of inputs with the framework's answers.

A record holds `0/in/NAME` and `0/out/NAME` for its first call, and so on, as the ONNX model names and lays
them out. `about` is JSON. Version 2 adds `0/inner/TENSOR`, `0/scores/NAME` and `0/draws/TENSOR`.
"""

import json
import re
import zipfile
import zlib
from collections.abc import Collection, KeysView, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TypeProto

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import STRING, Array, is_float
from onnxport.graph.protos import type_from_proto
from onnxport.graph.types import TensorType
from onnxport.oracles import Values, as_array
from onnxport.verification.measures import describe, errors
from onnxport.verification.options import Data
from onnxport.writer.files import replacing

_VERSION = 2
_ENTRY = re.compile(r"(\d{1,6})/(in|out|inner|scores|draws|wide)/(.*)", re.DOTALL)


@dataclass(frozen=True)
class Answers:
    """What the framework gave for some tensors, in each call."""

    calls: Sequence[Values] = ()
    # By tensor: the size of a quantization step, and how far the framework's own answers lie apart.
    steps: Mapping[str, float] = field(default_factory=dict)
    spreads: Mapping[str, float] = field(default_factory=dict)

    @property
    def names(self) -> KeysView[str]:
        return (self.calls[0] if self.calls else {}).keys()

    def of(self, name: str) -> list[Array]:
        return [call[name] for call in self.calls]


@dataclass(frozen=True)
class Record:
    framework: str
    inputs: Sequence[Values]
    outputs: Answers
    inner: Answers = field(default_factory=Answers)  # a sample of each, by the source's name for it
    scores: Answers = field(default_factory=Answers)  # for an output that is an ArgMax, a row for each index
    fixed: frozenset[str] = frozenset()  # the outputs that no input's elements can move
    draws: Answers = field(default_factory=Answers)  # the random numbers with which it gave these answers
    # For a model that computes in float16, a sample of each inner tensor and output when it does in float32.
    wide: Answers = field(default_factory=Answers)


def save_record(record: Record, path: Path) -> None:
    parts = {"out": record.outputs, "inner": record.inner, "scores": record.scores, "draws": record.draws}
    parts |= {"wide": record.wide} if record.wide.names else {}
    limits = {side: {"steps": x.steps, "spreads": x.spreads} for side, x in parts.items()}
    about = {"version": _VERSION, "framework": record.framework, "fixed": sorted(record.fixed)}
    arrays: dict[str, Any] = {
        f"{number}/{side}/{name}": value
        for side, calls in [("in", record.inputs), *((side, x.calls) for side, x in parts.items())]
        for number, call in enumerate(calls)
        for name, value in call.items()
    }
    with replacing(path) as file:
        np.savez_compressed(file, about=json.dumps({**about, **limits.pop("out"), **limits}), **arrays)


def load_record(path: Path) -> Record:
    arrays = _load(path)
    sides = [_calls(arrays, side) for side in ("out", "inner", "scores", "draws", "wide")]
    outputs, inner, scores, draws, wide = sides
    is_even = all(call.keys() == calls[0].keys() for calls in sides for call in calls)
    if not (outputs and outputs[0] and is_even):
        raise UsageError(f"{path} is no record of a framework's answers; make one with --record")
    try:
        about = json.loads(str(arrays.get("about", "{}")))
        if about.get("version", 1) > _VERSION:
            raise UsageError(f"{path} is a record of a later version of onnxport; upgrade to read it")
        return Record(
            str(about.get("framework", path.name)),
            _calls(arrays, "in"),
            _answers(outputs, about),
            _answers(inner, about.get("inner", {})),
            _answers(scores, about.get("scores", {})),
            frozenset(about.get("fixed", ())),
            Answers(draws),
            Answers(wide),
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is damaged: {error}") from error


def _answers(calls: Sequence[Values], about: Mapping[str, Mapping[str, float]]) -> Answers:
    steps, spreads = ({k: float(x) for k, x in about.get(key, {}).items()} for key in ("steps", "spreads"))
    return Answers(calls, steps, spreads)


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
        if "Object arrays" in str(error):
            raise UsageError(
                f"{path} holds Python objects, which are never unpickled; save text with x.astype(str)"
            ) from error
        raise UsageError(
            f"{path} is not an .npz or .npy file of numbers and text, as numpy.savez writes"
        ) from error


def _calls(arrays: Values, side: str) -> list[Values]:
    entries = list(filter(None, map(_ENTRY.fullmatch, arrays)))
    calls = {number: dict[str, Array]() for number in sorted(int(entry[1]) for entry in entries)}
    for entry in (entry for entry in entries if entry[2] == side):
        calls[int(entry[1])][entry[3]] = as_array(arrays[entry[0]])
    return list(calls.values())


def load_data(
    data: Sequence[Data],
    declared: Mapping[str, TypeProto],
    optional: Collection[str],
    *,
    splits: bool = False,
) -> list[Values]:
    """A call for each file or mapping, or for each call of a record. `splits` allows stacks of samples."""
    calls = []
    for item in data:
        arrays, origin = (item, "the data") if isinstance(item, Mapping) else (_load(Path(item)), str(item))
        for name in filter(arrays.__contains__, optional):
            raise UsageError(f"{origin} has {name!r}, but verify runs that optional input at its default")
        found = _calls(arrays, "in") or (_batches(arrays, declared) if splits else [arrays])
        calls += [fitted(call, declared, origin) for call in found]
    return calls


def _batches(arrays: Mapping[str, Any], declared: Mapping[str, TypeProto]) -> list[Mapping[str, Any]]:
    """Arrays with more rows than the model's fixed batch, cut to that."""
    firsts = {dim.dim_value for type in declared.values() for dim in type.tensor_type.shape.dim[:1]}
    lengths = {np.shape(x)[:1] for x in arrays.values()}
    if len(firsts) != 1 or len(lengths) != 1 or 0 in firsts or lengths & {(), (0,)}:
        return [arrays]
    (batch,), ((length,),) = firsts, lengths
    return [
        {name: x[start : start + batch] for name, x in arrays.items()} for start in range(0, length, batch)
    ]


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
