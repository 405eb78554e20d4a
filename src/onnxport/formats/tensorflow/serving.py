"""Signatures that take encoded bytes, which ONNX cannot decode. The model takes what they decode to.

records -> ParseExample -> features    Each feature becomes an input, under its key.
files -> ... -> DecodeJpeg -> pixels   The input holds the pixels. In the place of each file, its number goes
                                       the way to the decoder, which may be in a loop and picks that image.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow.interface import declared_dtype, declared_shape
from onnxport.formats.tensorflow.loops import LOOPS
from onnxport.formats.tensorflow.nodes import FED, PASSING, Node, Region, constant_value, passed_on, producers
from onnxport.graph.dims import Dim
from onnxport.graph.dtypes import FLOAT32, INT32, INT64, UINT8
from onnxport.graph.types import TensorType, tensor_type

NUMBERS, PICK = "_NumberImages", "_PickImage"
_RAW = "DecodeRaw"
_KEEPING_ORDER = PASSING | {"Reshape", "Squeeze", "ExpandDims", "EnsureShape", "DecodeBase64"}
_IMAGE_DECODERS = frozenset({"DecodeJpeg", "DecodePng", "DecodeBmp", "DecodeImage", "DecodeWebP"})
_MOVING = _KEEPING_ORDER | {
    *("Gather", "GatherV2", "Slice", "StridedSlice", "Unpack"),
    *("TensorListFromTensor", "TensorListGetItem", "TensorArrayScatterV3", "TensorArrayReadV3"),
}
_COUNTING = frozenset({"Shape", "Size", "Rank", "TensorListLength"})


class Decoded(NamedTuple):
    """An input in the place of a decoder's result."""

    name: str
    type: TensorType
    source: str  # the tensor that was decoded
    decoder: str


def decoded_inputs(
    nodes: Sequence[Node], fed: Collection[str], names: Mapping[str, str]
) -> dict[str, Decoded]:
    """By tensor, for the decoders other than of images that read an input. `names` has the inputs' own."""
    index, found = producers(nodes), dict[str, Decoded]()
    for node in nodes:
        if node.op == _RAW:
            found |= _raw_numbers(node, index, fed, names, found)
        if node.op not in _RESULTS:
            continue
        source = passed_on(node.inputs[0], lambda x: None if x in fed else index.get(x), _KEEPING_ORDER)
        if source not in fed and index[source].op not in FED:
            continue
        own = names.get(source, source)
        for tensor, (key, type) in zip(node.outputs, _RESULTS[node.op](node, index, own), strict=False):
            is_taken = any(other.name == key for other in found.values())
            found[tensor] = Decoded(f"{own}.{key}" if is_taken else key, type, source, node.op)
    return found


def _raw_numbers(
    node: Node,
    index: Mapping[str, Node],
    fed: Collection[str],
    names: Mapping[str, str],
    features: Mapping[str, Decoded],
) -> dict[str, Decoded]:
    """The bytes of an input or a feature, read as numbers along a new last axis."""
    source = passed_on(node.inputs[0], lambda x: None if x in fed or x in features else index.get(x), PASSING)
    batch: Sequence[Dim] | None
    if source in features:
        name, batch = f"{features[source].name}.decoded", features[source].type.dims
    elif source in fed or index[source].op in FED:
        result, name = declared_shape(node, 0), names.get(source, source)
        batch = declared_shape(index[source], 0) if source in index else result and result[:-1]
    else:
        return {}
    type = tensor_type(declared_dtype(node, 0) or UINT8, None if batch is None else [-1] * (len(batch) + 1))
    return {node.outputs[0]: Decoded(name, type, source, node.op)}


_Results = Iterator[tuple[str, TensorType]]


def _sound(node: Node, index: Mapping[str, Node], name: str) -> _Results:
    yield (
        name,
        tensor_type(FLOAT32, [node.attrs.get(f"desired_{axis}", -1) for axis in ("samples", "channels")]),
    )
    yield f"{name}.sample_rate", tensor_type(INT32, ())


def _features(node: Node, index: Mapping[str, Node], name: str) -> _Results:
    sparse, dense, ragged = _keys(node, index)
    batch = () if _is_one_record(node, index) else (-1,)
    shapes, rank = iter(node.attrs.get("dense_shapes", ())), len(batch) + 1
    parts = [
        *((f"{key}.indices", (-1, rank)) for key in sparse),
        *((f"{key}.values", (-1,)) for key in sparse),
        *((f"{key}.dense_shape", (rank,)) for key in sparse),
        *((key, batch + (next(shapes, None) or ())) for key in dense),
        *((f"{key}.{part}", (-1,)) for part in ("values", "row_splits") for key in ragged),
    ]
    for position, (key, shape) in enumerate(parts):
        if (dtype := declared_dtype(node, position)) is None:
            raise InvalidModelError(f"{node.op} {node.name!r} has more keys than results")
        yield key, tensor_type(dtype, shape)


def _keys(node: Node, index: Mapping[str, Node]) -> list[list[str]]:
    """Of the sparse, the dense and the ragged features."""
    if node.op == "ParseSingleExample":
        return [list(node.attrs.get(f"{kind}_keys", ())) for kind in ("sparse", "dense", "ragged")]
    if node.op == "ParseExampleV2":
        groups = [[tensor] for tensor in node.inputs[2:5]]
    else:
        sparse, dense = (node.attrs.get(count, 0) for count in ("Nsparse", "Ndense"))
        groups = [list(node.inputs[2:][:sparse]), list(node.inputs[2 + sparse :][:dense]), []]
    values = [[constant_value(tensor, index) for tensor in group] for group in groups]
    return [[str(key) for value in group if value is not None for key in value.flat] for group in values]


def _is_one_record(node: Node, index: Mapping[str, Node]) -> bool:
    source = index.get(passed_on(node.inputs[0], index.get, PASSING))
    if node.op != "ParseExampleV2" or source is None:
        return node.op == "ParseSingleExample"
    if source.op == "Reshape":
        return (shape := constant_value(source.inputs[1], index)) is not None and not shape.size
    return source.attrs.get("shape") == () or source.attrs.get("_output_shapes") == ((),)


_RESULTS = {
    "DecodeWav": _sound,
    **dict.fromkeys(["ParseExample", "ParseExampleV2", "ParseSingleExample"], _features),
}
DECODERS = _IMAGE_DECODERS | _RESULTS.keys() | {_RAW}


class Images(NamedTuple):
    """An input whose files only go to one kind of decoder."""

    region: Region  # in which they are numbers
    decoder: Node
    is_direct: bool  # whether the decoder reads the input itself, which is then a single file

    def type(self, files: TensorType) -> TensorType:
        batch = files.dims if files.dims is not None else () if self.is_direct else (-1,)
        channels = self.decoder.attrs.get("channels") or -1
        return tensor_type(self.decoder.attrs.get("dtype", UINT8), (*batch, -1, -1, channels))


def with_images(region: Region, files: str) -> Images | None:
    """None unless all that the region does with these strings is to decode them."""
    numbers, carriers, readers = f"{files} (numbers)", {files}, list[Node]()
    arrays: set[str] = set()

    def follow(inner: Region) -> None:
        for node in inner.nodes:
            reads = [name in carriers for name in node.inputs]
            if node.regions and node.op in LOOPS:
                for names in (*(each.parameters for each in node.regions), node.outputs):
                    carriers.update(name for name, is_read in zip(names, reads, strict=False) if is_read)
            elif any(reads) and node.op in _MOVING:
                carriers.update(node.outputs)
                arrays.update(node.inputs[:1] if node.op == "TensorArrayScatterV3" else ())
            elif any(reads) and node.op not in _COUNTING:
                readers.append(node)
            for each in node.regions:
                follow(each)
                # Files may go round a loop, but come out of nothing else.
                kept = reads if node.op in LOOPS else [False] * len(each.results)
                if any(name in carriers and not was for name, was in zip(each.results, kept, strict=False)):
                    readers.append(node)

    def renamed(names: Sequence[str]) -> list[str]:
        return [numbers if name == files else name for name in names]

    def rewritten(inner: Region) -> Region:
        return inner._replace(nodes=list(map(rewrite, inner.nodes)))

    def rewrite(node: Node) -> Node:
        node = replace(node, inputs=renamed(node.inputs), regions=list(map(rewritten, node.regions)))
        if node.op in _IMAGE_DECODERS and node.inputs[0] in {*carriers, numbers}:
            return replace(node, op=PICK, inputs=[*node.inputs, files], attrs={})
        if node.op == "DecodeBase64" and node.outputs[0] in carriers:
            return replace(node, op="Identity")
        is_array = node.op == "TensorArrayV3" and not arrays.isdisjoint(node.outputs)
        return replace(node, attrs={**node.attrs, "dtype": INT64}) if is_array else node

    follow(region)
    kinds = {(node.attrs.get("channels", 0), node.attrs.get("dtype", UINT8)) for node in readers}
    are_decoders = all(node.op in _IMAGE_DECODERS and node.attrs.get("ratio", 1) == 1 for node in readers)
    if len(kinds) != 1 or not are_decoders or not carriers.isdisjoint(region.results):
        return None
    is_direct = passed_on(readers[0].inputs[0], producers(region.nodes).get, PASSING) == files
    nodes = [Node(NUMBERS, numbers, [files], [numbers], {}), *rewritten(region).nodes]
    return Images(region._replace(nodes=nodes), readers[0], is_direct)
