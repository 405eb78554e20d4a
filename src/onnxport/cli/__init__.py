"""The `onnxport` command. Each subcommand imports the library only when it runs."""

import gc
import io
import sys

import click

from onnxport._version import __version__
from onnxport.cli.completion import completion
from onnxport.cli.convert import convert
from onnxport.cli.inspect import inspect
from onnxport.cli.ops import ops
from onnxport.cli.paddle2onnx import paddle2onnx
from onnxport.cli.script import script
from onnxport.cli.terminal import unwind_on_signals
from onnxport.cli.tf2onnx import tf2onnx
from onnxport.cli.verify import verify


@click.group(
    commands=[convert, verify, inspect, script, ops, tf2onnx, paddle2onnx, completion],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="onnxport %(version)s")
def main() -> None:
    """Convert PaddlePaddle, TensorFlow, TFLite, Keras and JAX models to ONNX."""


def run() -> None:
    """The command as a process of its own."""
    unwind_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not be in the stream's encoding
    # The process is short and frees little, so collecting while importing and at exit is wasted.
    gc.disable()
    try:
        main(prog_name="onnxport")
    finally:
        gc.freeze()
