"""TensorRT. It needs a GPU, so its gaps are those that its parser publishes, and nothing here runs it."""

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import INT8
from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm
from onnxport.tensor.nodes import Model


class TensorRt(Guest):
    name, version = "tensorrt", "10.1"
    integers = IntegerForm(INT8, requantizes=False)

    def adapt(self, model: Model) -> Model:
        from onnxport.runtimes.tensorrt.faults import is_not_symmetric
        from onnxport.runtimes.whole_floats import keep_activations_as_floats

        coding = (node for node in model.graph.walk() if node.op in ("DequantizeLinear", "QuantizeLinear"))
        return keep_activations_as_floats(model) if any(map(is_not_symmetric, coding)) else model

    @property
    def installed_version(self) -> str:
        raise UsageError("onnxport cannot run TensorRT; verify the file without --target, in onnxruntime")
