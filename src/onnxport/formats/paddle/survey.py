"""What a Paddle file says of itself, for `inspect`."""

from pathlib import Path

from onnxport.formats.format import Survey
from onnxport.formats.paddle.reader import read
from onnxport.translation.options import ReadOptions


def survey(path: Path, options: ReadOptions) -> Survey:
    """The reader finds the release itself, since some rules depend on it."""
    nodes = read(path, options).graph.nodes
    release = next((node.facts["release"] for node in nodes if "release" in node.facts), None)
    if release is None:
        return Survey()
    oldest, newest = (".".join(str(n) if n < 999 else "x" for n in version) for version in release)
    if newest.endswith("x") or oldest == newest:
        return Survey(f"Paddle {newest}")
    return Survey(f"Paddle {newest} or earlier" if oldest == "0" else f"Paddle {oldest} to {newest}")
