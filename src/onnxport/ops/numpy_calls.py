"""What a function of numpy's does when it is given a tensor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import DTypeLike
from onnxport.ops.elementary import as_float
from onnxport.ops.reductions import for_totals
from onnxport.tensor import Operand, Tensor, as_tensor
from onnxport.tensor.arithmetic import promote

# These take their arguments in numpy's order, and under numpy's keywords. An older numpy lacks one.
_ALIKE = """
    all amax amin any argmax argmin argsort broadcast_arrays broadcast_to count_nonzero cross diagonal diff
    dot einsum expand_dims flip full_like hstack isclose isin mean meshgrid moveaxis nonzero ones_like outer
    ravel repeat reshape roll round searchsorted sort squeeze stack std swapaxes take take_along_axis
    tensordot tile transpose tril triu unique_all var vstack where zeros_like
""".split()
_PAD_MODES = ("constant", "edge", "reflect", "wrap")


def _totalling(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def total(x: Tensor, *args: object, dtype: DTypeLike | None = None, **keywords: object) -> Tensor:
        return function(for_totals(x, dtype), *args, **keywords)

    return total


def _pad(x: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Operand = 0) -> Tensor:
    if mode not in _PAD_MODES:
        raise UnsupportedError(f"the mode of numpy.pad must be one of {_PAD_MODES} for a tensor")
    widths = np.broadcast_to(pad_width, (x.rank, 2)).tolist()
    return ops.pad(x, widths, mode, constant_values if mode == "constant" else None)


def _norm(x: Tensor, ord: float | None = None, axis: int | None = None, keepdims: bool = False) -> Tensor:
    if ord is not None and not isinstance(axis, int) and x.rank != 1:
        raise UnsupportedError("of the matrix norms, a tensor has only the default one")
    return ops.vector_norm(as_float(x), axis, ord=2 if ord is None else ord, keepdims=keepdims)


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(np, name): getattr(ops, name) for name in _ALIKE if hasattr(np, name)},
    **{
        getattr(np, name): _totalling(getattr(ops, name))
        for name in "sum prod nansum cumsum cumprod trace".split()
    },
    **{getattr(np.linalg, name): getattr(ops, name) for name in ("cholesky", "det", "inv")},
    np.around: ops.round,
    np.clip: lambda x, min=None, max=None: ops.clip(x, min, max),
    np.concatenate: ops.concat,
    np.linalg.norm: _norm,
    np.linalg.solve: lambda a, b: ops.solve(a, b[:, None])[..., 0] if b.ndim == 1 else ops.solve(a, b),
    np.max: ops.amax,
    np.min: ops.amin,
    np.nan_to_num: lambda x, **replacements: ops.nan_to_num(x, **replacements),
    np.ndim: lambda x: x.ndim,
    np.pad: _pad,
    np.shape: lambda x: x.shape,
    np.size: lambda x: x.size,
    np.split: ops.split_at,
    np.unique: lambda x: ops.unique_all(x).values,
}
_OF_FLOATS = (np.arctan2, np.copysign, np.heaviside, np.hypot, np.logaddexp)


def call(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = function.__name__
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](*map(_from_array, args), **keywords)
    if not isinstance(function, np.ufunc) or name not in ops.__all__:
        raise UnsupportedError(f"numpy's {name} does not take a tensor; onnxport.ops has what does")
    if "out" in keywords:
        raise UnsupportedError("a tensor cannot be written into an array; give the result a name of its own")
    operands = promote(*args)
    return getattr(ops, name)(*(map(as_float, operands) if function in _OF_FLOATS else operands), **keywords)


def _from_array(value: object) -> object:
    return as_tensor(value) if isinstance(value, np.ndarray) else value
