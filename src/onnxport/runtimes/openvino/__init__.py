"""OpenVINO, on a CPU."""

from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm, is_chosen
from onnxport.tensor.nodes import Model


class OpenVino(Guest):
    name, version, package = "openvino", "2026.5", "openvino"
    integers = IntegerForm(adds_pairs=True)

    def adapt(self, model: Model) -> Model:
        from onnxport.runtimes.narrow_integers import require_narrow_integers
        from onnxport.runtimes.openvino.recurrence import with_inputs_apart
        from onnxport.runtimes.whole_floats import keep_activations_as_floats

        require_narrow_integers(model, self.name)
        model = with_inputs_apart(model)
        # Without VNNI its integer kernels saturate, but for weights that were rounded to spare them that.
        return model if any(map(is_chosen, model.graph.walk())) else keep_activations_as_floats(model)
