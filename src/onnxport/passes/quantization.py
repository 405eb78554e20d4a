"""Puts quantized graphs in the form that runtimes fuse into integer kernels.

That form is one operator with nothing between it and its DequantizeLinear and QuantizeLinear nodes:

    DQ -> Reshape -> Gemm -> Relu -> Q      becomes      Reshape -> DQ -> Gemm -> Q

and on x86, onnxruntime fuses it only for unsigned activations.
"""

from typing import NamedTuple

import numpy as np

from onnxport.graph.dtypes import INT8, INT16, INT32, UINT8, Array
from onnxport.graph.families import RESHAPING
from onnxport.graph.nodes import Model, Node
from onnxport.passes.products import TIDY_PRODUCTS
from onnxport.tensor import Tensor, clip, constant, op
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import producer, source_through

_REORDERING = RESHAPING | {"Transpose"}
# These only move the elements of their first input, or of every input for Concat.
_MOVING = _REORDERING | set("Concat DepthToSpace Expand Gather Slice SpaceToDepth Split Tile".split())
_FUSED = frozenset(
    "Add AveragePool Concat Conv Gemm GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Softmax".split()
)


class _Encoding(NamedTuple):
    """One scale and zero point for a whole tensor."""

    scale: Array
    zero_point: Array

    def quantize(self, x: Tensor) -> Tensor:
        return op.QuantizeLinear(x, *self)

    def dequantize(self, x: Tensor) -> Tensor:
        return op.DequantizeLinear(x, *self)

    def code(self, value: Array | float) -> int:
        limits = np.iinfo(self.zero_point.dtype)
        steps = np.rint(np.asarray(value, self.scale.dtype) / self.scale)
        return int(np.clip(steps + int(self.zero_point), limits.min, limits.max))

    @property
    def unsigned(self) -> "_Encoding":
        return _Encoding(self.scale, _shifted(self.zero_point))


def _encoding(node: Node | None) -> _Encoding | None:
    zero_point = None if node is None else node.input(2)
    if node is None or zero_point is None or zero_point.dims != () or node[1].dims != ():
        return None
    if node[1].known is None or zero_point.known is None or zero_point.dtype not in (INT8, UINT8, INT16):
        return None
    return _Encoding(node[1].known, zero_point.known) if node[1].known > 0 else None


def _shifted(signed: Array) -> Array:
    return np.asarray(signed.view(UINT8) ^ 0x80)


def prepare_integer_kernels(model: Model) -> Model:
    if not any(node.op in ("QuantizeLinear", "DequantizeLinear") for node in model.graph.walk()):
        return model
    model = TIDY_PRODUCTS(rebuild(model, _tighten))
    return rebuild(model, _Unsigned(model).rewrite)


def _tighten(node: Node, inputs: Inputs) -> Tensor | None:
    x = inputs[0] if inputs and node.domain is None else None
    if x is None:
        return None
    if node.op == "QuantizeLinear" and (encoding := _encoding(node)):
        return _quantize_early(x, encoding)
    dequantize = producer(x, "DequantizeLinear")
    if dequantize and node.op in _REORDERING | {"Gather"} and (encoding := _encoding(dequantize)):
        return encoding.dequantize(reapply(node, [dequantize[0], *inputs[1:]])[0])
    if dequantize and node.op == "Gather" and dequantize[0].is_constant:
        return _gather_rows(dequantize, node, inputs)
    if dequantize and node.op == "Conv":
        return _first_conv_in_floats(node, dequantize, inputs)
    if node.op == "Add":
        return _sum_of_weight_only_products(inputs)
    return _weight_only_product(node, inputs) if node.op == "Gemm" else None


def _quantize_early(x: Tensor, encoding: _Encoding) -> Tensor:
    """Quantize straight after the operator that computes `x`, and do what follows it on integers."""
    following = []
    while (node := producer(x, "Clip", "Relu", *_REORDERING)) and (node.op != "Clip" or _bounds(node)):
        following.append(node)
        x = node[0]
    y = _fusable(x, encoding)
    for node in reversed(following):
        y = reapply(node, [y, *node.inputs[1:]])[0] if node.op in _REORDERING else _clamp(y, node, encoding)
    return y


def _bounds(node: Node) -> list[float] | None:
    if node.op == "Relu":
        return [0, np.inf]
    given = [node.input(1), node.input(2)]
    if any(bound is not None and bound.known is None for bound in given):
        return None
    return [absent if b is None else b.item() for b, absent in zip(given, (-np.inf, np.inf), strict=True)]


def _clamp(y: Tensor, node: Node, encoding: _Encoding) -> Tensor:
    """Nearly always the integers' range is within the bounds, and nothing is left to do."""
    low, high = map(encoding.code, _bounds(node) or ())
    limits = np.iinfo(y.dtype)
    return clip(y, low if low > limits.min else None, high if high < limits.max else None)


def _fusable(x: Tensor, encoding: _Encoding) -> Tensor:
    """`x` quantized, and computed by an operator that has an integer kernel if there is such a one."""
    node = producer(x, "Add", "Pad", "ReduceMean")
    if node is None:
        return encoding.quantize(x)
    source = producer(node[0], "DequantizeLinear")
    if node.op == "Add" and (y := _biased_product(node, encoding)) is not None:
        return y
    if node.op == "Pad" and source and _encoding(source) == encoding and node.input(2) is None:
        return reapply(node, [source[0], node[1], constant(encoding.zero_point), *node.inputs[3:]])[0]
    if node.op == "ReduceMean" and source and _is_over_image(node):
        pooled = encoding.quantize(op.GlobalAveragePool(node[0]))
        return pooled if node.attrs["keepdims"] else pooled.squeeze([2, 3])
    return encoding.quantize(x)


def _is_over_image(node: Node) -> bool:
    axes = node.input(1)
    known = None if axes is None else axes.known
    return len(node[0].dims or ()) == 4 and known is not None and sorted(known % 4) == [2, 3]


def _biased_product(add: Node, encoding: _Encoding) -> Tensor | None:
    """Of the two products, only Gemm has an integer kernel that takes a bias."""
    product, bias = producer(add[0], "MatMul"), producer(add[1], "DequantizeLinear")
    source = producer(product[0], "DequantizeLinear") if product else None
    if not (product and source and bias and (source_encoding := _encoding(source))):
        return None
    weights = product[1]
    if bias[0].dtype != INT32 or len(weights.dims or ()) != 2 or add[1].dims != (weights.dims or ())[1:]:
        return None
    if not source[0].dims:
        return None
    rows = source_encoding.dequantize(source[0].reshape(-1, weights.shape[0]))
    y = encoding.quantize(op.Gemm(rows, weights, add[1]))
    return y.reshape([*source[0].shape[:-1], weights.shape[1]])


def _first_conv_in_floats(conv: Node, dequantize: Node, inputs: Inputs) -> Tensor | None:
    """On a model's int8 input of one channel, the integer kernel saves less than making it uint8 costs."""
    x = dequantize[0]
    source = source_through(x, *_REORDERING)
    encoding, is_input = _encoding(dequantize), source.node is None and not source.is_constant
    if not (encoding and is_input and x.dtype == INT8 and (x.dims or ())[1:2] == (1,)):
        return None
    kernel, *bias = (_small_weights(value) for value in inputs[1:] if value is not None)
    if kernel is None or any(value is None for value in bias):
        return None
    steps = x.astype(encoding.scale.dtype) - int(encoding.zero_point)
    return reapply(conv, [steps, kernel * encoding.scale, *bias])[0]


def _small_weights(x: Tensor) -> Tensor | None:
    """Quantized constants as floats, if they are too few to matter to the file's size."""
    node = producer(x, "DequantizeLinear")
    if node is None or node.attrs["block_size"] or any(value.known is None for value in node.dependencies):
        return None
    column = [-1, *[1] * (x.rank - 1 - node.attrs["axis"] % x.rank)]
    steps, (scale, *zero_point) = node[0].astype(x.dtype), (v.reshape(column) for v in node.dependencies[1:])
    return (steps - zero_point[0].astype(x.dtype) if zero_point else steps) * scale


def _gather_rows(dequantize: Node, gather: Node, inputs: Inputs) -> Tensor | None:
    """An embedding's rows are dequantized after they are picked, so that a run reads only those."""
    table, scale, zero_point = dequantize[0], dequantize[1], dequantize.input(2)
    by_row = scale.rank == 1 and dequantize.attrs["axis"] == gather.attrs["axis"] == 0
    if not by_row or table.dtype not in (INT8, UINT8) or (indices := inputs[1]) is None:
        return None
    column = [-1, *[1] * (table.rank - 1)]
    rows = op.Gather(table, indices).astype(scale.dtype)
    if zero_point is not None and not (zero_point.is_constant and not zero_point.numpy().any()):
        rows -= op.Gather(zero_point.astype(scale.dtype).reshape(column), indices)
    return rows * op.Gather(scale.reshape(column), indices)


def _is_weight_only(x: Tensor, weights: Tensor) -> bool:
    """Dynamic-range weights have no zero point."""
    dequantize = producer(weights, "DequantizeLinear")
    return dequantize is not None and dequantize.input(2) is None and not producer(x, "DequantizeLinear")


def _weight_only_product(gemm: Node, inputs: Inputs) -> Tensor | None:
    """It gets an integer kernel only as a MatMul."""
    x, weights, bias = [*inputs, None][:3]
    if x is None or weights is None or not _is_weight_only(x, weights):
        return None
    if gemm.attrs["transA"] or not gemm.attrs["alpha"] == gemm.attrs["beta"] == 1:
        return None
    y = x @ (weights.T if gemm.attrs["transB"] else weights)
    return y if bias is None else y + bias


def _sum_of_weight_only_products(terms: Inputs) -> Tensor | None:
    """An Add would be fused with the MatMul into a Gemm, whose weights are dequantized in each run."""
    operands = [x for x in terms if x is not None and not x.is_constant]
    products = filter(None, (producer(x, "MatMul") for x in operands))
    is_needed = len(operands) == 2 and any(_is_weight_only(node[0], node[1]) for node in products)
    return op.Sum(*operands) if is_needed else None


class _Unsigned:
    """Gives each int8 activation a uint8 twin, which whatever can takes in its place.

    The signed value is still made from the twin, and is dead unless it is an output of its graph.
    """

    def __init__(self, model: Model):
        self._users = model.graph.users
        self._twins: dict[Tensor, tuple[Tensor, _Encoding]] = {}

    def rewrite(self, node: Node, inputs: Inputs) -> Tensor | list[Tensor] | None:
        x = inputs[0] if inputs and node.domain is None else None
        if x is None or INT8 not in (x.dtype, node.output.dtype):
            return None
        if node.op == "QuantizeLinear" and node.output.dtype == INT8 and (encoding := _encoding(node)):
            # A last Softmax gains less by its integer kernel than the way back to int8 costs.
            is_last = not any(self._users[node.output]) and not producer(x, *(_FUSED - {"Softmax"}))
            return None if is_last else self._signed(encoding.unsigned.quantize(x), encoding)
        if node.op == "DequantizeLinear" and (encoding := _encoding(node)):
            users = {user.op for user in self._users[node.output] if user}
            # Weights are better off signed, but both operands of a sum must have one type.
            wanted = {"Add", "Concat", "Mul"} if x.is_constant else _FUSED
            if x in self._twins or users & wanted:
                return encoding.unsigned.dequantize(self._twin(x, encoding))
        return self._move(node, inputs) if node.op in _MOVING | {"Clip", "Pad"} else None

    def _move(self, node: Node, inputs: Inputs) -> list[Tensor] | None:
        encoding = next((self._twins[x][1] for x in inputs if x in self._twins), None)
        if encoding is None:
            return None
        if node.op == "Pad" and node.input(2) is None:
            inputs = [*inputs[:2], constant(0, INT8), *inputs[3:]]
        twins = [self._twin(x, encoding) if x is not None and x.dtype == INT8 else x for x in inputs]
        return [self._signed(y, encoding) for y in reapply(node, twins)]

    def _twin(self, x: Tensor, encoding: _Encoding) -> Tensor:
        if x in self._twins:
            return self._twins[x][0]
        if x.is_constant:
            return constant(_shifted(x.numpy()))
        return encoding.unsigned.quantize(encoding.dequantize(x))

    def _signed(self, twin: Tensor, encoding: _Encoding) -> Tensor:
        signed = encoding.quantize(encoding.unsigned.dequantize(twin))
        self._twins[signed] = twin, encoding
        return signed
