"""`@script`"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from inspect import BoundArguments
from typing import Any, overload

from onnxport.base.errors import UsageError
from onnxport.lowering import LOWEST_OPSET
from onnxport.scripting import eager, interpreter
from onnxport.scripting.function import Function
from onnxport.scripting.location import located
from onnxport.scripting.pinning import Opset
from onnxport.scripting.signature import Signature
from onnxport.scripting.syntax import Source


class Script(Function):
    """A Python function of tensors."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        without: Iterable[str] = (),
        scope: Mapping[str, Any] | None = None,
    ):
        """`scope` has the local names that annotations kept as text may use."""
        if not inspect.isfunction(function):
            raise UsageError(f"script takes a Python function, not {function!r}")
        functools.update_wrapper(self, function)
        python = inspect.signature(function, locals=scope, eval_str=True)
        super().__init__(Signature(name or function.__name__, python))
        self._function = function
        self._without = frozenset(without)

    @functools.cached_property
    def _source(self) -> Source | None:
        return Source.of(self._function)

    def _default_opset(self) -> int | None:
        function = self._function
        used = [function.__globals__.get(name) for name in function.__code__.co_names]
        used += inspect.getclosurevars(function).nonlocals.values()
        versions = [max(value.version, LOWEST_OPSET) for value in used if isinstance(value, Opset)]
        return max(versions, default=None)

    def build(self, call: BoundArguments) -> Any:
        if self._source is None:
            return self._call(self._function, call)
        return self.signature.checked_results(call, interpreter.trace(self._source, call.arguments))

    def _run(self, call: BoundArguments) -> Any:
        with eager.running():
            return self._call(self._function if self._source is None else self._source.runnable, call)

    def _call(self, function: Callable[..., Any], call: BoundArguments) -> Any:
        code = self._function.__code__
        with located(code, code.co_firstlineno):
            results = function(*call.args, **call.kwargs)
        return self.signature.checked_results(call, results)


@overload
def script(function: Callable[..., Any], /) -> Script: ...
@overload
def script() -> Callable[[Callable[..., Any]], Script]: ...
def script(function: Callable[..., Any] | None = None, /) -> Any:
    """Make a function of tensors one that runs on numpy arrays and exports to ONNX.

    A parameter annotated `float`, `int`, `bool`, `str` or a list of one is an attribute. Any other
    is a tensor.
    """
    if function is None:
        return script
    return function if isinstance(function, Script) else Script(function, scope=sys._getframe(1).f_locals)
