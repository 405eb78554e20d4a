"""The source model in its own framework, whose answers are the right ones."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime

from onnxport.base.errors import ConversionError, UnsupportedError, UsageError
from onnxport.graph.dtypes import Array
from onnxport.graph.protos import type_proto
from onnxport.verification.sessions import FileSession, RunError, Values, between, consecutively, read_proto
from onnxport.verification.sources import Source

_SERVER = Path(__file__).with_name("runners") / "serve.py"
_FRAMEWORKS = {
    "paddle": ("Paddle", "paddlepaddle"),
    "tflite": ("LiteRT", "ai-edge-litert"),
    "tensorflow": ("TensorFlow", "tensorflow"),
    "keras": ("Keras", "tensorflow tf-keras"),
}
# A GPU would compute in reduced precision.
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2", "GLOG_minloglevel": "2"}
# TensorFlow chooses between its two sets of kernels as it starts.
_VARIANT_ENVIRONMENTS = {"onednn": {"TF_ENABLE_ONEDNN_OPTS": "1"}, "eigen": {"TF_ENABLE_ONEDNN_OPTS": "0"}}
_LONGEST_MESSAGE = 400
_SECONDS_TO_EXIT = 10
UNVERIFIED = "nothing was verified, since "


class Oracle(Protocol):
    framework: str

    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        """Those of `tensors` that the framework can show, in consecutive calls from the initial state."""

    def close(self) -> None: ...


def open_oracle(source: Source, python: str | os.PathLike[str] | None, scratch: Path) -> Oracle:
    if source.stored.format == "onnx":
        return _Runtime(source)
    if source.stored.description.startswith("TensorFlow.js"):
        raise UnsupportedError(
            f"{UNVERIFIED}no Python runs TensorFlow.js models; check against a record with --expect"
        )
    return _Process(source, os.fspath(python or sys.executable), scratch)


class _Runtime:
    """An ONNX source's framework is onnxruntime, which rewrites the graph only as `optimised`."""

    framework = f"onnxruntime {onnxruntime.__version__}"

    def __init__(self, source: Source):
        self._path = source.path
        self._inputs = {tensor: type_proto(x.type) for tensor, x in source.inputs.items()}

    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        proto = read_proto(self._path)
        between(proto, self._inputs, tensors)
        try:
            session = FileSession(self._path, proto, optimize=variant == "optimised")
        except UnsupportedError as error:
            raise UnsupportedError(f"the source cannot be run: {error}") from error
        return list(consecutively(session.run, session.output_names, (), calls))

    def close(self) -> None:
        pass


class _Process:
    """A framework in a process of its own, which starts when first needed and again after a crash."""

    def __init__(self, source: Source, python: str, scratch: Path):
        self._format = source.stored.format
        self.framework, self._packages = _FRAMEWORKS[self._format]
        # Not resolved, since a virtual environment's Python is a link.
        self._python = os.path.abspath(python) if os.path.dirname(python) else python
        self._folder = source.path.parent
        self._arrays, self._log = scratch / "arrays.npz", scratch / "log"
        self._inputs = list(source.inputs)
        self._model = {
            "path": str(source.path),
            "is_reshaped": bool(source.options.shapes),
            "is_stateful": bool(source.variables),
            **_DESCRIBERS[self._format](source, scratch),
        }
        self._indices = source.indices
        self._process: subprocess.Popen[str] | None = None
        self._environment: Mapping[str, str] = {}

    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        if (environment := _VARIANT_ENVIRONMENTS.get(variant, {})) != self._environment:
            self.close()
            self._environment = environment
        arrays: dict[str, Any] = {
            f"{number}/{k}": call[name]
            for number, call in enumerate(calls)
            for k, name in enumerate(self._inputs)
        }
        np.savez(self._arrays, **arrays)
        inputs, outputs = ([self._indices.get(x, x) for x in names] for names in (self._inputs, tensors))
        model = {**self._model, "variant": variant}
        reply = self._ask(
            {
                "model": model,
                "inputs": inputs,
                "outputs": outputs,
                "calls": len(calls),
                "arrays": str(self._arrays),
            }
        )
        if "error" in reply:
            raise self._error(reply["stage"], _gist(reply["error"]))
        self.framework = reply["framework"]
        results: list[dict[str, Array]] = [{} for _ in calls]
        with np.load(self._arrays) as answers:
            for key, value in answers.items():
                number, position = map(int, key.split("/"))
                results[number][tensors[position]] = value
        return list(results)

    def _ask(self, request: Mapping[str, Any]) -> dict[str, str]:
        process = self._process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        with suppress(OSError, ValueError):
            print(json.dumps(request), file=process.stdin, flush=True)
            # Whatever wraps that Python may have printed something first.
            return dict(json.loads(next((line for line in process.stdout if line.startswith("{")), "")))
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_EXIT)
        self.close()
        log = self._log.read_text(errors="replace").strip()
        # The script catches every error, so a plain exit means that this Python could not even start it.
        if process.returncode in (0, 1):
            return {"stage": "import", "error": log.rpartition("\n")[2] or "it ran no script"}
        last_words = log[-_LONGEST_MESSAGE // 2 :]
        return {"stage": "run", "error": f"its process ended with status {process.returncode}. {last_words}"}

    def _start(self) -> "subprocess.Popen[str]":
        try:
            with self._log.open("wb") as log:
                return subprocess.Popen(
                    [self._python, "-B", str(_SERVER), self._format],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    cwd=self._folder,
                    env={**os.environ, **_ENVIRONMENT, **self._environment},
                    text=True,
                )
        except OSError as error:
            raise UsageError(f"cannot start {self._python}: {error.strerror}") from error

    def _error(self, stage: str, message: str) -> ConversionError:
        if stage == "import":
            return UsageError(
                f"{UNVERIFIED}{self._python} lacks {self.framework} ({message}); run "
                f"`pip install {self._packages}`, name a Python that has it with --python, or check "
                "against a record with --expect"
            )
        if stage == "load":
            return UnsupportedError(f"{UNVERIFIED}{self.framework} cannot load the source: {message}")
        return RunError(message)

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            with suppress(OSError):
                self._process.communicate()
            self._process = None


def _gist(message: str) -> str:
    """Paddle puts the cause after its tracebacks, and TensorFlow before them."""
    cause = re.split(r"Error Message Summary:\s*-*", message)[-1]
    cause = re.sub(r"(?s)Detected at node.*?\nNode: '.*?'\n|Original stack trace.*", "", cause)
    return " ".join(cause.split())[:_LONGEST_MESSAGE]


def _paddle(source: Source, _: Path) -> dict[str, Any]:
    return {
        "is_pir": "PIR" in source.stored.description,
        "weights": [str(file.absolute()) for file in source.stored.files if file.absolute() != source.path],
    }


def _tflite(source: Source, scratch: Path) -> dict[str, Any]:
    from onnxport.formats.tflite.reader import entry_subgraph
    from onnxport.formats.tflite.storage import Storage

    storage, path = Storage(source.path, source.options.member), source.path
    if len(storage.data) != path.stat().st_size:
        path = scratch / "member.tflite"
        path.write_bytes(storage.data)
    subgraph = entry_subgraph(storage.model, source.options.signature)
    keys = (entry.signature_key for entry in storage.model.signature_defs if entry.subgraph_index == subgraph)
    return {"path": str(path), "subgraph": subgraph, "signature": next(keys, None)}


def _tensorflow(source: Source, _: Path) -> dict[str, Any]:
    from onnxport.formats.tensorflow import files

    kind, options = source.stored.description.removeprefix("TensorFlow").strip(), source.options
    location = options.weights or (source.path.with_suffix("") if kind == "checkpoint" else None)
    with source.path.open("rb") as file:
        is_text = bool(files.TEXT.match(file.read(1 << 16)))
    return {
        "kind": kind,
        "is_text": is_text,
        "tags": [tag.strip() for tag in (options.tag or "").split(",") if tag.strip()],
        "checkpoint": location and str(files.index_file(location).absolute().with_suffix("")),
    }


def _keras(source: Source, scratch: Path) -> dict[str, Any]:
    stored, weights, path = source.stored, source.options.weights, source.path
    suffix = {"Keras": ".keras", "Keras HDF5": ".h5", "Keras JSON": ".json"}[stored.description]
    if suffix == ".keras" and not zipfile.is_zipfile(path):
        path = path.parent
    elif path.suffix != suffix:  # by which Keras tells the format
        path = Path(shutil.copyfile(path, scratch / f"model{suffix}"))
    releases = (node.facts["release"] for node in stored.graph.walk() if "release" in node.facts)
    return {
        "path": str(path),
        "weights": weights and str(weights.absolute()),
        "is_keras_2": any(not release.since(3) for release in releases),
    }


# What each runner must know of a model, besides its path.
_DESCRIBERS: dict[str, Callable[[Source, Path], dict[str, Any]]] = {
    "paddle": _paddle,
    "tflite": _tflite,
    "tensorflow": _tensorflow,
    "keras": _keras,
}
