"""Builds models in real Keras 3 and in tf-keras, runs them there, and compares their conversions."""

import contextlib
import itertools
import re
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.kit.compare import assert_converts
from tests.kit.edges import answered
from tests.kit.edges import variants as variants_of
from tests.kit.remote import Process, module

tf = module("tensorflow")
MODULES = {2: module("tf_keras"), 3: module("keras")}
PROCESSES = {
    # Only oneDNN has kernels for channels first and for dilated transposed convolutions.
    2: Process(TF_CPP_MIN_LOG_LEVEL="3", TF_USE_LEGACY_KERAS="1", TF_ENABLE_ONEDNN_OPTS="1"),
    3: Process(TF_CPP_MIN_LOG_LEVEL="3", KERAS_BACKEND="tensorflow", TF_ENABLE_ONEDNN_OPTS="1"),
}
SUFFIXES = {2: "h5", 3: "keras"}
FORMATS = ["channels_last", "channels_first"]
both = pytest.mark.parametrize("version", [2, 3])
every_file = pytest.mark.parametrize(
    ("version", "suffix"), [(2, "h5"), (2, "keras"), (3, "h5"), (3, "keras")]
)


def grid(**choices):
    """Every combination of the choices, as keywords."""
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def in_keras(version, function, *args):
    """Call `function(keras, *args)` in that version's process."""
    return PROCESSES[version].call(function, MODULES[version], *args)


def randomize(model):
    """Initializers give zeros and ones, which hide a weight that is misplaced."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        dtype = np.dtype(getattr(weight.dtype, "name", weight.dtype)) if hasattr(weight, "assign") else None
        if dtype is not None and dtype.kind == "f" and None not in weight.shape:
            shape = tuple(weight.shape)
            bound = min(1.0, (3 / np.prod(shape[:-1])) ** 0.5) if len(shape) > 1 else 0.5
            values = rng.uniform(-bound, bound, shape)
            weight.assign(
                np.asarray(
                    values + 1 if "variance" in weight.name or "gamma" in weight.name else values, dtype
                )
            )
    for layer in model._flatten_layers():
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()  # it computes with a copy of its weights


def answers(model, runs):
    results = []
    for run in runs:
        arrays = [tf.constant(x) for x in run]
        outputs = model(arrays[0] if len(arrays) == 1 else arrays, training=False)
        results.append([y.numpy() for y in tf.nest.flatten(outputs)])
    return results


def _record(keras, build, runs, shapes, path, variants):
    keras.backend.clear_session()
    dtypes = ["string" if x.dtype == object else x.dtype.name for x in runs[0]]
    inputs = [
        keras.Input(shape[1:], shape[0], name=f"x{k}", dtype=dtype)
        for k, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True))
    ]
    model = build(keras, *inputs)
    if not isinstance(model, keras.Model):  # one that is given whole keeps its weights
        model = keras.Model(inputs[0] if len(inputs) == 1 else inputs, tf.nest.flatten(model))
        randomize(model)
    # Keras would quote a `lambda` in a warning, and one that was sent here has no source.
    with mock.patch("inspect.getsource", return_value=""):
        model.save(path)
    if any(re.match("LSTM|GRU", type(layer).__name__) for layer in model._flatten_layers()):
        variants = [x for x in variants if x.kind != "empty"]  # as in the exemptions
    return answers(model, runs), answered(variants, lambda run: _answer_on_edge(keras, model, run))


def _answer_on_edge(keras, model, run):
    """One layer's refusal must not hide what the others make of an edge."""
    with contextlib.suppress(Exception):
        return answers(model, [run])[0]
    outputs = [None] * len(model.outputs)
    for index, output in enumerate(model.outputs):
        with contextlib.suppress(Exception):
            (outputs[index],) = answers(keras.Model(model.input, output), [run])[0]
    return outputs


def _saved(version, path, build, runs, free, variants=()):
    shapes = [[None if axis in free else size for axis, size in enumerate(x.shape)] for x in runs[0]]
    outputs, answers_on_edges = in_keras(version, _record, build, runs, shapes, str(path), variants)
    return list(zip(runs, outputs, strict=True)), answers_on_edges


def save(version, path, build, *arrays, more=(), free=(0,)):
    """Save the model `build(keras, *inputs)`, whose `free` axes are dynamic. Gives its runs."""
    return _saved(version, path, build, [arrays, *more], free)[0]


def check(version, build, *arrays, more=(), free=(0,), suffix=None, edges=True, skip=(), **options):
    """Compare on `arrays`, on the runs in `more`, and on every kind of edge but those in `skip`."""
    variants = variants_of(arrays, [0 in free] * len(arrays), skip) if edges else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model.{suffix or SUFFIXES[version]}")
        runs, answers_on_edges = _saved(version, path, build, [arrays, *more], free, variants)
        return assert_converts(path, runs, edges=answers_on_edges, **options)


def check_layers(version, layers, *arrays, **options):
    """`layers` has a list of keywords for each class. Several inputs go to each layer as a list."""

    def build(keras, *inputs):
        x = inputs[0] if len(inputs) == 1 else list(inputs)
        return [getattr(keras.layers, name)(**one)(x) for name, many in layers.items() for one in many]

    return check(version, build, *arrays, **options)
