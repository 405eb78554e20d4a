"""Draws a program of many operators from a seed, in no framework's words.

Every value is a batch of images, [batch, height, width, channels]. A program runs on several inputs, so
a value has a shape for each run, and a size that differs between the runs is dynamic.
"""

from typing import NamedTuple

import numpy as np

BATCH, HEIGHT, WIDTH, CHANNELS = range(4)
UNARY = "relu relu6 leaky_relu elu sigmoid tanh swish gelu softplus abs negative".split()
BINARY = "add subtract multiply maximum minimum".split()
THRESHOLD = 0.137  # of `select`; no operator gathers its results here, as Relu does at 0


class Step(NamedTuple):
    op: str
    operands: tuple  # 0 is the input, and n the result of the nth step
    options: dict

    def __str__(self):
        brief = {name: getattr(value, "shape", value) for name, value in self.options.items()}
        return f"{self.op}{list(self.operands)} {brief}"


class Program(NamedTuple):
    steps: list
    outputs: list
    inputs: list  # one array for each run

    @property
    def input_dims(self):
        shapes = np.array([x.shape for x in self.inputs])
        return [int(sizes[0]) if len(set(sizes)) == 1 else None for sizes in shapes.T]

    def spoken_by(self, speaker, x):
        """The outputs. A speaker has a method for each kind of step."""
        values = [x]
        for step in self.steps:
            values.append(getattr(speaker, step.op)(*(values[i] for i in step.operands), **step.options))
        return [values[index] for index in self.outputs]

    def __str__(self):
        lines = [f"{index} = {step}" for index, step in enumerate(self.steps, 1)]
        return "\n".join([f"0 = {[x.shape for x in self.inputs]}", *lines, f"gives {self.outputs}"])


def draw(seed, without=()):
    """Two seeds in three have a dynamic batch, and one of them dynamic images too."""
    drawer = _Drawer(seed)
    kinds = [kind for kind in _KINDS for _ in range(_KINDS[kind]) if kind not in without]
    length = drawer.between(5, 14)
    while len(drawer.steps) < length:
        getattr(drawer, drawer.pick(kinds))(drawer.recent())
    read = {index for step in drawer.steps for index in step.operands}
    # A value that is an output as well as an operand is what many a rewrite overlooks.
    outputs = [index for index in range(1, length + 1) if index not in read or drawer.chance(0.1)]
    return Program(drawer.steps, outputs, [3 * drawer.weights(*shape) for shape in drawer.shapes[0]])


# How often each kind is drawn.
_KINDS = {
    "unary": 4, "binary": 4, "constant": 4, "clip": 1, "select": 1, "conv": 4, "conv_transpose": 1, "pool": 3,
    "pad": 2, "crop": 2, "swap": 2, "concat": 2, "reduce": 2, "softmax": 1, "dense": 2, "batch_norm": 2,
    "layer_norm": 1, "resize": 1, "gather": 1, "shuffle": 1, "attend": 1,
}  # fmt: skip


class _Drawer:
    """Each method adds a step that reads the value `x`, if it can."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        first = [2, self.between(4, 9), self.between(4, 9), self.pick([1, 3, 4, 8])]
        changes = [[], [[-1, 0, 0, 0]], [[-1, -1, -1, 0], [1, 3, 2, 0]]][seed % 3]
        self.shapes = [np.array([[0] * 4, *changes]) + first]  # for each value, a row for each run
        self.steps = []

    def between(self, low, high):
        return int(self._random.integers(low, high + 1))

    def pick(self, choices):
        return choices[self.between(0, len(choices) - 1)]

    def chance(self, probability):
        return bool(self._random.random() < probability)

    def weights(self, *shape, fan_in=1):
        return np.asarray(self._random.uniform(-1, 1, shape) / fan_in**0.5, "float32")

    def recent(self):
        return len(self.steps) if self.chance(0.75) else self.between(0, len(self.steps))

    def _add(self, op, operands, shapes, **options):
        if shapes.min() > 0 and shapes.max() <= 40:
            self.steps.append(Step(op, tuple(operands), options))
            self.shapes.append(shapes)

    def _changed(self, x, axes, sizes):
        shapes = self.shapes[x].copy()
        shapes[:, axes] = sizes
        return shapes

    def _channels(self, x):
        return int(self.shapes[x][0, CHANNELS])

    def _partner(self, x, fits):
        return self.pick([index for index, shapes in enumerate(self.shapes) if fits(self.shapes[x], shapes)])

    def unary(self, x):
        self._add("unary", [x], self.shapes[x], name=self.pick(UNARY))

    def binary(self, x):
        other = self._partner(x, lambda a, b: ((a == b).all(0) | (b == 1).all(0)).all())
        self._add("binary", [x, other][:: self.pick([1, -1])], self.shapes[x], name=self.pick(BINARY))

    def constant(self, x):
        value = self.weights(*self.pick([(), (self._channels(x),)]))
        name = self.pick([*BINARY, "add", "multiply", "divide"])
        value = np.asarray(value + 2 if name == "divide" else value)
        self._add("constant", [x], self.shapes[x], name=name, value=value)

    def clip(self, x):
        self._add("clip", [x], self.shapes[x], low=self.pick([-1.0, 0.0]), high=self.pick([0.5, 6.0]))

    def select(self, x):
        self._add("select", [x, self._partner(x, np.array_equal)], self.shapes[x])

    def _slid(self, x, extent, stride, same):
        sizes = self.shapes[x][:, HEIGHT:CHANNELS]
        return self._changed(x, [HEIGHT, WIDTH], (sizes - (1 if same else extent)) // stride + 1)

    def conv(self, x):
        channels, width, same = self._channels(x), self.between(1, 3), self.chance(0.6)
        stride, dilation = self.pick([(1, 1), (1, 1), (2, 1), (3, 1), (1, 2)])
        depthwise = self.chance(0.3)
        filters = 1 if depthwise else self.pick([1, 3, 4, 8])
        kernel = self.weights(width, width, channels, filters, fan_in=width * (1 if depthwise else channels))
        shapes = self._slid(x, (width - 1) * dilation + 1, stride, same)
        shapes[:, CHANNELS] = channels if depthwise else filters
        self._add(
            "conv",
            [x],
            shapes,
            kernel=kernel,
            stride=stride,
            dilation=dilation,
            same=same,
            depthwise=depthwise,
        )

    def conv_transpose(self, x):
        width, filters = self.between(2, 3), self.pick([2, 4])
        shapes = self._changed(x, [HEIGHT, WIDTH], self.shapes[x][:, HEIGHT:CHANNELS] * 2 + width - 2)
        shapes[:, CHANNELS] = filters
        kernel = self.weights(width, width, filters, self._channels(x), fan_in=self._channels(x))
        self._add("conv_transpose", [x], shapes, kernel=kernel)

    def pool(self, x):
        width, stride, same = self.between(1, 3), self.between(1, 3), self.chance(0.5)
        name = self.pick(["max", "average"])
        self._add(
            "pool", [x], self._slid(x, width, stride, same), name=name, width=width, stride=stride, same=same
        )

    def pad(self, x):
        widths = [[self.between(0, 2), self.between(0, 2)] for _ in range(2)]
        sizes = self.shapes[x][:, HEIGHT:CHANNELS]
        reflects = self.chance(0.3) and bool(sizes.min() > 2)
        shapes = self._changed(x, [HEIGHT, WIDTH], sizes + np.sum(widths, 1))
        self._add("pad", [x], shapes, widths=widths, reflects=reflects)

    def crop(self, x):
        axis = self.between(HEIGHT, CHANNELS)
        kept = slice(
            *self.pick([(1, None), (None, -1), (None, None, 2), (None, None, -1), (1, 3), (-2, None)])
        )
        sizes = [len(range(size)[kept]) for size in self.shapes[x][:, axis]]
        self._add("crop", [x], self._changed(x, axis, sizes), axis=axis, kept=kept)

    def swap(self, x):
        perm = [BATCH, *(self._random.permutation(3) + 1).tolist()]
        if len(set(self.shapes[x][:, perm[CHANNELS]])) == 1 and self.shapes[0][:, HEIGHT].std() == 0:
            self._add("swap", [x], self.shapes[x][:, perm], perm=perm)
        else:
            self._add("swap", [x], self.shapes[x][:, [0, 2, 1, 3]], perm=[0, 2, 1, 3])

    def concat(self, x):
        axis = self.between(HEIGHT, CHANNELS)
        other = self._partner(x, lambda a, b: not np.delete(a - b, axis, 1).any())
        shapes = self._changed(x, axis, self.shapes[x][:, axis] + self.shapes[other][:, axis])
        self._add("concat", [x, other], shapes, axis=axis)

    def reduce(self, x):
        axes = self.pick([[HEIGHT, WIDTH], [HEIGHT, WIDTH], [CHANNELS], [WIDTH], [HEIGHT, CHANNELS]])
        name = self.pick(["mean", "mean", "max", "min", "sum"])
        self._add("reduce", [x], self._changed(x, axes, 1), name=name, axes=axes)

    def softmax(self, x):
        self._add("softmax", [x], self.shapes[x], axis=self.between(HEIGHT, CHANNELS))

    def dense(self, x):
        channels, units = self._channels(x), self.pick([1, 4, 5])
        matrix = self.weights(channels, units, fan_in=channels)
        self._add("dense", [x], self._changed(x, CHANNELS, units), matrix=matrix)

    def batch_norm(self, x):
        scale, bias, mean, variance = self.weights(4, self._channels(x))
        self._add(
            "batch_norm", [x], self.shapes[x], scale=scale, bias=bias, mean=mean, variance=variance + 1.5
        )

    def layer_norm(self, x):
        self._add("layer_norm", [x], self.shapes[x], scale=self.weights(self._channels(x)))

    def resize(self, x):
        factor = self.between(2, 3)
        shapes = self._changed(x, [HEIGHT, WIDTH], self.shapes[x][:, HEIGHT:CHANNELS] * factor)
        self._add("resize", [x], shapes, factor=factor, linear=self.chance(0.5))

    def gather(self, x):
        axis = self.between(HEIGHT, CHANNELS)
        indices = self._random.integers(self.shapes[x][:, axis].min(), size=self.between(1, 4)).tolist()
        self._add("gather", [x], self._changed(x, axis, len(indices)), axis=axis, indices=indices)

    def shuffle(self, x):
        """The channels are dealt into two groups, through a reshape to sizes that a run computes."""
        if self._channels(x) % 2 == 0:
            self._add("shuffle", [x], self.shapes[x], channels=self._channels(x))

    def attend(self, x):
        self._add(
            "attend", [x, self._partner(x, np.array_equal)], self.shapes[x], axis=self.pick([-1, -1, -2])
        )
