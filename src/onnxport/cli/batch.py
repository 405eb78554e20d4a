"""Converts several models at once in a few worker processes, so that one failure stops no other."""

from __future__ import annotations

import gc
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onnxport.base.errors import ConversionError, UnsupportedError, is_from_caller
from onnxport.cli.terminal import explanation, unwind_on_signals
from onnxport.conversion.paths import Paths

if TYPE_CHECKING:
    from onnxport.api.calls import ConvertCall
    from onnxport.api.converting import Conversion

_ARCHIVE_SUFFIXES = (".gz", ".bz2", ".xz")


class Outcome(NamedTuple):
    """It has both where the file was written, but could not be verified."""

    conversion: Conversion | None
    error: Exception | None = None


def output_name(model: Path) -> str:
    model = Path(os.path.abspath(model))
    if model.is_dir():
        return model.name
    return Path(model.stem).stem if model.suffix.lower() in _ARCHIVE_SUFFIXES else model.stem


def output_paths(models: Sequence[Path], folder: Path) -> list[Path]:
    """Models of one name, as every Paddle `inference` is, are told apart by their folders or a number."""
    names = list(map(output_name, models))
    names = [
        f"{model.absolute().parent.name}_{name}" if names.count(name) > 1 else name
        for model, name in zip(models, names, strict=True)
    ]
    # Some file systems ignore case.
    wanted, taken, paths = {name.lower() for name in names}, set[str](), []
    for name in names:
        unique, number = name, 1
        while unique.lower() in taken or (unique != name and unique.lower() in wanted):
            number += 1
            unique = f"{name}_{number}"
        taken.add(unique.lower())
        paths.append(folder / f"{unique}.onnx")
    return paths


def checked_paths(models: Sequence[Path], outputs: Sequence[Path]) -> Paths:
    """No output of the batch may be another's source, though that one is not read until later."""
    from onnxport.base.diagnostics import Diagnostics, collecting
    from onnxport.conversion.pipeline import OUTPUT
    from onnxport.formats.locate import find_model

    paths = Paths()
    for model in models:
        paths.will_read([model], "one of the sources")
        with suppress(ConversionError), collecting(Diagnostics()):  # its own conversion will say why
            paths.will_read([find_model(model).path], "one of the sources")
    for output in outputs:
        paths.will_write(output, OUTPUT)
    return paths


def attempt(call: ConvertCall, paths: Paths | None = None) -> Outcome:
    from onnxport.api.converting import run

    written: list[Conversion] = []
    try:
        return Outcome(run(call, paths, written.append))
    except Exception as error:
        if not (isinstance(error, ConversionError) or is_from_caller(error)):
            raise
        return Outcome(next(iter(written), None), error)


def convert_each(calls: Sequence[ConvertCall], paths: Paths) -> Iterator[Outcome]:
    """In the order of the calls. Each thread keeps one worker, and starts another if that is killed."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

    own = threading.local()

    def in_worker(call: ConvertCall) -> Outcome:
        if not hasattr(own, "worker"):
            own.worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
        try:
            outcome: Outcome = own.worker.submit(_work, call, paths).result()
        except BrokenExecutor:
            del own.worker
            return Outcome(None, UnsupportedError("its process was killed, perhaps for want of memory"))
        return outcome

    threads = ThreadPoolExecutor(os.cpu_count())
    try:
        yield from threads.map(in_worker, calls)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in multiprocessing.active_children():
            worker.terminate()


def _start_worker() -> None:
    import multiprocessing

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    unwind_on_signals()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it, and ends its workers
    gc.disable()  # as in the command itself; each model is followed by one collection
    threading.Thread(target=follow_parent, daemon=True).start()


def _work(call: ConvertCall, paths: Paths) -> Outcome:
    try:
        conversion, error = attempt(call, paths)
    except SystemExit:
        # The temporary files are gone by now, and the pool would go on to wait for more work.
        os._exit(1)
    gc.collect()
    gc.freeze()
    # An exception of the user's own rule need not survive pickling.
    return Outcome(conversion, error and ConversionError(*explanation(error)))
