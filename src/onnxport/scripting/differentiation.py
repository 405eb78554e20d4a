"""`grad`"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import BoundArguments
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from onnxport.autodiff.reverse import gradients, is_differentiable, isolated
from onnxport.base.errors import UsageError
from onnxport.scripting import Function, script
from onnxport.scripting.parameters import Parameters, standing_in
from onnxport.scripting.sessions import Recent, Runner
from onnxport.scripting.signature import Signature
from onnxport.scripting.structure import leaves, mapped
from onnxport.scripting.tracing import as_result
from onnxport.tensor import Tensor, as_tensor, full_like

Source: TypeAlias = int | str | Parameters

# So that `grad(f)(x)` in a loop compiles once, though `f` is made a script function each time.
_SESSIONS: WeakKeyDictionary[Callable[..., Any], Recent[tuple[Any, Runner]]] = WeakKeyDictionary()


class Gradient(Function):
    def __init__(self, function: Function, wrt: Source | Sequence[Source], output: int, with_value: bool):
        inner = function.signature
        python = inner.python.replace(return_annotation=inspect.Signature.empty)
        super().__init__(Signature(f"{inner.owner}_grad", python, inner.onnx_names))
        self._function = function
        self._wrt = mapped(self._parameter, wrt if isinstance(wrt, Source) else tuple(wrt))
        self._output = output
        self._with_value = with_value
        self._names = [key for key in leaves(self._wrt) if isinstance(key, str)]
        groups = [key for key in leaves(self._wrt) if isinstance(key, Parameters)]
        self._cells = list(dict.fromkeys(cell for group in groups for cell in group.cells.values()))
        for cell in self._cells:
            cell.varies = True
        self.sessions = function.sessions

    def _parameter(self, key: Source) -> str | Parameters:
        if isinstance(key, Parameters):
            if not key:
                raise UsageError("there are no parameters to differentiate by")
            return key
        inputs = self.signature.inputs
        for index, each in enumerate(inputs):
            if key in (index, each.name, self.signature.onnx_name(each)):
                return each.name
        names = list(map(self.signature.onnx_name, inputs))
        raise UsageError(f"{self._function.__name__} has no input {key!r}; its inputs are {names}")

    def outline(self, call: BoundArguments) -> Any:
        """The graph of the function decides that of its gradient."""
        asked = mapped(lambda key: key if isinstance(key, str) else list(key), self._wrt)
        sources = [
            cell.tensor()
            for key in leaves(self._wrt)
            if isinstance(key, Parameters)
            for cell in key.cells.values()
        ]
        return (
            self._function.outline(self._inner_call(call.arguments)),
            sources,
            repr((asked, self._output, self._with_value)),
        )

    def _inner_call(self, arguments: Mapping[str, object]) -> BoundArguments:
        return self._function.signature.bind_named(arguments)

    def build(self, call: BoundArguments) -> Any:
        chosen = {name: mapped(self._as_source, call.arguments[name]) for name in self._names}
        count = len(leaves(chosen))

        def differentiated(*stand_ins: Tensor) -> list[Tensor]:
            with standing_in(dict(zip(self._cells, stand_ins[count:], strict=True))):
                inner = self._inner_call({**call.arguments, **_filled(chosen, stand_ins)})
                results = leaves(self._function.build(inner))
            if not -len(results) <= self._output < len(results):
                raise UsageError(f"{self._function.__name__} has no output {self._output}")
            y = as_result(results[self._output])
            if not is_differentiable(y):
                raise UsageError(
                    f"the result of {self._function.__name__} is {y.type}, which has no gradient"
                )
            return [y, *gradients([y], [full_like(y, 1)], stand_ins)]

        weights = [self._as_source(cell.tensor()) for cell in self._cells]
        value, *found = isolated(differentiated, [*leaves(chosen), *weights])
        by_name, by_cell = _filled(chosen, found), dict(zip(self._cells, found[count:], strict=True))

        def answer(key: str | Parameters) -> Any:
            return (
                by_name[key] if isinstance(key, str) else {name: by_cell[x] for name, x in key.cells.items()}
            )

        result = mapped(answer, self._wrt)
        return (value, result) if self._with_value else result

    def _as_source(self, value: Any) -> Tensor:
        x = None if value is None else as_tensor(value)
        if x is None or not is_differentiable(x):
            raise UsageError(f"a gradient is taken for a tensor of floats, not {x if x is None else x.type}")
        return x


def _filled(structure: object, values: Sequence[Tensor]) -> Any:
    remaining = iter(values)
    return mapped(lambda _: next(remaining), structure)


def grad(
    function: Callable[..., Any],
    wrt: Source | Sequence[Source] = 0,
    *,
    output: int = 0,
    with_value: bool = False,
) -> Function:
    """A function of the same arguments that gives the gradient of the sum of one `output`.

    `wrt` is an input's position or name, or `Parameters` for a dict of gradients, or a list of those for
    a tuple. With `with_value` the result is `(output, gradient)`.
    """
    if not isinstance(function, Function):
        plain, function = function, script(function)
        function.sessions = _SESSIONS.setdefault(plain, function.sessions)
    return Gradient(function, wrt, output, with_value)
