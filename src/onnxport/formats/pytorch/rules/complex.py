"""Complex numbers, which are pairs of real tensors. Most operators take them through their real rule.

    one that is linear in some arguments       runs once on the real parts, and once on the imaginary
    a product of some arguments                runs once for each choice of their parts

An argument is named by its position among the operands, or by its name.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from onnxport import ops
from onnxport.formats.pytorch.rules.table import COMPLEX, MOVING, RULES, cast, require, same_as
from onnxport.graph.dtypes import BOOL, DType
from onnxport.ops import complex_maths as maths
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor
from onnxport.translation.registry import Rule

_Arguments: TypeAlias = Mapping[int | str, Any]
# The real rule on some arguments, whose results are a list.
_Real: TypeAlias = Callable[[_Arguments], list[Any]]
# The results, from the real rule, the arguments, and the type of a complex number's parts.
_Way: TypeAlias = Callable[[_Real, _Arguments, DType], Any]

same_as(
    {
        "complex": lambda real, imag: Complex(*ops.broadcast_arrays(real, imag)),
        "polar": lambda size, angle: Complex(size * ops.cos(angle), size * ops.sin(angle)),
        "view_as_complex": Complex.from_pairs,
        "view_as_real": Complex.pairs,
        "real": lambda z: Complex.of(z).real,
        "imag": lambda z: z.imag,
        "conj": lambda z: z.conj() if isinstance(z, Complex) else z,
    },
    COMPLEX,
)


def is_among(values: Iterable[object]) -> bool:
    for value in values:
        dtype = value if isinstance(value, np.dtype) else getattr(value, "dtype", None)
        if (dtype is not None and dtype.kind == "c") or (isinstance(value, list) and is_among(value)):
            return True
    return False


def paired(value: Any) -> Any:
    """A stored weight is one array still, and so is a number."""
    if isinstance(value, list):
        return list(map(paired, value))
    if isinstance(value, Complex) or not is_among([value]) or isinstance(value, np.dtype):
        return value
    return Complex.of(value.numpy() if isinstance(value, Tensor) else value)


def is_taken_by(op: str) -> bool:
    return op in COMPLEX or op not in RULES.rules or isinstance(RULES.rules[op], _AlsoComplex)


@dataclass(frozen=True, eq=False)
class _AlsoComplex(Rule):
    way: _Way = field(kw_only=True)

    def __call__(self, operands: Sequence[Any], attrs: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
        plain, dtype = super().__call__, facts.get("dtype")
        if not is_among([dtype, *operands]):
            return plain(operands, attrs, facts)
        arguments: dict[int | str, Any] = dict(enumerate(operands))
        arguments.update((name, paired(x)) for name, x in attrs.items())
        # Where the result is no float, or the reader has added the node, an operand tells the precision.
        if dtype is None or dtype.kind not in "fc":
            dtype = np.result_type(*(x.dtype for x in _typed(arguments.values())))
        part = np.finfo(dtype).dtype

        def real(given: _Arguments) -> list[Any]:
            require(not is_among(given.values()), "for complex numbers")
            named = {name: given[name] for name in attrs}
            results = plain([given[k] for k in range(len(operands))], named, {**facts, "dtype": part})
            return list(results) if isinstance(results, list | tuple) else [results]

        return self.way(real, arguments, part)


def _typed(values: Iterable[Any]) -> list[Complex]:
    """As in type promotion, those with no axes yield to the others."""
    numbers = [z for x in values for z in (x if isinstance(x, list) else [x]) if isinstance(z, Complex)]
    return [z for z in numbers if z.rank] or numbers


def extend_rules() -> None:
    """Once they are all entered."""
    moving = " ".join(op.removeprefix("aten.") for op in MOVING)
    functions = {names: _function(function) for names, function in _FUNCTIONS.items()}
    for names, way in {moving: _linear_in(0), **functions, **_WAYS}.items():
        for op in (f"aten.{name}" for name in names.split()):
            RULES.rules[op] = _AlsoComplex(RULES.rules[op].function, RULES.rules[op].ignored, way=way)


def _number(value: Any, part: DType) -> Complex:
    return Complex.of(value if isinstance(value, Complex) else cast(value, part)).map(
        lambda x: x.astype(part)
    )


def _part(value: Any, index: int, part: DType) -> Any:
    if isinstance(value, list):
        return [_part(x, index, part) for x in value]
    return _number(value, part).parts()[index]


def _linear_in(*keys: int | str) -> _Way:
    def by_parts(real: _Real, arguments: _Arguments, part: DType) -> list[Complex]:
        require(arguments.get("reduce") in (None, "add", "sum", "mean"), "for complex numbers")
        given = [key for key in keys if arguments.get(key) is not None]
        reals, imags = (
            real({**arguments, **{key: _part(arguments[key], index, part) for key in given}})
            for index in (0, 1)
        )
        return list(map(Complex, reals, imags))

    return by_parts


def _multiplied(product: Callable[..., Tensor], factors: Sequence[Any], part: DType) -> Complex:
    """Each imaginary part among a term's factors turns it by a right angle."""
    choices = [_number(x, part).parts() if isinstance(x, Complex) else [cast(x, part)] for x in factors]
    totals: dict[int, Tensor] = {}
    for chosen in itertools.product(*map(enumerate, choices)):
        turns, term = sum(index for index, _ in chosen), product(*(x for _, x in chosen))
        if turns % 2 in totals:
            totals[turns % 2] = totals[turns % 2] - term if turns % 4 > 1 else totals[turns % 2] + term
        else:
            totals[turns] = term
    return Complex(totals[0], totals[1]) if 1 in totals else Complex.of(totals[0])


def _product(real: _Real, arguments: _Arguments, part: DType) -> Complex:
    """Of the first two operands."""
    return _multiplied(lambda a, b: real({**arguments, 0: a, 1: b})[0], [arguments[0], arguments[1]], part)


def _layer(real: _Real, arguments: _Arguments, part: DType) -> Complex:
    """The bias goes with the two products that take the real part of the operand."""
    x, weight = _number(arguments[0], part), _number(arguments[1], part)
    biases = [None, None] if arguments.get(2) is None else _number(arguments[2], part).parts()

    def applied(x: Tensor, biases: Sequence[Tensor | None]) -> Complex:
        pairs = zip(weight.parts(), biases, strict=True)
        return Complex(*(real({**arguments, 0: x, 1: w, 2: bias})[0] for w, bias in pairs))

    own, turned = applied(x.real, biases), applied(x.imag, [None, None])
    return Complex(own.real - turned.imag, own.imag + turned.real)


def _product_of_list(key: int | str) -> _Way:
    def product(real: _Real, arguments: _Arguments, part: DType) -> Complex:
        return _multiplied(lambda *xs: real({**arguments, key: list(xs)})[0], arguments[key], part)

    return product


def _function(function: Callable[..., Any]) -> _Way:
    """One of complex operands, and of the other arguments by their names."""

    def apply(_: _Real, arguments: _Arguments, part: DType) -> Any:
        operands = [_number(x, part) for key, x in arguments.items() if isinstance(key, int)]
        named = {key: x for key, x in arguments.items() if isinstance(key, str) and x is not None}
        return function(*operands, **named)

    return apply


def _real_valued(real: _Real, arguments: _Arguments, part: DType) -> Complex:
    return Complex.of(real(arguments)[0].astype(part))


def _shaped_as_second(real: _Real, arguments: _Arguments, part: DType) -> Any:
    shaped = {**arguments, 1: Complex.of(arguments[1]).real}
    return _linear_in(0)(real, shaped, part) if isinstance(arguments[0], Complex) else real(shaped)


def _of_truths(real: _Real, arguments: _Arguments, _: DType) -> list[Any]:
    truths = {
        key: x.real.astype(BOOL) | x.imag.astype(BOOL)
        for key, x in arguments.items()
        if isinstance(x, Complex)
    }
    return real({**arguments, **truths})


def _norm(real: _Real, arguments: _Arguments, part: DType) -> list[Any]:
    return real({**arguments, 0: abs(_number(arguments[0], part))})


def _norm_of_matrices(real: _Real, arguments: _Arguments, part: DType) -> list[Any]:
    is_of_vectors = len(arguments.get("dim") or arguments[0].shape) == 1
    require(is_of_vectors or arguments.get("ord") not in (2, -2, "nuc"), "for complex numbers")
    return _norm(real, arguments, part)


def _spread(join: Callable[[Tensor, Tensor], Tensor]) -> _Way:
    def spread(real: _Real, arguments: _Arguments, part: DType) -> list[Any]:
        own, mean = _linear_in(0)(real, arguments, part)
        return [join(*own.parts()), mean]

    return spread


def _of_real_matrices(real: _Real, arguments: _Arguments, part: DType) -> Complex:
    """An inverse, a power or an exponential."""
    a = _number(arguments[0], part)
    return Complex(*ops.split(real({**arguments, 0: _as_real_matrix(a)})[0][..., : a.shape[-1]], 2, -2))


def _solution(real: _Real, arguments: _Arguments, part: DType) -> Complex:
    a, b = _number(arguments[0], part), _number(arguments[1], part)
    if b.rank == 1 or b.real.ranked_dims == a.real.ranked_dims[:-1]:
        columns = {**arguments, 1: b.map(lambda x: x.unsqueeze(-1))}
        return _solution(real, columns, part).map(lambda x: x.squeeze(-1))
    (x,) = real({**arguments, 0: _as_real_matrix(a), 1: _as_real_matrix(b)})
    return Complex(*ops.split(x[..., : b.shape[-1]], 2, -2))


def _as_real_matrix(z: Complex) -> Tensor:
    """Sums and products of these are those of the complex ones."""
    return ops.concat([ops.concat([z.real, -z.imag], -1), ops.concat([z.imag, z.real], -1)], -2)


def _scaled(z: Complex, factor: Any) -> Complex:
    if isinstance(factor, Complex):
        return z * _number(factor, z.real.dtype)
    return z * cast(factor, z.real.dtype)


def _added(z: Complex, product: Complex, beta: Any, alpha: Any) -> Complex:
    is_left_out = isinstance(beta, int | float) and beta == 0
    return _scaled(product, alpha) if is_left_out else _scaled(product, alpha) + _scaled(z, beta)


def _power(z: Complex, w: Complex) -> Complex:
    """PyTorch multiplies for the smallest whole exponents."""
    is_fixed = w.rank == 0 and w.real.is_constant and w.imag.is_constant and float(w.imag) == 0
    if is_fixed and float(w.real) in (1, 2, 3):
        return functools.reduce(Complex.__mul__, [z] * int(float(w.real)))
    return maths.power(z, w)


def _running_product(z: Complex, *, dim: int) -> Complex:
    def step(total: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        parts = (Complex(*total) * Complex(*row)).parts()
        return parts, parts

    rows = z.map(lambda x: x.moveaxis(dim, 0) if x.rank else x.unsqueeze(0))
    one = Complex.of(ops.ones(rows.shape[1:], z.real.dtype))
    totals = Complex(*ops.scan(step, one.parts(), rows.parts())[1])
    return totals.map(lambda x: x.moveaxis(0, dim) if z.rank else x.squeeze(0))


def _whole_product(z: Complex, *, dim: int | None = None, keepdim: bool = False) -> Complex:
    axis, rows = (0, z.map(ops.ravel)) if dim is None or not z.rank else (dim, z)
    last = _running_product(rows, dim=axis).map(lambda x: ops.take(x, -1, axis))
    return last.map(lambda x: x.unsqueeze(axis)) if keepdim and z.rank else last


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda z, w, alpha=1: z + _scaled(w, alpha),
    "sub": lambda z, w, alpha=1: z - _scaled(w, alpha),
    "rsub": lambda z, w, alpha=1: w - _scaled(z, alpha),
    "div": maths.divide,
    "addcmul": lambda z, a, b, value=1: z + _scaled(a * b, value),
    "addcdiv": lambda z, a, b, value=1: z + _scaled(maths.divide(a, b), value),
    "addmm": lambda z, a, b, beta=1, alpha=1: _added(z, a @ b, beta, alpha),
    "vdot": lambda z, w: z.conj() @ w,
    "linalg_vecdot": lambda z, w, dim=-1: (z.conj() * w).map(lambda x: x.sum(dim)),
    "mH matrix_H adjoint": lambda z: z.conj().map(lambda x: x.mT if x.rank else x),
    "pow": _power,
    "square": lambda z: z * z,
    "cumprod": _running_product,
    "prod": _whole_product,
    "abs": maths.absolute,
    "log2": lambda z: maths.log(z) / math.log(2),
    "log10": lambda z: maths.log(z) / math.log(10),
    "exp2": lambda z: maths.exp(z * math.log(2)),
    "eq": maths.equal,
    "ne": lambda z, w: ~maths.equal(z, w),
    "isnan": lambda z: ops.isnan(z.real) | ops.isnan(z.imag),
    "isinf": lambda z: ops.isinf(z.real) | ops.isinf(z.imag),
    "isfinite": lambda z: ops.isfinite(z.real) & ops.isfinite(z.imag),
    "isreal": lambda z: ~z.imag.astype(BOOL),
    **{
        name: getattr(maths, name)
        for name in """angle cos cosh exp expm1 log log1p reciprocal rsqrt sigmoid sign sin sinh sqrt tan
        tanh""".split()
    },
    **{f"a{name}": getattr(maths, f"arc{name}") for name in "sin cos tan sinh cosh tanh".split()},
}
_WAYS: dict[str, _Way] = {
    "neg sum mean cumsum trace sum_to_size tril triu diag diagflat masked_select take": _linear_in(0),
    "take_along_dim embedding repeat_interleave as_strided resize item atleast_1d": _linear_in(0),
    "atleast_2d atleast_3d broadcast_tensors vstack hstack dstack column_stack block_diag": _linear_in(0),
    "meshgrid reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d": _linear_in(0),
    "replication_pad2d replication_pad3d pixel_shuffle pixel_unshuffle im2col": _linear_in(0),
    "copy fill slice_scatter select_scatter diagonal_scatter as_strided_scatter": _linear_in(0, 1, "value"),
    "index_put put masked_fill masked_scatter": _linear_in(0, 2, "value"),
    "pad constant_pad_nd index_add index_copy index_fill": _linear_in(0, "value", "source"),
    "scatter scatter_add": _linear_in(0, "value", "src"),
    "diff": _linear_in(0, "prepend", "append"),
    "view_as expand_as": _shaped_as_second,
    "where": _linear_in(1, 2),
    "full new_full full_like scalar_tensor": _linear_in("fill_value", "s"),
    "zeros new_zeros zeros_like zero ones new_ones ones_like eye": _real_valued,
    "empty new_empty new_empty_strided empty_like": _real_valued,
    "mul matmul outer inner kron tensordot cross linalg_cross": _product,
    "linear convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d": _layer,
    "any all nonzero nonzero_numpy count_nonzero logical_not logical_and logical_or logical_xor": _of_truths,
    "linalg_solve": _solution,
    "einsum": _product_of_list("tensors"),
    "linalg_multi_dot": _product_of_list(0),
    "linalg_vector_norm norm": _norm,
    "linalg_norm linalg_matrix_norm": _norm_of_matrices,
    "var var_mean": _spread(ops.add),
    "std std_mean": _spread(ops.hypot),
    "linalg_inv linalg_matrix_exp matrix_exp linalg_matrix_power": _of_real_matrices,
}
