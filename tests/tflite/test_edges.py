"""Edge values for the operators that the other tests give only constants, or what another has computed."""

import struct

import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.tflite import XNNPACK, Net, slot

LOWEST, HIGHEST = -(2**31), 2**31 - 1


def rows(net, example):
    return net.input(example, dynamic=[0])


def test_floats():
    net = Net()
    x = rows(net, floats(4, 6, low=0.1))
    net.emit("LOG", x).emit("SQRT", x).emit("RSQRT", x).emit("ADD_N", x, rows(net, floats(4, 6)))
    net.emit("STRIDED_SLICE", x, [0, 1], [9, 5], [2, 1], StridedSlice={}).check()


def test_integers():
    net = Net()
    x = rows(net, ints(7, high=4, dtype="int32"))
    net.emit("UNIQUE", x, to=["int32", "int32"], Unique={"idxOutType": 2})
    net.emit("ONE_HOT", x, 3, 5.0, -1.0, to="float32", OneHot={"axis": -1})
    net.emit("HASHTABLE_LOOKUP", x, [1, 3, HIGHEST], floats(3, 2), to=["float32", "uint8"])
    net.check()
    net = Net()
    x, distances = (rows(net, np.int32([3, 1])) for _ in range(2))
    net.emit("STABLEHLO_SHIFT_LEFT", x, distances).check()


def test_shapes():
    net = Net()
    net.emit("BROADCAST_ARGS", rows(net, np.int32([4, 1])), [1]).check(given={"extremes": [[HIGHEST, 0]]})
    net = Net()
    net.emit("FILL", net.input(np.int32([2, 3])), 1.5, to="float32").check(given={"empty": [[0, 3]]})


@pytest.mark.parametrize("position", range(2))
def test_the_ends_of_a_range(position):
    net, operands = Net(), [0.5, 3.0, 0.75]
    operands[position] = net.input(np.float32(operands[position]))
    net.emit("RANGE", *operands, to="float32").check()


def test_padding_rows():
    net, options = Net(), {"edgePaddingLow": [1, 0], "edgePaddingHigh": [0, 2], "interiorPadding": [0, 1]}
    net.emit("STABLEHLO_PAD", rows(net, floats(2, 3)), 9.0, StablehloPad=options).check()


def test_a_variable_takes_an_input():
    net, start = Net(), Net()
    handles = [graph.op("VAR_HANDLE", to="resource", VarHandle={"sharedName": "v"}) for graph in (start, net)]
    start.op("ASSIGN_VARIABLE", handles[0], floats(2, 3), to=[])
    net.op("CALL_ONCE", to=[], CallOnce={"initSubgraphIndex": start})
    net.op("ASSIGN_VARIABLE", handles[1], rows(net, floats(2, 3, seed=1)), to=[])
    net.emit("READ_VARIABLE", handles[1], to="float32").check()


def test_looking_up_numbers():
    net, start = Net(), Net()
    options = {"to": slot("resource", [1]), "Hashtable": {"tableId": 3, "keyDtype": 4, "valueDtype": 5}}
    entries = np.int64([2, 2**63 - 1]), np.array(["a", "b"], object)
    start.op("HASHTABLE_IMPORT", start.op("HASHTABLE", **options), *entries, to=[])
    net.op("CALL_ONCE", to=[], CallOnce={"initSubgraphIndex": start})
    table, default = net.op("HASHTABLE", **options), np.array(["none"], object)
    net.emit("HASHTABLE_FIND", table, rows(net, ints(7)), default, to="string").check()


def test_sparse_embeddings():
    net = Net()
    operands = (
        rows(net, ints(6, high=4, dtype="int32")),
        rows(net, np.int32([[k // 2, k % 2] for k in range(6)])),
    )
    operands += [3, 2], rows(net, floats(6)), floats(4, 3)
    net.emit(
        "EMBEDDING_LOOKUP_SPARSE", *operands, to="float32", EmbeddingLookupSparse={"combiner": 0}
    ).check()


def test_drawing_for_no_row():
    net = Net()
    drawn = net.op("MULTINOMIAL", rows(net, floats(2, 3)), 5, to="int64", Random={})
    net.emit("SHAPE", drawn, to="int32", Shape={"outType": 2}).check()


def test_the_last_state_of_a_generator():
    net, results = Net(), [slot("uint64", [2]), slot("int32", [3, 5])]
    net.emit(
        "STABLEHLO_RNG_BIT_GENERATOR", net.input(np.uint64([7, 8])), to=results, StablehloRngBitGenerator={}
    )
    net.check(given={"extremes": [np.uint64([2**64 - 1] * 2)]})


def test_cepstra():
    net, bank = Net(), {"lower_frequency_limit": 20, "upper_frequency_limit": 4000}
    bank |= {"filterbank_channel_count": 10, "dct_coefficient_count": 5}
    net.emit("Mfcc", rows(net, floats(2, 3, 129, low=0)), [16000], custom=bank).check()


def test_unpooling_an_input():
    net, options = Net(), struct.pack("<10i", 2, *[2] * 4, *[0] * 5)
    whole, pooled = (1, 4, 6, 3), (1, 2, 3, 3)
    results = [slot("float32", pooled), slot("float32", pooled)]
    largest, places = net.op("MaxPoolingWithArgmax2D", rows(net, floats(*whole)), to=results, custom=options)
    operands = rows(net, floats(*pooled)), places
    net.emit("NEG", largest, to=slot("float32", pooled))
    net.emit("MaxUnpooling2D", *operands, to=slot("float32", whole), custom=options)
    net.check(kernels=XNNPACK)
