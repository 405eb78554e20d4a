"""What Paddle Inference's passes write in place of several operators."""

from collections.abc import Callable, Sequence

from onnxport.base.errors import UnsupportedError
from onnxport.formats.paddle.rules.activations import relu, softplus
from onnxport.formats.paddle.rules.convolution import convolution
from onnxport.formats.paddle.rules.elementwise import aligned
from onnxport.formats.paddle.rules.linear import matmul
from onnxport.formats.paddle.rules.recurrent import gru, lstm
from onnxport.formats.paddle.rules.sequences import sequence_conv, sequence_pool
from onnxport.formats.paddle.spellings import ONEDNN, legacy_rule, rule
from onnxport.tensor import Tensor, clip, concat, op

_ACTIVATIONS: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "": lambda x, alpha, beta: x,
    "abs": lambda x, alpha, beta: abs(x),
    "clip": clip,
    "gelu": lambda x, alpha, beta: op.Gelu(x),
    "gelu_erf": lambda x, alpha, beta: op.Gelu(x),
    "gelu_tanh": lambda x, alpha, beta: op.Gelu(x, approximate="tanh"),
    "hard_sigmoid": lambda x, alpha, beta: op.HardSigmoid(x, alpha=alpha, beta=beta),
    "hard_swish": lambda x, alpha, beta: op.HardSwish(x),
    "leaky_relu": lambda x, alpha, beta: op.LeakyRelu(x, alpha=alpha),
    "mish": lambda x, alpha, beta: op.Mish(x),
    "relu": lambda x, alpha, beta: relu(x),
    "relu6": lambda x, alpha, beta: clip(x, 0, 6),
    "sigmoid": lambda x, alpha, beta: op.Sigmoid(x),
    "sqrt": lambda x, alpha, beta: op.Sqrt(x),
    "swish": lambda x, alpha, beta: op.Swish(x, alpha=alpha),
    "tanh": lambda x, alpha, beta: op.Tanh(x),
}
# These apply only to 8-bit operands, which are refused.
_SCALES = "scale_in scale_in_eltwise scale_weights Scale_in_eltwise".split()


def _ended(
    y: Tensor,
    fuse_activation: str = "",
    fuse_alpha: float = 0.0,
    fuse_beta: float = 0.0,
    fused_output_scale: float = 1.0,
) -> Tensor:
    if fuse_activation not in _ACTIVATIONS:
        raise UnsupportedError(f"the fused activation {fuse_activation!r} is not known")
    return _ACTIVATIONS[fuse_activation](y, fuse_alpha, fuse_beta) * fused_output_scale


def _reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    sizes = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return x.reshape(sizes) if shape else x


def _transposed(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.transpose(axes) if axes else x


@rule(f"{ONEDNN}fc", "fc(Input, W, Bias)", ignore=_SCALES)
def fc(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    in_num_col_dims: int = 1,
    activation_type: str = "",
    padding_weights: bool = False,
    fused_reshape2_shape: Sequence[int] = (),
    fuse_activation: str = "",
    fuse_alpha: float = 0.0,
    fuse_beta: float = 0.0,
    fused_output_scale: float = 1.0,
) -> Tensor:
    y = x.flatten(in_num_col_dims) @ (weight[:-4, :-4] if padding_weights else weight)
    y = y if bias is None else y + bias.flatten()
    y = op.Relu(y) if activation_type == "relu" else _ended(y, activation_type)  # this one passes a NaN on
    y = _ended(y, fuse_activation, fuse_alpha, fuse_beta, fused_output_scale)
    return _reshaped(y, fused_reshape2_shape)


@rule(
    *(f"{ONEDNN}fused_conv{rank}d" for rank in (2, 3)),
    "fused_conv2d(Input, Filter, Bias, ResidualData) -> Output",
    ignore=_SCALES,
)
def fused_convolution(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    groups: int,
    padding_algorithm: str,
    data_format: str,
    fuse_residual_connection: bool = False,
    fuse_activation: str = "",
    fuse_alpha: float = 0.0,
    fuse_beta: float = 0.0,
) -> Tensor:
    y = convolution(
        x,
        kernel,
        None if bias is None else bias.flatten(),
        strides=strides,
        paddings=paddings,
        padding_algorithm=padding_algorithm,
        dilations=dilations,
        groups=groups,
        data_format=data_format,
    )
    y = y + residual if residual is not None and fuse_residual_connection else y
    return _ended(y, fuse_activation, fuse_alpha, fuse_beta)


@rule(
    f"{ONEDNN}fused_matmul",
    "fused_matmul(X, Y, ResidualData, "
    + ", ".join(
        f"fused_{step}_{part.lower()}=fused_{step}_{part}"
        for step in ("reshape", "transpose")
        for part in ("X", "Y", "Out")
    )
    + ")",
    ignore=[*_SCALES, "alpha", "transpose_X", "transpose_Y"],  # which the passes copy to others
)
def fused_matmul(
    x: Tensor,
    y: Tensor,
    residual: Tensor | None = None,
    *,
    trans_x: bool = False,
    trans_y: bool = False,
    matmul_alpha: float = 1.0,
    fused_reshape_x: Sequence[int] = (),
    fused_transpose_x: Sequence[int] = (),
    fused_reshape_y: Sequence[int] = (),
    fused_transpose_y: Sequence[int] = (),
    fused_reshape_out: Sequence[int] = (),
    fused_transpose_out: Sequence[int] = (),
    fuse_activation: str = "",
    fuse_alpha: float = 0.0,
    fuse_beta: float = 0.0,
    fused_output_scale: float = 1.0,
) -> Tensor:
    x = _transposed(_reshaped(x, fused_reshape_x), fused_transpose_x)
    y = _transposed(_reshaped(y, fused_reshape_y), fused_transpose_y)
    z = matmul(x, y, transpose_x=trans_x, transpose_y=trans_y, alpha=matmul_alpha)
    z = _ended(
        z if residual is None else z + residual, fuse_activation, fuse_alpha, fuse_beta, fused_output_scale
    )
    return _reshaped(_transposed(z, fused_transpose_out), fused_reshape_out)


def _elementwise(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(f"{ONEDNN}fused_elementwise_{name}", f"fused_elementwise_{name}(X, Y)")
    def binary(
        x: Tensor,
        y: Tensor,
        *,
        axis: int = -1,
        fused_unsqueeze2_axes: Sequence[int] = (),
        fuse_activation: str = "",
        fuse_alpha: float = 0.0,
        fuse_beta: float = 0.0,
        fused_output_scale: float = 1.0,
    ) -> Tensor:
        z = _ended(function(*aligned(x, y, axis)), fuse_activation, fuse_alpha, fuse_beta, fused_output_scale)
        return z.unsqueeze(fused_unsqueeze2_axes) if fused_unsqueeze2_axes else z


_elementwise("add", op.Add)
_elementwise("sub", op.Sub)
_elementwise("mul", op.Mul)
_elementwise("div", op.Div)


@rule(f"{ONEDNN}fused_softplus", "fused_softplus(X)")
def fused_softplus(
    x: Tensor,
    *,
    beta: float = 1.0,
    threshold: float = 20.0,
    fuse_activation: str = "",
    fuse_alpha: float = 0.0,
    fuse_beta: float = 0.0,
) -> Tensor:
    return _ended(softplus(x, beta=beta, threshold=threshold), fuse_activation, fuse_alpha, fuse_beta)


# The others say how to quantize the result, which only a model of 8 bits does.
@rule(
    f"{ONEDNN}fused_transpose",
    "fused_transpose(X)",
    ignore=["data_format", "scale", "shift", "output_data_type"],
)
def fused_transpose(
    x: Tensor,
    *,
    axis: Sequence[int],
    fused_squeeze2_axes: Sequence[int] = (),
    fused_unsqueeze2_axes: Sequence[int] = (),
    fused_reshape2_shape: Sequence[int] = (),
) -> Tensor:
    y = (x.squeeze(fused_squeeze2_axes) if fused_squeeze2_axes else x).transpose(axis)
    return _reshaped(y.unsqueeze(fused_unsqueeze2_axes) if fused_unsqueeze2_axes else y, fused_reshape2_shape)


@rule("fusion_repeated_fc_relu(X, W*, Bias*) -> ReluOut*, Out")
def repeated_fc_relu(x: Tensor, weights: list[Tensor], biases: list[Tensor]) -> tuple[list[Tensor], Tensor]:
    results = [x]
    for weight, bias in zip(weights, biases, strict=True):
        results.append(fc(results[-1], weight, bias, activation_type="relu"))
    return results[1:-1], results[-1]


@rule("fusion_squared_mat_sub(X, Y) -> SquaredX, SquaredY, SquaredXY, Out")
def squared_mat_sub(x: Tensor, y: Tensor, *, scalar: float = 1.0) -> tuple[Tensor, ...]:
    """The pairs of a factorization machine."""
    squares = x * x, y * y, (x @ y) * (x @ y)
    return *squares, (squares[2] - squares[0] @ squares[1]) * scalar


@legacy_rule(
    "fusion_gru(X, H0, WeightX, WeightH, Bias) -> Hidden", ignore=["use_seq", "Scale_data", "Shift_data"]
)
def fusion_gru(
    x: Tensor,
    initial: Tensor | None,
    projection: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    is_reverse: bool = False,
    origin_mode: bool = False,
) -> Tensor:
    if origin_mode:
        raise UnsupportedError("Paddle's kernels disagree on the origin_mode of a fused GRU")
    functions = {"activation": activation, "gate_activation": gate_activation}
    return gru(x @ projection, initial, weight, bias, is_reverse=is_reverse, origin_mode=False, **functions)[
        -1
    ]


@legacy_rule(
    "fusion_lstm(X, H0, C0, WeightX, WeightH, Bias) -> Hidden, Cell",
    ignore=["use_seq", "Scale_data", "Shift_data"],
)
def fusion_lstm(
    x: Tensor,
    hidden: Tensor | None,
    memory: Tensor | None,
    projection: Tensor,
    weight: Tensor,
    bias: Tensor,
    *,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Tensor, Tensor]:
    return lstm(
        x @ projection,
        hidden,
        memory,
        weight,
        bias,
        use_peepholes=use_peepholes,
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
    )


@legacy_rule(
    "fusion_seqconv_eltadd_relu(X, Filter, Bias, context_length=contextLength, context_start=contextStart)",
    ignore=["contextStride"],  # which Paddle has only as 1
)
def sequence_conv_relu(
    x: Tensor, kernel: Tensor, bias: Tensor, *, context_length: int, context_start: int = 0
) -> Tensor:
    y = sequence_conv(x, None, kernel, context_length=context_length, context_start=context_start)
    return op.Relu(y + bias.flatten())


@legacy_rule("fusion_seqpool_concat(X*)", ignore=["axis"])  # its kernel knows only 1
def sequence_pool_concat(parts: list[Tensor], *, pooltype: str = "SUM") -> Tensor:
    return concat([sequence_pool(x, pooltype=pooltype) for x in parts], 1)
