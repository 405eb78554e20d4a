"""OpenCV's dnn module, on a CPU."""

from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm
from onnxport.tensor.nodes import Model


class OpenCv(Guest):
    name, version, package = "opencv", "5.1", "opencv-python-headless"
    integers = IntegerForm(activations=None)
    respelt = frozenset({"Loop"})

    def unknown_defaults(self, op: str) -> set[str]:
        return {"Resize": {"mode"}, "Split": {"axis"}}.get(op, set())

    def finish(self, model: Model) -> Model:
        from onnxport.runtimes.buffers import with_loops_apart, with_outputs_apart

        return with_outputs_apart(with_loops_apart(model))
