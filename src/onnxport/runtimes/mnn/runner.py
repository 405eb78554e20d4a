"""Runs models in MNN. See serve.py."""

import functools
import os
import tempfile
from typing import Any

import _tools  # its converter, without the command's reporting of usage
import MNN
import numpy as np
from MNN import expr, nn

VERSION = MNN.version()
_DTYPES = {expr.float: np.float32, expr.int: np.int32, expr.uint8: np.uint8}


def load(path: str) -> Any:
    @functools.lru_cache(1)
    def converted(inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            own = os.path.join(folder, "model.mnn")
            _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", own])
            if not os.path.exists(own):
                raise RuntimeError("its converter refuses the model")
            precision = expr.PrecisionMode.High
            return nn.load_module_from_file(own, list(inputs), list(outputs), precision_mode=precision)

    def run(inputs: dict[str, Any], outputs: list[str]) -> Any:
        results = converted(tuple(inputs), tuple(outputs)).forward(list(map(_variable, inputs.values())))
        if len(results) != len(outputs):
            raise RuntimeError("it computes no result")
        plain = [expr.convert(y, expr.NCHW) for y in results]
        return [np.array(y.read_as_tuple(), _DTYPES.get(y.dtype)).reshape(y.shape) for y in plain]

    return run


def _variable(x: Any) -> Any:
    """Its Python interface has only these three types."""
    if x.dtype == np.uint8:
        return expr.const(x, list(x.shape), expr.NCHW, expr.uint8)
    dtype, kind = (np.float32, expr.float) if x.dtype.kind == "f" else (np.int32, expr.int)
    return expr.const(x.astype(dtype), list(x.shape), expr.NCHW, kind)
