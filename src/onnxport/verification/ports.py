"""How the inputs and outputs of an edited model stand to the source's tensors.

The edits are redone here in numpy, so that a fault in one shows as a mismatch.
"""

from dataclasses import dataclass

import numpy as np

from onnxport.conversion import edits
from onnxport.conversion.options import EditOptions
from onnxport.graph.dtypes import Array
from onnxport.verification.sources import Source


@dataclass(frozen=True)
class Port:
    name: str  # in the ONNX model
    tensor: str  # in the source
    is_nchw: bool
    mean: Array | None = None
    std: Array | None = None

    def to_source(self, x: Array) -> Array:
        x = np.moveaxis(x, 1, -1) if self.is_nchw else x
        x = x if self.mean is None else x - self.mean
        return np.array(x if self.std is None else x / self.std, order="C")

    def from_source(self, x: Array) -> Array:
        x = x if self.std is None else x * self.std
        x = x if self.mean is None else x + self.mean
        return np.array(np.moveaxis(x, -1, 1) if self.is_nchw else x, order="C")


def find_ports(source: Source, chosen: EditOptions) -> tuple[list[Port], list[Port]]:
    """Those of the inputs that must be fed, and those of the outputs but for the variables'."""
    model, graph = source.model, source.stored.graph
    renamed = edits.renamed(model, chosen.rename)
    names = dict(zip(model.input_names, renamed.input_names, strict=True))
    nchw_inputs, nchw_outputs = edits.nchw_names(model, chosen.inputs_as_nchw, chosen.outputs_as_nchw)
    means, stds = edits.statistics(model, chosen.mean, chosen.std, source.reading.format.channels_first)
    inputs = [
        Port(names[name], tensor, name in nchw_inputs, means.get(name), stds.get(name))
        for tensor, name in source.input_names.items()
    ]
    outputs = [
        Port(new_name, tensor, name in nchw_outputs)
        for tensor, name, new_name in zip(
            graph.outputs, model.output_names, renamed.output_names, strict=False
        )
    ]
    return inputs, outputs
