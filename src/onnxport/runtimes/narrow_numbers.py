"""What a runtime gets wrong if it holds numbers in fewer than 64 bits."""

from collections.abc import Set

import numpy as np

from onnxport.base.diagnostics import notify, warn
from onnxport.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64
from onnxport.graph.families import RESHAPING
from onnxport.graph.tiles import tiles
from onnxport.lowering.traits import follows_from_sizes
from onnxport.runtimes.runtime import Adaptation
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import producer

_WIDE = (INT64, UINT32, UINT64)
_UNBOUNDED = np.iinfo(INT64).max
_MOVING = RESHAPING | frozenset("Concat Expand Gather Pad Slice Split Tile Transpose Where".split())
# Ids, masks and lengths go through sums and comparisons. What goes through these is a number of any size.
_COMPUTING = frozenset("BitShift BitwiseXor Div MatMul Mod Mul Pow ReduceProd Sign".split())


def _in_float32(model: Model) -> Model:
    def narrowed(node: Node, inputs: Inputs) -> list[Tensor] | None:
        if not _computes_in_float64(node):
            return None
        warn(f"{node.origin or node.op}: the target has no float64, so this is only approximated in float32")
        operands = [x.astype(FLOAT32) if x is not None and x.dtype == FLOAT64 else x for x in inputs]
        return [new.astype(old.dtype) for new, old in zip(reapply(node, operands), node.outputs, strict=True)]

    return rebuild(model, narrowed) if any(map(_computes_in_float64, model.graph.walk())) else model


def _computes_in_float64(node: Node) -> bool:
    is_arithmetic = node.domain is None and not node.subgraphs and node.op not in ("Cast", "Shape", "Size")
    return is_arithmetic and any(x.dims is not None and x.dtype == FLOAT64 for x in node.dependencies)


NARROW_FLOATS = Adaptation(_in_float32, "has no float64")


def require_narrow_integers(model: Model, runtime: str) -> None:
    limit = f"{runtime} holds integers in 32 bits"
    for node in model.graph.walk():
        if node.op != "Slice" and any(map(_is_too_large, node.dependencies)):
            warn(f"{node.origin or node.op}: {limit}, and a constant here needs more")
    for name, x in zip(model.input_names, model.graph.inputs, strict=True):
        if x.dtype in _WIDE and (user := _reached(x, model.graph, _COMPUTING)):
            warn(f"{user.origin or user.op}: {limit}, so its arithmetic on input {name!r} may overflow")
        elif x.dtype == INT32 and (user := _reached(x, model.graph, {"Div", "Mod"})):
            warn(f"{user.origin or user.op}: {runtime} divides input {name!r} as floats, which have 24 bits")
        elif x.dtype in _WIDE:
            notify(f"{limit}, so the values of input {name!r} must fit in those")


def may_sum_large_integers(node: Node) -> bool:
    """The fault of a runtime that has int64, but sums it as floats. Sizes and counts are small."""
    return node[0].dtype == INT64 and not (producer(node[0], "Cast") or follows_from_sizes(node[0]))


def _is_too_large(x: Tensor) -> bool:
    if x.data is None or x.dtype not in _WIDE:
        return False
    # The largest of all stands for no bound, as in a slice, and still does once it is clamped.
    bounded = (tile[(tile > -_UNBOUNDED) & (tile != _UNBOUNDED)] for tile in tiles(x.data))
    return any((tile.astype(INT32) != tile).any() for tile in bounded)


def _reached(start: Tensor, graph: Graph, ops: Set[str]) -> Node | None:
    """The first of these operators that gets the very numbers of an input, or their sums."""
    pending, seen = [start], {start}
    while pending:
        x = pending.pop()
        for node in filter(None, graph.users[x]):
            if node.op in ops and not _only_masks(node, x):
                return node
            is_passed_on = node.op in _MOVING and (node.op in ("Concat", "Where") or node[0] is x)
            is_widened = node.op == "Cast" and node.output.dtype in _WIDE
            if is_passed_on or is_widened or node.op in ("Abs", "Add", "Max", "Min", "Mul", "Neg", "Sub"):
                pending += set(node.outputs) - seen
                seen.update(node.outputs)
    return None


def _only_masks(node: Node, x: Tensor) -> bool:
    """Whether a product's other operand is made of truths."""
    others = [y.node for y in node.dependencies if y is not x]
    are_truths = (cast is not None and cast.op == "Cast" and cast[0].dtype.kind == "b" for cast in others)
    return node.op == "Mul" and bool(others) and all(are_truths)
