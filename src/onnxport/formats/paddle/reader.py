"""From either of Paddle's dialects to the source graph."""

from pathlib import Path

from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceModel


def read(path: Path, options: ReadOptions) -> SourceModel:
    content = path.read_bytes()
    # A ProgramDesc begins with the byte of a newline, so only its first block tells it from text.
    if b"\x08\x00\x10\xff" in content[:10]:
        from onnxport.formats.paddle.legacy import read_legacy

        return read_legacy(content, path, options)
    from onnxport.formats.paddle.pir import read_pir

    return read_pir(content, path, options)
