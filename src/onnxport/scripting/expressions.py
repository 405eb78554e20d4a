"""The expressions that Python lets no class overload. `syntax` turns each into a call of these.

On plain values each does just what Python does.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import BOOL, FLOAT64, INT64, UNKNOWN, Array, DType, is_integer
from onnxport.scripting import merging
from onnxport.scripting.structure import leaves
from onnxport.tensor import Size, Tensor, as_tensor, constant, maximum, minimum, op
from onnxport.tensor.arithmetic import promote
from onnxport.tensor.core import Number
from onnxport.tensor.literals import is_weak, scalar_bool

Lazy = Callable[[], Any]


def is_dynamic(value: object) -> bool:
    """Whether only a run of the model can tell a value."""
    return isinstance(value, Tensor) and not value.is_constant


def truth(value: object) -> Any:
    return value.astype(BOOL) if isinstance(value, Tensor) else bool(value)


def predicate(test: Tensor) -> Tensor:
    if test.dims is not None and any(isinstance(dim, int) and dim != 1 for dim in test.dims):
        raise UnsupportedError(f"a condition is one value, not {test.type}; use any(), all() or op.Where")
    return scalar_bool(test)


def conditional(test: Any, then: Lazy, otherwise: Lazy) -> Any:
    if not is_dynamic(test):
        return then() if test else otherwise()
    first, second = merging.Arm.of(then), merging.Arm.of(otherwise)
    try:
        form = merging.widened(merging.Fixed(first.value), second.value)
    except merging.ConflictError as error:
        raise UnsupportedError(f"the expression is {error}") from error
    return merging.selected(predicate(test), form, first, second)


def _is_mask(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype == BOOL and value.dims != ()


def both(left: object, right: Lazy) -> Any:
    """A scalar decides whether `right` is computed at all. Masks are combined element by element."""
    return left & truth(right()) if _is_mask(left) else conditional(left, right, lambda: left)


def either(left: object, right: Lazy) -> Any:
    return left | truth(right()) if _is_mask(left) else conditional(left, lambda: left, right)


def negated(value: object) -> Any:
    if not isinstance(value, Tensor):
        return not value
    return Number.of(~truth(value)) if isinstance(value, Number) else ~truth(value)


def chained(left: object, *links: tuple[Callable[[Any, Any], Any], Lazy]) -> Any:
    """`a < b < c`, in which `b` is computed once."""
    (compare, operand), *rest = links
    right = operand()
    return both(compare(left, right), lambda: chained(right, *rest)) if rest else compare(left, right)


def onnx_arithmetic(name: str, a: Any, b: Any) -> Any:
    """`/` and `%` as ONNX's Div and Mod: integers truncate, and a float remainder has the sign of `a`."""
    if not any(isinstance(x, Tensor) and not is_weak(x) for x in (a, b)):
        return getattr(operator, name)(a, b)
    a, b = promote(a, b)
    return op.Div(a, b) if name == "truediv" else op.Mod(a, b, fmod=not is_integer(a.dtype))


def augmented(name: str, target: object, value: object) -> Any:
    """`target += value`. An array is replaced, as a tensor is, since the graph may hold it."""
    return getattr(operator, f"__{name}__" if isinstance(target, np.ndarray) else f"__i{name}__")(
        target, value
    )


def unpacked(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """What `a, b = function(...)` calls. An operator that can give several is asked for that many."""
    return (
        functools.partial(function, outputs=count) if getattr(function, "most_outputs", 1) > 1 else function
    )


@dataclass(frozen=True)
class _Table:
    array: Array

    def __getitem__(self, index: Any) -> Any:
        bounds = [(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in leaves(index)]
        has_tensor = any(isinstance(leaf, Tensor) for leaf in leaves(bounds))
        return (constant(self.array) if has_tensor else self.array)[index]


def indexable(value: object) -> Any:
    """Lets a tensor index a numpy array."""
    return _Table(value) if isinstance(value, np.ndarray) else value


def attribute(owner: object, name: str) -> Any:
    """`shape` and `size`, whose sizes act as Python's integers whether or not they are fixed."""
    value = getattr(owner, name)
    if not isinstance(owner, Tensor):
        return value
    return tuple(map(_as_number, value)) if isinstance(value, tuple) else _as_number(value)


def _as_number(value: object) -> Any:
    if not isinstance(value, Tensor) or value.dims != ():
        return value
    return value.item() if value.is_constant else Number.of(value)


@dataclass(frozen=True)
class Span:
    """A `range` that becomes a Loop."""

    start: Size
    stop: Size
    step: Size

    @property
    def length(self) -> Size:
        if isinstance(self.step, int) and self.step == 1:
            return maximum(self.stop - self.start, 0)
        return maximum(-((self.start - self.stop) // self.step), 0)

    def at(self, turn: Tensor) -> Any:
        return Number.of(turn) * self.step + self.start

    def __iter__(self) -> Any:
        raise UnsupportedError("a range whose length only a run can tell must be that of a `for` statement")


def _range(*bounds: Any) -> Span:
    for bound in bounds:
        if isinstance(bound, Tensor) and not (is_integer(bound.dtype) or bound.dtype == UNKNOWN):
            raise UnsupportedError(f"range takes integers, not {bound.type}")
    sizes = [_scalar(INT64, bound) if is_dynamic(bound) else operator.index(bound) for bound in bounds]
    start, stop, *step = [0, *sizes] if len(sizes) == 1 else sizes
    return Span(start, stop, *(step or [1]))


def _scalar(dtype: DType, x: Tensor) -> Any:
    return _as_number(as_tensor(x).astype(dtype).reshape(()))


def _extreme(of_two: Callable[[Any, Any], Any], *values: Any) -> Any:
    if len(values) == 1:
        return values[0].max(0) if of_two is maximum else values[0].min(0)
    result = functools.reduce(of_two, values)
    return _as_number(result) if all(map(is_weak, values)) else result


_BUILTINS: dict[Any, Callable[..., Any]] = {
    range: _range,
    len: lambda x: _as_number(x.shape[0]),
    int: functools.partial(_scalar, INT64),
    float: functools.partial(_scalar, FLOAT64),
    bool: functools.partial(_scalar, BOOL),
    min: functools.partial(_extreme, minimum),
    max: functools.partial(_extreme, maximum),
}
BUILTIN_NAMES = frozenset(function.__name__ for function in _BUILTINS)


def builtin(function: Callable[..., Any], *arguments: object) -> Any:
    is_replaced = any(map(is_dynamic, arguments)) and any(function is known for known in _BUILTINS)
    return (_BUILTINS[function] if is_replaced else function)(*arguments)
