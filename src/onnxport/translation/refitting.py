"""Reshapes that name the sizes which a model was saved with, when --shape gives it others.

The model is translated once with its own sizes, which shows the axes that each Reshape merges and splits.
Where that leaves one way to take the new sizes, the Reshape takes them:

    saved   [1, 7, 7, 12] -> [1, 147, 4]
    new     [N, H, W, 12] -> [N, H * W * 3, 4]
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from onnxport.base.diagnostics import Diagnostics, collecting, notify, warn
from onnxport.base.errors import ConversionError, InvalidModelError, UsageError
from onnxport.graph.dims import Dim, Dims, Symbol, matching_runs, product, quotient
from onnxport.graph.types import TensorType
from onnxport.tensor import Size, Tensor
from onnxport.translation.options import Shape
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import Around, SourceModel, SourceNode
from onnxport.translation.translate import translate

Rule: TypeAlias = Callable[[list[Any]], list[Any]]
_RESHAPE = re.compile(r"(?i)(.*\.)?reshape2?_?")  # as every format spells it


class _Change(NamedTuple):
    """What --shape did to the inputs' fixed sizes."""

    frees_a_one: bool  # a size of 1 leaves no trace in the axis that it is merged into
    is_of_batch_alone: bool


def refitted(saved: SourceModel, resized: SourceModel, rules: RuleSet) -> SourceModel:
    """`resized`, with Reshapes that follow its inputs' sizes."""
    pairs = [(saved.graph.types[name], resized.graph.types[name]) for name in saved.graph.inputs]
    changes = [
        (axis, old.dims[axis])
        for old, new in pairs
        if isinstance(old, TensorType) and isinstance(new, TensorType) and old.dims and new.dims
        for axis in _changed_axes(old.dims, new.dims)
    ]
    if not changes or not any(_RESHAPE.fullmatch(node.op) for node in saved.graph.walk()):
        return resized
    change = _Change(any(size == 1 for _, size in changes), all(axis == 0 for axis, _ in changes))
    reshapes = _saved_reshapes(saved, rules)

    def refit(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
        return _refit(operands, rule, *reshapes[node], change) if node in reshapes else rule(operands)

    return _with_innermost(resized, refit)


def _with_innermost(model: SourceModel, inner: Around) -> SourceModel:
    """The model with one more function around its rules, inside the format's own."""
    if (outer := model.around) is None:
        return replace(model, around=inner)
    return replace(model, around=lambda node, xs, rule: outer(node, xs, lambda ys: inner(node, ys, rule)))


def _saved_reshapes(model: SourceModel, rules: RuleSet) -> dict[SourceNode, tuple[Dims, Dims]]:
    """The dims before and after each."""
    found = {}

    def record(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
        results = rule(operands)
        ends = [x.dims for x in (*operands[:1], *results[:1]) if isinstance(x, Tensor) and x.dims]
        if _RESHAPE.fullmatch(node.op) and len(ends) == 2:
            found[node] = ends[0], ends[1]
        return results

    # Whatever fails here fails again, and is reported, with the new sizes.
    with collecting(Diagnostics(strict=False)), suppress(ConversionError):
        translate(_with_innermost(model, record), rules)
    return found


def _changed_axes(old: Dims, new: Dims) -> list[int]:
    return [axis for axis, (a, b) in enumerate(zip(old, new, strict=False)) if isinstance(a, int) and a != b]


def _refit(operands: list[Any], rule: Rule, before: Dims, after: Dims, change: _Change) -> list[Any]:
    x: Tensor = operands[0]
    if x.dims is None or x.rank != len(before) or not (changed := _changed_axes(before, x.dims)):
        return rule(operands)
    with suppress(InvalidModelError):
        results = rule(operands)
        if _still_holds(x.dims, results[0].ranked_dims, before[0] == 1 and 0 in changed):
            return results
    if (shape := _intended_shape(x, before, after, changed, change)) is not None:
        notify("the Reshapes that name the model's saved sizes now follow those of --shape")
        return [x.reshape(shape)]
    warn(
        f"it reshapes {list(before)} to {list(after)}, which holds only for the sizes that the model "
        f"was saved with; what it should make of {list(x.dims)} is not plain"
    )
    return rule(operands)


def _still_holds(before: Dims, after: Dims, has_new_batch: bool) -> bool:
    """Whether a Reshape works out its own sizes, by a -1 or from its operand's."""
    if has_new_batch and len(after) > 1 and after[0] == 1:
        return False
    given, taken = product(before), product(after)
    return given == taken or not _unknowns(taken) <= _unknowns(given)


def _unknowns(dim: Dim) -> set[str]:
    return set(dim.factors) if isinstance(dim, Symbol) else set()


def _intended_shape(
    x: Tensor, before: Dims, after: Dims, changed: Sequence[int], change: _Change
) -> list[Size] | None:
    runs, keeps_batch = matching_runs(before, after), before[0] == after[0] == 1
    if runs is None or any(before[axis] == 1 and not (axis == 0 and keeps_batch) for axis in changed):
        return None
    shape: list[Any] = list(after)
    if change.frees_a_one and before[0] != 1 and after.count(1) > before.count(1):
        # The batch was merged into another axis, and one of these 1s may bring it back.
        is_plain = change.is_of_batch_alone and after[0] == 1 and list(changed) == [0]
        return [-1, *shape[1:]] if is_plain and Symbol not in map(type, after) else None
    shape[0] = x.shape[0] if keeps_batch else shape[0]
    for old, new in runs:
        varying = [axis for axis in old if axis in changed or isinstance(before[axis], Symbol)]
        if not varying:
            continue
        leading, trailing = (
            product(before[old[0] : varying[0]]),
            product(before[varying[-1] + 1 : old[-1] + 1]),
        )
        free = _beyond(_beyond(new, after, leading)[::-1], after, trailing) or new
        others = product(after[axis] for axis in new if axis != free[0])
        if len(free) > 1 or isinstance(others, Symbol):
            return None
        shape[free[0]] = math.prod(x.shape[axis] for axis in old) // others
    return shape


def _beyond(axes: Sequence[int], dims: Dims, size: Dim) -> Sequence[int]:
    """The axes that are left once the first few have divided up `size`."""
    count = 0
    while count < len(axes) and quotient(size, product(dims[axis] for axis in axes[: count + 1])):
        count += 1
    return axes[count:]


def refuse_other_sizes(model: SourceModel, shapes: Mapping[str, Shape], advice: str) -> None:
    """A traced program has a fixed size written all through it, even as the divisor of a mean."""
    tensors = dict(zip(model.input_names or model.graph.inputs, model.graph.inputs, strict=True))
    for name, dims in shapes.items():
        type = model.graph.types.get(tensors.get(name, name))
        sizes = zip(type.dims, dims, strict=False) if isinstance(type, TensorType) and type.dims else ()
        if any(isinstance(old, int) and old != new for old, new in sizes):
            raise UsageError(f"{name!r} is {type}, and a program's fixed sizes cannot be changed; {advice}")
