# Written by tools/derive_op_stub.py.
from collections.abc import Iterable
from typing import Any, overload

from onnxport.graph.dtypes import DTypeLike
from onnxport.tensor.core import Operand, Tensor

def call(name: str, /, *operands: Operand | None, outputs: int | None = ..., **attributes: Any) -> Any: ...
def Abs(X: Operand) -> Tensor: ...
def Acos(input: Operand) -> Tensor: ...
def Acosh(input: Operand) -> Tensor: ...
def Add(A: Operand, B: Operand) -> Tensor: ...
def AffineGrid(theta: Operand, size: Operand, *, align_corners: int | None = ...) -> Tensor: ...
def And(A: Operand, B: Operand) -> Tensor: ...
def ArgMax(
    data: Operand, *, axis: int | None = ..., keepdims: int | None = ..., select_last_index: int | None = ...
) -> Tensor: ...
def ArgMin(
    data: Operand, *, axis: int | None = ..., keepdims: int | None = ..., select_last_index: int | None = ...
) -> Tensor: ...
def Asin(input: Operand) -> Tensor: ...
def Asinh(input: Operand) -> Tensor: ...
def Atan(input: Operand) -> Tensor: ...
def Atanh(input: Operand) -> Tensor: ...
@overload
def Attention(
    Q: Operand,
    K: Operand,
    V: Operand,
    attn_mask: Operand | None = ...,
    past_key: Operand | None = ...,
    past_value: Operand | None = ...,
    nonpad_kv_seqlen: Operand | None = ...,
    *,
    is_causal: int | None = ...,
    kv_num_heads: int | None = ...,
    left_window_size: int | None = ...,
    q_num_heads: int | None = ...,
    qk_matmul_output_mode: int | None = ...,
    right_window_size: int | None = ...,
    scale: float | None = ...,
    softcap: float | None = ...,
    softmax_precision: int | None = ...,
) -> Tensor: ...
@overload
def Attention(
    Q: Operand,
    K: Operand,
    V: Operand,
    attn_mask: Operand | None = ...,
    past_key: Operand | None = ...,
    past_value: Operand | None = ...,
    nonpad_kv_seqlen: Operand | None = ...,
    *,
    is_causal: int | None = ...,
    kv_num_heads: int | None = ...,
    left_window_size: int | None = ...,
    q_num_heads: int | None = ...,
    qk_matmul_output_mode: int | None = ...,
    right_window_size: int | None = ...,
    scale: float | None = ...,
    softcap: float | None = ...,
    softmax_precision: int | None = ...,
    outputs: int,
) -> tuple[Tensor, ...]: ...
def AveragePool(
    X: Operand,
    *,
    auto_pad: str | None = ...,
    ceil_mode: int | None = ...,
    count_include_pad: int | None = ...,
    dilations: Iterable[int] | None = ...,
    kernel_shape: Iterable[int],
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
@overload
def BatchNormalization(
    X: Operand,
    scale: Operand,
    B: Operand,
    input_mean: Operand,
    input_var: Operand,
    *,
    epsilon: float | None = ...,
    momentum: float | None = ...,
    training_mode: int | None = ...,
) -> Tensor: ...
@overload
def BatchNormalization(
    X: Operand,
    scale: Operand,
    B: Operand,
    input_mean: Operand,
    input_var: Operand,
    *,
    epsilon: float | None = ...,
    momentum: float | None = ...,
    training_mode: int | None = ...,
    outputs: int,
) -> tuple[Tensor, ...]: ...
def Bernoulli(input: Operand, *, dtype: DTypeLike | int | None = ..., seed: float | None = ...) -> Tensor: ...
def BitCast(input: Operand, *, to: DTypeLike | int) -> Tensor: ...
def BitShift(X: Operand, Y: Operand, *, direction: str) -> Tensor: ...
def BitwiseAnd(A: Operand, B: Operand) -> Tensor: ...
def BitwiseNot(X: Operand) -> Tensor: ...
def BitwiseOr(A: Operand, B: Operand) -> Tensor: ...
def BitwiseXor(A: Operand, B: Operand) -> Tensor: ...
def BlackmanWindow(
    size: Operand, *, output_datatype: DTypeLike | int | None = ..., periodic: int | None = ...
) -> Tensor: ...
def Cast(
    input: Operand, *, round_mode: str | None = ..., saturate: int | None = ..., to: DTypeLike | int
) -> Tensor: ...
def CastLike(
    input: Operand, target_type: Operand, *, round_mode: str | None = ..., saturate: int | None = ...
) -> Tensor: ...
def CausalConvWithState(
    input: Operand,
    weight: Operand,
    bias: Operand | None = ...,
    past_state: Operand | None = ...,
    *,
    activation: str | None = ...,
    dilation: int | None = ...,
    outputs: int | None = ...,
) -> tuple[Tensor, ...]: ...
def Ceil(X: Operand) -> Tensor: ...
def Celu(X: Operand, *, alpha: float | None = ...) -> Tensor: ...
def CenterCropPad(input_data: Operand, shape: Operand, *, axes: Iterable[int] | None = ...) -> Tensor: ...
def Clip(input: Operand, min: Operand | None = ..., max: Operand | None = ...) -> Tensor: ...
def Col2Im(
    input: Operand,
    image_shape: Operand,
    block_shape: Operand,
    *,
    dilations: Iterable[int] | None = ...,
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def Compress(input: Operand, condition: Operand, *, axis: int | None = ...) -> Tensor: ...
def Concat(*inputs: Operand, axis: int) -> Tensor: ...
def ConcatFromSequence(input_sequence: Operand, *, axis: int, new_axis: int | None = ...) -> Tensor: ...
def Constant(
    *,
    sparse_value: Any | None = ...,
    value: Operand | None = ...,
    value_float: float | None = ...,
    value_floats: Iterable[float] | None = ...,
    value_int: int | None = ...,
    value_ints: Iterable[int] | None = ...,
    value_string: str | None = ...,
    value_strings: Iterable[str] | None = ...,
) -> Tensor: ...
def ConstantOfShape(input: Operand, *, value: Operand | None = ...) -> Tensor: ...
def Conv(
    X: Operand,
    W: Operand,
    B: Operand | None = ...,
    *,
    auto_pad: str | None = ...,
    dilations: Iterable[int] | None = ...,
    group: int | None = ...,
    kernel_shape: Iterable[int] | None = ...,
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def ConvInteger(
    x: Operand,
    w: Operand,
    x_zero_point: Operand | None = ...,
    w_zero_point: Operand | None = ...,
    *,
    auto_pad: str | None = ...,
    dilations: Iterable[int] | None = ...,
    group: int | None = ...,
    kernel_shape: Iterable[int] | None = ...,
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def ConvTranspose(
    X: Operand,
    W: Operand,
    B: Operand | None = ...,
    *,
    auto_pad: str | None = ...,
    dilations: Iterable[int] | None = ...,
    group: int | None = ...,
    kernel_shape: Iterable[int] | None = ...,
    output_padding: Iterable[int] | None = ...,
    output_shape: Iterable[int] | None = ...,
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def Cos(input: Operand) -> Tensor: ...
def Cosh(input: Operand) -> Tensor: ...
def CumProd(
    x: Operand, axis: Operand, *, exclusive: int | None = ..., reverse: int | None = ...
) -> Tensor: ...
def CumSum(
    x: Operand, axis: Operand, *, exclusive: int | None = ..., reverse: int | None = ...
) -> Tensor: ...
def DFT(
    input: Operand,
    dft_length: Operand | None = ...,
    axis: Operand | None = ...,
    *,
    inverse: int | None = ...,
    onesided: int | None = ...,
) -> Tensor: ...
def DeformConv(
    X: Operand,
    W: Operand,
    offset: Operand,
    B: Operand | None = ...,
    mask: Operand | None = ...,
    *,
    dilations: Iterable[int] | None = ...,
    group: int | None = ...,
    kernel_shape: Iterable[int] | None = ...,
    offset_group: int | None = ...,
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def DepthToSpace(input: Operand, *, blocksize: int, mode: str | None = ...) -> Tensor: ...
def DequantizeLinear(
    x: Operand,
    x_scale: Operand,
    x_zero_point: Operand | None = ...,
    *,
    axis: int | None = ...,
    block_size: int | None = ...,
    output_dtype: DTypeLike | int | None = ...,
) -> Tensor: ...
def DequantizePacked(
    x: Operand, *, format: str, output_dtype: DTypeLike | int | None = ..., shape: Iterable[int]
) -> Tensor: ...
def Det(X: Operand) -> Tensor: ...
def Div(A: Operand, B: Operand) -> Tensor: ...
@overload
def Dropout(
    data: Operand, ratio: Operand | None = ..., training_mode: Operand | None = ..., *, seed: int | None = ...
) -> Tensor: ...
@overload
def Dropout(
    data: Operand,
    ratio: Operand | None = ...,
    training_mode: Operand | None = ...,
    *,
    seed: int | None = ...,
    outputs: int,
) -> tuple[Tensor, ...]: ...
def DynamicQuantizeLinear(x: Operand, *, outputs: int | None = ...) -> tuple[Tensor, ...]: ...
def Einsum(*Inputs: Operand, equation: str) -> Tensor: ...
def Elu(X: Operand, *, alpha: float | None = ...) -> Tensor: ...
def Equal(A: Operand, B: Operand) -> Tensor: ...
def Erf(input: Operand) -> Tensor: ...
def Exp(input: Operand) -> Tensor: ...
def Expand(input: Operand, shape: Operand) -> Tensor: ...
def Expm1(input: Operand) -> Tensor: ...
def EyeLike(input: Operand, *, dtype: DTypeLike | int | None = ..., k: int | None = ...) -> Tensor: ...
def Flatten(input: Operand, *, axis: int | None = ...) -> Tensor: ...
def Floor(X: Operand) -> Tensor: ...
def GRU(
    X: Operand,
    W: Operand,
    R: Operand,
    B: Operand | None = ...,
    sequence_lens: Operand | None = ...,
    initial_h: Operand | None = ...,
    *,
    activation_alpha: Iterable[float] | None = ...,
    activation_beta: Iterable[float] | None = ...,
    activations: Iterable[str] | None = ...,
    clip: float | None = ...,
    direction: str | None = ...,
    hidden_size: int | None = ...,
    layout: int | None = ...,
    linear_before_reset: int | None = ...,
    outputs: int | None = ...,
) -> tuple[Tensor, ...]: ...
def Gather(data: Operand, indices: Operand, *, axis: int | None = ...) -> Tensor: ...
def GatherElements(data: Operand, indices: Operand, *, axis: int | None = ...) -> Tensor: ...
def GatherND(data: Operand, indices: Operand, *, batch_dims: int | None = ...) -> Tensor: ...
def GeGLU(A: Operand, B: Operand, *, approximate: str | None = ...) -> Tensor: ...
def Gelu(X: Operand, *, approximate: str | None = ...) -> Tensor: ...
def Gemm(
    A: Operand,
    B: Operand,
    C: Operand | None = ...,
    *,
    alpha: float | None = ...,
    beta: float | None = ...,
    transA: int | None = ...,
    transB: int | None = ...,
) -> Tensor: ...
def GlobalAveragePool(X: Operand) -> Tensor: ...
def GlobalLpPool(X: Operand, *, p: int | None = ...) -> Tensor: ...
def GlobalMaxPool(X: Operand) -> Tensor: ...
def Greater(A: Operand, B: Operand) -> Tensor: ...
def GreaterOrEqual(A: Operand, B: Operand) -> Tensor: ...
def GridSample(
    X: Operand,
    grid: Operand,
    *,
    align_corners: int | None = ...,
    mode: str | None = ...,
    padding_mode: str | None = ...,
) -> Tensor: ...
def GroupNormalization(
    X: Operand,
    scale: Operand,
    bias: Operand,
    *,
    epsilon: float | None = ...,
    num_groups: int,
    stash_type: int | None = ...,
) -> Tensor: ...
def GroupedMatMul(
    input: Operand,
    weights: Operand,
    group_indices: Operand,
    bias: Operand | None = ...,
    *,
    transB: int | None = ...,
) -> Tensor: ...
def HammingWindow(
    size: Operand,
    *,
    alpha: float | None = ...,
    beta: float | None = ...,
    output_datatype: DTypeLike | int | None = ...,
    periodic: int | None = ...,
) -> Tensor: ...
def HannWindow(
    size: Operand, *, output_datatype: DTypeLike | int | None = ..., periodic: int | None = ...
) -> Tensor: ...
def HardSigmoid(X: Operand, *, alpha: float | None = ..., beta: float | None = ...) -> Tensor: ...
def HardSwish(X: Operand) -> Tensor: ...
def Hardmax(input: Operand, *, axis: int | None = ...) -> Tensor: ...
def Identity(input: Operand) -> Tensor: ...
@overload
def If(cond: Operand, *, else_branch: Any, then_branch: Any) -> Tensor: ...
@overload
def If(cond: Operand, *, else_branch: Any, then_branch: Any, outputs: int) -> tuple[Tensor, ...]: ...
def ImageDecoder(encoded_stream: Operand, *, pixel_format: str | None = ...) -> Tensor: ...
def InstanceNormalization(
    input: Operand, scale: Operand, B: Operand, *, epsilon: float | None = ...
) -> Tensor: ...
def IsInf(X: Operand, *, detect_negative: int | None = ..., detect_positive: int | None = ...) -> Tensor: ...
def IsNaN(X: Operand) -> Tensor: ...
def LRN(
    X: Operand, *, alpha: float | None = ..., beta: float | None = ..., bias: float | None = ..., size: int
) -> Tensor: ...
def LSTM(
    X: Operand,
    W: Operand,
    R: Operand,
    B: Operand | None = ...,
    sequence_lens: Operand | None = ...,
    initial_h: Operand | None = ...,
    initial_c: Operand | None = ...,
    P: Operand | None = ...,
    *,
    activation_alpha: Iterable[float] | None = ...,
    activation_beta: Iterable[float] | None = ...,
    activations: Iterable[str] | None = ...,
    clip: float | None = ...,
    direction: str | None = ...,
    hidden_size: int | None = ...,
    input_forget: int | None = ...,
    layout: int | None = ...,
    outputs: int | None = ...,
) -> tuple[Tensor, ...]: ...
@overload
def LayerNormalization(
    X: Operand,
    Scale: Operand,
    B: Operand | None = ...,
    *,
    axis: int | None = ...,
    epsilon: float | None = ...,
    stash_type: int | None = ...,
) -> Tensor: ...
@overload
def LayerNormalization(
    X: Operand,
    Scale: Operand,
    B: Operand | None = ...,
    *,
    axis: int | None = ...,
    epsilon: float | None = ...,
    stash_type: int | None = ...,
    outputs: int,
) -> tuple[Tensor, ...]: ...
def LeakyRelu(X: Operand, *, alpha: float | None = ...) -> Tensor: ...
def Less(A: Operand, B: Operand) -> Tensor: ...
def LessOrEqual(A: Operand, B: Operand) -> Tensor: ...
def LinearAttention(
    query: Operand,
    key: Operand,
    value: Operand,
    past_state: Operand | None = ...,
    decay: Operand | None = ...,
    beta: Operand | None = ...,
    *,
    chunk_size: int | None = ...,
    kv_num_heads: int,
    q_num_heads: int,
    scale: float | None = ...,
    update_rule: str | None = ...,
    v_num_heads: int | None = ...,
    outputs: int | None = ...,
) -> tuple[Tensor, ...]: ...
def Log(input: Operand) -> Tensor: ...
def Log1p(input: Operand) -> Tensor: ...
def LogCumSumExp(X: Operand, *, axis: int | None = ...) -> Tensor: ...
def LogSoftmax(input: Operand, *, axis: int | None = ...) -> Tensor: ...
@overload
def Loop(M: Operand | None, cond: Operand | None, *v_initial: Operand, body: Any) -> Tensor: ...
@overload
def Loop(
    M: Operand | None, cond: Operand | None, *v_initial: Operand, body: Any, outputs: int
) -> tuple[Tensor, ...]: ...
def LpNormalization(input: Operand, *, axis: int | None = ..., p: int | None = ...) -> Tensor: ...
def LpPool(
    X: Operand,
    *,
    auto_pad: str | None = ...,
    ceil_mode: int | None = ...,
    dilations: Iterable[int] | None = ...,
    kernel_shape: Iterable[int],
    p: int | None = ...,
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def MatMul(A: Operand, B: Operand) -> Tensor: ...
def MatMulInteger(
    A: Operand, B: Operand, a_zero_point: Operand | None = ..., b_zero_point: Operand | None = ...
) -> Tensor: ...
def Max(*data_0: Operand) -> Tensor: ...
@overload
def MaxPool(
    X: Operand,
    *,
    auto_pad: str | None = ...,
    ceil_mode: int | None = ...,
    dilations: Iterable[int] | None = ...,
    kernel_shape: Iterable[int],
    pads: Iterable[int] | None = ...,
    storage_order: int | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
@overload
def MaxPool(
    X: Operand,
    *,
    auto_pad: str | None = ...,
    ceil_mode: int | None = ...,
    dilations: Iterable[int] | None = ...,
    kernel_shape: Iterable[int],
    pads: Iterable[int] | None = ...,
    storage_order: int | None = ...,
    strides: Iterable[int] | None = ...,
    outputs: int,
) -> tuple[Tensor, ...]: ...
def MaxRoiPool(
    X: Operand, rois: Operand, *, pooled_shape: Iterable[int], spatial_scale: float | None = ...
) -> Tensor: ...
def MaxUnpool(
    X: Operand,
    I: Operand,
    output_shape: Operand | None = ...,
    *,
    kernel_shape: Iterable[int],
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def Mean(*data_0: Operand) -> Tensor: ...
def MeanVarianceNormalization(
    X: Operand, *, axes: Iterable[int] | None = ..., epsilon: float | None = ...
) -> Tensor: ...
def MelWeightMatrix(
    num_mel_bins: Operand,
    dft_length: Operand,
    sample_rate: Operand,
    lower_edge_hertz: Operand,
    upper_edge_hertz: Operand,
    *,
    output_datatype: DTypeLike | int | None = ...,
) -> Tensor: ...
def Min(*data_0: Operand) -> Tensor: ...
def Mish(X: Operand) -> Tensor: ...
def Mod(A: Operand, B: Operand, *, fmod: int | None = ...) -> Tensor: ...
def Mul(A: Operand, B: Operand) -> Tensor: ...
def Multinomial(
    input: Operand,
    *,
    dtype: DTypeLike | int | None = ...,
    sample_size: int | None = ...,
    seed: float | None = ...,
) -> Tensor: ...
def Neg(X: Operand) -> Tensor: ...
def NegativeLogLikelihoodLoss(
    input: Operand,
    target: Operand,
    weight: Operand | None = ...,
    *,
    ignore_index: int | None = ...,
    reduction: str | None = ...,
) -> Tensor: ...
def NonMaxSuppression(
    boxes: Operand,
    scores: Operand,
    max_output_boxes_per_class: Operand | None = ...,
    iou_threshold: Operand | None = ...,
    score_threshold: Operand | None = ...,
    *,
    center_point_box: int | None = ...,
) -> Tensor: ...
def NonZero(X: Operand) -> Tensor: ...
def Not(X: Operand) -> Tensor: ...
def OneHot(indices: Operand, depth: Operand, values: Operand, *, axis: int | None = ...) -> Tensor: ...
def Optional(input: Operand | None = ..., *, type: Any | None = ...) -> Tensor: ...
def OptionalGetElement(input: Operand) -> Tensor: ...
def OptionalHasElement(input: Operand | None = ...) -> Tensor: ...
def Or(A: Operand, B: Operand) -> Tensor: ...
def PRelu(X: Operand, slope: Operand) -> Tensor: ...
def Pack(
    X: Operand,
    *,
    axis: int | None = ...,
    bits: int | None = ...,
    group_size: int | None = ...,
    output_type: int | None = ...,
    radix: int | None = ...,
) -> Tensor: ...
def Pad(
    data: Operand,
    pads: Operand,
    constant_value: Operand | None = ...,
    axes: Operand | None = ...,
    *,
    mode: str | None = ...,
) -> Tensor: ...
def Pow(X: Operand, Y: Operand) -> Tensor: ...
def QLinearConv(
    x: Operand,
    x_scale: Operand,
    x_zero_point: Operand,
    w: Operand,
    w_scale: Operand,
    w_zero_point: Operand,
    y_scale: Operand,
    y_zero_point: Operand,
    B: Operand | None = ...,
    *,
    auto_pad: str | None = ...,
    dilations: Iterable[int] | None = ...,
    group: int | None = ...,
    kernel_shape: Iterable[int] | None = ...,
    pads: Iterable[int] | None = ...,
    strides: Iterable[int] | None = ...,
) -> Tensor: ...
def QLinearMatMul(
    a: Operand,
    a_scale: Operand,
    a_zero_point: Operand,
    b: Operand,
    b_scale: Operand,
    b_zero_point: Operand,
    y_scale: Operand,
    y_zero_point: Operand,
) -> Tensor: ...
def QuantizeLinear(
    x: Operand,
    y_scale: Operand,
    y_zero_point: Operand | None = ...,
    *,
    axis: int | None = ...,
    block_size: int | None = ...,
    output_dtype: DTypeLike | int | None = ...,
    precision: int | None = ...,
    saturate: int | None = ...,
) -> Tensor: ...
def RMSNormalization(
    X: Operand,
    scale: Operand,
    *,
    axis: int | None = ...,
    epsilon: float | None = ...,
    stash_type: int | None = ...,
) -> Tensor: ...
def RNN(
    X: Operand,
    W: Operand,
    R: Operand,
    B: Operand | None = ...,
    sequence_lens: Operand | None = ...,
    initial_h: Operand | None = ...,
    *,
    activation_alpha: Iterable[float] | None = ...,
    activation_beta: Iterable[float] | None = ...,
    activations: Iterable[str] | None = ...,
    clip: float | None = ...,
    direction: str | None = ...,
    hidden_size: int | None = ...,
    layout: int | None = ...,
    outputs: int | None = ...,
) -> tuple[Tensor, ...]: ...
def RandomNormal(
    *,
    dtype: DTypeLike | int | None = ...,
    mean: float | None = ...,
    scale: float | None = ...,
    seed: float | None = ...,
    shape: Iterable[int],
) -> Tensor: ...
def RandomNormalLike(
    input: Operand,
    *,
    dtype: DTypeLike | int | None = ...,
    mean: float | None = ...,
    scale: float | None = ...,
    seed: float | None = ...,
) -> Tensor: ...
def RandomUniform(
    *,
    dtype: DTypeLike | int | None = ...,
    high: float | None = ...,
    low: float | None = ...,
    seed: float | None = ...,
    shape: Iterable[int],
) -> Tensor: ...
def RandomUniformLike(
    input: Operand,
    *,
    dtype: DTypeLike | int | None = ...,
    high: float | None = ...,
    low: float | None = ...,
    seed: float | None = ...,
) -> Tensor: ...
def Range(start: Operand, limit: Operand, delta: Operand, *, stash_type: int | None = ...) -> Tensor: ...
def Reciprocal(X: Operand) -> Tensor: ...
def ReduceL1(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceL2(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceLogSum(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceLogSumExp(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceMax(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceMean(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceMin(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceProd(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceSum(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def ReduceSumSquare(
    data: Operand,
    axes: Operand | None = ...,
    *,
    keepdims: int | None = ...,
    noop_with_empty_axes: int | None = ...,
) -> Tensor: ...
def RegexFullMatch(X: Operand, *, pattern: str | None = ...) -> Tensor: ...
def Relu(X: Operand) -> Tensor: ...
def Reshape(data: Operand, shape: Operand, *, allowzero: int | None = ...) -> Tensor: ...
def Resize(
    X: Operand,
    roi: Operand | None = ...,
    scales: Operand | None = ...,
    sizes: Operand | None = ...,
    *,
    antialias: int | None = ...,
    axes: Iterable[int] | None = ...,
    coordinate_transformation_mode: str | None = ...,
    cubic_coeff_a: float | None = ...,
    exclude_outside: int | None = ...,
    extrapolation_value: float | None = ...,
    keep_aspect_ratio_policy: str | None = ...,
    mode: str | None = ...,
    nearest_mode: str | None = ...,
) -> Tensor: ...
def ReverseSequence(
    input: Operand, sequence_lens: Operand, *, batch_axis: int | None = ..., time_axis: int | None = ...
) -> Tensor: ...
def RoiAlign(
    X: Operand,
    rois: Operand,
    batch_indices: Operand,
    *,
    coordinate_transformation_mode: str | None = ...,
    mode: str | None = ...,
    output_height: int | None = ...,
    output_width: int | None = ...,
    sampling_ratio: int | None = ...,
    spatial_scale: float | None = ...,
) -> Tensor: ...
def RotaryEmbedding(
    X: Operand,
    cos_cache: Operand,
    sin_cache: Operand,
    position_ids: Operand | None = ...,
    *,
    interleaved: int | None = ...,
    num_heads: int | None = ...,
    rotary_embedding_dim: int | None = ...,
) -> Tensor: ...
def Round(X: Operand) -> Tensor: ...
def STFT(
    signal: Operand,
    frame_step: Operand,
    window: Operand | None = ...,
    frame_length: Operand | None = ...,
    *,
    onesided: int | None = ...,
) -> Tensor: ...
@overload
def Scan(
    *initial_state_and_scan_inputs: Operand,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Iterable[int] | None = ...,
    scan_input_directions: Iterable[int] | None = ...,
    scan_output_axes: Iterable[int] | None = ...,
    scan_output_directions: Iterable[int] | None = ...,
) -> Tensor: ...
@overload
def Scan(
    *initial_state_and_scan_inputs: Operand,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Iterable[int] | None = ...,
    scan_input_directions: Iterable[int] | None = ...,
    scan_output_axes: Iterable[int] | None = ...,
    scan_output_directions: Iterable[int] | None = ...,
    outputs: int,
) -> tuple[Tensor, ...]: ...
def ScatterElements(
    data: Operand, indices: Operand, updates: Operand, *, axis: int | None = ..., reduction: str | None = ...
) -> Tensor: ...
def ScatterND(
    data: Operand, indices: Operand, updates: Operand, *, reduction: str | None = ...
) -> Tensor: ...
def Selu(X: Operand, *, alpha: float | None = ..., gamma: float | None = ...) -> Tensor: ...
def SequenceAt(input_sequence: Operand, position: Operand) -> Tensor: ...
def SequenceConstruct(*inputs: Operand) -> Tensor: ...
def SequenceEmpty(*, dtype: DTypeLike | int | None = ...) -> Tensor: ...
def SequenceErase(input_sequence: Operand, position: Operand | None = ...) -> Tensor: ...
def SequenceInsert(input_sequence: Operand, tensor: Operand, position: Operand | None = ...) -> Tensor: ...
def SequenceLength(input_sequence: Operand) -> Tensor: ...
@overload
def SequenceMap(input_sequence: Operand, *additional_inputs: Operand, body: Any) -> Tensor: ...
@overload
def SequenceMap(
    input_sequence: Operand, *additional_inputs: Operand, body: Any, outputs: int
) -> tuple[Tensor, ...]: ...
def Shape(data: Operand, *, end: int | None = ..., start: int | None = ...) -> Tensor: ...
def Shrink(input: Operand, *, bias: float | None = ..., lambd: float | None = ...) -> Tensor: ...
def Sigmoid(X: Operand) -> Tensor: ...
def Sign(input: Operand) -> Tensor: ...
def Sin(input: Operand) -> Tensor: ...
def Sinh(input: Operand) -> Tensor: ...
def Size(data: Operand) -> Tensor: ...
def Slice(
    data: Operand, starts: Operand, ends: Operand, axes: Operand | None = ..., steps: Operand | None = ...
) -> Tensor: ...
def Softmax(input: Operand, *, axis: int | None = ...) -> Tensor: ...
@overload
def SoftmaxCrossEntropyLoss(
    scores: Operand,
    labels: Operand,
    weights: Operand | None = ...,
    *,
    ignore_index: int | None = ...,
    reduction: str | None = ...,
) -> Tensor: ...
@overload
def SoftmaxCrossEntropyLoss(
    scores: Operand,
    labels: Operand,
    weights: Operand | None = ...,
    *,
    ignore_index: int | None = ...,
    reduction: str | None = ...,
    outputs: int,
) -> tuple[Tensor, ...]: ...
def Softplus(X: Operand) -> Tensor: ...
def Softsign(input: Operand) -> Tensor: ...
def SpaceToDepth(input: Operand, *, blocksize: int, mode: str | None = ...) -> Tensor: ...
def Split(
    input: Operand,
    split: Operand | None = ...,
    *,
    axis: int | None = ...,
    num_outputs: int | None = ...,
    outputs: int | None = ...,
) -> tuple[Tensor, ...]: ...
def SplitToSequence(
    input: Operand, split: Operand | None = ..., *, axis: int | None = ..., keepdims: int | None = ...
) -> Tensor: ...
def Sqrt(X: Operand) -> Tensor: ...
def Squeeze(data: Operand, axes: Operand | None = ...) -> Tensor: ...
def StringConcat(X: Operand, Y: Operand) -> Tensor: ...
def StringNormalizer(
    X: Operand,
    *,
    case_change_action: str | None = ...,
    is_case_sensitive: int | None = ...,
    locale: str | None = ...,
    stopwords: Iterable[str] | None = ...,
) -> Tensor: ...
def StringSplit(
    X: Operand, *, delimiter: str | None = ..., maxsplit: int | None = ..., outputs: int | None = ...
) -> tuple[Tensor, ...]: ...
def Sub(A: Operand, B: Operand) -> Tensor: ...
def Sum(*data_0: Operand) -> Tensor: ...
def SwiGLU(A: Operand, B: Operand, *, alpha: float | None = ...) -> Tensor: ...
def Swish(X: Operand, *, alpha: float | None = ...) -> Tensor: ...
def Tan(input: Operand) -> Tensor: ...
def Tanh(input: Operand) -> Tensor: ...
def TensorScatter(
    past_cache: Operand,
    update: Operand,
    write_indices: Operand | None = ...,
    *,
    axis: int | None = ...,
    mode: str | None = ...,
) -> Tensor: ...
def TfIdfVectorizer(
    X: Operand,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Iterable[int],
    ngram_indexes: Iterable[int],
    pool_int64s: Iterable[int] | None = ...,
    pool_strings: Iterable[str] | None = ...,
    weights: Iterable[float] | None = ...,
) -> Tensor: ...
def ThresholdedRelu(X: Operand, *, alpha: float | None = ...) -> Tensor: ...
def Tile(input: Operand, repeats: Operand) -> Tensor: ...
def TopK(
    X: Operand,
    K: Operand,
    *,
    axis: int | None = ...,
    largest: int | None = ...,
    sorted: int | None = ...,
    outputs: int | None = ...,
) -> tuple[Tensor, ...]: ...
def Transpose(data: Operand, *, perm: Iterable[int] | None = ...) -> Tensor: ...
def Trilu(input: Operand, k: Operand | None = ..., *, upper: int | None = ...) -> Tensor: ...
def Unique(
    X: Operand, *, axis: int | None = ..., sorted: int | None = ..., outputs: int | None = ...
) -> tuple[Tensor, ...]: ...
def Unpack(
    X: Operand,
    count: Operand,
    *,
    axis: int | None = ...,
    bits: int | None = ...,
    group_size: int | None = ...,
    radix: int | None = ...,
) -> Tensor: ...
def Unsqueeze(data: Operand, axes: Operand) -> Tensor: ...
def Where(condition: Operand, X: Operand, Y: Operand) -> Tensor: ...
def Xor(A: Operand, B: Operand) -> Tensor: ...
