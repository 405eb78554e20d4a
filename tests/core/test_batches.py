"""Several models in one command."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import onnxport
from onnxport.cli.batch import output_paths
from tests.kit.command import DIGITS, command


@pytest.mark.parametrize(
    "models", ["a/v1/net.pb b/v1/net.pb v1_net_2.pb", "x/Net.pb x/net.h5 net_2.pb", "a.pb a.pb a.pb"]
)
def test_each_model_gets_a_name_of_its_own(models):
    names = [path.name.lower() for path in output_paths(list(map(Path, models.split())), Path())]
    assert len(set(names)) == 3


def test_no_output_replaces_another_source(tmp_path):
    (tmp_path / "folder").mkdir()
    kept = onnxport.convert(DIGITS, tmp_path / "folder" / "digits.onnx", fp16=True).path
    before = kept.read_bytes()
    result = command("convert", DIGITS, kept.parent, "--output-dir", kept.parent)
    assert result.exit_code == 1 and "one of the sources" in result.stderr
    assert list(kept.parent.iterdir()) == [kept] and kept.read_bytes() == before


def start_batch(folder, body, count):
    (folder / "rules.py").write_text(
        "import onnxport, os, time\n"
        f"@onnxport.rule('tflite', 'SOFTMAX')\ndef softmax(x, *, beta):\n    {body}\n"
    )
    models = [shutil.copy(DIGITS, folder / f"{index}.tflite") for index in range(count)]
    arguments = [sys.executable, "-m", "onnxport", "convert", *models, "--rules", "rules.py"]
    return subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.long
def test_workers_are_reused_and_replaced_when_they_die(tmp_path):
    """The first worker to come kills itself."""
    body = "os.path.exists('died') or (open('died', 'w'), os._exit(9)); "
    body += "open(f'{os.getpid()}.pid', 'w'); return x"
    count = 2 * os.cpu_count() + 2
    _, errors = start_batch(tmp_path, body, count).communicate()
    assert len(list(tmp_path.glob("*.onnx"))) == count - errors.count("was killed") < count
    assert len(list(tmp_path.glob("*.pid"))) <= os.cpu_count()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
@pytest.mark.long
def test_the_workers_end_with_the_command(number, tmp_path):
    process = start_batch(tmp_path, "open('waiting', 'w'); time.sleep(600)", 2)
    while not (tmp_path / "waiting").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(number)
    process.communicate(timeout=60)  # the pipes close only when every process that has them is gone
    assert process.returncode
