import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.paddle import LEGACY, RAW, F, Sequence, check, paddle, raw, weight


def on_sequences(build, *widths, dialects=RAW):
    first, *others = ([Sequence(floats(length, width)) for width in widths] for length in (5, 1))
    for dialect in [dialects] if isinstance(dialects, str) else dialects:
        notices = "one at a time" if dialect == LEGACY else None
        check(build, *first, also=others, dialects=dialect, warns=notices, skip=["empty"])


@pytest.mark.parametrize("is_reverse", [False, True])
def test_gru(is_reverse):
    def build(x):
        outputs, inputs = (
            "Hidden BatchGate BatchResetHiddenPrev BatchHidden",
            {"Input": x, "Weight": weight(4, 12)},
        )
        full = inputs | {"Bias": weight(1, 12), "H0": weight(1, 4)}
        origin = raw(
            "gru", inputs, outputs, is_test=True, is_reverse=is_reverse, origin_mode=True, activation="relu"
        )
        return [raw("gru", full, outputs, is_test=True, is_reverse=is_reverse)[0], origin[0]]

    on_sequences(build, 12)


@pytest.mark.parametrize("is_reverse", [False, True])
def test_lstm(is_reverse):
    def build(x):
        outputs, inputs = "Hidden Cell BatchGate BatchCellPreAct", {"Input": x, "Weight": weight(3, 12)}
        full = inputs | {"Bias": weight(1, 21), "H0": weight(1, 3), "C0": weight(1, 3)}
        plain = raw(
            "lstm",
            inputs | {"Bias": weight(1, 12)},
            outputs,
            is_reverse=is_reverse,
            use_peepholes=False,
            candidate_activation="relu",
        )
        return [*raw("lstm", full, outputs, is_reverse=is_reverse)[:2], *plain[:2]]

    on_sequences(build, 12)


def test_pooling():
    kinds = ["FIRST", "LAST", "MAX", "AVERAGE", "SUM", "SQRT"]
    on_sequences(
        lambda x: [raw("sequence_pool", {"X": x}, "Out MaxIndex:int32", pooltype=kind)[0] for kind in kinds],
        3,
    )


def test_convolution_and_softmax():
    def build(x, column):
        windows = [
            raw("sequence_conv", {"X": x, "Filter": weight(9, 2)}, contextLength=3, contextStart=start)
            for start in (-1, 0, -3)
        ]
        return [*windows, raw("sequence_softmax", {"X": column})]

    on_sequences(build, 3, 1)


def test_rearranging():
    def build(x):
        pooled = paddle.static.nn.sequence_pool(x, "sum")
        padded, length = paddle.static.nn.sequence_pad(x, paddle.full([1], 2.5), 7)
        moved = [
            raw("sequence_reverse", {"X": x}, "Y"),
            raw("sequence_concat", {"X": [x, x]}),
            raw("sequence_reshape", {"X": x}, new_dim=2),
        ]
        return [
            *moved,
            raw("sequence_expand", {"X": pooled, "Y": x}),
            raw("sequence_expand_as", {"X": pooled, "Y": x}),
            padded,
            length,
            paddle.static.nn.sequence_unpad(padded, length),
        ]

    on_sequences(build, 4, dialects=LEGACY)


def test_an_image_as_a_sequence():
    check(
        lambda x: raw("im2sequence", {"X": x}, kernels=[3, 2], strides=[1, 2], paddings=[1, 0, 0, 1]),
        floats(1, 2, 4, 7),
        dialects=LEGACY,
        skip=["empty"],
    )


def test_crf_of_one_sequence():
    on_sequences(
        lambda x: raw("crf_decoding", {"Emission": x, "Transition": weight(6, 4) * 5}, "ViterbiPath:int64"), 4
    )


def test_decoding_a_padded_batch():
    def build(x, lengths, label):
        inputs = {"Emission": x, "Transition": weight(6, 4) * 5, "Length": lengths}
        return [
            raw("crf_decoding", given, "ViterbiPath:int64") for given in (inputs, inputs | {"Label": label})
        ]

    check(build, floats(3, 6, 4), np.array([6, 1, 4]), ints(3, 6, high=4), dialects=LEGACY)


def test_viterbi_and_beams():
    def build(x, lengths, ids, parents):
        paths = [paddle.text.viterbi_decode(x, weight(4, 4) * 5, lengths, tags) for tags in (True, False)]
        return [*paths, F.gather_tree(ids, parents)]

    check(build, floats(3, 6, 4), np.array([5, 1, 4]), ints(4, 2, 3), ints(4, 2, 3, high=3), skip=["empty"])


@pytest.mark.parametrize("origin_mode", [False, True])
def test_gru_unit(origin_mode):
    def build(x, hidden):
        inputs = {"Input": x, "HiddenPrev": hidden, "Weight": weight(4, 12), "Bias": weight(1, 12)}
        return raw("gru_unit", inputs, "Gate ResetHiddenPrev Hidden", origin_mode=origin_mode)

    check(build, floats(2, 12), floats(2, 4), dialects=LEGACY)


def test_text_operators():
    def build(x):
        one = paddle.ones([1, 1], "int64")
        return [
            raw("sequence_slice", {"X": x, "Offset": one - 1, "Length": one}),
            raw("row_conv", {"X": x, "Filter": weight(3, 4)}),
            raw("add_position_encoding", {"X": x}, alpha=0.5, beta=2.0),
            raw("lod_reset", {"X": x * 2, "Y": x}),
        ]

    on_sequences(build, 4, dialects=LEGACY)


def test_operators_on_tokens():
    def build(x):
        return [
            raw("sequence_erase", {"X": x}, tokens=[0, 3]),
            raw("sequence_enumerate", {"X": x}, win_size=3, pad_value=7),
            raw("ctc_align", {"Input": x}, "Output", blank=2),
            raw("ctc_align", {"Input": x}, "Output", merge_repeated=False),
        ]

    first, blank = ([Sequence(np.int32(tokens)[:, None])] for tokens in ([1, 1, 0, 2, 2, 3, 1], [2]))
    check(build, *first, also=[blank], dialects=LEGACY, warns="one at a time", skip=["empty"])


def test_operators_on_padded_sequences():
    def build(x, tokens, lengths):
        inputs = {"Input": tokens, "InputLength": lengths}
        return [
            raw("row_conv", {"X": x, "Filter": weight(2, 4)}),
            raw("add_position_encoding", {"X": x}, alpha=1.0, beta=1.0),
            raw("ctc_align", inputs, "Output OutputLength", padding_value=9),
        ]

    tokens = np.int32([[1, 1, 0, 1, 2], [0, 3, 3, 2, 2]])
    check(build, floats(2, 3, 4), tokens, np.int32([[5], [3]]), dialects=RAW)


def test_a_new_lod_of_one_sequence():
    check(lambda x: raw("lod_reset", {"X": x}, target_lod=[0, 3]), floats(3, 2), dialects=LEGACY)


@pytest.mark.parametrize("is_reverse", [False, True])
def test_fused_recurrent_layers(is_reverse):
    def build(x):
        def operands(gates, biases):
            return {
                "X": x,
                "WeightX": weight(5, 3 * gates),
                "WeightH": weight(3, 3 * gates),
                "Bias": weight(1, 3 * biases),
            }

        of_gru = "Hidden XX ReorderedH0 BatchedInput BatchedOut"
        of_lstm = "Hidden Cell XX BatchedInput BatchedHidden BatchedCell ReorderedH0 ReorderedC0 CheckedCell"
        states = {"H0": weight(1, 3), "C0": weight(1, 3)}
        others = {"gate_activation": "tanh", "cell_activation": "relu", "candidate_activation": "sigmoid"}
        return [
            raw("fusion_gru", operands(3, 3) | {"H0": states["H0"]}, of_gru, is_reverse=is_reverse)[0],
            raw("fusion_gru", operands(3, 3), of_gru, activation="relu", is_reverse=is_reverse)[0],
            *raw("fusion_lstm", operands(4, 7) | states, of_lstm, is_reverse=is_reverse)[:2],
            *raw("fusion_lstm", operands(4, 4), of_lstm, use_peepholes=False, **others)[:2],
        ]

    on_sequences(build, 5, dialects=LEGACY)


def test_fused_convolution_and_pools():
    def build(x):
        operands = {"X": x, "Filter": weight(9, 2), "Bias": weight(1, 2)}
        return [
            raw("fusion_seqconv_eltadd_relu", operands, "Out ColMat", contextLength=3, contextStart=-1)[0],
            *(
                raw("fusion_seqpool_concat", {"X": [x, x]}, pooltype=kind)
                for kind in ("SUM", "AVERAGE", "SQRT")
            ),
        ]

    on_sequences(build, 3, dialects=LEGACY)
