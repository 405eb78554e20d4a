"""The `onnxport` command. Each subcommand imports the library only when it runs."""

import gc
import signal
import sys

import click

from onnxport._version import __version__
from onnxport.cli.completion import completion
from onnxport.cli.convert import convert
from onnxport.cli.inspect import inspect
from onnxport.cli.ops import ops
from onnxport.cli.paddle2onnx import paddle2onnx
from onnxport.cli.tf2onnx import tf2onnx
from onnxport.cli.verify import verify


@click.group(
    commands=[convert, verify, inspect, ops, tf2onnx, paddle2onnx, completion],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="onnxport %(version)s")
def main() -> None:
    """Convert PaddlePaddle, TensorFlow, TFLite and Keras models to ONNX."""


def run() -> None:
    """The command as a process of its own."""
    # Unwind on a kill as on Ctrl-C, so that no temporary file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The process is short and frees little, so collecting while importing and at exit is wasted.
    gc.disable()
    try:
        main(prog_name="onnxport")
    finally:
        gc.freeze()
