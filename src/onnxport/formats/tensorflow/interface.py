"""What a graph does not say of its inputs: their types and ranks."""

import numpy as np

from onnxport.formats.tensorflow.nodes import FED, PASSING, Node, Wiring, constant_value, passed_on
from onnxport.formats.tensorflow.operators import signature_of
from onnxport.formats.tensorflow.values import Shape
from onnxport.graph.dtypes import DType

_ELEMENTWISE = PASSING | set(
    """
    Abs BiasAdd Cast ClipByValue Elu Exp FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Floor LeakyRelu Log
    Neg Relu Relu6 Round Rsqrt Selu Sigmoid Softmax Softplus Sqrt Square StopGradient Tanh SplitV Pad
    PadV2 MirrorPad ReverseV2 Slice SpaceToBatchND Tile
    """.split()
)
_BROADCASTING = {"Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Maximum", "Minimum", "Pow"}
# The rank of the first operand and of the result.
_RANKS = {
    op: rank
    for rank, ops in {
        2: "MatMul _FusedMatMul LSTMBlockCell GRUBlockCell",
        3: "Mfcc BlockLSTM BlockLSTMV2 CudnnRNN",
        4: """Conv2D _FusedConv2D DepthwiseConv2dNative FusedDepthwiseConv2dNative Dilation2D MaxPool
            MaxPoolV2 AvgPool LRN FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 ResizeBilinear
            ResizeNearestNeighbor ResizeBicubic ResizeArea CropAndResize SpaceToDepth DepthToSpace
            ExtractImagePatches""",
        5: "Conv3D MaxPool3D AvgPool3D",
    }.items()
    for op in ops.split()
}
_RESULT_RANKS = _RANKS | {
    "DecodeWav": 2,
    "AudioSpectrogram": 3,
    "DecodeJpeg": 3,
    "DecodePng": 3,
    "DecodeBmp": 3,
}
_OPERAND_RANKS = {(op, 0): rank for op, rank in _RANKS.items()} | {
    ("MatMul", 1): 2,
    ("AudioSpectrogram", 0): 2,
    ("Conv2DBackpropInput", 2): 4,
    ("Switch", 1): 0,
    ("Fill", 1): 0,
    ("Mfcc", 1): 0,
    **{(op, 1): 1 for op in ("Reshape", "ResizeBilinear", "ResizeNearestNeighbor")},
    **{(op, 0): 0 for op in ("If", "StatelessIf", "Case", "StatelessCase")},
    **{("Range", position): 0 for position in range(3)},
}


def declared_shape(node: Node, position: int, producer: Node | None = None) -> Shape:
    """The shape that the file gives a node's result. `producer` makes the node's first operand."""
    shapes = node.attrs.get("_output_shapes") or node.attrs.get("output_shapes")
    if "Placeholder" in node.op and node.attrs.get("shape") is not None:
        return tuple(node.attrs["shape"])
    if not shapes and node.op.startswith("QueueDequeue") and producer is not None:
        batch = () if node.op in ("QueueDequeue", "QueueDequeueV2") else (-1,)
        shapes = [None if shape is None else batch + shape for shape in producer.attrs.get("shapes", ())]
    return shapes[position] if shapes and position < len(shapes) else None


def declared_dtype(node: Node, position: int) -> DType | None:
    signature = signature_of(node.op)
    dtypes = [] if signature is None else signature.dtypes(signature.results.values(), node.attrs)
    return dtypes[position] if position < len(dtypes) else None


def implied_dtype(tensor: str, wiring: Wiring) -> DType | None:
    """The type that a tensor's readers take, for one that an unknown operator makes."""
    for node, position in wiring.readers[tensor]:
        signature = signature_of(node.op)
        dtypes = [] if signature is None else signature.dtypes(signature.operands, node.attrs)
        if position < len(dtypes) and dtypes[position] is not None:
            return dtypes[position]
    return None


def _keeps_rank(node: Node, position: int) -> bool:
    if node.op == "ConcatV2":
        return position < len(node.inputs) - 1
    return position > 0 if node.op in ("Concat", "Split") else node.op in _ELEMENTWISE and position == 0


def _length(shape: str, wiring: Wiring) -> int | None:
    """Of a constant shape, or of the shape of a tensor whose rank shows in what makes it."""
    index = wiring.producers
    if (value := constant_value(shape, index)) is not None:
        return value.size
    node = index.get(passed_on(shape, index.get, PASSING))
    node = index.get(node.inputs[0]) if node and node.op == "Shape" else None
    for _ in index:  # a damaged graph may have a cycle
        if node is None or node.op in _RESULT_RANKS:
            break
        alike = (name for position, name in enumerate(node.inputs) if _keeps_rank(node, position))
        node = index.get(node.inputs[0] if node.op in _BROADCASTING and node.inputs else next(alike, ""))
    return None if node is None else _RESULT_RANKS.get(node.op)


def implied_rank(tensor: str, producer: Node, wiring: Wiring) -> int | None:
    """The rank that what makes a tensor, or something that reads it, calls for."""
    if producer.op in _RESULT_RANKS and tensor == producer.outputs[0]:
        return _RESULT_RANKS[producer.op]
    index = wiring.producers

    def source(name: str) -> Node | None:
        return index.get(passed_on(name, index.get, PASSING))

    alike, seen, guesses = [tensor], {tensor}, []
    for name in alike:  # grows as tensors of the same rank are found
        for node, position in wiring.readers[name]:
            if (node.op, position) in _OPERAND_RANKS:
                return _OPERAND_RANKS[node.op, position]
            other = source(node.inputs[1 - position]) if len(node.inputs) == 2 else None
            value = None if other is None else constant_value(node.inputs[1 - position], index)
            shape = None if value is None else value.shape
            if shape and position == 0 and node.op in ("Transpose", "Pad", "MirrorPad", "Tile"):
                return int(shape[0])
            if _keeps_rank(node, position) or (node.op in _BROADCASTING and shape is not None):
                alike += [x for x in node.outputs if x not in seen]
                seen.update(node.outputs)
            elif shape and position == 0 and node.op == "Reshape":
                guesses.append(0 if np.all(value == 1) else shape[0])
            elif position == 0 and node.op == "BroadcastTo" and (rank := _length(node.inputs[1], wiring)):
                guesses.append(rank)  # with leading ones, it stands for any lower rank too
            elif node.op in _BROADCASTING and other is not None and other.op not in FED:
                guesses.append(0)  # a rate or a factor
    # These operators take any rank, so they are the last resort.
    return max(guesses, default=None)
