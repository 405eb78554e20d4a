"""`Tensor`: a value of the graph that reads like a numpy array."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, Union

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dims import Dim, fresh, is_static
from onnxport.graph.dtypes import BOOL, INT64, Array, DTypeLike, as_dtype, is_integer
from onnxport.graph.nodes import AttributeReference, Value
from onnxport.graph.shapes import normal_axis
from onnxport.graph.types import TensorType
from onnxport.tensor.methods import NumpyMethods

Operand: TypeAlias = Union["Tensor", float, str, Array, np.generic, Sequence[Any]]
# A size is a plain number where it is fixed, and an int64 scalar where only a run can tell it.
Size: TypeAlias = Union[int, "Tensor"]
Sizes: TypeAlias = Sequence[Size]
Axes: TypeAlias = Union[int, Iterable[int], "Tensor", None]

_ANY_SIZE = fresh()  # for a hint, whose symbols are never taken on


def _binary(name: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        if other is None:
            return NotImplemented
        return arithmetic.binary(name, *((other, self) if reflected else (self, other)))

    return method


class Tensor(Value, NumpyMethods):
    __slots__ = ()
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        if not self.is_constant:
            return f"Tensor({self.type})"
        return f"Tensor({np.array2string(self.numpy(), separator=', ', prefix='Tensor(')}, {self.type})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.is_constant else repr(self)

    @property
    def shape(self) -> tuple[Size, ...]:
        if self.dims is None:
            return op.Shape(self)  # type: ignore[return-value]  # it can still be indexed
        if is_static(self.dims):
            return self.dims
        shape = op.Shape(self)
        return tuple(d if isinstance(d, int) else op.Gather(shape, i) for i, d in enumerate(self.dims))

    @property
    def size(self) -> Size:
        return math.prod(self.dims) if is_static(self.dims) else op.Size(self)

    @property
    def ndim(self) -> int:
        return self.rank

    def axis(self, axis: int) -> int:
        """An axis of this tensor, counted from the front."""
        return normal_axis(axis, self.rank)

    def assume(self, dims: Iterable[Dim | str | None]) -> Tensor:
        """Record a rank and fixed sizes that the caller knows to hold and inference cannot find."""
        if builder.is_local(self):
            sizes = [
                int(dim) if isinstance(dim, (int, np.integer)) and dim >= 0 else _ANY_SIZE for dim in dims
            ]
            self.narrow_to(TensorType(self.dtype, tuple(sizes)))
        return self

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self if self.dtype == as_dtype(dtype) else op.Cast(self, to=as_dtype(dtype))

    def reshape(self, *shape: Size | Sizes) -> Tensor:
        """As in numpy: -1 is worked out, and 0 is a size like any other."""
        return op.Reshape(self, literals.vector(_spread(shape)), allowzero=1)

    def flatten(self, start: int = 0, end: int = -1) -> Tensor:
        """Merge the axes from `start` to `end`, both included."""
        if (start, end) == (0, -1) or self.rank == 0:
            return self.reshape(-1)
        start, end, shape = self.axis(start), self.axis(end), self.shape
        if (start, end) == (1, self.rank - 1) and self.rank > 2:
            return op.Flatten(self)
        others = shape[:start] + shape[end + 1 :]
        # -1 cannot be worked out beside a size that may be zero.
        inferable = all(isinstance(size, int) and size for size in others)
        merged = -1 if inferable else math.prod(shape[start : end + 1])
        return self.reshape(*shape[:start], merged, *shape[end + 1 :])

    def transpose(self, *perm: int | Sequence[int]) -> Tensor:
        order = _counted_from_front(tuple(map(int, _spread(perm))))
        if not order or type(self) is not Tensor:
            return op.Transpose(self, perm=order or None)
        return simplify.transposed(self, order)

    def swapaxes(self, a: int, b: int) -> Tensor:
        perm = list(range(self.rank))
        perm[self.axis(a)], perm[self.axis(b)] = self.axis(b), self.axis(a)
        return self.transpose(perm)

    def moveaxis(self, source: int, destination: int) -> Tensor:
        perm = list(range(self.rank))
        perm.insert(self.axis(destination), perm.pop(self.axis(source)))
        return self.transpose(perm)

    @property
    def T(self) -> Tensor:  # noqa: N802
        return self.transpose()

    @property
    def mT(self) -> Tensor:  # noqa: N802
        return self.swapaxes(-1, -2)

    def squeeze(self, axis: Axes = None) -> Tensor:
        axes = None if axis is None else literals.vector(axis)
        return self if axes is not None and axes.dims == (0,) else op.Squeeze(self, axes)

    def unsqueeze(self, axis: int | Iterable[int] | Tensor) -> Tensor:
        return op.Unsqueeze(self, literals.vector(axis))

    def reduce(self, reduction: str, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Apply one of ONNX's reductions. As in numpy, None is every axis and () is none."""
        axes = None if axis is None else literals.vector(axis)
        unsure = axes is not None and (not is_static(axes.dims) or axes.dims == (0,))
        result: Tensor = op.call(reduction, self, axes, keepdims=keepdims, noop_with_empty_axes=unsure)
        return result

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return (self.astype(INT64) if self.dtype == BOOL else self).reduce("ReduceSum", axis, keepdims)

    def prod(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return (self.astype(INT64) if self.dtype == BOOL else self).reduce("ReduceProd", axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        whole = self.dtype == BOOL or is_integer(self.dtype)
        return (self.astype(np.float64) if whole else self).reduce("ReduceMean", axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self.reduce("ReduceMax", axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self.reduce("ReduceMin", axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self.astype(BOOL).max(axis, keepdims)

    def all(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self.astype(BOOL).min(axis, keepdims)

    def __getitem__(self, index: Any) -> Tensor:
        return indexing.getitem(self, index)

    def __len__(self) -> int:
        length = self.dims[0] if self.dims else None
        if not isinstance(length, int):
            raise UnsupportedError(f"the length of a {self.type} must be known before the run")
        return length

    def __iter__(self) -> Iterator[Tensor]:
        return iter([self[index] for index in range(len(self))])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        # numpy 1 takes no None for `copy`.
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        asked: dict[str, Any] = {"max_version": max_version, "dl_device": dl_device, "copy": copy}
        given = {name: value for name, value in asked.items() if value is not None}
        return np.array(self.numpy()).__dlpack__(stream=stream, **given)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> Any:
        return self.numpy().item()

    def __bool__(self) -> bool:
        if self.is_constant and self.size != 1:
            raise UnsupportedError(f"a condition is one value, not {self.type}; use any(), all() or op.Where")
        return bool(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __neg__(self) -> Tensor:
        return op.Neg(self)

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return op.Abs(self)

    def __invert__(self) -> Tensor:
        return op.BitwiseNot(self) if is_integer(self.dtype) else op.Not(self)

    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", reflected=True)
    __mod__, __rmod__ = _binary("%"), _binary("%", reflected=True)
    __pow__, __rpow__ = _binary("**"), _binary("**", reflected=True)
    __matmul__, __rmatmul__ = _binary("@"), _binary("@", reflected=True)
    __and__, __rand__ = _binary("&"), _binary("&", reflected=True)
    __or__, __ror__ = _binary("|"), _binary("|", reflected=True)
    __xor__, __rxor__ = _binary("^"), _binary("^", reflected=True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", reflected=True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _binary("==")(self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _binary("!=")(self, other)


class Number(Tensor):
    """A Python number that only a run can tell: like a literal, it takes its neighbour's type."""

    __slots__ = ("reference",)
    reference: AttributeReference | None  # set where it is an attribute of the enclosing function

    @staticmethod
    def of(x: Tensor, reference: AttributeReference | None = None) -> Number:
        number = builder.alias(x, Number)
        number.reference = reference
        return number

    def __neg__(self) -> Tensor:
        return self * -1

    def __abs__(self) -> Tensor:
        return Number.of(op.Abs(self))


@functools.lru_cache(maxsize=1 << 10)
def _counted_from_front(perm: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(normal_axis(axis, len(perm)) for axis in perm)


def _spread(arguments: tuple[Any, ...]) -> Any:
    """Both `f(1, 2)` and `f([1, 2])`."""
    lone = len(arguments) == 1 and not isinstance(arguments[0], (int, np.integer))
    return arguments[0] if lone else arguments


from onnxport.tensor import arithmetic, builder, indexing, literals, op, simplify  # noqa: E402
