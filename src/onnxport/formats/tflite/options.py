"""An operator's options, as the attributes that its rule takes."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.flatbuffer import TFLITE, Table

_ENUMS = {
    "combiner": "CombinerType",
    "fused_activation_function": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "padding": "Padding",
    "reduce_function": "ReduceWindowFunction",
    "type": "LSHProjectionType",
    "algorithm": "RngAlgorithm",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}
# MediaPipe stores C structs of int32, whose padding is numbered differently from the schema's.
_POOL = ("padding", "stride_w", "stride_h", "filter_width", "filter_height")
_STRUCTS = {
    "Convolution2DTransposeBias": ("padding", "stride_w", "stride_h"),
    "MaxPoolingWithArgmax2D": _POOL,
    "MaxUnpooling2D": _POOL,
}
_STRUCT_PADDING = {1: "SAME", 2: "VALID"}


def builtin_options(operator: Table, subgraph: Callable[[int], Any]) -> dict[str, Any]:
    """Enums become their names, and `body_subgraph_index` becomes `body`, the subgraph itself."""
    table = operator.union("builtin_options", "BuiltinOptions")
    table = table or operator.union("builtin_options_2", "BuiltinOptions2")
    # No rule takes an option that is newer than the schema, so it is refused.
    options: dict[str, Any] = {f"number {slot}": None for slot in (table.newer_slots() if table else ())}
    for name, value in (table.as_dict() if table else {}).items():
        if isinstance(value, np.ndarray):
            value = value.tolist()
        elif name in _ENUMS:
            value = TFLITE.member(_ENUMS[name], value)
        if name.endswith("_subgraph_index"):
            options[name.removesuffix("_subgraph_index")] = subgraph(value)
        elif name == "branch_subgraph_indices":
            options["branches"] = tuple(map(subgraph, value))
        elif name != "quant_spec" or value:
            options[name] = value
    return options


def custom_options(op: str, stored: bytes) -> dict[str, Any]:
    if op not in _STRUCTS:
        from flatbuffers import flexbuffers

        with decoding(op):
            return dict(flexbuffers.Loads(stored)) if stored else {}
    fields = _STRUCTS[op]
    if len(stored) < 4 * len(fields):
        raise InvalidModelError(f"the options of {op} are too short")
    options: dict[str, Any] = dict(zip(fields, struct.unpack_from(f"<{len(fields)}i", stored), strict=True))
    if fields is _POOL and any(stored[4 * len(fields) :][:4]):
        options["activation"] = None  # LiteRT refuses it too
    return options | {"padding": _STRUCT_PADDING.get(options["padding"], "unknown")}


@contextmanager
def decoding(op: str) -> Iterator[None]:
    """The flexbuffers library checks nothing, and fails wherever damage leads it."""
    try:
        yield
    except (ValueError, TypeError, LookupError, RecursionError, struct.error) as error:
        raise InvalidModelError(f"the options of {op} are damaged") from error
