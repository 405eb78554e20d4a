"""The one operator that JAX leaves in a SavedModel, which holds a whole StableHLO module."""

from collections.abc import Sequence
from typing import Any

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow.rules.table import rule

_SAID_BY_THE_MODULE = """
    Sout Tout disabled_checks function_list has_token_input_output use_shardy_partitioner version
""".split()


@rule("XlaCallModule", ignore=_SAID_BY_THE_MODULE)
def call_module(operands: Any, *, module: Any, platforms: Sequence[str]) -> list[Any]:
    from onnxport.formats.stablehlo.embedded import run_module

    if not isinstance(module, bytes | memoryview):
        raise InvalidModelError("its module is not StableHLO's bytecode")
    return run_module(memoryview(module), platforms, operands)
