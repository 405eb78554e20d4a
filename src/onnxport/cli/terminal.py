"""What every subcommand shows: errors without tracebacks, and progress on long runs."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from onnxport.base.diagnostics import Progress, printable
from onnxport.base.errors import ConversionError

_PATIENCE_SECONDS = 1.0


def echo(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


@contextmanager
def reporting_errors(debug: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if debug:
            raise
        if isinstance(error, ConversionError | OSError):
            echo(f"error: {error}", err=True)
        else:
            echo(f"internal error: {type(error).__name__}: {error} (--debug shows where)", err=True)
        sys.exit(1)


@contextmanager
def progress_bar(enabled: bool) -> Iterator[Progress | None]:
    """A bar that appears only on a terminal, and only once the work has lasted a while."""
    if not (enabled and sys.stderr.isatty()):
        yield None
        return
    stage, fraction, done = "Starting", 0.0, threading.Event()

    def record(new_stage: str, new_fraction: float) -> None:
        nonlocal stage, fraction
        stage, fraction = new_stage, new_fraction

    def show() -> None:
        if done.wait(_PATIENCE_SECONDS):
            return
        from rich import console, progress

        with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task(stage, total=1.0)
            while not done.wait(0.1):
                bar.update(task, description=stage, completed=fraction)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield record
    finally:
        done.set()
        thread.join()


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
