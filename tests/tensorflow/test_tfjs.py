"""TensorFlow.js graph models, written here from a GraphDef as its converter writes them."""

import json

import numpy as np
import pytest

from onnxport import convert
from onnxport.base.errors import InvalidModelError, UnsupportedError
from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.tensorflow import TENSORFLOW, check, record, texts, tf

X = floats(1, 6, 6, 3)
SIGNATURE = {"inputs": {"image": {"name": "x0:0"}}, "outputs": {"result": {"name": "y0:0"}}}


def steps(*shape):
    """Values that float16 and a step of 1/64 both hold exactly."""
    return np.round(floats(*shape, low=-1, high=1) * 64) / 64


def as_json(serialized):
    """The nodes without their constants' values, and those values."""
    from google.protobuf import json_format

    graph, values = tf.compat.v1.GraphDef.FromString(serialized), {}
    for node in graph.node:
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            values[node.name] = tf.make_ndarray(tensor)
            tensor.CopyFrom(type(tensor)(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
    return json_format.MessageToDict(graph)["node"], values


def stored(name, value, quantized):
    spec = {
        "name": name,
        "shape": value.shape,
        "dtype": {"object": "string", "int64": "int32"}.get(value.dtype.name, value.dtype.name),
    }
    if value.dtype == object:
        return spec, b"".join(len(text).to_bytes(4, "little") + text for text in value.flat)
    if value.dtype != np.float32 or quantized is None:
        return spec, value.astype(spec["dtype"]).tobytes()
    if quantized == "float16":
        return spec | {"quantization": {"dtype": "float16"}}, value.astype("float16").tobytes()
    affine = {"dtype": quantized, "min": -1.0, "scale": 1 / 64}
    return spec | {"quantization": affine}, ((value + 1) * 64).astype(quantized).tobytes()


def write(folder, nodes, values, quantized=None, **fields):
    specs, parts = zip(*(stored(*item, quantized) for item in values.items()), strict=True)
    data, paths = b"".join(parts), ["shard1.bin", "shard2.bin"]
    (folder / paths[0]).write_bytes(data[:13])
    (folder / paths[1]).write_bytes(data[13:])
    model = {
        "modelTopology": {"node": nodes},
        "weightsManifest": [{"paths": paths, "weights": specs}],
        **fields,
    }
    (folder / "model.json").write_text(json.dumps(model))
    return folder / "model.json"


def fuse(nodes, name, op, extras, fused_ops):
    """Make the operator `name` stand for all that leads up to `name_end`."""
    by_name = {node["name"]: node for node in nodes}
    attrs = {
        "num_args": {"i": len(extras)},
        "fused_ops": {"list": {"s": [list(step.encode()) for step in fused_ops]}},
    }
    first = by_name[name]
    by_name[f"{name}_end"].update(op=op, input=first["input"] + extras, attr=first["attr"] | attrs)


@pytest.fixture(scope="module")
def network():
    def build(x):
        def prelu(y):
            return tf.where(y > 0, y, y * slope)

        bias, slope = tf.constant(steps(3), name="bias"), tf.constant(steps(1, 1, 3), name="slope")
        y = tf.identity(prelu(tf.nn.conv2d(x, steps(3, 3, 3, 3), 2, "SAME", name="conv") + bias), "conv_end")
        y = tf.nn.depthwise_conv2d(y, steps(2, 2, 3, 1), [1] * 4, "SAME", name="web")
        y = tf.nn.depthwise_conv2d(
            tf.nn.relu6(y + bias, "web_end"), steps(1, 2, 3, 1), [1] * 4, "SAME", name="own"
        )
        y = tf.identity(prelu(tf.nn.elu(y + bias, "own_end")), "prelu")
        y = tf.matmul(
            tf.reshape(y, tf.constant([-1, 27], "int64")), steps(3, 27), transpose_b=True, name="dense"
        )
        return tf.nn.leaky_relu(y + bias, name="dense_end")

    graph, runs = record(build, X)
    nodes, values = TENSORFLOW.call(as_json, graph)
    fuse(nodes, "conv", "_FusedConv2D", ["bias", "slope"], ["BiasAdd", "Prelu"])
    fuse(nodes, "web", "FusedDepthwiseConv2dNative", ["bias"], ["BiasAdd", "Relu6"])
    fuse(nodes, "own", "_FusedDepthwiseConv2dNative", ["bias"], ["BiasAdd", "Elu"])
    fuse(nodes, "dense", "_FusedMatMul", ["bias"], ["BiasAdd", "LeakyRelu"])
    next(node for node in nodes if node["name"] == "prelu").update(op="Prelu", input=["own_end", "slope"])
    return nodes, values, [({"image": X}, {"result": runs[0][1][0]})]


@pytest.mark.parametrize("quantized", [None, "float16", "uint8", "uint16"])
def test_fused_operators_and_quantized_weights(tmp_path, network, quantized):
    nodes, values, runs = network
    where = {"signature": SIGNATURE} if quantized else {"userDefinedMetadata": {"signature": SIGNATURE}}
    assert_converts(write(tmp_path, nodes, values, quantized, **where), runs)


def test_each_fused_operator_on_an_input(tmp_path):
    def build(x, rows):
        bias, slope = tf.constant(steps(3), name="bias"), tf.constant(steps(1, 1, 3), name="slope")
        return [
            tf.nn.relu(tf.nn.conv2d(x, steps(3, 3, 3, 3), 2, "VALID", name="conv") + bias, "conv_end"),
            tf.add(
                tf.nn.depthwise_conv2d(x, steps(2, 2, 3, 1), [1] * 4, "VALID", name="web"), bias, "web_end"
            ),
            tf.add(tf.matmul(rows, steps(4, 3), name="dense"), bias, "dense_end"),
            tf.identity(tf.where(x > 0, x, x * slope), "prelu"),
        ]

    def rewrite(graph):
        nodes, values = TENSORFLOW.call(as_json, graph)
        fuse(nodes, "conv", "_FusedConv2D", ["bias"], ["BiasAdd", "Relu"])
        fuse(nodes, "web", "FusedDepthwiseConv2dNative", ["bias"], ["BiasAdd"])
        fuse(nodes, "dense", "_FusedMatMul", ["bias"], ["BiasAdd"])
        next(node for node in nodes if node["name"] == "prelu").update(op="Prelu", input=["x0", "slope"])
        return write(tmp_path, nodes, values)

    check(build, X, floats(1, 4), rewrite=rewrite)


@pytest.mark.parametrize("by_id", [False, True])
def test_tables_come_from_the_initializer(tmp_path, by_id):
    def build(words):
        return tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(["oak", "é"], [0.5, 2.0]), -1.0
        ).lookup(words)

    graph, runs = record(build, texts("é", "elm"))
    nodes, values = TENSORFLOW.call(as_json, graph)
    main = [node for node in nodes if node["op"] not in ("LookupTableImportV2", "NoOp")]
    fields = {"modelInitializer": {"node": nodes}, "signature": SIGNATURE}
    if by_id:
        handle = {"name": "hash_table:0", "resourceId": 7}
        main = [{"name": n["name"], "op": "Placeholder"} if n["op"] == "HashTableV2" else n for n in main]
        fields["signature"] = SIGNATURE | {"inputs": SIGNATURE["inputs"] | {"table": handle}}
        fields["initializerSignature"] = {"outputs": {"table": handle}}
    assert_converts(write(tmp_path, main, values, **fields), runs)


@pytest.mark.parametrize("is_renamed", [False, True])
def test_constants_of_functions_are_weights_too(tmp_path, is_renamed):
    def build(x):
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * [0.5, 2.0, -1.0]), (0, x))[1]

    def library_as_json(serialized):
        from google.protobuf import json_format

        functions, values = [], {}
        for function in tf.compat.v1.GraphDef.FromString(serialized).library.function:
            nodes, own = as_json(tf.compat.v1.GraphDef(node=function.node_def).SerializeToString())
            text = json.dumps(json_format.MessageToDict(function) | {"nodeDef": nodes})
            for name, value in own.items():
                values[full := f"{function.signature.name}/{name}"] = value
                if is_renamed:
                    text = text.replace(f'"{name}"', f'"{full}"').replace(f'"{name}:', f'"{full}:')
            functions.append(json.loads(text))
        return functions, values

    graph, runs = record(build, X)
    (nodes, values), (functions, inner) = (TENSORFLOW.call(f, graph) for f in (as_json, library_as_json))
    fields = {"modelTopology": {"node": nodes, "library": {"function": functions}}, "signature": SIGNATURE}
    assert_converts(write(tmp_path, nodes, values | inner, **fields), runs)
    with pytest.raises(InvalidModelError, match="no weight for the constant"):
        convert(write(tmp_path, nodes, values, **fields))


def test_the_shard_that_is_named_is_read(tmp_path):
    def saved(factor):
        graph, runs = record(lambda x: x * np.float32([factor, 2, 3]), X)
        nodes, values = TENSORFLOW.call(as_json, graph)
        path = write(tmp_path, nodes, values, signature=SIGNATURE)
        path.write_text(path.read_text().replace(', "shard2.bin"', ""))
        return runs

    runs = saved(5)
    (tmp_path / "shard1.bin").rename(tmp_path / "best.bin")
    saved(7)
    assert_converts(tmp_path / "best.bin", runs)
    (tmp_path / "best.bin").write_bytes(bytes(40))
    with pytest.raises(UnsupportedError, match="28 bytes more"):
        convert(tmp_path / "best.bin")


def test_missing_short_and_foreign_shards_are_refused(tmp_path, network):
    path = write(tmp_path, *network[:2], signature=SIGNATURE)
    (tmp_path / "shard2.bin").write_bytes(b"short")
    with pytest.raises(InvalidModelError, match="truncated"):
        convert(path)
    (tmp_path / "shard2.bin").unlink()
    with pytest.raises(InvalidModelError, match=r"need .*shard2"):
        convert(path)
    path.write_text(path.read_text().replace("shard2.bin", "../shard2.bin"))
    with pytest.raises(InvalidModelError, match="outside the model's folder"):
        convert(path)
