"""Gradients that are their forward rule, differentiated.

A layout gives the role of each operand of the gradient's operator, since Paddle keeps no one order:

    derive("c x x g", "where")

`x` is a forward operand that gets a gradient, and `c` one that gets none, as are any past the layout's end.
`g` is the gradient of a forward result, and `_` is not needed.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnxport.base.diagnostics import warn
from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.spellings import PIR, RULES, rule
from onnxport.graph.dtypes import is_float
from onnxport.tensor import Tensor


def derive(layout: str, names: str, *, suffix: str = "_grad", of: str = "") -> None:
    """Register `name + suffix` as the gradient of the operator `name + of`."""

    def register(name: str) -> None:
        @rule(name + suffix)
        def gradient(*operands: Any, release: Release, **attrs: Any) -> tuple[Any, ...]:
            roles = (layout.split() + ["c"] * len(operands))[: len(operands)]
            given = [(role, x) for role, x in zip(roles, operands, strict=True) if role in "xc"]
            seeds = [x for role, x in zip(roles, operands, strict=True) if role == "g"]
            forward = forward_rule(name + of, attrs | {"release": release})

            def results(*varied: Any) -> Any:
                remaining = iter(varied)
                return forward(*(next(remaining) if role == "x" else x for role, x in given))

            return pulled_back(results, [x for role, x in given if role == "x"], seeds)

    for name in names.split():
        register(name)


def forward_rule(name: str, attrs: Mapping[str, Any]) -> Callable[..., Any]:
    """An operator with these attributes, as a function of its operands."""
    forward = RULES.rules[PIR + name]
    for attribute in sorted(attrs.keys() - RULES.harmless - {"release", "reduce_all"}):
        if not forward.heeds(attribute):
            warn(f"the attribute {attribute!r} of {name}'s gradient is not understood, and was ignored")
    return lambda *operands: forward(operands, attrs, {})


def pulled_back(
    function: Callable[..., Any], operands: Sequence[Any], seeds: Sequence[Any]
) -> tuple[Any, ...]:
    """The gradients of a function's operands. Any operand, result or seed may be a list, or absent."""
    from onnxport.autodiff.reverse import pullback  # few programs need it, and it is slow to import

    def placed(values: Sequence[Tensor], other: Callable[[Any], Any]) -> list[Any]:
        remaining = iter(values)

        def place(x: Any) -> Any:
            return list(map(place, x)) if type(x) is list else next(remaining) if _varies(x) else other(x)

        return list(map(place, operands))

    def results(*values: Tensor) -> list[Tensor]:
        given = function(*placed(values, lambda x: x))
        return _flat(given[: len(seeds)] if type(given) is tuple else [given])

    found = pullback(results, list(filter(_varies, _flat(operands))), _flat(seeds))
    return tuple(placed(found, lambda _: None))


def _flat(values: Sequence[Any]) -> list[Any]:
    return [x for value in values for x in (value if type(value) is list else [value])]


def _varies(x: object) -> bool:
    return isinstance(x, Tensor) and is_float(x.dtype)


def masked(g: Tensor, mask: Tensor) -> Tensor:
    """Paddle chooses by multiplying, so an infinity that is not chosen still makes NaN."""
    return g * mask.astype(g.dtype)


def summed_to(g: Tensor, x: Tensor) -> Tensor:
    """The gradient of an operand, from that of its broadcast copies."""
    from onnxport.autodiff.table import unbroadcast

    return unbroadcast(g, x, g)
