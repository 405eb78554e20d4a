"""Answers requests, a line of JSON each. Arrays travel in .npz files, which any numpy can read.

This runs in a framework's own Python, which may be an old one and need not have onnxport. So does the
script that it is given. That has a `Runner`, made from a description of the model and from the tensors to
feed and to fetch. Its `run` takes the inputs of consecutive calls and gives the fetched values of each,
with None for a tensor that the framework cannot show.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import sys
from typing import Any

import numpy as np


def _storable(value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.kind in "OS":
        texts = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in array.flat]
        return np.array(texts, str).reshape(array.shape)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _run(runner: Any, request: dict[str, Any]) -> None:
    with np.load(request["arrays"]) as given:
        positions = range(len(request["inputs"]))
        calls = [[given[f"{call}/{k}"] for k in positions] for call in range(request["calls"])]
    results: dict[str, Any] = {
        f"{call}/{k}": _storable(value)
        for call, values in enumerate(runner.run(calls))
        for k, value in enumerate(values)
        if value is not None
    }
    np.savez(request["arrays"], **results)


@functools.lru_cache(None)
def _imported(script: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location("runner", script)
    module = sys.modules["runner"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main(script: str) -> None:
    # Frameworks print as they please, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    loaded, runner = None, None
    for line in sys.stdin:
        request, stage = json.loads(line), "import"
        try:
            module = _imported(script)
            stage, wanted = "load", [request[key] for key in ("model", "inputs", "outputs")]
            if wanted != loaded:
                loaded, runner = wanted, module.Runner(*wanted)
            stage = "run"
            _run(runner, request)
            reply = {"framework": getattr(runner, "framework", "")}
        except Exception as error:
            reply = {"stage": "import" if isinstance(error, ImportError) else stage, "error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
