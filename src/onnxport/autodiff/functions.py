"""`grad`"""

import inspect
from collections.abc import Callable, Sequence
from inspect import BoundArguments
from typing import Any

from onnxport.autodiff.reverse import gradients, is_differentiable, isolated
from onnxport.base.errors import UsageError
from onnxport.scripting import Function, script
from onnxport.scripting.signature import Signature
from onnxport.scripting.structure import leaves, mapped
from onnxport.scripting.tracing import as_result
from onnxport.tensor import Tensor, as_tensor, full_like


class Gradient(Function):
    def __init__(
        self, function: Function, wrt: int | str | Sequence[int | str], output: int, with_value: bool
    ):
        inner = function.signature
        python = inner.python.replace(return_annotation=inspect.Signature.empty)
        super().__init__(Signature(f"{inner.owner}_grad", python, inner.onnx_names))
        self._function = function
        self._wrt = mapped(self._parameter, wrt if isinstance(wrt, int | str) else tuple(wrt))
        self._output = output
        self._with_value = with_value

    def _parameter(self, key: int | str) -> str:
        inputs = self.signature.inputs
        for index, each in enumerate(inputs):
            if key in (index, each.name, self.signature.onnx_name(each)):
                return each.name
        names = list(map(self.signature.onnx_name, inputs))
        raise UsageError(f"{self._function.__name__} has no input {key!r}; its inputs are {names}")

    def build(self, call: BoundArguments) -> Any:
        chosen = {name: mapped(self._as_source, call.arguments[name]) for name in leaves(self._wrt)}

        def differentiated(*stand_ins: Tensor) -> list[Tensor]:
            arguments = {**call.arguments, **_filled(chosen, stand_ins)}
            results = leaves(self._function.build(self._function.signature.bind_named(arguments)))
            if not -len(results) <= self._output < len(results):
                raise UsageError(f"{self._function.__name__} has no output {self._output}")
            y = as_result(results[self._output])
            if not is_differentiable(y):
                raise UsageError(
                    f"the result of {self._function.__name__} is {y.type}, which has no gradient"
                )
            return [y, *gradients([y], [full_like(y, 1)], stand_ins)]

        value, *found = isolated(differentiated, leaves(chosen))
        result = mapped(_filled(chosen, found).get, self._wrt)
        return (value, result) if self._with_value else result

    def _as_source(self, value: Any) -> Tensor:
        x = None if value is None else as_tensor(value)
        if x is None or not is_differentiable(x):
            raise UsageError(f"a gradient is taken for a tensor of floats, not {x if x is None else x.type}")
        return x


def _filled(structure: Any, values: Sequence[Tensor]) -> Any:
    remaining = iter(values)
    return mapped(lambda _: next(remaining), structure)


def grad(
    function: Callable[..., Any],
    wrt: int | str | Sequence[int | str] = 0,
    *,
    output: int = 0,
    with_value: bool = False,
) -> Function:
    """A function of the same arguments that gives the gradient of the sum of one `output`.

    `wrt` is an input's position or name, or a list of them for a tuple of gradients. With
    `with_value` the result is `(output, gradient)`.
    """
    return Gradient(function if isinstance(function, Function) else script(function), wrt, output, with_value)
