"""Python's control flow on tensors, against the same function on numpy arrays."""

import numpy as np
import pytest

from onnxport import UnsupportedError, op, script
from onnxport.types import FLOAT
from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.script.kit import as_model, assert_agrees, assert_all_same

VECTORS = [(np.float32(x),) for x in ([1, 2, 3], [-4, 1], [0.25, -0.5, 9, 2], [-1], [30, 20])]
TABLE = floats(6, 2)


def branches(x):
    if x.sum() > 10:
        y, scale = x - 10, 1
    elif x.sum() > 0:
        y, scale = x[::-1], 0.1
    else:
        y, scale = -x, 3
    return y * scale


def early_returns(x):
    if x[0] < 0:
        return -x, x[0]
    if x[0] < 10:
        if x[-1] > 2:
            return x * 2, x[1]
        x = x + 1
    x = x * 3
    return x, x[-1]


def while_loop(x):
    turns = 0
    while abs(x).sum() < 40:
        x *= 2
        turns += 1
    return x, turns


def jumps(x):
    total = 0
    for i in range(x.shape[0]):
        if x[i] < 0:
            continue
        if x[i] > 8:
            break
        total += x[i] * (i + 0.5)
    else:
        total -= 100
    return x + total


def return_from_nested_loops(x):
    for i in range(len(x)):
        for j in range(len(x) - 1, i, -1):
            if x[i] + x[j] > 4:
                return x[i : j + 1]
    return -x


def endless_loop(x):
    while True:
        x = x * x + 1
        if x.max() > 50:
            return x


def short_circuits(x):
    i = 0
    while i < len(x) and not x[i] > 2:
        i += 1
    found = i < len(x) and x[i] < 10
    return x * (2 if found or -1 <= x[0] < 0 else -1) + i


def rows(x):
    pair = (x[0], 0)
    for value in x:
        pair = (max(pair[0], value), pair[1] + 1)
    return pair[0] * pair[1]


def python_loop_with_tensor_break(x):
    for scale in [2, 3, 5]:
        x = x * scale
        if x.sum() > 20:
            break
    return x + scale


GENERIC = [branches, early_returns, while_loop, jumps, return_from_nested_loops, endless_loop, rows]


@pytest.mark.parametrize("function", [*GENERIC, short_circuits, python_loop_with_tensor_break])
def test_against_numpy(function):
    assert_agrees(script(function), *VECTORS, generic=True)


def test_numpy_constants_meet_tensors():
    @script
    def gathered(x):
        total = np.zeros(2, "float32")
        for i in range(len(x)):
            total += TABLE[i] * x[i]
        return total

    assert_agrees(gathered, *VECTORS)


def test_logic_on_masks_is_element_wise():
    @script
    def window(x):
        return op.Where(-1 < x <= 1 or (x > 5 and not x > 10), x, 0)

    x = np.float32([-2, 0.5, 3, 7, 12])
    assert_all_same([window(x), *as_model(window, x)], [np.float32([0, 0.5, 0, 7, 0])] * 2)


def test_only_a_long_loop_of_known_course_becomes_a_loop():
    def repeated(count, weights=None):
        @script
        def function(x):
            for i in range(count):
                last = x * 0.5 + (i if weights is None else weights[i])
                x = last
            return last

        return op_counts(assert_agrees(function, *VECTORS[:2]))

    assert "Loop" not in repeated(5)
    assert repeated(1000)["Mul"] == 2
    assert "Loop" not in repeated(40, list(range(40)))


def test_an_early_return_is_one_if():
    @script
    def signed(x):
        unused = 0
        if x[0] < 0:
            unused = "text"  # noqa: F841
            return -x
        return x * 2

    (node,) = (node for node in assert_agrees(signed, *VECTORS).graph.node if node.op_type == "If")
    assert len(node.output) == 1


def test_recursion_runs_eagerly_and_is_refused_in_an_export():
    @script
    def doubled(x):
        if x.sum() > 10:
            return x
        return doubled(x * 2)

    assert_all_same(doubled(np.float32([3])), np.float32([12]))
    with pytest.raises(UnsupportedError, match="ONNX has no recursion"):
        doubled.to_model_proto(input_types=[FLOAT[1]])


def test_an_eager_run_refuses_a_condition_of_many_values():
    with pytest.raises(UnsupportedError, match=r"\.py:\d+: a condition is one value"):
        script(ambiguous)(floats(4))


def one_path_only(x):
    if x[0] > 0:
        y = x
    return y  # 'y' has no value here: it is assigned on one path and not on another


def two_types(x):
    y = x
    while y.sum() > 0:
        y = y.astype("int64")  # 'y' has no value here: it is a tensor of type float32 on one path
    return y


def born_in_a_loop(x):
    for value in x:
        last = value
    return last  # the loop that assigns it may not run at all


def appends(x):
    values = []
    for value in x:  # a list or dict is changed
        values.append(value)
    return values


def missing_return(x):
    if x[0] > 0:  # the result is
        return x
    return x, x


def falls_off(x):  # noqa: RET503
    for value in x:  # ends without a `return`
        return value


def raises(x):
    if x[0] > 0:
        raise ValueError  # a model cannot raise
    return x


def ambiguous(x):
    if x.reshape(2, -1) > 0:  # a condition is one value
        x = -x
    return x


def assigns_an_item(x):
    x[0] = 1  # does not support item assignment
    return x


def calls_numpy(x):
    return np.median(x)  # does not take a tensor


def generator(x):
    yield x  # `yield` cannot be exported


def returns_from_try(x):
    try:  # cannot stand in `try`
        return x
    finally:
        pass


def bad_operands(x):
    return op.Add(x, x.astype("int64"))  # Add needs one type


@pytest.mark.parametrize(
    "function",
    [
        *(one_path_only, two_types, born_in_a_loop, appends, missing_return, falls_off, raises, ambiguous),
        *(assigns_an_item, calls_numpy, generator, returns_from_try, bad_operands),
    ],
)
def test_a_refusal_shows_the_line(function):
    """The comment on the line at fault is the reason that must be given."""
    with pytest.raises(UnsupportedError) as refusal:
        script(function).to_model_proto(input_types=[FLOAT["N"]])
    message, line = str(refusal.value).split("\n")
    assert message.startswith(f"{__file__}:")
    assert line.split("  # ")[1] in message
