"""Normalization, dropout, attention and losses."""

import math
from collections.abc import Sequence

from onnxport import ops
from onnxport.base.diagnostics import notify, warn
from onnxport.base.errors import UnsupportedError
from onnxport.formats.paddle.rules.activations import log_softmax, relu
from onnxport.formats.paddle.rules.convolution import is_channels_last
from onnxport.formats.paddle.rules.elementwise import scalar
from onnxport.formats.paddle.spellings import ONEDNN, legacy_rule, rule
from onnxport.graph.dtypes import BOOL, INT64, UINT8
from onnxport.ops.windows import from_channels_first, to_channels_first
from onnxport.tensor import Operand, Size, Tensor, arange, as_tensor, full, maximum, op, where
from onnxport.tensor.attention import biased_attention

_BATCH_NORM = "(X, Mean, Variance, Scale, Bias) -> Y"


def _affine(x: Tensor, size: Size, scale: Tensor | None, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    return full(size, 1, x.dtype) if scale is None else scale, full(
        size, 0, x.dtype
    ) if bias is None else bias


@rule(
    "batch_norm",
    "sync_batch_norm_",
    f"{ONEDNN}batch_norm_",
    f"batch_norm{_BATCH_NORM}",
    f"sync_batch_norm{_BATCH_NORM}",
    ignore=["MomentumTensor"],
)
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    is_test: bool = True,
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
    fuse_with_relu: bool = False,
    momentum: float = 0.9,
) -> tuple[Tensor, ...]:
    """The result, and the running mean and variance."""
    running = [mean, variance]
    channels_last = is_channels_last(data_format)
    x = to_channels_first(x, channels_last)
    if not (use_global_stats or (is_test and not trainable_statistics)):
        notify("a batch_norm was saved in training mode, so it uses each batch's own statistics")
        axes = [0, *range(2, x.rank)]
        deviation = x - x.mean(axes, keepdims=True)
        mean, variance = x.mean(axes), (deviation * deviation).mean(axes)
        running = [
            old * momentum + new * (1 - momentum) for old, new in zip(running, (mean, variance), strict=True)
        ]
    y = op.BatchNormalization(x, *_affine(mean, mean.shape[0], scale, bias), mean, variance, epsilon=epsilon)
    return from_channels_first(relu(y) if fuse_with_relu else y, channels_last), *running


@rule("layer_norm(X, Scale, Bias) -> Y")
def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Tensor:
    shape = x.shape[begin_norm_axis:]
    scale, bias = (t if t is None or len(shape) == 1 else t.reshape(shape) for t in (scale, bias))
    scale = full(shape, 1, x.dtype) if scale is None else scale.astype(x.dtype)
    bias = None if bias is None else bias.astype(x.dtype)
    return op.LayerNormalization(x, scale, bias, axis=begin_norm_axis, epsilon=epsilon)


@rule("instance_norm(X, Scale, Bias) -> Y")
def instance_norm(
    x: Tensor, scale: Tensor | None = None, bias: Tensor | None = None, *, epsilon: float = 1e-5
) -> Tensor:
    if x.rank == 2:
        return instance_norm(x.unsqueeze(2), scale, bias, epsilon=epsilon).squeeze(2)
    return op.InstanceNormalization(x, *_affine(x, x.shape[1], scale, bias), epsilon=epsilon)


@rule("group_norm(X, Scale, Bias) -> Y")
def group_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> Tensor:
    channels_last = is_channels_last(data_format)
    x = to_channels_first(x, channels_last)
    y = op.GroupNormalization(x, *_affine(x, x.shape[1], scale, bias), num_groups=groups, epsilon=epsilon)
    return from_channels_first(y.assume(x.ranked_dims), channels_last)


@rule("rms_norm", "fused_rms_norm_ext")
def rms_norm(
    x: Tensor, scale: Tensor | None = None, *, normalized_shape: Sequence[int] = (), epsilon: float = 1e-5
) -> Tensor:
    axis = -max(len(normalized_shape), 1)
    scale = full(x.shape[axis:], 1, x.dtype) if scale is None else scale.astype(x.dtype)
    return op.RMSNormalization(x, scale, axis=axis, epsilon=epsilon)


@rule(
    "fused_rms_norm_quant",
    "rms_norm(x, bias, residual, norm_weight, norm_bias) -> out, residual_out",
    ignore=["quant_round_type", "quant_max_bound", "quant_min_bound"],
)
def residual_rms_norm(
    x: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    scale: Tensor,
    shift: Tensor | None = None,
    *,
    epsilon: float,
    begin_norm_axis: int,
    quant_scale: float = -1.0,
) -> tuple[Tensor, Tensor]:
    if quant_scale > 0:
        raise UnsupportedError("a norm that also quantizes its result is not supported")
    if residual is not None:
        x = x + residual if bias is None else x + residual + bias
    shape = x.shape[begin_norm_axis:]
    y = op.RMSNormalization(x, scale.reshape(shape), axis=begin_norm_axis, epsilon=epsilon)
    return y if shift is None else y + shift.reshape(shape), x


@legacy_rule(
    "data_norm(X, BatchSize, BatchSum, BatchSquareSum, scale_w, bias) -> Y",
    ignore=["epsilon", "summary_decay_rate", "sync_stats", "data_format"],
)
def data_norm(
    x: Tensor,
    count: Tensor,
    total: Tensor,
    squares: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    slot_dim: int = -1,
    enable_scale_and_shift: bool = False,
) -> Tensor:
    y = (x - total / count) * op.Sqrt(count / squares)
    if enable_scale_and_shift:
        scale, bias = _affine(x, count.shape[0], scale, bias)
        y = y * scale + bias
    if slot_dim <= 0:
        return y
    # The first feature of a slot counts how often it was shown, and a slot never shown stays zero.
    shows = x[:, arange(x.shape[1]) // slot_dim * slot_dim]
    return where(abs(shows) < 1e-7, 0, y)


@rule("affine_channel(X, Scale, Bias)")
def affine_channel(x: Tensor, scale: Tensor, bias: Tensor, *, data_format: str = "AnyLayout") -> Tensor:
    # Any layout but NCHW, the default included, has its channels last.
    shape = [-1, *[1] * (x.rank - 2 if data_format == "NCHW" else 0)]
    return x * scale.reshape(shape) + bias.reshape(shape)


@rule("lrn(X)")
def lrn(
    x: Tensor,
    *,
    n: int = 5,
    k: float = 2.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    data_format: str = "NCHW",
) -> Tensor:
    channels_last = is_channels_last(data_format)
    y = op.LRN(to_channels_first(x, channels_last, 4), size=n, alpha=alpha * n, beta=beta, bias=k)
    return from_channels_first(y, channels_last)


@rule(
    "dropout(X, Seed, p=dropout_prob, mode=dropout_implementation)", ignore=["seed", "fix_seed", "rng_name"]
)
def dropout(
    x: Tensor,
    _seed: Tensor | None,
    p: Operand = 0.5,
    *,
    mode: str = "downgrade_in_infer",
    is_test: bool = True,
) -> tuple[Tensor, Tensor]:
    """The result, and which elements it keeps."""
    rate = scalar(p, x.dtype)
    if is_test or (rate.is_constant and not rate):
        return x if mode == "upscale_in_train" else x * (1 - rate), ops.ones_like(x, UINT8)
    notify("a dropout saved in training mode is random, with Paddle's distribution but not its numbers")
    kept = ops.random_mask(op.Shape(x), rate)
    return where(kept, x / (1 - rate) if mode == "upscale_in_train" else x, 0), kept.astype(UINT8)


@rule("label_smooth(X, PriorDist)")
def label_smooth(x: Tensor, prior: Tensor | None = None, *, epsilon: float = 0.0) -> Tensor:
    spread = 1 / as_tensor(x.shape[-1]).astype(x.dtype) if prior is None else prior.flatten()
    return (1 - epsilon) * x + epsilon * spread


@rule("flash_attn(q, k, v, fixed_seed_offset, attn_mask) -> out", ignore=["return_softmax", "rng_name"])
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _seed: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    is_test: bool = True,
) -> Tensor:
    """The operands are [batch, steps, heads, size], and a causal mask ends at the last key."""
    if dropout and not is_test:
        warn("flash_attn was saved in training mode, but can only be converted without its dropout")
    query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
    if causal:
        queries, keys = query.shape[2], key.shape[2]
        visible = arange(keys) <= arange(queries).unsqueeze(1) + (keys - queries)
        mask = visible if mask is None else where(visible, mask, -math.inf)
    if mask is None or mask.dtype == BOOL:
        return op.Attention(query, key, value, mask).swapaxes(1, 2)
    # Kernels of that operator take the lowest float for minus infinity, which shows where a row has no other.
    key, value = (ops.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    return biased_attention(query, key, value, None, mask).swapaxes(1, 2)


def _cross_entropy(log_p: Tensor, label: Tensor, soft_label: bool, ignore_index: int, axis: int) -> Tensor:
    if soft_label:
        return -(label * log_p).sum(axis, keepdims=True)
    label = (label if label.rank == log_p.rank else label.unsqueeze(axis)).astype(INT64)
    ignored = label == ignore_index
    return where(ignored, 0, -op.GatherElements(log_p, where(ignored, 0, label), axis=axis))


@rule(
    "cross_entropy_with_softmax",
    "softmax_with_cross_entropy(Logits, Label) -> Softmax, Loss",
    ignore=["numeric_stable_mode"],
)
def softmax_with_cross_entropy(
    x: Tensor,
    label: Tensor,
    *,
    soft_label: bool = False,
    use_softmax: bool = True,
    ignore_index: int = -100,
    axis: int = -1,
) -> tuple[Tensor, Tensor]:
    if not use_softmax:
        return x, _cross_entropy(maximum(op.Log(x), -1e20), label, soft_label, ignore_index, axis)
    log_p = log_softmax(x, axis=axis)
    return op.Softmax(x, axis=axis), _cross_entropy(log_p, label, soft_label, ignore_index, axis)


@legacy_rule("cross_entropy(X, Label) -> Y", "cross_entropy2(X, Label) -> Y")
def cross_entropy(p: Tensor, label: Tensor, *, soft_label: bool = False, ignore_index: int = -100) -> Tensor:
    return softmax_with_cross_entropy(
        p, label, soft_label=soft_label, use_softmax=False, ignore_index=ignore_index
    )[1]


@rule("fused_softmax_mask")
def masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
    return op.Softmax(x + mask, axis=-1)
