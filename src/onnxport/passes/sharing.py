"""Stores equal weights once. The builder already shares small constants; these are the large ones."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from onnxport.graph.mapping import to_read
from onnxport.graph.nodes import frozen
from onnxport.graph.tiles import tiles
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

_SAMPLE = 32


def share_weights(model: Model) -> Model:
    alike: defaultdict[Hashable, list[Tensor]] = defaultdict(list)
    originals: dict[Tensor, Tensor] = {}
    operands = (x for node in model.graph.walk() for x in node.inputs)
    large = (x for x in operands if x is not None and x.known is None and x.data is not None)
    for value in dict.fromkeys(large):
        data = value.data
        # Only stored weights: a lazy one would have to be computed to be compared.
        if isinstance(data, np.ndarray) and data.flags.c_contiguous and data.dtype != object:
            candidates = alike[data.shape, frozen(to_read(data.reshape(-1)[:_SAMPLE]))]
            twin = next((other for other in candidates[:8] if _are_equal(other, value)), None)
            if twin is None:
                candidates.append(value)
            else:
                originals[value] = twin

    def substitute(node: Node, inputs: Inputs) -> tuple[Tensor, ...] | None:
        if node.subgraphs or not any(x in originals for x in inputs):
            return None
        return reapply(node, [None if x is None else originals.get(x, x) for x in inputs])

    return rebuild(model, substitute) if originals else model


def _are_equal(a: Tensor, b: Tensor) -> bool:
    """Bit for bit, and a tile at a time, so that neither is ever whole in memory."""
    first, second = (tiles(x.numpy().reshape(-1).view(np.uint8)) for x in (a, b))
    return all(map(np.array_equal, first, second))
