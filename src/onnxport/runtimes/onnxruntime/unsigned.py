"""Makes int8 activations uint8, since on x86 onnxruntime fuses integer kernels only for those.

    Q(int8) -> Reshape -> DQ -> Conv      becomes      Q(uint8) -> Reshape -> DQ -> Conv

Each int8 activation gets a twin that is 128 larger, which whatever can takes in its place. The signed
value is still made from the twin, and is dead unless something else reads it.
"""

from dataclasses import replace

from onnxport.graph.dtypes import FLOAT32, INT8, UINT8
from onnxport.passes.encodings import Encoding
from onnxport.passes.integer_kernels import REORDERING, is_quantized
from onnxport.tensor import Tensor, constant
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import producer

# These give the same elements, 128 larger, when all their int8 operands are.
_SHIFTABLE = REORDERING | set(
    "Clip Concat DepthToSpace Expand Gather Pad Slice SpaceToDepth Split Tile".split()
)
_FUSED = frozenset(
    "Add AveragePool Concat Conv Gemm GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Softmax".split()
)
_AS_CODES = Encoding(1.0, 128, UINT8)


def make_activations_unsigned(model: Model) -> Model:
    return rebuild(model, _Twins(model).rewrite) if is_quantized(model.graph) else model


def _unsigned(encoding: Encoding) -> Encoding:
    return replace(encoding, zero_point=encoding.zero_point + 128, dtype=UINT8)


class _Twins:
    def __init__(self, model: Model):
        self._users = model.graph.users
        self._twins: dict[Tensor, tuple[Tensor, Encoding]] = {}

    def rewrite(self, node: Node, inputs: Inputs) -> Tensor | list[Tensor] | None:
        results = self._rewritten(node, inputs)
        if results is not None:
            for old, new in zip(
                node.outputs, [results] if isinstance(results, Tensor) else results, strict=True
            ):
                self._name_the_twin(old, new)
        return results

    def _name_the_twin(self, old: Tensor, new: Tensor) -> None:
        """So that the file still shows the source's tensor."""
        if old.label and new in self._twins and (twin := self._twins[new][0]).label is None:
            twin.label = old.label._replace(is_unsigned=True)

    def _rewritten(self, node: Node, inputs: Inputs) -> Tensor | list[Tensor] | None:
        x = inputs[0] if inputs and node.domain is None else None
        if x is None or INT8 not in (x.dtype, node.output.dtype):
            return None
        if node.op == "QuantizeLinear" and (encoding := Encoding.of(node)):
            return self._quantize(node, x, encoding)
        if node.op == "DequantizeLinear" and (encoding := Encoding.of(node)):
            return self._dequantize(node, x, encoding)
        return self._shifted(node, inputs) if node.op in _SHIFTABLE else None

    def _quantize(self, node: Node, x: Tensor, encoding: Encoding) -> Tensor | None:
        is_only_an_output = not any(self._users[node.output])
        # A last Softmax gains less by its integer kernel than the way back to int8 costs.
        if is_only_an_output and not producer(x, *(_FUSED - {"Softmax"})):
            return None
        return self._signed(_unsigned(encoding).quantize(x), encoding)

    def _dequantize(self, node: Node, x: Tensor, encoding: Encoding) -> Tensor | None:
        readers = {user.op for user in self._users[node.output] if user}
        # Weights are better off signed, but both operands of a sum must have one type.
        wanting_unsigned = {"Add", "Concat", "Mul"} if x.is_constant else _FUSED
        if x not in self._twins and not readers & wanting_unsigned:
            return None
        return _unsigned(encoding).dequantize(self._twin(x, encoding))

    def _shifted(self, node: Node, inputs: Inputs) -> list[Tensor] | None:
        encoding = next((self._twins[x][1] for x in inputs if x in self._twins), None)
        if encoding is None:
            return None
        if node.op == "Pad" and node.input(2) is None:
            inputs = [*inputs[:2], constant(0, INT8), *inputs[3:]]
        twins = [self._twin(x, encoding) if x is not None and x.dtype == INT8 else x for x in inputs]
        return [self._signed(y, encoding) for y in reapply(node, twins)]

    def _twin(self, x: Tensor, encoding: Encoding) -> Tensor:
        if x in self._twins:
            return self._twins[x][0]
        if x.is_constant:
            return constant(x.numpy().view(UINT8) ^ UINT8.type(0x80))
        # tract would merge a DequantizeLinear with this, and lose the change of type.
        return _AS_CODES.quantize(x.astype(FLOAT32))

    def _signed(self, twin: Tensor, encoding: Encoding) -> Tensor:
        signed = _AS_CODES.dequantize(twin).astype(INT8)
        self._twins[signed] = twin, encoding
        return signed
