"""OpenVINO reorders a recurrent layer's input for it, and so spoils it for any other such layer.

    LSTM(x), GRU(x)      becomes      LSTM(x), GRU(Max(x, x))

It would remove a plainer copy.
"""

from onnxport.tensor import Tensor, builder, op
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild

RECURRENT = ("GRU", "LSTM", "RNN")


def with_inputs_apart(model: Model) -> Model:
    latest: dict[Tensor, Tensor] = {}

    def apart(node: Node, inputs: Inputs) -> tuple[Tensor, ...] | None:
        if node.op not in RECURRENT or (x := inputs[0]) is None:
            return None
        is_shared = x in latest and (latest[x] is x or builder.is_local(latest[x]))
        latest[x] = op.Max(latest[x], x) if is_shared else x
        return reapply(node, [latest[x], *inputs[1:]]) if is_shared else None

    return model if model.graph.operators.isdisjoint(RECURRENT) else rebuild(model, apart)
