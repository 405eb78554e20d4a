"""TensorRT. It needs a GPU, so its gaps are those that its parser publishes, and nothing here runs it."""

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import INT8
from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm


class TensorRt(Guest):
    name, version = "tensorrt", "10.1"
    integers = IntegerForm(INT8, requantizes=False)

    @property
    def installed_version(self) -> str:
        raise UsageError("onnxport cannot run TensorRT; verify the file without --target, in onnxruntime")
