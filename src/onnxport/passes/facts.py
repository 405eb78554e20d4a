"""What rewrites need to know of a whole graph. Each fact is worked out when it is first asked for."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from onnxport.graph.dtypes import FLOAT64, is_float
from onnxport.graph.families import RESHAPING
from onnxport.graph.weights import reader
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.simplify import producer

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_SCALING = ("Add", "Sub", "Mul", "Div", "BatchNormalization")

# The last bit of an operand can change their result altogether. So can it for a Cast to an integer.
_STEPS = frozenset(
    """ArgMax ArgMin BitCast Ceil DynamicQuantizeLinear Equal Floor Greater GreaterOrEqual GridSample Hardmax
    Less LessOrEqual Mod NonMaxSuppression NonZero OneHot QuantizeLinear Range Round Shrink Sign
    ThresholdedRelu TopK Unique""".split()
)
# At the edge of their domain, the last bit or the sign of a zero decides between a number, an infinity
# and NaN. So it does for a divisor, and for the base of some powers.
_POLES = frozenset("Acos Acosh Asin Atanh Log Log1p Reciprocal Sqrt".split())
# Through these, an operand can put a result right on such an edge.
_REACHING_POLES = RESHAPING | frozenset(
    "Abs Add Cast Clip Concat Div Expand Gather Max Min Mul Neg Relu Slice Split Sub Transpose Where".split()
)
_SHORT_BITS = 8  # a weight with no more significant bits may well give exact products and sums
_SAMPLE = 16  # along each axis
_LONGEST_SCALING = 8


class Facts:
    __slots__ = ("__dict__", "graph")

    def __init__(self, graph: Graph):
        self.graph = graph
        # What is found stays with the graph, which a pass that changes nothing hands on as it is.
        self.__dict__ = vars(graph).setdefault("facts", {})

    def has_one_reader(self, value: Tensor) -> bool:
        return len(self.graph.users[value]) == 1

    @cached_property
    def pinned(self) -> set[Tensor]:
        """The floats whose last bits a rewrite must not change, because they reach a step or a pole."""
        if self.graph.operators.isdisjoint(_STEPS | _POLES | {"Cast", "Div", "Pow"}):
            return set()
        nodes = list(self.graph.walk())
        # A loop's body takes its inputs from the loop, as a node's outputs do from the node.
        owners = {x: node for node in nodes for body in node.subgraphs for x in body.inputs}
        stepped = (x for node in nodes if _is_step(node) for x in node.dependencies)
        at_poles = (x for node in nodes if (x := _operand_at_pole(node)) is not None)
        return _sources(stepped, owners, lambda _: True) | _sources(
            at_poles, owners, lambda node: node.op in _REACHING_POLES
        )


def has_learnt_weights(product: Node) -> bool:
    """Whether a product's weights have so many digits that its sums are rounded, in whatever order."""
    decoding = producer(product[1], "DequantizeLinear")
    data = (product[1] if decoding is None else decoding[1]).data
    if data is None or not math.prod(data.shape):
        return False
    sample = reader(data)(tuple(range(min(size, _SAMPLE)) for size in data.shape)).astype(FLOAT64)
    digits = np.frexp(sample[np.isfinite(sample)])[0] * 2**_SHORT_BITS
    return bool(np.any(digits != np.floor(digits)))


def _is_step(node: Node) -> bool:
    if node.op == "ThresholdedRelu":
        return bool(node.attrs.get("alpha"))  # at zero it has no jump
    return node.op in _STEPS or (node.op == "Cast" and not is_float(node.output.dtype))


def _operand_at_pole(node: Node) -> Tensor | None:
    if node.domain is not None:
        return None
    if node.op == "Pow":
        exponent = node[1].known
        is_polynomial = exponent is not None and bool(np.all((exponent >= 0) & (exponent % 1 == 0)))
        return None if is_polynomial else node[0]
    return node[1] if node.op == "Div" else node[0] if node.op in _POLES else None


def _sources(
    values: Iterable[Tensor], owners: dict[Tensor, Node], is_crossed: Callable[[Node], bool]
) -> set[Tensor]:
    """These floats and those that they are computed from, back to where the source rounded anyway."""
    found: set[Tensor] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value in found or value.is_constant or not is_float(value.dtype) or _is_rounded_anyway(value):
            continue
        found.add(value)
        node = value.node or owners.get(value)
        if node and (node.subgraphs or is_crossed(node)):
            pending += _operands(node)
    return found


def _operands(node: Node) -> Iterator[Tensor]:
    yield from (x for x in node.inputs if x is not None)
    for graph in node.subgraphs:
        yield from graph.outputs


def _is_rounded_anyway(value: Tensor) -> bool:
    """Whether a value is a learnt layer's result, scaled and shifted. Its last bits are the runtime's."""
    for _ in range(_LONGEST_SCALING):
        if product := producer(value, *PRODUCTS):
            return has_learnt_weights(product)
        node = producer(value, *_SCALING, *RESHAPING, "Transpose")
        variables = [x for x in node.dependencies if not x.is_constant] if node else []
        if node is None or not variables or (node.op in _SCALING and len(variables) > 1):
            return False
        value = variables[0]
    return False
