"""Computes only the pixels that are read.

    Conv -> Add -> Relu -> 1x1 Conv, stride 2      becomes      Conv, stride 2 -> Add -> Relu -> 1x1 Conv

The first ResNet ends each stage so, and throws away three quarters of the last block's work.
"""

from typing import TypeAlias

from onnxport.graph.families import BROADCASTING, SHAPE_PRESERVING
from onnxport.graph.window import Window
from onnxport.passes.windows import can_be_pooled
from onnxport.tensor import Tensor, op
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

Strides: TypeAlias = tuple[int, ...]


def hoist_strides(model: Model) -> Model:
    if not any(map(_skips_pixels, model.graph.nodes)):
        return model
    sampled = _sampled_values(model.graph)
    if not any(value.node and value.node.op == "Conv" for value in sampled):
        return model
    # For a sampled value, just the pixels that are read. The whole is still built, and is dead.
    samples: dict[Tensor, Tensor] = {}

    def rewrite(node: Node, inputs: Inputs) -> Tensor | None:
        if node.outputs and node.output in sampled:
            if (sample := _sample(node, inputs, sampled[node.output], samples)) is not None:
                samples[node.output] = sample
        elif _picks_pixels(node) and node[0] in samples:
            return _on_sample(node, inputs, samples[node[0]])
        return None

    return rebuild(model, rewrite)


def _sampled_values(graph: Graph) -> dict[Tensor, Strides]:
    """The values that could be computed at a stride, and are only ever read at that stride."""
    sampled: dict[Tensor, Strides] = {}

    def reads_at(user: Node | None, value: Tensor) -> Strides | None:
        if user is None or user.domain is not None:
            return None
        onward = sampled.get(user.output)
        if _picks_pixels(user) and not any(x is value for x in user.inputs[1:]):
            return _strides(user, onward)
        return onward if onward and user.op != "Conv" and value.rank == user.output.rank else None

    for node in reversed(graph.nodes):
        if _can_sample(node):
            strides, *others = {reads_at(user, node.output) for user in graph.users[node.output]}
            if strides and not others and max(strides) > 1:
                sampled[node.output] = strides
    return sampled


def _can_sample(node: Node) -> bool:
    """Whether a node can compute every n-th pixel alone."""
    is_elementwise = node.op in SHAPE_PRESERVING or node.op in BROADCASTING
    if not (is_elementwise or node.op == "Conv") or node.domain is not None:
        return False
    result, operands = node.output, node.dependencies
    if any(x.dims is None for x in (result, *operands)):
        return False
    if not can_be_pooled(result) or _is_uniform(result, result.rank):
        return False
    if node.op == "Conv":
        return Window.of(node).has_fixed_pads
    images = [x for x in operands if not _is_uniform(x, result.rank)]
    return all((x.dtype, x.rank) == (result.dtype, result.rank) for x in images)


def _is_uniform(x: Tensor, rank: int) -> bool:
    """Whether an operand is the same for every pixel."""
    return all(dim == 1 for dim in x.ranked_dims[2 - rank :])


def _picks_pixels(node: Node) -> bool:
    """Whether each pixel of the result depends on one of the input."""
    if node.op not in ("Conv", "AveragePool", "MaxPool") or node.domain is not None or len(node.outputs) > 1:
        return False
    return node[0].dims is not None and Window.of(node).is_one_pixel


def _skips_pixels(node: Node) -> bool:
    return "strides" in node.attrs and _picks_pixels(node) and Window.of(node).is_strided


def _strides(node: Node, further: Strides | None) -> Strides:
    own = Window.of(node).strides
    return own if further is None else tuple(a * b for a, b in zip(own, further, strict=True))


def _sample(node: Node, inputs: Inputs, strides: Strides, samples: dict[Tensor, Tensor]) -> Tensor | None:
    """None where no convolution would be spared any work."""
    if node.op == "Conv" and node[0] in samples:
        return _on_sample(node, inputs, samples[node[0]])
    if node.op == "Conv":
        return reapply(node, inputs, strides=_strides(node, strides))[0]
    if not any(x in samples for x in node.inputs):
        return None

    def operand(old: Tensor | None, new: Tensor | None) -> Tensor | None:
        if old is None or new is None or _is_uniform(old, node.output.rank):
            return new
        if old in samples:
            return samples[old]
        # A pool stays in a runtime's own layout, where a Slice would not.
        return op.AveragePool(new, kernel_shape=[1] * len(strides), strides=strides)

    return reapply(node, list(map(operand, node.inputs, inputs)))[0]


def _on_sample(node: Node, inputs: Inputs, sample: Tensor) -> Tensor:
    if node.op != "Conv":
        return sample
    return reapply(node, [sample, *inputs[1:]], strides=(1,) * (sample.rank - 2))[0]
