"""Computing an operator in another element type, where its own has no kernel."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from onnxport.graph.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
    DType,
    highest,
    is_float,
    is_integer,
    lowest,
)
from onnxport.graph.families import RESHAPING
from onnxport.graph.inference import bind_types
from onnxport.graph.schemas import schema_of
from onnxport.tensor import Tensor, clip
from onnxport.tensor.emptiness import may_reduce_nothing
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply

Retyping: TypeAlias = Mapping[str, DType]  # by type variable

# The types that hold every value of another, the cheapest first.
_WIDER: dict[DType, list[DType]] = {
    BOOL: [UINT8, INT32, INT64, FLOAT32],
    INT8: [INT32, INT64, FLOAT32],
    UINT8: [INT32, UINT32, INT64, FLOAT32],
    INT16: [INT32, INT64, FLOAT32],
    UINT16: [INT32, UINT32, INT64, FLOAT32],
    INT32: [INT64, FLOAT64],
    UINT32: [INT64, UINT64, FLOAT64],
    FLOAT16: [FLOAT32],
    BFLOAT16: [FLOAT32],
    FLOAT32: [FLOAT64],
}
_NARROWER: dict[DType, list[DType]] = {
    FLOAT64: [FLOAT32],
    INT32: [FLOAT32],
    UINT32: [FLOAT32],
    INT64: [FLOAT64, FLOAT32],
    UINT64: [FLOAT64, FLOAT32],
}
# For these the bits of a signed and an unsigned integer come out the same.
_SIGN_BLIND = RESHAPING | frozenset(
    """Add BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Compress Concat CumSum DepthToSpace Equal Expand
    Gather GatherElements GatherND MatMul Mul Neg NonZero OneHot Pad ReverseSequence Slice SpaceToDepth
    SplitToSequence Split Sub Tile Transpose Trilu Where""".split()
)
# These wrap around on integers, and pass through sums that a float would round.
_ARITHMETIC = frozenset(
    """Add Col2Im Conv ConvTranspose CumProd CumSum Det Einsum Gemm MatMul Mul Pow PRelu ReduceL1 ReduceProd
    ReduceSum ReduceSumSquare Sub Sum""".split()
)
# The element type is part of what these mean.
_TYPE_BOUND = frozenset(
    """BitCast Cast CastLike ConvInteger DequantizeLinear DynamicQuantizeLinear If Loop MatMulInteger
    QLinearConv QLinearMatMul QuantizeLinear""".split()
)


def precise(x: Tensor) -> Tensor:
    """In a type that sums can be taken in: float64 stays, and all else becomes float32."""
    return x if x.dtype == FLOAT64 else x.astype(FLOAT32)


def exact(node: Node, variables: Sequence[str]) -> Iterator[Retyping]:
    return _combinations(node, variables, lambda dtype: _as_exact(node, dtype))


def inexact(node: Node, variables: Sequence[str]) -> Iterator[Retyping]:
    return _combinations(node, variables, lambda dtype: _wider(node, dtype) + _NARROWER.get(dtype, []))


def _as_exact(node: Node, dtype: DType) -> list[DType]:
    needs_integers = is_integer(dtype) and node.op in _ARITHMETIC
    return [wider for wider in _wider(node, dtype) if is_integer(wider) or not needs_integers]


def _wider(node: Node, dtype: DType) -> list[DType]:
    if dtype == UINT64 and node.op in _SIGN_BLIND:
        return [INT64]
    if dtype == BOOL and node.op in ("ReduceMax", "ReduceMin"):
        return [UINT8]  # a signed type's lowest value, the maximum of nothing, would come back as true
    if dtype in _WIDER or dtype.itemsize > 1:
        return _WIDER.get(dtype, [])
    return [FLOAT32] if is_float(dtype) else [INT8, INT32] if is_integer(dtype) else []


def _combinations(
    node: Node, variables: Sequence[str], choices: Callable[[DType], list[DType]]
) -> Iterator[Retyping]:
    if not variables or node.op in _TYPE_BOUND:
        return
    bound = bind_types(node, schema_of(node.op))
    # A variable that only an output has follows from the others, or cannot be changed.
    if variables := [variable for variable in variables if variable in bound]:
        for dtypes in itertools.product(*(choices(bound[variable]) for variable in variables)):
            yield dict(zip(variables, dtypes, strict=True))


def computed_in(node: Node, dtypes: Retyping) -> list[Tensor]:
    schema = schema_of(node.op)
    inputs = [
        x
        if x is None or schema.input(i).type_variable not in dtypes
        else x.astype(dtypes[schema.input(i).type_variable])
        for i, x in enumerate(node.inputs)
    ]
    results, dtype = list(reapply(node, inputs)), node.output.dtype
    if node.op in ("ReduceMax", "ReduceMin") and dtype in (INT8, INT16) and may_reduce_nothing(node):
        # The maximum of nothing is the wider type's lowest value, which would wrap around.
        results[0] = clip(results[0], lowest(dtype), highest(dtype))
    return [new.astype(old.dtype) for new, old in zip(results, node.outputs, strict=True)]
