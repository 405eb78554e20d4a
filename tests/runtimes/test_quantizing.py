"""`--quantize`"""

import json
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxport
from onnxport.tensor import Step, broadcast_to, concat, cond, constant, loop, op
from tests.kit.command import command
from tests.kit.compare import op_counts, run
from tests.kit.data import floats, ints
from tests.kit.graphs import export, trace, weights
from tests.runtimes.kit import saved

IMAGES, TOKENS = floats(6, 8, 8, 8), ints(2, 5, high=300)


def residual(x):
    y = op.ThresholdedRelu(op.Conv(x, weights(32, 8, 3, 3), weights(32), pads=[1] * 4), alpha=0.0)
    y = op.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2])
    y = op.Relu(y + op.Conv(y, weights(32, 32, 3, 3, seed=1) / 4, weights(32, seed=1), pads=[1] * 4))
    return op.Gemm(op.Flatten(op.GlobalAveragePool(y)), weights(64, 32), weights(64), transB=1)


def encoder(tokens):
    x = op.Gather(weights(300, 64), tokens)
    return op.Tanh(x @ weights(64, 256) + weights(256)) @ weights(256, 64)


MODELS = {"residual": (residual, IMAGES[:1], IMAGES), "encoder": (encoder, TOKENS, TOKENS)}


@pytest.fixture(params=MODELS)
def sample(request, tmp_path):
    function, first, data = MODELS[request.param]
    return saved(tmp_path, trace(function, first)), first, data


def error_of(model, source, x):
    (got,), (want,) = run(model, x), run(source, x)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("target", [None, "onnxruntime"])
@pytest.mark.parametrize(("mode", "most"), [("weights", 0.03), ("weights-int4", 0.15), ("static", 0.04)])
def test_it_is_small_and_near_and_says_how_near(sample, target, mode, most):
    source, first, data = sample
    result = onnxport.convert(source, target=target, quantize=mode, data=data)
    report, error = result.quantization, error_of(result.model, source, first)
    assert result.summary.size < 0.36 * source.stat().st_size and report.size < 0.3 * report.float_size
    assert 0 < error < most and report.error == pytest.approx(error, rel=0.5)
    assert report.layers == len(report.costliest) == 3 and result.verification is None


@pytest.mark.parametrize(
    ("target", "mode"),
    [("mnn", "weights"), ("opencv", "weights"), ("tract", "weights"), ("openvino", "static")],
)
def test_it_is_measured_in_the_target(sample, target, mode):
    source, _, data = sample
    result = onnxport.convert(source, target=target, quantize=mode, data=data)
    assert result.quantization.runtime.startswith(target) and 0 < result.quantization.error < 0.04
    assert result.summary.size < 0.36 * source.stat().st_size


def fused(model, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return op_counts(onnx.load(tmp_path / "fused.onnx"))


def test_onnxruntime_finds_its_integer_kernels(tmp_path):
    model = onnxport.convert(saved(tmp_path, trace(residual, IMAGES)), quantize="static", data=IMAGES).model
    kernels = fused(model, tmp_path)
    assert (kernels["QLinearConv"], kernels["QLinearAdd"], kernels["QGemm"]) == (2, 1, 1)
    assert not kernels["DequantizeLinear"]
    source = saved(tmp_path, trace(encoder, TOKENS))
    for mode, kernel in (("weights", "DynamicQuantizeMatMul"), ("weights-int4", "MatMulNBits")):
        assert (
            fused(onnxport.convert(source, target="onnxruntime", quantize=mode).model, tmp_path)[kernel] == 2
        )


@pytest.mark.parametrize("mode", ["weights", "static"])
def test_equal_weights_and_large_inputs_do_not_saturate(tmp_path, mode):
    x = np.ones((1, 64), np.float32)
    source = saved(tmp_path, trace(lambda x: x @ constant(np.ones((64, 8), np.float32)), x))
    assert (
        error_of(onnxport.convert(source, target="onnxruntime", quantize=mode, data=x).model, source, x)
        < 0.02
    )


def test_tensorrt_gets_symmetric_int8(tmp_path):
    source = saved(tmp_path, trace(residual, IMAGES))
    model = onnxport.convert(source, target="tensorrt", quantize="static", data=IMAGES).model
    stored = {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}
    zeros = [stored[node.input[2]] for node in model.graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(zeros) == 9 and all(x.dtype == np.int8 and not x.any() for x in zeros)
    assert error_of(model, source, IMAGES) < 0.04


def test_max_error_keeps_the_costliest_layer_in_floats(tmp_path):
    """One input is far larger than the rest, and the first layer ignores it."""
    x, first = floats(16, 32), floats(32, 32)
    x[:, 0], first[0] = 500, 0
    source = saved(tmp_path, trace(lambda x: op.Tanh(x @ constant(first / 8)) @ weights(32, 32), x))
    np.save(data := tmp_path / "x.npy", x)
    flags = ["convert", source, "-o", tmp_path / "out.onnx", "--quantize", "static", "--data", data]
    rough = json.loads(command(*flags, "--json").stdout)["quantization"]
    printed = command(*flags, "--max-error", 0.02).stdout
    assert rough["error"] > 0.1 and error_of(tmp_path / "out.onnx", source, x) <= 0.02
    assert "quantized 1 layers" in printed and f"float    {rough['costliest'][0]['name']}" in printed


@pytest.mark.parametrize("mode", ["weights", "weights-int4"])
def test_weights_need_no_data_and_little_memory(tmp_path, mode):
    large = constant(floats(4096, 4096))
    source = saved(tmp_path, trace(lambda x: x @ large, floats(1, 4096)))
    tracemalloc.start()
    report = onnxport.convert(source, tmp_path / "out.onnx", target="onnxruntime", quantize=mode).quantization
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report.error is None and report.costliest[0].error < 0.1 and peak < 0.8 * report.float_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int8"}, "the modes are weights, weights-int4, static"),
        ({"quantize": "weights-int4", "target": "opencv"}, "this opencv has no int4"),
        ({"quantize": "static"}, "--quantize static needs typical inputs"),
        ({"quantize": "weights", "max_error": 0.1}, "--max-error needs typical inputs"),
        ({"max_error": 0.1}, "--max-error goes with --quantize"),
        ({"quantize": "weights", "fp16": True}, "not both"),
        ({"quantize": "weights", "verify": True}, "say by how much it may with --atol"),
        ({"quantize": "static", "data": IMAGES, "target": "tract"}, "use --quantize weights"),
        ({"quantize": "static", "data": IMAGES * np.inf}, "not finite"),
    ],
)
def test_mistakes(tmp_path, options, message):
    with pytest.raises(onnxport.UsageError, match=message):
        onnxport.convert(saved(tmp_path, trace(residual, IMAGES)), **options)


def test_float16_halves_a_table_whose_ids_are_cast(tmp_path):
    source = saved(tmp_path, trace(lambda ids: op.Gather(weights(300, 64), ids.astype("int32")), floats(2)))
    assert onnxport.convert(source, fp16=True).summary.size < 0.55 * source.stat().st_size


def test_openvino_adds_each_channel_its_own_bias(tmp_path):
    def patches(x):
        rows = op.Conv(x, weights(16, 8, 2, 2), weights(16), strides=[2, 2]).reshape(x.shape[0], 16, 16).mT
        return concat([broadcast_to(weights(1, 1, 16), [x.shape[0], 1, 16]), rows], 1)

    source = saved(tmp_path, trace(lambda x: op.Tanh(patches(x)), IMAGES, dims=[[None, 8, 8, 8]]))
    report = onnxport.convert(source, target="openvino", quantize="static", data=IMAGES).quantization
    assert report.runtime.startswith("openvino") and report.error < 0.04


def test_a_branch_may_read_a_slice_of_what_was_dequantized():
    def function(codes, x):
        part = op.DequantizeLinear(codes, 0.5, np.uint8(1))[1:]
        (chosen,) = cond(x > 0, lambda: [part * 2], lambda: [-part])
        return loop(lambda _, y: Step([y + part]), [chosen], trips=2)

    inputs = np.uint8([9, 3, 5]), np.array(1, np.float32)
    assert run(export(trace(function, *inputs)), *inputs)[0].tolist() == [4, 8]


def test_a_thin_convolution_is_not_widened_to_be_quantized(tmp_path):
    image = floats(1, 16, 64, 64)
    source = saved(tmp_path, trace(lambda x: op.Conv(x, weights(1, 16, 5, 5), pads=[2] * 4), image))
    assert op_counts(onnxport.convert(source, target="onnxruntime").model)["If"] == 1
    assert "If" not in op_counts(onnxport.convert(source, target="onnxruntime", quantize="weights").model)
