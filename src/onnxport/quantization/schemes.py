"""The ways to quantize. Each says what becomes of one layer, and of the values between layers."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from onnxport.graph.dtypes import FLOAT32, INT32, Array
from onnxport.passes.encodings import Encoding
from onnxport.passes.integer_kernels import prepare_integer_kernels
from onnxport.quantization import weights
from onnxport.quantization.activations import is_relu_but_for_nan, quantized_values
from onnxport.quantization.layers import Layer
from onnxport.quantization.weights import Rounded
from onnxport.runtimes.integers import IntegerForm
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

# A bias must leave room in its int32 for the sum that is added to it.
_LARGEST_BIAS = 2**30


class WeightsOnly:
    """The values between layers stay floats. With `int4`, what has no whole blocks is int8 all the same."""

    def __init__(self, form: IntegerForm, int4: bool = False):
        self._form, self._int4 = form, int4
        self._rounded: dict[tuple[Tensor, int, str], Rounded] = {}

    def apply(self, model: Model, layers: Sequence[Layer]) -> Model:
        by_node = {layer.node: layer for layer in layers}
        return rebuild(
            model, lambda node, inputs: self.layer(by_node[node], inputs) if node in by_node else None
        )

    def rounded(self, layer: Layer) -> Rounded:
        """Layers that share weights share their codes too."""
        key = layer.weights, layer.axis, layer.node.op
        if key not in self._rounded:
            narrow = weights.in_int4(layer) if self._int4 and layer.is_product else None
            pairs = self._form.adds_pairs and self._is_dynamic(layer)
            self._rounded[key] = narrow or weights.in_int8(layer, spares_pairs=pairs)
        return self._rounded[key]

    def layer(self, layer: Layer, inputs: Inputs) -> Tensor:
        node, rounded = layer.node, self.rounded(layer)
        x = inputs[1 - layer.index]
        assert x is not None
        if node.op == "Gather":
            return op.Gather(rounded.codes, x).astype(FLOAT32) * op.Gather(rounded.scales[:, None], x)
        if layer.is_product and (rounded.block or self._is_dynamic(layer)):
            return _around_product(layer, rounded, x, inputs[2] if len(inputs) > 2 else None)
        is_folded = self._form.folds_only_arithmetic and node.op != "MatMul"
        return reapply(
            node, [x, rounded.as_arithmetic() if is_folded else rounded.dequantized(), *inputs[2:]]
        )[0]

    def alone(self, layer: Layer, inputs: Inputs) -> Tensor:
        """A layer's result from operands that are not rounded yet."""
        return self.layer(layer, inputs)

    def _is_dynamic(self, layer: Layer) -> bool:
        return layer.is_product and self._form.has_dynamic_products


def _around_product(layer: Layer, rounded: Rounded, x: Tensor, bias: Tensor | None) -> Tensor:
    """Only MatMul has these kernels, so a Gemm is written out."""
    attrs = layer.node.attrs
    x = x.T if attrs.get("transA") else x
    if rounded.block:
        y = x @ rounded.dequantized()
    else:
        codes, scale, zero_point = op.DynamicQuantizeLinear(x)
        sums = op.MatMulInteger(codes, rounded.codes if layer.axis else rounded.codes.T, zero_point)
        y = sums.astype(FLOAT32) * (scale * rounded.scales)
    y = y * float(attrs.get("alpha", 1))
    return y if bias is None else y + bias * float(attrs["beta"])


class Static(WeightsOnly):
    """Activations are integers too, between QuantizeLinear and DequantizeLinear nodes that runtimes fuse."""

    def __init__(self, form: IntegerForm, encodings: Mapping[Tensor, Encoding]):
        super().__init__(form)
        self._encodings = encodings
        self._with_bias: dict[Layer, Rounded] = {}
        # How far rounding moves the mean of each channel, which its bias then makes up for.
        self.shifts: Mapping[Layer, Array] = {}

    def apply(self, model: Model, layers: Sequence[Layer]) -> Model:
        by_node = {layer.node: layer for layer in layers}
        values = quantized_values(model.graph, layers, self._form)

        def rewrite(node: Node, inputs: Inputs) -> Sequence[Tensor] | Tensor | None:
            if node.subgraphs or node.op in ("Shape", "Size"):
                return None
            operands = self._on_grid(node, inputs, values)
            if node in by_node:
                return self.layer(by_node[node], operands)
            if node.output in values and is_relu_but_for_nan(node):
                return op.Relu(next(x for x in operands if x is not None))
            return None if values.isdisjoint(node.inputs) else reapply(node, operands)

        quantized = rebuild(model, rewrite)
        return prepare_integer_kernels(quantized) if self._form.requantizes else quantized

    def layer(self, layer: Layer, inputs: Inputs) -> Tensor:
        encoding = self._encodings.get(layer.node[0]) if layer.has_integer_kernel else None
        if encoding is None:
            return super().layer(layer, inputs)
        x, _, *rest = inputs
        bias = _whole_bias(layer) if self._form.requantizes else None
        if layer not in self._with_bias:
            least = 0.0 if bias is None else np.abs(bias.numpy()) / (encoding.scale * _LARGEST_BIAS)
            self._with_bias[layer] = weights.in_int8(layer, spares_pairs=self._form.adds_pairs, least=least)
        rounded = self._with_bias[layer]
        if bias is not None:
            scales = np.maximum(rounded.scales * FLOAT32.type(encoding.scale), np.finfo(FLOAT32).tiny)
            codes = np.rint((bias.numpy() - self.shifts.get(layer, 0)) / scales).astype(INT32)
            rest = [op.DequantizeLinear(codes, scales, axis=0)]
        return reapply(layer.node, [x, rounded.dequantized(), *rest])[0]

    def alone(self, layer: Layer, inputs: Inputs) -> Tensor:
        return self.layer(layer, self._on_grid(layer.node, inputs, self._encodings))

    def _on_grid(self, node: Node, inputs: Inputs, values: Collection[Tensor]) -> Inputs:
        def rounded(old: Tensor | None, new: Tensor | None) -> Tensor | None:
            if old is None or new is None or old not in values:
                return new
            return self._encodings[old].dequantize(self._encodings[old].quantize(new))

        return list(map(rounded, node.inputs, inputs))


def _whole_bias(layer: Layer) -> Tensor | None:
    """The bias, if a kernel can add it to its integer sums."""
    bias, attrs = layer.node.input(2), layer.node.attrs
    if bias is None or not bias.is_constant or (attrs.get("alpha", 1), attrs.get("beta", 1)) != (1, 1):
        return None
    return bias if bias.dims == (layer.weights.shape[layer.axis],) and weights.are_finite(bias) else None
