"""How time and memory grow: with the number of nodes, in every format, and with the size of the weights."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from deep_models import FILES
from measure import measure, onnxport, table

HERE = Path(__file__).parent
WORK = HERE.parent / "build" / "benchmarks"
DEPTHS = (500, 2000)
WIDTH = 8192
LAYERS = 16  # of 256 MiB each


def write_chain(count, folder):
    """Channels-last convolutions with a bias and an activation, so that every pass has work."""
    import numpy as np
    from onnx import helper, numpy_helper

    random, nodes, weights = np.random.default_rng(0), [], []
    for index in range(int(count) // 5):
        steps = [
            ("Transpose", [], {"perm": [0, 3, 1, 2]}),
            ("Conv", [random.normal(0, 0.5, (4, 4, 1, 1))], {}),
            ("Transpose", [], {"perm": [0, 2, 3, 1]}),
            ("Add", [random.normal(0, 0.1, 4)], {}),
            ("Tanh", [], {}),
        ]
        for name, constants, attrs in steps:
            operands = [numpy_helper.from_array(c.astype("f"), f"{name}{index}") for c in constants]
            weights += operands
            inputs = [f"t{len(nodes)}", *(operand.name for operand in operands)]
            nodes.append(helper.make_node(name, inputs, [f"t{len(nodes) + 1}"], **attrs))
    save(nodes, weights, ["N", 8, 8, 4], Path(folder))


def write_large(folder):
    """Dense layers whose weights are stored transposed and scaled, so that each must be computed."""
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights = [], [numpy_helper.from_array(np.float32(2), "two")]
    with Path(folder, "source.data").open("wb") as file:
        for index in range(LAYERS):
            weight = TensorProto(name=f"w{index}", dims=[WIDTH, WIDTH], data_type=TensorProto.FLOAT)
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="source.data")
            weight.external_data.add(key="offset", value=str(file.tell()))
            weights.append(weight)
            (np.roll(np.eye(WIDTH, dtype="f"), index + 1, 1) / 2).tofile(file)
            nodes += [
                helper.make_node("Transpose", [weight.name], [f"u{index}"]),
                helper.make_node("MatMul", [f"t{3 * index}", f"u{index}"], [f"v{index}"]),
                helper.make_node("Mul", [f"v{index}", "two"], [f"t{3 * index + 3}"]),
            ]
    save(nodes, weights, [1, WIDTH], Path(folder))


def write_frozen(folder):
    """Convolutions whose kernels sit inside the protobuf, and must be transposed."""
    import numpy as np
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder("float32", [1, 8, 8, 2048], "x")
        for seed in range(7):
            x = tf.nn.relu(
                tf.nn.conv2d(x, np.random.default_rng(seed).random((3, 3, 2048, 2048), "f"), 1, "SAME")
            )
    Path(folder, "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())


def save(nodes, weights, shape, folder):
    from onnx import TensorProto, helper

    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name in ("t0", nodes[-1].output[0])
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "g", *ends, weights), opset_imports=[helper.make_opsetid("", 18)]
    )
    (folder / "source.onnx").write_bytes(model.SerializeToString())


def run_large(path):
    import numpy as np
    import onnxruntime

    x = np.arange(WIDTH, dtype="f")[None]
    (y,) = onnxruntime.InferenceSession(path).run(None, {"t0": x})
    np.testing.assert_array_equal(y, np.roll(x, -sum(range(LAYERS + 1))))


def in_child(function, *arguments):
    subprocess.run([sys.executable, __file__, function.__name__, *map(str, arguments)], check=True)


def chains(folder, earlier):
    source, output = Path(folder, "source.onnx"), Path(folder, "out.onnx")
    for count in (10_000, 30_000, 100_000):
        in_child(write_chain, count, folder)
        now = measure(onnxport(source, output), output, repeats=3)
        yield f"A chain of {count:,} nodes", now
        if earlier:
            yield "The same, before", measure(onnxport(source, output), output, 1, {"PYTHONPATH": earlier})


def large_models(folder):
    source, output = Path(folder, "source.onnx"), Path(folder, "out.onnx")
    in_child(write_large, folder)
    cost = measure(onnxport(source, output), output)
    in_child(run_large, output)
    yield "4.3 GB of weights, checked in onnxruntime", cost
    in_child(write_frozen, folder)
    yield "A frozen GraphDef of 1.1 GB", measure(onnxport(Path(folder, "frozen.pb"), output), output)


def deep(format, layers):
    """Built once, by the format's framework."""
    folder = WORK / "deep" / f"{format}-{layers}"
    if not (folder / FILES[format]).exists():
        python = HERE.parent / ".venv-torch/bin/python" if format == "pytorch" else sys.executable
        subprocess.run([python, HERE / "deep_models.py", format, str(layers), folder], check=True)
    return folder / FILES[format]


def cost_of_a_layer(format, output):
    """In microseconds at each depth, beyond what a model of one layer takes."""
    least, *costs = (measure(onnxport(deep(format, n), output), output, 3).seconds for n in (1, *DEPTHS))
    return [format, *(f"{(x - least) / (n - 1) * 1e6:.0f}" for x, n in zip(costs, DEPTHS, strict=True))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", metavar="SRC", help="the src folder of an earlier release, to run too")
    earlier = parser.parse_args().before
    with tempfile.TemporaryDirectory() as folder:
        costs = [*chains(folder, earlier), *large_models(folder)]
        rows = [[title, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}"] for title, cost in costs]
        print(table(["Model", "Time, s", "Memory, MB"], rows), end="\n\n", flush=True)
        rows = [cost_of_a_layer(format, Path(folder, "out.onnx")) for format in FILES]
        print(table(["Format", *(f"Of {layers:,} layers" for layers in DEPTHS)], rows))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in globals() else main()
