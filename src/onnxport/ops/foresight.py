"""What the way that a tensor is made tells of its elements, before any run. It spares nodes that keep NaN."""

import math
from collections.abc import Iterator

import numpy as np

from onnxport.graph.dtypes import BOOL, is_float
from onnxport.graph.families import RESHAPING
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import is_all, producer, source_through

# Each element of their result is one of their first operand's.
PICKING = RESHAPING | frozenset("Expand Gather GatherElements GatherND Slice Split Tile Transpose".split())
_LONGEST_SEARCH = 64
_LARGEST_READ = 1 << 22  # elements of a constant


def is_never_negative(x: Tensor) -> bool:
    """It may still hold NaN."""
    x = source_through(x, *PICKING)
    if (clip := producer(x, "Clip")) and clip.input(1) is not None:
        return all(bound.known is not None and bound.known >= 0 for bound in clip.dependencies[1:])
    if larger := producer(x, "Max"):
        return any(is_all(operand, 0) for operand in larger.inputs)
    return producer(x, "Relu", "Sigmoid") is not None


def is_always_true(mask: Tensor) -> bool:
    """Libraries make a mask that hides nothing as `arange(length) >= 0`."""
    mask = source_through(mask, *PICKING)
    test = producer(mask, "GreaterOrEqual")
    if test is None:
        return mask.dtype == BOOL and mask.data is not None and bool(mask.numpy().all())
    counting = producer(source_through(test[0], *PICKING), "Range")
    return counting is not None and is_all(counting[0], 0) and is_all(counting[2], 1) and is_all(test[1], 0)


def is_free_of_nan(x: Tensor) -> bool:
    """Whether all its elements come from constants that hold none, as an embedding's do."""
    return all(map(_holds_no_nan, _sources(x)))


def may_hold_a_given_nan(x: Tensor) -> bool:
    """One that came with an input or a constant has a sign. That of a computed one is the processor's."""
    return any(source.node is None and not _holds_no_nan(source) for source in _sources(x))


def _holds_no_nan(x: Tensor) -> bool:
    if filling := producer(x, "ConstantOfShape"):
        return not np.isnan(filling.attrs.get("value", 0)).any()
    if not is_float(x.dtype):
        return True
    return x.data is not None and math.prod(x.data.shape) <= _LARGEST_READ and not np.isnan(x.numpy()).any()


def _sources(x: Tensor) -> Iterator[Tensor]:
    """The tensors from which any NaN of this one was copied, or negated."""
    pending, seen = [x], {x}
    while pending:
        value = pending.pop()
        node = producer(value, *PICKING, "Concat", "Neg", "Where")
        if node is None or len(seen) > _LONGEST_SEARCH:
            yield value
        else:
            pending += set(_copied_by(node)) - seen
            seen.update(pending)


def _copied_by(node: Node) -> list[Tensor]:
    if node.op == "Where":
        return [node[1]] if _tells_nan_in(node[0], node[2]) else [node[1], node[2]]
    return node.dependencies if node.op == "Concat" else [node[0]]


def _tells_nan_in(condition: Tensor, x: Tensor) -> bool:
    """As `isnan(x)`, or as `x != x`."""
    negation = producer(condition, "Not")
    test = producer(negation[0], "Equal") if negation else producer(condition, "IsNaN")
    return test is not None and all(operand is x for operand in test.inputs)
