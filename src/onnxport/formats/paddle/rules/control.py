"""Branches and loops."""

from collections.abc import Sequence
from typing import Any

from onnxport.formats.paddle.spellings import RULES, rule
from onnxport.graph.types import SequenceType, TensorType
from onnxport.tensor import Step, Tensor, as_tensor, builder, cond, full, loop, op
from onnxport.translation.source import Body

# What `paddle.jit.to_static` puts in a variable that Python has not assigned on some path.
_UNDEFINED = 1.77113e27


def _is_unset(x: Tensor) -> bool:
    if isinstance(x.type, SequenceType):
        return x.type.empty
    known = x.known
    return known is not None and known.size == 1 and abs(known.item() / _UNDEFINED - 1) < 1e-6


def _stand_in(x: Tensor, other: Tensor) -> Tensor:
    """An unset value takes the type that the variable has on the other path, as ONNX needs."""
    if not _is_unset(x) or _is_unset(other):
        return x
    if isinstance(other.type, SequenceType):
        return op.SequenceEmpty(dtype=other.dtype)
    dims = [0] if other.dims is None else other.dims  # any rank will do where none is known
    return full([size if isinstance(size, int) else 0 for size in dims], 0, other.dtype)


@RULES.rule("pd_op.if", "conditional_block")
def branch(condition: Tensor, *, branches: Sequence[Body]) -> list[Tensor]:
    then, otherwise = branches
    firsts: list[Tensor] = []

    def first() -> list[Tensor]:
        firsts.extend(then())
        if not any(map(_is_unset, firsts)) or condition.is_constant:
            return firsts
        with builder.new_subgraph():  # only for the types; nothing reads these nodes
            seconds = otherwise()
        return list(map(_stand_in, firsts, seconds))

    return cond(
        condition, first, lambda: list(map(_stand_in, otherwise(), firsts)) if firsts else otherwise()
    )


@rule("select_input(Mask, X*)")
def select_input(mask: Tensor, *choices: Any) -> Tensor:
    """A legacy program has the choices in one list."""
    first, *others = choices[0] if isinstance(choices[0], list) else choices
    if not others:
        return as_tensor(first)
    return branch(mask == 0, branches=[lambda: [first], lambda: [select_input(mask - 1, *others)]])[0]


@RULES.rule("pd_op.while", "while")
def while_(condition: Tensor, initial: list[Tensor], *, body: Body, is_read: Sequence[bool]) -> list[Tensor]:
    # PIR starts a variable that only the loop assigns as a zero, whose type may be wrong.
    fillers = [x.is_constant and not is_used for x, is_used in zip(initial, is_read, strict=True)]
    if any(map(_is_unset, initial)) or any(fillers):
        with builder.new_subgraph():  # only for the types; nothing reads these nodes
            _, *after = body(*initial)
        initial = [
            x.astype(later.dtype) if is_filler and isinstance(later.type, TensorType) else x
            for x, later, is_filler in zip(map(_stand_in, initial, after), after, fillers, strict=True)
        ]

    def turn(_: Tensor, *carried: Tensor) -> Step:
        proceed, *results = body(*carried)
        return Step(results, proceed=proceed)

    return loop(turn, initial, proceed=condition)


@rule(
    "print(In)",
    ignore="first_n message summarize print_phase is_forward".split()
    + [f"print_tensor_{part}" for part in ("name", "type", "shape", "layout", "lod")],
)
def print_(x: Tensor) -> Tensor:
    return x
