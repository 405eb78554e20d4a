"""An older onnx, onnxruntime or numpy gives the same values, or a refusal that names what is needed."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import onnxport
from onnxport import runtimes
from onnxport.graph import installed, onnx_inference
from onnxport.runtimes.onnxruntime.release import installed_release
from onnxport.tensor import constant, op
from tests.kit.compare import assert_same, op_counts
from tests.kit.data import floats
from tests.kit.graphs import evaluate, export, trace
from tools import derive_kernels


def test_the_oldest_group_pins_each_lower_bound():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    bounds, pins = (re.search(rf"(?ms)^{key} = \[$(.*?)^\]", text)[1] for key in ("dependencies", "oldest"))
    lowest = set(re.findall(r'"([\w-]+)>=([\d.]+)[,"]', bounds))
    assert lowest == set(re.findall(r'"(?!pytest|cloudpickle)([\w-]+)==([\d.]+)"', pins))
    assert "<" not in bounds


def test_an_opset_that_the_installed_onnx_cannot_check(monkeypatch):
    monkeypatch.setattr(installed, "INSTALLED_OPSET", 19)
    with pytest.raises(onnxport.UnsupportedError, match=r"^opset 24 needs onnx 1.19 or later, and 1\."):
        export(trace(op.Relu, floats(2)), opset=24)
    with pytest.raises(onnxport.UnsupportedError, match=r"opset 20 would do, but it needs onnx 1.15"):
        export(trace(lambda x: x + x, np.array(["a"], object)))


def test_an_operator_that_the_installed_onnx_lacks(monkeypatch):
    monkeypatch.setattr(installed, "INSTALLED_OPSET", 22)
    monkeypatch.setattr(onnx_inference, "installed_schema", lambda _: None)
    with pytest.raises(onnxport.UnsupportedError, match=r"^SwiGLU needs onnx 1.23 or later"):
        trace(lambda x: op.SwiGLU(x, x), floats(7, 11))


def test_the_installed_onnxruntime_is_found():
    assert onnxruntime.__version__.startswith(f"{installed_release()}.")


@pytest.mark.parametrize(
    ("target", "kept"), [(None, False), ("onnxruntime", False), ("onnxruntime==1.32", True)]
)
def test_a_file_follows_the_installed_onnxruntime_unless_another_is_named(monkeypatch, target, kept):
    monkeypatch.setattr(runtimes.onnxruntime, "installed_release", lambda: "1.20")
    lowered, _ = runtimes.named(target).lower(trace(op.Add, *[np.zeros(2, "int8")] * 2))
    assert (lowered.graph.outputs[0].node.op == "Add") == kept


def test_a_refusal_names_the_installed_onnxruntime_if_that_is_its_cause(monkeypatch):
    monkeypatch.setattr(runtimes.onnxruntime, "installed_release", lambda: "1.20")
    with pytest.raises(onnxport.UnsupportedError, match=r"\nonnxruntime 1.20 is installed, and 1.32 can run"):
        runtimes.HOST.lower(trace(op.Atan, floats(2, dtype="float64")))
    with pytest.raises(onnxport.OpsetError, match=r"the lowest opset that works is 20$"):
        runtimes.HOST.lower(trace(lambda x: x + x, np.array(["a"], object)), 18)


@pytest.mark.parametrize(("version", "known"), [("1.17.3", "1.16"), ("1.18", "1.18"), ("1.31.1", "1.23")])
def test_a_release_has_the_kernels_of_the_last_known_one(version, known):
    assert runtimes.named(f"onnxruntime=={version}").version == known


def test_the_table_of_kernels_is_that_of_the_installed_release():
    runtime = runtimes.named(f"onnxruntime=={installed_release()}")
    table = derive_kernels.TARGET.with_stem(f"kernels-{installed_release()}")
    if not table.exists():
        pytest.skip("the newest release's table has a test of its own, and most have none")
    assert table.read_text() == derive_kernels.render(runtime.highest_opset)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("length", [0, 1, 2, 5, 8])
def test_a_running_logsumexp_needs_no_function_body(length, dynamic):
    x = floats(length, 4, low=-200, high=200)
    x[1:2, 1:], x[:1, 3] = [np.nan, np.inf, -np.inf], -np.inf
    with np.errstate(invalid="ignore"):
        assert_same(evaluate(op.LogCumSumExp, x, dynamic=dynamic), np.logaddexp.accumulate(x))


def test_masked_attention_needs_no_function_body():
    q, k, v = floats(2, 4, 3, 8), floats(2, 2, 5, 8, seed=1), floats(2, 2, 5, 6, seed=2)
    mask = np.tri(3, 4, -1, bool)  # the first query sees no key, and none sees the fifth
    weights = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / np.float32(8**0.5)) * np.pad(mask, [(0, 0), (0, 1)])
    want = weights / weights.sum(-1, keepdims=True).clip(np.float32(1e-30)) @ v.repeat(2, 1)
    assert_same(evaluate(op.Attention, q, k, v, mask), want)
    assert op_counts(export(trace(op.Attention, q, k, v, mask)))["Sqrt"] == 0


def test_a_pad_of_zeros_stays_apart_from_a_pool():
    """onnxruntime 1.18 would make it the pool's own padding."""
    x = floats(1, 1, 4, low=-2, high=-1)
    pooled = evaluate(
        lambda x: op.MaxPool(op.Pad(-abs(x), [0, 0, 1, 0, 0, 0]), kernel_shape=[2], pads=[0, 1]), x
    )
    assert pooled[0, 0, 0] == 0


def test_a_float32_scalar_is_not_widened_by_a_python_number():
    """As numpy 1 would have it."""
    resized = trace(lambda x: op.Resize(x, None, np.float32([0.7])), floats(10))
    assert resized.graph.outputs[0].dims == (7,)
    x = floats(200, low=-9, high=9)
    for function in (op.Sigmoid, lambda x: op.Pow(x, constant(np.int64(7)))):
        assert [function(constant(each)).numpy() for each in x] == function(constant(x)).numpy().tolist()
