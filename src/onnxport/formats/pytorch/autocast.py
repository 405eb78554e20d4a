"""Under `autocast` an operator casts its own operands. The program shows that only in the result's type."""

from onnxport.graph.dtypes import FLOAT32, FLOAT64, DType, is_float

# These round their operands to the lower precision. Others, such as a normalisation, take them mixed.
_PRODUCTS = frozenset(
    f"aten.{name}"
    for name in """addbmm addmm addr bilinear conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d convolution einsum gru gru_cell inner linalg_multi_dot linalg_vecdot
    linear lstm lstm_cell matmul prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell
    scaled_dot_product_attention tensordot""".split()
)
_CONVERSIONS = frozenset(["aten.to", "aten.bitcast"])


def is_half(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize == 2


def is_cast_first(op: str, operand: DType, result: DType) -> bool:
    """Whether an operand takes the result's type before the operator computes with it."""
    if operand in (result, FLOAT64) or not is_float(operand) or not op.startswith("aten."):
        return False
    return op in _PRODUCTS if is_half(result) else result == FLOAT32 and op not in _CONVERSIONS
