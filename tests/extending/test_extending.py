"""A format and a runtime are each one file and one entry in a list, and nothing else knows them by name."""

import ast
from pathlib import Path

import onnx
import pytest

import onnxport
from onnxport import formats, runtimes
from tests.extending.toy_format import Toy
from tests.extending.toy_runtime import Abacus
from tests.kit.command import command

PACKAGE = Path(onnxport.__file__).parent


@pytest.fixture
def source(tmp_path):
    formats.FORMATS.append(Toy())
    runtimes.RUNTIMES.append(Abacus())
    (tmp_path / "model.toy").write_text("toy\nscale 3\nsquash\nscale 0.5\n")
    yield tmp_path / "model.toy"
    formats.FORMATS.pop()
    runtimes.RUNTIMES.pop()


def test_it_is_inspected(source):
    lines = [line.split() for line in command("inspect", source).output.splitlines()]
    assert ["format", "Toy"] in lines and ["scale", "2"] in lines


def test_it_converts_for_the_runtime_and_is_verified_there(source):
    model = source.with_suffix(".onnx")
    assert command("convert", source, "-o", model, "--target", "abacus").exit_code == 0
    assert "Softsign" not in {node.op_type for node in onnx.load(model).graph.node}
    assert "MATCH with Toy 1.0" in command("verify", source, model, "--target", "abacus").output


def test_a_file_for_another_runtime_fails_there(source):
    model = onnxport.convert(source, source.with_suffix(".onnx"), verify=True).path
    assert onnxport.verify(source, model, target="abacus").verdict == "mismatch"


def test_an_unknown_target_is_refused_with_the_known_ones(source):
    with pytest.raises(onnxport.UsageError, match=r"the targets are .*abacus, not 'slide rule'"):
        onnxport.convert(source, target="slide rule")


def compared_texts(path):
    tests = (x for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, ast.Compare | ast.MatchValue))
    return {x.value for test in tests for x in ast.walk(test) if isinstance(x, ast.Constant)}


@pytest.mark.parametrize(("home", "members"), [("formats", formats.FORMATS), ("runtimes", runtimes.RUNTIMES)])
def test_no_file_outside_a_package_branches_on_its_name(home, members):
    """The stand-ins are left out, since the flags of the tools that they stand in for have such names."""
    stand_ins = ("compat", "tf2onnx.py", "paddle2onnx.py")
    files = [path for path in PACKAGE.rglob("*.py") if not set(stand_ins) & set(path.parts)]
    found = [
        (path.name, member.name)
        for path in files
        for texts in [compared_texts(path)]
        for member in members
        if member.name in texts and not path.is_relative_to(PACKAGE / home)
    ]
    assert found == []
