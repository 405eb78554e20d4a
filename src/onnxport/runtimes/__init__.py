"""The runtimes that a model is converted for. Each is a package of its gaps, faults and tuning."""

from onnxport.base.errors import UsageError
from onnxport.runtimes.onnxruntime import OnnxRuntime
from onnxport.runtimes.runtime import Runtime

# The one that is installed with onnxport. It runs scripts and loaded models, and is the default target.
HOST: Runtime = OnnxRuntime()
RUNTIMES: list[Runtime] = [HOST]


def named(target: str | None) -> Runtime:
    for runtime in RUNTIMES:
        if runtime.name == (target or HOST.name):
            return runtime
    raise UsageError(f"the targets are {', '.join(runtime.name for runtime in RUNTIMES)}, not {target!r}")
