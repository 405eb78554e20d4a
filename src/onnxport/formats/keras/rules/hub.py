"""The layers of keras-hub. Those inside a layer go by the attributes that hold them."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.activations import activate, gelu, masked_softmax
from onnxport.formats.keras.rules.attention import all_of, distances, multi_head_attention, project, repeated
from onnxport.formats.keras.rules.normalization import rms_normalization
from onnxport.formats.keras.rules.table import rule
from onnxport.formats.keras.rules.weights import Weights
from onnxport.graph.dtypes import FLOAT32, Array
from onnxport.ops.gathering import as_indices
from onnxport.tensor import Size, Tensor, arange, broadcast_to, concat, constant, op, split, where

Masks: TypeAlias = Any  # one, or a list with one or None for each input
_SIZES = """
    intermediate_dim num_heads decoder_sequence_shape encoder_sequence_shape sequence_length vocabulary_size
    embedding_dim tie_weights
""".split()
_PARTS = {
    "query_dense": "query",
    "key_dense": "key",
    "value_dense": "value",
    "output_dense": "attention_output",
}


def _mask_of(position: int, masks: Masks) -> Tensor | None:
    found: list[Tensor | None] = [*(masks if isinstance(masks, list) else [masks]), None]
    return found[position]


def _pair(weights: Weights) -> tuple[Tensor, Tensor | None]:
    return weights["kernel"], weights["bias"] if len(weights) > 1 else None


def _projections(weights: Weights) -> list[tuple[Tensor, Tensor | None]]:
    return [_pair(weights.inside(attribute) or weights.inside(name)) for attribute, name in _PARTS.items()]


def _dense(x: Tensor, weights: Weights, name: str) -> Tensor:
    return project(x, *_pair(weights.inside(name)))


def _activated(x: Tensor, activation: str) -> Tensor:
    return gelu(x, approximate=True) if activation.endswith("gelu_approximate") else activate(x, activation)


def _normalized(x: Tensor, weights: Weights, name: str, epsilon: float) -> Tensor:
    y: Tensor = weights.layer("LayerNormalization", name, epsilon=epsilon)(x)
    return y


def _attention(
    x: Tensor, source: Tensor, weights: Weights, mask: Tensor | None, release: Release, dropout: float
) -> tuple[Tensor, Tensor]:
    """Whisper's keys have no bias."""
    pairs = [(w, ops.zeros(w.shape[1:], w.dtype) if b is None else b) for w, b in _projections(weights)]
    has_bias = len(weights) > len(pairs)
    flat = [w for pair in pairs for w in (pair if has_bias else pair[:1])]
    return multi_head_attention(
        x, *flat, release=release, value=source, attention_mask=mask, use_bias=has_bias, dropout=dropout
    )


def _visible(own: Tensor | None, padding: Tensor | None, *others: Tensor | None) -> Tensor | None:
    """A padding mask replaces the input's own."""
    keys = own if padding is None else padding
    return all_of([None if keys is None else keys.unsqueeze(1), *others])


def _causal(x: Tensor, window: int | None = None) -> Tensor:
    behind = distances(x.shape[1], x.shape[1])
    return behind >= 0 if window is None else (behind >= 0) & (behind < window)


def _residual(
    x: Tensor, branch: Callable[[Tensor], Tensor], weights: Weights, name: str, epsilon: float, is_first: bool
) -> Tensor:
    norm = f"{name}_layer_norm"
    if is_first:
        return x + branch(_normalized(x, weights, norm, epsilon))
    return _normalized(x + branch(x), weights, norm, epsilon)


def _feed_forward(x: Tensor, weights: Weights, activation: str) -> Tensor:
    hidden = _activated(_dense(x, weights, "feedforward_intermediate_dense"), activation)
    return _dense(hidden, weights, "feedforward_output_dense")


@rule("hub.TransformerEncoder", ignore=_SIZES)
def transformer_encoder(
    x: Tensor,
    padding_mask: Tensor | None = None,
    attention_mask: Tensor | None = None,
    *,
    weights: Weights,
    release: Release,
    activation: str,
    layer_norm_epsilon: float,
    normalize_first: bool = False,
    dropout: float = 0.0,
    mask: Masks = None,
) -> Tensor:
    own = _mask_of(0, mask)
    both_ways = None if own is None else own.unsqueeze(1) & own.unsqueeze(2)
    visible = _visible(own, padding_mask, attention_mask, both_ways)

    def attend(y: Tensor) -> Tensor:
        return _attention(y, y, weights.inside("self_attention_layer"), visible, release, dropout)[0]

    style = layer_norm_epsilon, normalize_first
    x = _residual(x, attend, weights, "self_attention", *style)
    return _residual(x, lambda y: _feed_forward(y, weights, activation), weights, "feedforward", *style)


@rule("hub.TransformerDecoder", ignore=_SIZES)
def transformer_decoder(
    x: Tensor,
    encoder_sequence: Tensor | None = None,
    decoder_padding_mask: Tensor | None = None,
    decoder_attention_mask: Tensor | None = None,
    encoder_padding_mask: Tensor | None = None,
    encoder_attention_mask: Tensor | None = None,
    *,
    weights: Weights,
    release: Release,
    activation: str,
    layer_norm_epsilon: float,
    normalize_first: bool = False,
    use_causal_mask: bool = True,
    dropout: float = 0.0,
    mask: Masks = None,
) -> Tensor:
    def attending(x: Tensor, name: str, source: Tensor | None, visible: Tensor | None) -> Tensor:
        def attend(y: Tensor) -> Tensor:
            own = weights.inside(f"{name}_layer") or weights.inside(name)
            return _attention(y, y if source is None else source, own, visible, release, dropout)[0]

        return _residual(x, attend, weights, name, *style)

    style, causal = (layer_norm_epsilon, normalize_first), _causal(x) if use_causal_mask else None
    visible = _visible(_mask_of(0, mask), decoder_padding_mask, decoder_attention_mask, causal)
    x = attending(x, "self_attention", None, visible)
    if encoder_sequence is not None:
        visible = _visible(_mask_of(1, mask), encoder_padding_mask, encoder_attention_mask)
        x = attending(x, "cross_attention", encoder_sequence, visible)
    return _residual(x, lambda y: _feed_forward(y, weights, activation), weights, "feedforward", *style)


@rule("hub.TransformerEncoder.compute_mask", "hub.TransformerDecoder.compute_mask")
def first_mask(*_inputs: object, mask: Masks) -> Tensor | None:
    return _mask_of(0, mask)


@rule("hub.FNetEncoder", ignore=[*_SIZES, "mask"])
def fnet_encoder(x: Tensor, *, weights: Weights, activation: str, layer_norm_epsilon: float) -> Tensor:
    mixed = ops.fft(ops.Complex.of(x.astype(FLOAT32)), 2).real.astype(x.dtype)
    x = _normalized(x + mixed, weights, "mixing_layer_norm", layer_norm_epsilon)
    hidden = _activated(_dense(x, weights, "intermediate_dense"), activation)
    return _normalized(
        x + _dense(hidden, weights, "output_dense"), weights, "output_layer_norm", layer_norm_epsilon
    )


@rule("hub.PositionEmbedding", ignore=[*_SIZES, "mask"])
def position_embedding(x: Tensor, *, weights: Weights, start_index: Size = 0) -> Tensor:
    return broadcast_to(op.Gather(weights["0"], arange(x.shape[-2]) + start_index), x.shape)


@rule("hub.TokenAndPositionEmbedding", ignore=[*_SIZES, "mask", "mask_zero"])
def token_and_position_embedding(ids: Tensor, *, weights: Weights, start_index: Size = 0) -> Tensor:
    tokens = op.Gather(weights["token_embedding/0"], as_indices(ids))
    return tokens + op.Gather(weights["position_embedding/0"], arange(ids.shape[-1]) + start_index)


@rule("hub.TokenAndPositionEmbedding.compute_mask")
def mask_of_tokens(ids: Tensor) -> Tensor:
    return ids != 0


@rule("hub.SinePositionEncoding", ignore=["mask"])
def sine_position_encoding(x: Tensor, *, max_wavelength: float, start_index: Size = 0) -> Tensor:
    features = np.arange(int(x.shape[-1]))
    frequencies = constant(max_wavelength ** (-2.0 * (features // 2) / len(features)), x.dtype)
    angles = (arange(x.shape[-2]) + start_index).astype(x.dtype).unsqueeze(1) * frequencies
    return broadcast_to(where(constant(features % 2 == 0), op.Sin(angles), op.Cos(angles)), x.shape)


def _frequencies(width: int, max_wavelength: float) -> Array:
    return np.asarray(float(max_wavelength) ** (-np.arange(0, width, 2) / width))


def _rotated(x: Tensor, frequencies: Array, start: Size = 0) -> Tensor:
    """The steps are the second axis. Each feature turns with the one half the width away."""
    positions = (arange(x.shape[1]) + start).astype(FLOAT32).unsqueeze(range(1, x.rank - 1))
    angles = positions * constant(np.tile(frequencies, 2), FLOAT32)
    first, second = split(x, 2, -1)
    return x * op.Cos(angles).astype(x.dtype) + concat([-second, first], -1) * op.Sin(angles).astype(x.dtype)


@rule(
    "hub.RotaryEmbedding",
    ignore="mask beta_fast beta_slow original_max_position_embeddings truncate".split(),  # for "yarn"
)
def rotary_embedding(
    x: Tensor,
    *,
    max_wavelength: float,
    scaling_factor: float = 1.0,
    rope_type: str = "linear",
    sequence_axis: int = 1,
    feature_axis: int = -1,
    start_index: Size = 0,
) -> Tensor:
    if rope_type not in ("linear", "dynamic"):
        raise UnsupportedError(f"the rope_type {rope_type!r} is not supported")
    axes, width = (sequence_axis, feature_axis), int(x.shape[feature_axis])
    factor = scaling_factor ** (width / max(1, width - 2) if rope_type == "dynamic" else 1)
    y = _rotated(ops.moveaxis(x, axes, (1, -1)), _frequencies(width, max_wavelength) / factor, start_index)
    return ops.moveaxis(y, (1, -1), axes)


def _grouped_attention(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, release: Release, cap: float | None = None
) -> Tensor:
    q, k, v = (repeated(x, q.shape[2]).swapaxes(1, 2) for x in (q, k, v))
    scores = (q * int(q.shape[-1]) ** -0.5) @ k.mT
    scores = scores if cap is None else op.Tanh(scores / cap) * cap
    mask = None if visible is None else visible.unsqueeze(1)
    shares = masked_softmax(scores.astype(FLOAT32), release=release, mask=mask).astype(v.dtype)
    return (shares @ v).swapaxes(1, 2)


def _stretched(frequencies: Array, factor: float, low: float, high: float, length: float) -> Array:
    """Llama 3.1 slows the long waves down, keeps the short ones, and blends those between."""
    kept = np.clip((length * frequencies / (2 * math.pi) - low) / (high - low), 0, 1)
    return np.asarray(frequencies * (kept + (1 - kept) / factor))


@rule("hub.LlamaBlock")
def llama_block(
    x: Tensor,
    padding: Tensor,
    *,
    weights: Weights,
    release: Release,
    epsilon: float,
    max_wavelength: float,
    scaling_factor: float = 1.0,
    stretch: tuple[float, float, float, float] | None = None,
    window: int | None = None,
) -> Tensor:
    """Also Mistral's and Qwen's."""
    y = rms_normalization(x, weights["self_attention_layernorm/0"], epsilon=epsilon)
    *inward, outward = _projections(weights.inside("self_attention_layer"))
    q, k, v = (project(y, *pair) for pair in inward)
    frequencies = _frequencies(int(q.shape[-1]), max_wavelength) / scaling_factor
    frequencies = _stretched(frequencies, *stretch) if stretch else frequencies
    visible = _visible(None, padding, _causal(x, window))
    y = _grouped_attention(_rotated(q, frequencies), _rotated(k, frequencies), v, visible, release)
    x += project(y, *outward, axes=2)
    y = rms_normalization(x, weights["feedforward_layernorm/0"], epsilon=epsilon)
    gate = op.Swish(_dense(y, weights, "feedforward_gate_dense").astype(FLOAT32)).astype(y.dtype)
    hidden = _dense(y, weights, "feedforward_intermediate_dense") * gate
    return x + _dense(hidden, weights, "feedforward_output_dense")


@rule("hub.GemmaNorm")
def gemma_norm(x: Tensor, *, weights: Weights, epsilon: float = 1e-6) -> Tensor:
    return rms_normalization(x, 1 + weights["0"].astype(FLOAT32), epsilon=epsilon)


@rule("hub.GemmaBlock")
def gemma_block(
    x: Tensor,
    padding: Tensor,
    *,
    weights: Weights,
    release: Release,
    cap: float | None = None,
    window: int | None = None,
) -> Tensor:
    def normalized(y: Tensor, name: str) -> Tensor:
        return gemma_norm(y, weights=own) if (own := weights.inside(f"{name}_norm")) else y

    y, (*inward, outward) = normalized(x, "pre_attention"), _projections(weights.inside("attention"))
    q, k, v = (project(y, kernel.swapaxes(0, 1), None) for kernel, _ in inward)
    frequencies, visible = _frequencies(int(q.shape[-1]), 10000), _visible(None, padding, _causal(x, window))
    y = _grouped_attention(_rotated(q, frequencies), _rotated(k, frequencies), v, visible, release, cap)
    has_seen = ops.cumsum(padding != 0, 1) > 0
    x += normalized(project(where(has_seen[:, :, None, None], y, 0), *outward, axes=2), "post_attention")
    y = normalized(x, "pre_ffw")
    hidden = gelu(_dense(y, weights, "gating_ffw"), approximate=True) * _dense(y, weights, "gating_ffw_2")
    return x + normalized(_dense(hidden, weights, "ffw_linear"), "post_ffw")


@rule("hub.ViTPatches")
def vit_patches(images: Tensor, *, weights: Weights, has_class_token: bool) -> Tensor:
    kernel, bias = _pair(weights.inside("patch_embedding"))
    strides = list(map(int, kernel.shape[:2]))
    patches = ops.conv(images, kernel.transpose(3, 2, 0, 1), bias, strides=strides, channels_last=True)
    tokens = patches.flatten(1, 2)
    if has_class_token:
        tokens = concat([broadcast_to(weights["0"], [images.shape[0], 1, kernel.shape[3]]), tokens], 1)
    return tokens + weights["position_embedding/0"]


@rule("hub.ViTBlock")
def vit_block(x: Tensor, *, weights: Weights, release: Release, epsilon: float) -> Tensor:
    y = _normalized(x, weights, "layer_norm_1", epsilon)
    x += _attention(y, y, weights.inside("mha"), None, release, 0.0)[0]
    hidden = gelu(_dense(_normalized(x, weights, "layer_norm_2", epsilon), weights, "mlp/dense_1"))
    return x + _dense(hidden, weights, "mlp/dense_2")
