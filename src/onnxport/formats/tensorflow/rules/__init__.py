"""TensorFlow's operators. Importing a module enters its rules."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnxport.formats.tensorflow.rules import (  # noqa: F401
    arithmetic,
    arrays,
    complex,
    control,
    convolution,
    eight_bit,
    gradients,
    hashing,
    image_gradients,
    images,
    indexing,
    linear,
    lists,
    networks,
    optionals,
    quantization,
    ragged,
    random,
    recurrent,
    reductions,
    resizing,
    signal,
    sparse,
    strings,
    suppression,
    tables,
    text,
    variables,
    xla,
)
from onnxport.formats.tensorflow.rules.table import RULES
from onnxport.translation.source import Around, SourceNode

__all__ = ["RULES", "around"]


def around(assets: Path | None) -> Around:
    """Spares the rules from knowing of references to variables, of complex numbers and of folders."""

    def apply(node: SourceNode, operands: list[Any], rule: Callable[[list[Any]], list[Any]]) -> list[Any]:
        operands = variables.dereferenced(node.op, operands)
        if node.op in tables.FILE_READERS:
            operands = [operands[0], tables.asset(assets, operands[1])]
        return complex.apply(node.op, operands, rule)

    return apply
