"""The table of PyTorch's rules, and what `around` does for each kind of operator."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.formats.pytorch.graphs import BLOCKS
from onnxport.formats.pytorch.spellings import ALIASES, CHECKS
from onnxport.graph.dtypes import BOOL, FLOAT32, DType, is_float
from onnxport.tensor import Operand, Tensor, constant
from onnxport.translation.registry import Function, RuleSet

# What ATen calls a Scalar: a number, or a tensor of no axes where only a run can tell it.
Scalar: TypeAlias = Tensor | float

RULES = RuleSet(
    "pytorch",
    resolved=frozenset([*CHECKS, *BLOCKS, *(f"aten.{name}" for name in ALIASES if "." not in name)]),
)
PROMOTED: set[str] = set()  # their operands are first cast to the type of their result
MOVING: set[str] = set()  # they only move the elements of their first operand
ALONG: set[str] = set()  # to them, a tensor with no axes has one of length 1
SHAPED: set[str] = set()  # their operand gives at most its shape
COMPLEX: set[str] = set()  # their rules take complex operands


def rule(names: str, *kinds: set[str], ignore: str = "") -> Callable[[Function], Function]:
    """Register a function as the rule for these of ATen's operators."""
    ops = [f"aten.{name}" for name in names.split()]
    for kind in kinds:
        kind.update(ops)
    return RULES.rule(*ops, ignore=ignore.split())


def same_as(table: Mapping[str, Callable[..., Any]], *kinds: set[str], ignore: str = "") -> None:
    """Register operators that are just a function of their operands."""
    for names, function in table.items():
        ops = [f"aten.{name}" for name in names.split()]
        for kind in kinds:
            kind.update(ops)
        RULES.same_as({" ".join(ops): function}, ignore=ignore.split())


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"it cannot be converted {what}")


def cast(value: Operand, dtype: DType) -> Tensor:
    """As in C, a number that the type cannot hold is truncated or wraps."""
    if isinstance(value, Tensor):
        return value.astype(dtype)
    with np.errstate(all="ignore"):
        return constant(np.asarray(value).astype(dtype))


def is_number(value: object, number: float) -> bool:
    """Whether an argument is known to be this number."""
    return not isinstance(value, Tensor) and value == number


def widened(dtype: DType) -> DType:
    """The type that PyTorch's kernels compute in."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize < FLOAT32.itemsize else dtype


def wide(x: Tensor) -> Tensor:
    """For totals, which half precision would round at every step, or overflow."""
    return x.astype(widened(x.dtype))


def promoted(operands: Iterable[Operand]) -> list[Tensor]:
    """In their common type. One with no axes yields to one that has any, and a number to both.

    But none yields to a lower kind: a float wins over an integer, and an integer over a boolean.
    """
    values = list(operands)
    claims = [_claim(x) for x in values]
    dtypes = {dtype for rank, dtype in claims if rank == max(rank for rank, _ in claims)}
    if len(dtypes) > 1 and all(is_float(dtype) and dtype.itemsize == 2 for dtype in dtypes):
        dtypes = {FLOAT32}
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes)
    return [cast(x, dtype) for x in values]


def _claim(x: Operand) -> tuple[tuple[int, int], DType]:
    if isinstance(x, Tensor):
        dtype, standing = x.dtype, 2 if x.rank else 1
    else:
        dtype, standing = FLOAT32 if isinstance(x, float) else np.asarray(x).dtype, 0
    return (2 if is_float(dtype) else int(dtype != BOOL), standing), dtype
