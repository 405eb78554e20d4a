"""Copies that keep OpenCV from reusing a value's buffer, or from fusing the value away.

    Loop(x)      becomes      Identity -> Loop -> Identity

A Loop works in the buffers of its operands and results, and the model's own inputs and outputs have none.
Its fusions overlook that an inner value may be an output too. onnxruntime removes the copies as it loads.
"""

from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import TypeAlias

from onnxport.graph.schemas import schema_of
from onnxport.graph.types import TensorType
from onnxport.runtimes.disguises import cast_to_itself
from onnxport.tensor import Tensor, builder, vector
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

Copy: TypeAlias = Callable[[Tensor], Tensor]


def _copy(x: Tensor) -> Tensor:
    """Declared, since the builder would drop it."""
    return builder.declare("Identity", [x], {}, [x.type])[0] if isinstance(x.type, TensorType) else x


def with_outputs_apart(model: Model, of: Set[str] | None = None, copy: Copy = _copy) -> Model:
    """Those that are read again, and are results of these operators or of any."""
    graph = model.graph
    inner = {y for y in graph.outputs if y.node and (of is None or y.node.op in of) and any(graph.users[y])}
    if not inner:
        return model
    with builder.new_graph():
        outputs = [copy(y) if y in inner else y for y in graph.outputs]
    return replace(model, graph=Graph(graph.inputs, outputs))


def with_loops_apart(model: Model) -> Model:
    if "Loop" not in model.graph.operators:
        return model
    turns = {node.attrs["body"].inputs[0] for node in model.graph.walk() if node.op == "Loop"}
    done: set[Graph] = set()
    uses = Counter[Tensor]()

    def own_copy(x: Tensor) -> Tensor:
        """A turn overwrites it. Two copies of one value would be merged, so each is of another Cast."""
        source = x
        for _ in range(uses[x] if isinstance(x.type, TensorType) else 0):
            source = cast_to_itself(source)
        uses[x] += 1
        return _copy(source)

    def counting_in_scalars(node: Node, inputs: Inputs) -> Sequence[Tensor] | None:
        """It gives the number of the turn as a vector."""
        if node.subgraphs or turns.isdisjoint(node.inputs):
            return None
        return reapply(
            node, [_scalar(x) if old in turns else x for old, x in zip(node.inputs, inputs, strict=True)]
        )

    def apart(node: Node) -> Sequence[Tensor] | None:
        if node.op != "Loop" or node.attrs["body"] in done:
            return None
        done.add(node.attrs["body"])
        trips = node.input(0)
        operands = [None if trips is None else _copy(trips)]
        operands += [x if x is None or x.is_constant else own_copy(x) for x in node.inputs[1:]]
        return list(map(_copy, builder.declare("Loop", operands, node.attrs, [y.type for y in node.outputs])))

    return rebuild(model, counting_in_scalars, apart)


def _scalar(x: Tensor | None) -> Tensor:
    assert x is not None
    return builder.declare("Reshape", [x, vector([])], schema_of("Reshape").defaults, [x.type])[0]
