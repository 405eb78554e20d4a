"""Runs models for `remote.py`: a line of JSON asks, and another answers.

This may run in a Python without onnxport, as does the script that it is given. That has the runtime's
`VERSION`, and a `load` which gives a function from the inputs and the outputs' names to the outputs.
"""

from __future__ import annotations

import base64
import functools
import json
import os
import runpy
import sys
import time
from typing import Any

import numpy as np


def encoded(array: Any) -> dict[str, Any]:
    if array.dtype.kind in "OU":
        return {"type": "string", "dims": array.shape, "data": array.ravel().tolist()}
    return {"type": array.dtype.name, "dims": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def decoded(tensor: dict[str, Any]) -> Any:
    if tensor["type"] == "string":
        return np.array(tensor["data"], object).reshape(tensor["dims"])
    return np.frombuffer(bytearray(base64.b64decode(tensor["data"])), tensor["type"]).reshape(tensor["dims"])


def main(script: str) -> None:
    # Runtimes print as they please, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    runner = runpy.run_path(script)
    print(json.dumps({"version": runner["VERSION"]}), file=replies, flush=True)

    @functools.lru_cache(2)
    def loaded(path: str, serial: int) -> Any:
        return runner["load"](path)

    for request in map(json.loads, sys.stdin):
        try:
            run = loaded(request["path"], request["serial"])
            inputs = {name: decoded(tensor) for name, tensor in request["inputs"].items()}
            started = time.perf_counter()
            outputs = run(inputs, request["outputs"])
            seconds = time.perf_counter() - started
            reply: dict[str, Any] = {"outputs": [encoded(np.asarray(y)) for y in outputs], "seconds": seconds}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        print(json.dumps(reply), file=replies, flush=True)
