"""`onnxport.convert` and the command, on the example model."""

import json
import os
import pty
import shutil
import subprocess
import sys

import onnx
import pytest

import onnxport
from onnxport.formats import FORMATS
from onnxport.writer import files
from onnxport.writer.messages import Skeleton
from tests.kit.command import DIGITS, command


def test_a_path_a_folder_and_bytes_give_the_same_bytes(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    shutil.copy(DIGITS, folder / "no suffix")
    written = onnxport.convert(DIGITS, tmp_path / "a.onnx")
    assert written.path == tmp_path / "a.onnx"
    assert written.summary.size == written.path.stat().st_size
    assert onnxport.convert(folder, tmp_path / "b.onnx").path.read_bytes() == written.path.read_bytes()
    in_memory = onnxport.convert(DIGITS.read_bytes())
    assert (in_memory.path, in_memory.model) == (None, written.model)
    onnx.checker.check_model(written.path, full_check=True)


def test_the_bytes_do_not_depend_on_the_process(tmp_path):
    for seed in "12":
        arguments = [sys.executable, "-m", "onnxport", "convert", DIGITS, "-o", tmp_path / seed]
        subprocess.run(arguments, check=True, capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_no_framework_or_runtime_is_imported():
    program = f"import sys, onnxport; onnxport.convert({str(DIGITS)!r}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], check=True, capture_output=True, text=True
    ).stdout
    heavy = {"tensorflow", "paddle", "ai_edge_litert", "keras", "onnxruntime", "h5py", "rich"}
    assert heavy.isdisjoint(loaded.split())


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["inspect", str(DIGITS)], *(["ops", x.name] for x in FORMATS if x.name != "onnx")],
    ids=lambda arguments: arguments[-1][-12:],
)
def test_commands_that_write_no_onnx_do_not_import_it(arguments):
    program = (
        f"import sys, onnxport.cli as c; c.main({arguments}, standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True)
    assert {"onnx", "onnxruntime"}.isdisjoint(loaded.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("largest_in_memory", [0, 1 << 30])
def test_a_model_of_any_size_goes_through_the_checker(largest_in_memory, monkeypatch):
    monkeypatch.setattr(files, "_LARGEST_COPIED", largest_in_memory)
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[2] x) => (%s[2] y) { y = Abs(x) }'
    files.check(Skeleton(onnx.parser.parse_model(text % "float"), {}))
    with pytest.raises(onnxport.InvalidModelError, match="fails ONNX's checks"):
        files.check(Skeleton(onnx.parser.parse_model(text % "int64"), {}))


def test_the_interface_keeps_its_names_and_its_dynamic_dims_are_named():
    result = onnxport.convert(DIGITS)
    (image,), (scores,) = result.summary.inputs, result.summary.outputs
    assert (image.name, image.dtype) == ("serving_default_image:0", "float32")
    assert image.shape == (f"{image.name}_dim0", 16, 16, 1)
    assert isinstance(scores.shape[0], str)
    assert all("conv2d" in node.name for node in result.model.graph.node if node.op_type == "Conv")


def test_the_command_prints_a_summary_and_names_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = command("convert", DIGITS).stdout.splitlines()
    assert lines[0].endswith("-> digits.onnx")
    assert [line.split()[0] for line in lines[1:]] == ["read", "input", "output", "opset"]
    assert command("convert", DIGITS, "--quiet").output == ""
    summary = json.loads(command("convert", DIGITS, "--json", "--opset", 11).stdout)
    assert (summary["path"], summary["opset"], summary["warnings"]) == ("digits.onnx", 11, [])
    assert os.listdir() == ["digits.onnx"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tflite"], "cannot read missing.tflite"),
        (["."], "there is no model in"),
        ([DIGITS, "--opset", 3], "the opset must be from 7"),
        ([DIGITS, "-o", "nowhere/out.onnx"], "cannot write nowhere/out.onnx"),
        ([DIGITS, "-o", DIGITS], "part of the source model"),
    ],
)
def test_a_mistake_gets_a_line_and_no_file(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = command("convert", *arguments)
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr
    assert os.listdir() == []
    with pytest.raises(onnxport.ConversionError):
        command("convert", *arguments, "--debug")


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 18]> g (float[2] x) => (float[2] y) {
        a = Frob(x) b = Frob(a) y = Nicate(b) }"""
    with pytest.raises(onnxport.UnsupportedError) as error:
        onnxport.convert(onnx.parser.parse_model(text).SerializeToString(), tmp_path / "out.onnx")
    assert "Frob (2x, such as 'a')" in str(error.value)
    assert "Nicate (1x, such as 'y')" in str(error.value)
    assert os.listdir(tmp_path) == []


def test_a_model_past_the_protobuf_limit_gets_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PROTOBUF_LIMIT", 20_000)
    result = onnxport.convert(DIGITS, tmp_path / "big.onnx")
    assert sorted(os.listdir(tmp_path)) == ["big.onnx", "big.onnx.data"]
    onnx.checker.check_model(result.path, full_check=True)
    with pytest.raises(onnxport.UsageError, match="needs an output path"):
        onnxport.convert(DIGITS)


def test_progress_shows_on_a_terminal_once_the_work_has_lasted():
    program = """if True:
        import sys, time
        from onnxport.cli.terminal import progress_bar
        with progress_bar(True) as report:
            report("Writing", 0.5)
            time.sleep(float(sys.argv[1]))"""

    def shown(seconds):
        reader, terminal = pty.openpty()
        environment = os.environ | {"TERM": "xterm"}
        subprocess.run([sys.executable, "-c", program, seconds], stderr=terminal, check=True, env=environment)
        os.write(terminal, b"end")
        return os.read(reader, 1 << 16)

    assert shown("0") == b"end"
    assert b"Writing" in shown("2.5")
