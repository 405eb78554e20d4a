"""What differs on Windows, as far as any system can imitate it."""

import gc
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath, PureWindowsPath

import onnx
import pytest

import onnxport
from onnxport.formats.paths import inside
from onnxport.graph import mapping
from tests.kit.command import DIGITS


@pytest.fixture
def locking(monkeypatch, tmp_path):
    """The mappings that would lock a file there. No collection runs by chance."""
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(mapping, "_mapped", mapping._mapped_on_windows)
    gc.collect()
    gc.disable()
    yield mapping._locking
    gc.enable()


def test_a_source_is_free_once_it_is_converted(locking, tmp_path):
    source, during = shutil.copy(DIGITS, tmp_path), set()
    result = onnxport.convert(source, progress=lambda *_: during.add(len(locking)))
    assert (max(during) > 0, len(locking)) == (True, 0)
    assert result.model == onnxport.convert(DIGITS.read_bytes()).model


def test_a_temporary_file_is_never_locked(locking):
    during = set()
    onnxport.convert(DIGITS.read_bytes(), progress=lambda *_: during.add(len(locking)))
    assert (during, os.listdir(tempfile.tempdir)) == ({0}, [])


@pytest.mark.parametrize("name", ["a/D:b", "weights:hidden", "NUL", "a/com1.bin", "a/.. /b", "con .txt"])
def test_a_name_that_leaves_its_folder_only_there(name):
    with pytest.raises(onnxport.InvalidModelError, match="outside the model's folder"):
        inside(PureWindowsPath("C:/model"), name, "its data")
    assert inside(PurePosixPath("/model"), name, "its data") == PurePosixPath("/model", name)


def test_a_name_that_only_starts_like_a_device():
    assert inside(PureWindowsPath("C:/"), "conv/null.bin", "its data") == PureWindowsPath("C:/conv/null.bin")


def test_a_drive_whose_files_have_no_numbers(monkeypatch, tmp_path):
    source, output = Path(shutil.copy(DIGITS, tmp_path)), tmp_path / "out.onnx"
    output.touch()

    def unnumbered(function):
        def call(*arguments, **keywords):
            mode, _, *rest = function(*arguments, **keywords)
            return os.stat_result((mode, 0, *rest))

        return call

    monkeypatch.setattr(Path, "stat", unnumbered(Path.stat))
    monkeypatch.setattr(os, "fstat", unnumbered(os.fstat))
    assert onnxport.convert(source, output).summary.size == output.stat().st_size
    with pytest.raises(onnxport.UsageError, match="cannot be the output too"):
        onnxport.convert(source, source)


def test_a_read_only_output_stays_and_nothing_is_left_beside_it(monkeypatch, tmp_path):
    def unless_read_only(function):
        def call(*paths, **keywords):
            if paths[-1].exists() and not paths[-1].stat().st_mode & stat.S_IWUSR:
                raise PermissionError(13, "Access is denied")
            return function(*paths, **keywords)

        return call

    (tmp_path / "out.onnx").touch(stat.S_IRUSR)
    monkeypatch.setattr(os, "replace", unless_read_only(os.replace))
    monkeypatch.setattr(Path, "unlink", unless_read_only(Path.unlink))
    with pytest.raises(onnxport.UsageError, match=r"cannot write .*Access is denied"):
        onnxport.convert(DIGITS, tmp_path / "out.onnx")
    assert os.listdir(tmp_path) == ["out.onnx"]


def test_a_drive_without_hard_links(monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(1, "Incorrect function")

    linked = onnxport.convert(DIGITS, tmp_path / "linked.onnx", external_data=True).model
    monkeypatch.setattr(os, "link", refuse)
    onnxport.convert(DIGITS, tmp_path / "out.onnx", external_data=True)
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out.onnx", "out.onnx.data"]
    assert onnx.load(tmp_path / "out.onnx").graph == linked.graph


def test_a_console_that_lacks_the_letters_of_a_name(tmp_path):
    source = shutil.copy(DIGITS, tmp_path / "模型.tflite")
    # Text that is read or written in the system's own code page is an error too.
    strict = ["-X", "warn_default_encoding", "-W", "error::EncodingWarning"]
    command = [sys.executable, *strict, "-m", "onnxport", "convert", source, "-o", tmp_path / "模型.onnx"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u6a21\u578b.onnx" in done.stdout and (tmp_path / "模型.onnx").exists()
