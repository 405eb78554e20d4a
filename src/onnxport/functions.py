"""ONNX's activations as script functions over primitives. They are the decompositions that lowering uses."""

from collections.abc import Callable
from typing import Any

from onnxport.lowering.decompositions import activations
from onnxport.scripting import Script

__all__ = [
    "Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "PRelu", "Relu", "Selu",
    "Shrink", "Softplus", "Softsign", "Swish", "ThresholdedRelu",
]  # fmt: skip


def _over_primitives(name: str, decomposition: Callable[..., Any]) -> Script:
    return Script(decomposition, name, without=__all__)


Celu = _over_primitives("Celu", activations.celu)
Clip = _over_primitives("Clip", activations.clip)
Elu = _over_primitives("Elu", activations.elu)
Gelu = _over_primitives("Gelu", activations.gelu)
HardSigmoid = _over_primitives("HardSigmoid", activations.hard_sigmoid)
HardSwish = _over_primitives("HardSwish", activations.hard_swish)
LeakyRelu = _over_primitives("LeakyRelu", activations.leaky_relu)
Mish = _over_primitives("Mish", activations.mish)
PRelu = _over_primitives("PRelu", activations.prelu)
Relu = _over_primitives("Relu", activations.relu)
Selu = _over_primitives("Selu", activations.selu)
Shrink = _over_primitives("Shrink", activations.shrink)
Softplus = _over_primitives("Softplus", activations.softplus)
Softsign = _over_primitives("Softsign", activations.softsign)
Swish = _over_primitives("Swish", activations.swish)
ThresholdedRelu = _over_primitives("ThresholdedRelu", activations.thresholded_relu)
