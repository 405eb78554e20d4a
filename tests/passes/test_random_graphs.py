"""The passes never change what a graph computes."""

import numpy as np
import pytest

from onnxport import tensor as t
from onnxport.graph.types import tensor_type
from onnxport.ops.conv import conv
from onnxport.ops.pool import average_pool, max_pool
from onnxport.tensor import builder, op
from onnxport.tensor.nodes import Graph, Model
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import floats, rng
from tests.kit.graphs import export
from tests.passes.kit import AWKWARD, run_literally, with_one


def enlarged(x):
    return op.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="linear")


class Generator:
    """Grows a graph of rank-4 values, each step drawn from what the passes look for."""

    def __init__(self, seed):
        self.random = rng(seed)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def weights(self, *shape):
        return t.constant(self.random.uniform(-0.6, 0.6, shape).astype("f"))

    def broadcastable(self, x):
        shape = [d if isinstance(d, int) and self.random.random() < 0.4 else 1 for d in x.dims]
        return self.weights(*shape[self.random.integers(5) :]) + self.pick([0.0, 1.0])

    def window(self, x, is_pool):
        """ONNX's own attributes, for a window that fits a channels-first `x`."""
        sizes = x.dims[2:]
        kernel = [min(self.pick([1, 2, 3]), size) for size in sizes]
        auto_pad = self.pick(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
        attrs = {"kernel_shape": kernel, "auto_pad": auto_pad}
        attrs["strides"] = [self.pick([1, min(2, width) if "SAME" in auto_pad else 2]) for width in kernel]
        if self.pick([True, False, False]):
            attrs["dilations"] = [
                2 if 2 * k - 1 <= size else 1 for k, size in zip(kernel, sizes, strict=True)
            ]
        if auto_pad == "NOTSET":
            attrs["pads"] = [int(self.random.integers(width)) for width in kernel * 2]
        return attrs | {"ceil_mode": self.pick([0, 0, 1])} if is_pool else attrs

    def slide(self, x):
        """A Conv, ConvTranspose or pool, half of the time after a Pad."""
        if self.pick([True, False]):
            widths = [(0, 0), (0, 0), *self.random.integers(2, size=(2, 2)).tolist()]
            x = t.pad(x, widths, value=self.pick([None, None, 0.5]))
        kind, channels = self.pick(["Conv", "Conv", "ConvTranspose", "AveragePool", "MaxPool"]), x.dims[1]
        attrs, group = self.window(x, "Pool" in kind), self.pick([1, channels])
        if kind == "Conv":
            kernel = self.weights(2 * group, channels // group, *attrs["kernel_shape"])
            return op.Conv(x, kernel, self.pick([None, self.weights(2 * group)]), group=group, **attrs)
        if kind == "ConvTranspose":
            return op.ConvTranspose(x, self.weights(channels, 1, 2, 1), group=group)
        if kind == "MaxPool":
            return op.MaxPool(x, **attrs)
        return op.AveragePool(x, count_include_pad=self.pick([0, 1]), **attrs)

    def step(self, x, earlier):
        axis, last = int(self.random.integers(1, 4)), bool(self.random.integers(2))
        channels, spatial = int(x.shape[-1 if last else 1]), x.dims[1:3] if last else x.dims[2:]
        size, padding = min(self.pick([1, 2, 3]), *spatial), self.pick(["SAME", "VALID"])
        twin = self.pick([y for y in earlier if y.dims == x.dims])
        window = {"padding": padding, "channels_last": last, "strides": self.pick([1, 1, 2])}
        widths = [(0, 0), *self.random.integers(2, size=(3, 2)).tolist()]
        widths[-1 if last else 1] = (0, 0)
        steps = [
            *[lambda: self.slide(x)] * 5,
            lambda: conv(x, self.weights(self.pick([1, 3]), channels, size, size), **window),
            lambda: conv(x, self.weights(channels, 1, size, size), self.weights(channels), **window),
            lambda: self.pick([max_pool, average_pool])(x, [size, size], **window),
            lambda: self.pick([op.Add, op.Sub, op.Mul])(*[x, self.broadcastable(x)][:: self.pick([1, -1])]),
            lambda: x * self.pick([0.5, 2.0, 1 / 6, -1.0]) + self.pick([0.0, 3.0]),
            lambda: x / (abs(self.broadcastable(x)) + 0.5),
            lambda: self.pick([op.Add, op.Mul, op.Max, op.Sub])(op.Tanh(x), twin),
            lambda: self.pick([op.Relu, op.Sigmoid, op.Neg, op.Erf])(x),
            lambda: self.pick([op.Max, op.Min])(x, self.pick([0.0, 1.0, -1.0, 6.0])),
            lambda: op.Clip(x + 3, 0, 6) * self.pick([x, 1.0]) / 6,
            lambda: op.BatchNormalization(x, *(abs(self.weights(int(x.shape[1]))) + 0.3 for _ in range(4))),
            lambda: t.pad(x, widths, self.pick(["constant", "constant", "edge"])),
            lambda: x.transpose(0, *(1 + self.random.permutation(3)).tolist()),
            lambda: t.concat([x, twin], axis),
            lambda: x[(slice(None),) * axis + (slice(min(1, x.dims[axis] - 1), None, self.pick([1, 2])),)],
            lambda: x - self.pick([x.mean, x.max])(axis, keepdims=True),
            lambda: x.mean((1, 2) if last else (2, 3)).unsqueeze((1, 2) if last else (2, 3)) * x,
            lambda: op.Softmax(x, axis=axis),
            lambda: x @ self.weights(int(x.shape[3]), 4) + self.weights(4),
            lambda: (x.flatten(1) @ self.weights(int(np.prod(x.dims[1:])), 12) * 0.2).reshape(-1, 2, 3, 2),
            lambda: x.flatten(axis % 3 or 1, (axis % 3 or 1) + 1).unsqueeze(self.pick([1, 2, 3])),
            lambda: op.Relu(x.mean(axis, keepdims=True).squeeze(axis) + 0.1).unsqueeze(self.pick([1, 2, 3])),
            lambda: op.Gather(x, [0, -1], axis=axis),
            lambda: conv(x, self.weights(3, channels, 1, 1), self.weights(3), **window),
            lambda: t.concat([enlarged(x), op.Tanh(enlarged(twin))], 1) if x.dims[2] < 9 else x,
            lambda: x + x * op.Sigmoid(x.mean((1, 2) if last else (2, 3), keepdims=True)),
            lambda: op.Softmax(x * self.pick([1.0, 0.5]) @ op.Tanh(twin).mT / self.pick([1.0, 2.0])) @ twin,
        ]
        return self.pick(steps)()


@pytest.mark.parametrize("seed", range(200))
@pytest.mark.long
def test_results_are_unchanged(seed):
    generator, x = Generator(seed), floats(2, 5, 6, 3, low=-1, high=1)
    values = [t.parameter(tensor_type("f", [None if seed % 2 else 2, 5, 6, 3]))]
    with builder.new_graph():
        for _ in range(14):
            values.append(generator.step(generator.pick(values[-2:] + values[-1:] * 4), values))
    model = Model(Graph(values[:1], [values[-1], generator.pick(values)]), ["x"], ["y", "z"])
    before, after = export(model), export(model, optimize=True)
    # What onnxruntime's own maxima make of a NaN depends on the layout.
    is_defined = op_counts(before).keys().isdisjoint({"MaxPool", "ReduceMax"})
    for data in [x, *(with_one(value, x, seed) for value in AWKWARD if is_defined or value == 0)]:
        for got, want in zip(run(after, data), run_literally(before, data), strict=True):
            assert_same(got, want, atol=1e-5 * np.abs(want).max(initial=1, where=np.isfinite(want)))
