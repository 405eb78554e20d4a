"""The files that Keras writes, the shapes of its models, and what is refused."""

import json
import textwrap
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import onnxport
from onnxport.cli import main
from onnxport.formats.keras.reader import read
from onnxport.translation.options import ReadOptions
from tests.kit.compare import assert_converts
from tests.kit.data import floats, ints
from tests.kit.keras import SUFFIXES, answers, both, check, every_file, in_keras, randomize, save, tf

X = floats(2, 5, 4)


def small(keras, x):
    layers = keras.layers
    y = layers.BatchNormalization(name="norm")(layers.Conv1D(3, 2, name="conv")(x))
    return layers.Dense(2, name="out")(layers.Bidirectional(layers.LSTM(3), name="both")(y))


def names(values):
    return [value.name for value in values]


def edit_config(path, change):
    with h5py.File(path, "r+") as file:
        model = json.loads(file.attrs["model_config"])
        file.attrs["model_config"] = json.dumps(change(model) or model)


@pytest.fixture
def h5(tmp_path):
    """A Keras 2 file, and its runs."""
    return tmp_path / "model.h5", save(2, tmp_path / "model.h5", small, X)


@every_file
def test_nested_models_and_shared_layers(version, suffix):
    def build(keras, x):
        layers, shared = keras.layers, keras.layers.Dense(4)
        a, b = keras.Input((5, 4)), keras.Input((5, 4))
        frozen = layers.Dense(4, trainable=False)(layers.BatchNormalization()(a))
        stack = keras.Sequential([keras.Input((5, 4)), layers.BatchNormalization(), layers.Dense(4)])
        inner = keras.Model([a, b], [shared(frozen), stack(b)])
        p, q = inner([x, layers.Dense(4)(x)])
        return inner([q, shared(shared(p))]), layers.Dense(2)(p)

    check(version, build, X, suffix=suffix)


@every_file
@pytest.mark.parametrize("declared", [True, False])
def test_sequential(tmp_path, version, suffix, declared):
    def record(keras, path):
        layers = keras.layers
        first = [keras.Input((5, 4), name="signal")] * declared
        model = keras.Sequential([*first, layers.Dense(3), layers.GRU(2), layers.Dense(1, name="score")])
        model.build((None, 5, 4))
        randomize(model)
        model.compile("adam", "mse")
        model.optimizer.build(model.trainable_variables)
        model.save(path)
        return answers(model, [[X]])[0]

    path = tmp_path / f"model.{suffix}"
    graph = assert_converts(path, [([X], in_keras(version, record, str(path)))]).model.graph
    assert names(graph.output) == ["score"]
    assert names(graph.input) == ["signal"] or not declared


@every_file
def test_dicts_name_the_inputs_and_outputs(tmp_path, version, suffix):
    def record(keras, path):
        inputs = {name: keras.Input((5, 4), name=name) for name in "ba"}
        outputs = {
            "sum": keras.layers.Add()(list(inputs.values())),
            "dense": keras.layers.Dense(2)(inputs["a"]),
        }
        inner = keras.Model(inputs, outputs)
        outer = {name: keras.Input((5, 4), name=name) for name in "ba"}
        results = inner({"a": outer["b"], "b": outer["a"]})
        model = keras.Model(outer, {"z": results["dense"], "y": results["sum"]})
        model.save(path)
        return {key: y.numpy() for key, y in model({"a": X, "b": X * 2}).items()}

    path = tmp_path / f"model.{suffix}"
    assert_converts(path, [({"a": X, "b": X * 2}, in_keras(version, record, str(path)))])


@both
def test_outputs_are_named_after_their_layers(version):
    result = check(version, lambda keras, x: keras.layers.LSTM(2, return_state=True, name="cell")(x), X)
    assert names(result.model.graph.output) == ["cell", "cell_1", "cell_2"]


@both
def test_cutting_goes_by_layer_names(tmp_path, version):
    path = tmp_path / f"model.{SUFFIXES[version]}"

    def build(keras, x):
        first = keras.layers.Dense(3, name="first")(x)
        second = keras.layers.Dense(2, name="second")(first)
        return first, second, keras.layers.Dense(1)(second)

    ((_, (first, second, _)),) = save(version, path, build, X)
    assert_converts(path, [({"first": first}, {"second": second})], inputs=["first"], outputs=["second"])


@both
def test_unzipped_compressed_and_misnamed(tmp_path, version):
    runs = save(version, tmp_path / "model.keras", small, X)
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        archive.extractall(tmp_path / "folder")
    with zipfile.ZipFile(tmp_path / "packed.h5", "w", zipfile.ZIP_DEFLATED) as archive:
        for member in (tmp_path / "folder").iterdir():
            archive.write(member, member.name)
    for source in ("folder", "folder/config.json", "folder/model.weights.h5", "packed.h5"):
        assert_converts(tmp_path / source, runs)


@pytest.mark.parametrize(("version", "name"), [(2, "old.h5"), (2, "new.weights.h5"), (3, "new.weights.h5")])
def test_architecture_with_separate_weights(tmp_path, version, name):
    def record(keras, folder):
        x = keras.Input((5, 4))
        model = keras.Model(x, small(keras, x))
        randomize(model)
        model.save_weights(f"{folder}/{name}")
        return model.to_json(), answers(model, [[X]])[0]

    text, outputs = in_keras(version, record, str(tmp_path))
    with pytest.raises(onnxport.ConversionError, match="only weights"):
        onnxport.convert(tmp_path / name)
    (tmp_path / "architecture.json").write_text(text.replace('"conv"', '"renamed"'))
    with pytest.raises(onnxport.ConversionError, match="--weights"):
        onnxport.convert(tmp_path / "architecture.json")
    assert_converts(tmp_path / "architecture.json", [([X], outputs)], weights=tmp_path / name)
    (tmp_path / name).rename(tmp_path / "architecture_weights.h5")
    assert_converts(tmp_path / "architecture.json", [([X], outputs)], warns="from architecture_weights.h5")
    (tmp_path / "architecture.h5").touch()
    with pytest.raises(onnxport.UsageError, match="--weights"):
        onnxport.convert(tmp_path / "architecture.json")


def test_keras_2_13_numbers_layers_in_steps_of_two(tmp_path):
    def build(keras, x):
        return keras.layers.Dense(4)(keras.layers.Dense(4)(keras.layers.Dense(4)(x)))

    runs = save(2, tmp_path / "model.keras", build, X)
    zipfile.ZipFile(tmp_path / "model.keras").extractall(tmp_path / "model")
    with h5py.File(tmp_path / "model" / "model.weights.h5", "r+") as file:
        file.move("layers/dense_2", "layers/dense_4")
        file.move("layers/dense_1", "layers/dense_2")
        file.move("layers", "_layer_checkpoint_dependencies")
    assert_converts(tmp_path / "model", runs)


def test_hdf5_weights_go_by_order_whatever_their_names(tmp_path):
    def record(keras, folder):
        def model(*names):
            inner = keras.Sequential([keras.Input((5, 4)), *(keras.layers.Dense(4, name=x) for x in "xy")])
            return keras.Sequential(
                [keras.Input((5, 4)), inner, *(keras.layers.Dense(4, name=x) for x in names)]
            )

        trained = model("a", "b")
        randomize(trained)
        trained.save_weights(f"{folder}/weights.h5")
        text = model("b", "a").to_json().replace('"x"', '"z"').replace('"y"', '"x"').replace('"z"', '"y"')
        loaded = keras.models.model_from_json(text)
        loaded.load_weights(f"{folder}/weights.h5")
        return text, answers(loaded, [[X]])[0]

    text, outputs = in_keras(2, record, str(tmp_path))
    (tmp_path / "model.json").write_text(text)
    assert_converts(tmp_path / "model.json", [([X], outputs)], weights=tmp_path / "weights.h5")


def test_the_weights_that_are_named_are_those_that_are_read(tmp_path):
    def record(keras, folder):
        model = keras.Sequential([keras.Input((5, 4)), keras.layers.Dense(2)])
        model.save(f"{folder}/untrained.keras")
        randomize(model)
        model.save_weights(f"{folder}/best.weights.h5")
        return answers(model, [[X]])[0]

    assert_converts(tmp_path / "best.weights.h5", [([X], in_keras(3, record, str(tmp_path)))])


@both
def test_a_nested_model_casts_its_argument(version):
    def build(keras, pixels):
        image = keras.Input((3,))
        return keras.Model(image, image - 128)(pixels)

    check(version, build, ints(2, 3, high=256, dtype="uint8"))


def test_a_nested_model_drops_or_adds_a_last_axis_of_one():
    def build(keras, x):
        layers = keras.layers
        scores = keras.Sequential([keras.Input((5,)), layers.Softmax()])(layers.Dense(1)(x))
        return keras.Sequential([keras.Input((5, 1)), layers.Conv1D(2, 2)])(layers.Flatten()(scores))

    check(2, build, X, edges=False)


@every_file
def test_an_activation_with_weights_of_its_own(version, suffix):
    def build(keras, x):
        layer = keras.layers.Dense(3, keras.layers.PReLU())
        layer(X)  # only a real call builds the activation
        return layer(x)

    check(version, build, X, suffix=suffix, edges=False)


def adapted(tokens):
    def build(keras, x):
        layer = keras.layers.StringLookup()
        layer.adapt(np.array(tokens))
        return layer(x)

    return build


@both
def test_a_vocabulary_that_ends_in_an_empty_token(version):
    check(version, adapted(["a", "a", "a", "b", "b", ""]), np.array([["a", "", "c"]], object), suffix="keras")


def test_a_token_with_a_line_break_is_refused():
    with pytest.raises(onnxport.InvalidModelError, match="has 4 tokens, but its file has 5 lines"):
        check(3, adapted(list("aaa\n\nb")), np.array([["a"]], object))


@pytest.mark.parametrize(
    ("member", "content", "message"),
    [
        ("model.weights.h5", "version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("assets/layers/string_lookup/vocabulary.txt", "<!DOCTYPE html>", "web page"),
        ("assets/layers/string_lookup/vocabulary.txt", "[UNK]\na".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_member_that_is_not_the_file(tmp_path, member, content, message):
    save(3, tmp_path / "model.keras", adapted(["a"]), np.array([["a"]], object))
    with (
        zipfile.ZipFile(tmp_path / "model.keras") as good,
        zipfile.ZipFile(tmp_path / "bad.keras", "w") as bad,
    ):
        for name in good.namelist():
            bad.writestr(name, content if name == member else good.read(name))
    with pytest.raises(onnxport.InvalidModelError, match=message):
        onnxport.convert(tmp_path / "bad.keras")


@pytest.mark.parametrize("members", [["config.json", "model.weights.h5"], ["net/model.h5"]])
def test_a_zip_with_a_password(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for name in members:
            archive.writestr(name, "secret")
            archive.getinfo(name).flag_bits |= 1
    with pytest.raises(onnxport.UnsupportedError, match="needs a password"):
        onnxport.convert(tmp_path / "model.zip")


def test_json_of_no_known_release_is_refused_where_releases_differ(tmp_path):
    def record(keras):
        return keras.Sequential([keras.Input((4, 4, 1)), keras.layers.RandomCrop(2, 2)]).to_json()

    (tmp_path / "model.json").write_text(in_keras(3, record))
    with pytest.raises(onnxport.UnsupportedError, match="does not say which wrote it"):
        onnxport.convert(tmp_path / "model.json")


def test_sharded_weights(tmp_path):
    def record(keras, path):
        model = keras.Sequential([keras.Input((5, 4)), *(keras.layers.Dense(64) for _ in range(4))])
        keras.saving.save_model(model, path, zipped=False)
        model.save_weights(f"{path}/model.weights.json", max_shard_size=2e-5)
        return answers(model, [[X]])[0]

    outputs = in_keras(3, record, str(tmp_path))
    (tmp_path / "model.weights.h5").unlink()
    assert len(list(tmp_path.glob("*.h5"))) > 1
    assert_converts(tmp_path / "config.json", [([X], outputs)])


def test_int8_layers(tmp_path):
    ids = ints(2, 5)

    def record(keras, path):
        model = keras.Sequential(
            [keras.Input((5,), dtype="int64"), keras.layers.Embedding(10, 8), keras.layers.Dense(3)]
        )
        randomize(model)
        model.quantize("int8")
        model.save(path)
        return answers(model, [[ids]])[0]

    assert_converts(tmp_path / "model.keras", [([ids], in_keras(3, record, str(tmp_path / "model.keras")))])


def test_tensorflow_js(h5, tmp_path):
    path, runs = h5
    with h5py.File(path) as file:
        topology = {"keras_version": "2.15.0", "model_config": json.loads(file.attrs["model_config"])}
        groups = file["model_weights"].values()
        weights = {
            name.removesuffix(":0"): group[name][()]
            for group in groups
            for name in group.attrs["weight_names"]
        }
    weights = dict(sorted(weights.items()))
    data = b"".join(values.tobytes() for values in weights.values())
    (tmp_path / "web").mkdir()
    (tmp_path / "web/a.bin").write_bytes(data[:50])
    (tmp_path / "web/b.bin").write_bytes(data[50:])
    specs = [{"name": name, "shape": values.shape, "dtype": "float32"} for name, values in weights.items()]
    manifest = [{"paths": ["a.bin", "b.bin"], "weights": specs}]
    model = {"format": "layers-model", "modelTopology": topology, "weightsManifest": manifest}
    (tmp_path / "web/model.json").write_text(json.dumps(model))
    assert_converts(tmp_path / "web", runs)


def test_a_file_of_keras_2_0(tmp_path):
    """Its Sequential is a bare list, and its GRU has no reset_after. Theano turned kernels round."""

    def build(keras, x):
        y = keras.layers.Conv1D(3, 2, name="conv")(x)
        return keras.layers.GRU(2, recurrent_activation="hard_sigmoid", reset_after=False, name="gru")(y)

    def aged(model):
        layers = [
            {key: layer[key] for key in ("class_name", "config")} for layer in model["config"]["layers"][1:]
        ]
        layers[0]["config"]["batch_input_shape"] = [None, 5, 4]
        del layers[1]["config"]["reset_after"]
        return {"class_name": "Sequential", "config": layers}

    runs = save(2, tmp_path / "model.h5", build, X)
    edit_config(tmp_path / "model.h5", aged)
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file.attrs.update(keras_version=np.bytes_("2.0.8"), backend=np.bytes_("theano"))
        kernel = file["model_weights/conv/conv/kernel:0"]
        kernel[...] = kernel[()][::-1]
    assert names(assert_converts(tmp_path / "model.h5", runs).model.graph.input) == ["conv_input"]


def test_upsampling_before_half_pixel_centres(tmp_path):
    image = floats(1, 3, 4, 2)
    save(
        2,
        tmp_path / "model.h5",
        lambda keras, x: keras.layers.UpSampling2D(interpolation="bilinear")(x),
        image,
    )
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file.attrs["keras_version"] = "2.2.4"
    wanted = in_keras(2, lambda _: tf.compat.v1.image.resize_bilinear(image, (6, 8)).numpy())
    assert_converts(tmp_path / "model.h5", [([image], [wanted])])


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_cudnn_layers(tmp_path, name):
    def record(keras, path):
        special = keras.Sequential(
            [keras.Input((5, 4)), getattr(tf.compat.v1.keras.layers, f"CuDNN{name}")(3)]
        )
        randomize(special)
        special.save(path)
        plain = keras.Sequential([keras.Input((5, 4)), getattr(keras.layers, name)(3)])
        plain.load_weights(path)
        Path(f"{path}.json").write_text(plain.to_json())
        return answers(plain, [[X]])[0]

    runs = [([X], in_keras(2, record, str(tmp_path / "model.h5")))]
    assert_converts(tmp_path / "model.h5", runs)
    assert_converts(tmp_path / "model.h5.json", runs, weights=tmp_path / "model.h5")


def test_nested_weights_whose_names_say_nothing(tmp_path):
    def build(keras, x):
        layers = [
            keras.layers.Dense(4, trainable=False),
            keras.layers.BatchNormalization(),
            keras.layers.Dense(4),
        ]
        return keras.Sequential([keras.Input((5, 4)), *layers], name="inner")(x)

    runs = save(2, tmp_path / "model.h5", build, X)
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        group = file["model_weights/inner"]
        for k, name in enumerate(group.attrs["weight_names"]):
            group.move(name, f"param_{k}")
        group.attrs["weight_names"] = [f"param_{k}" for k in range(8)]
    assert_converts(tmp_path / "model.h5", runs)


@pytest.mark.parametrize("suffix", ["h5", "keras"])
def test_weights_stay_in_the_file(tmp_path, suffix):
    save(3, tmp_path / f"model.{suffix}", small, X)
    kernel = read(tmp_path / f"model.{suffix}", ReadOptions()).graph.constants["conv/kernel"]
    assert len(kernel.base.base.obj) == (tmp_path / f"model.{suffix}").stat().st_size


def test_compressed_and_big_endian_weights(h5):
    path, runs = h5
    with h5py.File(path, "r+") as file:
        group = file["model_weights/out/out"]
        kernel, bias = group.pop("kernel:0")[()], group.pop("bias:0")[()]
        group.create_dataset("kernel:0", data=kernel, compression="gzip")
        group["bias:0"] = bias.astype(">f4")
    assert_converts(path, runs)


@pytest.mark.parametrize("way", ["external link", "soft link", "external storage", "virtual"])
def test_nothing_outside_the_file_is_read(h5, tmp_path, way):
    path, other = h5[0], str(tmp_path / "other.bin")
    with h5py.File(other, "w") as file:
        file["data"] = floats(2)
    with h5py.File(path, "r+") as file:
        group = file["model_weights/out/out"]
        del group["bias:0"]
        if way == "external storage":
            group.create_dataset("bias:0", (2,), "float32", external=[(other, 0, 8)])
        elif way == "virtual":
            layout = h5py.VirtualLayout((2,), "float32")
            layout[:] = h5py.VirtualSource(other, "data", (2,))
            group.create_virtual_dataset("bias:0", layout)
        else:
            group["bias:0"] = (
                h5py.ExternalLink(other, "data") if way == "external link" else h5py.SoftLink("/a")
            )
    with pytest.raises(onnxport.ConversionError, match=r"link at|another file"):
        onnxport.convert(path)


def _cycle(model):
    model["config"]["layers"][1]["inbound_nodes"] = [[["norm", 0, 0, {}]]]


def _missing_layer(model):
    del model["config"]["layers"][2]


def _without_bias(model):
    model["config"]["layers"][1]["config"]["use_bias"] = False


def _custom_activation(model):
    model["config"]["layers"][1]["config"]["activation"] = "my_activation"


def _functional_subclass(model):
    model["class_name"] = "MyModel"


def _wider(model):
    model["config"]["layers"][1]["config"]["filters"] = 5


def _subclassed(_):
    return {"class_name": "MyModel", "config": {"width": 3}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_cycle, "cycle"),
        (_missing_layer, "layers with weights"),
        (_without_bias, "has 1 weights, but the file gives it 2"),
        (_custom_activation, r"my_activation \(1x"),
        (_functional_subclass, "custom class 'MyModel'"),
        (_wider, "has 5 outputs, but its kernel"),
        (lambda model: model["config"].update(layers=3), "damaged: the layers of"),
        (_subclassed, "'MyModel'.*SavedModel"),
        (lambda _: {"class_name": "Functional"}, "lacks its 'config'"),
    ],
)
def test_refusals_name_their_cause(h5, change, message):
    edit_config(h5[0], change)
    with pytest.raises(onnxport.ConversionError, match=message):
        onnxport.convert(h5[0])


def test_a_truncated_file(h5):
    h5[0].write_bytes(h5[0].read_bytes()[:5000])
    with pytest.raises(onnxport.ConversionError, match="truncated"):
        onnxport.convert(h5[0])


def filled_in(path, body):
    """A rules file from the skeleton in a model's refusal."""
    with pytest.raises(onnxport.ConversionError, match="SavedModel") as refusal:
        onnxport.convert(path)
    text = str(refusal.value)
    rules = path.with_name("rules.py")
    skeleton = text[text.index("import onnxport") :]
    rules.write_text(skeleton.replace("    raise NotImplementedError", textwrap.indent(body, "    ")))
    return rules


@every_file
@pytest.mark.parametrize("class_name", ["Scaled", "Attention"])
def test_a_custom_layer_takes_a_rule(tmp_path, version, suffix, class_name):
    def build(keras, x):
        class Custom(keras.layers.Layer):
            def __init__(self, power, **others):
                super().__init__(**others)
                self.power = power

            def build(self, shapes):
                self.factor = self.add_weight(name="factor", shape=shapes[0][-1:])

            def call(self, pair):
                return pair[0] ** self.power * self.factor + pair[1]

            def get_config(self):
                return {**super().get_config(), "power": self.power}

        Custom.__name__ = class_name
        a = keras.Input((5, 4))
        inner = keras.Model(a, keras.layers.Dense(2)(Custom(2)([a, keras.layers.Dense(4)(a)])))
        return inner(x)

    path = tmp_path / f"model.{suffix}"
    runs = save(version, path, build, X)
    factor = "factor" if suffix == "h5" else "x2"  # a .keras file only numbers the weights
    assert_converts(path, runs, rules=filled_in(path, f"return x0**power * {factor} + x1"))


@pytest.mark.parametrize("suffix", ["h5", "keras"])
def test_a_rule_gets_the_weights_of_inner_layers_in_the_order_of_their_names(tmp_path, suffix):
    def build(keras, x):
        class Block(keras.layers.Layer):
            def build(self, shape):
                self.a = keras.layers.Dense(4, use_bias=False, name="step_10")
                self.b = keras.layers.Dense(4, use_bias=False, name="step_9")
                self.z = self.add_weight(name="z", shape=(4, 4), trainable=False)

            def call(self, x):
                return self.a(self.b(x @ self.z))

        return Block()(x)

    path = tmp_path / f"model.{suffix}"
    runs = save(3, path, build, X)
    body = "return functools.reduce(op.MatMul, [x for x in locals().values() if hasattr(x, 'dims')])"
    assert_converts(path, runs, rules=filled_in(path, f"import functools\n{body}"))


@both
def test_a_lambda_takes_a_rule_and_is_never_run(tmp_path, version):
    def build(keras, x):
        return keras.layers.Lambda(lambda x, by: x * by, arguments={"by": 3.0}, name="triple")(x)

    path = tmp_path / f"model.{SUFFIXES[version]}"
    runs = save(version, path, build, X)
    assert_converts(path, runs, rules=filled_in(path, "return {'triple': x * by}[name]"))


def test_ops_lists_the_layers():
    listed = CliRunner().invoke(main, ["ops", "keras"]).output.split()
    assert {"InputLayer", "Dense", "ConvLSTM2D", "ops.Add", "tf.reshape"} <= set(listed)
