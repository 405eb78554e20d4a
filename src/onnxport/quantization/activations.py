"""Which values between layers become integers, and what range those stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import FLOAT32, INT8, UINT8, DType
from onnxport.oracles import Values
from onnxport.passes.encodings import Encoding
from onnxport.passes.fusions import bounds_of
from onnxport.passes.integer_kernels import REORDERING
from onnxport.quantization.layers import Layer
from onnxport.runtimes.integers import IntegerForm
from onnxport.runtimes.session import Session
from onnxport.tensor import Tensor, builder, stack
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, inline

# Given integers, these have kernels that give integers, and so spare a way through floats.
_JOINING = frozenset({"Add", "AveragePool", "Concat", "GlobalAveragePool", "MaxPool"})
# Their results are among their operand's elements, so they keep its encoding.
_KEEPING = REORDERING | {"MaxPool"}
_SMALLEST_SCALE = 1e-20


def quantized_values(graph: Graph, layers: Sequence[Layer], form: IntegerForm) -> set[Tensor]:
    """Only of the main graph, since a run cannot show those of a loop or a branch."""
    kernels = {layer.node for layer in layers if layer.has_integer_kernel}
    values: set[Tensor] = set()
    for node in graph.nodes:
        if node in kernels and not node[0].is_constant:
            values.add(node[0])
        # A product can give floats, and a convolution cannot.
        is_convolution = node in kernels and node.op == "Conv"
        is_joining = node.op in _JOINING and len(node.outputs) == 1 and values.issuperset(node.dependencies)
        gives_integers = form.requantizes and (is_convolution or is_joining)
        if gives_integers and _is_inner(result := _activated(node, graph), graph):
            values.add(result)
    return values


def _activated(node: Node, graph: Graph) -> Tensor:
    """A node's result after any clipping, which the range of the integers does for free."""
    user, *others = graph.users[node.output]
    if user is None or others:
        return node.output
    clips = is_relu_but_for_nan(user) or (user.op in ("Clip", "Relu") and bounds_of(user) is not None)
    return user.output if clips else node.output


def is_relu_but_for_nan(node: Node) -> bool:
    """No integer stands for NaN, so before a quantization it is a Relu."""
    return node.op == "ThresholdedRelu" and node.attrs["alpha"] == 0


def _is_inner(x: Tensor, graph: Graph) -> bool:
    """A model's outputs keep all their digits."""
    users = graph.users[x]
    return all(user and (user.op not in REORDERING or _is_inner(user.output, graph)) for user in users)


def calibrate(
    model: Model, values: Iterable[Tensor], calls: Sequence[Values], dtype: DType
) -> dict[Tensor, Encoding]:
    """Encodings that cover all that the values are in these calls."""
    owners = {x: _owner(x) for x in values}
    watched = list(dict.fromkeys(owners.values()))
    if not watched:
        return {}
    session = Session(_showing_ranges(model, watched))
    ranges = np.array([session.run(call)[0] for call in calls])
    encodings = {}
    for x, low, high in zip(watched, ranges[..., 0].min(0), ranges[..., 1].max(0), strict=True):
        if not np.isfinite([low, high]).all():
            name = repr(x.label.name) if x.label else "a value"
            raise UsageError(f"on this data {name} is empty or not finite, so it has no range to quantize")
        encodings[x] = _covering(min(float(low), 0), max(float(high), 0), dtype)
    return {x: encodings[owner] for x, owner in owners.items()}


def _owner(x: Tensor) -> Tensor:
    while x.node is not None and x.node.op in _KEEPING and x.node.domain is None:
        x = x.node[0]
    return x


def _showing_ranges(model: Model, watched: Sequence[Tensor]) -> Model:
    seen: dict[Tensor | None, Tensor | None] = {}

    def watch(node: Node, inputs: Inputs) -> None:
        seen.update(zip(node.inputs, inputs, strict=True))

    with builder.new_graph():
        inline(model.graph, model.graph.inputs, watch)
        copies = (seen[x] for x in watched)
        ranges = stack([stack([x.min(), x.max()]) for x in copies if x is not None])
    return replace(model, graph=Graph(model.graph.inputs, [ranges]), output_names=["all ranges"])


def _covering(low: float, high: float, dtype: DType) -> Encoding:
    span = (high - low) / 255 if dtype == UINT8 else max(high, -low) / 127
    scale = float(FLOAT32.type(max(span, _SMALLEST_SCALE)))
    return Encoding(scale, 0 if dtype == INT8 else round(-low / scale), dtype)
