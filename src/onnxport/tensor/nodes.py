"""The nodes, graphs and models of `graph`, as the packages that build them see them: made of Tensors."""

from typing import TYPE_CHECKING, TypeAlias

from onnxport.graph import nodes

if TYPE_CHECKING:
    from onnxport.tensor.core import Tensor

    Node: TypeAlias = nodes.Node[Tensor]
    Graph: TypeAlias = nodes.Graph[Tensor]
    Model: TypeAlias = nodes.Model[Tensor]
else:
    # Calling a subscripted class is slow, and `isinstance` refuses one.
    Node, Graph, Model = nodes.Node, nodes.Graph, nodes.Model
