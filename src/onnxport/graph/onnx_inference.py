"""The types of a node's results, for the operators that have no shape rule of ours."""

from collections.abc import Collection, Hashable

from onnx import NodeProto, TypeProto, checker, helper, shape_inference

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import FLOAT32, INT64, UNKNOWN, DType, onnx_name
from onnxport.graph.encoding import tensor_proto
from onnxport.graph.installed import INSTALLED_OPSET, input_types, installed_schema, require_opset
from onnxport.graph.nodes import Node, Value, frozen
from onnxport.graph.protos import attribute_proto, type_from_proto, type_proto
from onnxport.graph.schemas import Parameter, Schema
from onnxport.graph.types import TensorType, Type, symbols

_MEMO_LIMIT = 20_000
_memo: dict[Hashable, list[TypeProto]] = {}


def ask_onnx(node: Node, schema: Schema, count: int) -> list[Type]:
    """ONNX's inference, memoised. Symbols are numbered, so that like layers share an answer."""
    numbers: dict[Symbol, str] = {}
    for value in node.dependencies:
        for symbol in symbols(value.type):
            numbers.setdefault(symbol, str(len(numbers)))
    operands = tuple(None if value is None else _signature(value, numbers) for value in node.inputs)
    key = (node.op, count, operands, tuple((name, frozen(value)) for name, value in node.attrs.items()))
    if key not in _memo:
        if len(_memo) > _MEMO_LIMIT:
            _memo.clear()
        _memo[key] = _run_inference(node, schema, count, numbers)
    by_number = {number: symbol for symbol, number in numbers.items()}
    return [type_from_proto(proto, by_number.get) for proto in _memo[key]]


def _signature(value: Value, numbers: dict[Symbol, str]) -> Hashable:
    if _may_shape_result(value):
        return value.identity
    if value.dims is None:
        return value.type
    return value.dtype, tuple(numbers[dim] if isinstance(dim, Symbol) else dim for dim in value.dims)


def _may_shape_result(value: Value) -> bool:
    known = value.known
    return known is not None and (known.ndim == 0 or (known.ndim == 1 and known.dtype.kind == "i"))


def _run_inference(node: Node, schema: Schema, count: int, numbers: dict[Symbol, str]) -> list[TypeProto]:
    if (native := installed_schema(node.op)) is None:
        require_opset(schema.version, node.op)
    assert native is not None
    proto = NodeProto(op_type=node.op, output=[f"y{index}" for index in range(count)])
    # No attribute that came after the oldest onnx bears on the types that are asked for here.
    for name in filter(native.attributes.__contains__, node.attrs):
        proto.attribute.append(attribute_proto(name, node.attrs[name], schema.attribute_kinds[name]))
    types, constants, formals = {}, {}, input_types(native)
    for index, value in enumerate(node.inputs):
        name = "" if value is None else f"x{index}"
        proto.input.append(name)
        if value is None:
            continue
        type, allowed = value.type, formals[min(index, len(formals) - 1)]
        shown = _shown_dtype(value.dtype, schema.input(index), allowed)
        if isinstance(type, TensorType) and shown != type.dtype:
            type = TensorType(shown, type.dims)
        elif _may_shape_result(value):
            constants[name] = tensor_proto(value.numpy())
        types[name] = type_proto(type, numbers.get)
    try:
        found = shape_inference.infer_node_outputs(
            native, proto, types, constants, opset_imports=[helper.make_opsetid("", INSTALLED_OPSET)]
        )
    except (shape_inference.InferenceError, checker.ValidationError) as error:
        raise InvalidModelError(f"{node} is not valid: {' '.join(str(error).split())}") from error
    return [found.get(name, type_proto(TensorType(UNKNOWN))) for name in proto.output]


def _shown_dtype(dtype: DType, parameter: Parameter, allowed: Collection[str]) -> DType:
    """onnx would refuse a type that lowering can widen, or that only a later opset than its own allows."""
    if f"tensor({onnx_name(dtype)})" in allowed:
        return dtype
    if "tensor(float)" in allowed:
        return FLOAT32
    return INT64 if parameter.allows(dtype) else dtype
