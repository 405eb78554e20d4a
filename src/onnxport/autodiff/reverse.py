"""The backward sweep."""

import functools
from collections.abc import Callable, Sequence

from onnxport.autodiff import quantization
from onnxport.autodiff.sequences import added, zeros_like
from onnxport.autodiff.table import EQUIVALENTS, RULES
from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import FLOAT32, UNKNOWN, is_float
from onnxport.lowering.decompositions import decompositions_of
from onnxport.lowering.decompositions.table import Decomposition
from onnxport.tensor import Tensor, builder, parameter, surrogates
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.rebuild import inline

# Small changes of the inputs leave their results as they are.
LOCALLY_CONSTANT = frozenset(
    "Bernoulli Ceil EyeLike Floor Hardmax RandomNormalLike RandomUniformLike Round Sign".split()
)
_ADVICE = "load the model with dequantize=True"


class _InapplicableError(Exception):
    """A decomposition does not apply to a node."""


def gradients(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], sources: Sequence[Tensor]
) -> list[Tensor]:
    """For each source, the gradient of the sum of all `output * seed`."""
    nodes, active = _carrying_nodes(outputs), set(sources)
    steps: set[Tensor] = set()
    for node in nodes:
        if not active.isdisjoint(_followed(node)):
            steps.update(rounded := quantization.steps_of(node, steps))
            active.update(rounded, filter(is_differentiable, node.outputs))
    if not steps.isdisjoint(outputs):
        raise UnsupportedError(f"a quantized result of a function, branch or loop has no gradient; {_ADVICE}")
    totals: dict[Tensor, Tensor] = {}

    def add(x: Tensor, g: Tensor) -> None:
        g = g if x.dims is None or g.dims == x.dims else g.reshape(x.shape)
        totals[x] = added(totals[x], g) if x in totals else g

    for y, seed in zip(outputs, seeds, strict=True):
        if seed is not None and y in active:
            add(y, seed)
    for node in reversed(nodes):
        wanted = [x for x in dict.fromkeys(_followed(node)) if x in active]
        if wanted and any(y in totals for y in node.outputs):
            is_rounded = not steps.isdisjoint([*wanted, *node.outputs])
            backward = functools.partial(_straight_through, steps) if is_rounded else _backward
            for x, g in backward(node, [totals.get(y) for y in node.outputs], wanted):
                add(x, g)
    return [totals[x] if x in totals else zeros_like(x) for x in sources]


def _followed(node: Node) -> list[Tensor]:
    """The values that a gradient may flow back into."""
    if node.domain is surrogates.DOMAIN:
        return node.dependencies[1:]
    return [] if node.op in LOCALLY_CONSTANT else node.dependencies


def _carrying_nodes(outputs: Sequence[Tensor]) -> list[Node]:
    """The nodes that a gradient can reach from the outputs, in the order of building."""
    reached, nodes = set(outputs), []
    for node in reversed(Graph([], outputs, builder.current_scope()).nodes):
        if not reached.isdisjoint(node.outputs):
            reached.update(_followed(node))
            nodes.append(node)
    return nodes[::-1]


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
    if node.domain is surrogates.DOMAIN:
        return [(node[1], seed) for seed in seeds if seed is not None]
    if node.domain is None:
        found = RULES[node.op](node, seeds, wanted) if node.op in RULES else None
        if found is not None:
            return _needed(node, found, wanted)
        for decomposition in (*EQUIVALENTS.of(node.op), *decompositions_of(node.op)):
            try:
                results = pullback(functools.partial(_decomposed, decomposition, node, wanted), wanted, seeds)
            except _InapplicableError:
                continue
            return list(zip(wanted, results, strict=True))
    raise UnsupportedError(f"{_subject(node)} has no gradient")


def _straight_through(
    steps: set[Tensor], node: Node, seeds: Sequence[Tensor | None], wanted: Sequence[Tensor]
) -> list[tuple[Tensor, Tensor]]:
    """For a node that reads or gives quantized values."""
    is_looked_up = node.op.startswith("Gather") and node[1] in steps
    if node.subgraphs or node.domain or is_looked_up or node.op.startswith("Bit"):
        raise UnsupportedError(f"{_subject(node)} has no gradient for quantized values; {_ADVICE}")
    (form,) = EQUIVALENTS.of(node.op) or [quantization.on_floats]
    floats = [x.astype(FLOAT32) if x in steps else x for x in wanted]
    results = pullback(functools.partial(_decomposed, form, node, wanted), floats, seeds)
    return list(zip(wanted, results, strict=True))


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
    twin.give(node.outputs)
    with builder.originating(node.origin):
        results = decomposition(twin)
    if results is None or (decomposition is not quantization.on_floats and _repeats(results[0].node, twin)):
        raise _InapplicableError
    return results


def _repeats(new: Node | None, old: Node) -> bool:
    """A decomposition that only tidies attributes gives the node back once they are tidy."""
    if new is None or new.op != old.op or new.attrs != old.attrs:
        return False
    return list(map(id, new.inputs)) == list(map(id, old.inputs))


def _subject(node: Node) -> str:
    return f"{node.origin}: {node.op}" if node.origin else node.op
