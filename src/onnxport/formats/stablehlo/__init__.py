"""StableHLO, as JAX and others write it: portable bytecode, `jax.export` bytes and text."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from onnxport.formats.format import Format, Glimpse, Survey, lazily

if TYPE_CHECKING:
    from onnxport.translation.options import ReadOptions

BYTECODE = rb"ML\xefR"
TEXT = (
    rb"(\xef\xbb\xbf)?(\s|//[^\n]*)*+"
    rb'(module\s+(@|\{|attributes)|"builtin\.module"|"?func\.func\b|#loc\d* = loc\(|[#!]\w+ = \S+<)'
)
# A flatbuffer with no mark of its own, whose first table is near its start.
_MAY_BE_EXPORTED = rb"[\x20-\xff]\0\0\0"


class StableHLO(Format):
    name = "stablehlo"
    title = "StableHLO"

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
