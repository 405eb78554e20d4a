"""Recurrent layers become ONNX's own wherever that is exact, and stay loops elsewhere."""

import numpy as np
import pytest

from tests.kit.compare import assert_converts, op_counts
from tests.kit.data import floats
from tests.kit.remote import module
from tests.kit.tensorflow import TENSORFLOW, Call, check, export, fixed, raw, tf

RUNS = [{"x": floats(batch, 5, 3)} for batch in (2, 1)]


def weights(*shape, seed=0):
    return floats(*shape, low=-1, high=1, seed=seed).tolist()


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_keras_layers(tmp_path, library):
    keras = module(library)

    def make():
        layers, random_bias = keras.layers, {"bias_initializer": "random_normal"}
        model = keras.Sequential(
            [
                keras.Input((5, 3)),
                layers.Bidirectional(layers.LSTM(4, return_sequences=True, **random_bias)),
                layers.GRU(3, return_sequences=True, **random_bias),
                layers.GRU(4, return_sequences=True, reset_after=False, go_backwards=True, **random_bias),
                layers.SimpleRNN(2, return_sequences=True, **random_bias),
                layers.LSTM(2, activation="relu", use_bias=False),
            ]
        )
        root = tf.Module()
        root.weights = [getattr(weight, "_value", weight) for weight in model.variables]
        return root, lambda x: {"y": model(x)}

    counts = op_counts(assert_converts(tmp_path, export(make, tmp_path, *RUNS)).model)
    assert [counts[op] for op in ("LSTM", "GRU", "RNN", "Loop")] == [3, 2, 1, 0]


def test_a_mask_with_holes_stays_a_loop(tmp_path):
    keras = module("tf_keras")

    def make():
        layer = keras.layers.LSTM(4, return_sequences=True)
        layer.build((None, 5, 3))
        return layer, lambda x: {"y": layer(x, mask=x[..., 0] > -1)}

    assert op_counts(assert_converts(tmp_path, export(make, tmp_path, *RUNS)).model)["Loop"] == 1


@pytest.mark.parametrize(
    ("cell", "native"), [("BasicLSTMCell", "LSTM"), ("GRUCell", "GRU"), ("BasicRNNCell", "RNN")]
)
@pytest.mark.parametrize("has_lengths", [False, True])
def test_dynamic_rnn(tmp_path, cell, native, has_lengths):
    def save(prefix):
        from tf_keras.src.layers.rnn import legacy_cells

        v1 = tf.compat.v1
        v1.disable_control_flow_v2()
        with tf.Graph().as_default(), v1.Session() as running:
            x, lengths = (
                v1.placeholder("float32", [None, None, 3], "x"),
                v1.placeholder("int32", [None], "lengths"),
            )
            results = v1.nn.dynamic_rnn(
                getattr(legacy_cells, cell)(4), x, lengths if has_lengths else None, dtype="float32"
            )
            outputs = [tf.identity(y, f"y{k}") for k, y in enumerate(tf.nest.flatten(results))]
            running.run(v1.global_variables_initializer())
            v1.train.Saver().save(running, prefix)
            answers = running.run(outputs, dict(zip([x, lengths], inputs, strict=True)))
        v1.enable_control_flow_v2()
        return answers

    inputs = [floats(3, 5, 3), np.int32([4, 0, 2])]
    answers = TENSORFLOW.call(save, str(tmp_path / "model"))
    outputs = [f"y{k}" for k in range(len(answers))]
    counts = op_counts(
        assert_converts(tmp_path, [(inputs, answers)], inputs=["x", "lengths"], outputs=outputs).model
    )
    assert (counts[native], counts["Loop"]) == (1, 0)


BLOCK = {
    "w": weights(7, 16),
    "b": weights(16),
    **{name: weights(4, seed=name) for name in ("wci", "wcf", "wco")},
}
STATES = {"cs_prev": floats(2, 4), "h_prev": floats(2, 4, seed=1)}
CALLS = [
    Call("LSTMBlockCell", x=floats(2, 3), **STATES, **BLOCK, cell_clip=0.8, use_peephole=True),
    *(
        Call(op, seq_len_max=np.int64(5), x=floats(5, 2, 3), **STATES, **BLOCK)
        for op in ("BlockLSTM", "BlockLSTMV2")
    ),
    Call(
        "GRUBlockCell",
        x=floats(2, 3),
        h_prev=floats(2, 4),
        w_ru=weights(7, 8),
        w_c=weights(7, 4),
        b_ru=weights(8),
        b_c=weights(4),
    ),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


def test_block_cells_over_a_sequence():
    def build(x):
        c, h = map(tf.constant, STATES.values())

        def step(state, row):
            results = raw.LSTMBlockCell(x=row, cs_prev=state[0], h_prev=state[1], **BLOCK, cell_clip=-1)
            return results.cs, results.h

        whole = raw.BlockLSTM(
            seq_len_max=4, x=x, cs_prev=c, h_prev=h, **BLOCK, cell_clip=-1, use_peephole=True
        )
        return tf.scan(step, x, (c, h))[1], whole.h

    counts = op_counts(check(build, fixed(floats(5, 2, 3))).model)
    assert (counts["LSTM"], counts["Loop"]) == (2, 0)


@pytest.mark.parametrize(
    ("kind", "lengths", "op"),
    [("lstm", None, "CudnnRNN"), ("lstm", [3, 5], "CudnnRNNV3"), ("gru", None, "CudnnRNNV2")],
)
def test_cudnn_agrees_with_its_twin_for_the_cpu(kind, lengths, op):
    """CudnnRNN runs only on a GPU, but Keras holds it equal to a loop, which runs here."""

    def record(x):
        layers = __import__(f"tf_keras.src.layers.rnn.{kind}", fromlist=["_"])
        width = 16 if kind == "lstm" else 12
        with tf.Graph().as_default() as graph:
            placeholder = tf.compat.v1.placeholder("float32", x.shape, "x")
            states = [floats(2, 4, seed=seed) for seed in range(2 if kind == "lstm" else 1)]
            parameters = [
                weights(3, width),
                weights(4, width),
                weights(*([] if kind == "lstm" else [2]), width),
            ]
            options = {
                "mask": None,
                "time_major": lengths is None,
                "go_backwards": False,
                "return_sequences": True,
            }
            options["sequence_lengths"] = None if lengths is None else tf.constant(lengths)
            operands = [placeholder, *map(tf.constant, states + parameters)]
            on_gpu = getattr(layers, f"gpu_{kind}")(*operands, **options)[1:-1]
            options["mask"] = None if lengths is None else tf.sequence_mask(lengths)
            on_cpu = getattr(layers, f"standard_{kind}")(*operands, **options, zero_output_for_mask=True)[
                1:-1
            ]
            answers = tf.compat.v1.Session(graph=graph, config=pruning()).run(on_cpu, {placeholder: x})
        definition = graph.as_graph_def()
        (node,) = (node for node in definition.node if node.op == "CudnnRNNV3")
        if op != node.op:  # the earlier versions lack just the lengths and the layout
            node.op = op
            del node.input[4], node.attr["time_major"], node.attr["num_proj"]
        return definition.SerializeToString(), [y.name for y in on_gpu], answers

    def pruning():
        return tf.compat.v1.ConfigProto(graph_options={"place_pruned_graph": True})

    x = floats(2, 5, 3) if lengths else floats(5, 2, 3)
    graph, outputs, answers = TENSORFLOW.call(record, x)
    counts = op_counts(assert_converts(graph, [([x], answers)], inputs=["x"], outputs=outputs).model)
    assert counts[kind.upper()] == 1
