import io
import runpy
import zipfile

import numpy as np
import pytest

import onnxport
from onnxport.formats.tflite.flatbuffer import TFLITE
from onnxport.formats.tflite.rules import RULES
from tests.kit.compare import assert_converts
from tests.kit.data import floats, rng
from tests.kit.remote import ROOT, FrameworkError
from tests.kit.tflite import LITERT, Net, flatbuffers, record, schema, slot

X, WEIGHTS = floats(2, 4), floats(6, 4)


def dense(signature=None, weights=WEIGHTS):
    net = Net(signature)
    return net.emit("FULLY_CONNECTED", net.input(X, name=f"{signature}_x"), weights, None, FullyConnected={})


def runs_of(net):
    return record(net.build(), [net.examples])


def zipped(members, compression=zipfile.ZIP_STORED):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", compression) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return archive.getvalue()


def test_the_schema_table_is_that_of_the_installed_litert():
    tool = str(ROOT / "tools/derive_tflite_schema.py")
    derived = LITERT.call(lambda: runpy.run_path(tool)["render"]())
    assert derived == (ROOT / "src/onnxport/formats/tflite/schema.json").read_text()


def test_litert_has_no_kernel_for_any_builtin_that_is_left_out():
    not_operators = {"CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
    for name in set(TFLITE.enums["BuiltinOperator"]) - RULES.rules.keys() - not_operators:
        net = Net()
        with pytest.raises(FrameworkError, match="Didn't find op"):
            runs_of(net.emit(name, net.input(X)))


def test_unsupported_operators_are_listed_together():
    net = Net()
    x = net.input(X)
    net.emit("Mine", net.op("Mine", x, custom=b"\xff")).emit("STABLEHLO_CBRT", x)
    with pytest.raises(onnxport.UnsupportedError, match=r"(?s)Mine \(2x.*STABLEHLO_CBRT \(1x"):
        onnxport.convert(net.build())


def test_old_files_have_only_the_short_operator_code():
    def age(model):
        model.operatorCodes[0].builtinCode = 0

    assert_converts(dense().build(edit=age), runs_of(dense()))


def test_repeated_and_empty_names():
    net = Net()
    hidden = net.op("EXP", net.input(X, name="x"), to=slot("float32", name="y"))
    net.emit("NEG", hidden, to=slot("float32", name="y")).emit("SIN", hidden, to=slot("float32", name=""))
    assert [value.name for value in net.check().model.graph.output] == ["y", "tensor_3"]


@pytest.mark.parametrize("offset", [4096, 2**32 + 64])
def test_buffers_by_offset(offset, tmp_path):
    def move_out(model):
        model.buffers[1] = schema.BufferT(None, offset, WEIGHTS.nbytes)

    with (tmp_path / "model.tflite").open("wb") as file:
        file.write(dense().build(edit=move_out))
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    assert_converts(tmp_path / "model.tflite", runs_of(dense()))


def test_external_buffers_stay_in_the_folder(tmp_path):
    def refer_to(name):
        def edit(model):
            model.externalBufferGroups = [schema.ExternalBufferGroupT(name)]
            model.externalBuffers = [schema.ExternalBufferT(7, 0, 16, WEIGHTS.nbytes)]
            model.subgraphs[0].tensors[1].buffer, model.subgraphs[0].tensors[1].externalBuffer = 0, 7

        path.write_bytes(dense().build(edit=edit))
        return path

    path = tmp_path / "model" / "model.tflite"
    path.parent.mkdir()
    for folder in (tmp_path, path.parent):
        (folder / "weights").write_bytes(bytes(16) + WEIGHTS.tobytes())
    assert_converts(refer_to("weights"), runs_of(dense()))
    (path.parent / "link").symlink_to(tmp_path / "weights")
    assert_converts(refer_to("link"), runs_of(dense()))
    with pytest.raises(onnxport.InvalidModelError, match="outside the model's folder"):
        onnxport.convert(refer_to("../weights"))


@pytest.mark.parametrize(
    ("order", "block"), [([0, 1], None), ([1, 0], None), ([0, 1, 2, 3], [2, 2]), ([0, 1, 2], [1, 4])]
)
def test_sparse_weights(order, block):
    height, width = block or (1, 1)
    tiles = (
        floats(6, 8)
        .reshape(6 // height, height, 8 // width, width)
        .transpose(*([0, 2] if order[0] == 0 else [2, 0]), 1, 3)
    )
    kept = rng("sparse").random(tiles.shape[:2]) < 0.4
    compressed = {
        "format": 1,
        "arraySegmentsType": 2,
        "arraySegments": ("Uint16Vector", {"values": [0, *kept.sum(1).cumsum().tolist()]}),
        "arrayIndicesType": 3,
        "arrayIndices": ("Uint8Vector", {"values": kept.nonzero()[1].tolist()}),
    }
    blocked = [axis for axis, size in enumerate((height, width)) if size > 1]
    levels = [{"denseSize": len(kept)}, compressed, *({"denseSize": block[axis]} for axis in blocked)]
    layout = {
        "traversalOrder": order,
        "blockMap": blocked,
        "dimMetadata": [("DimensionMetadata", x) for x in levels],
    }
    weights = slot("float32", (6, 8), data=tiles[kept].tobytes(), sparsity=("SparsityParameters", layout))
    net = Net()
    net.emit("ADD", net.input(floats(8)), net.op("DENSIFY", weights)).check()


def test_signatures():
    encode, decode, default = (
        dense("encode"),
        dense("decode", WEIGHTS * 2),
        dense("serving_default", WEIGHTS * 3),
    )
    model = encode.build(decode)
    result = assert_converts(model, record(model, [[X]], signature="decode"), signature="decode")
    assert result.model.graph.input[0].name == "decode_x"
    assert_converts(encode.build(default), runs_of(default))
    with pytest.raises(onnxport.UsageError, match="--signature: encode, decode"):
        onnxport.convert(model)
    with pytest.raises(onnxport.UsageError, match="no signature 'other'; the file has: encode, decode"):
        onnxport.convert(model, signature="other")


def test_the_one_signature_that_is_named_for_inference_is_taken():
    infer = dense("infer", WEIGHTS * 2)
    assert_converts(dense("train").build(infer), runs_of(infer), warns="--signature can also be 'train'")
    with pytest.raises(onnxport.UsageError, match="--signature: predict, infer"):
        onnxport.convert(dense("predict").build(infer))


@pytest.mark.parametrize("parser", ["ParseExample", "ParseExampleV2"])
def test_a_model_that_parses_records_takes_their_features(parser):
    net, none = Net(), np.array([], str)
    keys = [none, np.array(["a", "b"]), none] if parser.endswith("V2") else [np.array("a"), np.array("b")]
    results = [slot("float32", X.shape), slot("float32", X.shape)]
    a, b = net.op(parser, net.input(np.array(["", ""])), none, *keys, X[0], X[0], to=results, custom={})
    plain = Net()
    plain.emit("SUB", plain.input(X), plain.input(X * 3), Sub={})
    ((_, outputs),) = record(plain.build(), [[X, X * 3]])
    assert_converts(
        net.emit("SUB", a, b, Sub={}).build(), [({"a": X, "b": X * 3}, outputs)], warns="features: a, b"
    )


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_bundles(compression):
    first, second = dense(), dense(weights=WEIGHTS * 2)
    inner = zipped({"b.tflite": second.build()})
    bundle = b"\0\0" + zipped({"a.tflite": first.build(), "notes.txt": b"", "in.task": inner}, compression)
    assert_converts(bundle, runs_of(first), member="a.tflite")
    assert_converts(bundle, runs_of(second), member="in.task/b.tflite")
    assert_converts(inner, runs_of(second))
    with pytest.raises(onnxport.UsageError, match=r"--member: a\.tflite, in\.task/b\.tflite"):
        onnxport.convert(bundle)


def add_metadata(model):
    builder = flatbuffers.Builder()

    def table(offsets, tags=None):
        builder.StartObject(8)
        for index, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(index, offset, 0)
        for index, tag in (tags or {}).items():
            builder.PrependInt8Slot(index, tag, 0)
        return builder.EndObject()

    def one(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    mean, std = (builder.CreateNumpyVector(np.array(x, "float32")) for x in ([127.5, 0.1], [2]))
    image = table({4: one(table({1: table({0: mean, 1: std})}, {0: 1}))})
    scores = table({6: one(table({0: builder.CreateString("labels.txt")}, {2: 2}))})
    builder.Finish(
        table({0: builder.CreateString("Pets"), 3: one(table({2: one(image), 3: one(scores)}))}), b"M001"
    )
    model.metadata = [schema.MetadataT("TFLITE_METADATA", len(model.buffers))]
    model.buffers.append(schema.BufferT(np.frombuffer(builder.Output(), "uint8")))


def test_metadata():
    net = dense("in")
    model = net.build(edit=add_metadata)
    result = assert_converts(model + zipped({"labels.txt": "cat\ndög\n"}), runs_of(net))
    found = {entry.key: entry.value for entry in result.model.metadata_props}
    assert (
        found.items()
        >= {
            "name": "Pets",
            "in_x.mean": "[127.5, 0.1]",
            "in_x.std": "[2.0]",
            "t2.labels": "cat\ndög\n",
        }.items()
    )
    assert_converts(model, runs_of(net), warns="metadata is left out")


def test_damaged_files_end_in_a_conversion_error():
    model, draw = dense().build(), rng("damage")
    for length in range(8, len(model) - 8, 7):
        with pytest.raises(onnxport.InvalidModelError):
            onnxport.convert(model[:length])
    refused = 0
    for _ in range(300):
        damaged = bytearray(model)
        damaged[draw.integers(len(model))] = draw.integers(256)
        try:
            onnxport.convert(bytes(damaged))
        except onnxport.ConversionError:
            refused += 1
    assert refused > 50
