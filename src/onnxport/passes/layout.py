"""Cancels the Transposes that rules put around channels-last operators.

    Conv -> Transpose -> Relu -> Transpose -> Conv      becomes      Conv -> Relu -> Conv

A value's pending permutation is simply the Transpose that makes it. An operator that can work in
any layout takes the value from before that Transpose and puts a new one after itself, where the
builder merges it with the next. The old one is dead unless something else needs it.
"""

from collections import Counter

from onnxport.graph.families import BROADCASTING
from onnxport.graph.nodes import Label
from onnxport.passes.facts import facts_of
from onnxport.passes.movers import MOVERS, PER_PIXEL, Perm, is_per_pixel
from onnxport.passes.rewriting import Rewrites, Site, are_constant, made_by
from onnxport.tensor import Tensor, builder, constant
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import inverse, producer

# Every input of these is data. For the rest only the first is, and the others describe the work.
_ALL_DATA = BROADCASTING | {"Concat"}

_ABSORBABLE = ("Add", "Sub", "Mul", "Div", "Pad")

SETTLE_TRANSPOSES = Rewrites()


def sink_transposes(model: Model) -> Model:
    if "Transpose" not in model.graph.operators:
        return model
    worthwhile = _worth_moving(model.graph)

    def rewrite(node: Node, inputs: Inputs) -> Tensor | list[Tensor] | None:
        users = model.graph.users[node.output] if node.op == "Transpose" and "perm" in node.attrs else ()
        if users and all(user and user.op == "Conv" for user in users) and inputs[0] is not None:
            return _hoisted(inputs[0], node[0], node.attrs["perm"], model.graph)
        return _move(node, inputs) if node in worthwhile else None

    moved = rebuild(model, rewrite)
    return moved if _count_transposes(moved.graph) <= _count_transposes(model.graph) else model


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
def transpose_as_reshape(transpose: Site) -> Tensor:
    return _cheapest_transpose(transpose[0], transpose.attrs["perm"])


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
    moved = [axis for axis in perm if x.dims is None or x.dims[axis] != 1]
    return moved == sorted(moved)


def _count_transposes(graph: Graph) -> int:
    return sum(
        n.op == "Transpose" and not _keeps_order(n[0], n.attrs.get("perm", (1, 0))) for n in graph.walk()
    )


def _worth_moving(graph: Graph) -> set[Node]:
    """The nodes that lead to another Transpose, and those that leave no use of the old one behind."""
    movable = [node for node in graph.walk() if node.op in MOVERS and node.domain is None]
    facts = facts_of(graph)
    movable = [node for node in movable if node.op not in PER_PIXEL or is_per_pixel(node, facts)]
    leading: set[Node] = set()
    for node in reversed(movable):
        users = [user for value in node.outputs for user in graph.users[value] if user]
        if any(user.op == "Transpose" or user in leading for user in users):
            leading.add(node)

    def frees(value: Tensor) -> bool:
        return all(
            user is not None and (user in candidates or user.op in ("Shape", "Transpose"))
            for user in graph.users[value]
        )

    # These gain nothing by another layout unless a Transpose cancels.
    movable = [node for node in movable if node.op not in ("Reshape", "Unsqueeze", *PER_PIXEL)]
    candidates = leading.union(movable)
    return leading | {
        n
        for n in movable
        if len(n.outputs) == 1 and any(not x.is_constant and frees(x) for x in _data(n, n.inputs))
    }


def _data(node: Node, inputs: Inputs) -> list[Tensor]:
    return [x for x in (inputs if node.op in _ALL_DATA else inputs[:1]) if x is not None]


def _pending(x: Tensor) -> tuple[int, ...] | None:
    transpose = producer(x, "Transpose")
    # One from outside a loop stays there, where it runs once.
    return transpose.attrs.get("perm") if transpose and builder.is_local(x) else None


def _winning_perm(data: list[Tensor]) -> tuple[int, ...] | None:
    """The one that most operands are pending on, unless more would need a Transpose to take it."""
    if len(data) == 1:
        return _pending(data[0])
    votes = Counter(_pending(x) for x in data if not _is_free(x))
    if not votes:
        return next(filter(None, map(_pending, data)), None)
    perm = max(filter(None, votes), key=votes.__getitem__, default=None)
    return None if votes[None] > votes[perm] else perm


def _move(node: Node, inputs: Inputs) -> list[Tensor] | None:
    data = _data(node, inputs)
    if any(x.dims is None for x in data):
        return None
    rank = max(x.rank for x in data)
    if (perm := _winning_perm([x for x in data if x.rank == rank])) is None:
        return None
    operands = [_before(x, perm) for x in data]
    # A Transpose tells its result's rank even where its operand's is unknown.
    if any(x.dims is None for x in operands):
        return None
    moved = MOVERS[node.op](node, [*operands, *inputs[len(data) :]], perm)
    if moved is None:
        return None
    results, result_perm = moved
    for old, new in zip(node.outputs, results, strict=True):
        if old.label and not old.label.perm and not new.label and list(result_perm) != sorted(result_perm):
            new.label = Label(old.label.name, tuple(result_perm))
    return [x.transpose(result_perm) if x.rank else x for x in results]


def _is_free(x: Tensor) -> bool:
    """Whether a value can take any layout without moving an element in a run."""
    dequantize = producer(x, "DequantizeLinear")
    is_stored = (x if dequantize is None else dequantize[0]).is_constant
    return is_stored or sum(dim != 1 for dim in x.ranked_dims) <= 1


def _before(x: Tensor, perm: Perm) -> Tensor:
    """The value that gives `x`, or broadcasts like it, when transposed by `perm`."""
    if x.rank < len(perm):
        if all(dim == 1 for dim in x.ranked_dims):
            return x
        x = _with_rank(x, len(perm))
    return x.transpose(inverse(tuple(perm)))


def _with_rank(x: Tensor, rank: int) -> Tensor:
    extra = range(rank - x.rank)
    if x.known is not None:
        return constant(x.known[(None,) * len(extra)])
    if (inner := producer(x, "DequantizeLinear")) and inner[0].is_constant and not inner.attrs["block_size"]:
        axis = inner.attrs["axis"] % x.rank + len(extra)
        return reapply(inner, [inner[0].unsqueeze(extra), *inner.inputs[1:]], axis=axis)[0]
    return x.unsqueeze(extra)
