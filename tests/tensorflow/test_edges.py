"""Edge values for operands that are variables, shapes, seeds or positions, which no other test varies."""

import numpy as np
import pytest

from tests.kit.data import bools, floats, ints
from tests.kit.edges import MIXED, NON_FINITE
from tests.kit.tensorflow import Call, check, fixed, raw, tf, v1

LOWEST, HIGHEST = -(2**31), 2**31 - 1
SHAPE, ROWS = fixed([3, 5], "int32"), floats(4, 3)
SHAPES = {"given": {"empty": [[0, 5]], "extremes": [[LOWEST, 5]]}}
STREAM = fixed([7, 8], "int32"), fixed([5], "uint64"), fixed([1, 2], "uint64")  # a seed, a key and a counter
FLOATS = {"element_dtype": "float32"}


def given(**inputs):
    return {"given": inputs}


def streams(first, empty):
    """Edges for some operand and a `STREAM`."""
    last = np.uint64([2**64 - 1] * 2)
    return given(extremes=[first, [LOWEST, HIGHEST], last[:1], last], empty=[empty, *STREAM])


CALLS = [
    *(Call(op, input=bools(3, 2), axis=0) for op in ("All", "Any")),
    Call("ToBool", input=floats(3)),
    Call("DiagPart", input=floats(2, 2), options=given(empty=[floats(0, 0)])),
    Call("Slice", input=floats(3, 4), begin=(0, 1), size=(-1, 2)),
    Call(
        "BroadcastTo",
        input=floats(3, 1),
        shape=fixed([3, 2], "int32"),
        options=given(empty=[floats(0, 1), [0, 2]]),
    ),
    Call("BroadcastArgs", s0=np.int32([3, 1]), s1=(1,), options=given(extremes=[[HIGHEST, LOWEST]])),
    Call("Fill", dims=SHAPE, value=1.5, options=SHAPES),
    Call("Empty", shape=SHAPE, dtype="int32", init=True, options=SHAPES),
    Call("InvertPermutation", x=np.int32([3, 0, 5, 2, 4, 1])),
    Call("DataFormatDimMap", x=np.int32([0, 1, -1, 2, 3, -4])),
    Call("DataFormatVecPermute", x=fixed(ints(4, 2), "int32")),
    Call("UnravelIndex", indices=ints(6, high=24), dims=(2, 3, 4)),
    Call("DynamicPartition", data=ints(6), partitions=(0, 1, 1, 0, 1, 0), num_partitions=2),
    Call("OneHot", indices=ints(6, high=4), depth=4, on_value=2.0, off_value=-1.0),
    Call("DenseBincount", input=(1, 0, 1, 3, 3, 3), size=3, weights=floats(6)),
    Call("RaggedBincount", splits=(0, 1, 6), values=(1, 0, 1, 3, 3, 3), size=3, weights=floats(6)),
    Call(
        "SparseFillEmptyRows",
        indices=[(row, 1) for row in (0, 0, 2, 2, 3, 3)],
        values=ints(6),
        dense_shape=(4, 4),
        default_value=5,
    ),
    Call("ConcatV2", values=[floats(3, 2), floats(3, 1)], axis=1),
    Call("ApproxTopK", input=floats(3, 9), k=2, options=given(empty=[floats(0, 9)])),
    Call(
        "Conv",
        input=floats(2, 5, 4, 3),
        filter=floats(2, 2, 3, 4).tolist(),
        strides=(1,) * 4,
        padding="VALID",
    ),
    Call("Complex", real=floats(3), imag=floats(3, seed=1), options={"warns": "is complex"}),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


@pytest.mark.parametrize("divides", [False, True])
@pytest.mark.parametrize("is_resource", [False, True])
def test_assignments(is_resource, divides):
    """A division by zero is refused, and would hide that edge from the others."""

    def build(start, rows):
        def after(change):
            variable = v1.Variable(ROWS, use_resource=is_resource)
            with tf.control_dependencies([variable.assign(start)]):
                done = change(variable, variable.handle if is_resource else variable._ref())
            with tf.control_dependencies([done]):
                return variable.read_value() * 1

        def scatter(kind, indices):
            op = getattr(raw, f"{'Resource' * is_resource}Scatter{kind}")
            key = "resource" if is_resource and not kind.startswith("Nd") else "ref"
            return after(lambda _, ref: op(**{key: ref}, indices=indices[: tf.shape(rows)[0]], updates=rows))

        kinds, indices = ["Update", "Add", "Sub", "Min", "Max"], tf.constant([2, 0])
        if divides:
            return scatter("Div", indices)
        return [
            *(scatter(kind, indices) for kind in [*kinds, "Mul"]),
            *(scatter(f"Nd{kind}", indices[:, None]) for kind in kinds),
            after(lambda variable, _: variable[: tf.shape(rows)[0]].assign(rows)),
            after(lambda variable, _: variable.assign_sub(start)),
        ]

    check(build, fixed(ROWS), floats(2, 3, seed=1))


@pytest.mark.parametrize("is_resource", [False, True])
def test_a_variable_of_any_length(is_resource):
    def build(x):
        variable = v1.Variable(ROWS, use_resource=is_resource, shape=[None, 3] if is_resource else None)
        with tf.control_dependencies([v1.assign(variable, x, validate_shape=False)]):
            return variable.assign_sub(x[::-1]) * 1

    check(build, ROWS)


def items():
    return raw.TensorListFromTensor(tensor=ROWS, element_shape=[3])


def stacked(handle):
    return raw.TensorListStack(input_handle=handle, element_shape=[-1], **FLOATS)


def array():
    return tf.TensorArray("float32", 4, infer_shape=False).unstack(ROWS)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: raw.TensorListGetItem(input_handle=items(), index=n, element_shape=[3], **FLOATS),
        lambda n: stacked(raw.TensorListReserve(element_shape=[3], num_elements=n, **FLOATS)),
        lambda n: stacked(raw.TensorListResize(input_handle=items(), size=n)),
        lambda n: tf.TensorArray("float32", n).write(0, 1.0).read(0),
        lambda n: array().read(n),
    ],
)
def test_the_lowest_position_in_a_list(build):
    check(build, np.int32(2), dataflow=True, **given(extremes=[LOWEST]))


@pytest.mark.parametrize(
    "build",
    [
        lambda s: raw.TensorListGetItem(input_handle=items(), index=1, element_shape=s, **FLOATS),
        lambda s: raw.TensorListPopBack(input_handle=items(), element_shape=s, **FLOATS)[1],
        lambda s: raw.TensorListStack(input_handle=items(), element_shape=s, **FLOATS),
        lambda s: tf.size(stacked(raw.TensorListReserve(element_shape=s, num_elements=2, **FLOATS))),
        lambda s: raw.TensorListLength(
            input_handle=raw.EmptyTensorList(element_shape=s, max_num_elements=-1, **FLOATS)
        ),
        lambda indices: array().gather(indices),
    ],
)
def test_the_shape_of_an_item(build):
    check(build, np.int32([3]), dataflow=True, **given(extremes=[[LOWEST]]))


def test_lists_of_empty_items():
    def build(x):
        rows, shape = tf.shape(x)[0], {"element_shape": [-1]}
        lists = [
            raw.TensorListScatter(tensor=tf.transpose(x), indices=[2, 0, 1], **shape),
            raw.TensorListPushBack(
                input_handle=raw.EmptyTensorList(max_num_elements=-1, **shape, **FLOATS), tensor=x[:, 0]
            ),
        ]
        one = raw.TensorListReserve(num_elements=1, **shape, **FLOATS)
        lists += [
            raw.TensorListSetItem(input_handle=one, index=0, item=x[:, 0]),
            raw.TensorListScatterIntoExistingList(input_handle=one, tensor=x[None, :, 0], indices=[0]),
            raw.TensorListSplit(tensor=x[:, 0], lengths=[tf.cast(rows, "int64")], **shape),
        ]
        arrays = [tf.TensorArray("float32", 1, infer_shape=False) for _ in range(2)]
        return (
            *map(stacked, lists),
            arrays[0].scatter([0], x[None]).read(0),
            arrays[1].split(x, [rows]).read(0),
        )

    check(build, ROWS, dataflow=True)


def test_a_case_takes_its_last_branch_for_any_other_number():
    def build(n):
        return tf.switch_case(n, [lambda: tf.constant(1.0), lambda: tf.constant(2.0)])

    check(build, np.int32(0), more=[[np.int32(HIGHEST)]], **given(extremes=[LOWEST]))


def test_ragged_rows_as_variants():
    def build(values):
        rows = tf.RaggedTensor.from_row_lengths(values, tf.shape(values, "int64"), validate=False)
        spec = tf.RaggedTensorSpec([None], "float32", ragged_rank=0)
        return tf.map_fn(lambda row: row, rows, fn_output_signature=spec)

    check(build, floats(6))


def test_a_generator_that_carries_into_its_upper_half():
    def build(count):
        state = v1.Variable(np.int64([-300, 5, 7]))
        with tf.control_dependencies([state.assign([-300, 5, 7])]):
            before = raw.RngReadAndSkip(resource=state.handle, alg=1, delta=count)
        with tf.control_dependencies([before]):
            return before, state + 0

    check(build, np.uint64(2), **given(extremes=[np.uint64(2**55)]))


def test_a_box_is_drawn_among_none():
    def build(boxes):
        options = {"min_object_covered": 0.0, "use_image_if_no_bounding_boxes": True}
        return raw.SampleDistortedBoundingBoxV2(image_size=(8, 9, 3), bounding_boxes=boxes, **options)[2] <= 1

    check(build, np.float32([[[0.1, 0.1, 0.5, 0.4]]]), skip=[*NON_FINITE, "extremes", MIXED])


def test_the_key_of_a_seed():
    check(lambda seed: raw.StatelessRandomGetKeyCounter(seed=seed), np.int32([7, 8]))


def test_changing_a_table():
    def build(added, values, removed, default):
        table = tf.lookup.experimental.MutableHashTable("int64", "float32", 0.0)
        with tf.control_dependencies([table.insert(added, values)]):
            done = table.remove(removed)
        with tf.control_dependencies([done]):
            return table.lookup(np.int64([1, 2, 2**63 - 1]), default)

    check(build, np.arange(7), floats(7), np.arange(2, 9), floats(3))


def test_the_splits_of_ngrams_and_code_points():
    def ngrams(splits):
        options = {"separator": " ", "left_pad": "", "right_pad": "", "pad_width": 0}
        return raw.StringNGrams(
            data=list("abcdef"),
            data_splits=splits,
            ngram_widths=[2],
            preserve_short_sequences=False,
            **options,
        )

    check(ngrams, fixed([0, 1, 3, 3, 4, 6], "int64"), opset=20)
    Call(
        "UnicodeEncode",
        input_values=np.int32([65, 0x800]),
        input_splits=np.int64([0, 2]),
        output_encoding="UTF-8",
        options={"opset": 20, **given(empty=[[], [0, 0]])},
    ).check()


@pytest.mark.parametrize(
    "draw",
    [
        tf.random.uniform,
        tf.random.normal,
        tf.random.truncated_normal,
        lambda shape: tf.random.uniform(shape, 0, 9, "int32"),
    ],
)
def test_the_shape_of_a_draw(draw):
    check(lambda shape: abs(draw(shape)) < 99, SHAPE, **SHAPES)


@pytest.mark.parametrize(
    "kind", ["RandomUniform", "RandomNormal", "RandomUniformInt", "RandomUniformFullInt"]
)
def test_stateless_draws_at_the_ends_of_the_counter(kind):
    limits = {"minval": -3, "maxval": 9} if kind == "RandomUniformInt" else {}
    limits |= {"dtype": "int32"} if kind == "RandomUniformFullInt" else {}

    def build(shape, seed, key, counter):
        return (
            getattr(raw, f"Stateless{kind}")(shape=shape, seed=seed, **limits),
            getattr(raw, f"Stateless{kind}V2")(shape=shape, key=key, counter=counter, alg=1, **limits),
        )

    check(build, SHAPE, *STREAM, **streams([3, 5], [0, 5]))


def test_stateless_draws_that_only_look_alike():
    def build(shape, seed, key, counter):
        keyed, rows = {"key": key, "counter": counter, "alg": 1}, tf.zeros(shape)
        return (
            abs(raw.StatelessTruncatedNormal(shape=shape, seed=seed)) <= 2,
            abs(raw.StatelessTruncatedNormalV2(shape=shape, **keyed)) <= 2,
            raw.StatelessRandomGetKeyCounter(seed=seed),
            raw.StatelessShuffle(value=rows, **keyed),
        )

    check(build, SHAPE, *STREAM, warns="not TensorFlow's own", **streams([3, 5], [0, 5]))


def test_drawing_from_rows():
    def build(logits, seed, key, counter):
        return (
            raw.StatelessMultinomial(logits=logits, num_samples=2, seed=seed) < 9,
            raw.StatelessShuffle(value=logits[:1], key=key, counter=counter, alg=1),
        )

    check(build, ROWS, *STREAM, warns="not TensorFlow's own", **streams(ROWS, ROWS[:0]))
