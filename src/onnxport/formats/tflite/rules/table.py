"""The table that every TFLite rule is registered in."""

from collections.abc import Sequence
from typing import TypeAlias

from onnxport.formats.tflite.tensors import StoredTensor
from onnxport.translation.registry import RuleSet

# What the file declares of a node's tensors. A rule asks for `stored_operands` or `stored_results`.
Stored: TypeAlias = Sequence[StoredTensor]

# These choose between kernels that differ only in how they round.
RULES = RuleSet(
    "tflite", harmless=frozenset({"asymmetric_quantize_inputs", "pot_scale_int_16", "quantized_bias_type"})
)
rule, same_as = RULES.rule, RULES.same_as
