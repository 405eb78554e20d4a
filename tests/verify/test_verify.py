"""Verdicts, inputs, records, causes and reports, on TFLite and ONNX sources, which start quickly."""

import json
import subprocess
import sys
import venv
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import onnxport
from onnxport import op
from onnxport.verification.measures import Limits, compare
from tests.kit.command import DIGITS, command
from tests.kit.data import floats, ints
from tests.kit.tflite import Net, const, slot, variable
from tests.verify.kit import image_model, onnx_model, planted, saved, verified, wrong_rules


def test_the_command_prints_each_output_and_exits_by_the_verdict(tmp_path):
    source, model = image_model(tmp_path), tmp_path / "model.onnx"
    onnxport.convert(source, model)
    result = command("verify", source, model)
    header, row, conclusion = result.output.splitlines()
    assert header.split() == ["output", "absolute", "relative", "cosine", "allowed", "verdict"]
    assert (result.exit_code, row.split()[0], row.split()[3], row.split()[-1]) == (
        0,
        "y",
        "1.000000",
        "match",
    )
    assert conclusion.startswith("MATCH with LiteRT")

    result = command("convert", source, "-o", model, "--rules", wrong_rules(tmp_path), "--verify")
    assert result.exit_code == 1
    assert "The first wrong operator is TANH 'middle'" in result.output


def test_plain_convert_loads_none_of_it():
    program = f"import sys, onnxport.cli, onnxport;onnxport.convert({str(DIGITS)!r}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], check=True, capture_output=True, text=True
    ).stdout
    assert "onnxport.verification.check" not in loaded and "onnxport.inspection" not in loaded


@pytest.mark.parametrize(
    "edits",
    [
        {"inputs": ["before"], "outputs": ["middle", "y"]},
        {"shapes": {"x": [3, "H", 7, 3]}, "rename": {"x": "y", "y": "x"}},
        {"inputs_as_nchw": True, "outputs_as_nchw": True, "mean": [1, 20, 300], "std": [50, 60, 70]},
        {"fp16": True},
    ],
    ids=str,
)
def test_an_edited_model_matches_and_a_wrong_rule_still_shows(tmp_path, edits):
    source = image_model(tmp_path)
    assert verified(source, **edits)
    assert verified(source, rules=wrong_rules(tmp_path), **edits).diagnosis.op == "TANH"


def test_flags_that_convert_did_not_have_give_no_pass(tmp_path):
    source, model = image_model(tmp_path), tmp_path / "model.onnx"
    onnxport.convert(source, model, mean=0.5, rename={"y": "scores"})
    with pytest.raises(
        onnxport.UsageError, match="are 'y', but the ONNX model's are 'scores'; give the flags"
    ):
        onnxport.verify(source, model)
    assert onnxport.verify(source, model, rename={"y": "scores"}).diagnosis.cause == "file"


def test_a_file_made_with_a_wrong_rule_is_traced_without_that_rule(tmp_path):
    source, model = image_model(tmp_path), tmp_path / "model.onnx"
    onnxport.convert(source, model, rules=wrong_rules(tmp_path), external_data=True)
    found = onnxport.verify(source, model).diagnosis
    assert (found.cause, found.op) == ("file", "TANH")


def test_rounding_is_told_from_a_rule_that_is_slightly_wrong(tmp_path):
    source = image_model(tmp_path)
    assert verified(source, fp16=True, rtol=1e-5, atol=1e-5).diagnosis.cause == "rounding"
    slightly = onnxport.rule("tflite", "TANH")(lambda x: op.Tanh(x) * 1.0005)
    found = verified(source, rules=slightly, rtol=1e-5, atol=1e-5).diagnosis
    assert (found.cause, found.op) == ("operator", "TANH")


def test_a_wrong_shape_is_a_mismatch_and_shows_the_attributes(tmp_path):
    wrong = onnxport.rule("tflite", "CONV_2D")(lambda x, w, b, **_: x[..., :1] + b[:1])
    result = verified(image_model(tmp_path), rules=wrong)
    assert "and should be float32[2, 32, 64, 2]" in result.outputs[0].remark
    assert (result.diagnosis.name, result.diagnosis.attributes["stride_h"]) == ("before", "1")


def quantized_model(folder):
    net = Net()
    x = net.input(ints(4, 16, dtype="int8"), name="x", scale=1 / 64, zero=3)
    for name in ("first", "second"):
        weights = const(ints(16, 16, low=-127, high=128, dtype="int8"), scale=1 / 256)
        x = net.op("FULLY_CONNECTED", x, weights, None, to=slot("int8", scale=1 / 32), FullyConnected={})
        x = net.op("TANH", x, to=slot("int8", scale=1 / 128, name=name))
    return saved(net.out(x), folder)


@pytest.mark.parametrize("dequantize", [False, True])
def test_quantized_outputs_count_steps(tmp_path, dequantize):
    source = quantized_model(tmp_path)
    (output,) = verified(source, dequantize=dequantize).outputs
    assert output.verdict == "match"
    assert output.absolute == pytest.approx(output.steps * (1 / 128 if dequantize else 1))

    wrong = verified(source, dequantize=dequantize, rules=wrong_rules(tmp_path))
    assert (wrong.diagnosis.op, wrong.diagnosis.name) == ("TANH", "first")
    assert verified(source, dequantize=dequantize, rules=wrong_rules(tmp_path), steps=wrong.outputs[0].steps)


def test_state_is_carried_so_that_a_fault_in_it_shows(tmp_path):
    net = Net()
    weights = floats(3, 2), floats(3, 3) / 2, floats(3)
    net.emit("RNN", net.input(floats(1, 2)), *weights, variable(1, 3), RNN={"fusedActivationFunction": 4})
    source = saved(net, tmp_path)
    assert (result := verified(source)) and result.calls == 4

    @onnxport.rule("tflite", "RNN")
    def forgetful(x, w, r, b, state, **_):
        y = op.Tanh(x @ w.T + b)
        return y, y

    result = verified(source, rules=forgetful)
    assert (result.outputs[0].call, result.diagnosis.op) == (1, "RNN")


def test_made_up_inputs_are_seeded_in_range_and_of_two_sizes(tmp_path):
    source = onnx_model(
        tmp_path,
        """(int32[N, T] ids, float[N, T] x) => (float[N, T] y) <float[5] table = {1, 2, 3, 4, 5}> {
            found = Gather(table, ids)  y = Mul(found, x) }""",
    )
    records = []
    for seed in (0, 0, 1):
        assert verified(source, record=tmp_path / "case.npz", seed=seed).framework.startswith("onnxruntime")
        records.append(dict(np.load(tmp_path / "case.npz")))
    first, again, other = (record["0/in/x"] for record in records)
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert set(records[0]["0/in/ids"].flat) == {0, 1, 2, 3, 4}
    assert all(a != b for a, b in zip(first.shape, records[0]["1/in/x"].shape, strict=True))


def test_an_onnx_source_is_cut_and_traced(tmp_path):
    source = onnx_model(
        tmp_path, "(float[N, 3] x) => (float[N, 3] y) { a = Exp(x)  b = Tanh(a)  y = Neg(b) }"
    )
    wrong = onnxport.rule("onnx", "Tanh")(lambda x: op.Softsign(x))
    assert verified(source, rules=wrong).diagnosis.name == "b"
    assert verified(source, rules=wrong, inputs=["b"])


@pytest.mark.parametrize(
    ("body", "remark"),
    [
        ("a = Abs(x)  b = Exp(a)  y = Acos(b)", "is never finite"),
        ("never = IsNaN(x)  y = Compress(x, never)", "is empty"),
    ],
)
def test_an_output_that_shows_nothing_is_no_pass(tmp_path, body, remark):
    result = verified(onnx_model(tmp_path, f"(float[9] x) => (float[M] y) {{ {body} }}"))
    assert not result and result.verdict == "inconclusive"
    assert remark in str(result)


def test_a_model_that_fails_to_run_is_a_mismatch(tmp_path):
    source = onnx_model(tmp_path, "(float[N] x) => (float[N] y) { y = Neg(x) }")
    text = "(float[N] x) => (float[M] y) <int64[1] size = {7}> { y = Reshape(x, size) }"
    result = onnxport.verify(source, onnx_model(tmp_path, text, "other.onnx"))
    assert result.verdict == "mismatch" and "fails to run" in str(result)


@pytest.mark.parametrize(
    ("got", "want", "verdict"),
    [
        ([1, np.nan, np.inf], [1, np.nan, np.inf], "match"),
        ([1, np.nan], [1, 2.0], "mismatch"),
        ([1, 2.0], [1, np.nan], "inconclusive"),  # the framework's own NaN is not the file's fault
        ([1, -np.inf], [1, np.inf], "mismatch"),
        ([2e-5, 0], [1e-5, 0], "mismatch"),  # small outputs get a small tolerance
        ([1, 3, 2, -1e9], [1, 2, 2, -1e9], "mismatch"),  # and a mask does not widen it
        ([1e-8, -1e-8], [0, 1e-8], "inconclusive"),
        ([2**60 + 1], [2**60], "mismatch"),
        ([1, 2], [1.0, 2.0], "mismatch"),
        ([[1.0]], [1.0], "mismatch"),
        (["a", "b"], ["a", "c"], "mismatch"),
    ],
)
def test_verdicts(got, want, verdict):
    got, want = (x.astype("float32") if x.dtype.kind == "f" else x for x in map(np.array, (got, want)))
    assert compare("y", [got], [want], Limits().tolerance(want.dtype)).verdict == verdict


def test_a_spread_as_wide_as_the_output_proves_nothing():
    want = np.array([0, 3, 9], "int8")
    verdicts = [
        compare("y", [want + 3], [want], Limits().tolerance(want.dtype, 1, x)).verdict for x in (2, 4, 9)
    ]
    assert verdicts == ["mismatch", "match", "inconclusive"]


def test_data_goes_by_name_or_position_and_mistakes_are_named(tmp_path):
    source = onnx_model(tmp_path, "(float[N, 2] x, int32[1] k) => (float[N, 2] y) { y = Pow(x, k) }")
    x = floats(3, 2, dtype="float64")
    np.savez(tmp_path / "named.npz", x=x, k=[2])
    np.savez(tmp_path / "unnamed.npz", x, [3])
    assert (
        verified(source, data=[tmp_path / "named.npz", tmp_path / "unnamed.npz", {"x": x, "k": [1]}]).calls
        == 3
    )
    np.savez(tmp_path / "pickled.npz", x=np.array([{}]), k=[2])
    for data, message in [
        ({"x": x}, "no array for input 'k'; it has 'x'"),
        ({"x": x.T, "k": [2]}, r"is float64\[2, 3\], but the model takes float32\[N, 2\]"),
        ({"x": x, "k": [2.5]}, "but the model takes int32"),
        (tmp_path / "pickled.npz", "holds Python objects"),
        (tmp_path / "absent.npz", "cannot read"),
    ]:
        with pytest.raises(onnxport.UsageError, match=message):
            verified(source, data=data)


def test_without_a_framework_only_a_record_gives_a_pass(tmp_path):
    source, model, case = quantized_model(tmp_path), tmp_path / "model.onnx", tmp_path / "case.npz"
    assert command("convert", source, "-o", model, "--record", case).exit_code == 0
    venv.create(tmp_path / "bare", symlinks=True)
    bare = ["--python", tmp_path / "bare" / "bin" / "python"]

    result = command("verify", source, model, *bare)
    assert (
        result.exit_code == 1
        and "pip install ai-edge-litert" in result.output
        and "MATCH" not in result.output
    )
    assert command("verify", source, model, "--expect", case, *bare).exit_code == 0
    onnxport.convert(source, model, rules=wrong_rules(tmp_path))
    result = command("verify", model, "--expect", case, "--json")
    assert (result.exit_code, json.loads(result.output)["verdict"]) == (1, "mismatch")


def test_a_file_of_inputs_is_no_record_and_no_model_is_overwritten(tmp_path):
    source, model = image_model(tmp_path), tmp_path / "model.onnx"
    onnxport.convert(source, model)
    np.savez(tmp_path / "inputs.npz", x=floats(1, 2, 2, 3))
    with pytest.raises(onnxport.UsageError, match="is no record"):
        onnxport.verify(None, model, expect=tmp_path / "inputs.npz")
    for options in ({"report": model}, {"record": source}):
        with pytest.raises(onnxport.UsageError, match="choose another"):
            onnxport.verify(source, model, **options)


def test_the_reproducer_is_the_operator_alone_and_fails_by_itself(tmp_path):
    folder = tmp_path / "reproducer"
    planted(image_model(tmp_path), tmp_path, "--reproducer", folder)
    assert [node.op_type for node in onnx.load(folder / "operator.onnx").graph.node] == ["Softsign"]
    assert "TANH 'middle'" in (folder / "operator.txt").read_text()
    case = np.load(folder / "case.npz")
    np.testing.assert_allclose(
        np.tanh(case["0/in/before (operand)"]), case["0/out/middle (result)"], atol=1e-6
    )
    assert onnxport.verify(None, folder / "operator.onnx", expect=folder / "case.npz").verdict == "mismatch"


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path):
    name = '</title></svg><script>alert("x")</script><img src=x>'
    planted(image_model(tmp_path, middle=name), tmp_path, "--report", tmp_path / "report.html")
    tags, texts = [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            assert not {"src", "href"} & dict(attrs).keys()
            tags.append(tag)

        handle_data = staticmethod(texts.append)

    Reader().feed((tmp_path / "report.html").read_text())
    assert name in texts
    assert not {"script", "img", "link"} & set(tags)
    assert tags.count("polyline") == 1 and tags.count("circle") >= 3


def test_a_batch_fails_only_where_a_model_does(tmp_path):
    arguments = [DIGITS, image_model(tmp_path), "--output-dir", tmp_path, "--rules", wrong_rules(tmp_path)]
    result = command("convert", *arguments, "--verify", "--json")
    right, wrong = json.loads(result.stdout)
    assert (result.exit_code, right["verification"]["verdict"]) == (1, "match")
    assert "TANH 'middle'" in wrong["error"]


def test_an_onnx_output_that_is_quantized_counts_steps_too(tmp_path):
    text = (
        "(float[64] x) => (float[64] y) <float s = {0.01}, int8 z = {0}> { %s y = DequantizeLinear(q, s, z) }"
    )
    source, near, far = (
        onnx_model(tmp_path, text % f"a = Add(x, s) b = Add(a, s) q = QuantizeLinear({x}, s, z)", x)
        for x in "xab"
    )
    assert onnxport.verify(source, near).outputs[0].steps == pytest.approx(1, 1e-3)
    assert onnxport.verify(source, near) and not onnxport.verify(source, near, steps=0)
    assert not onnxport.verify(source, far) and onnxport.verify(source, far, steps=2)


def test_stored_integers_are_refused_as_data_for_a_dequantized_model(tmp_path):
    with pytest.raises(onnxport.UsageError, match="real numbers, not the stored integers"):
        verified(quantized_model(tmp_path), dequantize=True, data={"x": np.full((4, 16), 100)})


def noisy_model(folder):
    net = Net()
    noise = net.op("RANDOM_UNIFORM", [64], to=slot("float32", (64,)), Random={})
    return saved(net.emit("TANH", net.op("ADD", net.input(floats(64)), noise, Add={})), folder)


def test_both_sides_get_the_same_random_numbers(tmp_path):
    source, model, record = noisy_model(tmp_path), tmp_path / "model.onnx", tmp_path / "case.npz"
    assert "the random numbers that the framework drew" in str(
        onnxport.convert(source, model, record=record).verification
    )
    assert onnxport.verify(None, model, expect=record)
    assert planted(source, tmp_path)["op"] == "TANH"


def test_a_random_operator_is_named_where_its_numbers_cannot_be_shared(tmp_path):
    source, model = noisy_model(tmp_path), tmp_path / "model.onnx"
    foreign = onnxport.convert(source).model
    foreign.producer_name = "another tool"
    model.write_bytes(foreign.SerializeToString())
    result = onnxport.verify(source, model)
    assert result.verdict == "mismatch" and "draws random numbers" in result.diagnosis.explanation
