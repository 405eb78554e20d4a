"""Runs a graph of ours in the host runtime."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx

from onnxport.base.errors import ConversionError, UnsupportedError, UsageError
from onnxport.graph.weights import load
from onnxport.runtimes import HOST
from onnxport.runtimes.runtime import Runtime
from onnxport.tensor.nodes import Model
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton

# Past this, weights go through a file: a message in memory is copied twice, and ends at 2 GB.
_LARGEST_IN_MEMORY = 1 << 28


@contextmanager
def loading_in(runtime: Runtime) -> Iterator[None]:
    try:
        yield
    except ConversionError:
        raise
    except Exception as error:  # a runtime's errors have no base class of their own
        raise UnsupportedError(f"{runtime.name} cannot load the model: {error}") from error


class Session:
    """A model that is lowered and loaded once, and then run any number of times."""

    def __init__(self, model: Model, opset: int | None = None, runtime: Runtime = HOST):
        lowered = runtime.lower(model, opset)
        skeleton = build_skeleton(*lowered, needs_ranks=False, has_defaults=runtime.feeds_defaults)
        self._runtime, self._state = runtime, {name: load(data) for name, data in skeleton.state.items()}
        if skeleton.weight_bytes <= _LARGEST_IN_MEMORY:
            message = onnx.ModelProto.FromString(files.to_bytes(skeleton))
            with loading_in(runtime):
                self._run = runtime.load_message(message)
            return
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        path, *_ = files.save(skeleton, Path(folder.name, "model.onnx"), external_data=True)
        with loading_in(runtime):
            self._run = runtime.load(path)
        # A runtime may map the weights, which Windows then cannot delete. Set last, the folder is freed last.
        self._folder = folder

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Every output, for inputs by name. A sequence is a list of arrays, and an empty optional None."""
        try:
            return list(self._run({**self._state, **inputs}))
        except Exception as error:
            raise UsageError(f"the model fails on these inputs: {error}") from error

    def seconds(self, inputs: Mapping[str, Any]) -> float:
        """What a call takes, on inputs that `run` has taken."""
        return self._runtime.seconds(self._run, {**self._state, **inputs})
