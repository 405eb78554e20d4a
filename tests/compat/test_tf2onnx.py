"""The stand-ins for tf2onnx. The expected names are those that tf2onnx 1.17 gives."""

import zipfile

import onnx
import pytest

from tests.kit.command import DIGITS, command
from tests.kit.compare import assert_same, run
from tests.kit.data import floats
from tests.kit.tensorflow import TENSORFLOW, tf, v1

A, B = floats(2), floats(2, seed=1)


def interface(model):
    return (
        [x.name for x in model.graph.input],
        [y.name for y in model.graph.output],
        model.opset_import[0].version,
    )


def keras_model():
    import keras

    image = keras.Input((4, 4, 3), name="pic")
    return keras.Model(
        image, [keras.layers.Conv2D(2, 3, name="zed")(image), keras.layers.Dense(2, name="abe")(image)]
    )


def write_sources(folder):
    holder, specs = tf.Module(), [tf.TensorSpec([2], name="Zb"), tf.TensorSpec([2], name="a")]
    holder.f = tf.function(lambda zb, a: {"z": a + 1, "y": zb * 2}, input_signature=specs)
    tf.saved_model.save(holder, f"{folder}/saved", signatures=holder.f)
    holder.g = tf.function(
        lambda x: {"y": x * 2}, input_signature=[tf.TensorSpec([None, 4, 4, 3], name="input_1")]
    )
    tf.saved_model.save(holder, f"{folder}/images", signatures=holder.g)
    keras_model().save(f"{folder}/model.keras")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        total = v1.placeholder("float32", [2], "input0") + v1.placeholder("float32", [2], "input1")
        tf.identity(total, "output0")
        v1.train.write_graph(graph, folder, "frozen.pb", as_text=False)
        session.run(v1.Variable(1.0).initializer)
        v1.train.Saver().save(session, f"{folder}/ckpt")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    TENSORFLOW.call(write_sources, str(folder))
    return folder


ENDS = "--inputs input0:0,input1:0 --outputs output0:0"
GRAPH = ["input0:0", "input1:0"], ["output0:0"], 15


@pytest.mark.parametrize(
    ("flags", "expected", "values"),
    [
        ("--saved-model saved", (["zb", "a"], ["y", "z"], 15), [A * 2, B + 1]),
        ("--saved-model saved --opset 18 --tag serve", (["zb", "a"], ["y", "z"], 18), [A * 2, B + 1]),
        (
            "--saved-model saved --use-graph-names",
            (["zb:0", "a:0"], ["Identity:0", "Identity_1:0"], 15),
            [A * 2, B + 1],
        ),
        (
            "--saved-model saved --rename-inputs p,q --rename-outputs r,s",
            (["p", "q"], ["r", "s"], 15),
            [A * 2, B + 1],
        ),
        (f"--checkpoint ckpt.meta {ENDS}", GRAPH, [A + B]),
        (f"--graphdef frozen.pb {ENDS}", GRAPH, [A + B]),
        (f"--input frozen.pb {ENDS}", GRAPH, [A + B]),
    ],
)
def test_command(sources, monkeypatch, flags, expected, values):
    monkeypatch.chdir(sources)
    assert command("tf2onnx", *flags.split(), "--output", "model.onnx").exit_code == 0
    model = onnx.load("model.onnx")
    assert interface(model) == expected
    for got, want in zip(run(model, A, B), values, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--keras model.keras", {"pic:0": [4, 4, 3], "Identity:0": [4, 4, 2], "Identity_1:0": [2, 2, 2]}),
        ("--keras model.keras --rename-outputs a,b", {"pic:0": [4, 4, 3], "a": [4, 4, 2], "b": [2, 2, 2]}),
        (
            "--saved-model images --inputs input_1:0[1,4,4,3] --inputs-as-nchw input_1:0",
            {"input_1:0": [3, 4, 4], "y": [4, 4, 3]},
        ),
        ("--saved-model images --outputs Identity:0", {"input_1": [4, 4, 3], "Identity:0": [4, 4, 3]}),
        ("--saved-model images --outputs-as-nchw Identity:0", {"input_1": [4, 4, 3], "y": [3, 4, 4]}),
    ],
)
def test_tensors_go_by_the_names_in_the_traced_function(sources, monkeypatch, flags, expected):
    monkeypatch.chdir(sources)
    assert command("tf2onnx", *flags.split(), "--output", "model.onnx").exit_code == 0
    graph = onnx.load("model.onnx").graph
    sizes = [
        (x.name, [d.dim_value for d in x.type.tensor_type.shape.dim[1:]])
        for x in [*graph.input, *graph.output]
    ]
    assert sizes == list(expected.items())


def test_a_needless_flag_gets_a_notice_and_one_that_cannot_be_honoured_a_refusal(tmp_path):
    flags = ["tf2onnx", "--opset", 16, "--tflite", DIGITS, "--output", tmp_path / "model.onnx"]
    refused = command(*flags, "--concrete_function", 0)
    assert (refused.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "--concrete_function is not supported" in refused.stderr
    accepted = command(*flags, "--continue_on_error")
    assert (accepted.exit_code, "--continue_on_error has no effect" in accepted.stderr) == (0, True)


def test_a_large_model_is_a_zip(tmp_path):
    command("tf2onnx", "--tflite", DIGITS, "--large_model", "--output", tmp_path / "model.zip")
    zipfile.ZipFile(tmp_path / "model.zip").extractall(tmp_path)
    assert run(tmp_path / "__MODEL_PROTO.onnx", floats(1, 16, 16, 1))[0].shape == (1, 10)


def in_tensorflow(function):
    """Runs `function(tf2onnx)` beside TensorFlow. It gives a ModelProto, and what TensorFlow computed."""

    def call():
        from onnxport.compat import tf2onnx

        model, *rest = function(tf2onnx)
        return model.SerializeToString(), *rest

    serialized, *rest = TENSORFLOW.call(call)
    return onnx.ModelProto.FromString(serialized), *rest


def test_from_function():
    def convert(tf2onnx):
        scale = tf.Variable(3.0)
        function = tf.function(lambda z, B: (z + B * scale, z * B))
        return tf2onnx.convert.from_function(function, [tf.TensorSpec([2], name="Left"), tf.TensorSpec([2])])

    model, storage = in_tensorflow(convert)
    assert (interface(model), storage) == ((["Left", "b"], ["Identity:0", "Identity_1:0"], 15), None)
    assert_same(run(model, A, B)[0], A + 3 * B)


@pytest.mark.parametrize(("name", "expected"), [(False, "pic"), ("inp", "inp"), (None, "args_0")])
def test_from_keras(name, expected):
    x = floats(2, 4, 4, 3)

    def convert(tf2onnx):
        model, specs = keras_model(), None if name is False else [tf.TensorSpec([None, 4, 4, 3], name=name)]
        return tf2onnx.from_keras(model, specs, inputs_as_nchw=[expected])[0], [y.numpy() for y in model(x)]

    model, wanted = in_tensorflow(convert)
    assert interface(model) == ([expected], ["zed", "abe"], 15)
    for got, want in zip(run(model, x.transpose(0, 3, 1, 2)), wanted, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize(
    ("library", "kind", "expected"),
    [
        ("keras", "layers", ["scores", "boxes"]),
        ("keras", "dict", ["z", "a"]),
        ("keras", "tuple", ["Identity:0", "Identity_1:0"]),
        ("tf_keras", "tuple", ["output_1", "output_2"]),
    ],
)
def test_the_outputs_of_a_keras_model_that_has_several(library, kind, expected):
    def convert(tf2onnx):
        keras = __import__(library)

        class Own(keras.Model):
            def call(self, x):
                return {"z": x[:, :2], "a": x} if kind == "dict" else (x[:, :2], x)

        x = keras.Input((3,))
        heads = {"q": keras.layers.Dense(3, name="boxes")(x), "p": keras.layers.Dense(2, name="scores")(x)}
        model = keras.Model(x, heads) if kind == "layers" else Own()
        return tf2onnx.from_keras(model, [tf.TensorSpec([None, 3], name="x")])

    model, _ = in_tensorflow(convert)
    assert (interface(model)[1], [y.shape[1] for y in run(model, floats(1, 3))]) == (expected, [2, 3])


def test_from_graph_def_and_from_tflite(sources):
    frozen = (sources / "frozen.pb").read_bytes()
    names = {"input_names": GRAPH[0], "output_names": GRAPH[1], "tensors_to_rename": {"output0:0": "sum"}}
    model, _ = in_tensorflow(lambda tf2onnx: tf2onnx.from_graph_def(v1.GraphDef.FromString(frozen), **names))
    assert interface(model) == (GRAPH[0], ["sum"], 15)
    model, _ = in_tensorflow(lambda tf2onnx: tf2onnx.from_tflite(DIGITS, opset=13))
    assert interface(model)[::2] == (["serving_default_image:0"], 13)


def test_convert_takes_a_live_model_with_a_layer_of_its_own():
    x = floats(3, 4)

    def convert(_):
        import keras

        import onnxport

        model = keras.Sequential(
            [
                keras.Input((4,), name="x"),
                keras.layers.Lambda(lambda x: tf.cumsum(x, 1)),
                keras.layers.Dense(2),
            ]
        )
        return onnxport.convert(model).model, model(x).numpy()

    model, want = in_tensorflow(convert)
    assert_same(run(model, x)[0], want)
