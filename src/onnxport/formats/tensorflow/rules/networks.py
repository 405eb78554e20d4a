"""Activations, normalisation and losses."""

from collections.abc import Callable, Sequence

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.rules.arrays import is_channels_last, is_filled_with
from onnxport.formats.tensorflow.rules.linear import matmul
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import INT64
from onnxport.ops.pool import local_response_norm
from onnxport.ops.windows import from_channels_first, to_channels_first
from onnxport.tensor import Tensor, arange, as_tensor, clip, constant, full, full_like, maximum, op

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Relu": op.Relu,
    "Relu6": lambda x: clip(x, 0, 6),
    "Elu": op.Elu,
}
same_as(_ACTIVATIONS)
same_as({name: getattr(op, name) for name in ("Selu", "Softplus", "Softsign", "Softmax", "LogSoftmax")})
same_as({"Prelu": op.PRelu})
_FUSED_ACTIVATIONS = _ACTIVATIONS | {
    "Sigmoid": op.Sigmoid,
    "Tanh": op.Tanh,
    "GeluExact": op.Gelu,
    "GeluApproximate": lambda x: op.Gelu(x, approximate="tanh"),
}


@rule("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return op.LeakyRelu(x, alpha=alpha)


@rule("BiasAdd", "BiasAddV1")
def bias_add(x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    return x + (bias if is_channels_last(data_format) else bias.unsqueeze(range(1, x.rank - 1)))


def fused(
    y: Tensor,
    steps: Sequence[str],
    operands: Sequence[Tensor],
    epsilon: float,
    alpha: float,
    data_format: str,
) -> Tensor:
    """What Grappler folded into a convolution or a product. Each step takes its operands in turn."""
    remaining = list(operands)
    for step in steps:
        if step == "BiasAdd":
            y = bias_add(y, remaining.pop(0), data_format=data_format)
        elif step == "FusedBatchNorm":
            y = _normalized(y, remaining[:4], epsilon, is_channels_last(data_format))
            del remaining[:4]
        elif step in ("Add", "Prelu"):
            y = (op.Add if step == "Add" else op.PRelu)(y, remaining.pop(0))
        elif step == "LeakyRelu":
            y = leaky_relu(y, alpha=alpha)
        elif step in _FUSED_ACTIVATIONS:
            y = _FUSED_ACTIVATIONS[step](y)
        elif step != "NoOp":
            raise UnsupportedError(f"the fused step {step!r} is not supported")
    return y


@rule("_FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    extras: list[Tensor],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: Sequence[str],
    epsilon: float,
    leakyrelu_alpha: float,
) -> Tensor:
    product = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return fused(product, fused_ops, extras, epsilon, leakyrelu_alpha, "NHWC")


def _normalized(x: Tensor, parameters: Sequence[Tensor], epsilon: float, channels_last: bool) -> Tensor:
    """By a scale, an offset, a mean and a variance, in their type."""
    wide = to_channels_first(x, channels_last).astype(parameters[0].dtype)
    if all(parameter.is_constant for parameter in parameters):
        y = op.BatchNormalization(wide, *parameters, epsilon=epsilon)
    else:  # runtimes scale the mean before they subtract it, which an infinite scale turns to NaN
        scale, offset, mean, variance = (p.unsqueeze(range(1, x.rank - 1)) for p in parameters)
        y = (wide - mean) * (scale / op.Sqrt(variance + epsilon)) + offset
    return from_channels_first(y.astype(x.dtype), channels_last)


@rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    """The result and the new statistics, and then those that it used and some scratch, for its gradient."""
    scratch = constant(0, scale.dtype)
    last, x = is_channels_last(data_format), x.assume([None] * len(data_format))
    if not is_training:
        return [
            _normalized(x, [scale, offset, mean, variance], epsilon, last),
            *[mean, variance] * 2,
            scratch,
        ]
    wide, axes = to_channels_first(x, last).astype(scale.dtype), [0, *range(2, x.rank)]
    centre = wide.mean(axes, keepdims=True)
    own_mean, own_variance = centre.reshape(-1), ((wide - centre) * (wide - centre)).mean(axes)
    count = as_tensor(wide.size // wide.shape[1]).astype(scale.dtype)
    statistics = [own_mean, own_variance * (count / maximum(count - 1, 1))]
    if exponential_avg_factor != 1:
        pairs = zip([mean, variance], statistics, strict=True)
        statistics = [(1 - exponential_avg_factor) * old + exponential_avg_factor * new for old, new in pairs]
    if _is_layer_norm(wide, scale, offset):
        y = op.LayerNormalization(wide, full(wide.shape[2:], 1, wide.dtype), axis=2, epsilon=epsilon)
        y = from_channels_first(y.astype(x.dtype), last)
    else:
        y = _normalized(x, [scale, offset, own_mean, own_variance], epsilon, last)
    return [y, *statistics, own_mean, own_variance, scratch]


def _is_layer_norm(x: Tensor, scale: Tensor, offset: Tensor) -> bool:
    """Keras 2 normalises rows by making each a channel of a single image."""
    is_plain = is_filled_with(scale, 1) and is_filled_with(offset, 0)
    return is_plain and x.dims is not None and x.dims[0] == 1 and is_static(x.dims[2:])


@rule("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor,
    scale: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    scale = scale if scale_after_normalization else full_like(scale, 1)
    return _normalized(x, [scale, offset, mean, variance], variance_epsilon, channels_last=True)


@rule("LRN")
def lrn(x: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    return local_response_norm(x, radius=depth_radius, bias=bias, alpha=alpha, beta=beta)


@rule("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return -(labels * op.LogSoftmax(logits)).sum(-1), op.Softmax(logits) - labels


@rule("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    column = labels.astype(INT64)[:, None]
    loss = -op.GatherElements(op.LogSoftmax(logits), column, axis=1).squeeze(1)
    return loss, op.Softmax(logits) - (column == arange(logits.shape[1])).astype(logits.dtype)
