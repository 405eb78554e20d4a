"""Computes only the pixels that are read.

    Conv -> Add -> Relu -> 1x1 Conv, stride 2      becomes      Conv, stride 2 -> Add -> Relu -> 1x1 Conv

The first ResNet ends each stage so, and throws away three quarters of the last block's work.
"""

from typing import TypeAlias

from onnxport.graph.dtypes import FLOAT16, FLOAT32
from onnxport.graph.families import BROADCASTING, SHAPE_PRESERVING
from onnxport.graph.nodes import Graph, Model, Node
from onnxport.tensor import Tensor, op
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

Strides: TypeAlias = tuple[int, ...]


def hoist_strides(model: Model) -> Model:
    sampled = _sampled_values(model.graph)
    if not any(value.node and value.node.op == "Conv" for value in sampled):
        return model
    # For a sampled value, just the pixels that are read. The whole is still built, and is dead.
    samples: dict[Tensor, Tensor] = {}

    def rewrite(node: Node, inputs: Inputs) -> Tensor | None:
        if node.output in sampled:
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
    result = node.output
    if node.domain is not None or len(result.dims or ()) < 3 or result.dtype not in (FLOAT16, FLOAT32):
        return False
    if _is_uniform(result, result.rank):
        return False
    if node.op == "Conv":
        return not node.attrs["auto_pad"].startswith("SAME")
    return node.op in SHAPE_PRESERVING | BROADCASTING and all(
        _is_uniform(x, result.rank) or (x.dtype == result.dtype and len(x.dims or ()) == result.rank)
        for x in node.dependencies
    )


def _is_uniform(x: Tensor, rank: int) -> bool:
    """Whether an operand is the same for every pixel."""
    return x.dims is not None and all(dim == 1 for dim in x.dims[2 - rank :])


def _picks_pixels(node: Node) -> bool:
    """Whether each pixel of the result depends on one of the input."""
    if node.op not in ("Conv", "AveragePool", "MaxPool") or node.domain is not None or len(node.outputs) > 1:
        return False
    window = (node[1].dims or ())[2:] if node.op == "Conv" else node.attrs["kernel_shape"]
    return set(window) == {1} and not any(node.attrs.get("pads", ())) and not node.attrs.get("ceil_mode")


def _strides(node: Node, further: Strides | None) -> Strides:
    ones = (1,) * (len(node[0].dims or ()) - 2)
    return tuple(a * b for a, b in zip(node.attrs.get("strides", ones), further or ones, strict=True))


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
