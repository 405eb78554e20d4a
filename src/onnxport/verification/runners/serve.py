"""Answers requests, a line of JSON each. Arrays travel in .npz files, which any numpy can read."""

from __future__ import annotations

import importlib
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


def main(format: str) -> None:
    # Frameworks print as they please, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    loaded, runner = None, None
    for line in sys.stdin:
        request, stage = json.loads(line), "import"
        try:
            module = importlib.import_module(f"run_{format}")
            stage, wanted = "load", [request[key] for key in ("model", "inputs", "outputs")]
            if wanted != loaded:
                loaded, runner = wanted, module.Runner(*wanted)
            stage = "run"
            _run(runner, request)
            reply = {"framework": getattr(runner, "framework", format)}
        except Exception as error:
            reply = {"stage": "import" if isinstance(error, ImportError) else stage, "error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
