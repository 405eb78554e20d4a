"""tract, a runtime in Rust."""

from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm
from onnxport.tensor.nodes import Model


class Tract(Guest):
    name, version, package = "tract", "0.23", "tract"
    integers = IntegerForm(activations=None)
    respelt = frozenset({"RandomNormalLike", "RandomUniformLike"})

    def finish(self, model: Model) -> Model:
        from onnxport.runtimes.tract.spellings import as_tract_reads_it

        return as_tract_reads_it(model)
