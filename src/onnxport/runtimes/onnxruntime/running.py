"""Loads models in onnxruntime."""

from pathlib import Path

import onnxruntime

from onnxport.base.errors import UsageError
from onnxport.runtimes.runtime import Run

VERSION: str = onnxruntime.__version__
_EXTENSIONS_DOMAIN = "ai.onnx.contrib"
_ONLY_FATAL_ERRORS = 4
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def load(model: bytes | Path, weights_folder: Path | None, optimizes: bool) -> Run:
    """A quiet session on the CPU. The text operators are added only for a model that misses them."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_ERRORS
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if weights_folder is not None:
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(weights_folder))
    try:
        return _started(model, options)
    except Exception as error:  # its errors have no base class of their own
        if _EXTENSIONS_DOMAIN not in str(error):
            raise
    options.register_custom_ops_library(_extensions_library())
    return _started(model, options)


def _started(model: bytes | Path, options: onnxruntime.SessionOptions) -> Run:
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, dict(inputs))


def _extensions_library() -> str:
    try:
        from onnxruntime_extensions import get_library_path
    except ImportError as error:
        raise UsageError("the model has text operators; install onnxport[text] to run it") from error
    return str(get_library_path())
