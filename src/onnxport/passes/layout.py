"""Cancels the Transposes that rules put around channels-last operators.

    Conv -> Transpose -> Relu -> Transpose -> Conv      becomes      Conv -> Relu -> Conv

A value's pending permutation is simply the Transpose that makes it. An operator that can work in
any layout takes the value from before that Transpose and puts a new one after itself, where the
builder merges it with the next. The old one is dead unless something else needs it.
"""

import itertools
from collections import Counter
from collections.abc import Iterator

from onnxport.graph.families import BROADCASTING
from onnxport.graph.nodes import NESTING, Label
from onnxport.passes.facts import Facts
from onnxport.passes.movers import MOVERS, PER_PIXEL, Perm, is_per_pixel
from onnxport.passes.rewriting import Rewrites, Site, are_constant, made_by
from onnxport.tensor import Tensor, builder, constant
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import inverse, is_in_order, producer, transposed

# Every input of these is data. For the rest only the first is, and the others describe the work.
_ALL_DATA = BROADCASTING | {"Concat"}

_ABSORBABLE = ("Add", "Sub", "Mul", "Div", "Pad")

SETTLE_TRANSPOSES = Rewrites()


def sink_transposes(model: Model) -> Model:
    graph = model.graph
    if "Transpose" not in graph.operators:
        return model
    worthwhile = _worth_moving(graph)

    def rewrite(node: Node, inputs: Inputs) -> Tensor | list[Tensor] | None:
        if node in worthwhile:
            return _move(node, inputs)
        if node.op != "Transpose" or "perm" not in node.attrs or (x := inputs[0]) is None:
            return None
        if x.node is None or x.node.op not in _ABSORBABLE:
            return transposed(x, node.attrs["perm"]) if _pending(x) else None
        feeds_only_convs = all(user and user.op == "Conv" for user in graph.users[node.output])
        return _hoisted(x, node[0], node.attrs["perm"], graph) if feeds_only_convs else None

    moved = rebuild(model, rewrite, only={"Transpose", *MOVERS})
    return moved if _is_no_worse(moved.graph, graph) else model


def _hoisted(x: Tensor, old: Tensor, perm: Perm, graph: Graph, depth: int = 6) -> Tensor:
    """`x.transpose(perm)`, moved before the scaling and padding that a Conv can then absorb."""
    node = made_by(x, *_ABSORBABLE)
    old_node = node and made_by(old, *_ABSORBABLE)
    if not (depth and node and old_node and len(graph.users[old]) == 1 and builder.is_local(x)):
        return x.transpose(perm)
    if not are_constant(node.inputs[1:]) or node[0].rank != len(perm):
        return x.transpose(perm)
    undoing, data = inverse(tuple(perm)), _data(node, node.inputs)
    first = _hoisted(node[0], old_node[0], perm, graph, depth - 1)
    with builder.originating(node.origin):
        operands = [first, *(_before(value, undoing) for value in data[1:]), *node.inputs[len(data) :]]
        moved = MOVERS[node.op](node, operands, undoing)
    return x.transpose(perm) if moved is None else moved[0][0]


@SETTLE_TRANSPOSES.rewrite("DequantizeLinear", "Transpose", exact=True)
def transpose_integers(dequantize: Node, transpose: Site) -> Tensor | None:
    has_one_scale = dequantize[1].rank == 0
    if not has_one_scale:
        return None
    moved = _cheapest_transpose(dequantize[0], transpose.attrs["perm"])
    return reapply(dequantize, [moved, *dequantize.inputs[1:]])[0]


@SETTLE_TRANSPOSES.rewrite("Transpose", exact=True)
def transpose_as_reshape(transpose: Site) -> Tensor | None:
    x, perm = transpose[0], transpose.attrs["perm"]
    return _cheapest_transpose(x, perm) if _keeps_order(x, perm) else None


def _cheapest_transpose(x: Tensor, perm: Perm) -> Tensor:
    if x.dims is None or not _keeps_order(x, perm):
        return x.transpose(perm)
    reshaped = x.reshape([x.shape[axis] for axis in perm])
    if reshaped.node is None or reshaped.node.op != "Reshape" or reshaped.node[1].is_constant:
        return reshaped
    squeezed = x.squeeze([axis for axis, dim in enumerate(x.dims) if dim == 1])
    return squeezed.unsqueeze([position for position, axis in enumerate(perm) if x.dims[axis] == 1])


def _keeps_order(x: Tensor, perm: Perm) -> bool:
    """Whether a Transpose moves only axes of size 1."""
    return is_in_order(tuple([axis for axis in perm if x.dims is None or x.dims[axis] != 1]))


def _is_no_worse(new: Graph, old: Graph) -> bool:
    """Whether it has no more Transposes that move elements. The old ones are counted only that far."""
    count = sum(1 for _ in _real_transposes(new))
    return len(list(itertools.islice(_real_transposes(old), count))) == count


def _real_transposes(graph: Graph) -> Iterator[Node]:
    transposes = (node for node in graph.walk() if node.op == "Transpose")
    return (node for node in transposes if not _keeps_order(node[0], node.attrs.get("perm", (1, 0))))


def _worth_moving(graph: Graph) -> set[Node]:
    """The nodes that lead to another Transpose, and those that leave no use of the old one behind."""
    facts = Facts(graph)
    movable = [node for node in graph.walk() if node.op in MOVERS and node.domain is None]
    movable = [node for node in movable if node.op not in PER_PIXEL or is_per_pixel(node, facts)]
    leading = _leading_to_transposes(graph, set(movable))

    # These gain nothing by another layout unless a Transpose cancels.
    others = [x for x in movable if x not in leading and x.op not in ("Reshape", "Unsqueeze", *PER_PIXEL)]
    kept = _read_by_others(graph, leading.union(others))
    return leading | {
        n
        for n in others
        if len(n.outputs) == 1 and any(not x.is_constant and x not in kept for x in _data(n, n.inputs))
    }


def _read_by_others(graph: Graph, movers: set[Node]) -> set[Tensor | None]:
    """The values that would still be needed in their old layout."""
    staying = [node for node in graph.walk() if node not in movers and node.op not in ("Shape", "Transpose")]
    graphs = [graph, *(inner for node in staying if node.op in NESTING for inner in node.subgraphs)]
    return {x for node in staying for x in node.inputs}.union(*(inner.outputs for inner in graphs))


def _leading_to_transposes(graph: Graph, movable: set[Node]) -> set[Node]:
    leading: set[Node] = set()
    pending = [node for node in graph.walk() if node.op == "Transpose"]
    while pending:
        for value in pending.pop().inputs:
            if value is not None and (maker := value.node) in movable and maker not in leading:
                leading.add(maker)
                pending.append(maker)
    return leading


def _data(node: Node, inputs: Inputs) -> list[Tensor]:
    return [x for x in (inputs if node.op in _ALL_DATA else inputs[:1]) if x is not None]


def _pending(x: Tensor) -> tuple[int, ...] | None:
    transpose = producer(x, "Transpose")
    # One from outside a loop stays there, where it runs once.
    return transpose.attrs.get("perm") if transpose and builder.is_local(x) else None


def _winning_perm(data: list[Tensor]) -> tuple[int, ...] | None:
    """The one that most operands are pending on, unless more would need a Transpose to take it."""
    if len(data) > 1:
        ranks = [len(x.dims) for x in data if x.dims is not None]
        if len(ranks) < len(data):
            return None
        highest = max(ranks)
        data = [x for x in data if x.rank == highest]
    if len(data) == 1:
        return _pending(data[0])
    votes = Counter(_pending(x) for x in data if not _is_free(x))
    if not votes:
        return next(filter(None, map(_pending, data)), None)
    perm = max(filter(None, votes), key=votes.__getitem__, default=None)
    return None if votes[None] > votes[perm] else perm


def _move(node: Node, inputs: Inputs) -> list[Tensor] | None:
    data = _data(node, inputs)
    if (perm := _winning_perm(data)) is None:
        return None
    operands: list[Tensor | None] = []
    for x in data:
        operands.append(before := _before(x, perm))
        # A Transpose tells its result's rank even where its operand's is unknown.
        if before.dims is None:
            return None
    operands += inputs[len(data) :]
    if (moved := MOVERS[node.op](node, operands, perm)) is None:
        return None
    results, perm = moved[0], tuple(moved[1])
    return [_as_before(old, results[old.index], perm) for old in node.outputs]


def _as_before(old: Tensor, new: Tensor, perm: tuple[int, ...]) -> Tensor:
    """A moved result in the layout that it had."""
    if is_in_order(perm) or not new.rank:
        return new
    if old.label and not old.label.perm and not new.label:
        new.label = Label(old.label.name, perm)
    return transposed(new, perm)


def _is_free(x: Tensor) -> bool:
    """Whether a value can take any layout without moving an element in a run."""
    dequantize = producer(x, "DequantizeLinear")
    is_stored = (x if dequantize is None else dequantize[0]).is_constant
    return is_stored or sum(dim != 1 for dim in x.ranked_dims) <= 1


def _before(x: Tensor, perm: Perm) -> Tensor:
    """The value that gives `x`, or broadcasts like it, when transposed by `perm`."""
    undoing, lacking = inverse(tuple(perm)), len(perm) - x.rank
    if lacking and x.ranked_dims.count(1) == x.rank:
        return x
    if x.known is not None and lacking:
        return constant(x.known[(None,) * lacking].transpose(undoing))
    return transposed(_with_rank(x, len(perm)) if lacking else x, undoing)


def _with_rank(x: Tensor, rank: int) -> Tensor:
    extra = range(rank - x.rank)
    if (inner := producer(x, "DequantizeLinear")) and inner[0].is_constant and not inner.attrs["block_size"]:
        axis = inner.attrs["axis"] % x.rank + len(extra)
        return reapply(inner, [inner[0].unsqueeze(extra), *inner.inputs[1:]], axis=axis)[0]
    return x.unsqueeze(extra)
