"""`--target` and `--batch`, as users give them."""

import json
import re

import numpy as np
import onnx
import pytest

import onnxport
from onnxport.tensor import Step, concat, loop, op
from tests.kit.command import DIGITS, command
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import floats, ints
from tests.kit.graphs import export, trace, weights
from tests.runtimes.kit import OLD_PYTHON, installed, saved

COUNTER = """
    <ir_version: 8, opset_import: ["": 17]>
    g (float[2] x, float[2] file) => (float[2] y, float[2] "file.next") <float[2] file = {10, 20}> {
        "file.next" = Add(file, x)  y = Mul(file, x)
    }"""
RESIZE = """
    <ir_version: 8, opset_import: ["": 17]>
    g (float[1, 2, 3, 3] x) => (float[1, 2, 6, 6] y) <float[4] scales = {1, 1, 2, 2}> {
        a = Tanh(x)  [doubling] b = Resize(a, , scales)  y = Neg(b)
    }"""


def parsed(folder, text):
    onnx.save(onnx.parser.parse_model(text), folder / "source.onnx")
    return folder / "source.onnx"


def test_state_is_a_plain_input_with_its_first_values_beside_the_model(tmp_path):
    source, path = parsed(tmp_path, COUNTER), tmp_path / "model.onnx"
    result = onnxport.convert(source, path, target="tract", verify=True)
    assert not result.model.graph.initializer
    assert np.load(tmp_path / "model.state.npz")["file"].tolist() == result.state["file"].tolist() == [10, 20]
    assert onnxport.verify(source, path)
    assert not onnxport.convert(source, tmp_path / "plain.onnx").state
    assert not (tmp_path / "plain.state.npz").exists()


def test_the_state_file_writes_over_nothing_that_is_read(tmp_path):
    np.savez(data := tmp_path / "model.state.npz", x=floats(2))
    with pytest.raises(onnxport.UsageError, match="cannot be the output's first state"):
        onnxport.convert(parsed(tmp_path, COUNTER), tmp_path / "model.onnx", target="tract", data=data)


def test_a_refusal_names_every_operator_and_writes_nothing(tmp_path):
    model = trace(lambda x: [op.RandomUniformLike(x), op.Unique(x)[0]], floats(3))
    printed = command("convert", saved(tmp_path, model), "-o", tmp_path / "out.onnx", "--target", "opencv")
    assert printed.exit_code == 1 and not (tmp_path / "out.onnx").exists()
    assert "opencv has no RandomUniformLike" in printed.stderr and "opencv has no Unique" in printed.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "opencv==4.10"}, "the oldest opencv whose gaps are known is 5.1"),
        ({"target": "onnxruntime==1.15.1"}, "the oldest onnxruntime whose gaps are known is 1.16"),
        ({"target": "mnn==latest"}, "a target's version is like 1.16"),
        ({"target": "onnxruntime==1.16", "opset": 20}, "the highest opset for this onnxruntime is 19"),
        ({"target": "onnxruntime==1.99", "verify": True}, "the target is onnxruntime 1.99, but"),
        ({"target": "tensorrt", "verify": True}, "cannot run TensorRT"),
        ({"target": "tract", "target_python": OLD_PYTHON, "verify": True}, "run `pip install tract`"),
        ({"batch": 0}, "give a positive number"),
    ],
)
def test_mistakes(tmp_path, options, message):
    with pytest.raises(onnxport.UsageError, match=message):
        onnxport.convert(parsed(tmp_path, RESIZE), **options)


def test_an_old_onnxruntime_gets_an_old_file_and_runs_it(tmp_path):
    source = saved(tmp_path, trace(op.Gelu, floats(2, 3)), opset=22)
    result = onnxport.convert(source, target="onnxruntime==1.16", target_python=OLD_PYTHON, verify=True)
    assert (result.model.ir_version, result.summary.opset) == (8, 18)


def test_only_onnxruntime_gets_the_tuning_that_harms_others(tmp_path):
    source = saved(tmp_path, trace(lambda x: op.Conv(x, weights(3, 8, 5, 5)), floats(1, 8, 64, 64)))
    assert op_counts(onnxport.convert(source).model) == {"Conv": 1}
    assert op_counts(onnxport.convert(source, target="onnxruntime").model)["If"] == 1


def test_without_a_target_the_file_suits_more_runtimes(tmp_path):
    def build(x):
        def turn(index, a, b):
            return Step([op.Tanh(a + b), a * b], [op.Gather(x, index)])

        gate = op.Sigmoid(x)
        return gate, x * gate, op.IsNaN(op.Log(x).sum()), *loop(turn, [gate, gate], trips=(x > -9).sum() // 3)

    x = floats(2, 3)
    source = saved(tmp_path, trace(build, x))
    got = installed("opencv").load_message(onnxport.convert(source).model)({"x0": x})
    for pair in zip(got, run(source, x), strict=True):
        assert_same(*pair, atol=1e-5)


def test_two_draws_of_float32_make_a_uniform_float64(tmp_path):
    like = np.zeros(4000)
    source = saved(tmp_path, trace(lambda x: op.RandomUniformLike(x, low=2.0, high=6.0), like))
    (drawn,) = run(onnxport.convert(source).model, like)
    assert np.histogram(drawn, 4, (2, 6))[0].min() > 850 and (drawn * 2**23 % 1).any()


def test_verify_names_the_operator_that_the_target_gets_wrong_and_convert_repairs_it(tmp_path):
    source = parsed(tmp_path, RESIZE)
    found = onnxport.verify(source, source, target="opencv").diagnosis
    assert (found.cause, found.op, found.name) == ("runtime", "Resize", "doubling")
    assert onnxport.convert(source, target="opencv", verify=True).verification


@pytest.mark.parametrize("target", ["mnn", "opencv", "openvino", "tract"])
def test_verify_sees_inner_values_in_the_target(tmp_path, target):
    def build(x):
        return op.Tanh(op.Conv(op.Tanh(op.Conv(x, weights(3, 2, 3, 3))), weights(2, 3, 1, 1))).mean([2, 3])

    found = onnxport.convert(saved(tmp_path, trace(build, floats(1, 2, 5, 5))), target=target, verify=True)
    assert found.verification.inner


def test_inspect_says_which_runtimes_take_a_file(tmp_path):
    source = parsed(tmp_path, RESIZE)
    fits = {
        x["target"]: x
        for x in json.loads(command("inspect", source, "--target", "all", "--json").stdout)["targets"]
    }
    assert (fits["onnxruntime"]["verdict"], fits["opencv"]["verdict"]) == ("as it is", "once converted")
    assert fits["opencv"]["reasons"] == ["opencv does not know the default mode of Resize"]
    source = saved(tmp_path, trace(lambda x: op.Unique(x)[0], floats(3)))
    assert re.search(
        r"tract +no +.*tract has no Unique", command("inspect", source, "--target", "tract").stdout
    )


def test_tensorrt_gets_only_what_its_parser_lists(tmp_path):
    def build(codes):
        x = op.DequantizeLinear(codes, 0.1, np.array(7, np.uint8))
        larger = op.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="cubic")
        return op.MaxPool(larger, kernel_shape=[2, 2], dilations=[2, 2])

    codes = ints(1, 2, 4, 4, dtype="uint8")
    source = saved(tmp_path, trace(build, codes))
    model = onnxport.convert(source, target="tensorrt").model
    assert op_counts(model).keys().isdisjoint(["DequantizeLinear", "MaxPool", "Resize"])
    assert_same(run(model, codes)[0], run(source, codes)[0])


def shapes(source, **options):
    return [x.shape for x in onnxport.convert(source, **options).summary.inputs]


def test_batch_fixes_or_names_every_batch(tmp_path):
    arrays, dims = [floats(2, 3), floats(2, 3), floats(3)], [[None, 3], [None, "n"], [3]]
    source = saved(tmp_path, trace(lambda a, b, c: a + b + c, *arrays, dims=dims))
    assert shapes(source, batch=4) == [(4, 3), (4, "n"), (3,)]
    assert shapes(source, batch="N") == [("N", 3), ("N", "n"), (3,)]
    assert shapes(source, batch=4, shapes={"x1": [1, 3]}) == [(4, 3), (1, 3), (3,)]
    assert shapes(DIGITS, batch="5") == [(5, 16, 16, 1)]


def test_inputs_that_must_share_a_batch_share_its_name():
    def names(function):
        model = trace(function, floats(2, 3), floats(2, 3), dims=[[None, 3]] * 2)
        return [x.type.tensor_type.shape.dim[0].dim_param for x in export(model).graph.input]

    assert names(lambda a, b: concat([op.Tanh(a), b], 1)) == ["x0_dim0", "x0_dim0"]
    assert names(lambda a, b: concat([a, b], 0)) == names(op.Add) == ["x0_dim0", "x1_dim0"]


def test_a_signature_names_the_inputs():
    assert [x.name for x in onnxport.convert(DIGITS, signature_names=True).summary.inputs] == ["image"]


def test_a_file_without_a_target_is_spelt_so_that_others_read_it_rightly(tmp_path):
    def scores(codes):
        return op.QuantizeLinear(
            op.Softmax(op.DequantizeLinear(codes, 0.1, np.uint8(9))), 1 / 256, np.int8(-128)
        )

    def norms(x):
        return x.reduce("ReduceL1", 1), x.reduce("ReduceL2", 0), op.ScatterND(x, [[[1], [0]]], -x[None, :2])

    for target, function, x in [
        ("tract", scores, ints(1, 5, low=0, high=40, dtype="uint8")),
        ("mnn", norms, floats(3, 4)),
        ("opencv", lambda k: op.Clip(k, 0, 3), np.array(7, "int32")),
    ]:
        source = saved(tmp_path, trace(function, x))
        path = onnxport.convert(source, tmp_path / "plain.onnx").path
        for got, want in zip(installed(target).load(path)({"x0": x}), run(onnx.load(source), x), strict=True):
            assert_same(got, want, atol=1 if target == "tract" else 1e-5)
