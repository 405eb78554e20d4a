"""Linear algebra: StableHLO's own two operators, and the calls of LAPACK that JAX makes on a CPU.

LAPACK's options are letters, and each routine also gives a status, which is zero unless it failed.
"""

from collections.abc import Callable, Sequence

from onnxport.base.diagnostics import notify
from onnxport.base.errors import UnsupportedError
from onnxport.formats.stablehlo.module import Shaped
from onnxport.formats.stablehlo.rules.table import TAKING_COMPLEX, Number, require, rule, rule_in
from onnxport.graph.dtypes import INT32, is_float
from onnxport.ops import complex_maths, factors, solvers, spectra
from onnxport.ops.carried import flattened
from onnxport.ops.complex import Complex
from onnxport.ops.diagonals import matrix_diag_part
from onnxport.tensor import Tensor, arange, full, op, stack, where
from onnxport.translation.registry import Function


def _lapack(routine: str, letters: str = "sd") -> Callable[[Function], Function]:
    """Each element type has a letter: s and d for the real ones, and c and z for the complex."""
    names = [f"lapack_{letter}{routine}_ffi" for letter in letters]
    TAKING_COMPLEX.update(names[2:])
    return rule(*names)


def _check_matrices(*operands: Number) -> None:
    are_floats = all(is_float(x.dtype) for x in flattened(operands))
    require(
        are_floats and len({(x.rank, x.dtype) for x in operands}) == 1 and operands[0].rank > 1,
        "it needs matrices of floats",
    )


def _each(x: Number, function: Callable[[Tensor], Tensor]) -> Number:
    return x.map(function) if isinstance(x, Complex) else function(x)


def _transposed(x: Number, conjugate: bool = False) -> Number:
    return _each(x.conj() if conjugate and isinstance(x, Complex) else x, lambda part: part.mT)


def _status(a: Number, failed: Tensor | None = None) -> Tensor:
    return full(a.shape[:-2], 0, INT32) if failed is None else failed.astype(INT32)


def _as_real(a: Complex) -> Tensor:
    """Each entry as the 2x2 block that multiplies like it."""
    blocks = stack([stack([a.real, -a.imag], -1), stack([a.imag, a.real], -1)], -3)
    return blocks.reshape([*a.shape[:-2], 2 * a.shape[-2], 2 * a.shape[-1]])


@rule_in(TAKING_COMPLEX, op="stablehlo.cholesky")
def cholesky(a: Number, *, lower: bool = False) -> Number:
    _check_matrices(a)
    if not lower:
        return _transposed(cholesky(_transposed(a, conjugate=True), lower=True), conjugate=True)
    if isinstance(a, Tensor):
        return solvers.cholesky(a)
    factor = solvers.cholesky(_as_real(Complex(a.real, op.Trilu(a.imag, -1, upper=False))))
    return Complex(factor[..., ::2, ::2], factor[..., 1::2, ::2])


@_lapack("potrf", "sdcz")
def cholesky_with_status(a: Number, *, uplo: int) -> list[Number]:
    factor = cholesky(a, lower=uplo == ord("L"))
    return [factor, _status(a, ~(matrix_diag_part(flattened([factor])[0]) > 0).all(-1))]


@rule_in(TAKING_COMPLEX, op="stablehlo.triangular_solve")
def triangular_solve(
    a: Number, b: Number, *, left_side: bool, lower: bool, unit_diagonal: bool, transpose_a: str
) -> Number:
    _check_matrices(a, b)
    if transpose_a != "NO_TRANSPOSE":
        a, lower = _transposed(a, conjugate=transpose_a == "ADJOINT"), not lower
    if not left_side:
        a, b, lower = _transposed(a), _transposed(b), not lower
    positions = arange(a.shape[-1])
    is_diagonal = positions[:, None] == positions
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        x: Number = solvers.solve_triangular(where(is_diagonal, 1, a) if unit_diagonal else a, b, lower)
    else:
        x = _solve_complex(Complex.of(a), Complex.of(b), is_diagonal, lower, unit_diagonal)
    return x if left_side else _transposed(x)


def _solve_complex(
    a: Complex, b: Complex, is_diagonal: Tensor, lower: bool, has_unit_diagonal: bool
) -> Complex:
    """With ones on the diagonal, the real matrix of blocks is triangular too."""
    if not has_unit_diagonal:
        diagonal = a.map(lambda part: matrix_diag_part(part).unsqueeze(-1))
        a, b = complex_maths.divide(a, diagonal), complex_maths.divide(b, diagonal)
    unit = Complex(where(is_diagonal, 1, a.real), where(is_diagonal, 0, a.imag))
    x = solvers.solve_triangular(_as_real(unit), _as_real(b)[..., ::2], lower)
    return Complex(x[..., ::2, :], x[..., 1::2, :])


@_lapack("trsm", "sdcz")
def solve_by_letters(
    a: Number, b: Number, scale: Number | None = None, *, side: int, uplo: int, trans_x: int, diag: int
) -> Number:
    """Older releases of JAX also pass a factor for `b`."""
    if scale is not None:
        b = (
            b * scale
            if isinstance(b, Tensor) and isinstance(scale, Tensor)
            else Complex.of(b) * Complex.of(scale)
        )
    transpose = {ord("N"): "NO_TRANSPOSE", ord("C"): "ADJOINT"}.get(trans_x, "TRANSPOSE")
    return triangular_solve(
        a,
        b,
        left_side=side == ord("L"),
        lower=uplo == ord("L"),
        unit_diagonal=diag == ord("U"),
        transpose_a=transpose,
    )


@_lapack("getrf")
def lu(a: Tensor) -> list[Tensor]:
    """The pivots count from 1, and the status is the place of the first that is zero."""
    _check_matrices(a)
    packed, pivots, _ = factors.lu(a)
    is_zero = matrix_diag_part(packed) == 0
    first_zero = op.ArgMax(is_zero.astype(INT32), axis=-1, keepdims=False) + 1
    return [packed, (pivots + 1).astype(INT32), _status(a, where(is_zero.any(-1), first_zero, 0))]


@_lapack("gtsv")
def solve_tridiagonal(below: Tensor, diagonal: Tensor, above: Tensor, b: Tensor) -> list[Tensor]:
    """Each row has an entry of each diagonal. The first three results are LAPACK's scratch space."""
    columns = [x.unsqueeze(-1) for x in (below, diagonal, above)]
    _check_matrices(*columns, b)
    positions = arange(b.shape[-2])
    offsets = positions - positions[:, None]
    a = where(offsets == -1, columns[0], where(offsets == 0, columns[1], where(offsets == 1, columns[2], 0)))
    is_singular = (matrix_diag_part(factors.lu(a).packed) == 0).any(-1)
    return [below, diagonal, above, solvers.solve(a, b), _status(b, is_singular)]


@_lapack("geqrf")
def householder(a: Tensor) -> list[Tensor]:
    _check_matrices(a)
    return list(factors.householder(a))


@_lapack("orgqr")
def householder_product(packed: Tensor, scales: Tensor) -> Tensor:
    _check_matrices(packed, scales.unsqueeze(-1))
    return factors.householder_product(factors.Reflectors(packed, scales), packed.shape[-1])


@_lapack("gehrd")
def hessenberg(a: Tensor, *, low: int, high: int) -> list[Tensor]:
    _check_matrices(a)
    if low != 1 or a.ranked_dims[-1] != high:
        raise UnsupportedError("it reduces only a part of its matrix")
    return [*factors.hessenberg(a), _status(a)]


@_lapack("sytrd")
def tridiagonal(a: Tensor, *, uplo: int) -> list[Tensor]:
    """From the upper triangle, LAPACK works from the last column back."""
    _check_matrices(a)
    if uplo != ord("L"):
        packed, *vectors, status = tridiagonal(a[..., ::-1, ::-1], uplo=ord("L"))
        return [packed[..., ::-1, ::-1], *(x[..., ::-1] for x in vectors), status]
    positions = arange(a.shape[-1])
    is_read = positions[:, None] >= positions
    packed, scales = factors.hessenberg(where(is_read, a, a.mT))
    diagonals = matrix_diag_part(packed), matrix_diag_part(packed, (-1, -1))
    return [where(is_read, packed, a), *diagonals, scales, _status(a)]


def _note_signs() -> None:
    notify("an eigenvector or a singular vector may have the other sign than LAPACK's, as it may on a GPU")


@_lapack("syevd")
def eigh(a: Tensor, *, mode: int, uplo: int) -> list[Tensor]:
    _check_matrices(a)
    if mode == ord("V"):
        _note_signs()
    values, vectors = spectra.eigh(a, lower=uplo == ord("L"))
    return [vectors, values, _status(a)]


@_lapack("gesdd")
def svd(a: Tensor, *, mode: int, result_types: Sequence[Shaped]) -> list[Tensor]:
    """The first result is scratch space, as are the vectors if the mode is N."""
    _check_matrices(a)
    if mode != ord("N"):
        _note_signs()
    is_complete = mode == ord("A") or (mode == ord("N") and _are_square(result_types[2:4]))
    u, s, v = spectra.svd(a, is_complete)
    return [a, s, u, v.mT, _status(a)]


def _are_square(types: Sequence[Shaped]) -> bool:
    return all(len(set(type.dims[-2:])) == 1 for type in types)
