"""Faults of onnxruntime that no common decomposition avoids, each with its own way round."""

from collections.abc import Sequence

import numpy as np

from onnxport.graph.dtypes import FLOAT64, INT8, INT16, INT32, STRING, UINT8, DType
from onnxport.graph.families import RESHAPING
from onnxport.graph.tiles import tiles
from onnxport.lowering.decompositions.quantization import as_arithmetic, widened_in_each_run, widened_on_load
from onnxport.passes.encodings import Encoding
from onnxport.runtimes.disguises import copy_of
from onnxport.runtimes.integers import is_chosen
from onnxport.runtimes.onnxruntime.faults import FAULTS
from onnxport.runtimes.subgraphs import built_again
from onnxport.tensor import Tensor, arange, concat, full_like, op
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer, source_through

__all__ = ["FAULTS"]

_MOVERS = RESHAPING | {"MaxPool", "Slice", "Transpose"}  # what its optimiser moves quantization over


@FAULTS.of("Div", "Log", "Pow", "Reciprocal", "Sqrt")
def _magnifies_a_sigmoid(node: Node) -> bool:
    """Sigmoid is right to 1e-7, which is not one digit of sigmoid(-17). These make that show."""
    x = source_through(node[node.op == "Div"], "Add", "Clip", "Max", "Min", "Mul", "Transpose", *RESHAPING)
    return producer(x, "Sigmoid") is not None


@FAULTS.around(_magnifies_a_sigmoid)
def of_a_precise_sigmoid(*inputs: Tensor, node: Node) -> Sequence[Tensor]:
    def rebuilt(x: Tensor) -> Tensor:
        assert x.node is not None
        first, rest = x.node[0], x.node.inputs[1:]
        return (
            1 / (1 + op.Exp(-first))
            if x.node.op == "Sigmoid"
            else reapply(x.node, [rebuilt(first), *rest])[0]
        )

    return reapply(
        node, [inputs[0], rebuilt(inputs[1])] if node.op == "Div" else [rebuilt(inputs[0]), *inputs[1:]]
    )


@FAULTS.of("Gather")
def _copies_one_string_of_each_block(node: Node) -> bool:
    dims = node[0].dims
    return node[0].dtype == STRING and (dims is None or node.attrs["axis"] not in (-1, len(dims) - 1))


@FAULTS.around(_copies_one_string_of_each_block)
def gather_single_strings(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    positions = op.Gather(arange(x.size).reshape(x.shape), indices, axis=axis)
    return op.Gather(x.flatten(), positions)


@FAULTS.of("Conv", "Gemm", "MatMul")
def _saturates(node: Node) -> bool:
    """Without VNNI, the fused kernel adds each two products of a uint8 and an int8 in only 16 bits."""
    weights = producer(node[1], "DequantizeLinear")
    if weights is None or weights[0].dtype != INT8 or _activation_type(node) not in (INT8, UINT8):
        return False
    dims = node[1].dims
    if node.op == "Conv" and dims is not None and dims[:2] == (node.attrs["group"], 1):
        return False  # the depthwise kernel widens first
    if not weights[0].is_constant or node[1].rank < 2:
        return True
    values = weights[0]
    if node.op == "Conv":
        rows = values.moveaxis(1, -1).reshape(len(values), -1)
    else:
        rows = values if node.attrs.get("transB") else values.mT
    # With an odd number of channels, where the pairs start depends on the kernel.
    step = 1 if node.op == "Conv" and values.shape[1] % 2 else 2
    sums = (rows[..., :-1:step].astype(INT16) + rows[..., 1::step].astype(INT16)).data
    assert sums is not None
    return any(int(np.abs(tile).max()) * 255 > np.iinfo(INT16).max for tile in tiles(sums))


@FAULTS.around(_saturates)
def with_unsigned_weights(*inputs: Tensor | None, node: Node) -> Sequence[Tensor]:
    """The same numbers as uint8, which onnxruntime widens before it multiplies."""
    signed = producer(node[1], "DequantizeLinear")
    assert signed is not None
    weights, scale, zero_point = signed[0], signed[1], signed.input(2)
    zero_point = _unsigned(full_like(scale, 0, INT8) if zero_point is None else zero_point)
    return reapply(
        node, [inputs[0], reapply(signed, [_unsigned(weights), scale, zero_point])[0], *inputs[2:]]
    )


def _unsigned(x: Tensor) -> Tensor:
    return (x.astype(INT32) + 128).astype(UINT8)


@FAULTS.of("Gemm", "MatMul")
def _rounds_activations(node: Node) -> bool:
    """With dequantized weights it becomes MatMulNBits, which rounds the other operand to 8 bits."""
    weights = producer(node[1], "DequantizeLinear")
    is_exact = weights is not None and weights[0].is_constant and not is_chosen(weights)
    return is_exact and _activation_type(node) not in (INT8, UINT8)


@FAULTS.around(_rounds_activations)
def with_float_weights(*inputs: Tensor | None, node: Node) -> Sequence[Tensor]:
    weights = producer(node[1], "DequantizeLinear")
    assert weights is not None
    widen = widened_on_load if _activation_type(node) is None else widened_in_each_run
    return reapply(node, [inputs[0], as_arithmetic(weights, widen(weights[0])), *inputs[2:]])


def _activation_type(node: Node) -> DType | None:
    """What a product's first operand is dequantized from, past whatever onnxruntime moves that over."""
    x = source_through(node[0], *_MOVERS)
    dequantize = producer(x, "DequantizeLinear")
    return None if dequantize is None else dequantize[0].dtype


@FAULTS.of("DFT")
def _scales_an_inverse_in_float32(node: Node) -> bool:
    return node[0].dtype == FLOAT64 and bool(node.attrs["inverse"]) and not node.attrs["onesided"]


@FAULTS.around(_scales_an_inverse_in_float32)
def inverse_by_conjugates(x: Tensor, length: Tensor | None = None, axis: Tensor | None = None) -> Tensor:
    conjugating = np.array([1.0, -1.0])
    y = op.DFT(x * conjugating if x.ranked_dims[-1] == 2 else x, length, axis)
    return y * conjugating / op.Gather(op.Shape(y), -2 if axis is None else axis).astype(FLOAT64)


@FAULTS.of("Conv", "ConvTranspose", "Gemm", "MatMul")
def _quantizes_float_weights(node: Node) -> bool:
    """Between a DequantizeLinear and a QuantizeLinear, it rounds them to 8 bits with one scale."""
    return node[1].is_constant and _activation_type(node) is not None


@FAULTS.around(_quantizes_float_weights)
def with_both_negated(x: Tensor, weights: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor]:
    return reapply(node, [-x, -weights, *rest])


@FAULTS.of("QuantizeLinear")
def _merges_two_roundings(node: Node) -> bool:
    """It makes one quantization of two in a row, with a scale that neither has."""
    decoding = producer(source_through(node[0], *_MOVERS), "DequantizeLinear")
    earlier = decoding and producer(source_through(decoding[0], *_MOVERS), "QuantizeLinear")
    if earlier is None or earlier.output.dtype != node.output.dtype:
        return False
    return Encoding.of(earlier) != Encoding.of(node)


@FAULTS.around(_merges_two_roundings)
def after_a_barrier(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor]:
    return reapply(node, [op.Max(x, -np.inf), *rest])


@FAULTS.of("Resize")
def _blends_along_all_three_axes(node: Node) -> bool:
    """Those that keep their size too, so that a NaN spreads to the next channel and item."""
    olds, news = node[0].dims, node.output.dims
    if olds is None or news is None or len(olds) != 3 or "axes" in node.attrs or node.input(1) is not None:
        return False
    return node.attrs["mode"] != "nearest" and olds[:2] == news[:2]


@FAULTS.around(_blends_along_all_three_axes)
def as_an_image(x: Tensor, _: None, *factors_or_sizes: Tensor | None, node: Node) -> Tensor:
    widened = [None if each is None else concat([each[:2], [1], each[2:]]) for each in factors_or_sizes]
    return reapply(node, [x.unsqueeze(2), None, *widened])[0].squeeze(2)


@FAULTS.of("If", "Loop")
def _reads_what_quantization_is_moved_past(node: Node) -> bool:
    """Its optimiser takes that outer value for an operand, and ends the process."""
    return bool(_moved_dequantized(node))


def _moved_dequantized(node: Node) -> list[Tensor]:
    moved = (x for graph in node.subgraphs for x in graph.captures if producer(x, *_MOVERS))
    return [x for x in moved if producer(source_through(x, *_MOVERS), "DequantizeLinear")]


@FAULTS.around(_reads_what_quantization_is_moved_past)
def reading_copies(*_: Tensor | None, node: Node) -> list[Tensor]:
    copies = {x: copy_of(x) for x in _moved_dequantized(node)}
    return built_again(node, reading=lambda: copies)
