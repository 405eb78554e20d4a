"""An ONNX file that computes in float16, made to compute in float32 with the very same weights."""

from onnx import GraphProto, TensorProto, helper, numpy_helper

from onnxport.graph.dtypes import FLOAT16, FLOAT32
from onnxport.oracles import Values

_NAMING_A_TYPE = ("to", "dtype")


def widen(graph: GraphProto) -> None:
    """A weight may lie in another file, so it stays as it is and is cast."""
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name in _NAMING_A_TYPE and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
        elif attribute.t.data_type == TensorProto.FLOAT16:
            attribute.t.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(attribute.t).astype(FLOAT32)))
        elif attribute.HasField("g"):
            widen(attribute.g)
    inputs = {value.name for value in graph.input}
    for weight in (x for x in graph.initializer if x.data_type == TensorProto.FLOAT16):
        if weight.name in inputs:  # the first value of a variable
            weight.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(weight).astype(FLOAT32), weight.name)
            )
            continue
        name, weight.name = weight.name, f"{weight.name} (float16)"
        graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=TensorProto.FLOAT))


def widened(call: Values) -> Values:
    return {name: x.astype(FLOAT32) if x.dtype == FLOAT16 else x for name, x in call.items()}
