"""Translating a model so that its weights are inputs, which training needs."""

from dataclasses import dataclass, field

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import Array, is_float
from onnxport.graph.nodes import Label
from onnxport.tensor import Tensor


class NeededAsConstantError(UnsupportedError):
    """A rule asked for the value of a weight."""

    def __init__(self, name: str):
        super().__init__(f"the weight {name!r} must be a constant")
        self.name = name


class _Input(Tensor):
    __slots__ = ()

    def numpy(self) -> Array:
        assert self.label is not None
        raise NeededAsConstantError(self.label.name)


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
            self.inputs[name], self.values[name] = _Input(value.type), value
            self.inputs[name].label = Label(name)
        return self.inputs[name]
