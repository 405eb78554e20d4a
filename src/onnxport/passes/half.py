"""Computes in float16 where that is safe. Inputs, outputs and whatever might overflow stay float32.

    Conv -> Relu -> Exp -> ReduceSum      becomes      Cast -> Conv -> Relu -> Cast -> Exp -> ReduceSum

Each node is wrapped in Casts of its own, and the builder cancels those that meet.
"""

import numpy as np

from onnxport.graph.dtypes import FLOAT16, FLOAT32
from onnxport.graph.families import RANDOM, REDUCTIONS
from onnxport.graph.nodes import Model, Node
from onnxport.graph.schemas import schema_of
from onnxport.graph.tiles import tiles
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor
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


def to_float16(model: Model) -> Model:
    wide: set[Tensor] = set()

    def narrow(node: Node, inputs: Inputs) -> list[Tensor] | None:
        if node.domain or node.subgraphs:
            return None
        takes_wide = any(x in wide for x in node.inputs) and node.op not in _WEIGHTED
        is_square = node.op == "Mul" and node[0] is node[1]
        if takes_wide or is_square or node.op in _GROWING or not all(map(_fits, node.dependencies)):
            wide.update(() if node.op in _TAMING | _BOUNDED else node.outputs)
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
    limits = np.finfo(FLOAT16)
    return bool(largest == 0 or limits.tiny <= largest <= limits.max)
