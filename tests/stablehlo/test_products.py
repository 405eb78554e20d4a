"""Products, convolutions and linear algebra."""

import numpy as np
import pytest

from tests.kit.data import bools, floats, ints
from tests.kit.jax import check, check_text, jax, jnp, lax

FIXED_AND_FREE = pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
BOTH_PRECISIONS = pytest.mark.parametrize("dtype", ["float32", "float64"])
SIGNS = "may have the other sign"


@FIXED_AND_FREE
def test_dot_general(free):
    def functions(x, y):
        equations = "bij,bkj->bik bij,bik->bjk bij,bij->b bij,cij->bc bij,bkl->bijkl bij,bki->bjk".split()
        products = [jnp.einsum(equation, x, y) for equation in equations]
        return [
            *products,
            x @ y[0],
            x @ y[0, 0],
            x[0, 0] @ y[0, 0],
            lax.dot_general(x, y[0], (((), ()), ((), ()))),
        ]

    check(functions, floats(2, 3, 3), floats(2, 3, 3, seed=1), shapes=["n, _, _"] * 2 if free else None)


def test_products_in_other_types():
    def functions(k, x, truths):
        z = lax.complex(x, x.T)
        half = x.astype(jnp.bfloat16)
        return [
            k @ k,
            jnp.dot(k, k, preferred_element_type="int32"),
            jnp.dot(half, half, preferred_element_type="float32"),
            truths @ truths,
            (z @ z).imag,
        ]

    check(functions, ints(3, 3, low=-100, high=100, dtype="int8"), floats(3, 3), bools(3, 3))


def test_what_jax_does_not_write():
    matrix = "tensor<4x4xf32>"
    body = f"""
    %dot = stablehlo.dot %a, %b : ({matrix}, {matrix}) -> {matrix}
    %sum = stablehlo.einsum %a, %b, config = "ab,cb->ca" : ({matrix}, {matrix}) -> {matrix}
    """
    check_text(body, floats(4, 4), floats(4, 4, seed=1), gives={"dot": matrix, "sum": matrix})


@pytest.mark.parametrize(
    ("kernel", "numbers", "result"),
    [
        (
            (3, 2, 4, 5),
            "rhs_batching_dimensions = [1], rhs_contracting_dimensions = [2], rhs_group_dimensions = [0], lhs_ragged_dimensions = [1]",
            "2x6x5",
        ),
        (
            (2, 4, 5),
            "rhs_batching_dimensions = [0], rhs_contracting_dimensions = [1], rhs_group_dimensions = [], lhs_ragged_dimensions = [2]",
            "3x2x6x5",
        ),
    ],
    ids=["rows", "contracted"],
)
def test_ragged_dot(kernel, numbers, result):
    body = f"""
    %y = "chlo.ragged_dot"(%a, %b, %c) {{ragged_dot_dimension_numbers = #chlo.ragged_dot<
        lhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], {numbers}>
    }} : (tensor<2x6x4xf32>, tensor<{"x".join(map(str, kernel))}xf32>, tensor<2x3xi32>) -> tensor<{result}xf32>
    """
    sizes = np.array([[1, 0, 3], [2, 1, 1]], "int32")
    check_text(body, floats(2, 6, 4), floats(*kernel), sizes, gives={"y": f"tensor<{result}xf32>"})


@FIXED_AND_FREE
def test_convolutions(free):
    def functions(x, kernel):
        def conv(kernel, strides, padding, layouts=("NHWC", "HWIO", "NHWC"), **options):
            return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layouts, **options)

        return [
            conv(kernel, (2, 1), "SAME", rhs_dilation=(1, 2)),
            conv(
                kernel[:, :, :2], (1, 1), ((-1, 2), (0, 1)), ("NHWC", "HWIO", "CWNH"), feature_group_count=2
            ),
            conv(kernel[:, :, :2], (1, 1), ((2, 1), (4, -1)), lhs_dilation=(2, 3), feature_group_count=2),
            conv(kernel, (2, 1), ((1, 1), (0, 0)), lhs_dilation=(3, 1)),
            conv(kernel, (1, 1), "VALID", batch_group_count=2),
            conv(kernel.transpose(3, 2, 1, 0), (1, 1), "VALID", ("NHWC", "OIWH", "NCHW")),
        ]

    shapes = ["2*n, h + 4, w + 4, _", None] if free else None
    kernel = floats(3, 2, 4, 6, low=-1, high=1)
    check(
        functions,
        floats(2, 6, 5, 4),
        kernel,
        shapes=shapes,
        more=[[floats(4, 5, 6, 4), kernel]] if free else [],
    )


def test_convolutions_of_other_ranks_and_types():
    def functions(x, k):
        z = lax.complex(x, x[::-1])
        return [
            lax.conv(x, x[..., :2], (1,), "SAME"),
            lax.conv(x[..., 0], x[..., 1], (), "VALID"),
            lax.conv(z, z[..., :2], (2,), "VALID").imag,
            lax.conv(k, k[..., :2], (1,), "SAME", preferred_element_type="int32"),
        ]

    check(functions, floats(2, 3, 5), ints(2, 3, 5, low=-128, high=128, dtype="int8"), skip=True)


def test_a_reversed_window():
    body = """
    %y = stablehlo.convolution(%a, %b) dim_numbers = [f, 0, b]x[0, o, i]->[0, b, f], window = {reverse = [true]}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x6x1xf32>, tensor<3x4x2xf32>) -> tensor<4x1x4xf32>
    """
    check_text(body, floats(2, 6, 1), floats(3, 4, 2), gives={"y": "tensor<4x1x4xf32>"})


def positive_definite(dtype):
    a = floats(2, 4, 4, dtype=dtype)
    return a @ a.mT + np.eye(4, dtype=dtype)


@BOTH_PRECISIONS
def test_solving(dtype):
    def functions(a, b):
        options = [{}, {"left_side": True, "lower": True}, {"transpose_a": True, "unit_diagonal": True}]
        solved = [lax.linalg.triangular_solve(a, b, **each) for each in options]
        bands = lax.linalg.tridiagonal_solve(
            b[:, 0].at[:, 0].set(0), a[:, 1] + 20, b[:, 2].at[:, -1].set(0), b
        )
        return [
            *solved,
            bands,
            jnp.linalg.cholesky(a),
            jnp.linalg.cholesky(-a),
            jnp.linalg.solve(a, b),
            jnp.linalg.slogdet(b),
        ]

    check(
        functions,
        positive_definite(dtype),
        floats(2, 4, 4, dtype=dtype, seed=1),
        shapes=["n, _, _"] * 2,
        forms=["export"],
    )


@BOTH_PRECISIONS
def test_solving_with_complex_numbers(dtype):
    def functions(a, b):
        z, w = lax.complex(a, (b - b.mT) / 20), lax.complex(b, a)
        options = [
            {"left_side": True, "transpose_a": True, "conjugate_a": True},
            {"lower": True, "unit_diagonal": True},
        ]
        results = [jnp.linalg.cholesky(z), *(lax.linalg.triangular_solve(z, w, **each) for each in options)]
        return [(y.real, y.imag) for y in results]

    check(
        functions, positive_definite(dtype), floats(2, 4, 4, dtype=dtype, seed=1), forms=["export"], skip=True
    )


def test_stablehlo_s_own_solvers():
    matrices = "tensor<2x4x4xf32>"
    body = f"""
    %factor = stablehlo.cholesky %a, lower = true : {matrices}
    %upper = stablehlo.cholesky %a : {matrices}
    %x = "stablehlo.triangular_solve"(%a, %b) {{left_side = true, lower = false, unit_diagonal = false,
        transpose_a = #stablehlo<transpose TRANSPOSE>}} : ({matrices}, {matrices}) -> {matrices}
    """
    check_text(
        body,
        positive_definite("float32"),
        floats(2, 4, 4),
        gives=dict.fromkeys(["factor", "upper", "x"], matrices),
    )


@BOTH_PRECISIONS
def test_factors(dtype):
    def functions(a):
        square, linalg = a[:, :3], lax.linalg
        reduced = [
            linalg.hessenberg(square),
            linalg.tridiagonal(square),
            linalg.tridiagonal(square, lower=False),
        ]
        return [linalg.lu(a), linalg.qr(a), linalg.qr(a.mT, full_matrices=False), reduced]

    check(functions, floats(2, 5, 3, dtype=dtype), forms=["export"])


@BOTH_PRECISIONS
def test_spectra(dtype):
    def functions(a):
        values, vectors = jnp.linalg.eigh(a[:, :3], UPLO="U", symmetrize_input=False)
        u, s, v = jnp.linalg.svd(a, full_matrices=False)
        whole = jnp.linalg.svd(a.mT)[2]
        return [
            values,
            abs(vectors),
            s,
            abs(u),
            u * s[:, None] @ v,
            whole @ whole.mT,
            jnp.linalg.svdvals(a),
            jnp.linalg.pinv(a),
        ]

    check(
        functions,
        floats(2, 5, 3, dtype=dtype),
        shapes=["n, _, _"],
        forms=["export"],
        warns=SIGNS,
        skip=["inf", "-inf", "mixed"],
    )


def test_a_gradient_through_layers():
    def loss(kernel, x):
        return jnp.tanh(lax.conv(x, kernel, (2, 2), "SAME")).sum()

    check(jax_gradient(loss), floats(3, 2, 3, 3, low=-1, high=1), floats(2, 2, 6, 5), skip=True)


def jax_gradient(loss):
    return lambda *arrays: jax.grad(loss, (0, 1))(*arrays)
