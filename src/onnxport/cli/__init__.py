"""The `onnxport` command. Each subcommand imports the library only when it runs."""

import click

from onnxport._version import __version__
from onnxport.cli.convert import convert
from onnxport.cli.ops import ops


@click.group(commands=[convert, ops], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="onnxport %(version)s")
def main() -> None:
    """Convert PaddlePaddle, TensorFlow, TFLite and Keras models to ONNX."""
