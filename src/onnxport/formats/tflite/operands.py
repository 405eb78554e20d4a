"""What LiteRT's kernels take their operands to be, where that is not what the file says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.quantization import Quantization
from onnxport.formats.tflite.tensors import StoredTensor
from onnxport.graph.dtypes import FLOAT32, INT8, UINT8
from onnxport.graph.weights import load

Operands: TypeAlias = list[StoredTensor | None]

# The operands that these update in place. Their rules give the new values after the results.
RECURRENT = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": (35, 36, 37, 38),
    "BIDIRECTIONAL_SEQUENCE_RNN": (4, 8),
    "LSTM": (18, 19),
    "RNN": (4,),
    "SVDF": (4,),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (18, 19),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (4,),
}
_BASIC_LSTM_STATE = (1, 4)
_COUNTING = frozenset({"ARG_MAX", "ARG_MIN", "RANK", "SHAPE", "TOPK_V2", "UNIQUE", "WHERE"})
_DYNAMIC_RANGE = frozenset({"CONV_2D", "EMBEDDING_LOOKUP", "FULLY_CONNECTED", *RECURRENT})
# Where the input, the weights and the bias are.
_BIASED = {
    "CONV_2D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}


def updated_operands(op: str, operands: Operands, attrs: dict[str, Any]) -> Operands:
    return _at(operands, _BASIC_LSTM_STATE if attrs.get("kernel_type") == "BASIC" else RECURRENT.get(op, ()))


def take_as_initial_state(operands: Operands, results: Operands) -> bool:
    """Float16 models dequantize zeros into an LSTM's state, which LiteRT does only in the first call."""
    (stored,), (variable,) = _at(operands, [0]), _at(results, [0])
    if not (stored and stored.data is not None and variable and variable.is_variable):
        return False
    variable.data = stored.as_floats()
    return True


def reinterpret(op: str, operands: Operands, results: Operands, attrs: dict[str, Any]) -> None:
    if op in _COUNTING and results and results[-1]:
        results[-1].quantization = None  # some converters copy an operand's scale onto indices and sizes
    if op in _DYNAMIC_RANGE and results and results[0] and results[0].type.dtype == FLOAT32:
        for operand in filter(None, operands):
            _read_as_signed(operand)
    if op == "SVDF" and any(x and x.quantization for x in operands[:1]):
        attrs["fused_activation_function"] = "NONE"  # the integer kernel demands RELU, and never applies it
    if op not in _BIASED:
        return
    x, weights, bias = _at(operands, _BIASED[op])
    if attrs.pop("weights_format", "DEFAULT") != "DEFAULT" and weights:
        _unshuffle(weights)
    if not (x and x.quantization and weights and weights.quantization) or weights.quantization.block_size:
        return
    # An integer bias is added to the products as it is, whatever scale it claims.
    if bias and bias.type.dtype.kind == "i":
        bias.quantization = x.quantization.of_products(weights.quantization, bias.type)
        operands[_BIASED[op][-1]] = replace(bias)  # operators with other scales may share the tensor


def _at(operands: Operands, positions: Sequence[int]) -> Operands:
    return [operands[position] if position < len(operands) else None for position in positions]


def _read_as_signed(weights: StoredTensor) -> None:
    """The first dynamic-range models predate int8 as a type, and call their signed weights uint8."""
    if weights.type.dtype == UINT8 and weights.quantization and weights.data is not None:
        zero_point = np.zeros_like(weights.quantization.zero_point, INT8)
        weights.quantization = replace(weights.quantization, zero_point=zero_point)
        weights.type, weights.data = replace(weights.type, dtype=INT8), load(weights.data).view(INT8)


def _unshuffle(weights: StoredTensor) -> None:
    """They are stored in tiles of 4 by 16, with their sign bits flipped."""
    stored = None if weights.data is None else load(weights.data)
    if stored is None or stored.dtype != UINT8 or stored.ndim != 2 or len(stored) % 4 or stored.shape[1] % 16:
        raise InvalidModelError(f"{weights.name!r} cannot be shuffled weights")
    if not weights.is_unshuffled:
        tiles = stored.reshape(len(stored) // 4, -1, 4, 16)
        weights.data, weights.is_unshuffled = tiles.swapaxes(1, 2).reshape(stored.shape) ^ 0x80, True


class LstmEncodings(NamedTuple):
    """An integer LSTM's. It copies bytes from each of the first three to the next, though they may differ."""

    hidden: Quantization
    state: Quantization
    output: Quantization
    cell: Quantization


def lstm_encodings(
    operands: Sequence[StoredTensor | None],
    intermediates: Sequence[StoredTensor],
    results: Sequence[StoredTensor | None],
) -> LstmEncodings | None:
    """None for one that computes in floats."""
    if len(intermediates) != 5 or len(operands) < 20 or not results:
        return None
    tensors = intermediates[4], operands[18], results[0], operands[19]
    encodings = [x.quantization for x in tensors if x and x.quantization]
    return LstmEncodings(*encodings) if len(encodings) == len(tensors) else None
