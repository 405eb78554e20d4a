"""Linear systems and factors of batches of square matrices, by loops over their columns."""

from onnxport.tensor import Step, Tensor, arange, broadcast_to, concat, full, full_like, loop, op, where


def identity_like(a: Tensor) -> Tensor:
    positions = arange(a.shape[-1])
    return broadcast_to((positions[:, None] == positions).astype(a.dtype), a.shape)


def solve(a: Tensor, b: Tensor) -> Tensor:
    """The x for which a @ x = b. The two have the same batch axes."""
    return _eliminated(concat([a, b], -1))[0][..., a.shape[-1] :].assume(b.ranked_dims)


def inv(a: Tensor) -> Tensor:
    return solve(a, identity_like(a))


def matrix_power(a: Tensor, n: int) -> Tensor:
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else identity_like(a)
    half = matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


def det(a: Tensor) -> Tensor:
    return op.Det(a)


def log_determinant(a: Tensor) -> tuple[Tensor, Tensor]:
    """The determinant's sign, and the logarithm of its size."""
    pivots = _eliminated(a)[1]
    return op.Sign(pivots).prod(0), op.Log(abs(pivots)).sum(0)


def _eliminated(system: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss-Jordan with partial pivoting. Also gives the pivots, negated where rows were swapped."""
    rows = arange(system.shape[-2])[:, None]

    def turn(k: Tensor, m: Tensor) -> Step:
        sizes = where(rows >= k, abs(m[..., k, None]), -1)
        best = op.ArgMax(sizes, axis=-2)
        leading = op.GatherElements(m, broadcast_to(best, [*m.shape[:-2], 1, m.shape[-1]]), axis=-2)
        m = where(rows == best, m[..., k, None, :], m)
        pivot = leading[..., k, None]
        leading = leading / where(pivot == 0, 1, pivot) if is_square else leading / pivot
        reduced = where(rows == k, leading, m - m[..., k, None] * leading)
        return Step([reduced.assume(system.ranked_dims)], [where(best == k, pivot, -pivot).squeeze([-2, -1])])

    # A singular matrix has a determinant, but no solution.
    is_square = system.ranked_dims[-1] == system.ranked_dims[-2]
    reduced, pivots = loop(turn, [system], trips=system.shape[-2])
    return reduced, pivots


def solve_triangular(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """Reads only that triangle of `a`. The batch axes broadcast."""
    size, a = a.shape[-1], op.Trilu(a, upper=not lower)
    rows = arange(size)[:, None]

    def turn(index: Tensor, x: Tensor) -> Step:
        k = index if lower else size - 1 - index
        row = a[..., k, None, :]
        return Step([where(rows == k, (b[..., k, None, :] - row @ x) / row[..., k, None], x)])

    return loop(turn, [full_like(a.sum(-1, keepdims=True) + b, 0)], trips=size)[0]


def cholesky(a: Tensor) -> Tensor:
    """The lower factor, from the lower triangle."""
    positions = arange(a.shape[-1])

    def turn(k: Tensor, factor: Tensor) -> Step:
        column = a[..., k, None] - factor @ factor[..., k, :, None]
        column /= op.Sqrt(column[..., k, None, :])
        return Step([where((positions == k) & (positions[:, None] >= k), column, factor)])

    return loop(turn, [full(a.shape, 0, a.dtype)], trips=a.shape[-1])[0]
