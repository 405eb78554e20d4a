"""The types of a node's results, found as the node is built."""

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import BOOL, FLOAT32, INT64, STRING, UINT8, UNKNOWN, DType, dtype_name, from_onnx
from onnxport.graph.nodes import Node, has_references
from onnxport.graph.schemas import Parameter, Schema
from onnxport.graph.shapes import SHAPE_RULES
from onnxport.graph.types import SequenceType, TensorType, Type, join


def infer_types(node: Node, schema: Schema, count: int) -> list[Type]:
    for name in schema.required - node.attrs.keys():
        raise InvalidModelError(f"{node.op} needs its attribute {name!r}")
    bound = bind_types(node, schema)
    dtypes = [_result_dtype(node, schema.output(index), bound) for index in range(count)]
    if has_references(node.attrs):
        return [TensorType(dtype) for dtype in dtypes]
    if node.op in ("SequenceEmpty", "SequenceInsert"):
        return [_sequence_type(node)]
    if rule := SHAPE_RULES.get(node.op):
        try:
            found = rule(node)
        except (ValueError, IndexError) as error:
            raise InvalidModelError(f"the operands and attributes of {node} do not agree") from error
        if isinstance(found, list):
            return list(map(TensorType, dtypes, found))
        return [TensorType(dtype, found) for dtype in dtypes]
    if any(value.dtype == UNKNOWN for value in node.dependencies):
        return [TensorType(dtype) for dtype in dtypes]
    from onnxport.graph.onnx_inference import ask_onnx  # `inspect` and `ops` seldom need onnx

    return [
        TensorType(dtype, type.dims) if isinstance(type, TensorType) and dtype != UNKNOWN else type
        for type, dtype in zip(ask_onnx(node, schema, count), dtypes, strict=True)
    ]


def bind_types(node: Node, schema: Schema) -> dict[str, DType]:
    """The element type that each of the schema's type variables has at this node."""
    bound: dict[str, DType] = {}
    for index, value in enumerate(node.inputs):
        if value is None or not isinstance(value.type, TensorType) or value.type.dtype == UNKNOWN:
            continue
        parameter, dtype = schema.input(index), value.type.dtype
        if parameter.homogeneous and bound.setdefault(parameter.type_variable, dtype) != dtype:
            other = dtype_name(bound[parameter.type_variable])
            raise InvalidModelError(f"{node.op} needs one type, but has {other} and {dtype_name(dtype)}")
    return bound


def _result_dtype(node: Node, parameter: Parameter, bound: dict[str, DType]) -> DType:
    if isinstance(node.attrs.get("to"), int):
        return from_onnx(node.attrs["to"])
    if node.op == "ConstantOfShape":
        return getattr(node.attrs.get("value"), "dtype", FLOAT32)
    if parameter.type_variable in bound:
        return bound[parameter.type_variable]
    if node.op in ("QuantizeLinear", "DequantizeLinear"):
        return _quantization_dtype(node)
    fixed = [
        dtype for dtype in (BOOL, INT64, STRING) if len(parameter.types) == 1 and parameter.allows(dtype)
    ]
    return fixed[0] if fixed else UNKNOWN


def _quantization_dtype(node: Node) -> DType:
    code = node.attrs["output_dtype"]
    if code:
        return from_onnx(code) if isinstance(code, int) else UNKNOWN
    if node.op == "DequantizeLinear":
        return node[1].dtype
    return UINT8 if node.input(2) is None else node[2].dtype


def _sequence_type(node: Node) -> Type:
    if node.op == "SequenceEmpty":
        dtype = from_onnx(node.attrs["dtype"]) if "dtype" in node.attrs else FLOAT32
        return SequenceType(TensorType(dtype), empty=True)
    return join(node[0].type, SequenceType(node[1].type))
