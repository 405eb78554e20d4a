"""The models of keras-hub. A file has only their sizes, so each is built here as the layers that it calls."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from onnxport.base.diagnostics import notify, warn
from onnxport.base.errors import ConversionError, InvalidModelError, UnsupportedError
from onnxport.formats.keras.config import Layer, Port, read_layer
from onnxport.translation.registry import RuleSet

# Sizes that the weights repeat, and what only training reads.
_IDLE = """
    vocabulary_size vocab_size num_heads num_query_heads num_key_value_heads head_dim hidden_dim embedding_dim
    intermediate_dim mlp_dim max_sequence_length max_encoder_sequence_length max_decoder_sequence_length
    num_segments num_classes patch_size dropout dropout_rate attention_dropout use_mha_bias use_mlp_bias
    use_patch_bias use_post_ffw_norm use_post_attention_norm query_head_dim_normalize backbone preprocessor
"""
MODELS = RuleSet("keras-hub", frozenset(_IDLE.split()))
_APPROXIMATE_GELU = "gelu_approximate"
_MOST_LAYERS = 4096
_FIRST_TOKEN = [slice(None), 0]


class _Network:
    """Layers must be made in the order in which Keras numbers those of their class."""

    def __init__(self, model: Layer):
        self.model, self.layers, self.inputs = model, list[Layer](), dict[str, Port]()

    def layer(self, kind: str, name: str, *places: str, stored_as: str = "", **settings: object) -> Layer:
        """`places` are the attributes that may hold it, and `stored_as` is its class if not its rule's."""
        if len(self.layers) >= _MOST_LAYERS:
            raise InvalidModelError(f"{self.model.name!r} has more than {_MOST_LAYERS} layers")
        family, _, class_name = kind.rpartition(".")
        layer = Layer(stored_as or class_name, name, settings, self.model.release, policy=self.model.policy)
        layer.is_operation, layer.is_trainable = family == "ops", self.model.is_trainable
        layer.is_custom, layer.own_kind = family == "hub", kind
        layer.places = [tuple(place.split("/")) for place in (*places, name)]
        self.layers.append(layer)
        return layer

    def add(self, kind: str, name: str, *args: object, **settings: Any) -> Port:
        return _call(self.layer(kind, name, **settings), *args)

    def input(self, name: str, *shape: int | None, dtype: str = "int32") -> Port:
        self.layer("InputLayer", name, batch_shape=[None, *shape]).policy = dtype
        self.inputs[name] = Port(name, 0, 0)
        return self.inputs[name]

    def norm(self, name: str, x: Port, epsilon: float) -> Port:
        return self.add("LayerNormalization", name, x, epsilon=epsilon)

    def tokens(self, ids: Port, *places: str, **settings: Any) -> Port:
        return _call(self.layer("ReversibleEmbedding", "token_embedding", *places, **settings), ids)

    def tokens_and_positions(self, ids: Port, attribute: str = "embeddings") -> Port:
        holders = attribute, "layers/token_and_position_embedding"
        tokens = self.tokens(ids, *(f"{holder}/token_embedding" for holder in holders))
        places = [f"{holder}/position_embedding" for holder in holders]
        positions = _call(self.layer("hub.PositionEmbedding", "position_embedding", *places), tokens)
        return self.add("Add", "embeddings", [tokens, positions])

    def stack(
        self, kind: str, count: int, name: str = "transformer_layer_{}", **settings: Any
    ) -> list[Layer]:
        return [self.layer(kind, name.format(k), **settings) for k in range(count)]


def _call(layer: Layer, *args: object, **kwargs: object) -> Port:
    layer.calls.append({"args": list(args), "kwargs": kwargs})
    return Port(layer.name, len(layer.calls) - 1, 0)


def _through(layers: Iterable[Layer], x: Port, *others: object) -> Port:
    return functools.reduce(lambda y, layer: _call(layer, y, *others), layers, x)


def _held_in(attribute: str, class_name: str, layers: Sequence[Layer]) -> Sequence[Layer]:
    for k, layer in enumerate(layers):
        layer.places.append((*attribute.split("/"), f"{class_name}_{k}" if k else class_name))
    return layers


def expand(model: Layer) -> None:
    """Give each of keras-hub's models, here or further in, its layers."""
    for part in model.parts:
        expand(part)
    rule = MODELS.rules.get(model.class_name) if model.kind.startswith("hub.") else None
    if rule is None:
        return
    if "_from_" in (model.policy or "") or model.has_several_policies:
        raise UnsupportedError(f"{model.name!r} is quantized; convert it as it was before `quantize`")
    for key, value in model.config.items():
        if not rule.heeds(key) and key not in MODELS.harmless and value is not None:
            warn(f"the setting {key!r} of {model.class_name} is not understood, and was ignored")
    if model.config.get("preprocessor"):
        notify(
            f"the preprocessor of {model.name!r} is not part of the ONNX model, which takes what that gives"
        )
    network = _Network(model)
    try:
        outputs = rule([network], model.config, {})
    except ConversionError as error:
        error.locate(f"{model.class_name} {model.name!r}")
        raise
    model.layers, model.is_custom = network.layers, False
    model.config = {"input_layers": network.inputs, "output_layers": outputs}


def _bert_embeddings(net: _Network) -> tuple[Port, Port]:
    ids, segments, padding = (net.input(name, None) for name in ("token_ids", "segment_ids", "padding_mask"))
    tokens = net.tokens(ids)
    terms = net.add("hub.PositionEmbedding", "position_embedding", tokens)
    total = net.add(
        "Add", "embeddings_add", [tokens, terms, net.add("Embedding", "segment_embedding", segments)]
    )
    return net.norm("embeddings_layer_norm", total, 1e-12), padding


def _pooled(net: _Network, x: Port) -> dict[str, Port]:
    first = net.add("ops.GetItem", "first_token", x, _FIRST_TOKEN)
    return {"sequence_output": x, "pooled_output": net.add("Dense", "pooled_dense", first, activation="tanh")}


def _encoders(
    net: _Network,
    count: int,
    activation: str,
    epsilon: float,
    dropout: float,
    name: str = "transformer_layer_{}",
) -> list[Layer]:
    settings = {"activation": activation, "layer_norm_epsilon": epsilon, "dropout": dropout}
    return net.stack("hub.TransformerEncoder", count, name, **settings)


@MODELS.rule("BertBackbone", "ElectraBackbone")
def _bert(
    net: _Network, *, num_layers: int, hidden_dim: int, dropout: float, embedding_dim: int | None = None
) -> object:
    x, padding = _bert_embeddings(net)
    if embedding_dim not in (None, hidden_dim):
        x = net.add("Dense", "embeddings_projection", x)
    return _pooled(net, _through(_encoders(net, num_layers, _APPROXIMATE_GELU, 1e-12, dropout), x, padding))


@MODELS.rule("AlbertBackbone")
def _albert(
    net: _Network, *, num_layers: int, num_groups: int, num_inner_repetitions: int, dropout: float
) -> object:
    if not 0 < num_groups <= num_layers <= _MOST_LAYERS // max(num_inner_repetitions, 1):
        raise InvalidModelError(f"it cannot have {num_layers} layers in {num_groups} groups")
    x, padding = _bert_embeddings(net)
    x = _call(net.layer("Dense", "embedding_projection", "embeddings_projection"), x)
    for group in range(num_groups):
        name = f"group_{group}_inner_layer_{{}}"
        layers = _encoders(net, num_inner_repetitions, _APPROXIMATE_GELU, 1e-12, dropout, name)
        x = _through(layers * (num_layers // num_groups), x, padding)
    return _pooled(net, x)


def _text_inputs(net: _Network) -> tuple[Port, Port]:
    return net.input("token_ids", None), net.input("padding_mask", None)


@MODELS.rule("DistilBertBackbone", "RobertaBackbone", "XLMRobertaBackbone")
def _roberta(net: _Network, *, num_layers: int, dropout: float) -> object:
    (ids, padding), epsilon = _text_inputs(net), 1e-12 if "Distil" in net.model.class_name else 1e-5
    x = net.norm("embeddings_layer_norm", net.tokens_and_positions(ids), epsilon)
    return _through(_encoders(net, num_layers, "gelu", epsilon, dropout), x, padding)


def _norms_first(activation: str, dropout: float) -> dict[str, Any]:
    return {"activation": activation, "layer_norm_epsilon": 1e-5, "normalize_first": True, "dropout": dropout}


@MODELS.rule("GPT2Backbone", "OPTBackbone")
def _gpt2(net: _Network, *, num_layers: int, dropout: float) -> object:
    ids, padding = _text_inputs(net)
    if net.model.class_name == "OPTBackbone":
        x, activation = net.tokens_and_positions(ids), "relu"
    else:
        tokens, activation = net.tokens(ids), _APPROXIMATE_GELU
        x = net.add(
            "Add", "embeddings_add", [tokens, net.add("hub.PositionEmbedding", "position_embedding", tokens)]
        )
    layers = net.stack("hub.TransformerDecoder", num_layers, **_norms_first(activation, dropout))
    return net.norm("layer_norm", _through(layers, x, None, padding), 1e-5)


def _llama_family(net: _Network, count: int, is_tied: bool, **settings: Any) -> Port:
    ids, padding = _text_inputs(net)
    x = net.tokens(ids, tie_weights=is_tied)
    family = net.model.class_name.removesuffix("Backbone").removesuffix("3")
    blocks = net.stack("hub.LlamaBlock", count, stored_as=f"{family}TransformerDecoder", **settings)
    norm = "MistralLayerNormalization" if family == "Mistral" else f"{family}LayerNorm"
    names = "sequence_output_layernorm", "layer_norm"
    last = net.layer("RMSNormalization", *names, stored_as=norm, epsilon=settings["epsilon"])
    return _call(last, _through(blocks, x, padding))


@MODELS.rule("LlamaBackbone", "Llama3Backbone")
def _llama(
    net: _Network,
    *,
    num_layers: int,
    layer_norm_epsilon: float,
    rope_max_wavelength: float,
    rope_scaling_factor: float = 1.0,
    rope_position_scaling_factor: float = 1.0,
    rope_frequency_adjustment_factor: float | None = None,
    rope_low_freq_factor: float | None = None,
    rope_high_freq_factor: float | None = None,
    rope_pretraining_sequence_length: float | None = None,
    tie_word_embeddings: bool = False,
) -> object:
    if rope_position_scaling_factor != 1:
        warn("releases of keras-hub differ on rope_position_scaling_factor, so it can only be left out")
    stretch = [
        rope_frequency_adjustment_factor,
        rope_low_freq_factor,
        rope_high_freq_factor,
        rope_pretraining_sequence_length,
    ]
    return _llama_family(
        net,
        num_layers,
        tie_word_embeddings,
        epsilon=layer_norm_epsilon,
        max_wavelength=rope_max_wavelength,
        scaling_factor=rope_scaling_factor,
        stretch=None if None in stretch else stretch,
    )


@MODELS.rule("MistralBackbone", "QwenBackbone")
def _mistral(
    net: _Network,
    *,
    num_layers: int,
    layer_norm_epsilon: float,
    rope_max_wavelength: float,
    rope_scaling_factor: float,
    sliding_window: int | None = None,
    use_sliding_window_attention: bool = False,
    sliding_window_size: int | None = None,
    tie_word_embeddings: bool = False,
) -> object:
    return _llama_family(
        net,
        num_layers,
        tie_word_embeddings,
        epsilon=layer_norm_epsilon,
        max_wavelength=rope_max_wavelength,
        scaling_factor=rope_scaling_factor,
        window=sliding_window_size if use_sliding_window_attention else sliding_window,
    )


@MODELS.rule("GemmaBackbone")
def _gemma(
    net: _Network,
    *,
    num_layers: int,
    hidden_dim: int,
    layer_norm_epsilon: float,
    final_logit_soft_cap: float | None = None,
    attention_logit_soft_cap: float | None = None,
    use_sliding_window_attention: bool = False,
    sliding_window_size: int | None = None,
) -> object:
    ids, padding = _text_inputs(net)
    x = net.tokens(ids, logit_soft_cap=final_logit_soft_cap)
    x = net.add("Rescaling", "scaled_embedding", x, scale=math.sqrt(abs(hidden_dim)))
    blocks = net.stack(
        "hub.GemmaBlock",
        num_layers,
        "decoder_block_{}",
        stored_as="GemmaDecoderBlock",
        cap=attention_logit_soft_cap,
    )
    for block in blocks[::2] if use_sliding_window_attention else ():
        block.config["window"] = sliding_window_size
    last = net.layer(
        "hub.GemmaNorm",
        "final_normalization",
        "layer_norm",
        stored_as="RMSNormalization",
        epsilon=layer_norm_epsilon,
    )
    return _call(last, _through(blocks, x, padding))


@MODELS.rule("WhisperBackbone")
def _whisper(net: _Network, *, num_layers: int, num_mels: int, dropout: float) -> object:
    x = net.input("encoder_features", None, num_mels, dtype="float32")
    ids, padding = net.input("decoder_token_ids", None), net.input("decoder_padding_mask", None)
    for k in (1, 2):
        x = net.add("ZeroPadding1D", f"encoder_padding_{k}", x, padding=[1, 1])
        names = f"encoder_token_embedding_conv_layer_{k}", f"encoder_conv_layer_{k}"
        x = _call(net.layer("Conv1D", *names, strides=[k], activation="gelu"), x)
    x = net.add(
        "Add",
        "encoder_embeddings_add",
        [x, net.add("hub.PositionEmbedding", "encoder_position_embedding", x)],
    )

    def blocks(side: str) -> Sequence[Layer]:
        name, settings = f"transformer_{side}_layer_{{}}", _norms_first("gelu", dropout)
        layers = net.stack(
            f"hub.Transformer{side.title()}", num_layers, name, stored_as=f"Whisper{side.title()}", **settings
        )
        return _held_in(f"{side}_transformer_layers", f"whisper_{side}", layers)

    encoded = net.norm("encoder_layer_norm", _through(blocks("encoder"), x), 1e-5)
    y = _through(blocks("decoder"), net.tokens_and_positions(ids, "decoder_embeddings"), encoded, padding)
    return {
        "encoder_sequence_output": encoded,
        "decoder_sequence_output": net.norm("decoder_layer_norm", y, 1e-5),
    }


@MODELS.rule("ViTBackbone")
def _vit(
    net: _Network,
    *,
    image_shape: Sequence[int],
    num_layers: int,
    layer_norm_epsilon: float,
    use_class_token: bool = True,
) -> object:
    x = net.input("images", *image_shape, dtype="float32")
    settings = {"stored_as": "ViTPatchingAndEmbedding", "has_class_token": use_class_token}
    x = net.add("hub.ViTPatches", "vit_patching_and_embedding", x, **settings)
    blocks = net.stack("hub.ViTBlock", num_layers, "transformer_block_{}", epsilon=layer_norm_epsilon)
    x = _through(_held_in("layers/vi_t_encoder/encoder_layers", "vi_t_encoder_block", blocks), x)
    last = net.layer(
        "LayerNormalization", "vit_encoder", "layers/vi_t_encoder/layer_norm", epsilon=layer_norm_epsilon
    )
    return _call(last, x)


class _ResNet:
    def __init__(self, net: _Network, block_type: str, is_preactivated: bool):
        self._net, self._is_preactivated = net, is_preactivated
        self._is_deep, self._is_vd = block_type.startswith("bottleneck"), block_type.endswith("_vd")

    def conv(self, name: str, x: Port, size: int = 1, stride: int = 1) -> Port:
        if size > 1 and stride > 1:
            x = self._net.add("ZeroPadding2D", f"{name}_pad", x, padding=[[(size - 1) // 2] * 2] * 2)
        padding = "same" if stride == 1 else "valid"
        return self._net.add(
            "Conv2D", f"{name}_conv", x, strides=[stride] * 2, padding=padding, use_bias=False
        )

    def norm(self, name: str, x: Port) -> Port:
        return self._net.add("BatchNormalization", f"{name}_bn", x, epsilon=1e-5)

    def activated(self, name: str, x: Port) -> Port:
        return self._net.add("Activation", f"{name}_relu", self.norm(name, x), activation="relu")

    def block(self, name: str, x: Port, stride: int, projects: bool) -> Port:
        y = source = self.activated(f"{name}_pre_activation", x) if self._is_preactivated else x
        *earlier, last = [(1, 1), (3, stride), (1, 1)] if self._is_deep else [(3, stride), (3, 1)]
        for k, shape in enumerate(earlier, 1):
            y = self.activated(f"{name}_{k}", self.conv(f"{name}_{k}", y, *shape))
        if projects and self._is_vd and stride > 1 and not self._is_preactivated:
            pool = {"pool_size": [2, 2], "strides": [stride] * 2, "padding": "same"}
            source = self._net.add("AveragePooling2D", f"{name}_0_pool", source, **pool)
        x = self.conv(f"{name}_0", source, 1, 1 if self._is_vd else stride) if projects else x
        y = self.conv(final := f"{name}_{len(earlier) + 1}", y, *last)
        if self._is_preactivated:
            return self._net.add("Add", f"{name}_out", [x, y])
        total = self._net.add(
            "Add", f"{name}_add", [self.norm(f"{name}_0", x) if projects else x, self.norm(final, y)]
        )
        return self._net.add("Activation", f"{name}_out", total, activation="relu")


@MODELS.rule("ResNetBackbone", ignore=["input_conv_filters", "stackwise_num_filters"])
def _resnet(
    net: _Network,
    *,
    image_shape: Sequence[Any],
    input_conv_kernel_sizes: Sequence[int],
    stackwise_num_blocks: Sequence[int],
    stackwise_num_strides: Sequence[int],
    block_type: str,
    use_pre_activation: bool,
) -> object:
    parts, x = (
        _ResNet(net, block_type, use_pre_activation),
        net.input("input_layer", *image_shape, dtype="float32"),
    )
    for k, size in enumerate(input_conv_kernel_sizes, 1):
        x = parts.conv(f"conv{k}", x, size, 2 if k == 1 else 1)
        if k < len(input_conv_kernel_sizes) or not use_pre_activation:
            x = parts.activated(f"conv{k}", x)
    edges = [[0, 0], [1, 1], [1, 1], [0, 0]]
    x = net.add("ops.Pad", "pool1_pad", x, -math.inf if use_pre_activation else 0.0, pad_width=edges)
    x = net.add("MaxPooling2D", "pool1_pool", x, pool_size=[3, 3], strides=[2, 2])
    for stack, (count, stride) in enumerate(zip(stackwise_num_blocks, stackwise_num_strides, strict=False)):
        for k in range(count):
            projects = k == 0 and (stack > 0 or block_type != "basic_block")
            x = parts.block(f"stack{stack}_block{k}", x, 1 if k else stride, projects)
    return parts.activated("post", x) if use_pre_activation else x


def _backbone(net: _Network, entry: Any) -> tuple[Layer, Port]:
    """A task's backbone, called on the same inputs, and its first result."""
    backbone = read_layer(entry, net.model.release)
    expand(backbone)
    if backbone.kind != "Functional":
        raise UnsupportedError(f"its {backbone.class_name} is not among the backbones that convert")
    net.model.policy, backbone.places = backbone.policy, [("backbone",)]
    for source in (layer for layer in backbone.layers if layer.kind == "InputLayer"):
        net.input(source.name, *source.config["batch_shape"][1:], dtype=source.policy or "float32")
    net.layers.append(backbone)
    return backbone, _call(backbone, dict(net.inputs))


def _named(names: str, *endings: str) -> list[str]:
    return [name + ending for name in names.split() for ending in endings]


@MODELS.rule(*_named("GPT2 OPT Llama Llama3 Mistral Qwen Gemma", "CausalLM"))
def _causal_lm(net: _Network, *, backbone: Any) -> object:
    inner, hidden = _backbone(net, backbone)
    settings = next(layer.config for layer in inner.layers if layer.name == "token_embedding")
    return _call(net.layer("ReversibleEmbedding", "token_embedding", **settings), hidden, reverse=True)


@MODELS.rule(*_named("Bert Albert DistilBert Roberta XLMRoberta", "TextClassifier", "Classifier"))
def _text_classifier(net: _Network, *, backbone: Any, activation: str | None = None) -> object:
    inner, x = _backbone(net, backbone)  # the first by its key is the pooled output, if there is one
    if not isinstance(inner.config["output_layers"], dict):
        x = net.add("ops.GetItem", "first_token", x, _FIRST_TOKEN)
        x = net.add("Dense", "pooled_dense", x, activation="relu" if "Distil" in inner.class_name else "tanh")
    return net.add("Dense", "logits", x, activation=activation)


@MODELS.rule("ResNetImageClassifier", "ViTImageClassifier")
def _image_classifier(
    net: _Network,
    *,
    backbone: Any,
    pooling: str,
    intermediate_dim: int | None = None,
    activation: str | None = None,
) -> object:
    _, x = _backbone(net, backbone)
    pools = {"avg": "GlobalAveragePooling2D", "max": "GlobalMaxPooling2D", "gap": "GlobalAveragePooling1D"}
    x = (
        net.add(pools[pooling], "pooler", x)
        if pooling in pools
        else net.add("ops.GetItem", "pooler", x, _FIRST_TOKEN)
    )
    if intermediate_dim is not None:
        x = _call(net.layer("Dense", "pre_logits", "intermediate_layer", activation="tanh"), x)
    return net.add("Dense", "predictions", x, activation=activation)
