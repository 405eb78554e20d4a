"""What every subcommand shows: errors without tracebacks, and progress on long runs."""

import contextlib
import logging
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path

import click

from onnxport.base.diagnostics import Progress
from onnxport.base.errors import ConversionError, accounted_for
from onnxport.base.text import printable

_PATIENCE_SECONDS = 1.0
_PACKAGE = str(Path(__file__).parents[1])


def echo(*lines: str, err: bool = False) -> None:
    click.echo("\n".join(map(printable, lines)), err=err)


def unwind_on_signals() -> None:
    """End on a kill or a closed terminal as on Ctrl-C, so that no temporary file stays behind."""
    for number in filter(None, (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP", "SIGBREAK"))):
        if signal.getsignal(number) == signal.SIG_DFL:  # under nohup, a hang-up is ignored
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def explanation(error: Exception) -> list[str]:
    """The lines that tell of our own error, or of an exception in the user's rule."""
    if isinstance(error, ConversionError):
        return list(map(str, error.args))
    frames = traceback.extract_tb(error.__traceback__)
    own = [x for x in frames if not x.filename.startswith((_PACKAGE, contextlib.__file__))]
    places = [f"  {frame.filename}:{frame.lineno}: {frame.line}" for frame in own]
    return [f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ()), *places]


@contextlib.contextmanager
def _showing_the_log() -> Iterator[None]:
    log, handler = logging.getLogger("onnxport"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


@contextlib.contextmanager
def reporting_errors(debug: bool) -> Iterator[None]:
    try:
        with accounted_for(), _showing_the_log() if debug else contextlib.nullcontext():
            yield
    except Exception as error:
        if debug:
            raise
        first, *rest = explanation(error)
        echo(f"error: {first}", *rest, err=True)
        sys.exit(1)


@contextlib.contextmanager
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
