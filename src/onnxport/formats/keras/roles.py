"""The weights that each built-in layer has, in the order in which its rule takes them."""

import re

from onnxport.formats.keras.config import Layer, quantization_of

# The weights that training never changes, which HDF5 files put after all others.
FIXED = frozenset({"moving_mean", "moving_variance", "mean", "variance", "count", "vector_u", "g_idx"})
_PLAIN = re.compile(r"(Ternary)?Dense|(Depthwise)?Conv[123]D(Transpose)?|LocallyConnected[12]D")
_RECURRENT = re.compile(r"(SimpleRNN|LSTM|GRU)(Cell)?|CuDNN(LSTM|GRU)|ConvLSTM[123]D")
_UNCONDITIONAL = {"PReLU": ["alpha"], "RMSNormalization": ["scale"], "LayerScale": ["gamma"]}


def roles_of(layer: Layer) -> list[str]:
    """Empty for a layer that has none, whose weights are those of its parts, or that we don't know."""
    inner = activation_of(layer)
    return _own_roles(layer) + [f"activation/{role}" for role in (roles_of(inner) if inner else ())]


def activation_of(layer: Layer) -> Layer | None:
    """One that is a layer of its own, and comes after all else that this layer does."""
    activation = layer.config.get("activation")
    return activation if isinstance(activation, Layer) and ends_in_activation(layer) else None


def ends_in_activation(layer: Layer) -> bool:
    return bool(_PLAIN.fullmatch(layer.kind)) or layer.kind.startswith(("Separable", "Einsum", "Activation"))


def _own_roles(layer: Layer) -> list[str]:
    kind, config = layer.kind, layer.config
    bias = ["bias"] * bool(config.get("use_bias", True))
    if _PLAIN.fullmatch(kind):
        return ["kernel", *bias] + _scales(layer)
    if kind.startswith("SeparableConv"):
        return ["kernel", "pointwise_kernel", *bias]
    if _RECURRENT.fullmatch(kind):
        return ["kernel", "recurrent_kernel", *bias]
    match kind:
        case "EinsumDense":
            return ["kernel"] + ["bias"] * bool(config.get("bias_axes"))
        case "Embedding" | "ReversibleEmbedding":
            reverse = ["reverse_embeddings"] * (not config.get("tie_weights", True))
            return ["embeddings", *reverse] + _scales(layer)
        case "BatchNormalization" | "SyncBatchNormalization":
            return [*_affine(layer), "moving_mean", "moving_variance"]
        case "LayerNormalization" | "GroupNormalization":
            return ["gamma"] if config.get("rms_scaling") else _affine(layer)
        case "Normalization":
            return ["mean", "variance", "count"] * (config.get("mean") is None)
        case "Attention" | "AdditiveAttention":
            weight = ["concat_score_weight"] * (config.get("score_mode") == "concat")
            return ["scale"] * bool(config.get("use_scale")) + weight
        case "MultiHeadAttention" | "GroupedQueryAttention":
            parts = ["query", "key", *["gate"] * bool(config.get("use_gate")), "value", "attention_output"]
            return [f"{part}/{role}" for part in parts for role in ["kernel", *bias]]
        case "STFTSpectrogram":
            mode = config.get("mode")
            return ["real_kernel"] * (mode != "imag") + ["imag_kernel"] * (mode != "real")
        case "RNN":
            return roles_of(config["cell"])
        case "StackedRNNCells":
            return [f"{index}/{role}" for index, cell in enumerate(layer.layers) for role in roles_of(cell)]
        case "Bidirectional":
            ways = {"forward": config["layer"], "backward": config.get("backward_layer") or config["layer"]}
            return [f"{way}/{role}" for way, inner in ways.items() for role in roles_of(inner)]
    return _UNCONDITIONAL.get(kind, [])


def _affine(layer: Layer) -> list[str]:
    return ["gamma"] * bool(layer.config.get("scale", True)) + ["beta"] * bool(
        layer.config.get("center", True)
    )


def is_quantized(layer: Layer) -> bool:
    return "_from_" in (layer.policy or "")


def _scales(layer: Layer) -> list[str]:
    stem = "kernel" if layer.kind == "Dense" else "embeddings"
    match quantization_of(layer.policy):
        case "int4" if not str(layer.policy).startswith("int4/-1_"):
            return [f"{stem}_scale", f"{stem}_zero", "g_idx"]
        case "int4" | "int8":
            return [f"{stem}_scale"]
        case "float8":
            return [
                f"{x}_{y}" for x in ("inputs", "kernel", "outputs_grad") for y in ("scale", "amax_history")
            ]
    return []


def has_known_quantization(layer: Layer) -> bool:
    """Earlier releases pack int4 in other ways."""
    is_recent = str(layer.policy).startswith("int4/") and layer.release.since(3, 16)
    mode = quantization_of(layer.policy)
    return layer.kind in ("Dense", "Embedding") and (mode in ("int8", "float8") or is_recent)


def has_spare_weights(layer: Layer) -> bool:
    """Whether more weights than its roles may follow, which only training or `adapt` reads."""
    return bool(layer.config.get("renorm")) or layer.kind in ("Normalization", "Discretization")
