"""Edits made while converting, and converting several models at once."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxport
from onnxport.passes.half import to_float16
from onnxport.tensor import op
from tests.kit.command import DIGITS, command
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import floats
from tests.kit.graphs import export, trace

IMAGE = floats(2, 4, 5, 3)


def model(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {text}').SerializeToString()


NEGATE = model("g (float[N,4,5,3] x) => (float[N,4,5,3] y) { y = Neg(x) }")


def test_mean_std_layout_and_names_together(tmp_path):
    (tmp_path / "in.onnx").write_bytes(NEGATE)
    flags = ["--mean", "1, 2, 3", "--std", "x=2", "--inputs-as-nchw", "x", "--rename", "x=image, y=result"]
    result = command("convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *flags, "--json")
    summary = json.loads(result.stdout)
    assert (summary["inputs"][0]["name"], summary["inputs"][0]["shape"]) == ("image", ["N", 3, 4, 5])
    assert summary["outputs"][0]["name"] == "result"
    assert_same(
        run(tmp_path / "out.onnx", IMAGE.transpose(0, 3, 1, 2))[0], -(IMAGE - np.float32([1, 2, 3])) / 2
    )


def test_nchw_at_both_ends_leaves_no_transpose():
    result = onnxport.convert(NEGATE, inputs_as_nchw=True, outputs_as_nchw=["y"]).model
    assert op_counts(result) == {"Neg": 1}
    assert_same(run(result, IMAGE.transpose(0, 3, 1, 2))[0], -IMAGE.transpose(0, 3, 1, 2))


def test_a_scale_folds_into_the_first_convolution():
    plain, scaled = onnxport.convert(DIGITS).model, onnxport.convert(DIGITS, std=255).model
    x = floats(2, 16, 16, 1, low=0, high=255)
    assert op_counts(scaled) == op_counts(plain)
    assert_same(run(scaled, x)[0], run(plain, x / 255)[0])


def test_renaming_a_variable_renames_its_next_value():
    source = model('g (float[1] x, float[1] v = {0}) => (float[1] "v.next") { "v.next" = Add(x, v) }')
    summary = onnxport.convert(source, rename={"v": "total"}).summary
    assert [value.name for value in (*summary.inputs, *summary.outputs)] == ["x", "total", "total.next"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": [1, 2]}, "does not have 2 channels"),
        ({"std": 0}, "must not be zero"),
        ({"rename": {"x": "y"}}, "a name of its own"),
        ({"rename": {"xx": "z"}}, "did you mean 'x'"),
        ({"inputs_as_nchw": ["y"]}, "no input 'y'"),
    ],
)
def test_bad_edits(options, message):
    with pytest.raises(onnxport.UsageError, match=message):
        onnxport.convert(NEGATE, **options)


def test_fp16_halves_the_weights_and_keeps_the_interface():
    plain, half, x = (
        onnxport.convert(DIGITS),
        onnxport.convert(DIGITS, fp16=True),
        floats(2, 16, 16, 1, low=0, high=1),
    )
    assert (half.summary.inputs, half.summary.outputs) == (plain.summary.inputs, plain.summary.outputs)
    assert half.summary.size < 0.6 * plain.summary.size
    assert op_counts(half.model)["Cast"] == 2
    assert_same(run(half.model, x)[0], run(plain.model, x)[0], 1e-2, 1e-2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: op.Log(op.Exp(x * 10).sum(-1) + 1),
        lambda x: op.Softmax(x + (x > 5).astype("f") * -1e9 - 1e9 * op.Relu(x)),
        lambda x: x * 200 / op.Sqrt(((x * 200) * (x * 200)).mean(-1, keepdims=True) + 1e-12),
    ],
)
def test_fp16_keeps_what_would_overflow_in_float32(function):
    traced = trace(function, IMAGE)
    halved = to_float16(traced)
    risky = [node for node in halved.graph.nodes if node.op in ("Exp", "ReduceSum", "ReduceMean", "Softmax")]
    assert {node[0].dtype.name for node in risky} == {"float32"}
    assert_same(run(export(halved), IMAGE)[0], run(export(traced), IMAGE)[0], 2e-2, 2e-2)


def assert_survives_fp16(function, x):
    model = export(trace(function, x))
    halved = onnxport.convert(model.SerializeToString(), fp16=True).model
    assert_same(run(halved, x)[0], run(model, x)[0], 2e-2, 2e-2)
    assert any(weight.data_type == weight.FLOAT16 for weight in halved.graph.initializer)


@pytest.mark.parametrize(
    "shrink",
    [
        lambda x: op.BatchNormalization(x, [1.0] * 4, [0.0] * 4, [0.0] * 4, [1e12] * 4),
        lambda x: x * np.float32([1e-6, 2e-6, 1e-6, 0]),
        lambda x: x / 1e6,
    ],
)
def test_fp16_heeds_constants_that_foretell_large_values(shrink):
    large = [900 * floats(4, 4, seed=seed) for seed in (1, 2)]
    assert_survives_fp16(
        lambda x: op.Tanh(shrink(op.Relu(x @ large[0]) @ large[1])) @ floats(4, 4), floats(3, 4)
    )


@pytest.mark.parametrize(
    "pick", [lambda ids: ids.astype("int64"), lambda ids: (op.Floor(ids / 2) * 2 == ids).astype("int64")]
)
def test_fp16_keeps_every_digit_of_ids(pick):
    rows = np.float32([[4099, 0.5], [2049, 1], [7, 0]])
    assert_survives_fp16(lambda x: op.Gather(floats(5000, 2), pick(x[:, 0] + 2)) @ floats(2, 3), rows)


def test_one_failure_does_not_stop_the_other_models(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        shutil.copy(DIGITS, tmp_path / name / "model.tflite")
    (tmp_path / "broken.tflite").write_text("no model")
    models = ["a/model.tflite", "broken.tflite", "b/model.tflite"]
    arguments = [sys.executable, "-m", "onnxport", "convert", *models, "--output-dir", "out"]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert [line.split()[1] for line in result.stdout.splitlines()[1:]] == [
        "out/a_model.onnx",
        "failed",
        "out/b_model.onnx",
    ]
    assert result.stderr.startswith("error: broken.tflite: ")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a_model.onnx", "b_model.onnx"]


def test_shell_completion():
    assert "_ONNXPORT_COMPLETE" in command("completion", "zsh").stdout
    environment = {
        "_ONNXPORT_COMPLETE": "bash_complete",
        "COMP_WORDS": "onnxport convert --ops",
        "COMP_CWORD": "2",
    }
    result = subprocess.run(
        [sys.executable, "-m", "onnxport"], env=environment, capture_output=True, text=True
    )
    assert result.stdout.split() == ["plain,--opset"]
