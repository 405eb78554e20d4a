"""The command line, run in this process, and the example model."""

from pathlib import Path

from click.testing import CliRunner

from onnxport.cli import main

DIGITS = Path(__file__).parents[2] / "examples" / "digits.tflite"


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
