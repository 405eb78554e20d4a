"""Recurrence, attention and masks."""

import numpy as np
import pytest

from onnxport import UnsupportedError
from onnxport.formats.keras.config import Release
from onnxport.formats.keras.rules.attention import attention
from tests.kit.compare import op_counts
from tests.kit.data import bools, floats
from tests.kit.graphs import trace
from tests.kit.keras import FORMATS, both, check, check_layers, grid

# It changes nothing at inference, and spares Keras 2 the slow tracing of its GPU kernels.
QUICK = {"recurrent_dropout": 0.1}
RECURRENT = ["SimpleRNN", "LSTM", "GRU"]
# Padded after, padded before, with holes, wholly masked, and full.
TOKENS = np.array(
    [[3, 1, 2, 0, 0], [0, 0, 4, 5, 1], [2, 0, 3, 0, 1], [0, 0, 0, 0, 0], [1, 2, 3, 4, 5]], "int32"
)
OTHER_TOKENS = np.array(
    [[1, 0, 2, 2, 0], [3, 3, 0, 0, 0], [0, 1, 1, 0, 2], [0, 4, 0, 0, 0], [5, 0, 3, 0, 1]], "int32"
)


def embedded(keras, tokens, width=4):
    return keras.layers.Embedding(6, width, mask_zero=True)(tokens)


@both
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_are_one_node_each(version, name):
    settings = grid(return_sequences=[False, True], go_backwards=[False, True], return_state=[True])
    settings += [
        {"use_bias": False},
        {"activation": "relu"},
        {"activation": None},
        {"activation": "softsign"},
    ]
    if name != "SimpleRNN":
        settings += grid(recurrent_activation=["hard_sigmoid"], activation=["tanh", "hard_sigmoid", None])
    if name == "GRU":
        settings += grid(reset_after=[False], use_bias=[True, False])
    layers = {name: [{"units": 3, **QUICK, **one} for one in settings]}
    counts = op_counts(
        check_layers(version, layers, floats(2, 5, 4), more=[[floats(3, 2, 4)]], free=(0, 1)).model
    )
    assert counts[name.removeprefix("Simple")] == len(settings)
    assert not counts["Loop"]


@both
def test_other_activations_run_in_a_loop(version):
    settings = grid(
        units=[3],
        activation=["gelu"],
        return_sequences=[True],
        go_backwards=[False, True],
        return_state=[True],
    )
    layers = dict.fromkeys(RECURRENT, settings) | {
        "GRU": [*settings, {"units": 2, "activation": "swish", "reset_after": False}]
    }
    check_layers(version, layers, floats(2, 5, 4))


@both
@pytest.mark.parametrize(("name", "activation"), [("LSTM", "tanh"), ("GRU", "tanh"), ("SimpleRNN", "gelu")])
def test_masked_recurrence(version, name, activation):
    settings = grid(
        return_sequences=[False, True], go_backwards=[False, True], zero_output_for_mask=[False, True]
    )

    def build(keras, tokens):
        x, layer = embedded(keras, tokens), getattr(keras.layers, name)
        return [layer(3, activation, return_state=True, **QUICK, **one)(x) for one in settings]

    check(version, build, TOKENS, free=(0, 1))


@both
def test_initial_state(version):
    def build(keras, tokens, h, c):
        layers, x = keras.layers, embedded(keras, tokens)
        shared = {"return_sequences": True, "return_state": True}
        return [
            layers.LSTM(3, **shared)(x, initial_state=[h, c]),
            layers.GRU(3)(x, initial_state=h),
            layers.GRU(3, "gelu", **shared)(x, initial_state=[h], mask=tokens > 1),
            layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x, initial_state=[h, c, c, h]),
        ]

    check(version, build, TOKENS, floats(5, 3), floats(5, 3, seed=1))


@both
@pytest.mark.parametrize("masked", [False, True])
def test_bidirectional(version, masked):
    def build(keras, tokens):
        layers, x = keras.layers, keras.layers.Embedding(6, 4, mask_zero=masked)(tokens)
        made = [
            layers.Bidirectional(layers.SimpleRNN(3, return_sequences=sequences), merge_mode=mode)
            for mode, sequences in [("sum", False), ("mul", True), ("ave", True), (None, True), (None, False)]
        ]
        made += [
            layers.Bidirectional(layers.LSTM(2, return_state=True, **QUICK)),
            layers.Bidirectional(layers.SimpleRNN(2, "gelu", return_sequences=True)),
            layers.Bidirectional(
                layers.GRU(2, return_sequences=True, **QUICK),
                backward_layer=layers.LSTM(2, return_sequences=True, go_backwards=True, **QUICK),
            ),
        ]
        if version == 2:
            made.append(layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True, go_backwards=True)))
        return [layer(x) for layer in made]

    assert op_counts(check(version, build, TOKENS).model)["LSTM"] == 2


@pytest.mark.parametrize(("version", "suffix"), [(2, "h5"), (2, "keras"), (3, "h5"), (3, "keras")])
def test_cells(version, suffix):
    def build(keras, tokens):
        layers, x = keras.layers, embedded(keras, tokens)
        stack = [layers.SimpleRNNCell(2), layers.LSTMCell(3), layers.GRUCell(2), layers.LSTMCell(2, "gelu")]
        return [
            layers.RNN(stack, return_sequences=True)(x),
            layers.RNN(layers.LSTMCell(3), return_state=True)(x),
            layers.Bidirectional(layers.RNN(layers.GRUCell(2)))(x),
        ]

    check(version, build, TOKENS, suffix=suffix)


def test_time_major():
    def build(keras, x):
        made = [
            keras.layers.LSTM(3, time_major=True, return_sequences=sequences) for sequences in (False, True)
        ]
        return [
            layer(x)
            for layer in (
                *made,
                keras.layers.Bidirectional(keras.layers.GRU(2, time_major=True, return_sequences=True)),
            )
        ]

    check(2, build, floats(5, 2, 4))


@both
def test_stateful_layers_carry_their_state(version):
    def build(keras, x):
        layers = keras.layers
        return [
            layers.LSTM(3, stateful=True, name="lstm")(x),
            layers.GRU(3, "gelu", stateful=True, name="gru")(x),
            layers.Bidirectional(layers.SimpleRNN(2, stateful=True), name="both")(x),
        ]

    result = check(
        version, build, floats(2, 3, 4), more=[[floats(2, 3, 4, seed=seed)] for seed in (1, 2)], free=()
    )
    states = {"lstm/h", "lstm/c", "gru/h", "both/forward/h", "both/backward/h"}
    assert {value.name for value in result.model.graph.input} == {"x0", *states}


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutional_lstm(version, rank):
    settings = [
        {"padding": "same", "return_sequences": True, "return_state": True},
        {"strides": 2, "go_backwards": True, "use_bias": False, "recurrent_activation": "hard_sigmoid"},
        {"data_format": FORMATS[1], "return_sequences": True},
        {"dilation_rate": 2},
    ]
    layers = {f"ConvLSTM{rank}D": [{"filters": 2, "kernel_size": 2, **one} for one in settings]}
    check_layers(version, layers, floats(2, 3, *[4] * rank, 3), edges=version == 2)


@pytest.mark.parametrize(("version", "suffix"), [(2, "h5"), (2, "keras"), (3, "h5"), (3, "keras")])
def test_time_distributed(version, suffix):
    def build(keras, x):
        layers = keras.layers
        model = keras.Sequential(
            [keras.Input((5, 4)), layers.BatchNormalization(), layers.Conv1D(2, 2), layers.Flatten()]
        )
        inner = [layers.Dense(2), layers.Conv1D(3, 2), layers.MaxPooling1D(), layers.GRU(2), model]
        return [layers.TimeDistributed(layer)(x) for layer in inner]

    check(version, build, floats(2, 3, 5, 4), suffix=suffix)


@both
def test_which_layers_pass_a_mask_on(version):
    def build(keras, tokens):
        layers, x = keras.layers, embedded(keras, tokens)
        between = [
            *(
                layers.Dense(4),
                layers.Activation("tanh"),
                layers.ReLU(),
                layers.LeakyReLU(),
                layers.PReLU(),
                layers.ELU(),
            ),
            *(
                layers.Dropout(0.5),
                layers.SpatialDropout1D(0.5),
                layers.GaussianNoise(0.1),
                layers.Identity(),
            ),
            *(
                layers.BatchNormalization(),
                layers.LayerNormalization(),
                layers.UnitNormalization(),
                layers.Normalization(),
            ),
            *(layers.Conv1D(4, 1), layers.Reshape((5, 4)), layers.Rescaling(2.0), layers.MaxPooling1D(1)),
            layers.EinsumDense("abc,cd->abd", (5, 4)),
            layers.GRU(3, return_sequences=True),
            layers.Bidirectional(layers.GRU(3, return_sequences=True)),
            layers.TimeDistributed(layers.Dense(2)),
            keras.Sequential([keras.Input((5, 4)), layers.Dense(3)]),
        ]
        return [layers.GlobalAveragePooling1D(name=f"after_{layer.name}")(layer(x)) for layer in between]

    check(version, build, TOKENS[[0, 1, 2, 4]])


@both
def test_masking(version):
    def build(keras, x):
        masked = [keras.layers.Masking(value)(x) for value in (0.0, -1.0)]
        return [*masked, *map(keras.layers.LSTM(2), masked)]

    x = floats(3, 4, 2)
    x[0, 1], x[1, 2:], x[2, 0, 0] = 0, -1, 0
    check(version, build, x)


@both
def test_merged_masks(version):
    def build(keras, a, b):
        layers, outputs = keras.layers, []
        x, y, plain = embedded(keras, a), embedded(keras, b), layers.Embedding(6, 4)(b)
        for name in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"):
            for pair in ([x, y], [x, plain], [plain, x]):
                merged = getattr(layers, name)()(pair)
                outputs += [merged, layers.SimpleRNN(2)(merged)]
        return *outputs, layers.SimpleRNN(2)(layers.Concatenate(axis=1)([x, y]))

    check(version, build, TOKENS, OTHER_TOKENS)


@both
def test_masked_softmax(version):
    mask = bools(3, 4)
    mask[0] = False
    check(version, lambda keras, x, mask: keras.layers.Softmax()(x, mask=mask), floats(3, 4), mask)


@pytest.mark.parametrize(("version", "suffix"), [(2, "h5"), (2, "keras"), (3, "h5"), (3, "keras")])
def test_multi_head_attention(version, suffix):
    settings = [{}, {"value_dim": 5, "use_bias": False}, {"output_shape": (2, 3)}, {"dropout": 0.1}]
    settings += [{"use_gate": True}, {"sliding_window": 2}] * (version == 3)

    def build(keras, query, value, key, mask):
        outputs = []
        for one in settings:
            first, second = (keras.layers.MultiHeadAttention(2, 3, **one) for _ in range(2))
            outputs += [
                first(query, value, key, attention_mask=mask),
                second(query=query, value=value, key=key, use_causal_mask=True, return_attention_scores=True),
            ]
        return outputs

    mask = bools(2, 3, 5)
    mask[0, 1] = False
    check(version, build, floats(2, 3, 4), floats(2, 5, 6), floats(2, 5, 2), mask, free=(0, 1), suffix=suffix)


@both
def test_attention_over_several_axes(version):
    def build(keras, x):
        made = [keras.layers.MultiHeadAttention(2, 3, attention_axes=axes) for axes in (None, 1, 2, (1, 2))]
        return [layer(x, x, return_attention_scores=True) for layer in made]

    check(version, build, floats(2, 3, 4, 5))


@both
def test_masks_through_a_transformer(version):
    def build(keras, tokens, others):
        layers, x, memory = keras.layers, embedded(keras, tokens), embedded(keras, others)
        outputs = []
        for dropout in (0.0, 0.1):
            attended = layers.MultiHeadAttention(2, 3, dropout=dropout)(x, x, use_causal_mask=True)
            x = layers.LayerNormalization()(layers.Add()([x, attended]))
            outputs += [x, layers.GRU(2)(x), layers.GRU(2)(attended)]
        return *outputs, layers.MultiHeadAttention(2, 3, dropout=0.1)(embedded(keras, tokens), memory)

    check(version, build, TOKENS, OTHER_TOKENS)


def test_grouped_query_attention():
    settings = grid(num_key_value_heads=[1, 2, 4], dropout=[0.0, 0.1]) + [
        {"num_key_value_heads": 2, "use_gate": True, "use_bias": False, "sliding_window": 2}
    ]

    def build(keras, tokens, value):
        x, outputs = embedded(keras, tokens), []
        for one in settings:
            first, second = (keras.layers.GroupQueryAttention(3, 4, **one) for _ in range(2))
            outputs += [
                first(x, value),
                second(value, value, use_causal_mask=True, return_attention_scores=True),
            ]
        return outputs

    check(3, build, TOKENS, floats(5, 3, 4))


@both
def test_attention_without_heads(version):
    def build(keras, tokens, others, key):
        layers, query, value = keras.layers, embedded(keras, tokens), embedded(keras, others)
        kinds = [
            (layers.Attention, one) for one in grid(use_scale=[False, True], score_mode=["dot", "concat"])
        ]
        kinds += [(layers.AdditiveAttention, one) for one in grid(use_scale=[False, True])]
        causal = {"use_causal_mask": True, "return_attention_scores": True}
        return [
            [kind(**one)([query, value]), kind(**one)([key, value, key], **causal)] for kind, one in kinds
        ]

    check(version, build, TOKENS, OTHER_TOKENS, floats(5, 5, 4))


def test_a_value_mask_is_refused_where_keras_misapplied_it():
    def attend(x, mask):
        return attention([x, x], release=Release((3, 8, 0)), mask=[None, mask])

    with pytest.raises(UnsupportedError, match="misapply the value mask"):
        trace(attend, floats(2, 3, 4), bools(2, 3))
