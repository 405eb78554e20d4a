"""`onnxport ops`"""

import click

from onnxport.cli.terminal import echo, reporting_errors


@click.command()
@click.argument("format", type=click.Choice(["paddle", "tflite", "tensorflow", "keras", "onnx"]))
def ops(format: str) -> None:
    """List the operators of a format that can be converted."""
    with reporting_errors(debug=False):
        from onnxport.formats import front_end

        echo("\n".join(front_end(format).RULES.supported))
