"""Converts several models at once, each in a process of its own, so that one failure stops no other."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxport.base.errors import ConversionError

if TYPE_CHECKING:
    from onnxport.api.converting import Conversion

_ARCHIVE_SUFFIXES = (".gz", ".bz2", ".xz")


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
    seen, paths = Counter[str](), []
    for name in names:
        seen[name.lower()] += 1
        paths.append(folder / f"{name}{f'_{seen[name.lower()]}' * (seen[name.lower()] > 1)}.onnx")
    return paths


def convert_each(
    models: Sequence[Path], outputs: Sequence[Path], options: dict[str, Any]
) -> Iterator["Conversion | ConversionError"]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing import get_context

    def isolated(model: Path, output: Path) -> "Conversion | ConversionError":
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            try:
                return process.submit(_convert, model, output, options).result()
            except BrokenExecutor:
                return ConversionError("its process was killed, perhaps for want of memory")

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        yield from threads.map(isolated, models, outputs)


def _convert(model: Path, output: Path, options: dict[str, Any]) -> "Conversion | ConversionError":
    from onnxport.api.converting import convert

    try:
        return convert(model, output, **options)
    except ConversionError as error:
        return error
