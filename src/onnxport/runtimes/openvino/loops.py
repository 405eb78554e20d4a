"""OpenVINO infers a range for each size that varies from turn to turn, and the range is too narrow.

    Loop(x)      becomes      Loop(Reshape(x, sizes that it cannot foresee))

It then refuses to start from an empty tensor, and fails after no turns. The body's results get the same.
"""

from collections.abc import Sequence

from onnxport.graph.dtypes import BOOL, INT64
from onnxport.tensor import Step, Tensor, constant, full, loop, minimum
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import inline, rebuild


def with_varying_sizes_hidden(model: Model) -> Model:
    is_rewriting = False

    def once(node: Node) -> Sequence[Tensor] | None:
        nonlocal is_rewriting
        if is_rewriting or not any(_varying(node)):
            return None
        is_rewriting = True
        results = _rewritten(node, node.attrs["body"])
        is_rewriting = False
        return results

    return (
        rebuild(model, intercept=once) if any(any(_varying(node)) for node in model.graph.walk()) else model
    )


def _varying(node: Node) -> list[bool]:
    """For each value that a Loop carries, whether its sizes vary."""
    carried = node.attrs["body"].inputs[2:] if node.op == "Loop" else []
    return [x.dims is not None and node[index].type != x.type for index, x in enumerate(carried, 2)]


def _rewritten(node: Node, body: Graph) -> list[Tensor] | None:
    carried = body.inputs[2:]
    starts = [node[2 + index] for index in range(len(carried))]
    computed = next((x for x in node.dependencies if not x.is_constant), None)
    if computed is None:
        return None

    def hidden(values: Sequence[Tensor], count: Tensor) -> list[Tensor]:
        triples = zip(values, carried, _varying(node), strict=False)
        return [_unforeseen(x, like, minimum(count, 0)) if it_varies else x for x, like, it_varies in triples]

    def turn(count: Tensor, *values: Tensor) -> Step:
        again, *results = inline(body, [count, constant(True), *values])
        return Step(hidden(results, count), results[len(carried) :], again)

    any_count = computed.astype(BOOL).astype(INT64).sum()
    return loop(turn, hidden(starts, any_count), trips=node.input(0), proceed=node[1])


def _unforeseen(x: Tensor, like: Tensor, zero: Tensor) -> Tensor:
    pairs = zip(x.shape, like.ranked_dims, strict=True)
    shape = [dim if isinstance(dim, int) else size + zero for size, dim in pairs]
    # It reads an empty constant as a scalar.
    return full(shape, 0, x.dtype) if 0 in x.ranked_dims else x.reshape(shape)
