"""What is no model gets a message with the cause and the way out, under a cap on memory and time."""

import io
import pickle
import shutil
import struct
import tarfile
import zipfile

import pytest

from tests.kit.capped import refusal

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 123456\n"


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(name, size=1, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = size, kind
    return entry.tobuf() + bytes(2048)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LFS, "git lfs pull"),
        (b"\n<!DOCTYPE html><title>404</title>", "a web page"),
        (b"", "is empty; download it again"),
        (zipped(**{"archive/data.pkl": "."}), "torch.export.save"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "torch.export.save"),
        (struct.pack("<Q", 9) + b'{"a": {}}', "safetensors"),
        (struct.pack("<H16sQ", 2, b"v2.12", 99), "Paddle Lite"),
        (zipped(model="x" * 999)[:40], "truncated zip"),
        (zipped(**{"../model.pb": "x"}), "lies outside"),
        (tarred("/etc/model.pb"), "lies outside"),
        (tarred("model.pb", 5_000_000_000), "unpacks to over 256 MB"),
        (tarred("model.pb", 1 << 20), "truncated or damaged"),
        (tarred("link", 0, tarfile.SYMTYPE), "there is no model"),
        (b"hello", "is not a Paddle, TFLite, Keras, PyTorch, StableHLO, TensorFlow or ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model(tmp_path, content, message):
    (tmp_path / "model.tflite").write_bytes(content)
    assert message in refusal(tmp_path / "model.tflite")


@pytest.mark.parametrize(
    "member",
    [
        "tflite/model.tflite",
        "pir/model.json",
        "pir/model.pdiparams",
        "legacy/model.pdmodel",
        "saved_model/saved_model.pb",
        "saved_model/variables/variables.index",
        "checkpoint/model.ckpt-7.data-00000-of-00001",
        "frozen/model.pb",
        "keras/model.keras",
        "h5/model.h5",
        "onnx/model.onnx",
    ],
)
def test_a_truncated_download(copy, tmp_path, member):
    folder, path = copy(member.partition("/")[0]), tmp_path / member
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert "truncated" in refusal(folder)


@pytest.mark.parametrize("member", ["pir/model.pdiparams", "checkpoint/model.ckpt-7.data-00000-of-00001"])
def test_weights_that_are_missing_or_a_pointer(copy, tmp_path, member):
    folder = copy(member.partition("/")[0])
    (tmp_path / member).write_bytes(LFS)
    assert "git lfs pull" in refusal(folder)
    (tmp_path / member).unlink()
    assert member.partition("/")[2] in refusal(folder)


def test_another_models_weights(samples, copy):
    folder = copy("pir")
    (folder / "model.pdiparams").write_bytes((samples / "pir" / "model.pdiparams").read_bytes() * 2)
    assert "belongs to another model" in refusal(folder)


def test_a_folder_with_several_models(samples, copy):
    folder = copy("tflite")
    shutil.copy(samples / "frozen" / "model.pb", folder)
    assert "name one: tflite/model.pb, tflite/model.tflite" in refusal(folder)


def test_a_misspelt_tensor(samples):
    assert "did you mean 'Conv2D:0'" in refusal(samples / "frozen", outputs=["Con2D:0"])
