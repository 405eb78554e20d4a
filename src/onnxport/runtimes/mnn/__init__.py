"""MNN on a CPU, by way of its own converter."""

from onnxport.graph.families import REDUCTIONS
from onnxport.graph.window import POOLS
from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm


class Mnn(Guest):
    name, version, package = "mnn", "3.6", "MNN"
    integers = IntegerForm(activations=None)

    def unknown_defaults(self, op: str) -> set[str]:
        needs = {
            "keepdims": REDUCTIONS,
            "strides": POOLS,
            "mode": {"Resize"},
            "epsilon": {"BatchNormalization"},
        }
        return {name for name, ops in needs.items() if op in ops}
