"""StableHLO, as JAX and others write it: portable bytecode, `jax.export` bytes and text."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxport.base.errors import UsageError
from onnxport.formats.format import Format, Glimpse, Saved, Survey, lazily, packages_of

if TYPE_CHECKING:
    from onnxport.translation.options import ReadOptions

BYTECODE = rb"ML\xefR"
TEXT = (
    rb"(\xef\xbb\xbf)?(\s|//[^\n]*\n)*"
    rb'(module\s+(@|\{|attributes)|"builtin\.module"|"?func\.func\b|#loc\d* = loc\(|[#!]\w+ = \S+<)'
)
# A flatbuffer with no mark of its own, whose first table is near its start.
_MAY_BE_EXPORTED = rb"[\x20-\xff]\0\0\0"


class StableHLO(Format):
    name = "stablehlo"
    title = "StableHLO"
    live_models = "a function that JAX has jitted or exported"

    read = lazily("reader.read")
    rules = lazily("rules.RULES")
    oracle = lazily("oracle.JaxOracle")

    def recognises(self, file: Glimpse) -> bool:
        if not file.begins(_MAY_BE_EXPORTED):
            return file.begins(BYTECODE, TEXT)
        from onnxport.formats.stablehlo.exported import is_exported

        return is_exported(file.path)

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        from onnxport.formats.stablehlo.reader import read_module

        return Survey(read_module(path).module.version)

    def save(self, model: Any, folder: Path, signature: Any) -> Saved | None:
        if not packages_of(model) & {"jax", "jaxlib"}:
            return None
        export = sys.modules["jax"].export
        if not isinstance(model, export.Exported):
            if not callable(model):
                return None
            if signature is None:
                raise UsageError("a jitted function needs an input_signature, a list of jax.ShapeDtypeStruct")
            model = export.export(model, platforms=["cpu"])(*signature)
        (folder / "model").write_bytes(model.serialize())
        return Saved(folder / "model")
