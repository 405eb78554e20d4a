import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats, ints
from tests.kit.paddle import BOTH, LEGACY, PIR, TRANSLATED, check, is_pir, nn, paddle
from tests.kit.remote import module

cond, while_loop = paddle.static.nn.cond, paddle.static.nn.while_loop
programs = module("tests.paddle.programs")
SIGNS = [[floats(2, 3, low=6, high=9)], [floats(4, 3, low=0)], [floats(2, 3, high=0)]]
COUNTS = [[floats(2, 4), np.array([3])], [floats(3, 4), np.array([1])]]


@pytest.mark.parametrize("dialect", [*BOTH, TRANSLATED])
def test_nested_branches(dialect):
    def build(x):
        def positive():
            return cond(x.max() > 5, lambda: [x * 2, x.sum(0)], lambda: [x - 1, x.mean(0)])

        return cond(x.mean() > 0, positive, lambda: [x[:1].exp(), x[0]])

    result = check(build, *SIGNS[0], also=SIGNS[1:], dialects=dialect, skip=["empty"])
    assert dialect == TRANSLATED or op_counts(result.model)["If"] == 2


@pytest.mark.parametrize("dialect", [*BOTH, TRANSLATED])
def test_loop_with_weights_and_a_branch(dialect):
    def build(x, n):
        step = nn.Linear(4, 4)

        def body(i, h):
            return [i + 1, cond(h.sum() > 0, lambda: step(h).tanh(), lambda: h + x)]

        return while_loop(lambda i, h: i < n, body, [paddle.zeros([1], "int64"), x * 0.5])

    check(build, *COUNTS[0], also=[[floats(3, 4), np.array([0])]], dialects=dialect)


@pytest.mark.parametrize("dialect", [*BOTH, TRANSLATED])
def test_tensor_arrays(dialect):
    def build(x, n):
        tensor, zero = paddle.tensor, paddle.zeros([1], "int64")

        def body(i, array):
            tensor.array_write(tensor.array_read(array, i) * 2, i + 1, array)
            return [i + 1, array]

        _, array = while_loop(lambda i, _: i < n, body, [zero + 0, tensor.array_write(x, zero)])
        tensor.array_write(x.exp(), zero, array)
        array = paddle.assign(array)
        joined = [tensor.manipulation.tensor_array_to_tensor(array, 1, stack) for stack in (False, True)]
        joined = joined if is_pir() else [whole for whole, _ in joined]
        return [tensor.array_length(array), tensor.array_read(array, n), *joined]

    check(build, *COUNTS[0], also=COUNTS[1:], dialects=dialect)


def test_python_lists():
    check(lambda: programs.lists, *COUNTS[0], also=COUNTS[1:], traced=True)


def test_python_control_flow():
    others = [
        *COUNTS[1:],
        [floats(2, 4, low=1), np.array([9])],
        [floats(2, 4, low=40, high=50), np.array([3])],
    ]
    check(lambda: programs.control_flow, *COUNTS[0], also=others, traced=True)


def test_print_passes_its_operand_on():
    check(lambda x: paddle.static.Print(x, message="seen") * 2, floats(3))


def test_a_loop_over_the_images_of_a_batch():
    def inputs(*counts):
        return [floats(sum(counts), 4), floats(sum(counts), 3), np.array(counts, "int32")]

    check(lambda: programs.detection_head, *inputs(4, 0, 3), also=[inputs(5)], traced=True, dialects=LEGACY)
    # Paddle 3 joins an array only if its items have one shape.
    check(
        lambda: programs.detection_head,
        *inputs(0, 0),
        also=[inputs(5)],
        traced=True,
        dialects=PIR,
        skip=["empty"],
    )


def test_generating_tokens():
    check(lambda: programs.Generator(), ints(2, 3, high=7), also=[[ints(1, 1, high=7)]], traced=True)


def test_python_indexing():
    rows = np.array([2, 0])
    check(
        lambda: programs.indexing,
        floats(3, 4),
        rows,
        also=[[floats(5, 4), rows]],
        traced=True,
        skip=["empty"],
    )


def test_proposals_for_one_image_at_a_time():
    images = floats(2, 4, 1, 1, low=0, high=0.2)
    check(lambda: programs.proposals, images, also=[[images[:1]]], traced=True, dialects=PIR, edges=False)
