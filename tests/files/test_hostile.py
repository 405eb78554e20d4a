"""Broken and hostile files: each converts or is refused, within 10 seconds and 1 GB."""

import onnx
import pytest

import onnxport
from onnxport import backend
from tests.kit.capped import attempt, refusal
from tests.kit.command import command
from tests.kit.data import floats, rng
from tests.kit.graphdefs import node
from tests.kit.mutations import mutate
from tests.kit.samples import NAMES
from tests.kit.tflite import Net


@pytest.mark.parametrize("name", NAMES)
def test_mutants(copy, name):
    folder, random = copy(name), rng(name)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    refused = 0
    for _ in range(120):
        path = files[random.integers(len(files))]
        original = path.read_bytes()
        path.write_bytes(mutate(original, random))
        refused += attempt(folder) is not None
        path.write_bytes(original)
    assert refused > 0


def model(text, domains=""):
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 18{domains}]> {text}'
    ).SerializeToString()


def calls(depth, times):
    """Functions of which each calls the next."""
    header = '<domain: "f", opset_import: ["": 18, "f": 1]>'
    chains = (" ".join(f"x{i + 1} = f.F{level + 1}(x{i})" for i in range(times)) for level in range(depth))
    bodies = [f"{header} F{level} (x0) => (x{times}) {{ {chain} }}" for level, chain in enumerate(chains)]
    last = f"{header} F{depth} (x) => (y) {{ y = Sin(x) }}"
    return model(f"g (float[1] x) => (float[1] y) {{ y = f.F0(x) }} {' '.join(bodies)} {last}", ', "f": 1')


def loops(depth):
    body = "y0 = Sin(x0)"
    for level in range(depth):
        inner = "b# (int64 i#, bool c#, float[1] x#) => (bool c#, float[1] y#)".replace("#", str(level))
        body = f'y{level + 1} = Loop(n, "", x{level + 1}) <body = {inner} {{ {body} }}>'
    return model(f"g (float[1] x{depth}, int64 n) => (float[1] y{depth}) {{ {body} }}")


def test_too_many_nodes_and_too_deep_nesting():
    assert "over 2,000,000 nodes" in refusal(calls(30, 2))
    assert "nested more than 32 deep" in refusal(calls(40, 1))
    assert "loops are nested more than 8 deep" in refusal(loops(12))
    assert attempt(calls(30, 1)) is attempt(loops(8)) is None


def test_branches_deeper_than_protobuf_reads():
    def branches(depth):
        text = node("x0", "Placeholder", dtype="type: DT_FLOAT", shape="shape { dim { size: 2 } }")
        for k in range(depth):
            text += node(f"p{k}", "Placeholder", dtype="type: DT_BOOL", shape="shape {}")
            text += node(f"s{k}", "Switch", f"x{k}", f"p{k}") + node(f"x{k + 1}", "Sin", f"s{k}:1")
            text += node(f"m{k}", "Merge", f"m{k + 1}", f"s{k}:0", N="i: 2")
        return (text + node(f"m{depth}", "Neg", f"x{depth}")).encode()

    assert attempt(branches(31)) is None
    assert "nested more than 31 deep" in refusal(branches(32))


def test_a_cycle():
    assert "'b' is needed" in refusal(model("g (float[1] x) => (float[1] b) { a = Add(x, b) b = Sin(a) }"))


def test_a_constant_that_would_fill_the_memory_is_not_folded():
    text = "g () => (float[M,N] y) <int64[2] s = {1000000, 1000000}> { a = ConstantOfShape(s) y = Sin(a) }"
    assert attempt(model(text)) is None


def test_a_sparse_constant_that_would_fill_the_disk():
    source = onnx.ModelProto.FromString(model("g (float[1] x) => (float[N] y) { y = Add(x, w) }"))
    values, indices = (onnx.helper.make_tensor(n, kind, [1], [0]) for n, kind in (("w", 1), ("i", 7)))
    source.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [10**11]))
    assert "the limit for files of this size is 128 MB" in refusal(source.SerializeToString())
    with pytest.raises(onnxport.UnsupportedError, match="the limit for files of this size"):
        onnxport.load(source.SerializeToString())
    with pytest.raises(onnxport.UnsupportedError, match="the limit for files of this size"):
        backend.prepare(source)


def test_a_long_chain_needs_no_recursion():
    nodes = " ".join(f"x{index + 1} = Sin(x{index})" for index in range(5000))
    assert attempt(model(f"g (float[1] x0) => (float[1] x5000) {{ {nodes} }}")) is None


def test_an_edge_tpu_model():
    net = Net()
    net.emit("edgetpu-custom-op", net.input(floats(2)), custom=b"\0")
    assert "compiled for the Edge TPU" in refusal(net.build())


@pytest.mark.parametrize("op", ["Sin", "Frob"])
def test_names_are_printed_as_text(tmp_path, op):
    source = onnx.ModelProto.FromString(model(f"g (float[1] x) => (float[1] y) {{ y = {op}(x) }}"))
    source.graph.input[0].name = source.graph.node[0].input[0] = source.graph.node[0].name = "\x1b]0;[red]\a"
    (tmp_path / "in.onnx").write_bytes(source.SerializeToString())
    output = command("convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx").output
    assert "\\x1b]0;[red]\\x07" in output
    assert "\x1b" not in output
