"""A runtime in a process of its own, since a model that one cannot run may well crash it."""

import itertools
import json
import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import Array
from onnxport.graph.protos import type_from_proto
from onnxport.graph.types import TensorType
from onnxport.runtimes.runtime import RunValue
from onnxport.runtimes.serve import decoded, encoded

SERVER = Path(__file__).with_name("serve.py")
_LONGEST_MESSAGE = 400
_serial = itertools.count()


class Server:
    """It starts when it is first needed, and again after a crash. `serve.py` has its side of the talk."""

    def __init__(self, command: Sequence[str], remedy: str):
        self._command, self._remedy = command, remedy
        self._process: subprocess.Popen[str] | None = None
        self._version = ""
        self._turn = threading.RLock()

    @property
    def version(self) -> str:
        self._running()
        return self._version

    def ask(self, request: Mapping[str, object]) -> dict[str, Any]:
        with self._turn:
            process = self._running()
            assert process.stdin is not None
            with suppress(OSError):
                print(json.dumps(request), file=process.stdin, flush=True)
            reply = _reply(process) or {"error": f"it crashes, with status {process.wait()}"}
        if "error" in reply:
            raise RuntimeError(" ".join(reply["error"].split())[:_LONGEST_MESSAGE])
        return reply

    def _running(self) -> "subprocess.Popen[str]":
        with self._turn:
            if self._process is None or self._process.poll() is not None:
                self._process = self._started()
            return self._process

    def _started(self) -> "subprocess.Popen[str]":
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env={**os.environ, "RUST_BACKTRACE": "0"},
                    errors="replace",
                )
            except OSError as error:
                raise UsageError(f"cannot start {self._command[0]}: {error.strerror}") from error
            weakref.finalize(self, _stop, process)
            if (greeting := _reply(process)) is None:
                process.wait()
                log.seek(0)
                last_line = log.read().strip().rpartition("\n")[2]
                raise UsageError(f"{self._remedy} ({last_line})")
        self._version = greeting["version"]
        return process


def _reply(process: "subprocess.Popen[str]") -> dict[str, Any] | None:
    assert process.stdout is not None
    return next((json.loads(line) for line in process.stdout if line.startswith("{")), None)


def _stop(process: "subprocess.Popen[str]") -> None:
    process.kill()
    with suppress(OSError):
        process.communicate()


class RemoteRun:
    """A loaded model. Most runtimes load one only once they see its inputs, so any call may fail."""

    def __init__(self, server: Server, path: Path):
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
        places = (entry for x in graph.initializer for entry in x.external_data if entry.key == "location")
        # Its number tells it from an earlier model at the same path.
        self._model = {"path": str(path.absolute()), "serial": next(_serial)}
        self._model["weights"] = sorted({entry.value for entry in places})
        self._server, outputs = server, graph.output
        self._declared = {y.name: type_from_proto(y.type) if y.HasField("type") else None for y in outputs}
        self.seconds = 0.0  # what the last call took, without the journey

    def __call__(self, inputs: Mapping[str, RunValue]) -> list[RunValue]:
        tensors = {name: encoded(np.asarray(x)) for name, x in inputs.items()}
        reply = self._server.ask({**self._model, "inputs": tensors, "outputs": list(self._declared)})
        self.seconds = reply["seconds"]
        pairs = zip(map(decoded, reply["outputs"]), self._declared.values(), strict=True)
        return [_as_declared(y, type) if isinstance(type, TensorType) else y for y, type in pairs]


def _as_declared(y: Array, type: TensorType) -> Array:
    """Some runtimes hold every integer in 32 bits, and have no tensors of under one or two axes."""
    if type.dims is not None and len(type.dims) < 2 and y.ndim != len(type.dims):
        shape = [dim if isinstance(dim, int) else -1 for dim in type.dims]
        with suppress(ValueError):
            y = y.reshape(shape) if y.reshape(shape).squeeze().shape == y.squeeze().shape else y
    return y.astype(type.dtype)
