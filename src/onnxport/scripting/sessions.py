"""Sessions that are kept from call to call.

Python may give another graph on each call, since a function can read anything. So a session is found by
the graph itself, which is far quicker to trace than to load.
"""

import hashlib
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from onnx import AttributeProto

from onnxport.graph import nodes
from onnxport.graph.dtypes import STRING
from onnxport.graph.nodes import frozen
from onnxport.graph.weights import SMALL
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Model

Kept = TypeVar("Kept")
Runner = Callable[[Sequence[Any]], list[Any]]


def compiled(graph: Graph) -> Runner:
    """A function from an array for each input to one for each output."""
    from onnxport.runtimes.session import Session

    inputs = [f"input_{index}" for index in range(len(graph.inputs))]
    session = Session(Model(graph, inputs, [f"output_{index}" for index in range(len(graph.outputs))]))
    return lambda arrays: session.run(dict(zip(inputs, arrays, strict=True)))


class Recent(Generic[Kept]):
    """The values that were last asked for."""

    def __init__(self, limit: int):
        self._limit = limit
        self._kept: dict[Hashable, Kept] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        value = self._kept.get(key)
        value = make() if value is None else value
        with self._lock:
            self._kept.pop(key, None)
            self._kept[key] = value
            if len(self._kept) > self._limit:
                del self._kept[next(iter(self._kept))]
        return value


def fingerprint(graph: Graph) -> Hashable:
    """Equal for two graphs only if they compute the same."""
    numbers: dict[Tensor, int] = {}

    def value(x: Tensor | None) -> Hashable:
        if x is None:
            return None
        return _contents(x) if x.is_constant else numbers.setdefault(x, len(numbers))

    def attribute(item: object) -> Hashable:
        if isinstance(item, nodes.Graph):
            return whole(item)
        if isinstance(item, AttributeProto):
            return item.SerializeToString()
        return frozen(item) if isinstance(item, np.ndarray) else repr(item)  # which tells 0.0 from -0.0

    def whole(graph: Graph) -> Hashable:
        inputs = tuple((value(x), str(x.type)) for x in graph.inputs)
        steps = tuple(
            (node.op, node.domain, tuple(map(value, node.inputs)), tuple(map(value, node.outputs)))
            + tuple((name, attribute(item)) for name, item in node.attrs.items())
            for node in graph.nodes
        )
        return inputs, steps, tuple(map(value, graph.outputs))

    return whole(graph)


@dataclass(frozen=True)
class _Unchanging:
    """An array that nobody can write to is known by its address, which it keeps as long as it is held."""

    address: int
    array: object = field(compare=False)


def _contents(x: Tensor) -> Hashable:
    data = x.data
    if isinstance(data, np.ndarray) and data.size > SMALL and data.flags.owndata and not data.flags.writeable:
        return _Unchanging(id(data), data)
    array = x.numpy()
    if array.size <= SMALL or array.dtype == STRING:
        return frozen(array)
    return array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
