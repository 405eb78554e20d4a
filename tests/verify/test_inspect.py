"""`onnxport inspect`, on a sample of every kind of file."""

import json
import zipfile

import numpy as np
import pytest

import onnxport
from tests.kit.command import DIGITS, command
from tests.kit.data import floats, ints
from tests.kit.samples import write_samples
from tests.kit.tflite import Net, const, slot
from tests.verify.kit import saved

# For each sample: its format, what wrote it, one of its operators, and its weights.
SAMPLES = {
    "legacy": ("Paddle", "Paddle 2.6.2", "conv2d", 109),
    "pir": ("Paddle PIR", "Paddle 3.3.x", "pd_op.conv2d", 109),
    "saved_model": ("TensorFlow SavedModel", "TensorFlow 2.22.0", "Conv2D", 54),
    "checkpoint": ("TensorFlow checkpoint", "TensorFlow 2.22.0", "Conv2D", 54),
    "frozen": ("TensorFlow GraphDef", "TensorFlow, GraphDef version", "Conv2D", 54),
    "text": ("TensorFlow GraphDef", "TensorFlow, GraphDef version", "Conv2D", 54),
    "keras": ("Keras", "Keras 3.16.0", "GRU", 111),
    "h5": ("Keras HDF5", "Keras 3.16.0", "GRU", 111),
    "tflite": ("TFLite", "MLIR Converted", "CONV_2D", 9802),
    "onnx": ("ONNX opset 18", "onnxport", "Conv", 109),
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    return folder


def inspected(*arguments):
    result = command("inspect", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.output)


@pytest.mark.parametrize("name", SAMPLES)
def test_it_tells_what_convert_would_find(samples, name):
    format, version, operator, parameters = SAMPLES[name]
    found, summary = inspected(samples / name, "--tensors"), onnxport.convert(samples / name).summary
    assert (found["format"], found["parameters"]) == (format, parameters)
    assert found["version"].startswith(version)
    for side in ("inputs", "outputs"):
        assert [(x["name"], x["dtype"]) for x in found[side]] == [
            (x.name, x.dtype) for x in getattr(summary, side)
        ]
    assert all(entry["supported"] for entry in found["operators"])
    tensor = next(entry["name"] for entry in found["tensors"] if entry["op"] == operator)
    assert onnxport.convert(samples / name, outputs=[tensor]).summary.outputs[0].name == tensor
    assert tensor in command("inspect", samples / name, "--tensors").output


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_each_kind_of_file_verifies_and_no_right_operator_is_blamed(samples, name, tmp_path):
    assert onnxport.convert(samples / name, verify=True).verification
    with pytest.raises(onnxport.VerificationError) as caught:
        onnxport.convert(samples / name, fp16=True, rtol=0, atol=1e-7)
    assert caught.value.conversion.verification.diagnosis.cause == "rounding"


def test_unsupported_operators_and_quantization_are_shown_and_names_stay_text(tmp_path):
    net = Net()
    x = net.input(ints(1, 4, dtype="int8"), name="x\x1b[2J", scale=0.5, zero=3)
    weights = const(ints(2, 4, dtype="int8"), scale=[0.1, 0.2])
    y = net.op("FULLY_CONNECTED", x, weights, None, to=slot("int8", scale=1.0), FullyConnected={})
    model = saved(net.emit("Mystery", y, to="float32"), tmp_path)
    shown = command("inspect", model).output
    assert r"x\x1b[2J: int8[1, 4], scale 0.5, zero point 3" in shown
    assert "2 int8 activations per tensor, 1 int8 weights per axis" in shown
    assert ["Mystery", "1", "UNSUPPORTED"] in [line.split() for line in shown.splitlines()]
    assert all(x["supported"] for x in inspected(model, "--custom-ops", "Mystery:com.example")["operators"])


def test_where_convert_asks_for_a_choice_it_lists_them(tmp_path):
    encode, decode = Net("encode"), Net("decode")
    encode.emit("ABS", encode.input(floats(2)))
    decode.emit("NEG", decode.input(np.float32(1)))
    with zipfile.ZipFile(tmp_path / "bundle.task", "w") as bundle:
        bundle.writestr("codec.tflite", encode.build(decode))
        bundle.write(DIGITS, "digits.tflite")
    shown = command("inspect", tmp_path / "bundle.task").output
    assert "codec.tflite (shown), digits.tflite" in shown and "encode (shown), decode" in shown
    assert inspected(tmp_path / "bundle.task", "--signature", "decode")["operators"][0]["name"] == "NEG"


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "model.tflite").write_bytes(DIGITS.read_bytes()[:300])
    result = command("inspect", tmp_path / "model.tflite")
    assert result.exit_code == 1 and result.output.startswith("error: ")
