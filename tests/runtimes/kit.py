"""The runtimes that `make test` installs."""

import functools
import os
from pathlib import Path

import pytest

import onnxport
from onnxport import runtimes
from onnxport.runtimes.session import Session
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton
from tests.kit.compare import assert_same
from tests.kit.graphs import trace

ROOT = Path(__file__).parents[2]
OLD_PYTHON = Path(os.environ.get("ONNXRUNTIME16_PYTHON", ROOT / ".venv-onnxruntime16/bin/python"))
GUESTS = ["mnn", "opencv", "openvino", "tract", "onnxruntime-web", "onnxruntime==1.16"]


@functools.cache
def installed(target):
    """One process of each serves all the tests."""
    runtime = runtimes.named(target, OLD_PYTHON if "==" in target else None)
    try:
        runtime.require_version()
    except onnxport.UsageError as error:
        if target == "onnxruntime-web":  # `make test` does without npm
            pytest.skip(str(error))
        raise
    return runtime


def assert_runs(target, function, *arrays, dims=None, atol=1e-4):
    """A function of Tensors gives in the target what it gives in our own runtime."""
    assert_runs_each(target, function, [arrays], dims=dims, atol=atol)


def assert_runs_each(target, function, runs, *, dims=None, atol=1e-4):
    model, runtime = trace(function, *runs[0], dims=dims), installed(target)
    theirs, ours = Session(runtime.optimize(model), runtime=runtime), Session(model)
    for arrays in runs:
        feeds = dict(zip(model.input_names, arrays, strict=True))
        for got, want in zip(theirs.run(feeds), ours.run(feeds), strict=True):
            assert_same(got, want, atol=atol)


def saved(folder, model, opset=18):
    """As an ONNX file that no pass has touched."""
    path = folder / "source.onnx"
    files.save(build_skeleton(*runtimes.HOST.lower(model, opset)), path)
    return path
