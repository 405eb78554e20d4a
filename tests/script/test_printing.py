"""A model goes to Python and back with the same results."""

import itertools
import runpy
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxport
from tests.kit.command import DIGITS, command
from tests.kit.compare import assert_same, run
from tests.kit.data import floats

X = floats(2, 3)
MODELS = {
    "literals": """(float[N, 3] x) => (float[N, 3] y, int32[N, 3] z, double[N, 3] w)
        <float[3] c = {0.1, -0.0, inf}, int32 k = {-2}, int64 p = {3}, double d = {0.1}> {
            y = Add(x, c)  whole = Cast<to = 6>(x)  z = Div(whole, k)
            wide = Cast<to = 11>(x)  cube = Pow(wide, p)  w = Mul(cube, d) }""",
    "results": """(float[N, 3] x) => (int64[N, 1] best, float[N, 3] same, float[2] fixed)
        <int64[1] k = {1}> {
            top, best = TopK(x, k)  same = Identity(x)  fixed = Constant<value_floats = [1.0, 2.0]>() }""",
    "control": """(float[N, 3] x) => (float[3] y, float[N, 3] sums) <float[3] zero = {0, 0, 0}> {
            y, sums = Scan<num_scan_inputs = 1, body = g (float[3] h, float[3] row) => (next, out) {
                total = ReduceSum<keepdims = 0>(row)  nil = Constant<value_float = 0.0>()
                up = Greater(total, nil)
                next = If<then_branch = a () => (p) { p = Add(h, row) },
                          else_branch = b () => (q) { q = Sub(h, row) }>(up)
                out = Neg(next) }>(zero, x) }""",
    "default": """(float[3] bias, float[N, 3] x) => (float[N, 3] y) <float[3] bias = {1, 2, 3}> {
            y = Add(x, bias) }""",
    "optional": """(float[N, 3] x) => (float[N, 3] y, bool has) {
            nothing = Optional<type = float[2]>()  has = OptionalHasElement(nothing)
            items = SequenceConstruct(x, x)  last = Constant<value_int = -1>()
            y = SequenceAt(items, last) }""",
    "foreign": """(float[N, 3] x) => (float[N, 3] y) {
            y = ai.onnx.ml.Scaler<offset = [1.0], scale = [0.5]>(x) }""",
}


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 2]> g {text}')


@pytest.fixture
def again(tmp_path, monkeypatch):
    def through_python(model):
        onnx.save(model, tmp_path / "model.onnx")
        done = command("script", tmp_path / "model.onnx", "-o", tmp_path / "rebuild.py")
        assert done.exit_code == 0, done.output
        monkeypatch.setattr(sys, "argv", ["rebuild.py", str(tmp_path / "again.onnx")])
        function = runpy.run_path(str(tmp_path / "rebuild.py"), run_name="__main__")["model"]
        rebuilt = onnx.load(tmp_path / "again.onnx")
        for ours, theirs in (
            (rebuilt.graph.input, model.graph.input),
            (rebuilt.graph.output, model.graph.output),
        ):
            assert [x.name for x in ours] == [x.name for x in theirs]
        return function, rebuilt

    return through_python


@pytest.mark.parametrize("name", MODELS)
def test_there_and_back(name, again):
    model = parsed(MODELS[name])
    function, rebuilt = again(model)
    eager, wanted = function(x=X), run(model, X)
    for results in (run(rebuilt, X), eager if isinstance(eager, tuple) else [eager]):
        for got, want in zip(results, wanted, strict=True):
            assert_same(got, want, rtol=1e-12, atol=0)


def test_weights_are_beside_the_script(again, tmp_path):
    model, images = onnxport.convert(DIGITS).model, floats(2, 16, 16, 1)
    assert_same(run(again(model)[1], images)[0], run(model, images)[0])
    assert (tmp_path / "rebuild.py").stat().st_size < 4000 < (tmp_path / "rebuild.weights.npz").stat().st_size


def test_a_type_that_numpy_lacks(again):
    model = parsed("(int64[N] i) => (float[N] y) { picked = Gather(table, i)  y = Cast<to = 1>(picked) }")
    table = floats(20).astype(ml_dtypes.bfloat16)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    assert_same(run(again(model)[1], np.arange(20))[0], table.astype("float32"))


def test_names_stay_text(again):
    names = ['"); raise SystemExit #', "'''\nraise SystemExit", "op", "class", "FLOAT", "\u202e名", "a\\"]
    nodes = [helper.make_node("Sin", [a], [b], name=b) for a, b in itertools.pairwise(names)]
    ends = [[helper.make_tensor_value_info(name, 1, [names[1], 3])] for name in (names[0], names[-1])]
    model = helper.make_model(
        helper.make_graph(nodes, names[1], *ends), ir_version=9, opset_imports=[helper.make_opsetid("", 18)]
    )
    helper.set_model_props(model, {names[0]: names[1]})
    _, rebuilt = again(model)
    assert_same(run(rebuilt, X)[0], run(model, X)[0])
    assert rebuilt.metadata_props == model.metadata_props


def test_it_prints_by_default_and_spares_the_model(tmp_path):
    onnx.save(parsed(MODELS["default"]), path := tmp_path / "model.onnx")
    assert "    y = x + bias  # float32[N, 3]\n" in command("script", path).output
    assert "choose another name" in command("script", path, "-o", path).output
    assert [file.name for file in tmp_path.iterdir()] == ["model.onnx"]
