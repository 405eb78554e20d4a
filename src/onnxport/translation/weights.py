"""Translating a model so that its weights are inputs, which training needs."""

from dataclasses import dataclass, field

from onnxport.graph.dtypes import is_float
from onnxport.tensor import Tensor, parameter


@dataclass
class Weights:
    """Gives an input in place of each weight that a translation reads, but for those in `kept`."""

    kept: set[str] = field(default_factory=set)
    inputs: dict[str, Tensor] = field(default_factory=dict)
    values: dict[str, Tensor] = field(default_factory=dict)

    def input_for(self, name: str, value: object, *, is_variable: bool = False) -> object:
        """A lone number is a setting, such as an epsilon, unless the model calls it a variable."""
        if not isinstance(value, Tensor) or not value.is_constant or not is_float(value.dtype):
            return value
        if name in self.kept or (value.dims == () and not is_variable):
            return value
        if name not in self.inputs:
            self.inputs[name], self.values[name] = parameter(value.type, name), value
        return self.inputs[name]
