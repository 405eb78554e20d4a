"""The keywords of `convert`, and whose fault each exception is."""

import gc
from unittest import mock

import pytest

import onnxport
from onnxport import InternalError, UsageError
from tests.kit.command import DIGITS, command
from tests.kit.data import floats


@pytest.fixture(scope="module")
def as_onnx():
    return onnxport.convert(DIGITS).model.SerializeToString()


@pytest.mark.parametrize("option", [{"weights": DIGITS}, {"tag": "serve"}, {"paddle_version": "2.4"}])
def test_an_option_of_another_format_is_a_usage_error(option):
    with pytest.raises(
        UsageError, match=f"--{next(iter(option)).replace('_', '-')} does not apply to TFLite"
    ):
        onnxport.convert(DIGITS, **option)


def test_a_string_is_one_name():
    assert "Softmax" not in {
        node.op_type for node in onnxport.convert(DIGITS, without="Softmax").model.graph.node
    }


def test_a_value_of_the_wrong_kind_names_its_keyword():
    with pytest.raises(UsageError, match="opset cannot be 'newest'"):
        onnxport.convert(DIGITS, opset="newest")
    with pytest.raises(TypeError, match="opst"):
        onnxport.convert(DIGITS, opst=13)


@pytest.mark.parametrize("option", [{"seed": 0}, {"data": floats(2, 16, 16, 1, low=0, high=1)}])
def test_a_keyword_of_verify_implies_it(option, as_onnx):
    assert onnxport.convert(as_onnx, **option).verification


@pytest.mark.parametrize("kind", [KeyError, OSError])
def test_the_callers_exception_reaches_the_caller(kind):
    def fail(*_, **__):
        raise kind("mine")

    with pytest.raises(kind, match="mine"):
        onnxport.convert(DIGITS, progress=fail)
    with pytest.raises(kind, match="mine"):
        onnxport.convert(DIGITS, rules=onnxport.rule("tflite", "SOFTMAX")(fail))


def test_the_command_shows_the_line_of_a_mistake_in_a_rule(tmp_path):
    rules = tmp_path / "mine.py"
    rules.write_text(
        "import onnxport\n@onnxport.rule('tflite', 'SOFTMAX')\ndef f(x, *, beta):\n    return y\n"
    )
    result = command("convert", DIGITS, "-o", tmp_path / "out.onnx", "--rules", rules)
    assert result.stderr.startswith("error: NameError") and "mine.py:4: return y" in result.stderr


def test_our_own_bug_says_that_it_is_one():
    with (
        mock.patch("onnxport.conversion.pipeline.planned_passes", side_effect=IndexError("ours")),
        pytest.raises(InternalError, match=r"(?s)a bug in onnxport .* IndexError: ours.*report") as raised,
    ):
        onnxport.convert(DIGITS)
    assert isinstance(raised.value.__cause__, IndexError)


def test_the_garbage_collector_stays_on():
    seen = set()
    onnxport.convert(DIGITS, progress=lambda *_: seen.add(gc.isenabled()))
    assert seen == {True}


def test_a_name_starts_no_line_of_a_message():
    assert str(UsageError("first\nforged", "second")).splitlines() == ["first\\nforged", "second"]


def test_the_command_says_what_it_wrote_when_it_cannot_verify(tmp_path):
    result = command("convert", DIGITS, "-o", tmp_path / "out.onnx", "--python", tmp_path / "missing")
    assert result.exit_code == 1 and "out.onnx" in result.stdout and "cannot start" in result.stderr
