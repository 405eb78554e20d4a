import itertools

import numpy as np
import pytest

from tests.kit.data import floats, ints, rng
from tests.kit.tflite import Net, slot

static_and_dynamic = pytest.mark.parametrize("dynamic", [(), (0, 1)])


def int32(*values):
    return np.array(values, "int32")


@static_and_dynamic
def test_rearranging(dynamic):
    net = Net()
    x = net.input(floats(2, 3, 1, 4), dynamic=dynamic)
    net.emit("SHAPE", x, to="int64", Shape={"outType": 4}).emit("RANK", x, to="int32")
    net.emit("RESHAPE", x, [4, -1]).emit("RESHAPE", x, Reshape={"newShape": [-1, 2]})
    net.emit("RESHAPE", x, net.input(int32(3, 8)))
    net.emit("SQUEEZE", x, Squeeze={"squeezeDims": [-2]}).emit("EXPAND_DIMS", x, -1)
    net.emit("TRANSPOSE", x, [3, 0, -2, 1]).emit("TILE", x, [1, 2, 3, 1])
    net.emit("BROADCAST_TO", x, [2, 2, 3, 5, 4]).emit("REVERSE_V2", x, [0, 1]).emit("REVERSE_V2", x, [-1])
    net.emit("CONCATENATION", x, x, Concatenation={"axis": -2})
    net.emit("PACK", x, x, Pack={"valuesCount": 2, "axis": -1})
    net.emit("UNPACK", x, to=["float32"] * 3, Unpack={"num": 3, "axis": 1})
    net.emit("SPLIT", -1, x, to=["float32"] * 2, Split={"numSplits": 2})
    net.emit("SPLIT_V", x, [1, -1], 1, to=["float32"] * 2, SplitV={"numSplits": 2})
    net.emit("SLICE", x, [0, 1, 0, 1], [-1, 2, 1, -1])
    net.emit("SLICE", x, net.input(int32(1, 0, 0, 1)), net.input(int32(1, -1, 1, 2)))
    net.emit("REVERSE_SEQUENCE", x, net.input(int32(0, 3, 2)), ReverseSequence={"seqDim": 3, "batchDim": 1})
    net.check()


def test_axes_that_only_a_run_tells():
    net = Net()
    x, axis = net.input(floats(2, 3, 4)), net.input(np.int32(-1))
    net.emit("TRANSPOSE", x, net.input(int32(2, 0, 1))).emit("REVERSE_V2", x, net.input(int32(1)))
    net.emit("SPLIT", axis, x, to=["float32"] * 2, Split={"numSplits": 2})
    net.emit("SPLIT_V", x, [1, -1], axis, to=["float32"] * 2, SplitV={"numSplits": 2})
    net.emit("ARG_MAX", x, axis, to="int32", ArgMax={"outputType": 2})
    net.emit("ARG_MIN", x, axis, to="int32", ArgMin={"outputType": 2})
    net.check(skip=["nan", "mixed"])


def test_making_tensors():
    net = Net()
    net.emit("FILL", net.input(int32(2, 3)), net.input(np.float32(1.5)), to="float32")
    net.emit("RANGE", net.input(np.int32(9)), 2, -3).emit("RANGE", 0.5, net.input(np.float32(3)), 0.75)
    net.emit("BROADCAST_ARGS", net.input(int32(4, 1, 0)), net.input(int32(3, 1)))
    net.emit("SQUEEZE", net.op("NEG", net.input(floats(1, 3, 1))), Squeeze={})
    net.emit("RESHAPE", net.input(floats(1, 1)), Reshape={"newShape": [0]})
    net.emit("MATRIX_DIAG", net.input(floats(2, 3)))
    for shape in ((2, 3, 5), (2, 5, 3)):
        net.emit("MATRIX_SET_DIAG", net.input(floats(*shape)), net.input(floats(2, 3)))
    net.check()


@static_and_dynamic
def test_strided_slices(dynamic):
    net, draw = Net(), rng("slices")
    x = net.input(floats(4, 5, 6), dynamic=dynamic)
    for _ in range(40):
        begin, end = draw.integers(-4, 4, 3).tolist(), draw.integers(-8, 8, 3).tolist()
        masks = dict(
            zip(("beginMask", "endMask", "shrinkAxisMask"), draw.integers(0, 8, 3).tolist(), strict=True)
        )
        strides = [
            1 if masks["shrinkAxisMask"] >> i & 1 else int(draw.choice([-2, -1, 1, 3])) for i in range(3)
        ]
        net.emit("STRIDED_SLICE", x, begin, end, strides, StridedSlice=masks)
    net.emit(
        "STRIDED_SLICE",
        x,
        [0, 0, 1],
        [0, 0, 3],
        [1, 1, 1],
        StridedSlice={"ellipsisMask": 2, "newAxisMask": 1},
    )
    net.emit(
        "STRIDED_SLICE", x, net.input(int32(1, 2, 0)), [2, 2, 3], [1, 1, 1], StridedSlice={"offset": True}
    )
    net.emit("STRIDED_SLICE", x, [1], [3], [1], StridedSlice={})
    net.check(skip=["empty"])  # LiteRT would read a position of the empty axis


@static_and_dynamic
def test_padding(dynamic):
    net = Net()
    x, widths = net.input(floats(3, 4), dynamic=dynamic), [[1, 2], [3, 0]]
    for paddings in (widths, [[1, 1], [0, 1]], net.input(int32(*widths))):
        net.emit("PAD", x, paddings).emit("PADV2", x, paddings, [2.5])
        for mode in (0, 1):
            net.emit("MIRROR_PAD", x, paddings, MirrorPad={"mode": mode})
    net.emit("DILATE", x, [2, 3], -1.0).emit("DILATE", x, net.input(int32(1, 2)), -1.0)
    net.check()


@static_and_dynamic
def test_blocks(dynamic):
    net = Net()
    x = net.input(floats(6, 4, 6, 8), dynamic=dynamic)
    net.emit("SPACE_TO_DEPTH", x, SpaceToDepth={"blockSize": 2})
    net.emit("DEPTH_TO_SPACE", x, DepthToSpace={"blockSize": 2})
    net.emit("SPACE_TO_BATCH_ND", x, [3, 2], [[0, 2], [1, 1]])
    net.emit("BATCH_TO_SPACE_ND", x, [3, 2], [[0, 2], [1, 1]])
    line = net.input(floats(4, 5, 2))
    net.emit("SPACE_TO_BATCH_ND", line, [2], net.input(int32([1, 0])))
    net.emit("BATCH_TO_SPACE_ND", line, [2], net.input(int32([1, 0])))
    net.check()


@static_and_dynamic
def test_gathering(dynamic):
    net = Net()
    x, indices = (
        net.input(floats(2, 3, 4, 5), dynamic=dynamic),
        net.input(ints(2, 3, 2, high=3, dtype="int32")),
    )
    for axis, batch in ((1, 0), (-1, 0), (1, 1), (3, 1), (2, 2), (3, -1)):
        net.emit("GATHER", x, indices, Gather={"axis": axis, "batchDims": batch})
    net.emit("GATHER_ND", x, ints(3, 2, high=2))
    net.emit("EMBEDDING_LOOKUP", net.input(int32(1, 0, 1)), x, to="float32")
    net.emit("GATHER", np.array(["a", "bé", ""], object), indices, Gather={})
    for axis in (-1, 0, 1):
        net.emit(
            "ONE_HOT", net.input(int32([0, -1], [3, 2])), 3, 5.0, -1.0, to="float32", OneHot={"axis": axis}
        )
    net.emit("UNIQUE", net.input(int32(4, 1, 4, 9, 1)), to=["int32", "int64"], Unique={"idxOutType": 4})
    net.check()


def test_scattering():
    net = Net()
    points, x = net.input(int32([0, 1], [2, 0], [0, 1])), net.input(floats(3, 4, 2))
    net.emit("SCATTER_ND", points, net.input(floats(3, 2)), [3, 2, 2], to="float32")
    for indices, shape, values in ((points, [3, 2], 7.0), (int32(1, 3), [5], [1.0, 2.0]), (2, [4], 3.0)):
        net.emit(
            "SPARSE_TO_DENSE",
            indices,
            shape,
            values,
            net.input(np.float32(-1)),
            to="float32",
            SparseToDense={},
        )
    for shape, start in itertools.product(((2, 2, 1), (3, 1, 2), (3, 4, 2)), ((1, 1, 0), (-3, 9, 9))):
        net.emit("DYNAMIC_UPDATE_SLICE", x, floats(*shape, seed=1), net.input(int32(*start)))
    net.check()


def test_sparse_lookups():
    net = Net()
    wanted, keys = net.input(int32(7, -2, 5, 99)), [-2, 3, 7]
    net.emit("HASHTABLE_LOOKUP", wanted, keys, floats(3, 2), to=["float32", "uint8"])
    net.emit("HASHTABLE_LOOKUP", wanted, keys, np.array(["a", "b", "c"], object), to=["string", "uint8"])
    operands = net.input(int32(1, 3, 0)), int32([0, 0, 0], [1, 1, 0], [1, 1, 1]), [2, 2, 2], [1.0, 2.0, 4.0]
    for combiner in range(3):
        options = {"EmbeddingLookupSparse": {"combiner": combiner}}
        net.emit("EMBEDDING_LOOKUP_SPARSE", *operands, floats(4, 3, 2), to="float32", **options)
    net.check()


@pytest.mark.parametrize(
    ("size", "skip", "shorter"), [(1, 0, False), (2, 0, False), (3, 2, False), (3, 1, True)]
)
def test_skip_grams(size, skip, shorter):
    net = Net()
    texts = [np.array([text], object) for text in ("the quick  brown fox jumps over ", "two words", "a b c")]
    options = {"ngramSize": size, "maxSkipSize": skip, "includeAllNgrams": shorter}
    net.emit("SKIP_GRAM", net.input(texts[0]), to=slot("string"), SkipGram=options)
    net.check(*([text] for text in texts[1:]), warns="the opset is 20")
