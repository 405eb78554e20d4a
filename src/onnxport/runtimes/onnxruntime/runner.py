"""Runs models in another Python's onnxruntime. See serve.py."""

from typing import Any

import onnxruntime

VERSION = onnxruntime.__version__


def load(path: str) -> Any:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda inputs, outputs: session.run(outputs, inputs)
