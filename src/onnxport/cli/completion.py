"""`onnxport completion`"""

import click
from click.shell_completion import get_completion_class


@click.command(
    epilog="""\b
Examples:
  onnxport completion bash >> ~/.bashrc
  onnxport completion fish > ~/.config/fish/completions/onnxport.fish"""
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes onnxport's commands and flags in a shell."""
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(context.find_root().command, {}, "onnxport", "_ONNXPORT_COMPLETE").source())
