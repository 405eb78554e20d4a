"""Named axes against numpy."""

import operator

import numpy as np
import pytest

import onnxport
from onnxport import UsageError
from onnxport import axes as ax
from tests.kit.compare import assert_same, run
from tests.kit.data import floats
from tests.script.kit import assert_all_same
from tests.script.test_load import DIGITS

H, W, C, N = (
    ax.make_axis(5, name="H"),
    ax.make_axis(4, name="W"),
    ax.make_axis(3, "C"),
    ax.make_axis(name="N"),
)
A, B = floats(4, 5, low=0.5), floats(3, 5, 2, low=0.5)
a, b = ax.placeholder(ax.make_axes([W, H])), ax.placeholder([C, H, N])


def check(results, expected):
    computation = ax.executor(results, a, b)
    assert_all_same(computation(A, B), expected)
    assert_all_same(run(computation.to_model_proto(), A, B), expected)


def test_clipping_and_its_derivative():
    x = ax.placeholder(ax.make_axes([W, H]))
    y, array = ax.minimum(ax.maximum(x, -10), 10), floats(4, 5, low=-20, high=20)
    assert_same(ax.executor(y, x)(array), array.clip(-10, 10))
    assert_same(ax.executor(ax.deriv(ax.sum(y * y), x), x)(array), 2 * array * (abs(array) < 10))


BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "maximum": ax.maximum,
    "minimum": ax.minimum,
}


@pytest.mark.parametrize("name", BINARY)
def test_broadcasting_is_by_the_union_of_names(name):
    function, symbol, numpy = getattr(ax, name), BINARY[name], getattr(np, name)
    assert function(a, b).axes == symbol(-a, b).axes == (W, H, C, N)
    both = numpy(A[:, :, None, None], B.swapaxes(0, 1))
    check(
        [function(a, b), symbol(a, b), symbol(2, a), function(a, A[0, 0])],
        [both, both, numpy(2, A), numpy(A, A[0, 0])],
    )


def test_unary_maths():
    names = "absolute ceil cos exp floor log negative reciprocal sign sin sqrt square tan tanh".split()
    check([getattr(ax, name)(a) for name in names], [getattr(np, name)(A) for name in names])


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "max", "min", "variance"])
def test_reductions(name):
    reduce, numpy = getattr(ax, name), getattr(np, name.replace("variance", "var"))
    results = [reduce(b), reduce(b, reduction_axes=[N, C]), reduce(b, out_axes=[N, C]), reduce(b, ())]
    check(results, [numpy(B), numpy(B, (0, 2)), numpy(B, 1).T, numpy(B, ())])


def test_dot_is_over_the_shared_axes():
    assert ax.dot(a, b).axes == (W, C, N)
    reordered, outer = ax.axes_with_order(b, [N, C, H]), ax.dot(a[:, 0], b[:, 0])
    check(
        [ax.dot(a, b), ax.dot(b, reordered), outer],
        [np.einsum("wh,chn->wcn", A, B), (B * B).sum(), np.multiply.outer(A[:, 0], B[:, 0])],
    )


def test_layout():
    other = ax.make_axis(4, "V")
    joined = ax.concat_along_axis([a, ax.axes_with_order(a, [H, W])[{H: slice(1, 3)}]], H)
    assert joined.axes.lengths == (4, 7)
    check(
        [
            joined,
            a * ax.rename_axes(a, {W: other}),
            ax.slice_along_axis(b, C, -1),
            b[:, :, 1:] - b[:, :, :-1],
        ],
        [np.hstack([A, A[:, 1:3]]), A[:, :, None] * A.T, B[-1], np.diff(B)],
    )
    check(
        [ax.stack([a, -a, a], C), ax.broadcast(a[0], b), ax.one_hot(ax.argmax(a, H), H), ax.argmin(a, W)],
        [
            np.stack([A, -A, A]),
            np.broadcast_to(A[0, :, None], B.shape),
            np.float32(A.max(1)[:, None] == A),
            A.argmin(0),
        ],
    )


def test_activations():
    x, array = a * 20 - 30, A * 20 - 30
    leaky = np.where(array < 0, array / 4, array)
    check(
        [
            f(x)
            for f in (
                ax.Rectlin(),
                ax.Rectlin(0.25),
                ax.Rectlinclip(0.25, 6),
                ax.Explin(2),
                ax.Tanh(),
                ax.Logistic(),
            )
        ],
        [
            array.clip(0),
            leaky,
            leaky.clip(max=6),
            np.where(array < 0, 2 * np.expm1(array), array),
            np.tanh(array),
            1 / (1 + np.exp(-array)),
        ],
    )
    check(
        [ax.Softmax()(b), ax.softmax(a, H)],
        [np.exp(B) / np.exp(B).sum((0, 1)), np.exp(A) / np.exp(A).sum(1, keepdims=True)],
    )


def test_cross_entropy_is_finite_where_probabilities_round_to_zero():
    logits, target = ax.placeholder([N, C]), ax.constant([0.0, 1, 0], [C])
    multi = ax.cross_entropy_multi(ax.softmax(logits), target)
    binary = ax.cross_entropy_binary(ax.sigmoid(logits), target)
    plain = ax.cross_entropy_multi(ax.constant([0, 0.5, 0.5], [C]), target)
    got = ax.executor([multi, ax.deriv(multi, logits), binary, plain], logits)([[500, -500, 0]])
    assert_all_same(got, [np.float32(x) for x in ([1000], [[1, -1, 0]], [1000 + np.log(2)], np.log(2))])


def test_a_clash_names_the_axis():
    with pytest.raises(UsageError, match="axis H has length 5 in one place and 2 in another"):
        a + a[:, :2]
    with pytest.raises(UsageError, match="axis N is not among"):
        ax.sum(a, N)
    with pytest.raises(UsageError, match="axis W appears twice"):
        ax.rename_axes(a, {H: ax.make_axis(5, "W")})
    with pytest.raises(UsageError, match="has no axes"):
        a + A
    row = ax.placeholder([N])
    with pytest.raises(UsageError, match=r"axis N has length 2, but the array for .* has 1"):
        ax.executor(b + row, b, row)(B, [1])
    with pytest.raises(UsageError, match="length of axis N"):
        ax.executor(row + row[1:], row)([1, 2])
    with pytest.raises(UsageError, match="length of axis N"):
        ax.executor(row + ax.constant([1.0, 2], [ax.make_axis(2, "N")]), row)([1])
    with pytest.raises(UsageError, match="not among the arguments"):
        ax.executor(a + b, a)


def test_a_loaded_model_takes_named_tensors():
    model, images = onnxport.load(DIGITS), floats(3, 16, 16, 1, low=0, high=1)
    x = ax.placeholder([N, *map(ax.make_axis, (16, 16, 1))])
    scores = model(x)
    assert (scores.axes[0], scores.axes.lengths) == (N, (None, 10))
    want = [model(images), onnxport.grad(lambda x: model(x)[:, 3])(images)]
    assert_all_same(ax.executor([scores, ax.deriv(scores[:, 3], x)], x)(images), want)
