"""One rule serves every standard operator, one every function, and one every foreign operator."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from onnx import NodeProto, checker, defs, shape_inference

from onnxport.base.diagnostics import warn
from onnxport.graph.dtypes import UNKNOWN
from onnxport.graph.nodes import Attributes, Domain
from onnxport.graph.protos import type_from_proto, type_proto
from onnxport.graph.schemas import operator_names
from onnxport.graph.types import TensorType, Type
from onnxport.graph.window import POOLS
from onnxport.lowering.upgrade import apply_at, means_the_same_now
from onnxport.tensor import Tensor, builder, maximum, op
from onnxport.tensor.attention import heads_merged, in_heads, plain_attention
from onnxport.translation.registry import Prepared, RuleSet
from onnxport.translation.source import Body

RULES = RuleSet("onnx")


class StandardCall(NamedTuple):
    op: str
    opset: int
    results: int


class ForeignCall(NamedTuple):
    proto: NodeProto
    version: int  # of the node's domain
    declared: Sequence[Type | None]  # the types that the file gives its results


@RULES.rule(*sorted(operator_names()))
def standard(*inputs: Tensor | None, call: StandardCall, **attrs: Any) -> tuple[Tensor, ...] | Prepared:
    kind, opset, count = call
    if kind in POOLS and str(attrs.get("auto_pad")).startswith("SAME"):
        if inputs and inputs[0] is not None:
            inputs = (_without_negative_padding(inputs[0], attrs, count),)
    elif means_the_same_now(kind, opset, attrs, count):
        return Prepared(op.prepared(kind, attrs, count))
    return apply_at(kind, opset, inputs, attrs, count)


def _without_negative_padding(x: Tensor, attrs: Attributes, count: int) -> Tensor:
    """Where a stride passes the window, a file's SAME padding may be negative, and skip the first pixels."""
    kernel = attrs["kernel_shape"]
    steps = zip(
        kernel, *(attrs.get(name) or [1] * len(kernel) for name in ("strides", "dilations")), strict=False
    )
    for axis, (width, stride, dilation) in enumerate(steps, 2):
        extent = (width - 1) * dilation + 1
        if stride - extent < 2:
            continue
        if count > 1:
            warn("runtimes disagree on the windows of a SAME pool whose stride passes its window")
            return x
        spare = (x.shape[axis] - 1) % stride + 1 - extent
        skipped = maximum(spare - int(attrs["auto_pad"] == "SAME_LOWER"), 0) // 2
        x = x[(*[slice(None)] * axis, slice(skipped, None))]
    return x


def function(*inputs: Tensor | None, body: Body) -> list[Tensor]:
    return body(*inputs)


def foreign(*inputs: Tensor | None, call: ForeignCall, **_: Any) -> tuple[Tensor, ...]:
    proto, inferred = call.proto, _inferred_types(inputs, call)
    types = [
        inferred.get(name) or declared or TensorType(UNKNOWN)
        for name, declared in zip(proto.output, call.declared, strict=True)
    ]
    attrs = {attribute.name: attribute for attribute in proto.attribute}
    return builder.declare(proto.op_type, inputs, attrs, types, Domain(proto.domain, call.version))


def multi_head_attention(*inputs: Tensor | None, call: ForeignCall, **attrs: Any) -> tuple[Tensor, ...]:
    """onnxruntime's. The forms that `--target onnxruntime` writes are standard operators again."""
    bias = inputs[5] if len(inputs) == 6 and inputs[3] is None and inputs[4] is None else None
    operands = [x for x in inputs[:3] if x is not None and x.known_rank == 3]
    heads, scale = attrs.get("num_heads"), attrs.get("scale") or None
    has_only_those = attrs.keys() <= {"num_heads", "scale"} and len(call.proto.output) == 1
    if not (len(operands) == 3 and has_only_those and isinstance(heads, int) and heads > 0):
        return foreign(*inputs, call=call)
    if not (scale is None or (isinstance(scale, float) and scale > 0)):
        return foreign(*inputs, call=call)
    if len(inputs) == 3:
        return (op.Attention(*operands, q_num_heads=heads, kv_num_heads=heads, scale=scale),)
    if bias is None or not all(isinstance(x.ranked_dims[2], int) for x in operands):
        return foreign(*inputs, call=call)
    q, k, v = (in_heads(x, heads) for x in operands)
    return (heads_merged(plain_attention(q, k, v, scale, bias)),)


KNOWN_FOREIGN = {"com.microsoft.MultiHeadAttention": multi_head_attention}


def _inferred_types(inputs: Sequence[Tensor | None], call: ForeignCall) -> dict[str, Type]:
    """ONNX has schemas for a few other domains, such as ai.onnx.ml."""
    proto = call.proto
    types = {name: type_proto(x.type) for name, x in zip(proto.input, inputs, strict=True) if x is not None}
    with suppress(defs.SchemaError, shape_inference.InferenceError, checker.ValidationError):
        schema = defs.get_schema(proto.op_type, call.version, proto.domain)
        found = shape_inference.infer_node_outputs(schema, proto, types)
        return {name: type_from_proto(type) for name, type in found.items() if type.WhichOneof("value")}
    return {}
