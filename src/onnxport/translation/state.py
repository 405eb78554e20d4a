"""Variables. One that a call assigns becomes an optional input `v` and an output `v.next`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from onnxport import tensor
from onnxport.base.contexts import holding
from onnxport.base.errors import InvalidModelError
from onnxport.tensor import Operand, Tensor

NEXT = ".next"


@dataclass
class Variables:
    values: dict[str, Any]
    mutable: Sequence[str] = ()  # those known to be assigned, which control flow must carry
    assigned: dict[str, None] = field(default_factory=dict)
    declared: dict[str, Any] = field(default_factory=dict)  # the initial values that rules gave


_current: ContextVar[Variables] = ContextVar("variables")


def using(variables: Variables) -> AbstractContextManager[Variables]:
    return holding(_current, variables)


def tentatively() -> AbstractContextManager[Variables]:
    """A context whose assignments are forgotten."""
    variables = _current.get()
    return using(Variables(dict(variables.values), variables.mutable))


def read(name: str, initial: Any = None) -> Any:
    """A variable's value at this point of the call. `initial` declares one that the reader did not."""
    variables = _current.get()
    values = variables.values
    if initial is not None and name not in values:
        values[name] = variables.declared[name] = initial
    if name not in values:
        raise InvalidModelError(f"variable {name!r} is read, but the model gives it no value")
    return values[name]


def assign(name: str, value: Any) -> None:
    variables = _current.get()
    # Keras on JAX assigns every variable back on each call, changed or not.
    if variables.values.get(name) is value and name not in variables.mutable:
        return
    variables.values[name] = value
    variables.assigned[name] = None


def _get_mutable() -> list[Tensor]:
    variables = _current.get()
    return [variables.values[name] for name in variables.mutable]


def _set_mutable(values: Sequence[Tensor]) -> list[Tensor]:
    """Store the variables that lead `values`, and give the rest."""
    variables = _current.get()
    variables.values.update(zip(variables.mutable, values, strict=False))
    return list(values[len(variables.mutable) :])


def cond(
    predicate: Operand, then: Callable[[], Sequence[Operand]], otherwise: Callable[[], Sequence[Operand]]
) -> list[Tensor]:
    """`tensor.cond` for branches that may assign variables."""
    before = _get_mutable()

    def run(branch: Callable[[], Sequence[Operand]]) -> list[Operand]:
        _set_mutable(before)
        results = branch()
        return [*_get_mutable(), *results]

    return _set_mutable(tensor.cond(predicate, lambda: run(then), lambda: run(otherwise)))


def loop(
    body: Callable[..., tensor.Step],
    initial: Sequence[Operand],
    *,
    trips: tensor.Size | None = None,
    proceed: Operand = True,
) -> list[Tensor]:
    """`tensor.loop` for a body that may assign variables."""

    def turn(index: Tensor, *carried: Tensor) -> tensor.Step:
        step = body(index, *_set_mutable(carried))
        return step._replace(carried=[*_get_mutable(), *step.carried])

    return _set_mutable(tensor.loop(turn, [*_get_mutable(), *initial], trips=trips, proceed=proceed))


def while_loop(
    condition: Callable[..., Operand], body: Callable[..., Sequence[Operand]], initial: Sequence[Operand]
) -> list[Tensor]:
    """`tensor.while_loop` for a condition and a body that may assign variables."""
    starts = [tensor.as_tensor(x) for x in initial]

    def turn(_: Tensor, *carried: Tensor) -> tensor.Step:
        results = list(map(tensor.as_tensor, body(*carried), starts))
        return tensor.Step(results, proceed=condition(*results))

    return loop(turn, starts, proceed=condition(*starts))
