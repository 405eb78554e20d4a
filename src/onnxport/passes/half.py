"""Computes in float16 where that is safe. Inputs, outputs and whatever might overflow stay float32.

    Conv -> Relu -> Exp -> ReduceSum      becomes      Cast -> Conv -> Relu -> Cast -> Exp -> ReduceSum

So does whatever is on its way to becoming a whole number, such as ids that arrive as floats.
Each node is wrapped in Casts of its own, and the builder cancels those that meet.
"""

from collections.abc import Iterable, Set

import numpy as np

from onnxport.graph.dtypes import FLOAT16, FLOAT32, is_float
from onnxport.graph.families import RANDOM, REDUCTIONS
from onnxport.graph.nodes import Origin
from onnxport.graph.schemas import schema_of
from onnxport.graph.tiles import tiles
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

# Their results can leave float16's range, so what follows them stays float32 too...
_GROWING = (REDUCTIONS - {"ReduceMax", "ReduceMean", "ReduceMin"}) | frozenset(
    "Cast Cosh CumProd CumSum DFT Det Exp Expm1 Pow Range Reciprocal STFT Sinh Tan".split()
)
# ...until one of these brings it back. They need float32 inside.
_TAMING = frozenset(
    """Attention GroupNormalization InstanceNormalization LRN LayerNormalization Log Log1p LogSoftmax
    LpNormalization MeanVarianceNormalization RMSNormalization Softmax""".split()
)
_BOUNDED = frozenset({"Cos", "Erf", "HardSigmoid", "Sigmoid", "Sign", "Sin", "Tanh"})
_WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
# These hold coordinates, scales or statistics, which need more digits than float16 has.
_PRECISE = RANDOM | frozenset(
    """BatchNormalization DequantizeLinear GridSample NonMaxSuppression QuantizeLinear ReduceMean
    RoiAlign""".split()
)
# A lost digit of their operands changes their result by a whole step, or by a phase.
_STEPS = frozenset("BitCast Ceil Cos Equal Floor Mod OneHot Range Round Sin Unique".split())
_COMPARISONS = frozenset({"Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
_LARGEST = float(np.finfo(FLOAT16).max)
# How many standard deviations from its mean an activation is taken to stray.
_DEVIATIONS = 16


def foretold_large(model: Model) -> set[Origin]:
    """The source operators that, by the model's own constants, work on values past float16's range.

    Ask before the passes run, since they fold those constants into the weights.
    """
    witnesses = [node for node in model.graph.walk() if _expects_large_input(node)]
    leading = _leading_to(model.graph, witnesses, _TAMING | _BOUNDED | {"BatchNormalization"})
    return {node.origin for node in (*witnesses, *leading) if node.origin}


def _expects_large_input(node: Node) -> bool:
    """Whether a node is a batch norm of large values, or shrinks its input as only they would need."""
    if node.op == "BatchNormalization" and node[3].is_constant and node[4].is_constant:
        reach = np.abs(node[3].numpy()) + _DEVIATIONS * np.sqrt(np.abs(node[4].numpy()))
        return bool((reach > _LARGEST).any())
    factors = [x.known for x in node.dependencies[node.op == "Div" :] if x.known is not None]
    if node.op not in ("Mul", "Div") or not factors or factors[0].dtype != FLOAT32 or not factors[0].any():
        return False
    # The median, since a channel that training switched off has a tiny factor too.
    typical = float(np.median(np.abs(factors[0][factors[0] != 0])))
    return (typical if node.op == "Div" else 1 / typical) * _DEVIATIONS > _LARGEST


def _needs_every_digit(node: Node) -> bool:
    is_cast_to_whole = node.op == "Cast" and not is_float(node.output.dtype)
    return is_cast_to_whole or node.op in _STEPS | _COMPARISONS


def _leading_to(graph: Graph, readers: Iterable[Node], barriers: Set[str]) -> set[Node]:
    """The nodes that compute the floats which these read, back to the nearest of `barriers`."""
    owners = {x: node for node in graph.walk() for body in node.subgraphs for x in body.inputs}
    pending, found = [x for node in readers for x in node.dependencies], set()
    while pending:
        value = pending.pop()
        node = value.node or owners.get(value)
        if node is not None and node not in found and node.op not in barriers and value.dtype == FLOAT32:
            found.add(node)
            pending += [*node.dependencies, *(y for body in node.subgraphs for y in body.outputs)]
    return found


def to_float16(model: Model, large: Set[Origin] = frozenset()) -> Model:
    """`large` is what `foretold_large` found."""
    # What comes out of a layer with weights was never exact, so its digits need no guard.
    exact = _leading_to(model.graph, filter(_needs_every_digit, model.graph.walk()), _WEIGHTED | _TAMING)
    wide: set[Tensor] = set()

    def narrow(node: Node, inputs: Inputs) -> list[Tensor] | None:
        if node.domain or node.subgraphs:
            return None
        is_lookup = node.op == "Gather" and node[0].is_constant
        takes_wide = any(x in wide for x in node.inputs) and not (node.op in _WEIGHTED or is_lookup)
        is_square = node.op == "Mul" and node[0] is node[1]
        if takes_wide or is_square or node.op in _GROWING or not all(map(_fits, node.dependencies)):
            wide.update(() if node.op in _TAMING | _BOUNDED else node.outputs)
            return None
        if node.origin in large or node in exact or _needs_every_digit(node):
            return None
        schema, result = schema_of(node.op), schema_of(node.op).output(0)
        is_float32 = isinstance(node.output.type, TensorType) and node.output.dtype == FLOAT32
        if node.op in _TAMING | _PRECISE or not (is_float32 and result.allows(FLOAT16)):
            return None
        halved = [
            x.astype(FLOAT16)
            if x is not None and schema.input(i).type_variable == result.type_variable
            else x
            for i, x in enumerate(inputs)
        ]
        return [new.astype(old.dtype) for new, old in zip(reapply(node, halved), node.outputs, strict=True)]

    return rebuild(model, narrow)


def _fits(x: Tensor) -> bool:
    """Whether a constant survives in float16. A mask's -1e9 would be infinite, and an epsilon zero."""
    if x.data is None or x.dtype != FLOAT32:
        return True
    largest = max((np.abs(tile).max(initial=0, where=np.isfinite(tile)) for tile in tiles(x.data)), default=0)
    return bool(largest == 0 or np.finfo(FLOAT16).tiny <= largest <= _LARGEST)
