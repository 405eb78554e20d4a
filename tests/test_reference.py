"""The reference pages list exactly what there is."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import onnxport
from onnxport.cli import main
from onnxport.lowering.target import PRIMITIVES
from tools import list_operators

ROOT = Path(__file__).parents[1]
SECTIONS = dict(
    re.findall(r"^## `(.*)`\n((?:(?!^## ).*\n)*)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
)


def first_column(table):
    return {
        name
        for cell in re.findall(r"^\| (.*?) \|", table, re.MULTILINE)
        for name in re.findall("`(.*?)`", cell)
    }


def indented_words(text):
    return {word for line in text.splitlines() if line.startswith("    ") for word in line.split()}


@pytest.mark.parametrize("module", SECTIONS)
def test_the_public_names(module):
    public, text = importlib.import_module(module), SECTIONS[module]
    listed = first_column(text.partition("```")[0]) if public is onnxport else indented_words(text)
    assert listed == set(public.__all__)
    assert all(hasattr(public, name) for name in listed)


def test_the_keywords_of_convert():
    listed = first_column(SECTIONS["onnxport"].partition("| Keywords")[2].partition("\n\n")[0])
    assert listed == set(inspect.signature(onnxport.convert).parameters) - {"source", "output"}


@pytest.mark.parametrize("command", ["convert", "verify", "inspect"])
def test_every_flag_is_documented(command):
    text = (ROOT / "docs/commands.md").read_text() + (ROOT / "docs/verifying.md").read_text()
    spellings = [
        [*flag.opts, *flag.secondary_opts]
        for flag in main.get_command(None, command).params
        if flag.opts[0][0] == "-"
    ]
    assert [names for names in spellings if not any(re.search(rf"{name}\b", text) for name in names)] == []


def test_the_operator_tables_are_current():
    assert list_operators.TARGET.read_text() == list_operators.render()


def test_the_primitives():
    assert (
        indented_words(
            (ROOT / "docs/opsets.md")
            .read_text()
            .partition("`--primitives` decomposes")[2]
            .partition("\n## ")[0]
        )
        == PRIMITIVES
    )


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./]+\.\w+)(?:#[\w-]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"(docs/{page.name})" in (ROOT / "README.md").read_text()
