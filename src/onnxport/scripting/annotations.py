"""Tensor annotations such as `FLOAT["N", 3]`, and the check of a value against them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import UNKNOWN, DType, onnx_name
from onnxport.graph.types import TensorType, tensor_type
from onnxport.tensor import Tensor, as_tensor
from onnxport.tensor.literals import fits, is_weak

Shape = tuple[int | str | None, ...]


class Annotation(type):
    """Its instances are classes, so that they combine like any others: `FLOAT[...] | None`."""

    dtype: DType
    shape: Shape | None  # None for any rank
    bare: bool  # written without brackets

    def __getitem__(cls, shape: object) -> Annotation:
        if not cls.bare:
            raise UsageError(f"{cls} has a shape already")
        return annotation(cls.dtype, None if shape is ... else shape if type(shape) is tuple else (shape,))

    def __repr__(cls) -> str:
        return cls.__name__

    def input_type(cls) -> TensorType:
        """A model's input must have a rank, and a bare annotation stands for a scalar there."""
        return tensor_type(cls.dtype, () if cls.bare else cls.shape)


def annotation(dtype: DType, shape: Iterable[int | str | None] | None, *, bare: bool = False) -> Annotation:
    dims = None if shape is None else tuple(shape)
    if dims is not None and not all(isinstance(dim, int | str | None) for dim in dims):
        raise UsageError(f"each dim of an annotation is a number, a name or None, unlike those of {dims}")
    dims = dims and tuple(None if dim == -1 else dim for dim in dims)
    listed = "..." if dims is None else ", ".join(map(repr, dims)) or "()"
    name = onnx_name(dtype).upper() + ("" if bare else f"[{listed}]")
    return Annotation(name, (), {"__module__": "onnxport.types", "dtype": dtype, "shape": dims, "bare": bare})


def annotation_of(type: TensorType) -> Annotation:
    shape = None if type.dims is None else [dim if isinstance(dim, int) else dim.name for dim in type.dims]
    return annotation(type.dtype, shape)


def alternatives(hint: object) -> list[Any]:
    """The members of a union or a constrained type variable, without None."""
    if isinstance(hint, TypeVar):
        members = hint.__constraints__ or (hint.__bound__ or Any,)
    elif get_origin(hint) in (Union, UnionType):
        members = get_args(hint)
    else:
        return [] if hint is NoneType else [hint]
    return [option for member in members for option in alternatives(member)]


def annotations_in(hint: object) -> list[Annotation]:
    options = alternatives(hint)
    return options if all(isinstance(option, Annotation) for option in options) else []


def checked(value: Any, allowed: Sequence[Annotation], sizes: dict[str, int], subject: str) -> Tensor:
    """A value as a tensor that fits one of the annotations. `sizes` gathers the named dims of a call."""
    suitable = (option.dtype for option in allowed if is_weak(value) and fits(value, option.dtype))
    tensor = as_tensor(value, next(suitable, None))
    for option in allowed:
        found = dict(sizes)
        if _matches(tensor, option, found):
            sizes.update(found)
            return tensor
    named = [f"{name} is {size}" for name, size in sizes.items() if name in (allowed[0].shape or ())]
    where = f", where {' and '.join(named)}" if named else ""
    raise UsageError(f"{subject} is {tensor.type}, but must be {' or '.join(map(repr, allowed))}{where}")


def _matches(x: Tensor, wanted: Annotation, sizes: dict[str, int]) -> bool:
    if x.dtype not in (wanted.dtype, UNKNOWN):
        return False
    if x.dims is None or wanted.shape is None:
        return True
    if x.dims == () and wanted.shape == (1,):
        return True  # ONNX's own operators take either for one number
    return len(x.dims) == len(wanted.shape) and all(
        size == (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
        for size, dim in zip(x.dims, wanted.shape, strict=True)
        if isinstance(size, int) and dim is not None
    )
