"""Names for values and nodes: the source's own where there is one, and always unique."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache

from onnxport.graph.nodes import Label

_UNSIGNED = "/unsigned"
_REORDERED = re.compile(r"(.*)/perm_(\d+(?:_\d+)*)", re.DOTALL)


class Names:
    def __init__(self, reserved: Iterable[str] = ()):
        self._taken = set(reserved)
        self._suffixes = Counter[str]()

    def unique(self, wanted: str, avoided: Container[str] = ()) -> str:
        name = wanted
        while name in self._taken or name in avoided:
            self._suffixes[wanted] += 1
            name = f"{wanted}__{self._suffixes[wanted]}"
        self._taken.add(name)
        return name


def label_name(label: Label) -> str:
    """`relu/perm_0_2_3_1` is the value that, transposed so, is the source's tensor `relu`."""
    return label.name + _suffix(label.perm, label.is_unsigned)


@lru_cache(maxsize=1 << 8)
def _suffix(perm: tuple[int, ...] | None, is_unsigned: bool) -> str:
    return ("" if perm is None else f"/perm_{'_'.join(map(str, perm))}") + _UNSIGNED * is_unsigned


def label_of(name: str) -> Label:
    """The inverse of `label_name`."""
    bare, is_unsigned = name.removesuffix(_UNSIGNED), name.endswith(_UNSIGNED)
    if reordered := _REORDERED.fullmatch(bare):
        return Label(reordered[1], tuple(map(int, reordered[2].split("_"))), is_unsigned)
    return Label(bare, None, is_unsigned)
