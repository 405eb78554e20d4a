"""The one table of decompositions: operators written in terms of simpler ones."""

import functools
import importlib
from collections.abc import Sequence

from onnxport.lowering.decompositions.table import TABLE, Decomposition

_FAMILIES = """quantization ordering activations control convolutions indexing linear maths movement norms
    pools recurrent reductions resize sampling transcendental""".split()


@functools.cache
def decompositions_of(op: str) -> Sequence[Decomposition]:
    """In the order in which to try them. Most conversions need none, so they load on first use."""
    from onnxport.lowering.decompositions.bodies import expand_body

    for family in _FAMILIES:
        importlib.import_module(f"{__name__}.{family}")
    return [*TABLE.of(op), expand_body]
