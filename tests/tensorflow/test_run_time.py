"""Axes, permutations and windows that only a run tells."""

import numpy as np
import pytest

from tests.kit.data import floats, rng
from tests.kit.tensorflow import check, fixed, raw, tf

X, IMAGE = floats(2, 4, 6), floats(2, 6, 5, 4)


def test_axes():
    def build(x, axis):
        return [
            *(tf.concat([x, -x], axis), tf.split(x, 2, axis), tf.split(x, [1, -1], axis)),
            *(tf.gather(x, [1, 0, 1], axis=axis), tf.argmax(x, axis), tf.argmin(x, axis)),
            *(tf.reverse(x, [axis]), tf.roll(x, [1, 2], [axis, 1])),
        ]

    check(build, X, np.int32(1), more=[[X, np.int32(axis)] for axis in (0, -1)])


def test_permutations():
    orders = [fixed(order, "int32") for order in ([2, 0, 1], [0, 1, 2], [1, 0, 2])]
    check(tf.transpose, X, orders[0], more=[[X, order] for order in orders[1:]])


@pytest.mark.parametrize(("stride", "padding"), [(1, "SAME"), (2, "SAME"), (2, "VALID")])
def test_kernels_and_windows(stride, padding):
    def build(x, w):
        window = [1, *tf.unstack(tf.shape(w))[:2], 1]
        pooled = raw.MaxPoolV2(input=x, ksize=window, strides=[1, stride, stride, 1], padding=padding)
        return tf.nn.conv2d(x, w, stride, padding), pooled

    more = [[IMAGE, floats(1, 4, 4, 3)]]
    check(build, IMAGE, floats(3, 2, 4, 2), more=more, skip=["nan", "extremes", "mixed"], atol=1e-4)


@pytest.mark.parametrize(("width", "paths", "merge"), [(1, 1, True), (4, 3, False), (20, 2, True)])
def test_beam_search(width, paths, merge):
    def build(logits, lengths):
        return raw.CTCBeamSearchDecoder(
            inputs=logits, sequence_length=lengths, beam_width=width, top_paths=paths, merge_repeated=merge
        )

    runs = [
        [floats(9, 8, classes, seed=classes) * scale, rng(classes).integers(3, 10, 8, "int32")]
        for classes, scale in ((3, 1), (5, 0.3), (12, 2))
    ]
    check(build, *runs[0], more=runs[1:])
