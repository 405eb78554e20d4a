"""Values that no runtime's optimiser sees through. They keep it from a rewrite that it would get wrong."""

import math
from collections.abc import Sequence

from onnxport.graph.dtypes import BOOL, to_onnx
from onnxport.graph.schemas import schema_of
from onnxport.tensor import Tensor, builder, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply


def copy_of(x: Tensor) -> Tensor:
    """An Identity would be dropped."""
    return x | x if x.dtype == BOOL else op.Max(x, x)


def cast_to_itself(x: Tensor) -> Tensor:
    """Declared, since the builder would drop it."""
    attrs = {**schema_of("Cast").defaults, "to": to_onnx(x.dtype)}
    return builder.declare("Cast", [x], attrs, [x.type])[0]


def of_copies(*operands: Tensor | None, node: Node) -> Sequence[Tensor]:
    """The way round a fault in fusing a node with those before it."""
    return reapply(node, [x if x is None or x.is_constant else copy_of(x) for x in operands])


def as_a_difference(a: Tensor, b: Tensor) -> Tensor:
    """The way round a fault in fusing an Add."""
    return a - -b


def is_copy(node: Node, of: Tensor) -> bool:
    return node.op in ("Max", "Or") and all(x is of for x in node.inputs)


def unforeseen_zero(x: Tensor) -> Tensor:
    """A scalar that needs an element of this float, so that what it is added to is no longer a constant."""
    return (x.flatten()[:1] > math.inf).astype(x.dtype).sum()
