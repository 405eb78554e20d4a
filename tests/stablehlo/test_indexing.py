"""Moving elements: shapes, slices, pads, gathers and scatters."""

import numpy as np
import pytest

from tests.kit.data import bools, floats, ints
from tests.kit.jax import check, check_text, jax, jnp, lax

FIXED_AND_FREE = pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
ROWS = np.array([1, -1, 9, 1, -8, 0], "int32")


@FIXED_AND_FREE
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_shapes(free, dtype):
    def functions(x):
        n = x.shape[0]
        return [
            x.reshape(n, 3, 2).transpose(2, 0, 1),
            lax.broadcast_in_dim(x, (2, n, 1, 6), (1, 3)),
            jnp.broadcast_to(x[:, None], (n, 2, 6)).transpose(1, 2, 0),
            jnp.concatenate([x, x[1:, ::-1]]),
            x[1::2, :5:3],
            x[:, :0],
            lax.pad(x, x[0, 0], ((1, 2, 1), (-2, 1, 2))),
            lax.pad(x, x.dtype.type(3), ((n, -1, 0), (-7, 3, 0))),
            lax.broadcasted_iota(x.dtype, (2, n), 1) + lax.broadcasted_iota(x.dtype, (2, n), 0),
            jnp.asarray(n * 3 // 2),
        ]

    x = floats(4, 6, low=-9, high=9).astype(dtype)
    check(functions, x, shapes=["n + 1, _"] if free else None, more=[[x[:3]]] if free else [])


def test_empty_tensors():
    def functions(x, y):
        return [
            x + 1,
            x.sum(0),
            x.max(0, initial=-5),
            jnp.concatenate([x, y]),
            x.T @ x,
            jnp.pad(x, 1),
            jnp.sort(x, 0),
        ]

    check(functions, floats(0, 3), floats(2, 3), skip=True)


@FIXED_AND_FREE
def test_dynamic_slices_are_moved_to_fit(free):
    def functions(x, starts):
        slices = [
            lax.dynamic_slice(x, (starts[k], starts[k + 1]), size)
            for k, size in enumerate([(2, 2), (1, 4), (1, 1)])
        ]
        updates = [lax.dynamic_update_slice(x, -x[:2, :width], (starts[2], starts[0])) for width in (2, 4)]
        return [*slices, *updates, lax.dynamic_slice(x, (starts[0], 1), (x.shape[0] - 1, 2))]

    check(functions, floats(5, 4), ROWS, shapes=["n + 2, _", None] if free else None)


@FIXED_AND_FREE
def test_gathers(free):
    def functions(x, rows):
        numbers = lax.GatherDimensionNumbers((0, 2), (1,), (2, 1))
        return [
            x[rows],
            x[:, rows],
            x[rows, :, rows[::-1]],
            jnp.take(x, rows.reshape(2, 3), axis=2),
            jnp.take_along_axis(x, jnp.broadcast_to(rows[:2], (*x.shape[:2], 2)), 2),
            jax.vmap(lambda plane: plane[rows, 1:3])(x),
            jax.vmap(lambda plane, k: plane[k])(x, x[:, 0, 0].astype("int32")),
            lax.gather(x, rows.reshape(3, 2), numbers, (2, 1, 2), mode="clip"),
            lax.gather(
                x,
                rows[:, None],
                lax.GatherDimensionNumbers((1, 2), (1,), (1,)),
                (x.shape[0], 1, 2),
                mode="clip",
            ),
        ]

    check(functions, floats(3, 5, 4), ROWS, shapes=["n + 1, _, _", None] if free else None)


@FIXED_AND_FREE
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_scatters(free, dtype):
    def functions(x, rows, updates):
        results = [
            getattr(x.at[rows], kind)(updates) for kind in ("add", "multiply", "min", "max", "subtract")
        ]
        window = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
        return [
            *results,
            x.at[rows[1:3], 1:3].set(updates[:2, :2]),
            x.at[:, rows].add(updates[:, 0]),
            x.at[rows, rows].add(updates[:, 0]),
            x.at[rows[:2]].apply(jnp.negative, unique_indices=True),
            jax.vmap(lambda row, k: row.at[k].set(7))(x, x[:, 0].astype("int32")),
            lax.scatter_add(
                x, jnp.array([[0, 1], [1, 3], [1, 0]]), updates.reshape(3, 2, 4)[..., :2], window
            ),
        ]

    x, updates = floats(5, 4).astype(dtype), floats(6, 4, seed=1).astype(dtype)
    check(functions, x, ROWS, updates, shapes=["n + 2, _", None, None] if free else None)


def test_scatters_of_booleans_and_complex_numbers():
    def functions(truths, x, rows):
        z = lax.complex(x, -x)
        return [truths.at[rows].max(truths[::-1]), z.at[rows].add(z).imag, z.at[rows].multiply(z).real]

    check(functions, bools(6), floats(6), ROWS, skip=True)


def test_what_jax_does_not_write():
    body = """
    %wide = stablehlo.broadcast %a, sizes = [2] : (tensor<3x4xf32>) -> tensor<2x3x4xf32>
    %pair = stablehlo.tuple %a, %wide : tuple<tensor<3x4xf32>, tensor<2x3x4xf32>>
    %second = stablehlo.get_tuple_element %pair[1]
        : (tuple<tensor<3x4xf32>, tensor<2x3x4xf32>>) -> tensor<2x3x4xf32>
    %kept = stablehlo.optimization_barrier %second : tensor<2x3x4xf32>
    %rows = "stablehlo.torch_index_select"(%a, %b) {dim = 1 : i64, batch_dims = 1 : i64}
        : (tensor<3x4xf32>, tensor<3x2xi32>) -> tensor<3x2xf32>
    %points = "stablehlo.gather"(%a, %b) {
        dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], offset_dims = [0],
            start_index_map = [1, 0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>
    } : (tensor<3x4xf32>, tensor<3x2xi32>) -> tensor<2x3xf32>
    """
    gives = {"kept": "tensor<2x3x4xf32>", "rows": "tensor<3x2xf32>", "points": "tensor<2x3xf32>"}
    check_text(body, floats(3, 4), ints(3, 2, high=4, dtype="int32"), gives=gives)


def test_a_size_that_is_set():
    body = """
    %size = stablehlo.constant dense<3> : tensor<i32>
    %cut = stablehlo.set_dimension_size %a, %size, dim = 0
        : (tensor<6xf32>, tensor<i32>) -> tensor<?xf32, #stablehlo.bounds<6>>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %sum = stablehlo.reduce(%cut init: %zero) applies stablehlo.add across dimensions = [0]
        : (tensor<?xf32, #stablehlo.bounds<6>>, tensor<f32>) -> tensor<f32>
    """
    check_text(body, floats(6), gives={"sum": "tensor<f32>"})
