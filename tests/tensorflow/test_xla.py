"""XLA's own operators, as jax2tf wrote them before it embedded StableHLO."""

import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.edges import NON_FINITE
from tests.kit.remote import module
from tests.kit.tensorflow import check, fixed, tf

xla = module("tensorflow.compiler.tf2xla.python.xla")
kernels = module("tensorflow.compiler.tf2xla.ops.gen_xla_ops")
numbers = module("tensorflow.compiler.xla.xla_data_pb2")
X, IMAGE = floats(4, 6), floats(2, 5, 6, 4)


def combiner(function, count=2):
    return tf.function(function).get_concrete_function(*[tf.TensorSpec([], "float32")] * count)


def convolution(x, w, **options):
    axes = numbers.ConvolutionDimensionNumbers(
        input_feature_dimension=3,
        input_spatial_dimensions=[1, 2],
        kernel_input_feature_dimension=2,
        kernel_output_feature_dimension=3,
        kernel_spatial_dimensions=[0, 1],
        output_feature_dimension=1,
        output_spatial_dimensions=[2, 3],
    )
    return xla.conv(x, w, [2, 1], [[1, 0], [-1, 2]], [1, 2], [2, 1], axes, **options)


def dot(x, y, **options):
    axes = numbers.DotDimensionNumbers(lhs_contracting_dimensions=[0], rhs_contracting_dimensions=[1])
    return xla.dot_general(x, y, axes, **options)


def gather(x, indices):
    axes = numbers.GatherDimensionNumbers(
        offset_dims=[1], collapsed_slice_dims=[0], start_index_map=[0, 1], index_vector_dim=1
    )
    return xla.gather(x, indices, axes, [1, 3])


def scatter(x, indices, updates):
    axes = numbers.ScatterDimensionNumbers(
        update_window_dims=[1],
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[0, 1],
        index_vector_dim=1,
    )
    return xla.scatter(x, indices, updates, combiner(lambda a, b: a + b), axes)


POSITIONS, BYTES = ints(3, 2, low=-1, high=5, dtype="int32"), ints(4, 4, low=-99, high=99, dtype="int8")
FUNCTIONS = {
    "conv": (lambda x, w: convolution(x, w, feature_group_count=2), IMAGE, floats(2, 3, 2, 4)),
    "conv v2": (
        lambda x, w: convolution(x, w, use_v2=True, preferred_element_type="float32"),
        IMAGE,
        floats(2, 3, 4, 4),
    ),
    "dot": (dot, X, floats(3, 4)),
    "dot v2": (
        lambda x, y: [dot(x, x, preferred_element_type="int32"), dot(y, y, use_v2=True)],
        BYTES,
        floats(3, 3),
    ),
    "einsum": (lambda x, y: xla.einsum(x, y, "ab,cb->ca"), X, floats(3, 6)),
    "pad": (lambda x: xla.pad(x, 7.0, [1, -1], [0, 2], [1, 0]), X),
    "slice": (lambda x, at: xla.dynamic_slice(x, at, [2, 3]), X, np.int32([3, 1])),
    "update": (lambda x, y, at: xla.dynamic_update_slice(x, y, at), X, floats(2, 3), np.int32([3, 1])),
    "gather": (gather, X, POSITIONS),
    "scatter": (scatter, X, POSITIONS, floats(3, 3)),
    "reduce": (lambda x: xla.reduce(x, 0.0, [1], combiner(lambda a, b: a + b)), X),
    "reduce several": (
        lambda x: xla.variadic_reduce(
            [x, -x], [0.0, 1.0], [0], combiner(lambda a, b, c, d: (a + c, b * d), 4)
        ),
        X,
    ),
    "window": (
        lambda x: xla.reduce_window(
            x, -np.inf, combiner(tf.maximum), [2, 3], [1, 2], padding=[[0, 1], [1, 1]]
        ),
        X,
    ),
    "sort": (lambda x: [xla.sort(x), xla.key_value_sort(x, x * 2)], X),
    "sort several": (lambda x: xla.variadic_sort([x, -x], 0, combiner(lambda a, b, c, d: a > b, 4), True), X),
    "hints": (lambda x: kernels.xla_optimization_barrier([kernels.xla_sharding(x)]), X),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_operator(name):
    function, *arrays = FUNCTIONS[name]
    compiled(function, *arrays)


def compiled(function, *arrays, **options):
    check(
        lambda *xs: tf.function(function, jit_compile=True)(*xs),
        arrays[0],
        *map(fixed, arrays[1:]),
        **options,
    )


def test_groups_of_a_batch():
    """XLA masks the other groups by multiplying, which spreads what is not finite."""
    arrays = IMAGE, floats(2, 3, 4, 4)
    compiled(lambda x, w: convolution(x, w, batch_group_count=2), *arrays, skip=[*NON_FINITE, "mixed"])


def test_precision():
    compiled(lambda x: xla.reduce_precision(x, 5, 3), X, warns="has no BitCast")
