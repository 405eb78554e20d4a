"""Names for values and nodes: the source's own where there is one, and always unique."""

from collections import Counter
from collections.abc import Iterable

from onnxport.graph.nodes import Label


class Names:
    def __init__(self, reserved: Iterable[str] = ()):
        self._taken = set(reserved)
        self._suffixes = Counter[str]()

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._suffixes[wanted] += 1
            name = f"{wanted}__{self._suffixes[wanted]}"
        self._taken.add(name)
        return name


def label_name(label: Label) -> str:
    """`relu/perm_0_2_3_1` is the value that, transposed so, is the source's tensor `relu`."""
    if label.perm is None:
        return label.name
    return f"{label.name}/perm_{'_'.join(map(str, label.perm))}"
