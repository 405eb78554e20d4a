"""What a graph expects of an input, as told by the first things that it does with it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto

from onnxport.graph.dtypes import FLOAT64, STRING, Array, is_float, is_integer
from onnxport.graph.families import RANDOM
from onnxport.graph.protos import attribute_value
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.simplify import producer, source_through

_LEAST_NORMALISING_FACTOR, _LARGEST_NORMALISING_FACTOR = 16, 1 << 16
_LARGEST_READ = 1 << 22  # elements of a constant
_MOVING = frozenset(
    """Cast Compress Concat Expand Flatten Gather GatherND Identity Pad Reshape Slice Split Squeeze Tile
    Transpose Unsqueeze Where""".split()
)
# An index that goes through these is an index still.
_KEEPING_INDICES = _MOVING | set("Abs Add Clip Max Min Mod Sub".split())
_ORDERING = frozenset({"Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
_EXCEEDED = frozenset({("Greater", 1), ("GreaterOrEqual", 1), ("Less", 0), ("LessOrEqual", 0)})
# Dropout is `floor(kept + noise)` or `noise >= dropped`. With these values it drops nothing.
_DROPPING_NOTHING = {"Add": 1.0, "GreaterOrEqual": 0.0}


class Expectation(NamedTuple):
    tables: Sequence[Array]  # the keys among which it is looked up
    is_split: bool  # whether it is text whose words are looked up
    bound: int | None  # the length of the shortest table that it indexes
    span: tuple[float, float] | None  # of the boundaries between which it is sorted
    is_threshold: bool  # whether all that is done with it is to ask what exceeds it
    magnitude: float
    setting: float | None  # the value with which it turns dropout off


def expected_of(graph: Graph, x: Tensor) -> Expectation:
    readers = list(_readers(graph, x, _keeps_values))
    return Expectation(
        [keys for node, _ in readers if (keys := _keys(node)) is not None],
        any(node.op.startswith(("StringSplit", "StringRegexSplit")) for node, _ in readers),
        _index_bound(graph, x),
        _span([node for node, _ in readers if node.op in _ORDERING]),
        all(node.op in _MOVING or (node.op, position) in _EXCEEDED for node, position in readers)
        and any(node.op in _ORDERING for node, _ in readers),
        _magnitude(graph, x),
        _dropout_setting(graph, x) if x.dims == () and is_float(x.dtype) else None,
    )


def is_only_broadcast(graph: Graph, x: Tensor) -> bool:
    """Such an input, as a recurrent state may be, suits any others if its own sizes are 1."""
    users = graph.users[x]
    return bool(users) and all(node and node.op == "Expand" and node[0] is x for node in users)


def _readers(graph: Graph, x: Tensor, passes: Callable[[Node, Tensor], bool]) -> Iterator[tuple[Node, int]]:
    """Each node that gets `x`, or a result that `passes` it on, with the position of that operand."""
    carriers = {x}
    for node in graph.walk():
        positions = [k for k, operand in enumerate(node.inputs) if operand in carriers]
        yield from ((node, position) for position in positions)
        carriers.update(y for y in node.outputs if positions and passes(node, y))


def _keeps_values(node: Node, result: Tensor) -> bool:
    """Text is only tidied on its way to a vocabulary, whose words are tidy already."""
    is_text = node.dependencies[0].dtype == STRING
    return result.dtype == STRING if is_text else node.op in _MOVING and result.dtype != STRING


def _keeps_indices(node: Node, result: Tensor) -> bool:
    """Arithmetic on floats makes coordinates, which are no reason for whole numbers."""
    return node.op in _KEEPING_INDICES and (node.op not in ("Add", "Sub") or is_integer(result.dtype))


def _keys(node: Node) -> Array | None:
    """A table of bytes that are no text is no vocabulary."""
    keys = node.attrs.get("keys_strings") or node.attrs.get("keys_int64s")
    keys = attribute_value(keys) if isinstance(keys, AttributeProto) else keys  # as an ONNX source holds them
    return np.array(keys) if keys and not any(isinstance(key, bytes) for key in keys) else None


def _index_bound(graph: Graph, x: Tensor) -> int | None:
    bounds = []
    for node, position in _readers(graph, x, _keeps_indices):
        if node.op in ("Gather", "GatherElements", "GatherND") and position == 1:
            dims = node[0].dims
            bounds.append(dims and dims[node.attrs.get("axis", node.attrs.get("batch_dims", 0))])
        elif node.op == "OneHot" and position == 0 and node[1].known is not None:
            bounds.append(int(node[1].known.item()))
        elif node.op == "Equal":
            bounds.append(_classes_in(node[1 - position]))
    return min((bound for bound in bounds if isinstance(bound, int)), default=None)


def _classes_in(x: Tensor) -> int | None:
    """JAX writes a one-hot as a comparison with 0, 1, 2 and so on along the last axis."""
    x = source_through(x, "Expand")
    if x.data is None or not x.data.shape or x.dtype == STRING or x.data.size > _LARGEST_READ:
        return None
    count = x.data.shape[-1]
    return count if count > 1 and (x.numpy() == np.arange(count)).all() else None


def _span(comparisons: Sequence[Node]) -> tuple[float, float] | None:
    """A lone boundary is mostly a check or a mask, and tells nothing of the input's range."""
    known = (y.known for node in comparisons for y in node.dependencies)
    for edges in (x.astype(FLOAT64) for x in known if x is not None and x.ndim == 1):
        if len(finite := np.unique(edges[np.isfinite(edges)])) > 1:
            margin = (finite[-1] - finite[0]) / len(finite)
            return max(finite[0] - margin, 0 if finite[0] >= 0 else -np.inf), finite[-1] + margin
    return None


def _magnitude(graph: Graph, x: Tensor) -> float:
    """An input that the graph begins by dividing by 255, or by taking 127 from, has pixels."""
    while len(users := graph.users[x]) == 1 and (node := users[0]) is not None:
        number = next((y.known for y in node.dependencies if y.known is not None and is_float(y.dtype)), None)
        if node.op == "Div" and node[1] is x and number is not None:
            return 4 * float(np.abs(number).max()) or 1.0  # so that the quotient is below 1
        if node.op in ("Add", "Div", "Mul", "Sub") and number is not None and number.any():
            size = float(np.abs(number).max())
            expected = {"Div": size, "Mul": 1 / size}.get(node.op, 2 * size)
            return expected if _LEAST_NORMALISING_FACTOR <= expected <= _LARGEST_NORMALISING_FACTOR else 1.0
        if node.op not in _KEEPING_INDICES | {"Resize"}:
            break
        x = node.output
    return 1.0


def _dropout_setting(graph: Graph, x: Tensor) -> float | None:
    noise: set[Tensor] = set()
    for node in graph.walk():
        if node.op not in RANDOM and noise.isdisjoint(node.inputs):
            continue
        noise.update(node.outputs)
        for operand in node.dependencies if node.op in _DROPPING_NOTHING else ():
            if (setting := _solved(operand, x, _DROPPING_NOTHING[node.op])) is not None:
                return setting
    return None


def _solved(y: Tensor, x: Tensor, value: float) -> float | None:
    """The `x` for which `y` has this value, where `y` is `x` taken from one any number of times."""
    y = source_through(y, "Cast")
    if (node := producer(y, "Sub")) and node[0].known is not None and (node[0].known == 1).all():
        return _solved(node[1], x, 1 - value)
    return value if y is x else None
