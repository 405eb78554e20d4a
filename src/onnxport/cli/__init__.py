"""The `onnxport` command. Each subcommand imports the library only when it runs."""

import signal
import sys
import threading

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
    if threading.current_thread() is threading.main_thread():
        # Unwind on a kill as on Ctrl-C, so that no temporary file stays behind.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
