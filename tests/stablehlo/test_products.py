"""Products, convolutions and linear algebra."""

import numpy as np
import pytest

from tests.kit.data import bools, floats, ints
from tests.kit.jax import check, check_text, jax, jnp, lax, tensor

FIXED_AND_FREE = pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
BOTH_PRECISIONS = pytest.mark.parametrize("dtype", ["float32", "float64"])
FINITE = floats(3, 2, 4, 6, low=-1, high=1)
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

    check(
        functions,
        ints(3, 3, low=-100, high=100, dtype="int8"),
        floats(3, 3),
        bools(3, 3),
        skip=["inf", "-inf", "mixed"],
    )


def test_what_jax_does_not_write():
    matrix = "tensor<4x4xf32>"
    body = f"""
    %dot = stablehlo.dot %a, %b : ({matrix}, {matrix}) -> {matrix}
    %sum = stablehlo.einsum %a, %b, config = "ab,cb->ca" : ({matrix}, {matrix}) -> {matrix}
    """
    check_text(body, floats(4, 4), floats(4, 4, seed=1), gives={"dot": matrix, "sum": matrix})
    body = f'%y = stablehlo.unary_einsum %a, config = "ab->b" : ({matrix}) -> tensor<4xf32>'
    check_text(body, floats(4, 4), gives={"y": "tensor<4xf32>"}, like=lambda x: jnp.einsum("ab->b", x))


@pytest.mark.parametrize(
    ("kernel", "batch", "groups", "ragged", "result"),
    [((3, 2, 4, 5), 1, [0], 1, "2x6x5"), ((2, 4, 5), 0, [], 2, "3x2x6x5")],
    ids=["rows", "contracted"],
)
def test_ragged_dot(kernel, batch, groups, ragged, result):
    x, y, sizes = floats(2, 6, 4), floats(*kernel), np.array([[1, 0, 3], [2, 1, 1]], "int32")
    body = f"""
    %y = "chlo.ragged_dot"(%a, %b, %c) {{ragged_dot_dimension_numbers = #chlo.ragged_dot<
        lhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], lhs_ragged_dimensions = [{ragged}],
        rhs_batching_dimensions = [{batch}], rhs_contracting_dimensions = [{batch + 1}],
        rhs_group_dimensions = {groups}>
    }} : ({tensor(x)}, {tensor(y)}, {tensor(sizes)}) -> tensor<{result}xf32>
    """

    def like(x, y, sizes):
        numbers = lax.RaggedDotDimensionNumbers((([2], [batch + 1]), ([0], [batch])), [ragged], groups)
        return lax.ragged_dot_general(x, y, sizes, numbers)

    check_text(body, x, y, sizes, gives={"y": f"tensor<{result}xf32>"}, like=like)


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
            # XLA multiplies the zeros between the pixels too, which shows only if a weight is not finite.
            conv(FINITE[:, :, :2], (1, 1), ((2, 1), (4, -1)), lhs_dilation=(2, 3), feature_group_count=2),
            conv(kernel, (2, 1), ((1, 1), (0, 0)), lhs_dilation=(3, 1)),
            conv(kernel.transpose(3, 2, 1, 0), (1, 1), "VALID", ("NHWC", "OIWH", "NCHW")),
        ]

    shapes = ["2*n, h + 4, w + 4, _", None] if free else None
    kernel = FINITE[::-1].copy()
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
            lax.conv_general_dilated(x, x[..., :2], (1,), "VALID", batch_group_count=2),
            lax.conv(x[..., 0], x[..., 1], (), "VALID"),
            lax.conv(z, z[..., :2], (2,), "VALID").imag,
            lax.conv(k, k[..., :2], (1,), "SAME", preferred_element_type="int32"),
        ]

    check(functions, floats(2, 3, 5), ints(2, 3, 5, low=-128, high=128, dtype="int8"), skip=True)


def test_a_reversed_window():
    body = """
    %y = stablehlo.convolution(%a, %b) dim_numbers = [f, 0, b]x[0, o, i]->[0, b, f],
        window = {reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<2x6x1xf32>, tensor<3x4x2xf32>) -> tensor<4x1x4xf32>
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
            lax.linalg.cholesky(a, symmetrize_input=False),
            jnp.linalg.cholesky(-a),
            jnp.linalg.solve(a, b),
            *jnp.linalg.slogdet(b),
        ]

    check(functions, positive_definite(dtype), floats(2, 4, 4, dtype=dtype, seed=1), shapes=["n, _, _"] * 2)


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

    check(functions, positive_definite(dtype), floats(2, 4, 4, dtype=dtype, seed=1), skip=True)


def test_stablehlo_s_own_solvers():
    a, b, matrices = positive_definite("float32"), floats(2, 4, 4), "tensor<2x4x4xf32>"
    body = f"""
    %factor = stablehlo.cholesky %a, lower = true : {matrices}
    %x = "stablehlo.triangular_solve"(%a, %b) {{left_side = true, lower = false, unit_diagonal = false,
        transpose_a = #stablehlo<transpose TRANSPOSE>}} : ({matrices}, {matrices}) -> {matrices}
    """
    check_text(
        body, a, b, gives=dict.fromkeys(["factor", "x"], matrices), given={"-0": [np.tril(a), np.triu(b)]}
    )
    body = f"%y = stablehlo.cholesky %a : {matrices}"
    check_text(body, np.triu(a), gives={"y": matrices}, skip=True)


def test_a_solve_as_older_releases_wrote_it():
    matrix = "tensor<4x4xf32>"
    body = f"""
    %y = stablehlo.custom_call @lapack_strsm_ffi(%a, %b, %c)
        {{mhlo.backend_config = {{diag = 78 : ui8, side = 76 : ui8, trans_x = 78 : ui8, uplo = 76 : ui8}}}}
        : ({matrix}, {matrix}, tensor<f32>) -> {matrix}
    """

    def like(a, b, factor):
        return lax.linalg.triangular_solve(a, b * factor, left_side=True, lower=True)

    arrays = positive_definite("float32")[0], floats(4, 4), floats()
    check_text(body, *arrays, gives={"y": matrix}, like=like, skip=True)


@BOTH_PRECISIONS
def test_factors(dtype):
    def functions(a):
        square, linalg = a[:, :3], lax.linalg
        reduced = [
            linalg.hessenberg(square),
            linalg.tridiagonal(square),
            linalg.tridiagonal(square, lower=False),
        ]
        return [
            linalg.lu(a),
            linalg.householder_product(a, a[:, 0]),
            linalg.qr(a),
            linalg.qr(a.mT, full_matrices=False),
            reduced,
        ]

    check(functions, floats(2, 5, 3, dtype=dtype))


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
        warns=SIGNS,
        skip=["inf", "-inf", "mixed"],
    )


def test_a_gradient_through_layers():
    def loss(kernel, x):
        return jnp.tanh(lax.conv(x, kernel, (2, 2), "SAME")).sum()

    check(
        lambda *arrays: jax.grad(loss, (0, 1))(*arrays),
        floats(3, 2, 3, 3, low=-1, high=1),
        floats(2, 2, 6, 5),
        skip=True,
    )
