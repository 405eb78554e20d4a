"""Users' rules, the printed skeleton, and custom nodes."""

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import onnxport
from onnxport import UnsupportedError, UsageError, op
from onnxport.cli import main
from tests.kit import paddle
from tests.kit.compare import assert_same, run
from tests.kit.data import floats
from tests.kit.paddle import F
from tests.kit.tflite import Net

X = floats(2, 3)


def custom_model(folder, name="ScaledSum", options=None):
    net = Net()
    x = net.input(X)
    net.emit(
        "NEG",
        net.op(name, x, net.op("ABS", x), custom=options or {"scale": 0.5, "axes": [0, 1], "lambda": 2}),
    )
    path = folder / "model.tflite"
    path.write_bytes(net.build())
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return custom_model(tmp_path_factory.mktemp("custom"))


def command(*arguments):
    return CliRunner().invoke(main, ["convert", *map(str, arguments)])


def skeleton_in(message):
    return message[message.index("import onnxport") :]


def test_filling_in_the_printed_skeleton(model, tmp_path):
    output, rules = tmp_path / "out.onnx", tmp_path / "my_ops.py"
    refusal = command(model, "-o", output)
    assert refusal.exit_code == 1
    skeleton = skeleton_in(refusal.stderr)
    assert "def scaled_sum(x0, x1, *, axes: list[int], scale: float, **others):" in skeleton
    assert "float32[2, 3]" in skeleton
    rules.write_text(
        skeleton.replace("raise NotImplementedError", "return (x0 + x1) * scale + others['lambda']")
    )
    assert command(model, "-o", output, "--rules", rules, "--strict").exit_code == 0
    assert_same(run(output, X)[0], -((X + abs(X)) / 2 + 2))


def test_text_from_a_model_stays_text_in_the_skeleton(tmp_path):
    hostile = "a')\nraise SystemExit #"
    with pytest.raises(UnsupportedError) as refusal:
        onnxport.convert(custom_model(tmp_path, hostile, {hostile: hostile, "x0": 1}))
    path = tmp_path / "my_ops.py"
    path.write_text(skeleton_in(str(refusal.value)).replace("raise NotImplementedError", "return x_0"))
    assert_same(onnxport.load(tmp_path / "model.tflite", rules=path)(X), -X)


def test_a_script_is_a_rule_and_a_rule_overrides(model):
    @onnxport.rule("tflite", "ScaledSum", ignore=["axes", "lambda"])
    @onnxport.script
    def scaled_sum(a, b, scale: float):
        if a.sum() > 0:
            return a * scale
        return b

    @onnxport.rule("tflite", "NEG")
    @onnxport.rule("paddle", "neg")
    def doubled(x):
        return op.Add(x, x)

    result = onnxport.convert(model, rules=[scaled_sum, doubled], strict=True)
    assert_same(run(result.model, abs(X))[0], abs(X))
    assert_same(run(result.model, -abs(X))[0], 2 * abs(X))
    with pytest.raises(UnsupportedError, match="ScaledSum"):
        onnxport.convert(model)


def test_a_rule_for_a_foreign_onnx_operator():
    source = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "com.example": 1]>
        g (float[2, 3] x) => (float[2, 3] y) { y = com.example.Shift<by = 2.0>(x) }""")
    shift = onnxport.rule("onnx", "com.example.Shift")(lambda x, by: x + by)
    assert_same(onnxport.load(source.SerializeToString(), rules=shift)(X), X + 2)


def test_bad_rules_are_named(model, tmp_path):
    path = tmp_path / "my_ops.py"
    path.write_text("import onnxport\n")
    with pytest.raises(UsageError, match=r"has no @onnxport\.rule"):
        onnxport.convert(model, rules=path)
    path.write_text("import onnxport\nonnxport.rule('torch', 'X')\n")
    with pytest.raises(UsageError, match=r"my_ops\.py:2: .*rule takes one of"):
        onnxport.convert(model, rules=path)


def test_custom_ops_pass_through(model, tmp_path):
    assert command(model, "-o", tmp_path / "out.onnx", "--custom-ops", "ScaledSum:com.example").exit_code == 0
    proto = onnx.load(tmp_path / "out.onnx")
    (node,) = (node for node in proto.graph.node if node.domain == "com.example")
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    assert (node.op_type, len(node.input)) == ("ScaledSum", 2)
    assert attributes == {"scale": 0.5, "axes": [0, 1], "lambda": 2}
    assert command(model, "--custom-ops", "ScaledSum").exit_code == 2


def test_a_custom_node_runs_where_the_runtime_has_it(tmp_path):
    net = Net()
    net.emit("QuickGelu", net.input(X), custom={"alpha": 2.0})
    loaded = onnxport.load(net.build(), custom_ops={"QuickGelu": "com.microsoft"})
    assert_same(loaded(X), X / (1 + np.exp(-2 * X)))


def test_the_skeleton_of_a_tensorflow_operator(tmp_path):
    graph, rules = tmp_path / "graph.pbtxt", tmp_path / "my_ops.py"
    graph.write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "MyOp" input: "x" attr { key: "alpha" value { f: 0.5 } } }""")
    options = {"inputs": ["x:0"], "outputs": ["y:0"], "shapes": {"x:0": [2, 3]}}
    with pytest.raises(UnsupportedError) as refusal:
        onnxport.convert(graph, **options)
    rules.write_text(skeleton_in(str(refusal.value)).replace("raise NotImplementedError", "return alpha * x"))
    assert_same(run(onnxport.convert(graph, rules=rules, **options).model, X)[0], X / 2)


def test_the_skeleton_of_a_paddle_operator(tmp_path):
    def rename(program):
        (leaky,) = (x for x in program.blocks[0].ops if x.type == "leaky_relu")
        leaky.type = "my_op"

    model, ((want,),) = paddle.save(lambda x: [F.leaky_relu(x, 0.25)], [[X]], tmp_path, paddle.LEGACY)
    paddle.edit(model, rename)
    with pytest.raises(UnsupportedError) as refusal:
        onnxport.convert(model)
    skeleton, rules = skeleton_in(str(refusal.value)), tmp_path / "my_ops.py"
    assert "def my_op(x, *, alpha: float):" in skeleton
    rules.write_text(skeleton.replace("raise NotImplementedError", "return op.LeakyRelu(x, alpha=alpha)"))
    assert_same(run(onnxport.convert(model, rules=rules, strict=True).model, X)[0], want)
