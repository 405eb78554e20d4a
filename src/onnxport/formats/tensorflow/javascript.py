"""TensorFlow.js, under node, as the judge of a conversion."""

import base64
import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from onnxport.base.errors import UnsupportedError, UsageError
from onnxport.graph.dtypes import BOOL, FLOAT32, INT32, Array
from onnxport.graph.types import innermost
from onnxport.oracles import UNVERIFIED, Oracle, RunError, Subject, Values

_RUNNER = Path(__file__).with_name("runner.js")
_ADVICE = "run `npm install @tensorflow/tfjs` in this folder, or check against a record with --expect"
# It has no other numbers.
_TYPES = {"f": FLOAT32, "i": INT32, "u": INT32, "b": BOOL}


class _Sent(TypedDict):
    dtype: str
    shape: list[int]
    data: str | list[str]  # bytes in base 64, or strings


class JavaScriptOracle(Oracle):
    framework = "TensorFlow.js"

    def __init__(self, subject: Subject, kind: Literal["graph", "layers"]):
        self._subject, self._kind = subject, kind

    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        if (node := shutil.which("node")) is None:
            raise UsageError(f"{UNVERIFIED}node is not installed; install it and {_ADVICE}")
        subject = self._subject
        request = {
            "path": str(subject.path),
            "kind": self._kind,
            "calls": [{name: _sent(call[name]) for name in subject.inputs} for call in calls],
            "tensors": tensors,
            "outputs": [] if subject.options.outputs else subject.stored.graph.outputs,
        }
        process = subprocess.run([node, _RUNNER], input=json.dumps(request).encode(), capture_output=True)
        if process.returncode:
            raise RunError(f"node ended with status {process.returncode}")
        reply = json.loads(process.stdout)
        if reply.get("stage") == "import":
            raise UsageError(f"{UNVERIFIED}node lacks TensorFlow.js; {_ADVICE}")
        if reply.get("stage") == "load":
            raise UnsupportedError(f"{UNVERIFIED}TensorFlow.js cannot load the source: {reply['error']}")
        if "error" in reply:
            raise RunError(reply["error"])
        self.framework = reply["framework"]
        return [{name: self._received(name, x) for name, x in call.items()} for call in reply["calls"]]

    def _received(self, tensor: str, sent: _Sent) -> Array:
        if isinstance(sent["data"], list):
            return np.array(sent["data"], str).reshape(sent["shape"])
        values = np.frombuffer(base64.b64decode(sent["data"]), sent["dtype"]).reshape(sent["shape"])
        declared = self._subject.stored.graph.types.get(tensor)
        is_narrowed = declared is not None and _TYPES.get(innermost(declared).dtype.kind) == values.dtype
        return values.astype(innermost(declared).dtype) if declared and is_narrowed else values


def _sent(x: Array) -> _Sent:
    if x.dtype.kind == "U":
        return {"dtype": "string", "shape": list(x.shape), "data": x.ravel().tolist()}
    x = x.astype(_TYPES[x.dtype.kind])
    return {"dtype": x.dtype.name, "shape": list(x.shape), "data": base64.b64encode(x.tobytes()).decode()}
