"""keras-hub's layers, backbones and tasks, built small."""

import numpy as np
import pytest

import onnxport
from tests.kit.compare import assert_converts
from tests.kit.data import bools, floats
from tests.kit.keras import answers, check, in_keras, randomize, tf
from tests.kit.remote import module

hub = module("tests.keras.hub_library")
X = floats(2, 5, 4)
TOKENS = np.array([[3, 1, 5, 2, 0], [0, 2, 6, 4, 1]], "int32")
GIVEN = {
    "token_ids": TOKENS,
    "segment_ids": TOKENS % 2,
    "padding_mask": (TOKENS > 0).astype("int32"),
    "features": floats(2, 6, 3),
    "images": floats(2, 12, 12, 3),
}
SIZES = {"vocabulary_size": 7, "num_layers": 2, "hidden_dim": 8, "intermediate_dim": 6}
PLAIN = SIZES | {"num_heads": 2, "max_sequence_length": 9}
GROUPED = SIZES | {"num_query_heads": 2, "num_key_value_heads": 1}
WINDOW = {"use_sliding_window_attention": True, "sliding_window_size": 2}
VIT = {
    "image_shape": (12, 12, 3),
    "patch_size": (4, 6),
    "num_layers": 2,
    "num_heads": 2,
    "hidden_dim": 8,
    "mlp_dim": 6,
}


def resnet(block_type, is_preactivated, *sizes):
    return {
        "input_conv_filters": [64] * len(sizes),
        "input_conv_kernel_sizes": list(sizes),
        "stackwise_num_filters": [64, 4],
        "stackwise_num_blocks": [1, 2],
        "stackwise_num_strides": [1, 2],
        "block_type": block_type,
        "use_pre_activation": is_preactivated,
    }


LLAMA_3 = {
    "rope_frequency_adjustment_factor": 8,
    "rope_low_freq_factor": 1,
    "rope_high_freq_factor": 4,
    "rope_pretraining_sequence_length": 32,
    "rope_max_wavelength": 5,
}
GEMMA_2 = {
    "use_post_ffw_norm": True,
    "use_post_attention_norm": True,
    "attention_logit_soft_cap": 0.5,
    "final_logit_soft_cap": 2.0,
}
ELECTRA = {key.replace("vocabulary", "vocab"): size for key, size in PLAIN.items()} | {"embedding_dim": 4}
MODELS = [
    ("Bert", PLAIN, None),
    ("Bert", PLAIN, {"TextClassifier": {"num_classes": 3, "activation": "softmax"}}),
    ("Electra", ELECTRA, None),
    (
        "Albert",
        PLAIN | {"embedding_dim": 4, "num_layers": 4, "num_groups": 2, "num_inner_repetitions": 2},
        None,
    ),
    ("DistilBert", PLAIN, {"TextClassifier": {"num_classes": 3}}),
    ("Roberta", PLAIN, {"TextClassifier": {"num_classes": 3}}),
    ("XLMRoberta", PLAIN, None),
    ("GPT2", PLAIN, {"CausalLM": {}}),
    ("OPT", PLAIN, {"CausalLM": {}}),
    ("Llama", GROUPED, None),
    ("Llama3", GROUPED | LLAMA_3, {"CausalLM": {}}),
    ("Mistral", GROUPED | {"sliding_window": 2, "rope_scaling_factor": 2.0}, {"CausalLM": {}}),
    ("Qwen", GROUPED | WINDOW, {"CausalLM": {}}),
    ("Gemma", GROUPED | {"head_dim": 6, "layer_norm_epsilon": 0.1}, None),
    ("Gemma", GROUPED | {"head_dim": 6} | GEMMA_2 | WINDOW, {"CausalLM": {}}),
    ("Whisper", SIZES | {"num_heads": 2, "num_mels": 3, "max_encoder_sequence_length": 8}, None),
    ("ViT", VIT | {"use_class_token": False, "use_mha_bias": False, "use_mlp_bias": False}, None),
    ("ViT", VIT, {"ImageClassifier": {"num_classes": 3, "intermediate_dim": 5}}),
    ("ResNet", resnet("basic_block", False, 7), {"ImageClassifier": {"num_classes": 3}}),
    ("ResNet", resnet("bottleneck_block", True, 3), None),
    ("ResNet", resnet("bottleneck_block_vd", False, 3, 3), None),
]


def record(keras, path, name, settings, task):
    keras.backend.clear_session()
    model = getattr(hub.models, f"{name}Backbone")(**settings)
    for kind, options in (task or {}).items():
        model = getattr(hub.models, name + kind)(backbone=model, preprocessor=None, **options)
    randomize(model)
    model.save(path)
    if not isinstance(model.input, dict):
        return [GIVEN["images"]], answers(model, [[GIVEN["images"]]])[0]
    feed = {key: GIVEN[key.removeprefix("decoder_").removeprefix("encoder_")] for key in model.input}
    results = model(tf.nest.map_structure(tf.constant, feed))
    results = list(results.values()) if isinstance(results, dict) else [results]
    return list(feed.values()), [y.numpy() for y in results]


@pytest.mark.parametrize(("name", "settings", "task"), MODELS, ids=[row[0] for row in MODELS])
def test_models(tmp_path, name, settings, task):
    path = tmp_path / "model.keras"
    assert_converts(path, [in_keras(3, record, str(path), name, settings, task)])


def test_the_folder_of_a_preset_gives_its_backbone(tmp_path):
    def save(keras, folder):
        backbone = hub.models.ViTBackbone(**VIT)
        randomize(backbone)
        hub.models.ViTImageClassifier(backbone, 3).save_to_preset(folder)
        return answers(backbone, [[GIVEN["images"]]])[0]

    assert_converts(tmp_path, [([GIVEN["images"]], in_keras(3, save, str(tmp_path)))])


def test_a_backbone_inside_a_model():
    def build(keras, tokens, padding):
        backbone = hub.models.GemmaBackbone(**GROUPED, head_dim=4)
        x = backbone({"token_ids": tokens, "padding_mask": padding})
        return keras.layers.Dense(2)(x), hub.models.LlamaBackbone(**GROUPED)(
            {"token_ids": tokens, "padding_mask": padding}
        )

    check(
        3, build, TOKENS, GIVEN["padding_mask"], free=(0, 1), more=[(TOKENS[:1, :2], TOKENS[:1, :2] * 0 + 1)]
    )


def test_a_quantized_backbone_is_refused(tmp_path):
    def save(keras, path):
        model = hub.models.GPT2Backbone(**PLAIN)
        model.quantize("int8")
        model.save(path)

    in_keras(3, save, str(tmp_path / "model.keras"))
    with pytest.raises(onnxport.UnsupportedError, match="is quantized"):
        onnxport.convert(tmp_path / "model.keras")


def test_transformer_layers():
    def build(keras, x, memory, padding, pairs):
        layers = hub.layers
        masks = {"decoder_padding_mask": padding, "decoder_attention_mask": pairs}
        masks |= {"encoder_padding_mask": padding, "encoder_attention_mask": pairs}
        return [
            layers.TransformerEncoder(3, 2)(x),
            layers.TransformerEncoder(3, 2, 0.1, "gelu", normalize_first=True)(
                x, padding, attention_mask=pairs
            ),
            layers.TransformerDecoder(3, 2, 0.1, normalize_first=True)(x, use_causal_mask=False),
            layers.TransformerDecoder(3, 2)(decoder_sequence=x, encoder_sequence=memory, **masks),
            layers.FNetEncoder(3)(x),
        ]

    check(3, build, X, floats(2, 5, 4, low=0), TOKENS > 0, bools(2, 5, 5))


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_masks_go_through_the_layers(suffix):
    def build(keras, tokens):
        layers = hub.layers
        x = layers.TokenAndPositionEmbedding(7, 9, 4, mask_zero=True)(tokens, start_index=2)
        other = layers.TokenAndPositionEmbedding(7, 9, 4)(tokens)
        encoded = layers.TransformerEncoder(3, 2)(layers.TransformerEncoder(3, 2, normalize_first=True)(x))
        results = layers.TransformerDecoder(3, 2)(x, encoded), layers.TransformerDecoder(3, 2)(other, encoded)
        return [keras.layers.GlobalAveragePooling1D()(y) for y in (encoded, *results)]

    check(3, build, TOKENS, suffix=suffix)


def test_positions():
    def build(keras, x):
        layers = hub.layers
        return [
            layers.PositionEmbedding(9)(x, start_index=2),
            layers.SinePositionEncoding(50)(x, start_index=1),
            layers.RotaryEmbedding(50, 2.0)(x, start_index=3),
            layers.RotaryEmbedding(50, 2.0, "dynamic", sequence_axis=2, feature_axis=1)(x),
        ]

    check(3, build, floats(2, 6, 4))


def test_edges_of_the_first_layers():
    check(3, lambda keras, x: hub.models.ViTBackbone(**VIT | {"num_layers": 0})(x), GIVEN["images"])
    check(3, lambda keras, ids: hub.layers.TokenAndPositionEmbedding(7, 9, 4)(ids), TOKENS)
