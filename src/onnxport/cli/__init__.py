"""The `onnxport` command. Each subcommand imports the library only when it runs."""

import gc
import importlib
import io
import os
import sys

import click

from onnxport._version import __version__
from onnxport.cli.terminal import unwind_on_signals

_COMMANDS = ("completion", "convert", "inspect", "ops", "paddle2onnx", "script", "tf2onnx", "verify")


class _Commands(click.Group):
    """Each is the function of its name, in the module of its name."""

    def list_commands(self, _: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, _: click.Context, name: str) -> click.Command | None:
        return getattr(importlib.import_module(f"{__name__}.{name}"), name) if name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="onnxport %(version)s")
def main() -> None:
    """Convert PyTorch, PaddlePaddle, TensorFlow, TFLite, Keras and JAX models to ONNX."""


def run() -> None:
    """The command as a process of its own."""
    unwind_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not be in the stream's encoding
    # The process is short and frees little, so collecting while importing and at exit is wasted.
    gc.disable()
    # Each of numpy's threads would spin for a tenth of a second before it first sleeps.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    try:
        main(prog_name="onnxport")
    finally:
        gc.freeze()
