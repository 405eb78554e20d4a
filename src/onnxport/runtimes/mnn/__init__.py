"""MNN on a CPU, by way of its own converter."""

from onnxport.graph.dtypes import FLOAT32, INT32, INT64
from onnxport.graph.families import REDUCTIONS
from onnxport.graph.window import POOLS
from onnxport.runtimes.disguises import copy_of
from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model


class Mnn(Guest):
    name, version, package = "mnn", "3.6", "MNN"
    integers = IntegerForm(activations=None)
    has_int64 = False

    def unknown_defaults(self, op: str) -> set[str]:
        needs = {
            "keepdims": REDUCTIONS,
            "strides": POOLS,
            "mode": {"Resize"},
            "epsilon": {"BatchNormalization"},
        }
        return {name for name, ops in needs.items() if op in ops}

    def finish(self, model: Model) -> Model:
        """Its converter moves and fuses nodes, even where the value between them is an output."""
        from onnxport.runtimes.buffers import with_outputs_apart

        return with_outputs_apart(model, copy=_copy)


def _copy(y: Tensor) -> Tensor:
    """Of the types that it computes with."""
    return copy_of(y) if y.dtype in (FLOAT32, INT32, INT64) else y
