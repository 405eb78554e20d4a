"""The Python examples of every page in docs/, and the programs in examples/, really run."""

import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.kit.command import command

ROOT = Path(__file__).parents[1]
# A block that follows the comment `<!-- not run -->` is left out.
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_of_a_page(page, tmp_path, monkeypatch):
    """They run in order as one program, each on its own lines, so that an error points into the page."""
    text, program = page.read_text(), ""
    for block in BLOCK.finditer(text):
        program += "\n" * (text.count("\n", 0, block.start(1)) - program.count("\n")) + block[1]
    path = tmp_path / f"{page.stem}_examples.py"
    path.write_text(program)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")


def test_the_graphs_of_the_architecture_page_are_what_debug_prints(tmp_path):
    printed = command(
        "convert", ROOT / "examples/tiny.tflite", "-o", tmp_path / "x", "--opset", 13, "--debug"
    )
    graphs = re.findall(
        r"^```text\n(.*?)^```", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE | re.DOTALL
    )
    assert graphs and all(textwrap.indent(graph, "    ") in printed.stderr for graph in graphs)
    assert "fuse: no change" in printed.stderr


def run_example(name, folder):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["preprocess.py", "finetune.py", "new_head.py"])
def test_an_example_reads_most_pictures_correctly(name, tmp_path):
    assert int(re.search(r"(\d+) of 200", run_example(name, tmp_path))[1]) >= 180


def test_the_saliency_picture(tmp_path):
    drawn = run_example("saliency.py", tmp_path).splitlines()[16:32]
    assert all(any("#" in line[start : start + 16] for line in drawn) for start in range(0, 80, 16))
    assert (tmp_path / "build" / "saliency.svg").read_text().count("orange") == 5 * 16 * 16
