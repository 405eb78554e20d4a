"""Tensors as windows on storages, and the `torch.save` files that older archives keep them in.

Those are pickles. No name in one is ever imported: the few that describe a tensor stand for records of ours.
"""

import io
import pickle
import pickletools
from typing import Any, NamedTuple

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.pytorch.schema import ELEMENTS, element_type
from onnxport.formats.pytorch.zips import Zip
from onnxport.graph.dtypes import Array, DType

_STORAGES = {"Byte": 1, "Char": 2, "Short": 3, "Int": 4, "Long": 5, "Half": 6, "Float": 7, "Double": 8}
_STORAGES |= {"ComplexFloat": 10, "ComplexDouble": 11, "Bool": 12, "BFloat16": 13, "Untyped": 1}
_TYPES = {f"{kind}Storage": code for kind, code in _STORAGES.items()}
_TYPES |= {name: code for code, (name, _) in ELEMENTS.items()}
# A pickle is a program, and a damaged one calls and indexes whatever is at hand.
_DAMAGE = (
    pickle.UnpicklingError,
    EOFError,
    ValueError,
    OverflowError,
    TypeError,
    AttributeError,
    LookupError,
)


class Stored(NamedTuple):
    """A tensor. The strides and the offset count elements."""

    storage: str  # tensors that share memory have the same
    data: memoryview
    dtype: DType
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    def array(self, name: str) -> Array:
        width = self.dtype.itemsize
        try:
            if 0 in self.sizes:
                return np.empty(self.sizes, self.dtype)
            if min(*self.strides, self.offset, len(self.data) - 1) < 0:
                raise ValueError("it starts outside")
            strides = [stride * width for stride in self.strides]
            array: Array = np.ndarray(self.sizes, self.dtype, self.data, self.offset * width, strides)
            return array
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidModelError(
                f"the data of {name!r} ({self.dtype.name}{list(self.sizes)}) does not fit in its storage"
            ) from error


class _Entries(dict[str, Any]):
    """A state dict, which has attributes too."""


class _Records(pickle.Unpickler):
    def __init__(self, archive: Zip, folder: str, what: str):
        content = bytes(archive[f"{folder}data.pkl"])
        # The unpickler would make room for every index up to the highest.
        if any(
            "PUT" in code.name and int(at or 0) > len(content) for code, at, _ in pickletools.genops(content)
        ):
            raise pickle.UnpicklingError("an index is out of range")
        super().__init__(io.BytesIO(content))
        self._archive, self._folder, self._what = archive, folder, what

    def find_class(self, module: str, name: str, /) -> Any:
        """Each function is a new one, since a pickle can set attributes of what it is given."""
        if module in ("torch", "torch.storage") and name in _TYPES:
            return _TYPES[name]
        match module, name:
            case "collections", "OrderedDict":
                return lambda: _Entries()
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, *place: _placed(storage, *place)
            case "torch._utils", "_rebuild_tensor_v3":
                return lambda storage, *place: _placed(
                    storage._replace(dtype=element_type(place[5])), *place[:5], *place[6:]
                )
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "torch._tensor", "_rebuild_from_type_v2":
                raise UnsupportedError(
                    f"{self._what} holds a tensor of a subclass, whose code is not in the file; export the "
                    "program after run_decompositions(), which takes apart one that wraps plain tensors"
                )
        raise UnsupportedError(f"{self._what} holds a {module}.{name}, and only plain tensors are read")

    def persistent_load(self, pid: Any, /) -> Stored:
        _, code, key, *_ = pid
        data = self._archive[f"{self._folder}data/{key}"]
        return Stored(f"{self._what}/{key}", data, element_type(code), (), (), 0)


def _placed(
    storage: Stored, offset: int, sizes: Any, strides: Any, _: bool, __: object, flags: Any = None
) -> Stored:
    if flags and any(flags.values()):
        raise UnsupportedError("a weight is a conjugated or negated view; resolve it before the export")
    return storage._replace(
        sizes=tuple(map(int, sizes)), strides=tuple(map(int, strides)), offset=int(offset)
    )


def unpickled(data: memoryview, what: str) -> object:
    """What `torch.save` wrote, with a `Stored` for each tensor."""
    archive = Zip(data, what)
    folder = next((name.removesuffix("data.pkl") for name in archive.names if name.endswith("/data.pkl")), "")
    try:
        return _Records(archive, folder, what).load()
    except _DAMAGE as error:
        raise InvalidModelError(f"{what} is not a sound pickle ({error})") from error
