"""Each kind of file, sound and damaged."""

import contextlib
import runpy
import shutil

import numpy as np
import pytest

from onnxport import convert
from onnxport.base.errors import ConversionError, InvalidModelError, UnsupportedError, UsageError
from onnxport.formats.tensorflow.rules import RULES
from tests.kit import edges
from tests.kit.compare import assert_converts
from tests.kit.data import floats, rng
from tests.kit.graphdefs import constant, node
from tests.kit.remote import ROOT
from tests.kit.tensorflow import TENSORFLOW, record, session, texts, tf, v1

X, WEIGHTS = floats(2, 70), floats(70, 80, low=-1, high=1)


def test_the_table_of_signatures_is_the_installed_tensorflows():
    tool = ROOT / "tools" / "derive_tensorflow_ops.py"
    derived = TENSORFLOW.call(lambda: runpy.run_path(str(tool))["derive"]())
    assert derived == runpy.run_path(str(tool))["TARGET"].read_text()


def test_there_are_over_400_operators():
    assert len(RULES.rules) > 400


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A SavedModel with two signatures, whose weights are sliced over several files."""

    def save(folder):
        root = tf.Module()
        root.weights, root.unused = tf.Variable(WEIGHTS), tf.Variable(floats(90, 90))
        root.words, root.phase = tf.Variable(["é", "", "x" * 200]), tf.Variable(1 + 2j)
        spec = [tf.TensorSpec([None, 70], name="x")]

        @tf.function(input_signature=spec)
        def serve(x):
            return {"y": tf.tanh(tf.matmul(x, root.weights, name="product")), "x": -x}

        other = tf.function(lambda x: {"words": root.words.read_value(), "size": tf.abs(root.phase)}, spec)
        policy = tf.train.experimental.MaxShardSizePolicy(5000)
        options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
        tf.saved_model.save(root, folder, {"serving_default": serve, "other": other}, options)
        return [{key: y.numpy() for key, y in function(X).items()} for function in (serve, other)]

    folder = tmp_path_factory.mktemp("saved")
    main, other = TENSORFLOW.call(save, str(folder))
    assert len(list(folder.glob("variables/*.data-*"))) > 5
    return folder, main, other


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "model")


def test_signatures_name_the_inputs_and_outputs(saved):
    folder, main, other = saved
    assert_converts(folder, [({"x": X}, {"y": main["y"], "x_output": main["x"]})], warns="name is taken")
    assert_converts(folder / "saved_model.pb", [({"x": X}, other)], signature="other", tag="serve")
    with pytest.raises(UsageError, match="'other', 'serving_default'"):
        convert(folder, signature="predict")
    with pytest.raises(UsageError, match="--tag can be 'serve'"):
        convert(folder, tag="train")


def test_tensors_inside_a_function_can_be_inputs_and_outputs(saved):
    folder, main, _ = saved
    with pytest.raises(UsageError, match=r"did you mean '[\w/]+/product:0'") as error:
        convert(folder, outputs=["StatefulPartitionedCall/produkt"])
    product = str(error.value).split("'")[3]
    assert_converts(folder, [([X], [X @ WEIGHTS])], outputs=[product], atol=1e-4)
    assert_converts(folder, [({product: X @ WEIGHTS}, {"y": main["y"]})], inputs=[product], outputs=["y"])


def test_a_saved_model_as_text(saved, copy):
    def rewrite(folder):
        from tensorflow.python.saved_model.loader_impl import parse_saved_model

        return str(parse_saved_model(folder))

    (copy / "saved_model.pbtxt").write_text(TENSORFLOW.call(rewrite, str(copy)))
    (copy / "saved_model.pb").unlink()
    assert_converts(copy, [([X], [saved[1]["y"]])], outputs=["y"])


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda v: [flip(path, -1) for path in v.glob("*.data-*")], "checksum does not match"),
        (lambda v: [path.write_bytes(b"") for path in v.glob("*.data-*")], "truncated"),
        (lambda v: [path.unlink() for path in v.glob("*.data-*")], "variables need"),
        (lambda v: flip(v / "variables.index", 20), "checksum does not match"),
        (lambda v: flip(v / "variables.index", -1), "not the index of a checkpoint"),
        (shutil.rmtree, "give --weights"),
    ],
)
def test_damaged_variables_are_refused_and_nothing_is_written(copy, tmp_path, damage, message):
    damage(copy / "variables")
    with pytest.raises(InvalidModelError, match=message):
        convert(copy, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_the_output_never_replaces_the_variables(copy):
    with pytest.raises(UsageError, match="part of the source model"):
        convert(copy, copy / "variables" / "variables.index")


def test_an_index_compressed_with_snappy(saved, copy):
    import cramjam

    from onnxport.formats.protobuf import read_varint
    from onnxport.formats.tensorflow.checkpoint import _checksum
    from onnxport.writer.wire import _varint

    path = copy / "variables" / "variables.index"
    data, numbers, position = path.read_bytes(), [], -48 % path.stat().st_size
    for _ in range(4):
        number, position = read_varint(data, position)
        numbers.append(number)
    block = bytes(cramjam.snappy.compress_raw(data[numbers[2] : numbers[2] + numbers[3]])) + b"\1"
    handles = b"".join(map(_varint, [*numbers[:2], len(data), len(block) - 1]))
    path.write_bytes(
        data + block + _checksum(block).to_bytes(4, "little") + handles.ljust(40, b"\0") + data[-8:]
    )
    assert_converts(copy, [([X], [saved[1]["y"]])], outputs=["y"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """TensorFlow 1's training graph with a partitioned variable: as a checkpoint and as a SavedModel."""

    def save(folder):
        with tf.Graph().as_default() as graph, session() as running:
            x, labels = v1.placeholder("float32", [None, 70], "x"), v1.placeholder("float32", name="labels")
            weights = v1.get_variable("w", (70, 80), partitioner=v1.fixed_size_partitioner(3, axis=1))
            y = tf.tanh(x @ weights * v1.placeholder_with_default(0.5, [], "scale"), "y")
            loss = tf.reduce_mean((y - labels) ** 2)
            step = v1.train.AdamOptimizer().minimize(loss)
            v1.summary.scalar("loss", loss)
            running.run(v1.global_variables_initializer())
            running.run(step, {x: X, labels: 1.0})
            v1.train.Saver().save(running, f"{folder}/checkpoint/model.ckpt-7")
            tf.io.write_graph(graph, folder, "graph.pbtxt")
            v1.saved_model.simple_save(running, f"{folder}/saved", {"features": x}, {"scores": y})
            return running.run(y, {x: X}), running.run(y, {x: X, "scale:0": 2.0})

    folder = tmp_path_factory.mktemp("trained")
    return folder, *TENSORFLOW.call(save, str(folder))


def test_a_checkpoint_of_a_training_graph(trained):
    folder, y, scaled = trained
    assert_converts(
        folder / "checkpoint", [({"x:0": X}, {"y:0": y})], outputs=["y"], warns="took 'x:0' as inputs"
    )
    assert_converts(
        folder / "checkpoint", [([X, np.float32(2)], [scaled])], inputs=["x:0", "scale"], outputs=["y:0"]
    )


def test_a_saved_model_from_tensorflow_1(trained):
    assert_converts(trained[0] / "saved", [({"features": X}, {"scores": trained[1]})])


def test_a_graph_that_is_not_frozen_needs_its_checkpoint(trained):
    folder, y, _ = trained
    with pytest.raises(InvalidModelError, match="--weights"):
        convert(folder / "graph.pbtxt", outputs=["y"])
    for weights in ("checkpoint", "checkpoint/model.ckpt-7", "checkpoint/model.ckpt-7.index"):
        assert_converts(
            folder / "graph.pbtxt", [([X], [y])], inputs=["x"], outputs=["y"], weights=folder / weights
        )


def test_ragged_inputs_and_outputs_are_their_components(tmp_path):
    def save(folder):
        spec = tf.RaggedTensorSpec([None, None], "float32")
        tf.saved_model.save(
            tf.Module(), folder, tf.function(lambda rows: {"y": tf.reduce_sum(rows, 1)}, [spec])
        )
        serve = tf.saved_model.load(folder).signatures["serving_default"]
        return serve(**{name: tf.constant(x) for name, x in inputs.items()})["y"].numpy()

    inputs = {"rows": floats(5), "rows_1": np.int64([0, 3, 3, 5])}
    assert_converts(tmp_path, [(inputs, [TENSORFLOW.call(save, str(tmp_path))])])


def graph_of(build):
    def serialize():
        with tf.Graph().as_default() as graph:
            build()
        return graph.as_graph_def().SerializeToString()

    return TENSORFLOW.call(serialize)


def interface(result):
    graph = result.model.graph
    return [
        {v.name: [d.dim_value or d.dim_param for d in v.type.tensor_type.shape.dim] for v in values}
        for values in (graph.input, graph.output)
    ]


def test_inputs_and_outputs_are_found_and_announced():
    def build():
        x, keep = v1.placeholder("float32", name="x"), v1.placeholder("float32", name="keep")
        y = tf.nn.conv2d(tf.nn.relu(x / 255.0), floats(1, 1, 3, 2), 1, "SAME") / keep
        tf.math.top_k(tf.cond(keep > 0, lambda: y, lambda: -y), name="best")
        v1.summary.histogram("y", y), tf.constant(3), tf.shape(y)[0], v1.placeholder("int32", name="unused")

    result = convert(graph_of(build))
    inputs, outputs = interface(result)
    assert {name: len(dims) for name, dims in inputs.items()} == {"x:0": 4, "keep:0": 0}
    assert list(outputs) == ["best:0", "best:1"]
    assert all(
        any(text in w for w in result.warnings)
        for text in ("'x:0', 'keep:0' as inputs", "'best:1' as outputs", "rank 4")
    )


def test_the_result_of_a_loop_is_found_as_an_output():
    def build(x):
        return tf.while_loop(lambda i, _: i < 2, lambda i, total: (i + 1, total + x[i, 0]), [0, 0.0])[1]

    assert_converts(*record(build, X, dataflow=True), warns=["'y0:0' as outputs", "'x0:0' as inputs"])


def test_what_a_queue_or_an_iterator_gives_becomes_an_input():
    def build():
        queue = tf.queue.FIFOQueue(9, ["float32", "int32"], [[3], []])
        batch = v1.data.make_initializable_iterator(tf.data.Dataset.from_tensors(floats(3))).get_next(
            name="next"
        )
        tf.add(queue.dequeue_many(2, name="batch")[0], batch, name="y")

    runs = [({"batch:0": floats(2, 3), "next:0": floats(3)}, [floats(2, 3) + floats(3)])]
    assert_converts(graph_of(build), runs, outputs=["y"], warns="as inputs")


def test_cutting_past_an_operator_that_cannot_be_converted():
    def build():
        image = tf.io.decode_jpeg(tf.io.read_file(v1.placeholder("string", [], "file")), name="decoded")
        tf.negative(tf.abs(tf.square(tf.cast(image, "float32", "pixels"))), name="y")

    graph = graph_of(build)
    with pytest.raises(
        UnsupportedError, match=r"(?s)DecodeJpeg.*model.s start. To convert the rest, add --inputs decoded:0"
    ):
        convert(graph)
    result = convert(graph, inputs=["pixels"], shapes={"pixels": [4, "W", 3]})
    assert interface(result) == [{"pixels:0": [4, "W", 3]}, {"y:0": [4, "W", 3]}]
    assert len(interface(convert(graph, inputs=["decoded"]))[0]["decoded:0"]) == 3


@pytest.mark.parametrize("op", ["AddV2", "Cross"])
def test_every_input_without_a_rank_is_listed(op):
    text = "".join(node(name, "Placeholder", dtype="type: DT_FLOAT") for name in "ab")
    with pytest.raises(UnsupportedError, match="--shape a:0=DIMS --shape b:0=DIMS"):
        convert((text + node("y", op, "a", "b")).encode())


PLACEHOLDER = node("x", "Placeholder", dtype="type: DT_FLOAT", shape="shape { dim { size: 2 } }")


def test_a_frozen_graph_whose_saver_assigns_to_constants_is_verified(tmp_path):
    rest = node("save", "Assign", "w", "w", T="type: DT_FLOAT") + node(
        "y", "Mul", "x", "w", T="type: DT_FLOAT"
    )
    (tmp_path / "frozen.pbtxt").write_text(PLACEHOLDER + constant("w", "DT_FLOAT", "float_val: 3") + rest)
    assert convert(tmp_path / "frozen.pbtxt", outputs=["y"], verify=True).verification.verdict == "match"


FUNCTION = """library { function {
    signature { name: "f" input_arg { name: "a" } output_arg { name: "b" } }
    node_def { name: "again" op: "f" input: "a" }
    ret { key: "b" value: "again:b:0" }
} }"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (node("y", "Neg", "missing"), "reads 'missing:0'"),
        (node("y", "Neg", "z") + node("z", "Neg", "y"), "cycle"),
        (node("y", "Neg", "x") + node("y", "Abs", "x"), "same name"),
        (node("y", "f", "x") + FUNCTION, "recursive"),
        (
            node("y", "PartitionedCall", "x", f='func { name: "g" }', Tout="list { type: DT_FLOAT }"),
            "does not hold it",
        ),
        (node("y", "Split", "x", "x", num_split="i: 99999999999"), "num_split"),
        (
            node(
                "y",
                "Const",
                value="tensor { dtype: DT_FLOAT tensor_shape { dim { size: 9 } } tensor_content: 'a' }",
            ),
            "does not fit",
        ),
        (
            node("y", "Const", value="tensor { dtype: DT_FLOAT tensor_shape { dim { size: -4 } } }"),
            "cannot have the shape",
        ),
        (node("y", "Merge", "x", "x", N="i: 2"), "does not join the branches"),
        ('node { name: "y', "truncated or damaged"),
    ],
)
def test_an_unsound_graph_is_refused_with_its_cause(text, message):
    with pytest.raises(ConversionError, match=message):
        convert((PLACEHOLDER + text).encode(), outputs=["y"])


def run_text(text, outputs, feeds, setup=()):
    from google.protobuf import text_format

    with tf.Graph().as_default(), session() as running:
        tf.import_graph_def(text_format.Parse(text, v1.GraphDef()), name="")
        running.run(list(setup))
        return running.run([f"{name}:0" for name in outputs], {f"{name}:0": x for name, x in feeds.items()})


def test_operators_that_only_old_graphs_hold():
    single, vector = {"T": "type: DT_FLOAT"}, "tensor_shape { dim { size: 2 } } float_val: [0.5, 2]"
    text = node("x", "Placeholder", dtype="type: DT_FLOAT", shape="shape {}") + constant(
        "c", "DT_FLOAT", vector
    )
    text += node("host", "HostConst", dtype="type: DT_FLOAT", value=f"tensor {{ dtype: DT_FLOAT {vector} }}")
    text += node(
        "pooled",
        "MaxPool",
        "x",
        **single,
        **dict.fromkeys(["ksize", "strides"], "list { i: [1, 1, 2, 1] }"),
        padding='s: "SAME"',
    )
    flags = {"variance_epsilon": "f: 0.1", "scale_after_normalization": "b: true"}
    text += node(
        "norm", "BatchNormWithGlobalNormalization", "pooled", "c", "c", "host", "c", **single, **flags
    )
    text += node("coarse", "QuantizeAndDequantize", "norm", **single)
    text += "versions { producer: 5 }"
    x, outputs = floats(1, 2, 3, 2), ["norm", "coarse"]
    runs = [([x], TENSORFLOW.call(run_text, text, outputs, {"x": x}))]
    assert_converts(text.encode(), runs, inputs=["x"], outputs=outputs, warns="rank 4")

    def norm(inputs):
        return run_text(text, ["norm"], {"pooled": inputs[0]})

    runs, variants = [([x], TENSORFLOW.call(norm, [x]))], edges.variants([x], [True])
    variants = TENSORFLOW.call(edges.answered, variants, norm)
    assert_converts(text.encode(), runs, edges=variants, inputs=["pooled"], outputs=["norm"])


def test_a_conditional_whose_predicate_was_folded_into_copies():
    single = {"T": "type: DT_FLOAT"}
    text = PLACEHOLDER + "".join(constant(name, "DT_BOOL", "bool_val: false") for name in "pq")
    text += node("s", "Switch", "x", "p", **single) + node("t", "Switch", "x", "q", **single)
    text += node("n", "Neg", "s", **single) + node("m", "Merge", "n", "t:1", N="i: 2", **single)
    text += node("y", "Merge", "m", N="i: 1", **single)
    text += constant("w", "DT_STRING", r'tensor_shape { dim { size: 2 } } tensor_content: "\002\001abc"')
    runs = [([floats(2)], TENSORFLOW.call(run_text, text, ["y", "w"], {"x": floats(2)}))]
    assert_converts(text.encode(), runs, inputs=["x"], outputs=["y", "w"])


def test_channels_first_agrees_with_channels_last():
    """TensorFlow runs these operators channels-first only on a GPU."""

    def layers(x, layout):
        y = tf.nn.conv2d(x, floats(3, 2, 4, 4), (2, 1), "SAME", layout)
        y = tf.nn.conv2d_transpose(y, floats(3, 2, 4, 4), tf.shape(x), (2, 1), "SAME", layout)
        y = tf.nn.depthwise_conv2d(y, floats(2, 2, 4, 1), (1, 1, 1, 1), "SAME", layout)
        y = tf.nn.avg_pool2d(tf.nn.max_pool2d(y, (2, 3), 1, "SAME", layout), (3, 2), (1, 2), "SAME", layout)
        return tf.nn.space_to_depth(tf.nn.depth_to_space(y, 2, layout), 2, layout)

    def channels_first():
        x = tf.transpose(v1.placeholder("float32", [None, None, None, 4], "x"), (0, 3, 1, 2))
        tf.transpose(layers(x, "NCHW"), (0, 2, 3, 1), name="y")

    runs = record(lambda x: layers(x, "NHWC"), floats(2, 5, 6, 4, low=-0.1, high=0.1))[1]
    assert_converts(graph_of(channels_first), runs, inputs=["x"], outputs=["y"], atol=1e-4)


def test_a_vocabulary_beside_a_frozen_graph(tmp_path):
    (tmp_path / "words.txt").write_text("oak\nelm\n")
    text = node("x", "Placeholder", dtype="type: DT_STRING", shape="shape { dim { size: -1 } }")
    text += constant("path", "DT_STRING", f'string_val: "{tmp_path}/words.txt"') + constant(
        "none", "DT_INT64", "int64_val: -1"
    )
    text += node("table", "HashTable", key_dtype="type: DT_STRING", value_dtype="type: DT_INT64")
    text += node(
        "fill", "InitializeTableFromTextFile", "table", "path", key_index="i: -2", value_index="i: -1"
    )
    text += node("y", "LookupTableFind", "table", "x", "none", Tin="type: DT_STRING", Tout="type: DT_INT64")
    runs = [
        ([texts("elm", "ash")], TENSORFLOW.call(run_text, text, ["y"], {"x": texts("elm", "ash")}, ["fill"]))
    ]
    (tmp_path / "model.pbtxt").write_text(text.replace(str(tmp_path), "/the/authors/folder"))
    assert_converts(tmp_path / "model.pbtxt", runs, inputs=["x"], outputs=["y"])
    (tmp_path / "words.txt").unlink()
    with pytest.raises(InvalidModelError, match=r"'words\.txt' is missing"):
        convert(tmp_path / "model.pbtxt")


def test_cutting_after_an_unknown_operator():
    text = (
        PLACEHOLDER
        + node("own", "MyOwnOp", "x")
        + node("y", "Cast", "own:2", SrcT="type: DT_INT32", DstT="type: DT_FLOAT")
    )
    runs = [([np.int32([1, 2])], [np.float32([1, 2])])]
    assert_converts(text.encode(), runs, inputs=["own:2"], outputs=["y"], shapes={"own:2": [None]})


def test_branches_of_different_types_are_refused():
    text = node("p", "Placeholder", dtype="type: DT_BOOL", shape="shape {}") + node("s", "Switch", "x", "p")
    text += node("c", "Cast", "s:1", DstT="type: DT_INT32") + node("y", "Merge", "s", "c", N="i: 2")
    with pytest.raises(InvalidModelError, match=r"int32\[2\] on one path and float32\[2\] on another"):
        convert((PLACEHOLDER + text).encode(), outputs=["y"])


def test_an_attribute_that_is_not_understood_is_a_warning():
    text = PLACEHOLDER + node("y", "Relu", "x", slope="f: 0.5", T="type: DT_FLOAT")
    assert "'slope' of Relu" in convert(text.encode(), inputs=["x"], outputs=["y"], strict=False).warnings[0]


def test_random_damage_never_escapes_as_another_error():
    def build(x):
        return tf.map_fn(
            lambda row: tf.cond(row[0] > 0, lambda: row * 2, lambda: tf.function(tf.sin)(row)), x
        )

    for dataflow in (False, True):
        graph, random = record(build, X, dataflow=dataflow)[0], rng("damage")
        for _ in range(150):
            damaged = bytearray(graph)
            damaged[random.integers(len(graph))] = random.integers(256)
            with contextlib.suppress(ConversionError):
                assert convert(bytes(damaged), outputs=["y0"]).summary.nodes
