"""The builder remembers much, and none of that may mix up two nodes or two sizes."""

import copy
import itertools
import pickle

import numpy as np
import pytest

from onnxport import InvalidModelError
from onnxport.graph.dims import fresh, product
from onnxport.graph.types import tensor_type
from onnxport.tensor import builder, op, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.rebuild import rebuild

SHAPES = [(3,), (4,), (2, 3), (3, 4), (4, 3), (1, 3, 4), (5, 2, 3), (2, 1, 4, 3)]


def floats(*dims):
    return parameter(tensor_type("float32", dims))


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (op.MatMul, np.matmul),
        (op.Gemm, lambda a, b: np.einsum("...j,jk", a, b)),
        (
            lambda a, b: op.Gemm(a, b, transA=1, transB=1),
            lambda a, b: np.einsum("...ji,kj" if a.ndim > 1 else "j,kj", a, b),
        ),
        (lambda a, b: op.Gather(a, b.astype("int64"), axis=-1), lambda a, b: a.take(b.astype(int), -1)),
    ],
)
def test_inferred_shapes_are_numpys(ours, numpys):
    for a, b in itertools.product(SHAPES, repeat=2):
        try:
            expected = numpys(np.zeros(a), np.zeros(b)).shape
        except ValueError:
            with pytest.raises(InvalidModelError):
                ours(floats(*a), floats(*b))
        else:
            assert ours(floats(*a), floats(*b)).dims == expected


def test_equal_sizes_are_one_object_even_once_copied():
    n, m = fresh("n"), fresh("n")
    assert n != m and product([n, m, 2]) is product([2, m, n])
    assert pickle.loads(pickle.dumps(n)) is copy.deepcopy(n) is n


def test_nodes_that_differ_in_the_sign_of_a_zero_are_not_shared():
    x = floats(2)
    with builder.new_graph():
        assert op.LeakyRelu(x, alpha=0.0) is op.LeakyRelu(x, alpha=0.0) is not op.LeakyRelu(x, alpha=-0.0)


def test_two_draws_stay_two_when_a_graph_is_rebuilt():
    x = floats(2)
    with builder.new_graph():
        y = op.RandomNormalLike(op.Abs(x)) - op.RandomNormalLike(op.Abs(x))
    model = Model(Graph([x], [y]), ["x"], ["y"])
    assert rebuild(model) is model
    changed = rebuild(model, lambda _, inputs: op.Neg(inputs[0]), only={"Abs"})
    assert [node.op for node in changed.graph.nodes] == ["Neg", "RandomNormalLike", "RandomNormalLike", "Sub"]


@pytest.mark.parametrize("rewritten", ["Sin", "Cos"])
def test_a_new_node_is_shared_with_an_equal_one_that_stays(rewritten):
    x = floats(2)
    with builder.new_graph():
        y = op.Sin(x) + op.Cos(x)
    other = op.Cos if rewritten == "Sin" else op.Sin
    merged = rebuild(Model(Graph([x], [y]), ["x"], ["y"]), lambda _, xs: other(xs[0]), only={rewritten})
    assert len(merged.graph.nodes) == 2
