"""StableHLO, as JAX and others write it: portable bytecode, `jax.export` bytes and text."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from onnxport.formats.format import Format, Glimpse, Survey

if TYPE_CHECKING:
    from onnxport.oracles import Oracle, Subject
    from onnxport.translation.options import ReadOptions
    from onnxport.translation.registry import RuleSet
    from onnxport.translation.source import SourceModel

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

    def recognises(self, file: Glimpse) -> bool:
        if not file.begins(_MAY_BE_EXPORTED):
            return file.begins(BYTECODE, TEXT)
        from onnxport.formats.stablehlo.exported import is_exported

        return is_exported(file.path)

    def read(self, path: Path, options: ReadOptions) -> SourceModel:
        from onnxport.formats.stablehlo.reader import read

        return read(path, options)

    @property
    def rules(self) -> RuleSet:
        from onnxport.formats.stablehlo.rules import RULES

        return RULES

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        from onnxport.formats.stablehlo.reader import read_module

        return Survey(read_module(path).module.version)

    def oracle(self, subject: Subject) -> Oracle:
        from onnxport.formats.stablehlo.oracle import JaxOracle

        return JaxOracle(subject)
