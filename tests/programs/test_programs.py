"""Seeded programs of many operators, run by each real framework and then through the whole pipeline.

To try many more, name a range of seeds:

    PROGRAM_SEEDS=0:1000 pytest tests/programs -k int8

A program that its framework cannot build or run is then skipped. A failure prints the program.
"""

import os
from contextlib import contextmanager

import numpy as np
import onnxruntime
import pytest

import onnxport
from onnxport.base.errors import add_note
from tests.kit import keras as keras_kit
from tests.kit import paddle as paddle_kit
from tests.kit import tflite as tflite_kit
from tests.kit.compare import assert_same, feeds, session
from tests.kit.remote import FrameworkError
from tests.kit.tensorflow import TENSORFLOW, tf, v1
from tests.kit.tensorflow import session as tensorflow_session
from tests.programs.drawing import draw
from tests.programs.onnx_speaker import as_onnx
from tests.programs.speakers import CHANNELS_FIRST, Keras, Paddle, TensorFlow

CHOSEN = os.environ.get("PROGRAM_SEEDS")
OPSETS = [None, 13, None, 21, 11]
TOLERANCE = 1e-4  # of an output's largest value


def seeds(count):
    return pytest.mark.parametrize("seed", range(*map(int, CHOSEN.split(":"))) if CHOSEN else range(count))


@contextmanager
def drawn(seed, without=()):
    program = draw(seed, without)
    try:
        yield program
    except Exception as error:
        if CHOSEN and isinstance(error, FrameworkError):
            pytest.skip(str(error)[-200:])
        add_note(error, str(program))
        raise


def check(source, arrays, answers, opset, slacks=None, **options):
    """`answers` has a list of outputs for each input, and `slacks` what each output may be off by."""
    runtime = session(onnxport.convert(source, opset=opset, **options).model)
    for x, outputs in zip(arrays, answers, strict=True):
        for index, (got, want) in enumerate(
            zip(runtime.run(None, feeds(runtime, [x])), outputs, strict=True)
        ):
            slack = TOLERANCE * max(abs(want).max(), 1) + (slacks[index] if slacks else 0)
            assert_same(got, want, 0, slack, f"output {index} for an input of {x.shape}")


def opset_for(seed):
    return OPSETS[seed % len(OPSETS)]


def channels_first(program):
    return [np.ascontiguousarray(x.transpose(CHANNELS_FIRST)) for x in program.inputs]


@seeds(200)
def test_onnx(seed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    with drawn(seed) as program:
        source, inputs = as_onnx(program).SerializeToString(), channels_first(program)
        plain = onnxruntime.InferenceSession(source, options)
        check(source, inputs, [plain.run(None, {"x": x}) for x in inputs], opset_for(seed))


def _graph(program):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder("float32", program.input_dims, "x")
        results = program.spoken_by(TensorFlow(), x)
        return graph, x, [tf.identity(y, f"y{index}") for index, y in enumerate(results)]


def _in_tensorflow(program):
    graph, x, outputs = _graph(program)
    with tensorflow_session(graph) as running:
        answers = [running.run(outputs, {x: value}) for value in program.inputs]
    return graph.as_graph_def().SerializeToString(), answers


@seeds(60)
def test_tensorflow(seed):
    with drawn(seed) as program:
        source, answers = TENSORFLOW.call(_in_tensorflow, program)
        outputs = [f"y{index}" for index in range(len(program.outputs))]
        check(source, program.inputs, answers, opset_for(seed), inputs=["x"], outputs=outputs)


def _as_tflite(program, quantized):
    graph, x, outputs = _graph(program)
    with graph.as_default(), tensorflow_session(graph) as running:
        converter = v1.lite.TFLiteConverter.from_session(running, [x], outputs)
        if quantized:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: ([value] for value in program.inputs)
        return converter.convert()


def in_litert(model, program, kernels):
    runs = [[x] for x in program.inputs]
    return [outputs for _, outputs in tflite_kit.record(model, runs, kernels)]


@seeds(24)
def test_tflite_float(seed):
    with drawn(seed) as program:
        model = TENSORFLOW.call(_as_tflite, program, False)
        check(model, program.inputs, in_litert(model, program, tflite_kit.REFERENCE), opset_for(seed))


@seeds(24)
def test_tflite_int8(seed):
    """No two kernels round alike, so an output may be as far from LiteRT's as that is from the truth."""
    with drawn(seed, without=["select"]) as program:
        model = TENSORFLOW.call(_as_tflite, program, True)
        try:
            answers = in_litert(model, program, tflite_kit.REFERENCE)
        except FrameworkError:
            pytest.skip("LiteRT's reference kernels end the process on this model")
        truths = TENSORFLOW.call(_in_tensorflow, program)[1]
        slacks = []
        for rounded, true in zip(_by_output(answers), _by_output(truths), strict=True):
            step = np.ptp(np.append(true, 0)) / 255
            slacks.append(2 * abs(rounded - true).max() + 2 * step)
        check(model, program.inputs, answers, None, slacks)


def _by_output(answers):
    return [np.concatenate([y.ravel() for y in runs]) for runs in zip(*answers, strict=True)]


@seeds(24)
def test_keras(seed, tmp_path):
    with drawn(seed) as program:
        path, (first, *others) = tmp_path / "model.keras", program.inputs
        free = [axis for axis, size in enumerate(program.input_dims) if size is None]

        def build(keras, x):
            return program.spoken_by(Keras(keras), x)

        runs = keras_kit.save(3, path, build, first, more=[[x] for x in others], free=free)
        check(path, program.inputs, [outputs for _, outputs in runs], opset_for(seed))


@seeds(24)
@pytest.mark.parametrize("dialect", paddle_kit.BOTH)
def test_paddle(dialect, seed, tmp_path):
    with drawn(seed) as program:
        inputs = channels_first(program)
        model, answers = paddle_kit.save(
            lambda x: program.spoken_by(Paddle(), x), [[x] for x in inputs], tmp_path, dialect
        )
        check(model, inputs, answers, opset_for(seed))
