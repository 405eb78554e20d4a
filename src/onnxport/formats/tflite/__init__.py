"""TFLite (LiteRT) flatbuffers, and MediaPipe's bundles of them."""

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


class TFLite(Format):
    name = "tflite"
    title = "TFLite"
    options = frozenset({"signature", "member", "dequantize"})

    def recognises(self, file: Glimpse) -> bool:
        is_bundle = any("/" not in name and name.endswith((".tflite", ".task")) for name in file.zipped)
        return is_bundle or file.begins(rb"....TFL3")

    def read(self, path: Path, options: ReadOptions) -> SourceModel:
        from onnxport.formats.tflite.reader import read

        return read(path, options)

    @property
    def rules(self) -> RuleSet:
        from onnxport.formats.tflite.rules import RULES

        return RULES

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        from onnxport.formats.tflite.survey import survey

        return survey(path, options)

    def contents(self, model: SourceModel) -> Contents:
        from onnxport.formats.tflite.contents import TFLiteContents

        return TFLiteContents(model)

    def oracle(self, subject: Subject) -> Oracle:
        from onnxport.formats.tflite.oracle import LiteRT

        return LiteRT(subject)
