"""Takes values through branches and loops, which carry only tensors.

A value is a tensor, is made of several, or is a handle, which is only a name and so must not vary.
"""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from onnxport.base.errors import UnsupportedError
from onnxport.tensor import Tensor


@runtime_checkable
class Composite(Protocol):
    def parts(self) -> Sequence[Tensor]: ...

    def with_parts(self, first: Tensor, second: Tensor, /) -> Any: ...


def flattened(values: Sequence[Any]) -> list[Tensor]:
    tensors: list[Tensor] = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, Composite):
            tensors += value.parts()
    return tensors


def rebuilt(models: Sequence[Any], tensors: Sequence[Tensor]) -> list[Any]:
    """Values like `models`, made of these tensors."""
    remaining = iter(tensors)

    def rebuild(model: Any) -> Any:
        if isinstance(model, Tensor):  # first, since asking for a protocol is slow
            return next(remaining)
        return model.with_parts(next(remaining), next(remaining)) if isinstance(model, Composite) else model

    return list(map(rebuild, models))


def refuse_different_handles(firsts: Sequence[Any], seconds: Sequence[Any]) -> None:
    for a, b in zip(firsts, seconds, strict=True):
        if type(a) is not type(b) or not (isinstance(a, Tensor | Composite) or a == b):
            raise UnsupportedError(f"which {type(a).__name__} a value is cannot be left to the run")
