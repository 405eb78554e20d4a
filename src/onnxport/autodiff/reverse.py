"""The backward sweep."""

import functools
from collections.abc import Callable, Sequence

from onnxport.autodiff.table import RULES
from onnxport.errors import UnsupportedError
from onnxport.graph.dtypes import UNKNOWN, is_float
from onnxport.graph.nodes import Graph, Node
from onnxport.lowering.decompositions import decompositions_of
from onnxport.lowering.decompositions.table import Decomposition
from onnxport.tensor import Tensor, builder, full_like, parameter
from onnxport.tensor.rebuild import inline

# Small changes of the inputs leave their results as they are.
LOCALLY_CONSTANT = frozenset(
    "Bernoulli Ceil EyeLike Floor Hardmax RandomNormalLike RandomUniformLike Round Sign".split()
)
# Their integers stand for real numbers, so a gradient of zero would mislead.
_QUANTIZING = frozenset({"DynamicQuantizeLinear", "QuantizeLinear"})


class Detached(Tensor):
    """A value through which no gradient flows back."""

    __slots__ = ()


class _InapplicableError(Exception):
    """A decomposition does not apply to a node."""


def gradients(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], sources: Sequence[Tensor]
) -> list[Tensor]:
    """For each source, the gradient of the sum of all `output * seed`."""
    nodes, active = Graph([], outputs, builder.current_scope()).nodes, set(sources)
    for node in nodes:
        if node.op not in LOCALLY_CONSTANT and not active.isdisjoint(node.dependencies):
            if node.op in _QUANTIZING:
                raise UnsupportedError(
                    f"{_subject(node)} has no gradient; load the model with dequantize=True"
                )
            active.update(y for y in node.outputs if is_differentiable(y) and not isinstance(y, Detached))
    totals: dict[Tensor, Tensor] = {}

    def add(x: Tensor, g: Tensor) -> None:
        g = g if x.dims is None or g.dims == x.dims else g.reshape(x.shape)
        totals[x] = totals[x] + g if x in totals else g

    for y, seed in zip(outputs, seeds, strict=True):
        if seed is not None and y in active:
            add(y, seed)
    for node in reversed(nodes):
        wanted = [x for x in dict.fromkeys(node.dependencies) if x in active]
        if wanted and any(y in totals and not isinstance(y, Detached) for y in node.outputs):
            for x, g in _backward(node, [totals.get(y) for y in node.outputs], wanted):
                add(x, g)
    return [totals[x] if x in totals else full_like(x, 0) for x in sources]


def is_differentiable(x: Tensor) -> bool:
    return is_float(x.dtype) or x.dtype == UNKNOWN


def pullback(
    function: Callable[..., Sequence[Tensor]], arguments: Sequence[Tensor], seeds: Sequence[Tensor | None]
) -> list[Tensor]:
    """The gradients of a function's arguments, from those of its results."""

    def differentiated(*stand_ins: Tensor) -> list[Tensor]:
        return gradients(function(*stand_ins), seeds, stand_ins)

    return isolated(differentiated, arguments)


def isolated(function: Callable[..., Sequence[Tensor]], arguments: Sequence[Tensor]) -> list[Tensor]:
    """Call a function on stand-ins, which cannot fold, coincide or be simplified into what made them."""
    stand_ins = [parameter(x.type) for x in arguments]
    with builder.new_subgraph() as scope:
        results = function(*stand_ins)
    return inline(Graph(stand_ins, results, scope), arguments)


def _backward(
    node: Node, seeds: Sequence[Tensor | None], wanted: Sequence[Tensor]
) -> list[tuple[Tensor, Tensor]]:
    if node.domain is None:
        found = RULES[node.op](node, seeds, wanted) if node.op in RULES else None
        if found is not None:
            return _needed(node, found, wanted)
        for decomposition in decompositions_of(node.op):
            try:
                results = pullback(functools.partial(_decomposed, decomposition, node, wanted), wanted, seeds)
            except _InapplicableError:
                continue
            return list(zip(wanted, results, strict=True))
    raise UnsupportedError(f"{_subject(node)} has no gradient")


def _needed(
    node: Node, found: Sequence[Tensor | None], wanted: Sequence[Tensor]
) -> list[tuple[Tensor, Tensor]]:
    operands = wanted if node.subgraphs else node.inputs
    pairs = []
    for index, x in enumerate(operands):
        if x is not None and any(x is each for each in wanted):
            g = found[index] if index < len(found) else None
            if g is None:
                raise UnsupportedError(f"{_subject(node)} has no gradient for its input {index}")
            pairs.append((x, g))
    return pairs


def _decomposed(
    decomposition: Decomposition, node: Node, wanted: Sequence[Tensor], *stand_ins: Tensor
) -> Sequence[Tensor]:
    replaced: dict[Tensor | None, Tensor] = dict(zip(wanted, stand_ins, strict=True))
    twin = Node(node.op, tuple(replaced.get(x, x) for x in node.inputs), node.attrs, None, node.origin)
    twin.outputs = node.outputs
    with builder.originating(node.origin):
        results = decomposition(twin)
    if results is None:
        raise _InapplicableError
    return results


def _subject(node: Node) -> str:
    return f"{node.origin}: {node.op}" if node.origin else node.op
