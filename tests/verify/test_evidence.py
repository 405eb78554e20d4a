"""MATCH needs evidence: inputs that move each output, and inner tensors where the outputs hide a fault."""

import json
import shutil
import subprocess
from unittest import mock

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxport
from onnxport import passes
from onnxport.tensor.rebuild import rebuild
from tests.kit.data import floats, ints
from tests.kit.tflite import Net, const, slot
from tests.verify.kit import image_model, onnx_model, saved, verified


def reversed_weight(path, shape):
    model = onnx.load(path)
    weight = next(x for x in model.graph.initializer if list(x.dims) == shape)
    weight.CopyFrom(numpy_helper.from_array(np.flip(numpy_helper.to_array(weight)).copy(), weight.name))
    onnx.save(model, path)


def saturated_classifier(folder):
    """No input of any size takes it out of the last class."""
    net = Net()
    hidden = net.op("FULLY_CONNECTED", net.input(floats(1, 5)), floats(4, 5), None, FullyConnected={})
    bias = np.float32([-50, -50, 0])
    scores = net.op("FULLY_CONNECTED", net.op("TANH", hidden), floats(3, 4), bias, FullyConnected={})
    return saved(net.emit("SOFTMAX", scores, Softmax={"beta": 1.0}), folder)


@pytest.mark.parametrize("from_a_record", [False, True])
def test_a_fault_that_the_output_hides_shows_inside(tmp_path, from_a_record):
    source, model, record = saturated_classifier(tmp_path), tmp_path / "model.onnx", tmp_path / "case.npz"
    assert onnxport.convert(source, model, record=record).verification.inner
    reversed_weight(model, [4, 5])
    result = onnxport.verify(source, model, expect=record if from_a_record else None)
    assert (result.outputs[0].verdict, result.verdict) == ("match", "mismatch")
    assert "inner tensors differ" in str(result)


def test_a_saturated_output_alone_proves_nothing(tmp_path):
    source, model = saturated_classifier(tmp_path), tmp_path / "model.onnx"
    foreign = onnxport.convert(source).model
    foreign.producer_name = "another tool"
    onnx.save(foreign, model)
    result = onnxport.verify(source, model)
    assert result.verdict == "inconclusive" and "hardly varies" in str(result)


def test_quantized_inner_tensors_are_compared(tmp_path):
    net = Net()
    x = net.input(ints(4, 16, dtype="int8"), scale=1 / 64)
    for size in (12, 8):
        weights = const(ints(size, 16 if size == 12 else 12, low=-127, high=128, dtype="int8"), scale=1 / 256)
        x = net.op("FULLY_CONNECTED", x, weights, None, to=slot("int8", scale=1 / 32), FullyConnected={})
    assert {x.verdict for x in verified(saved(net.out(x), tmp_path)).inner} == {"match"}


@pytest.mark.parametrize(("threshold", "verdict"), [(20, "match"), (1e9, "inconclusive")])
def test_inputs_are_sought_that_move_an_output(tmp_path, threshold, verdict):
    text = (
        f"(float[9] x) => (float[9] y) <float t = {{{threshold}}}> {{ a = Abs(x) b = Sub(a, t) y = Relu(b) }}"
    )
    result = verified(onnx_model(tmp_path, text))
    assert result.verdict == verdict and ("is always zero" in str(result)) == (verdict == "inconclusive")


def test_thresholds_are_lowered_where_nothing_passes_them(tmp_path):
    text = (
        "(float[9] x, float t) => (float[N] y) <float k = {-30}> { s = Sigmoid(x) a = Add(s, k) e = Exp(a) "
    )
    assert verified(onnx_model(tmp_path, text + "m = Greater(e, t) y = Compress(x, m) }"))


def test_other_sizes_are_tried_where_an_output_stays_empty(tmp_path):
    text = "(float[N] x) => (float[M] y) <int64[1] a = {40}, int64[1] b = {99}> { z = IsNaN(x) m = Not(z) "
    assert verified(onnx_model(tmp_path, text + "k = Compress(x, m) y = Slice(k, a, b) }"))


def test_an_output_that_only_sizes_decide_need_not_vary(tmp_path):
    assert verified(onnx_model(tmp_path, "(float[3, 3] x) => (int64[2] y) { y = Shape(x) }"))


def test_sizes_and_ranges_come_from_the_graph(tmp_path):
    table = ", ".join(map(str, range(77)))
    text = f"(float[N, T] x) => (float[N, T] y) <float s = {{255}}, float[77] p = {{{table}}}>"
    source = onnx_model(tmp_path, text + "{ a = Div(x, s) y = Add(a, p) }")
    assert verified(source, record=tmp_path / "case.npz")
    x = np.load(tmp_path / "case.npz")["0/in/x"]
    assert x.shape[1] in (1, 77) and np.abs(x).max() > 100


def test_inputs_suit_a_written_out_one_hot_and_a_broadcast(tmp_path):
    text = """(int64[40, 1] ids, float[a, b] state) => (float[40, 9] y) {
        classes = Constant <value = int64[9] {0, 1, 2, 3, 4, 5, 6, 7, 8}> ()
        same = Equal(ids, classes)
        hot = Cast <to = 1> (same)
        shape = Shape(hot)
        spread = Expand(state, shape)
        y = Add(hot, spread)
    }"""
    assert verified(onnx_model(tmp_path, text), record=tmp_path / "case.npz")
    case = np.load(tmp_path / "case.npz")
    assert set(case["0/in/ids"].flat) == set(range(9)) and case["0/in/state"].shape == (1, 1)


def test_sizes_are_found_one_by_one_where_an_input_has_only_a_rank(tmp_path):
    weights = f"float[5, 3] v = {{{', '.join(['0.5'] * 15)}}}, float[7, 3] w = {{{', '.join(['2'] * 21)}}}"
    text = f"(float[A, B] a, float[C, D] b) => (float[N, 3] y) <{weights}>"
    assert verified(onnx_model(tmp_path, text + "{ p = MatMul(a, v) q = MatMul(b, w) y = Add(p, q) }"))


def test_an_argmax_is_judged_by_its_scores(tmp_path):
    text = "(float[200, 9] x) => (int64[200, 1] y) <float s = {0.1}, int8 z = {0}> { %s }"
    choice = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Arg%s <axis = 1%s> (d)"
    source, tied, wrong = (
        onnx_model(tmp_path, text % (choice % variant), f"{k}.onnx")
        for k, variant in enumerate([("Max", ""), ("Max", ", select_last_index = 1"), ("Min", "")])
    )
    result = onnxport.verify(source, tied, record=tmp_path / "case.npz")
    assert result and "where the scores tie" in str(result)
    assert onnxport.verify(None, tied, expect=tmp_path / "case.npz")
    assert onnxport.verify(source, wrong).verdict == "mismatch"


def test_it_says_which_side_is_not_finite(tmp_path):
    text = "(float[9] x) => (float[9] y) { %s }"
    root, absolute = (
        onnx_model(tmp_path, text % body, f"{k}.onnx")
        for k, body in enumerate(["y = Sqrt(x)", "a = Abs(x) y = Sqrt(a)"])
    )
    data = {"x": floats(9)}
    assert "is nan in the ONNX model" in str(onnxport.verify(absolute, root, data=data))
    result = onnxport.verify(root, absolute, data=data)
    assert result.verdict == "inconclusive" and "is NaN in the framework" in str(result)
    assert onnxport.verify(root, absolute)


def test_data_for_an_optional_input_is_refused(tmp_path):
    source = onnx_model(tmp_path, "(float[2] x, float k = {1}) => (float[2] y) { y = Mul(x, k) }")
    with pytest.raises(onnxport.UsageError, match="optional input"):
        verified(source, data={"x": floats(2), "k": np.float32(3)})


def test_the_pass_at_fault_is_named(tmp_path):
    def spoil(model):
        return rebuild(model, lambda node, inputs: onnxport.op.Erf(*inputs) if node.op == "Tanh" else None)

    spoilt = [*passes.PASSES[:5], passes.Pass("spoil", spoil), *passes.PASSES[5:]]
    with mock.patch("onnxport.runtimes.runtime.PASSES", spoilt):
        found = verified(image_model(tmp_path)).diagnosis
    assert (found.cause, found.optimisation, found.op) == ("optimisation", "spoil", "TANH")


def test_a_record_of_version_1_opens(tmp_path):
    source = onnx_model(tmp_path, "(float[9] x) => (float[9] y) { y = Neg(x) }")
    about = json.dumps({"framework": "LiteRT 2.4.1", "steps": {"y": 0.5}, "spreads": {"y": 0.0}})
    calls = {
        f"{k}/{name}": sign * 9 * floats(9, seed=k)
        for k in (0, 1)
        for name, sign in [("in/x", 1), ("out/y", -1)]
    }
    np.savez_compressed(tmp_path / "old.npz", about=about, **calls)
    result = onnxport.verify(None, source, expect=tmp_path / "old.npz")
    assert (result.verdict, result.framework, result.outputs[0].steps) == (
        "match",
        "the record of LiteRT 2.4.1",
        0,
    )


def has_tensorflow_js():
    return (
        shutil.which("node")
        and not subprocess.run(["node", "-e", "require.resolve('@tensorflow/tfjs')"]).returncode
    )


SAVE_LAYERS = """
const tf = require("@tensorflow/tfjs"), fs = require("fs");
const first = tf.layers.dense({units: 4, inputShape: [3], activation: "tanh"});
const model = tf.sequential({layers: [first, tf.layers.dense({units: 2})]});
model.save(tf.io.withSaveHandler(async ({modelTopology, weightSpecs, weightData, ...rest}) => {
  fs.writeFileSync("weights.bin", Buffer.from(weightData));
  const weightsManifest = [{paths: ["weights.bin"], weights: weightSpecs}];
  fs.writeFileSync("model.json", JSON.stringify({...rest, modelTopology, weightsManifest}));
  return {};
}));
"""


@pytest.mark.skipif(not has_tensorflow_js(), reason="needs node, with @tensorflow/tfjs")
def test_tensorflow_js_runs_under_node(tmp_path):
    subprocess.run(["node", "-e", SAVE_LAYERS], cwd=tmp_path, check=True, capture_output=True)
    model = tmp_path / "model.onnx"
    result = onnxport.convert(tmp_path / "model.json", model, verify=True).verification
    assert result.framework.startswith("TensorFlow.js") and result.inner
    reversed_weight(model, [3, 4])
    assert onnxport.verify(tmp_path / "model.json", model).verdict == "mismatch"


@pytest.mark.parametrize(("wrong", "verdict"), [(0, "match"), (2, "match"), (50, "inconclusive")])
def test_a_wide_spread_excuses_only_a_few_inner_elements(tmp_path, wrong, verdict):
    net, model, record = Net(), tmp_path / "model.onnx", tmp_path / "case.npz"
    x = net.op("FULLY_CONNECTED", net.input(floats(1, 5)), floats(100, 5), None, FullyConnected={})
    net.emit("FULLY_CONNECTED", net.op("TANH", x), floats(3, 100), None, FullyConnected={})
    assert onnxport.convert(saved(net, tmp_path), model, record=record).verification
    arrays = dict(np.load(record))
    about = json.loads(str(arrays["about"]))
    about["inner"]["spreads"] = dict.fromkeys(about["inner"]["spreads"], 1.5)
    for name in filter(lambda name: "/inner/" in name, arrays):
        arrays[name][:wrong] += 1
    np.savez(record, **{**arrays, "about": json.dumps(about)})
    assert onnxport.verify(None, model, expect=record).verdict == verdict


def test_made_up_strings_come_from_the_table_of_an_onnx_source(tmp_path):
    text = """<ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 2]> main (string[4] x) => (int64[4] y) {
        y = ai.onnx.ml.LabelEncoder <keys_strings = ["qq", "zz", "kk"], values_int64s = [1, 2, 3]> (x) }"""
    source = onnx.parser.parse_model(text).SerializeToString()
    assert onnxport.convert(source, tmp_path / "out.onnx", verify=True).verification
