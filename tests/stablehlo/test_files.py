"""The containers, the names in them, and what is refused."""

import re

import numpy as np
import onnx
import pytest

import onnxport
from onnxport import op
from tests.kit import tensorflow as tensorflow_kit
from tests.kit.command import command
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import bools, floats, ints
from tests.kit.edges import KINDS, MIXED
from tests.kit.jax import JAX, as_module, check, jax, jnp, lax, save
from tests.kit.remote import module
from tests.kit.tensorflow import tf

WEIGHTS = floats(70, 60, low=-0.2, high=0.2)
VECTOR = "tensor<3xf32>"
# One for each version of MLIR's bytecode, and the first with each later version of an operator.
VERSIONS = ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.1.0", "1.6.0", "1.10.0"]


def signature(values):
    return {x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in values}


def of_every_syntax(x, rows):
    """It has an operator for each syntax of the text, and a constant of each kind."""
    image = lax.conv_general_dilated(x[None, None], WEIGHTS[None, None, :2, :3], (2, 1), ((1, 0), (2, 1)))
    pooled = lax.reduce_window(image, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 1, 2), "VALID")
    carried, stacked = lax.scan(lambda c, row: (c + row, jnp.exp(c)), jnp.zeros(6), x / 9)
    large = jnp.tile(x, (1, 10))[:, ::-1] @ WEIGHTS.T
    chosen = lax.cond(
        x.sum() > 0, lambda: jnp.where(bools(4, 6), x, -np.inf), lambda: x * np.full((4, 6), 3.0)
    )
    spectrum = jnp.fft.rfft(x) * np.array([1 + 2j, 3j, 1, 2], "complex64")
    indexed = x[rows], x.at[rows].add(1), lax.dynamic_slice(x, (rows[0], 1), (2, 2)), jnp.pad(x[1::2], 1)
    halves = x + jnp.array([0.5, 1, 2, 3, 4, 5], jnp.bfloat16) + np.ones((2000, 1, 6), "float32")
    return [
        pooled,
        carried,
        stacked,
        large,
        chosen,
        spectrum.real,
        indexed,
        x.argmax(1),
        jnp.sort(x),
        halves[-1],
    ]


def test_every_container_and_version():
    forms = ["export", "text", "generic", *VERSIONS]
    check(of_every_syntax, floats(4, 6), ints(3, high=4, dtype="int32"), forms=forms, skip=True)


@pytest.mark.parametrize("form", ["export", "text", "1.0.0"])
def test_names(form):
    def function(batch, longer):
        return {"top": batch["x"] + longer[1:], "nested": [batch["pairs"], {"total": longer.sum()}]}

    arrays = {"x": floats(2, 3), "pairs": floats(4)}, floats(3, 3)
    data = save(function, *arrays, shapes=[{"x": "n, _", "pairs": "2*n"}, "n + 1, _"], form=form)
    graph = onnxport.convert(data).model.graph
    assert signature(graph.input) == {"batch_pairs": ["2*n"], "batch_x": ["n", 3], "longer": ["n + 1", 3]}
    assert list(signature(graph.output)) == ["nested_0", "nested_1_total", "top"]


def test_an_argument_that_the_module_drops_is_still_an_input():
    def function(inputs, unused, scale):
        return inputs["a"] * scale, inputs["c"]

    arrays = {name: floats(3) for name in "abc"}, ints(2, dtype="int32"), floats()
    graph = onnxport.convert(save(function, *arrays)).model.graph
    assert signature(graph.input) == {
        "inputs_a": [3],
        "inputs_b": [3],
        "inputs_c": [3],
        "input_3": [2],
        "scale": [],
    }
    assert list(signature(graph.output)) == ["output_0", "output_1"]


def test_no_path_of_the_author_reaches_the_output():
    text = save(lambda x: jnp.tanh(x) * 2, floats(3), form="text")
    assert b".py" in text or b"<dynamic-code>" in text
    converted = onnxport.convert(text).model.SerializeToString()
    assert b"tanh" in converted and not re.search(rb"\.py|dynamic-code|lambda", converted)


def test_the_code_for_the_cpu_is_taken_from_among_several():
    a = np.eye(3, dtype="float32") * 4
    check(lambda a: jnp.linalg.cholesky(a), a, exporting={"platforms": ["cuda", "cpu", "tpu"]}, skip=True)


def test_shardings_are_left_out():
    def function(x):
        mesh = jax.sharding.Mesh(jax.devices()[:1], ["devices"])
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("devices"))
        return lax.with_sharding_constraint(x * 2, sharding) + 1

    check(function, floats(4), forms=["export", "text"], skip=True)


def test_a_composite_goes_by_its_decomposition():
    check(
        lambda x: lax.composite(lambda x: jnp.sin(x) / x, "my.sinc")(x),
        floats(4),
        forms=["export", "text"],
        skip=True,
    )


def test_a_module_inside_a_tensorflow_graph():
    shapes, xla = ["n, _"], module("tensorflow.compiler.tf2xla.python.xla")
    bytecode = save(
        lambda x: (x * 2, x[:, 0]), floats(2, 3), shapes=shapes, form="1.0.0", platforms=["tpu", "cpu"]
    )

    def build(x):
        types = {"Tout": ["float32"] * 2, "Sout": [[None, 3], [None]]}
        return xla.call_module([x], module=bytecode, version=9, platforms=["TPU", "CPU"], **types)

    tensorflow_kit.check(build, floats(4, 3))
    integers = save(lambda k: k + 1, ints(6, dtype="int32"), form="1.0.0")
    types = {"Tout": ["int32"], "Sout": [[6]], "platforms": ["CPU"]}
    tensorflow_kit.check(
        lambda k: xla.call_module([k], module=integers, version=9, **types), ints(6, dtype="int32")
    )


def test_a_variable_that_is_assigned_its_own_value_is_no_state(tmp_path):
    def write(folder):
        holder = tf.Module()
        holder.weights = tf.Variable(floats(3))
        spec = [tf.TensorSpec([3], name="x")]
        holder.serve = tf.function(lambda x: x * holder.weights.assign(holder.weights), input_signature=spec)
        tf.saved_model.save(holder, folder, signatures=holder.serve)

    tensorflow_kit.TENSORFLOW.call(write, str(tmp_path))
    assert [x.name for x in onnxport.convert(tmp_path).model.graph.input] == ["x"]


def converted(body, *arrays, gives=None, **options):
    return onnxport.convert(as_module(body, *arrays, gives=gives or {"y": VECTOR}).encode(), **options)


def test_collectives_and_unknown_custom_calls_are_refused_by_name():
    config = '{backend_config = "opaque"}'
    body = f"""
    %x = "stablehlo.collective_permute"(%a) {{source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}}
        : ({VECTOR}) -> {VECTOR}
    %y = stablehlo.custom_call @mine(%x) {config} : ({VECTOR}) -> {VECTOR}
    stablehlo.custom_call @logs(%x) {{has_side_effect = true}} : ({VECTOR}) -> ()
    """
    with pytest.raises(onnxport.UnsupportedError, match=r"(?s)collective_permute \(1x.*mine \(1x.*logs \(1x"):
        converted(body, floats(3))


def test_a_rule_fills_in_a_custom_call():
    @onnxport.rule("stablehlo", "mine")
    def mine(x, *, factor: float):
        return op.Sin(x) * factor

    config = "{mhlo.backend_config = {factor = 2.5 : f32}}"
    body = f"%y = stablehlo.custom_call @mine(%a) {config} : ({VECTOR}) -> {VECTOR}"
    assert_same(run(converted(body, floats(3), rules=mine).model, floats(3))[0], np.sin(floats(3)) * 2.5)
    (node,) = converted(body, floats(3), custom_ops={"mine": "com.example"}).model.graph.node
    assert (node.domain, node.op_type, onnx.helper.get_attribute_value(node.attribute[0])) == (
        "com.example",
        "mine",
        2.5,
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"%y = stablehlo.add %a, %b : {VECTOR}", r"line 2 of the module.*%b before this is not defined"),
        (f"%y = stablehlo.convert %a : ({VECTOR}) -> tensor<3xf8E3M4>", "nothing for the type f8E3M4"),
        (
            f"%y = stablehlo.constant dense_resource<__elided__> : {VECTOR}",
            "whose values the text leaves out",
        ),
        (f"%y = stablehlo.constant dense<[1.0, 2.0]> : {VECTOR}", r"not one of float32\[3\]"),
        (f"%y = stablehlo.reverse %a, dims = [4] : {VECTOR}", "axis 4 is out of range"),
        (f"%y = stablehlo.slice %a [0:2] : ({VECTOR}) -> {VECTOR}", r"its result is float32\[2\], not"),
        (f"%y = call @main(%a) : ({VECTOR}) -> {VECTOR}", "nested more than 32 deep"),
    ],
)
def test_a_faulty_module(body, message):
    with pytest.raises(onnxport.ConversionError, match=message):
        converted(body, floats(3))


def test_bytecode_that_is_not_portable():
    with pytest.raises(onnxport.UnsupportedError, match=r"'MLIR20\.0\.0', and has no stable form"):
        onnxport.convert(b"ML\xefR\x0dMLIR20.0.0\0")


@pytest.fixture(scope="module")
def dense_layer(tmp_path_factory):
    def function(x):
        with jax.named_scope("hidden"):
            hidden = jnp.tanh(x @ WEIGHTS)
        return {"mean": jax.jit(lambda y: jnp.sin(y).mean(1))(hidden)}

    path = tmp_path_factory.mktemp("jax") / "model.jaxexport"
    path.write_bytes(save(function, floats(2, 70), shapes=["batch, _"]))
    return path


def test_a_free_size_can_be_fixed_but_a_fixed_one_not_changed(dense_layer):
    assert signature(onnxport.convert(dense_layer, shapes={"x": [5, 70]}).model.graph.output) == {"mean": [5]}
    with pytest.raises(onnxport.UsageError, match="fixed sizes cannot be changed"):
        onnxport.convert(dense_layer, shapes={"x": [5, 71]})


def test_inspecting(dense_layer):
    printed = command("inspect", dense_layer).output
    assert all(text in printed for text in ("JAX export", "StableHLO 1.", "4,200", "batch", "stablehlo.tanh"))


def test_cutting_and_verifying(dense_layer, tmp_path):
    model, ends = tmp_path / "model.onnx", {"inputs": "hidden/dot_general", "outputs": "hidden/tanh"}
    onnxport.convert(dense_layer, model, **ends)
    assert [node.op_type for node in onnx.load(model).graph.node] == ["Tanh"]
    assert onnxport.verify(dense_layer, model, **ends)


def test_verify_names_the_wrong_operator(dense_layer, tmp_path):
    rules = tmp_path / "rules.py"
    rules.write_text('import onnxport\n@onnxport.rule("stablehlo", "stablehlo.sine")\ndef wrong(x): return x')
    result = command("convert", dense_layer, "-o", tmp_path / "model.onnx", "--rules", rules, "--verify")
    assert result.exit_code == 1
    assert "The first wrong operator is stablehlo.sine" in result.output


def test_loading_and_differentiating(dense_layer):
    model, x = onnxport.load(dense_layer), floats(3, 70)
    wanted = JAX.call(
        lambda x: np.asarray(jax.grad(lambda x: jnp.sin(jnp.tanh(x @ WEIGHTS)).mean(1).sum())(x)), x
    )

    @onnxport.script
    def loss(x):
        return model(x).sum()

    assert_same(onnxport.grad(loss)(x), wanted)


def test_a_live_function():
    def convert():
        function, arguments = jax.jit(lambda x: jnp.tanh(x)), [jax.ShapeDtypeStruct((3,), "float32")]
        exported = jax.export.export(function)(*arguments)
        results = onnxport.convert(function, input_signature=arguments), onnxport.convert(exported)
        return [[node.op_type for node in result.model.graph.node] for result in results]

    assert JAX.call(convert) == [["Tanh"], ["Tanh"]]


def test_a_rule_reaches_a_large_module_inside_a_tensorflow_graph():
    @onnxport.rule("stablehlo", "stablehlo.tanh")
    def tanh(x):
        return 2 * op.Sigmoid(2 * x) - 1

    xla, x = module("tensorflow.compiler.tf2xla.python.xla"), floats(2, 70)
    attrs = {
        "module": save(lambda x: jnp.tanh(x @ WEIGHTS), x, form="1.0.0"),
        "version": 9,
        "platforms": ["CPU"],
    }
    result = tensorflow_kit.check(
        lambda x: xla.call_module([x], Tout=["float32"], Sout=[[2, 60]], **attrs),
        x,
        rules=tanh,
        skip=[*KINDS, MIXED],
    )
    assert "Sigmoid" in op_counts(result.model)


def test_verify_makes_up_sizes_that_depend_on_each_other(tmp_path):
    def function(pairs, longer):
        return pairs.reshape(-1, 2).sum(1) + longer[1:]

    source = save(function, floats(4), floats(3), shapes=["2*n", "n + 1"])
    onnxport.convert(source, tmp_path / "model.onnx")
    assert onnxport.verify(source, tmp_path / "model.onnx")
