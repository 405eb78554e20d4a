"""Write the page of supported operators, from the rule registry."""

import textwrap
from pathlib import Path

from onnxport import formats

TARGET = Path(__file__).parent.parent / "docs/operators.md"
TITLES = {
    "paddle": "Paddle",
    "tflite": "TFLite",
    "tensorflow": "TensorFlow",
    "keras": "Keras",
    "stablehlo": "StableHLO",
    "pytorch": "PyTorch",
}
HEADER = """\
# Supported operators

`tools/list_operators.py` writes this page, and `onnxport ops FORMAT` prints the same lists.
Each format's page gives the limits of particular operators.
For ONNX as a source, see [Opsets and lowering](opsets.md).
"""


def render() -> str:
    sections = [HEADER]
    for format, title in TITLES.items():
        names = formats.named(format).rules.supported
        listing = textwrap.indent(textwrap.fill(" ".join(names), 112, break_on_hyphens=False), "    ")
        sections.append(f"## {title}: {len(names)}\n\n{listing}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    TARGET.write_text(render())
