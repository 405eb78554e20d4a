"""Writes tests/paddle/paddle1/: a model saved and run by Paddle 1.8.5, for what later releases changed.

Run it from the project's root, in Python 3.7 with paddlepaddle 1.8.5.
"""

import shutil
import zlib  # noqa: F401  # Paddle bundles another zlib, which must come second
from pathlib import Path

import numpy as np
from paddle import fluid
from paddle.fluid import layers
from paddle.fluid.proto import framework_pb2

FOLDER = Path("tests/paddle/paddle1")


def first_version(op, x, **attrs):
    result = x.block.create_var(dtype=x.dtype)
    x.block.append_op(type=op, inputs={"X": x}, outputs={"Out": result}, attrs=attrs)
    return result


def switch(x):
    """Blocks with no else, each of which assigns an outer variable."""
    result, total = layers.fill_constant([1], "float32", 0), layers.reduce_mean(x)
    with layers.Switch() as cases:
        for bound in (2.0, 0.0):
            with cases.case(layers.greater_than(total, layers.fill_constant([1], "float32", bound))):
                layers.assign(total + bound, result)
    return result


def build(x, a, b):
    swish = layers.swish(x)
    swish.op._set_attr("beta", 2.5)
    rows, tags = layers.reshape(x, [6, 20]), layers.reshape(a * a % b[:1], [5, 1])
    activations = [
        swish,
        layers.relu6(x, 2.0),
        layers.hard_swish(x, 4.0, 5.0, 1.0),
        layers.leaky_relu(x, 2.0),
    ]
    arithmetic = [a // b, a % b, x % layers.fill_constant([1], "float32", 0.7), layers.sign(layers.log(x))]
    scalars = [
        layers.reduce_sum(x),
        layers.mean(x),
        layers.argmax(a),
        layers.size(x),
        x[1, 2, 3, 4],
        switch(x),
    ]
    column = first_version("unsqueeze", a, axes=[1])
    shapes = [column, first_version("squeeze", column, axes=[1]), first_version("flatten", x, axis=2)]
    padded = [layers.pad2d(x, [1, 2, 0, 1], mode, 2.0) for mode in ("constant", "reflect", "edge")]
    dropped = [
        layers.one_hot(tags, 3),
        layers.cos_sim(rows, rows[:1]),
        layers.expand_as(rows[:2, :4], rows),
        layers.crop(rows, [2, 5], [1, 3]),
        layers.crop(rows, rows[:3, :2]),
    ]
    others = [
        first_version("transpose", x, axis=[0, 2, 3, 1]),
        layers.fc(x, 2),
        layers.resize_nearest(x, [7, 9]),
    ]
    others += [
        layers.mish(x, 1.5),
        layers.reduce_sum(layers.cast(a, "int32")),
        layers.strided_slice(x, [3], [3], [-1], [-2]),
        layers.pool2d(x, 2, "avg", 2, ceil_mode=True, exclusive=False),
        layers.pool2d(x, 3, "avg", 1, [1, 0, 0, 2], exclusive=False),
    ]
    dots = x.block.create_var(dtype=x.dtype)
    x.block.append_op(type="dot", inputs={"X": rows, "Y": rows}, outputs={"Out": dots})
    return [*activations, *arithmetic, *scalars, *shapes, *padded, *dropped, *others, dots]


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    x = np.random.RandomState(0).uniform(-3, 4, (2, 3, 4, 5)).astype("float32")
    inputs = {"x": x, "a": np.array([7, -7, 7, -7, -6]), "b": np.array([2, 2, -2, -2, 3])}
    executor = fluid.Executor(fluid.CPUPlace())
    fluid.default_startup_program().random_seed = 1
    outputs = build(*(fluid.data(name, array.shape, array.dtype.name) for name, array in inputs.items()))
    executor.run(fluid.default_startup_program())
    fluid.io.save_inference_model(str(FOLDER), list(inputs), outputs, executor)

    model = FOLDER / "__model__"
    description = framework_pb2.ProgramDesc.FromString(model.read_bytes())
    for op in (op for block in description.blocks for op in block.ops):
        for attr in [attr for attr in op.attrs if attr.name == "op_callstack"]:  # these hold local paths
            op.attrs.remove(attr)
    model.write_bytes(description.SerializeToString())

    program, _, fetches = fluid.io.load_inference_model(str(FOLDER), executor)
    results = executor.run(program, feed=inputs, fetch_list=fetches)
    np.savez_compressed(FOLDER / "inputs.npz", **inputs)
    np.savez_compressed(FOLDER / "outputs.npz", *results)


if __name__ == "__main__":
    main()
