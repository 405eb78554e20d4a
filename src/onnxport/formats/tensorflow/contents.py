"""TensorFlow keeps its weights in nodes."""

import math
from collections.abc import Iterator

from onnxport.formats.contents import Contents, Stored, as_stored

_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")


class TensorFlowContents(Contents):
    markers = frozenset({"_Arg", "_Retval"})

    def stored(self) -> Iterator[Stored]:
        yield from super().stored()
        for node in self.model.graph.walk():
            known = {**node.facts, **node.attrs}
            if node.op in _VARIABLES and known.get("shape") is not None:
                yield Stored(known["resource"], known["dtype"], max(math.prod(known["shape"]), 0))
            elif node.op == "Const" and "value" in known:
                value = known["value"]
                yield from as_stored(node.name, value() if callable(value) else value.data)
