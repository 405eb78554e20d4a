"""Puts quantized graphs in the form that runtimes fuse into integer kernels.

That form is one operator with nothing between it and its DequantizeLinear and QuantizeLinear nodes:

    DQ -> Reshape -> Gemm -> Relu -> Q      becomes      Reshape -> DQ -> Gemm -> Q
"""

import numpy as np

from onnxport.graph.dtypes import FLOAT32, INT8, INT32, UINT8
from onnxport.graph.families import RESHAPING
from onnxport.graph.shapes import reduced_axes
from onnxport.passes.encodings import Encoding
from onnxport.passes.fusions import bounds_of
from onnxport.passes.products import TIDY_PRODUCTS
from onnxport.passes.rewriting import Rewrites, Site, are_constant, made_by
from onnxport.tensor import Tensor, clip, op
from onnxport.tensor.emptiness import may_reduce_nothing
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import source_through

REORDERING = RESHAPING | {"Transpose"}
_TIGHTEN = Rewrites()


def is_quantized(graph: Graph) -> bool:
    return not graph.operators.isdisjoint(["QuantizeLinear", "DequantizeLinear"])


def prepare_integer_kernels(model: Model) -> Model:
    return TIDY_PRODUCTS(_TIGHTEN(model)) if is_quantized(model.graph) else model


@_TIGHTEN.rewrite("DequantizeLinear", "|".join([*REORDERING, "Gather"]), exact=True)
def dequantize_late(dequantize: Node, move: Site) -> Tensor | None:
    encoding = Encoding.of(dequantize)
    return encoding.dequantize(move.again(dequantize[0])) if encoding else None


@_TIGHTEN.rewrite("QuantizeLinear", exact=True)
def quantize_early(quantize: Site) -> Tensor | None:
    """Quantize straight after the operator that computes the operand, and do what follows it on integers."""
    if (encoding := Encoding.of(quantize.node)) is None:
        return None
    x, following = quantize[0], []
    while (node := made_by(x, "Clip", "Relu", *REORDERING)) and (node.op in REORDERING or bounds_of(node)):
        following.append(node)
        x = node[0]
    y = _by_integer_kernel(x, encoding)
    for node in reversed(following):
        y = reapply(node, [y, *node.inputs[1:]])[0] if node.op in REORDERING else _clamped(y, node, encoding)
    return y


def _clamped(y: Tensor, node: Node, encoding: Encoding) -> Tensor:
    """Nearly always the integers' range is within the bounds, and nothing is left to do."""
    bounds, limits = bounds_of(node), np.iinfo(y.dtype)
    assert bounds is not None
    low, high = encoding.code(bounds.low), encoding.code(bounds.high)
    return clip(y, low if low > limits.min else None, high if high < limits.max else None)


def _by_integer_kernel(x: Tensor, encoding: Encoding) -> Tensor:
    """`x` quantized, and computed by an operator that has an integer kernel if there is such a one."""
    y = None
    if add := made_by(x, "Add"):
        y = _biased_product(add, encoding)
    elif pad := made_by(x, "Pad"):
        y = _padded_integers(pad, encoding)
    elif mean := made_by(x, "ReduceMean"):
        y = _pooled(mean, encoding)
    return encoding.quantize(x) if y is None else y


def _padded_integers(pad: Node, encoding: Encoding) -> Tensor | None:
    source, fills_with_zeros = made_by(pad[0], "DequantizeLinear"), pad.input(2) is None
    if source is None or Encoding.of(source) != encoding or not fills_with_zeros:
        return None
    return op.Pad(source[0], pad[1], encoding.operands[1], pad.input(3), **pad.attrs)


def _pooled(mean: Node, encoding: Encoding) -> Tensor | None:
    is_over_image = mean[0].rank == 4 and reduced_axes(mean) in ([2, 3], [3, 2])
    if not (is_over_image and made_by(mean[0], "DequantizeLinear")) or may_reduce_nothing(mean):
        return None
    pooled = encoding.quantize(op.GlobalAveragePool(mean[0]))
    return pooled if mean.attrs["keepdims"] else pooled.squeeze([2, 3])


def _biased_product(add: Node, encoding: Encoding) -> Tensor | None:
    """Of the two products, only Gemm has an integer kernel that takes a bias."""
    matmul, bias = made_by(add[0], "MatMul"), made_by(add[1], "DequantizeLinear")
    if matmul is None or bias is None:
        return None
    source, weights = (made_by(x, "DequantizeLinear") for x in matmul.dependencies)
    if source is None or weights is None or (source_encoding := Encoding.of(source)) is None:
        return None
    is_dense_layer = weights.output.rank == 2 and bias.output.ranked_dims == weights.output.ranked_dims[1:]
    if not (is_dense_layer and _is_in_units_of_the_sum(bias, matmul)):
        return None
    inputs, outputs = weights.output.shape
    rows = source_encoding.dequantize(source[0].reshape(-1, inputs))
    y = encoding.quantize(op.Gemm(rows, weights.output, bias.output))
    return y.reshape([*source[0].shape[:-1], outputs])


def _is_in_units_of_the_sum(bias: Node, product: Node) -> bool:
    """A kernel adds the bias's integers to the sum of products, and never reads their scale."""
    source, weights = (made_by(x, "DequantizeLinear") for x in product.inputs[:2])
    if source is None or weights is None or any(node.attrs["block_size"] for node in (bias, weights)):
        return False
    has_no_zero_point = bias.input(2) is None or (bias[2].is_constant and not bias[2].numpy().any())
    if bias[0].dtype != INT32 or not has_no_zero_point or not are_constant([bias[1], source[1], weights[1]]):
        return False
    found, wanted = bias[1].numpy(), source[1].numpy().ravel()[:1] * weights[1].numpy()
    are_comparable = found.size == wanted.size or 1 in (found.size, wanted.size)
    return are_comparable and np.allclose(found, wanted, rtol=1e-5, atol=0)


@_TIGHTEN.rewrite("Conv|Gemm", exact=True)
def foreign_bias_after_product(product: Site) -> Tensor | None:
    """A bias in other units is added apart, since onnxruntime would fuse it without a look at its scale."""
    if not _is_foreign_bias(product.input(2), made_by(product.again(), product.op)):
        return None
    spatial = range(1, product.node.output.rank - 1)
    bias = product[2].unsqueeze(spatial) if product.op == "Conv" else product[2] * product.attrs["beta"]
    return _added_apart(product.again(product[0], product[1], None), bias)


@_TIGHTEN.rewrite("Add", exact=True)
def foreign_bias_after_matmul(add: Site) -> Tensor | None:
    for y, bias in ((add[0], add[1]), (add[1], add[0])):
        if _is_foreign_bias(bias, made_by(y, "MatMul")):
            return _added_apart(y, bias)
    return None


def _is_foreign_bias(bias: Tensor | None, product: Node | None) -> bool:
    decoding = made_by(bias, "DequantizeLinear")
    if decoding is None or product is None or decoding[0].dtype != INT32:
        return False
    is_on_integers = all(made_by(x, "DequantizeLinear") for x in product.inputs[:2])
    return is_on_integers and not _is_in_units_of_the_sum(decoding, product)


def _added_apart(y: Tensor, bias: Tensor) -> Tensor:
    """As a Sub, which no fusion takes for a bias."""
    return y - -bias


@_TIGHTEN.rewrite("DequantizeLinear", "Conv", exact=True)
def first_conv_in_floats(dequantize: Node, conv: Site) -> Tensor | None:
    """On a model's int8 input of one channel, the integer kernel saves less than making it uint8 costs."""
    x, encoding = dequantize[0], Encoding.of(dequantize)
    source = source_through(x, *REORDERING)
    is_input = source.node is None and not source.is_constant
    if not (encoding and is_input and x.dtype == INT8 and x.ranked_dims[1] == 1):
        return None
    kernel, *bias = (_small_weights(value) for value in conv.inputs[1:] if value is not None)
    if kernel is None or any(value is None for value in bias):
        return None
    return conv.again(x.astype(FLOAT32) - encoding.zero_point, kernel * encoding.scale, *bias)


def _small_weights(x: Tensor) -> Tensor | None:
    """Quantized constants as floats, if they are too few to matter to the file's size."""
    node = made_by(x, "DequantizeLinear")
    if node is None or node.attrs["block_size"] or any(value.known is None for value in node.dependencies):
        return None
    column = [-1, *[1] * (x.rank - 1 - node.attrs["axis"] % x.rank)]
    scale, *zero_point = (value.astype(x.dtype).reshape(column) for value in node.dependencies[1:])
    steps = node[0].astype(x.dtype)
    return (steps - zero_point[0] if zero_point else steps) * scale


@_TIGHTEN.rewrite("DequantizeLinear", "Gather", exact=True)
def dequantize_picked_rows(dequantize: Node, gather: Site) -> Tensor | None:
    """An embedding's rows are dequantized after they are picked, so that a run reads only those."""
    table, scale, zero_point, indices = dequantize[0], dequantize[1], dequantize.input(2), gather[1]
    is_embedding = table.is_constant and table.dtype in (INT8, UINT8) and gather.attrs["axis"] == 0
    is_by_row = dequantize.attrs["axis"] in (0, -table.rank) and not dequantize.attrs["block_size"]
    has_a_scale_for_each_row = is_by_row and scale.ranked_dims == table.ranked_dims[:1]
    if not (is_embedding and has_a_scale_for_each_row and scale.dtype == dequantize.output.dtype):
        return None
    column = [-1, *[1] * (table.rank - 1)]
    rows = op.Gather(table, indices).astype(scale.dtype)
    if zero_point is not None and not (zero_point.is_constant and not zero_point.numpy().any()):
        rows -= op.Gather(zero_point.astype(scale.dtype).reshape(column), indices)
    return rows * op.Gather(scale.reshape(column), indices)
