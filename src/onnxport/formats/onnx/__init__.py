"""ONNX as a source format, at any opset."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from onnxport.formats.format import Format, Glimpse, Survey

if TYPE_CHECKING:
    from onnxport.formats.contents import Contents
    from onnxport.oracles import Oracle, Subject
    from onnxport.translation.options import ReadOptions
    from onnxport.translation.registry import RuleSet
    from onnxport.translation.source import SourceModel


class Onnx(Format):
    name = "onnx"
    title = "ONNX"
    channels_first = True
    companions = r"\.onnx[._]data"
    is_a_result = True

    def recognises(self, file: Glimpse) -> bool:
        # The IR version, and then any later field.
        return file.begins(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")

    def read(self, path: Path, options: ReadOptions) -> SourceModel:
        from onnxport.formats.onnx.reader import read

        return read(path, options)

    @property
    def rules(self) -> RuleSet:
        from onnxport.formats.onnx.rules import RULES

        return RULES

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        from onnxport.formats.onnx.survey import survey

        return survey(path, options)

    def contents(self, model: SourceModel) -> Contents:
        from onnxport.formats.onnx.contents import OnnxContents

        return OnnxContents(model)

    def oracle(self, subject: Subject) -> Oracle:
        from onnxport.formats.onnx.oracle import OnnxOracle

        return OnnxOracle(subject)
