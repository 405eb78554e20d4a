"""Spellings that mean the same to other runtimes, and not to tract.

It takes a Shape, and whatever is cast to int64, for symbolic sizes. Those are slow, divide in their own way
and cannot leave a model. CastLike makes true integers.
"""

import itertools
from dataclasses import replace

from onnxport.graph.dtypes import INT64
from onnxport.graph.families import RANDOM
from onnxport.graph.nodes import Origin
from onnxport.graph.schemas import schema_of
from onnxport.lowering.traits import follows_from_sizes
from onnxport.tensor import Tensor, builder, constant
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, inline, reapply


def as_tract_reads_it(model: Model) -> Model:
    numbers = itertools.count()

    def rewrite(node: Node, inputs: Inputs) -> Tensor | None:
        if node.op in RANDOM and node.op.endswith("Like"):
            # It tells these from the others by the end of their names.
            with builder.originating(Origin(node.op, f"{next(numbers)}/{node.op}")):
                return reapply(node, inputs)[0]
        is_of_data = node.op == "Cast" and node.output.dtype == INT64 and not follows_from_sizes(node[0])
        return _true_integers(inputs[0], node.output) if is_of_data else None

    with builder.new_graph():
        results = inline(model.graph, model.graph.inputs, rewrite)
        outputs = [_true_integers(y, y) if y.dtype == INT64 and y.node else y for y in results]
    return replace(model, graph=Graph(model.graph.inputs, outputs))


def _true_integers(x: Tensor | None, like: Tensor) -> Tensor:
    """Declared, since the builder would make it a Cast again."""
    return builder.declare(
        "CastLike", [x, constant([0], INT64)], schema_of("CastLike").defaults, [like.type]
    )[0]
