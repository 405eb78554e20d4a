"""A graph as text, for people.

graph(x: float32[N, 4]):
  %0: float32[N, 2] = MatMul(x, float32[4, 2]{...})
  y: float32[N, 2] = Softmax(%0, axis=1)
  return y
"""

from collections.abc import Iterator, Sequence

import numpy as np

from onnxport.base.text import printable
from onnxport.graph.nodes import Graph, Model, Node, Value
from onnxport.graph.schemas import schema_of

_MOST_ELEMENTS = 8
_INDENT = "  "


def as_text(model: Model[Value]) -> str:
    """Attributes that have their defaults are left out, and so are the elements of large constants."""
    graph = model.graph
    names = dict(zip(graph.outputs, model.output_names, strict=True))
    names |= zip(graph.inputs, model.input_names, strict=True)
    return "\n".join(map(printable, _Printer(names).graph("graph", graph)))


class _Printer:
    def __init__(self, names: dict[Value, str]):
        self._names = names
        self._count = 0

    def graph(self, title: str, graph: Graph[Value]) -> Iterator[str]:
        yield f"{title}({self._declared(graph.inputs)}):"
        yield from (_INDENT + line for node in graph.nodes for line in self._node(node))
        yield f"{_INDENT}return {', '.join(map(self._operand, graph.outputs))}"

    def _node(self, node: Node[Value]) -> Iterator[str]:
        defaults = {} if node.domain else schema_of(node.op).defaults
        bodies = {name: value for name, value in node.attrs.items() if isinstance(value, Graph)}
        settings = {name: _setting(value) for name, value in node.attrs.items() if name not in bodies}
        changed = [f"{k}={text}" for k, text in settings.items() if text != _setting(defaults.get(k))]
        op = f"{node.domain.name}.{node.op}" if node.domain else node.op
        arguments = ", ".join([*map(self._operand, node.inputs), *changed])
        yield f"{self._declared(node.outputs)} = {op}({arguments})"
        yield from (_INDENT + line for name, body in bodies.items() for line in self.graph(name, body))

    def _declared(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self._operand(value)}: {value.type}" for value in values)

    def _operand(self, value: Value | None) -> str:
        if value is None:
            return "_"
        if value.data is not None:
            return f"{value.type}{{...}}" if value.known is None else _setting(value.known, str(value.type))
        if value not in self._names:
            self._names[value] = f"%{self._count}"
            self._count += 1
        return self._names[value]


def _setting(value: object, type: str = "array") -> str:
    if isinstance(value, np.ndarray):
        return _setting(value.tolist()) if value.size <= _MOST_ELEMENTS else f"{type}{{...}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_setting, value))}]"
    return f"{value:.7g}" if isinstance(value, float) else repr(value)
