"""`@script`"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from inspect import BoundArguments
from typing import Any, TypeAlias, overload

from onnxport.base.errors import UsageError
from onnxport.lowering import LOWEST_OPSET
from onnxport.scripting import eager, interpreter
from onnxport.scripting.function import Function
from onnxport.scripting.location import located
from onnxport.scripting.pinning import Opset
from onnxport.scripting.signature import Signature
from onnxport.scripting.syntax import Source


@dataclass(frozen=True)
class Settings:
    """What the decorator was given."""

    opset: Opset | None = None
    default_opset: Opset | None = None
    properties: Mapping[str, object] = field(default_factory=dict)
    onnx_arithmetic: bool = False
    metadata: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for opset in (self.opset, self.default_opset):
            if not isinstance(opset, Opset | None):
                raise UsageError(f"script takes a Python function or one of onnxport.opsets, not {opset!r}")
        for name in self.properties.keys() - _PROPERTIES:
            raise UsageError(f"script takes no {name!r}; a model's properties are {sorted(_PROPERTIES)}")


_PROPERTIES = {"doc_string", "domain", "ir_version", "model_version", "producer_name", "producer_version"}
_PLAIN = Settings()


class Script(Function):
    """A Python function of tensors."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        without: Iterable[str] = (),
        scope: Mapping[str, object] | None = None,
        settings: Settings = _PLAIN,
    ):
        """`scope` has the local names that annotations kept as text may use."""
        if not inspect.isfunction(function):
            raise UsageError(f"script takes a Python function, not {function!r}")
        functools.update_wrapper(self, function)
        python = inspect.signature(function, locals=scope, eval_str=True)
        super().__init__(Signature(name or function.__name__, python))
        self._function = function
        self._without = frozenset(without)
        self._settings = settings
        self._metadata = settings.metadata
        self._properties = settings.properties
        if settings.opset is not None and settings.opset.domain:
            self._domain = settings.opset.domain
        if settings.onnx_arithmetic and self._source is None:
            raise UsageError(f"the source of {self.__name__} is needed to read its `/` and `%` as ONNX's")

    @functools.cached_property
    def _source(self) -> Source | None:
        return Source.of(self._function, self._settings.onnx_arithmetic)

    def _default_opset(self) -> int | None:
        function = self._function
        used = [function.__globals__.get(name) for name in function.__code__.co_names]
        used += inspect.getclosurevars(function).nonlocals.values()
        return _newest_standard([self._settings.opset, self._settings.default_opset]) or _newest_standard(
            used
        )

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


def _newest_standard(values: Iterable[object]) -> int | None:
    opsets = [value for value in values if isinstance(value, Opset) and not value.domain]
    return max((max(opset.version, LOWEST_OPSET) for opset in opsets), default=None)


Decorator: TypeAlias = Callable[[Callable[..., Any]], Script]


def decorator(settings: Settings) -> Decorator:
    return lambda function: _as_script(function, settings, sys._getframe(1).f_locals)


def _as_script(function: Callable[..., Any], settings: Settings, scope: Mapping[str, object]) -> Script:
    return function if isinstance(function, Script) else Script(function, scope=scope, settings=settings)


@overload
def script(function: Callable[..., Any], /) -> Script: ...
@overload
def script(
    opset: Opset | None = None,
    default_opset: Opset | None = None,
    *,
    metadata: Mapping[str, str] | None = None,
    **properties: object,
) -> Decorator: ...
def script(
    opset: Any = None,
    default_opset: Opset | None = None,
    *,
    metadata: Mapping[str, str] | None = None,
    **properties: object,
) -> Script | Decorator:
    """Make a function of tensors one that runs on numpy arrays and exports to ONNX.

    A parameter annotated `float`, `int`, `bool`, `str` or a list of one is an attribute. Any other
    is a tensor.

    A standard `opset` is the default one of exports, and any other is the domain of the function.
    `default_opset` also makes `/` and `%` that opset's Div and Mod. `properties` are fields of the model.
    """
    if callable(opset):
        return _as_script(opset, _PLAIN, sys._getframe(1).f_locals)
    return decorator(Settings(opset, default_opset, properties, default_opset is not None, metadata or {}))
