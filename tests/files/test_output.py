"""Whatever stops a conversion, the previous output stays whole and the source untouched."""

import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import onnxport
from onnxport.writer import files
from tests.kit.command import DIGITS
from tests.kit.compare import assert_same, run
from tests.kit.data import floats

X = floats(1, 16, 16, 1, low=0, high=1)
both_layouts = pytest.mark.parametrize("flags", [[], ["--external-data"]], ids=["one file", "external data"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def convert_in_child(output, flags, prelude=""):
    program = f"{prelude}\nfrom onnxport.cli import run\nrun()"
    arguments = [sys.executable, "-c", program, "convert", DIGITS, "-o", output, *flags]
    return subprocess.run(arguments, capture_output=True, text=True)


@both_layouts
def test_a_full_disk(tmp_path, flags):
    onnxport.convert(DIGITS, tmp_path / "out.onnx", std=2, external_data=bool(flags))
    before = contents(tmp_path)
    prelude = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (9000, 9000))"
    result = convert_in_child(tmp_path / "out.onnx", flags, prelude)
    assert (result.returncode, result.stderr.startswith("error: cannot write")) == (1, True)
    assert contents(tmp_path) == before


@both_layouts
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name)
def test_a_signal_while_writing(tmp_path, flags, number):
    onnxport.convert(DIGITS, tmp_path / "out.onnx", std=2, external_data=bool(flags))
    before = contents(tmp_path)
    prelude = f"""if True:
        import os, signal
        from onnxport.writer import files
        signal.signal(signal.SIGINT, signal.default_int_handler)
        files.write_parts = lambda file, parts: (file.write(bytes(99999)), os.kill(os.getpid(), {number}))"""
    result = convert_in_child(tmp_path / "out.onnx", flags, prelude)
    assert (result.returncode != 0, "Traceback" in result.stderr) == (True, False)
    # Nothing can clean up after SIGKILL, but what it leaves is hidden and has no model's name.
    survivors = {name: data for name, data in contents(tmp_path).items() if not name.endswith(".partial")}
    assert (survivors if number == signal.SIGKILL else contents(tmp_path)) == before


def test_a_model_and_its_external_data_match_at_every_moment(tmp_path, monkeypatch):
    output = tmp_path / "out.onnx"
    new = run(onnxport.convert(DIGITS, fp16=True).model, X)[0]
    old = run(onnxport.convert(DIGITS, output, std=2, external_data=True).path, X)[0]
    seen, replace = [], os.replace

    def watched(source, target):
        seen.append(run(output, X)[0])
        replace(source, target)
        seen.append(run(output, X)[0])

    monkeypatch.setattr(files.os, "replace", watched)
    onnxport.convert(DIGITS, output, fp16=True, external_data=True)
    assert all((y == old).all() or (y == new).all() for y in seen)
    assert_same(seen[-1], new)
    assert sorted(os.listdir(tmp_path)) == ["out.onnx", "out.onnx.data"]


@pytest.mark.parametrize(
    "member", ["pir/model.json", "pir/model.pdiparams", "saved_model/variables/variables.index"]
)
def test_the_source_is_never_overwritten(copy, tmp_path, member):
    folder = copy(member.partition("/")[0])
    (tmp_path / "link").symlink_to(tmp_path / member)
    for output in (tmp_path / member, tmp_path / "link"):
        with pytest.raises(onnxport.UsageError, match="part of the source model"):
            onnxport.convert(folder, output)


def test_the_sources_external_data_is_never_overwritten(tmp_path):
    onnxport.convert(DIGITS, tmp_path / "a.onnx", external_data=True)
    source = (tmp_path / "a.onnx").rename(tmp_path / "b.onnx")
    before = (tmp_path / "a.onnx.data").read_bytes()
    result = onnxport.convert(source, tmp_path / "a.onnx", external_data=True, fp16=True)
    assert (tmp_path / "a.onnx.data").read_bytes() == before
    assert "a.onnx.2.data" in result.notices[0]


@pytest.mark.parametrize("keep", [os.rename, shutil.copy])
def test_a_model_that_was_kept_under_another_name_keeps_its_weights(keep, tmp_path):
    older = onnxport.convert(DIGITS, tmp_path / "net.onnx", external_data=True).model
    keep(tmp_path / "net.onnx", tmp_path / "net.onnx.old")
    for _ in range(2):
        newer = onnxport.convert(DIGITS, tmp_path / "net.onnx", external_data=True, fp16=True).model
    assert onnx.load(tmp_path / "net.onnx.old", format="protobuf") == older != newer
    assert sorted(x.name for x in tmp_path.glob("*.data")) == ["net.onnx.2.data", "net.onnx.data"]


def test_a_replaced_output_stays_private(tmp_path):
    onnxport.convert(DIGITS, tmp_path / "net.onnx").path.chmod(0o600)
    onnxport.convert(DIGITS, tmp_path / "net.onnx", external_data=True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *[
            (read, written)
            for read in ("source", "data", "rules")
            for written in ("output", "record", "report")
        ],
        ("expect", "output"),
        ("output", "record"),
        ("record", "report"),
    ],
)
def test_no_path_serves_two_purposes(first, second, tmp_path):
    path = shutil.make_archive(tmp_path / "precious", "zip", DIGITS.parent, DIGITS.name)
    before = Path(path).read_bytes()
    with pytest.raises(onnxport.UsageError, match="choose another name"):
        onnxport.convert(**{"source": DIGITS, first: path, second: os.path.relpath(path)})
    assert Path(path).read_bytes() == before


def test_a_folder_or_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for output in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(onnxport.UsageError, match="name a file to write"):
            onnxport.convert(DIGITS, output)
