"""Copies that keep OpenCV from reusing a value's buffer, or from fusing the value away.

    Loop(x)      becomes      Identity -> Loop -> Identity

A Loop works in the buffers of its operands and results, and the model's own inputs and outputs have none.
Its fusions overlook that an inner value may be an output too.
"""

from collections.abc import Sequence
from dataclasses import replace

from onnxport.tensor import Tensor, builder
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import rebuild


def with_buffers_apart(model: Model) -> Model:
    graph = _with_loops_apart(model).graph
    with builder.new_graph():
        outputs = [_copy(y) if y.node and any(graph.users[y]) else y for y in graph.outputs]
    return replace(model, graph=Graph(graph.inputs, outputs))


def _with_loops_apart(model: Model) -> Model:
    done: set[object] = set()

    def apart(node: Node) -> Sequence[Tensor] | None:
        if node.op != "Loop" or node.attrs["body"] in done:
            return None
        done.add(node.attrs["body"])
        trips, *others = node.inputs
        operands = [None if trips is None else _copy(trips)]
        operands += [x if x is None or x.is_constant else _copy(x) for x in others]
        return list(map(_copy, builder.declare("Loop", operands, node.attrs, [y.type for y in node.outputs])))

    return rebuild(model, intercept=apart) if "Loop" in model.graph.operators else model


def _copy(x: Tensor) -> Tensor:
    """Declared, since the builder would drop it."""
    return builder.declare("Identity", [x], {}, [x.type])[0]
