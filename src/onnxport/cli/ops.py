"""`onnxport ops`"""

import click

from onnxport import formats
from onnxport.cli.terminal import echo, reporting_errors


@click.command()
@click.argument("format", type=click.Choice([format.name for format in formats.FORMATS]))
def ops(format: str) -> None:
    """List the operators of a format that can be converted."""
    with reporting_errors(debug=False):
        echo(*formats.named(format).rules.supported)
