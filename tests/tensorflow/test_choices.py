"""Where the files leave a choice of outputs or of weights, it is taken on evidence or not at all."""

import numpy as np
import pytest

from onnxport import convert
from onnxport.base.errors import InvalidModelError, UnsupportedError, UsageError
from onnxport.formats.tensorflow import schema
from tests.kit.command import command
from tests.kit.compare import assert_converts, assert_same, run
from tests.kit.data import floats
from tests.kit.graphdefs import constant, function, node
from tests.kit.tensorflow import TENSORFLOW, export, raw, session, texts, tf, v1

X = floats(2, 4)


def dense(x, units, name=None):
    return tf.add(x @ v1.Variable(floats(x.shape[1], units)), v1.Variable(floats(units)), name)


def saved(folder, build, fetched, prefix="model", **saving):
    """A checkpoint of `build(x, labels)`, and its runs."""

    def save():
        with tf.Graph().as_default(), session() as running:
            x = v1.placeholder("float32", [None, 4], "x")
            if (loss := build(x, v1.placeholder("float32", [None, 3], "labels"))) is not None:
                v1.summary.scalar("loss", loss)
                v1.train.AdamOptimizer().minimize(loss)
            running.run(v1.global_variables_initializer())
            v1.train.Saver(**saving).save(running, f"{folder}/{prefix}")
            return running.run({name: name for name in fetched}, {x: X})

    return [({"x:0": X}, TENSORFLOW.call(save))]


def cross_entropy(logits, labels):
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits))


def normalised(x, _):
    mean, variance = tf.nn.moments(dense(x, 4), [1], keepdims=True)
    tf.nn.softmax(v1.Print((x - mean) / variance, [], first_n=0), name="y")


def averaged_loss(x, labels):
    scores = tf.nn.softmax(dense(tf.nn.relu(dense(x, 5)), 3), name="y")
    loss = -tf.reduce_mean(labels * tf.math.log(scores / tf.reduce_sum(scores, 1, keepdims=True)))
    accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(scores, 1), tf.argmax(labels, 1)), "float32"))
    with tf.control_dependencies([tf.train.ExponentialMovingAverage(0.9).apply([loss, accuracy])]):
        return loss + tf.add_n(list(map(tf.nn.l2_loss, v1.trainable_variables())))


def policy_and_value(x, labels):
    hidden = tf.nn.relu(dense(x, 5))
    logits, value = dense(hidden, 3), tf.tanh(dense(hidden, 1), "value")
    tf.nn.softmax(logits, name="y")
    return cross_entropy(logits, labels) + tf.reduce_mean((value - labels[:, :1]) ** 2)


def regression(x, labels):
    return tf.reduce_mean(tf.square(dense(x, 3, "y") - labels))


def charted(x, labels):
    y = dense(x, 3, "y")
    v1.summary.scalar("zeros", tf.nn.zero_fraction(y))
    return tf.reduce_mean(tf.square(y - labels))


def autoencoder(x, _):
    return tf.reduce_mean(tf.square(tf.tanh(dense(dense(x, 2), 4, "last"), "decoded") - x))


@pytest.mark.parametrize("build", [normalised, averaged_loss, policy_and_value, regression, charted])
def test_the_outputs_are_the_predictions(tmp_path, build):
    runs = saved(tmp_path, build, ["y:0", "value:0"] if build is policy_and_value else ["y:0"])
    assert_converts(tmp_path, runs, warns=["as outputs", "took 'x:0' as inputs"])


def test_outputs_without_evidence_are_offered_and_not_taken(tmp_path):
    saved(tmp_path, autoencoder, [])
    with pytest.raises(UsageError, match=r"\n  --outputs last:0 +AddV2\n  --outputs decoded:0 +Tanh$"):
        convert(tmp_path)
    assert "decoded:0" in command("inspect", tmp_path).stdout


@pytest.mark.parametrize("named", ["", "old.ckpt", "old.ckpt.meta"])
def test_a_checkpoint_in_a_single_file(tmp_path, named):
    def build(x, _):
        parts = v1.get_variable("parts", [4, 300], partitioner=v1.fixed_size_partitioner(2))
        tf.multiply(dense(x @ parts, 3), tf.cast(v1.Variable(7, dtype="int64"), "float32"), "y")

    runs = saved(tmp_path, build, ["y:0"], "old.ckpt", write_version=1)
    assert_converts(tmp_path / named, runs, inputs=["x:0"], outputs=["y:0"], atol=1e-3)


def test_the_restoring_operators_of_early_releases(tmp_path):
    def build(x, _):
        w, b = v1.Variable(floats(4), name="w"), v1.Variable(2.0, name="b")
        file = tf.constant("", name="early/Const")
        values = raw.Restore(file_pattern=file, tensor_name="w", dt="float32")
        bias = raw.RestoreSlice(file_pattern=file, tensor_name="b", shape_and_slice="", dt="float32")
        tf.group(w.assign(values), b.assign(bias), name="early/restore_all")
        tf.add(x * w, b, "y")

    runs = saved(tmp_path, build, ["y:0"], "old.ckpt", write_version=1)
    assert_converts(tmp_path, runs, inputs=["x:0"], outputs=["y:0"], saver="early")


def test_a_prediction_that_is_also_compared_in_another_shape(tmp_path):
    def build(x, labels):
        y = dense(x, 3, "y")
        return tf.reduce_mean(abs(y - labels)) + cross_entropy(y, labels)

    assert_converts(tmp_path, saved(tmp_path, build, ["y:0"]), warns=["as outputs", "as inputs"])


@pytest.mark.parametrize(("version", "first"), [(b"\x08\x01", b"\x3a\x00"), (b"", b"")])
def test_a_saved_model_that_starts_otherwise(tmp_path, version, first):
    runs = export(lambda: (tf.Module(), lambda x: {"y": -x}), tmp_path, {"x": X})
    stored = tmp_path / "saved_model.pb"
    (graph,) = schema.select(memoryview(stored.read_bytes()), "SavedModel", "meta_graphs")
    graph = first + bytes(graph)
    stored.write_bytes(version + b"\x12%c%c%b" % (len(graph) % 128 + 128, len(graph) // 128, graph))
    assert_converts(tmp_path, runs)


def test_a_state_without_a_shape_has_the_rank_of_what_it_is_joined_to():
    def build():
        with tf.Graph().as_default() as graph:
            x, state = v1.placeholder("float32", [None, 4], "x"), v1.placeholder("float32", None, "state")
            tf.matmul(tf.concat([x, tf.split(state, 2, 1)[1]], 1), floats(6, 2), name="y")
        return graph.as_graph_def().SerializeToString()

    assert any("taken to have rank 2" in text for text in convert(TENSORFLOW.call(build)).warnings)


def test_a_state_without_a_shape_has_the_rank_that_it_is_broadcast_to():
    def build():
        with tf.Graph().as_default() as graph:
            x, state = v1.placeholder("float32", [None, 4], "x"), v1.placeholder("float32", None, "state")
            half = tf.split(tf.matmul(x, floats(4, 6)) * 2, 2, 1)[1]
            tf.add(half, tf.broadcast_to(state, tf.shape(half)), name="y")
        return graph.as_graph_def().SerializeToString()

    assert any("taken to have rank 2" in text for text in convert(TENSORFLOW.call(build)).warnings)


def test_a_checkpoint_whose_prefix_is_empty(tmp_path):
    assert_converts(tmp_path, saved(tmp_path, regression, ["y:0"], ""), warns=["as outputs", "as inputs"])


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """Two steps of which only the first has a .meta file, and the graph before and after its Savers."""

    def save(folder):
        with tf.Graph().as_default() as graph, session() as running:
            x, weights = v1.placeholder("float32", [None, 4], "x"), v1.Variable(floats(4), name="w")
            y, averages = tf.multiply(x, weights, "y"), tf.train.ExponentialMovingAverage(0.9)
            averages.apply([weights])
            tf.io.write_graph(graph, folder, "bare.pbtxt")
            v1.train.Saver(averages.variables_to_restore(), name="averages")
            saver = v1.train.Saver()
            tf.io.write_graph(graph, folder, "savers.pbtxt")
            v1.train.Saver(
                name="twin",
                var_list={"w": averages.average(weights), averages.average_name(weights): weights},
            )
            tf.io.write_graph(graph, folder, "twins.pbtxt")
            running.run(v1.global_variables_initializer())
            answers = []
            for step in (1, 2):
                saver.save(running, f"{folder}/steps/ckpt", step, write_meta_graph=step == 1)
                answers.append([([X], [running.run(y, {x: X})])])
                running.run(weights.assign(weights + 1))
            return answers

    folder = tmp_path_factory.mktemp("steps")
    return folder, *TENSORFLOW.call(save, str(folder))


ENDS = {"inputs": ["x"], "outputs": ["y"]}


@pytest.mark.parametrize(
    ("name", "step"),
    [("ckpt-1", 1), ("ckpt-1.meta", 1), ("ckpt-2", 2), ("ckpt-2.index", 2), ("checkpoint", 2), ("", 2)],
)
def test_the_step_that_is_named_is_read(steps, name, step):
    result = assert_converts(steps[0] / "steps" / name, steps[step], **ENDS)
    read = sorted(path.rpartition("/")[2] for path in result.summary.sources)
    assert read == sorted(["ckpt-1.meta", f"ckpt-{step}.index", f"ckpt-{step}.data-00000-of-00001"])


def test_the_saver_is_the_one_that_wrote_the_checkpoint(steps):
    folder, averaged, last = steps
    options = {"weights": folder / "steps", **ENDS}
    assert_converts(folder / "savers.pbtxt", last, **options)
    assert_converts(folder / "bare.pbtxt", last, **options)
    assert_converts(folder / "savers.pbtxt", averaged, saver="averages", **options)
    assert convert(folder / "bare.pbtxt", verify=True, **options).verification.verdict == "match"
    with pytest.raises(UsageError, match="\n  --saver save\n  --saver twin"):
        convert(folder / "twins.pbtxt", **options)


def placeholder(name, dtype="DT_FLOAT", shape="dim { size: -1 }"):
    return node(name, "Placeholder", dtype=f"type: {dtype}", shape=f"shape {{ {shape} }}")


def test_a_frozen_graph_takes_no_weights(steps):
    with pytest.raises(UsageError, match="is frozen"):
        convert((placeholder("x") + node("y", "Sin", "x")).encode(), weights=steps[0] / "steps")


def lookups(folder, words, count=1, value_type="DT_INT64", **columns):
    (folder / "words.txt").write_bytes(words)
    text = node("table", "HashTableV2", key_dtype="type: DT_STRING", value_dtype=f"type: {value_type}")
    text += constant("file", "DT_STRING", 'string_val: "words.txt"') + constant("none", value_type, "")
    columns = {"key_index": "i: -2", "value_index": "i: -1"} | columns
    text += node("fill", "InitializeTableFromTextFileV2", "table", "file", **columns)
    for k in range(count):
        text += placeholder(f"x{k}", "DT_STRING") + node(
            f"y{k}", "LookupTableFindV2", "table", f"x{k}", "none"
        )
    (folder / "graph.pbtxt").write_text(text)
    return folder / "graph.pbtxt"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\nsize 231508\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<title>Sign in</title>\n", "web page"),
        (b"oak\n\nelm\n", "line 2 of .*words.txt is blank"),
        (b"oak\nelm\noak\n", "has 'oak' twice"),
    ],
)
def test_what_is_no_vocabulary_is_refused(tmp_path, words, message):
    with pytest.raises(InvalidModelError, match=message):
        convert(lookups(tmp_path, words))


def test_an_offset_is_added_to_a_column_of_int32(tmp_path):
    graph = lookups(
        tmp_path, b"oak\t3\n", 1, "DT_INT32", key_index="i: 0", value_index="i: 1", offset="i: 10"
    )
    result = convert(graph)
    assert_same(run(result.model, texts("oak"))[0], np.int32([13]))
    assert str(tmp_path / "words.txt") in result.summary.sources


def test_a_table_is_stored_once(tmp_path):
    words = b"".join(b"word%d\n" % k for k in range(2000))
    one, nine = (convert(lookups(tmp_path, words, count)) for count in (1, 9))
    assert nine.summary.size < 1.2 * one.summary.size
    assert np.ravel(run(nine.model, *(texts(f"word{k}") for k in range(9)))).tolist() == list(range(9))


def test_a_binary_graph_whose_first_bytes_could_be_text():
    def serialize():
        with tf.Graph().as_default() as graph:
            tf.sin(v1.placeholder("float32", [1, 4, 4, 3], "x" * 58), "y")
        return graph.as_graph_def().SerializeToString()

    graph = TENSORFLOW.call(serialize)
    assert graph[1:2].islower() and graph[2:4] == b"\n:"
    assert convert(graph).summary.nodes == 1


def test_calls_that_make_too_many_nodes_are_counted_before_they_are_built():
    functions = [function(f"f{k}", f"f{k + 1}", f"f{k + 1}") for k in range(40)] + [function("f40", "Sin")]
    with pytest.raises(UnsupportedError, match="2,000,000 nodes"):
        convert((placeholder("x") + node("y", "f0", "x") + f"library {{ {''.join(functions)} }}").encode())


def test_an_attribute_of_the_wrong_kind_is_damage():
    with pytest.raises(InvalidModelError, match="Placeholder 'x': its attribute 'shape' cannot be 3"):
        convert((node("x", "Placeholder", shape="i: 3") + node("y", "Sin", "x")).encode())
