"""Runs models in onnxruntime."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime

from onnxport.base.errors import UnsupportedError, UsageError
from onnxport.lowering import lower
from onnxport.tensor.nodes import Model
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton

EXTENSIONS_DOMAIN = "ai.onnx.contrib"
# Past this, weights go through a file: a message in memory is copied twice, and ends at 2 GB.
_LARGEST_IN_MEMORY = 1 << 28
_ONLY_FATAL_ERRORS = 4
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def open_session(
    model: bytes | Path,
    *,
    extensions: bool = False,
    optimize: bool = True,
    weights_folder: Path | None = None,
) -> onnxruntime.InferenceSession:
    """A quiet session on the CPU. `extensions` adds the text operators of `EXTENSIONS_DOMAIN`.

    `weights_folder` has the external weights of a model that is given as bytes.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_ERRORS
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if weights_folder is not None:
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(weights_folder))
    if extensions:
        try:
            from onnxruntime_extensions import get_library_path
        except ImportError as error:
            raise UsageError("the model has text operators; install onnxport[text] to run it") from error
        options.register_custom_ops_library(get_library_path())
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors have no base class of their own
        raise UnsupportedError(f"onnxruntime cannot load the model: {error}") from error


class Session:
    """A model that is lowered and loaded once, and then run any number of times."""

    def __init__(self, model: Model, opset: int | None = None, *, optimize: bool = True):
        skeleton = build_skeleton(*lower(model, opset), needs_ranks=False)
        extensions = any(entry.domain == EXTENSIONS_DOMAIN for entry in skeleton.proto.opset_import)
        if sum(data.size * data.dtype.itemsize for data in skeleton.weights.values()) <= _LARGEST_IN_MEMORY:
            self._session = open_session(files.to_bytes(skeleton), extensions=extensions, optimize=optimize)
            return
        # onnxruntime maps the weights, so the folder lives as long as the session.
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        path, *_ = files.save(skeleton, Path(self._folder.name, "model.onnx"), external_data=True)
        self._session = open_session(path, extensions=extensions, optimize=optimize)

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Every output, for inputs by name. A sequence is a list of arrays, and an empty optional None."""
        try:
            return list(self._session.run(None, dict(inputs)))
        except Exception as error:
            raise UsageError(f"the model fails on these inputs: {error}") from error
