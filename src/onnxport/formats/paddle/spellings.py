"""One rule serves an operator's two spellings.

PIR passes operands by position, and a rule's signature follows PIR. A legacy program passes them in
named slots, so each legacy spelling says how those meet the signature:

    @rule("topk", "top_k_v2(X, k=K) -> Out, Indices")

A bare name is PIR's; where there is none, PIR has the legacy names. Slots in the brackets are the
operands, and a star marks one that holds a list. `k=A|B` takes the parameter from the first of those
slots or attributes that the node has, and failing that from the attribute `k`. The result is `Out`
unless others follow an arrow.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from onnxport.translation.registry import Function, RuleSet

PIR, ONEDNN = "pd_op.", "onednn_op."
# Attributes that changed their name from one operator or release to the next.
SYNONYMS = {
    "UPLO": "uplo",
    "data_layout": "data_format",
    "keep_dim": "keepdim",
    "keepdims": "keepdim",
    "ksize": "kernel_size",
    "lambda": "threshold",
}
# These choose a device or a kernel, or are notes for training and for tools.
_HARMLESS = """
    op_role op_role_var op_namescope op_callstack op_device struct_name name place place_type force_cpu
    stop_gradient persistable trainable is_test with_quant_attr out_threshold skip_quant quantization_type
    activation_bits weight_bits Input_scale X_scale support_int8 origin_id chunk_id
    use_cudnn use_mkldnn use_onednn mkldnn_data_type onednn_data_type use_quantizer force_fp32_output
    exhaustive_search workspace_size_MB use_addto deterministic inplace x_data_format y_data_format
    Scale_in Scale_out Scale_in_eltwise Scale_weights Scale_x Scale_y scale_x scale_y scale_out
"""
_READ_DIRECTLY = frozenset({"feed", "fetch", "pd_op.data", "pd_op.feed", "pd_op.fetch", "cf.yield"})
RULES = RuleSet("paddle", frozenset(_HARMLESS.split()), lists_are_values=True, resolved=_READ_DIRECTLY)


class Binding(NamedTuple):
    operands: list[str]
    keywords: dict[str, list[str]]
    results: list[str]


BINDINGS: dict[str, Binding] = {}


def rule(*spellings: str, ignore: Iterable[str] = ()) -> Callable[[Function], Function]:
    legacy = [_bind(spelling) for spelling in spellings if "(" in spelling]
    pir = [spelling for spelling in spellings if "(" not in spelling] or legacy
    return RULES.rule(*legacy, *(name if "." in name else PIR + name for name in pir), ignore=ignore)


def legacy_rule(*spellings: str, ignore: Iterable[str] = ()) -> Callable[[Function], Function]:
    """For operators that PIR does not have."""
    return RULES.rule(*map(_bind, spellings), ignore=ignore)


def same_as(table: Mapping[str, Callable[..., Any]], slots: str = "X") -> None:
    """Operators that are a function of their operands. A key is the name, or "PIR's legacy's"."""
    for key, function in table.items():
        names = key.split()
        legacy = _bind(f"{names[-1]}({slots})")
        RULES.same_as({f"{PIR}{names[0]} {legacy}": function})


def spelt_as(name: str, legacy: str, ignore: frozenset[str]) -> None:
    """A legacy spelling for a rule that PIR has already."""
    own = RULES.rules[PIR + name]
    RULES.rule(_bind(legacy), ignore=own.ignored | ignore)(own.function)


def _bind(spelling: str) -> str:
    name, arguments, results = re.split(r"[()]", spelling.replace(" ", ""))
    items = [item.partition("=") for item in arguments.split(",") if item]
    BINDINGS[name] = Binding(
        [slot for slot, _, sources in items if not sources],
        {parameter: sources.split("|") for parameter, _, sources in items if sources},
        (results.removeprefix("->") or "Out").split(","),
    )
    return name
