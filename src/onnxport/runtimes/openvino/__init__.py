"""OpenVINO, on a CPU."""

from onnxport.runtimes.guest import Guest
from onnxport.tensor.nodes import Model


class OpenVino(Guest):
    name, version, package = "openvino", "2026.5", "openvino"

    def adapt(self, model: Model) -> Model:
        from onnxport.runtimes.narrow_integers import require_narrow_integers

        require_narrow_integers(model, self.name)
        return model
