"""The runtimes that a model is converted for. Each is a package of its gaps, faults and tuning."""

from pathlib import Path

from onnxport.base.errors import UsageError
from onnxport.runtimes.mnn import Mnn
from onnxport.runtimes.onnxruntime import OnnxRuntime, PlainOnnxRuntime, TunedOnnxRuntime
from onnxport.runtimes.onnxruntime_web import OnnxRuntimeWeb
from onnxport.runtimes.opencv import OpenCv
from onnxport.runtimes.openvino import OpenVino
from onnxport.runtimes.runtime import Runtime
from onnxport.runtimes.tensorrt import TensorRt
from onnxport.runtimes.tract import Tract

# The one that is installed with onnxport. It runs scripts and loaded models.
HOST: Runtime = OnnxRuntime()
DEFAULT: Runtime = PlainOnnxRuntime()
RUNTIMES: list[Runtime] = [
    TunedOnnxRuntime(),
    OnnxRuntimeWeb(),
    OpenVino(),
    OpenCv(),
    Tract(),
    Mnn(),
    TensorRt(),
]


def named(target: str | None, python: Path | None = None) -> Runtime:
    """`target` is NAME or NAME==VERSION. `python` is one that has the runtime, if this one does not."""
    name, has_version, version = (part.strip() for part in (target or "").partition("=="))
    runtime = next((x for x in RUNTIMES if x.name == name.lower()), None) if target else DEFAULT
    if runtime is None:
        raise UsageError(f"the targets are {', '.join(runtime.name for runtime in RUNTIMES)}, not {target!r}")
    runtime = runtime.at(version) if has_version else runtime
    return runtime if python is None else runtime.under(python)
