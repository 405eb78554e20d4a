"""The steps of a program as ONNX's nodes, with the channels first."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.programs.drawing import THRESHOLD
from tests.programs.speakers import CHANNELS_FIRST, EPSILON, PLACE

_OPS = {
    "leaky_relu": "LeakyRelu", "negative": "Neg", "subtract": "Sub", "multiply": "Mul", "divide": "Div",
    "maximum": "Max", "minimum": "Min",
}  # fmt: skip


def as_onnx(program):
    speaker = _Speaker()
    outputs = program.spoken_by(speaker, "x")

    def declared(name, dims):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)

    x = declared("x", [program.input_dims[axis] for axis in CHANNELS_FIRST])
    graph = helper.make_graph(
        speaker.nodes, "g", [x], [declared(y, [None] * 4) for y in outputs], speaker.constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


class _Speaker:
    def __init__(self):
        self.nodes, self.constants = [], []

    def _node(self, op, *operands, **attrs):
        self.nodes.append(
            helper.make_node(op, list(map(self._name, operands)), [f"v{len(self.nodes)}"], **attrs)
        )
        return self.nodes[-1].output[0]

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype("float32" if array.dtype.kind == "f" else "int64")
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def unary(self, x, name):
        if name == "swish":
            return self._node("Mul", x, self._node("Sigmoid", x))
        return self.clip(x, 0.0, 6.0) if name == "relu6" else self._node(_OPS.get(name, name.title()), x)

    def binary(self, a, b, name):
        return self._node(_OPS.get(name, name.title()), a, b)

    def constant(self, x, name, value):
        return self.binary(x, value[:, None, None] if value.ndim else value, name)

    def clip(self, x, low, high):
        return self._node("Clip", x, low, high)

    def select(self, x, other):
        return self._node("Where", self._node("Greater", x, THRESHOLD), other, self._node("Neg", x))

    def _window(self, width, stride, same, dilation=1):
        """onnxruntime, the oracle here, has no SAME with dilation or with a stride past the window."""
        attrs = {"kernel_shape": [width] * 2, "strides": [stride] * 2}
        if same and (dilation > 1 or stride > width):
            total = (width - 1) * dilation
            return attrs | {"pads": [total // 2] * 2 + [total - total // 2] * 2}
        return attrs | {"auto_pad": ("SAME_LOWER" if stride == 2 else "SAME_UPPER") if same else "VALID"}

    def conv(self, x, kernel, stride, dilation, same, depthwise):
        weights = kernel.transpose((2, 3, 0, 1) if depthwise else (3, 2, 0, 1))
        window = self._window(len(kernel), stride, same, dilation)
        group = len(weights) if depthwise else 1
        return self._node("Conv", x, weights, group=group, dilations=[dilation] * 2, **window)

    def conv_transpose(self, x, kernel):
        return self._node("ConvTranspose", x, kernel.transpose(3, 2, 0, 1), strides=[2, 2])

    def pool(self, x, name, width, stride, same):
        return self._node(f"{name.title()}Pool", x, **self._window(width, stride, same))

    def pad(self, x, widths, reflects):
        return self._node(
            "Pad", x, np.transpose(widths).ravel(), "", [2, 3], mode="reflect" if reflects else "constant"
        )

    def crop(self, x, axis, kept):
        start, end = (-1, -(2**63)) if kept.step == -1 else (kept.start or 0, kept.stop or 2**63 - 1)
        return self._node("Slice", x, [start], [end], [PLACE[axis]], [kept.step or 1])

    def swap(self, x, perm):
        return self._node("Transpose", x, perm=[PLACE[perm[axis]] for axis in CHANNELS_FIRST])

    def concat(self, a, b, axis):
        return self._node("Concat", a, b, axis=PLACE[axis])

    def reduce(self, x, name, axes):
        return self._node(f"Reduce{name.title()}", x, [PLACE[axis] for axis in axes])

    def softmax(self, x, axis):
        return self._node("Softmax", x, axis=PLACE[axis])

    def _on_channels(self, op, x, *operands, **attrs):
        y = self._node(op, self._node("Transpose", x, perm=PLACE), *operands, **attrs)
        return self._node("Transpose", y, perm=CHANNELS_FIRST)

    def dense(self, x, matrix):
        return self._on_channels("MatMul", x, matrix)

    def batch_norm(self, x, scale, bias, mean, variance):
        return self._node("BatchNormalization", x, scale, bias, mean, variance)

    def layer_norm(self, x, scale):
        return self._on_channels("LayerNormalization", x, scale, epsilon=EPSILON)

    def resize(self, x, factor, linear):
        return self._node("Resize", x, "", [1.0, 1.0, factor, factor], mode="linear" if linear else "nearest")

    def gather(self, x, axis, indices):
        return self._node("Gather", x, indices, axis=PLACE[axis])

    def shuffle(self, x, channels):
        groups = self._node(
            "Transpose", self._node("Reshape", x, [0, 2, channels // 2, -1]), perm=[0, 2, 1, 3]
        )
        return self._node("Reshape", groups, self._node("Shape", x))

    def attend(self, x, other, axis):
        scores = self._node("MatMul", x, self._node("Transpose", other, perm=[0, 1, 3, 2]))
        return self._node("MatMul", self._node("Softmax", self._node("Div", scores, 8.0), axis=axis), other)
