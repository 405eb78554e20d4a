"""OpenCV's dnn module, on a CPU."""

from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm
from onnxport.tensor.nodes import Model


class OpenCv(Guest):
    name, version, package = "opencv", "5.1", "opencv-python-headless"
    integers = IntegerForm(activations=None)
    respelt = frozenset({"Loop"})

    def unknown_defaults(self, op: str) -> set[str]:
        return {"mode"} if op == "Resize" else set()

    def adapt(self, model: Model) -> Model:
        """Its own fusing of quantized nodes can leave a graph that it cannot run."""
        from onnxport.runtimes.whole_floats import keep_activations_as_floats

        return keep_activations_as_floats(model)

    def finish(self, model: Model) -> Model:
        from onnxport.runtimes.opencv.buffers import with_buffers_apart

        return with_buffers_apart(model)
