"""examples/browser, in Chromium."""

import functools
import http.server
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from tests.kit.command import DIGITS, command
from tests.runtimes.kit import ROOT

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MODULES = Path(os.environ.get("NODE_PATH", ROOT / "build/node/node_modules"))
QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
)


@pytest.mark.skipif(
    not (CHROMIUM and (MODULES / "onnxruntime-web").is_dir()), reason="needs Chromium and npm"
)
def test_the_page_reads_its_seven(tmp_path):
    shutil.copy(ROOT / "examples/browser/index.html", tmp_path)
    (tmp_path / "node_modules").symlink_to(MODULES)
    command(
        "convert", DIGITS, "-o", tmp_path / "digits.onnx", "--target", "onnxruntime-web", "--signature-names"
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    flags = [
        "--headless",
        "--disable-gpu",
        "--enable-logging=stderr",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    flags += QUIET.split() + ["--no-sandbox"] * (os.geteuid() == 0)  # as root it will not start otherwise
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        with subprocess.Popen([CHROMIUM, *flags, address], stderr=subprocess.PIPE, text=True) as browser:
            (deadline := threading.Timer(180, browser.terminate)).start()
            said = next((line for line in browser.stderr if "CONSOLE" in line and "It is" in line), "nothing")
            deadline.cancel()
            browser.terminate()
        server.shutdown()
    assert "It is a 7" in said
