"""Runs models in MNN. See serve.py."""

import functools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
        with tempfile.TemporaryDirectory() as folder, _working_in(folder):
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
        return [_array(expr.convert(y, expr.NCHW)) for y in results]

    return run


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    """Its converter keeps weights in a file of the current folder, which two would share."""
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def _array(y: Any) -> Any:
    """Its Python interface fails to read a tensor of no elements."""
    return np.array(y.read_as_tuple() if y.size else (), _DTYPES.get(y.dtype)).reshape(y.shape)


def _variable(x: Any) -> Any:
    """Its Python interface has only these three types."""
    if x.dtype == np.uint8:
        return expr.const(x, list(x.shape), expr.NCHW, expr.uint8)
    dtype, kind = (np.float32, expr.float) if x.dtype.kind == "f" else (np.int32, expr.int)
    return expr.const(x.astype(dtype), list(x.shape), expr.NCHW, kind)
