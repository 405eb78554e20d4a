"""The nodes whose weights are worth quantizing."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnxport.graph.dtypes import FLOAT32
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Node

# Below this, the scales and the added nodes take more room than is saved.
FEWEST_WEIGHTS = 256


@dataclass(frozen=True, eq=False)
class Layer:
    node: Node
    index: int  # of the operand that holds the weights
    axis: int  # of the weights, along which each channel has a scale of its own

    @property
    def weights(self) -> Tensor:
        return self.node[self.index]

    @property
    def name(self) -> str:
        return str(self.node.origin or self.node.op)

    @property
    def is_product(self) -> bool:
        return self.node.op in ("Gemm", "MatMul")

    @property
    def has_integer_kernel(self) -> bool:
        return self.node.op == "Conv" or self.is_product


def layers_of(graph: Graph) -> Iterator[Layer]:
    for node in graph.walk():
        layer = _as_layer(node) if node.domain is None else None
        data = None if layer is None else layer.weights.data
        if layer and data is not None and data.dtype == FLOAT32 and data.size >= FEWEST_WEIGHTS:
            yield layer


def _as_layer(node: Node) -> Layer | None:
    match node.op:
        case "Conv":
            return Layer(node, 1, 0)
        case "ConvTranspose":
            return Layer(node, 1, 1)
        case "Gemm":
            return Layer(node, 1, 1 - node.attrs["transB"])
        case "MatMul" if node[1].known_rank == 2:
            return Layer(node, 1, 1)
        case "Gather" if node[0].known_rank == 2 and node.attrs["axis"] == 0:
            return Layer(node, 0, 0)
    return None
