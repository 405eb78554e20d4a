"""Calls, literals, attributes, defaults and annotations."""

import subprocess
import sys
from collections.abc import Sequence

import numpy as np
import onnx
import pytest

from onnxport import UnsupportedError, UsageError, op, opsets, script
from onnxport.opsets import opset11, opset18
from onnxport.types import BOOL, DOUBLE, FLOAT, INT64
from tests.kit.compare import assert_same, op_counts, run, session
from tests.kit.data import floats, ints
from tests.script.kit import as_function, as_model, assert_agrees, assert_all_same

X = floats(3, 4)


@script
def selu(x, alpha: float = 1.67326, gamma: float = 1.0507):
    return gamma * op.Where(x <= 0, alpha * (op.Exp(x) - 1), x)


@script()
def clip(x: FLOAT[...], low: FLOAT = None, high: FLOAT = None) -> FLOAT[...]:
    if op.OptionalHasElement(low):
        x = op.Where(x < low, low, x)
    if high is not None:
        x = op.Where(x > high, high, x)
    return x


def numpy_selu(x, alpha=1.67326, gamma=1.0507):
    return gamma * np.where(x <= 0, alpha * (np.exp(x) - 1), x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_literals_and_attributes_take_the_type_beside_them(dtype):
    x = X.astype(dtype)
    assert_same(selu(x), numpy_selu(x))
    assert_same(selu(x, 2, gamma=np.float64(0.1)), numpy_selu(x, 2, 0.1))
    assert_all_same(as_model(selu, x, opset=17), numpy_selu(x))
    assert_all_same(as_model(selu, x, alpha=0.1), numpy_selu(x, 0.1))
    assert_all_same(as_function(selu, [x], [x], alpha=0.5, gamma=2.0), numpy_selu(x, 0.5, 2.0))


def test_a_function_keeps_its_attributes_and_their_defaults():
    proto = selu.to_function_proto()
    assert (proto.name, list(proto.input)) == ("selu", ["x"])
    assert {a.name: a.f for a in proto.attribute_proto} == pytest.approx({"alpha": 1.67326, "gamma": 1.0507})
    assert_all_same(as_function(selu, [X], [X]), numpy_selu(X))


def test_a_generic_function_loses_no_precision():
    @script
    def scaled(x):
        return 0.1 * x + op.CastLike(1 / 3, x) - x**0.7, 2 - x, 1 / x, x * (x > 1)

    x = floats(5, low=0.5, dtype="float64")
    want = [0.1 * x + 1 / 3 - x**0.7, 2 - x, 1 / x, x * (x > 1)]
    for got in (scaled(x), as_model(scaled, x), as_function(scaled, [x], want)):
        assert_all_same(got, want, rtol=1e-14, atol=1e-15)


def test_attributes_of_every_kind():
    @script
    def mixed(
        x, order: Sequence[int], slope: float = 0.5, times: int = 2, negate: bool = False, mode: str = "a"
    ):
        y = op.LeakyRelu(op.Transpose(x, perm=order), alpha=slope) * (1 - slope)
        for _ in range(times):
            y = y + times
        if negate:
            y = -y
        return y if mode == "a" else y / 2

    base = np.where(X < 0, X / 2, X).T / 2
    for options, want in [({}, base + 4), ({"times": 1, "negate": True, "mode": "b"}, -(base + 1) / 2)]:
        options = {"order": [1, 0], **options}
        assert_same(mixed(X, **options), want)
        assert_all_same(as_model(mixed, X, **options), want)
        assert_all_same(as_function(mixed, [X], [want], **options), want)
    assert list(mixed.to_function_proto().attribute) == ["order"]


def test_functions_call_each_other_and_give_several_results():
    @script
    def outer(x):
        low, high = bounds(selu(x, gamma=2))
        return {"low": low, "spread": high - low}

    @script
    def bounds(x):
        return x.min(), x.max()

    y = numpy_selu(X, gamma=2)
    model = outer.to_model_proto(input_types=[FLOAT["N", 4]])
    assert [value.name for value in model.graph.output] == list(outer(X)) == ["low", "spread"]
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "N"
    assert_all_same(list(outer(X).values()), [y.min(), np.ptp(y)])
    assert_all_same(run(model, X), [y.min(), np.ptp(y)])


@pytest.mark.parametrize("low", [None, -1.0])
@pytest.mark.parametrize("high", [None, 0.5])
def test_optional_inputs(low, high):
    want = np.clip(X, low, high)
    assert_same(clip(X, low, high), want)
    bounds = [None if bound is None else np.array(bound, "float32") for bound in (low, high)]
    given = {name: x for name, x in zip(["low", "high"], bounds, strict=True) if x is not None}
    model = clip.to_model_proto(input_types=[FLOAT["N", 4]])
    assert_all_same(session(model).run(None, {"x": X, **given}), want)
    assert_all_same(as_function(clip, [X, *bounds], [want]), want)


def test_defaults_of_inputs():
    @script
    def affine(x: DOUBLE["N"], scale=0.1, shift: DOUBLE[2] = (1, 2), count=2):  # noqa: F821
        for _ in range(count):
            x = x * scale
        return x + shift

    x, half = floats(2, dtype="float64"), np.array(0.5)
    runtime = session(affine.to_model_proto())
    assert_all_same([affine(x), *runtime.run(None, {"x": x})], [x * 0.01 + [1, 2]] * 2)
    assert_all_same(runtime.run(None, {"x": x, "scale": half, "count": np.array(1)}), x / 2 + [1, 2])
    assert_all_same(as_function(affine, [x, None, x], [x]), x * 1.01)


def test_annotations_are_checked():
    @script
    def masked(x: FLOAT["N", 4], keep: BOOL["N"] | INT64["N"]) -> FLOAT[None, 4]:  # noqa: F821
        return x[keep]

    assert_same(masked(X, [True, False, True]), X[::2])
    assert_same(masked(X.tolist(), np.array([2, 1, 0])), X[::-1])
    with pytest.raises(UsageError, match=r"'x' of masked is float64\[3, 4\], but must be FLOAT\['N', 4\]"):
        masked(X.astype("float64"), [True] * 3)
    with pytest.raises(UsageError, match=r"'keep' of masked .* where N is 3"):
        masked(X, [True] * 2)

    @script
    def wrong(x) -> tuple[FLOAT[...], INT64[...]]:
        return x, x

    with pytest.raises(UsageError, match="result 1 of wrong is float32"):
        wrong(X)


def test_an_export_says_what_it_lacks():
    with pytest.raises(UsageError, match="'x' of selu needs a type"):
        selu.to_model_proto()
    with pytest.raises(UsageError, match="'x' of clip needs a rank"):
        clip.to_model_proto()
    with pytest.raises(UsageError, match="no attribute 'beta'"):
        selu.to_model_proto(input_types=[FLOAT[1]], attributes={"beta": 1})


def test_save(tmp_path):
    selu.save(
        tmp_path / "m.onnx", input_types={"x": FLOAT[3, 4]}, output_types=[FLOAT[3, 4]], output_names=["y"]
    )
    assert onnx.load(tmp_path / "m.onnx").graph.output[0].name == "y"
    assert_all_same(run(tmp_path / "m.onnx", X), numpy_selu(X))


def test_sizes_are_python_numbers_whether_fixed_or_not():
    @script
    def scaled(x, counts):
        rows, _ = x.shape
        return x / (rows * 0.5) + len(x) / x.size, counts + rows, x.reshape(rows * 2, -1)[: min(rows, 2)]

    assert_agrees(scaled, (X.astype("float16"), ints(2, dtype="int32")))


def test_eager_runs_show_values_and_run_any_operator(capsys):
    @script
    def shown(x):
        values, _ = op.TopK(op.Softmax(x), [2])
        parts = op.SequenceInsert(op.SequenceConstruct(values), values)
        print(x[0], f"{x.sum():.1f}", sys._getframe().f_lineno - shown.__wrapped__.__code__.co_firstlineno)
        return op.ConcatFromSequence(parts, axis=0), op.RandomUniformLike(x)

    x = np.float32([[0, 1, 2]])
    joined, noise = shown(x)
    assert capsys.readouterr().out == "Tensor([0., 1., 2.], float32[3]) 3.0 4\n"
    assert_same(joined, np.float32([[0.66524, 0.24473]] * 2))
    assert (noise != shown(x)[1]).any()


def test_a_debugger_steps_through_the_users_lines(tmp_path):
    path = tmp_path / "user.py"
    path.write_text(
        "import numpy as np\nfrom onnxport import script\n@script\ndef f(x):\n    breakpoint()\n"
        "    if x.sum() > 0 and x[0] > 0:\n        y = x * 2\n    return y\nf(np.float32([1, 2]))\n"
    )
    steps = "until 7\nn\np y\nc\n"  # from Python 3.13 it first stops a line earlier
    done = subprocess.run([sys.executable, path], input=steps, capture_output=True, text=True)
    assert "-> y = x * 2" in done.stdout
    assert "Tensor([2., 4.], float32[2])" in done.stdout


def test_a_function_without_source():
    namespace = {"op": op}
    exec("def f(x, low=None):\n return op.Relu(x) if low is None else op.Max(x, low)", namespace)
    exec("def g(x):\n if x.sum() > 0:\n  return x\n return -x", namespace)
    f, g = script(namespace["f"]), script(namespace["g"])
    assert_all_same([f(X), *as_model(f, X), *as_function(f, [X, None], [X])], [np.maximum(X, 0)] * 3)
    with pytest.raises(UnsupportedError, match="<string>:2: "):
        as_model(g, X)


def test_pinned_opsets_have_their_own_signatures():
    @script
    def old(x):
        first, _ = opset11.Split(x, split=[1, 2])
        summed = opset11.ReduceSum(opset11.Softmax(opset11.Unsqueeze(x, axes=[0])), axes=[2], keepdims=0)
        return summed, opset11.Pad(first, opset11.Constant(value=np.array([0, 1, 0, 0])))

    want = [(np.exp(X) / np.exp(X).sum()).sum(1)[None], np.pad(X[:1], [(0, 0), (1, 0)])]
    model = old.to_model_proto(input_types=[FLOAT[3, 4]])
    assert model.opset_import[0].version == 11
    assert_all_same(old(X), want)
    assert_all_same(run(model, X), want)
    assert "Upsample" in dir(opsets.opset9)
    with pytest.raises(UnsupportedError, match="ReduceSum of opset 11 does not take 2 inputs"):
        script(lambda x: opset11.ReduceSum(x, [0]))(X)
    with pytest.raises(UnsupportedError, match="opset 18 has no operator 'Gelu'"):
        script(lambda x: opset18.Gelu(x))(X)


def test_inputs_by_name():
    @script
    def bounded(x):
        return opset18.ReduceSum(op.Clip(x, max=0.5), axes=[0], keepdims=0)

    assert_same(bounded(X), X.clip(max=0.5).sum(0))


def test_annotations_as_text_may_use_local_names():
    matrix = FLOAT[3, 4]

    @script
    def doubled(x: "matrix", factor: "float" = 2):
        return x * factor

    assert_all_same(run(doubled.to_model_proto(), X), 2 * X)


def test_constants_as_onnxscript_writes_them():
    @script
    def shifted(x, by: float = 2.0):
        table = onnx.helper.make_tensor("table", onnx.TensorProto.FLOAT, [4], [1, 2, 3, 4])
        y = opset18.Cast(x, to=FLOAT.dtype) + opset18.Constant(value=table) * opset18.Constant(value_float=by)
        return opset18.Reshape(y, opset18.Constant(value_ints=[-1]))

    want = (X + np.float32([2, 4, 6, 8])).ravel()
    assert_all_same([shifted(X), *as_model(shifted, X), *as_function(shifted, [X], [want])], [want] * 3)
    assert op_counts(shifted.to_model_proto(input_types=[FLOAT[3, 4]])) == {"Add": 1, "Reshape": 1}


@pytest.mark.parametrize("namespace", [op, opset11])
def test_unpacking_an_operator_asks_for_its_optional_outputs(namespace):
    @script
    def pool(x):
        y, indices = namespace.MaxPool(x, kernel_shape=[2], strides=[2])
        first, second = op.Neg(y)
        return y, indices, first - second

    x = np.arange(8, dtype="float32").reshape(2, 1, 4)
    want = [x[..., 1::2], x[..., 1::2].astype("int64"), np.float32([[4, 4]])]
    assert_all_same(pool(x), want)
    assert_all_same(as_model(pool, x, dynamic=False), want)
