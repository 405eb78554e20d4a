"""Branches, loops and lists, as functions and as TensorFlow 1's dataflow."""

import numpy as np
import pytest

from onnxport import convert
from onnxport.base.errors import UnsupportedError
from tests.kit.compare import op_counts
from tests.kit.data import floats
from tests.kit.tensorflow import check, fixed, raw, record, texts, tf, v1

both_ways = pytest.mark.parametrize("dataflow", [False, True], ids=["functions", "dataflow"])
X = floats(4, 3)


def for_each(*numbers):
    """Arguments for runs on X and each of the numbers."""
    first, *more = [(X, np.int32(number)) for number in numbers]
    return first, more


@both_ways
def test_nested_branches(dataflow):
    def build(x, n):
        def inner():
            shared = tf.tanh(x)
            return tf.cond(n > 5, lambda: (shared * 2, n), lambda: (shared + 1, -n))

        first = tf.cond(n > 0, inner, lambda: (x[:2], tf.constant(7)))
        return first, tf.cond(n > 0, lambda: first[0] * 3, lambda: first[0])

    first, more = for_each(-1, 3, 9)
    check(build, *first, more=more, dataflow=dataflow)


@both_ways
def test_a_branch_that_is_not_taken_does_not_run(dataflow):
    first, more = for_each(1, 99)
    check(lambda x, n: tf.cond(n < 4, lambda: x[n], lambda: x[0] * 0), *first, more=more, dataflow=dataflow)


@both_ways
def test_case(dataflow):
    first, more = for_each(0, 1, 2, 7, -1)
    check(
        lambda x, n: tf.switch_case(n, [lambda: x + 1, lambda: x * 2, lambda: -x]),
        *first,
        more=more,
        dataflow=dataflow,
    )


def test_operators_that_may_have_effects():
    def build(x, n):
        def checked(y):
            with tf.control_dependencies([tf.Assert(n < 99, [n])]):
                return y + 1

        return (
            tf.cond(n > 1, lambda: checked(x), lambda: x),
            tf.switch_case(n, [lambda: checked(x), lambda: x]),
            tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [checked(y)], [x]),
            tf.function(checked)(x),
            tf.function(lambda y: y * 2)(x),
            raw.ToBool(input=x),
            raw.ToBool(input=n),
            raw.DeviceIndex(device_names=["GPU", "CPU"]),
        )

    first, more = for_each(0, 2)
    check(build, *first, more=more)


def test_a_merge_tells_which_input_it_took():
    def build(x, n):
        off, on = raw.Switch(data=x, pred=n > 0)
        return raw.Merge(inputs=[on * 2, off - 1])

    first, more = for_each(0, 2)
    check(build, *first, more=more, dataflow=True)


@both_ways
def test_nested_loops_with_a_branch_and_a_growing_tensor(dataflow):
    def build(x, n):
        def outer(i, total):
            def inner(j, y):
                return j + 1, tf.cond(tf.equal(j % 2, 0), lambda: y + x[0], lambda: y * 0.5)

            return i + 2, tf.concat([total, tf.while_loop(lambda j, _: j < i, inner, [0, x[1]])[1][None]], 0)

        shapes = [tf.TensorShape([]), tf.TensorShape([None, None])]
        return tf.cond(
            n >= 0, lambda: tf.while_loop(lambda i, _: i < n, outer, (0, x), tuple(shapes)), lambda: (n, x)
        )

    first, more = for_each(5, 0, -1)
    check(build, *first, more=more, dataflow=dataflow)


@both_ways
def test_map_and_scan_are_counted_loops_without_sequences(dataflow):
    def build(x):
        return tf.map_fn(tf.sin, x), tf.scan(lambda a, row: a * 0.5 + row, x), tf.foldl(tf.maximum, x)

    counts = op_counts(check(build, X, dataflow=dataflow).model)
    assert counts["Loop"] == 3 and not any("Sequence" in op for op in counts)


@both_ways
def test_a_list_that_the_loop_reads_back(dataflow):
    def build(x, n):
        items = tf.TensorArray("float32", n + 2, clear_after_read=False).write(0, x[0]).write(1, x[1])

        def step(i, items):
            return i + 1, items.write(i + 2, items.read(i) + items.read(i + 1))

        items = tf.while_loop(lambda i, _: i < n, step, [0, items])[1]
        return items.stack(), items.size(), items.gather([1, 0]), items.concat()

    first, more = for_each(4, 0)
    check(build, *first, more=more, dataflow=dataflow)


@both_ways
def test_a_loop_that_stops_early_leaves_zeros(dataflow):
    def build(x, n):
        def step(i, items):
            return i + 1, items.write(i, x[i])

        items = tf.TensorArray("float32", 4, element_shape=[3])
        return tf.while_loop(lambda i, _: (i < 4) & (i * i < n), step, [0, items])[1].stack()

    first, more = for_each(4, 0, 99)
    check(build, fixed(X), first[1], more=more, dataflow=dataflow)


@both_ways
def test_items_of_different_sizes(dataflow):
    def build(x, n):
        items = tf.TensorArray("float32", 0, dynamic_size=True, infer_shape=False)
        items = tf.while_loop(
            lambda i, _: i < n, lambda i, items: (i + 1, items.write(i, x[:i])), [0, items]
        )[1]
        parts = tf.TensorArray("float32", 2, infer_shape=False).split(x, [3, 1])
        return items.concat(), parts.read(1)

    first, more = for_each(4, 1)
    check(build, *first, more=more, dataflow=dataflow)


def test_list_operators():
    def build(x, n):
        types = {"element_dtype": "float32"}
        shape = {"element_shape": tf.shape(x)[1:]}
        pushed = raw.EmptyTensorList(max_num_elements=-1, **shape, **types)
        pushed = tf.while_loop(
            lambda i, _: i < 3,
            lambda i, items: (i + 1, raw.TensorListPushBack(input_handle=items, tensor=x[i])),
            [0, pushed],
        )[1]
        popped, last = raw.TensorListPopBack(input_handle=pushed, **shape, **types)
        spread = raw.TensorListScatter(tensor=x[:2], indices=[3, 1], **shape)
        lists = [
            popped,
            spread,
            raw.TensorListScatterV2(tensor=x[:2], indices=[0, 1], num_elements=n, **shape),
            raw.TensorListScatterIntoExistingList(input_handle=pushed, tensor=x[2:], indices=[2, 0]),
            raw.TensorListResize(input_handle=pushed, size=n),
            tf.cond(n > 4, lambda: raw.TensorListPushBack(input_handle=spread, tensor=x[3]), lambda: spread),
        ]
        return [
            last,
            raw.TensorListGetItem(input_handle=spread, index=0, **shape, **types),
            raw.TensorListConcat(
                element_shape=[1, 3],
                input_handle=raw.TensorListFromTensor(tensor=x[:, None], element_shape=[1, 3]),
                **types,
            ),
            *(raw.TensorListStack(input_handle=items, **shape, **types) for items in lists),
            *(raw.TensorListLength(input_handle=items) for items in lists),
        ]

    first, more = for_each(5, 2)
    check(build, *first, more=more)


def test_map_over_strings():
    check(lambda x: tf.map_fn(lambda row: row[::-1], x), texts(*"abcdef").reshape(3, 2))


def test_only_the_results_that_are_read_need_converting():
    def build(x, n):
        def hard(y):
            return tf.math.bessel_i0e(tf.math.real(tf.linalg.eigvals(y[:1, :1])) + y[0])

        looped = tf.while_loop(lambda i, *_: i < n, lambda i, y, _: (i + 1, y * 2, hard(y)), [0, x, hard(x)])
        return (
            looped[1],
            tf.cond(n > 0, lambda: (x, hard(x)), lambda: (-x, x[0]))[0],
            tf.function(lambda: (x, hard(x)))()[0],
        )

    check(build, X, np.int32(2))


def test_lowered_control_flow_as_freezing_leaves_it():
    def build(x, n):
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        @tf.function
        def function(x, n):
            y = tf.cond(
                n > 0,
                lambda: tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row, lambda: -row), x),
                lambda: x,
            )
            return tf.switch_case(n, [lambda: y, lambda: y + 1, lambda: y * 2])

        traced = function.get_concrete_function(tf.TensorSpec([None, None]), tf.TensorSpec([], "int32"))
        with tf.init_scope(), v1.Graph().as_default():
            frozen = convert_variables_to_constants_v2(traced, lower_control_flow=True)
        graph = frozen.graph.as_graph_def()
        assert {"Enter", "_SwitchN"} <= {node.op for node in graph.node}
        return tf.import_graph_def(graph, {"x:0": x, "n:0": n}, [frozen.outputs[0].name])

    first, more = for_each(0, 1, 2)
    check(build, *first, more=more)


def test_an_output_inside_a_loop_is_refused():
    graph, _ = record(
        lambda n: tf.while_loop(lambda i: i < n, lambda i: [tf.add(i, 1, "next")], [0]),
        np.int32(2),
        dataflow=True,
    )
    with pytest.raises(UnsupportedError, match="must be converted whole"):
        convert(graph, outputs=["while/next"])


def test_the_size_of_an_array_that_grows():
    def build(x, n):
        return tf.TensorArray("float32", 1, dynamic_size=True).write(n, x).size()

    check(build, X, np.int32(4), dataflow=True)


def test_a_batched_function():
    def build(x):
        return tf.nondifferentiable_batch_function(1, 10, 100)(lambda rows: rows * 2)(x)

    check(build, X, skip=["empty"])  # TensorFlow then forgets the result's rank


def test_a_loop_that_carries_its_input_as_it_is():
    check(lambda x: tf.while_loop(lambda i, _: i < 3, lambda i, v: (i + 1, v * 2), [0, x])[1], floats(2, 3))
