"""The fields of TensorFlow's messages that are read, and a way into a message without copying it."""

from collections.abc import Iterator
from typing import Any

from onnxport.formats import protobuf

# In the order of their numbers. A reference to a variable of a type has that type's number plus REF.
TYPE_NAMES = """
    invalid float double int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32 bfloat16
    qint16 quint16 uint16 complex128 half resource variant uint32 uint64 float8_e5m2 float8_e4m3fn
    float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 int2 uint2
""".split()
REF = 100

_DATA_TYPES = {
    f"DT_{name.upper()}{suffix}": number + offset
    for suffix, offset in (("", 0), ("_REF", REF))
    for number, name in enumerate(TYPE_NAMES)
}
_ATTRIBUTE_KINDS = {
    "s": (2, "bytes"),
    "i": (3, "int64"),
    "f": (4, "float"),
    "b": (5, "bool"),
    "type": (6, "DataType"),
    "shape": (7, "Shape"),
    "tensor": (8, "Tensor"),
}
_NODE = {"name": (1, "string"), "op": (2, "string"), "input": (3, "string[]")}
_MESSAGES = {
    "Dim": {"size": (1, "int64")},
    "Shape": {"dim": (2, "Dim[]"), "unknown_rank": (3, "bool")},
    "Tensor": {
        "dtype": (1, "DataType"),
        "tensor_shape": (2, "Shape"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "float[]"),
        "double_val": (6, "double[]"),
        "int_val": (7, "int32[]"),
        "string_val": (8, "bytes[]"),
        "scomplex_val": (9, "float[]"),
        "int64_val": (10, "int64[]"),
        "bool_val": (11, "bool[]"),
        "dcomplex_val": (12, "double[]"),
        "half_val": (13, "int32[]"),
        "uint32_val": (16, "uint32[]"),
        "uint64_val": (17, "uint64[]"),
        "float8_val": (18, "bytes"),
    },
    "FunctionName": {"name": (1, "string")},
    "List": {
        **{name: (number, f"{kind}[]") for name, (number, kind) in _ATTRIBUTE_KINDS.items()},
        "func": (9, "FunctionName[]"),
    },
    "Value": {
        "list": (1, "List"),
        **_ATTRIBUTE_KINDS,
        "placeholder": (9, "string"),
        "func": (10, "FunctionName"),
    },
    "Attribute": {"key": (1, "string"), "value": (2, "Value")},
    "Node": {**_NODE, "attr": (5, "Value{}")},
    "RawNode": {**_NODE, "attr": (5, "bytes[]")},  # most attributes recur, and are decoded only once
    "Argument": {"name": (1, "string")},
    "FunctionSignature": {
        "name": (1, "string"),
        "input_arg": (2, "Argument[]"),
        "output_arg": (3, "Argument[]"),
    },
    "Function": {
        "signature": (1, "FunctionSignature"),
        "node_def": (3, "Node[]"),
        "ret": (4, "string{}"),
        "control_ret": (6, "string{}"),
    },
    "Library": {"function": (1, "Function[]")},
    "Versions": {"producer": (1, "int32")},
    "Graph": {"node": (1, "Node[]"), "library": (2, "Library"), "versions": (4, "Versions")},
    "Sparse": {
        "values_tensor_name": (1, "string"),
        "indices_tensor_name": (2, "string"),
        "dense_shape_tensor_name": (3, "string"),
    },
    "Composite": {"components": (2, "TensorInfo[]")},
    "TensorInfo": {
        "name": (1, "string"),
        "tensor_shape": (3, "Shape"),
        "coo_sparse": (4, "Sparse"),
        "composite_tensor": (5, "Composite"),
        "resource_id": (100, "int32"),  # TensorFlow.js's own
    },
    "Signature": {"inputs": (1, "TensorInfo{}"), "outputs": (2, "TensorInfo{}")},
    "Asset": {"tensor_info": (1, "TensorInfo"), "filename": (2, "string")},
    "Names": {"value": (1, "string[]")},
    "Packed": {"value": (2, "bytes")},
    "PackedList": {"value": (1, "Packed[]")},
    "Collection": {"node_list": (1, "Names"), "any_list": (5, "PackedList")},
    "Saver": {"filename_tensor_name": (1, "string"), "restore_op_name": (3, "string")},
    "MetaInfo": {"tags": (4, "string[]"), "tensorflow_version": (5, "string")},
    "MetaGraph": {
        "meta_info_def": (1, "MetaInfo"),
        "graph_def": (2, "Graph"),
        "saver_def": (3, "Saver"),
        "collection_def": (4, "Collection{}"),
        "signature_def": (5, "Signature{}"),
        "asset_file_def": (6, "Asset[]"),
    },
    "ObjectsOfGraph": {"object_graph_def": (7, "Objects"), "asset_file_def": (6, "Asset[]")},
    "SavedModel": {"meta_graphs": (2, "MetaGraph[]")},
    # TensorFlow.js has only JSON, so these numbers are arbitrary. As messages, their types are checked.
    "Affine": {"dtype": (1, "string"), "scale": (2, "double"), "min": (3, "double")},
    "WebWeight": {
        "name": (1, "string"),
        "shape": (2, "int64[]"),
        "dtype": (3, "string"),
        "quantization": (4, "Affine"),
    },
    "WebWeights": {"paths": (1, "string[]"), "weights": (2, "WebWeight[]")},
    "WebManifest": {"weights_manifest": (1, "WebWeights[]")},
    "WebMetadata": {"signature": (1, "Signature")},
    "WebModel": {
        "model_topology": (1, "Graph"),
        "model_initializer": (2, "Graph"),
        "signature": (3, "Signature"),
        "initializer_signature": (4, "Signature"),
        "user_defined_metadata": (5, "WebMetadata"),
    },
    # The objects of a SavedModel, and of its checkpoint. Only binary files are read for them.
    "Empty": {},
    "TensorSpec": {"name": (1, "string"), "shape": (2, "Shape"), "dtype": (3, "DataType")},
    "Items": {"values": (1, "Structure[]")},
    "Fields": {"fields": (1, "Structure{}")},
    "Pair": {"key": (1, "string"), "value": (2, "Structure")},
    "Pairs": {"values": (2, "Pair[]")},
    "Structure": {
        "real": (11, "double"),
        "integer": (12, "sint64"),
        "text": (13, "string"),
        "flag": (14, "bool"),
        "tensor_spec": (33, "TensorSpec"),
        "composite": (34, "Empty"),
        "list": (51, "Items"),
        "tuple": (52, "Items"),
        "dict": (53, "Fields"),
        "named_tuple": (54, "Pairs"),
    },
    "Child": {"node_id": (1, "int32"), "name": (2, "string")},
    "FunctionSpec": {"arguments": (1, "Structure")},
    "SavedFunction": {"traces": (1, "string[]"), "spec": (2, "FunctionSpec")},
    "SavedAsset": {"index": (1, "int32")},
    "SavedVariable": {"dtype": (1, "DataType"), "name": (6, "string")},
    "SavedConstant": {"operation": (1, "string")},
    "Object": {
        "children": (1, "Child[]"),
        "asset": (5, "SavedAsset"),
        "function": (6, "SavedFunction"),
        "variable": (7, "SavedVariable"),
        "constant": (9, "SavedConstant"),
    },
    "Trace": {"captures": (2, "int32[]"), "inputs": (3, "Structure"), "outputs": (4, "Structure")},
    "Objects": {"nodes": (1, "Object[]"), "traces": (2, "Trace{}")},
    "TrackedValue": {"key": (3, "string")},
    "TrackedObject": {"attributes": (2, "TrackedValue[]")},
    "Tracked": {"nodes": (1, "TrackedObject[]")},
    "XlaConv": {
        "input_batch_dimension": (7, "int64"),
        "input_feature_dimension": (8, "int64"),
        "input_spatial_dimensions": (11, "int64[]"),
        "kernel_input_feature_dimension": (3, "int64"),
        "kernel_output_feature_dimension": (4, "int64"),
        "kernel_spatial_dimensions": (6, "int64[]"),
        "output_batch_dimension": (9, "int64"),
        "output_feature_dimension": (10, "int64"),
        "output_spatial_dimensions": (12, "int64[]"),
    },
    "XlaDot": {
        "lhs_contracting_dimensions": (1, "int64[]"),
        "rhs_contracting_dimensions": (2, "int64[]"),
        "lhs_batching_dimensions": (3, "int64[]"),
        "rhs_batching_dimensions": (4, "int64[]"),
    },
    "XlaGather": {
        "offset_dims": (1, "int64[]"),
        "collapsed_slice_dims": (2, "int64[]"),
        "start_index_map": (3, "int64[]"),
        "index_vector_dim": (4, "int64"),
        "operand_batching_dims": (5, "int64[]"),
        "start_indices_batching_dims": (6, "int64[]"),
    },
    "XlaScatter": {
        "update_window_dims": (1, "int64[]"),
        "inserted_window_dims": (2, "int64[]"),
        "scatter_dims_to_operand_dims": (3, "int64[]"),
        "index_vector_dim": (4, "int64"),
        "input_batching_dims": (5, "int64[]"),
        "scatter_indices_batching_dims": (6, "int64[]"),
    },
    "Piece": {"piece": (1, "string")},
    "Sentencepiece": {"pieces": (1, "Piece[]")},
    "BundleHeader": {"num_shards": (1, "int32"), "endianness": (2, "int32")},
    "Extent": {"start": (1, "int64"), "length": (2, "int64")},
    "Slice": {"extent": (1, "Extent[]")},
    "SavedTensor": {
        "name": (1, "string"),
        "shape": (2, "Shape"),
        "dtype": (3, "DataType"),
        "slices": (4, "Slice[]"),
    },
    "SavedTensors": {"tensors": (1, "SavedTensor[]")},
    "SavedSlice": {"values": (3, "Tensor")},
    "SavedSlices": {"contents": (1, "SavedTensors"), "slice": (2, "SavedSlice")},
    "BundleEntry": {
        "dtype": (1, "DataType"),
        "shape": (2, "Shape"),
        "shard_id": (3, "int32"),
        "offset": (4, "int64"),
        "size": (5, "int64"),
        "crc32c": (6, "fixed32"),
        "slices": (7, "Slice[]"),
    },
}
CLASSES = protobuf.message_classes("tensorflow", _MESSAGES, {"DataType": _DATA_TYPES})


def parse(message: str, data: bytes | memoryview) -> Any:
    return protobuf.parse(CLASSES[message], data, "the model")


def select(data: memoryview, message: str, *path: str) -> Iterator[memoryview]:
    """The payloads at a path of field names, as views of `data`."""
    wanted, kind = _MESSAGES[message][path[0]]
    for number, _, payload, end in protobuf.fields(data):
        if number == wanted and len(path) == 1:
            yield data[payload:end]
        elif number == wanted:
            yield from select(data[payload:end], kind.removesuffix("[]"), *path[1:])


def parse_without(data: memoryview, message: str, field: str = "") -> Any:
    """A message but for one field, which may be most of the file, and but for those that are not read."""
    wanted = {number for name, (number, _) in _MESSAGES[message].items() if name != field}
    return parse(
        message,
        b"".join(data[start:end] for number, start, _, end in protobuf.fields(data) if number in wanted),
    )
