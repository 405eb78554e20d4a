from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.kit.compare import assert_converts, op_counts
from tests.kit.data import floats, ints
from tests.kit.edges import MIXED, NON_FINITE
from tests.kit.tflite import REFERENCE, RELU, RELU6, RELU_N1_TO_1, XNNPACK, Net, const, record, slot

activation_types = pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
STEPS = {"strideH": 1, "strideW": 1}
# A kernel that rounds its float activations to bytes takes their scale from the largest.
UNSCALABLE = [*NON_FINITE, "extremes", MIXED]


def codes(*shape, dtype="int8", seed=0):
    limits = np.iinfo(dtype)
    return ints(*shape, low=limits.min + 1, high=limits.max + 1, dtype=dtype, seed=seed)


def encoding(dtype, reach, offset=5):
    """For real numbers of up to about `reach`."""
    if dtype == "int16":
        return {"scale": reach / 2**15}
    return {"scale": reach / 128, "zero": offset + (128 if dtype == "uint8" else 0)}


def layer(dtype, shape, axis=0, input_reach=4):
    """The weights and bias of a layer whose input has this type."""
    channels = shape[axis]
    if dtype == "uint8":
        scale, weights = 0.002, const(codes(*shape, dtype=dtype), scale=0.002, zero=120)
    else:
        scale = floats(channels, low=0.001, high=0.003)
        weights = const(codes(*shape), scale=scale, axis=axis)
    bias_scale = np.float32(encoding(dtype, input_reach)["scale"]) * scale
    bias = np.round(floats(channels) / bias_scale).astype("int64" if dtype == "int16" else "int32")
    return weights, const(bias, scale=bias_scale)


def image(net, dtype, seed=0):
    return net.input(codes(2, 6, 6, 8, dtype=dtype, seed=seed), **encoding(dtype, 4))


def classifier(dtype):
    net = Net()

    def like(reach=4, offset=5):
        return slot(dtype, **encoding(dtype, reach, offset))

    x = image(net, dtype)
    y = net.op(
        "CONV_2D", x, *layer(dtype, (8, 1, 1, 8)), to=like(), Conv2D=STEPS | {"fusedActivationFunction": RELU}
    )
    y = net.op(
        "PAD", net.op("ADD", x, y, to=like(), Add={"potScaleInt16": False}), [[0, 0], [1, 1], [1, 1], [0, 0]]
    )
    options = STEPS | {"depthMultiplier": 1, "fusedActivationFunction": RELU6}
    y = net.op("DEPTHWISE_CONV_2D", y, *layer(dtype, (1, 3, 3, 8), 3), to=like(), DepthwiseConv2D=options)
    y = net.op("RESHAPE", net.op("MEAN", y, [1, 2], to=like(), Reducer={}), [1, 2, 8])
    return net.emit(
        "FULLY_CONNECTED", y, *layer(dtype, (5, 8)), to=like(8), FullyConnected={"keepNumDims": True}
    )


def fused_op_counts(model, folder):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(folder / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return op_counts(onnx.load(folder / "fused.onnx"))


@activation_types
@pytest.mark.parametrize("opset", [9, 11, 13, 18, 21])
def test_a_whole_model_at_each_opset(dtype, opset):
    classifier(dtype).check(atol=2, opset=opset, kernels=REFERENCE)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_every_layer_becomes_an_integer_kernel(dtype, tmp_path):
    counts = fused_op_counts(classifier(dtype).check(atol=1).model, tmp_path)
    assert counts >= Counter(QLinearConv=2, QLinearAdd=1, QLinearGlobalAveragePool=1, QGemm=1)
    assert counts["QuantizeLinear"] == (dtype == "int8")


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_keyword_spotter_has_no_transpose_or_needless_conversion(dtype, tmp_path):
    net, like = Net(), lambda reach=4: slot(dtype, **encoding(dtype, reach))
    x = net.input(codes(1, 6, 5, 1, dtype=dtype), **encoding(dtype, 4))
    y = net.op("CONV_2D", x, *layer(dtype, (8, 3, 3, 1)), to=like(), Conv2D=STEPS)
    y = net.op("CONV_2D", y, *layer(dtype, (8, 1, 1, 8)), to=like(), Conv2D=STEPS)
    y = net.op("FULLY_CONNECTED", y, *layer(dtype, (4, 240)), to=like(16), FullyConnected={})
    model = net.out(y).check(atol=1).model
    assert (op_counts(model)["Transpose"], op_counts(model)["QuantizeLinear"]) == (0, 3)
    counts = fused_op_counts(model, tmp_path)
    assert (counts["QLinearConv"], counts["QGemm"]) == (1 if dtype == "int8" else 2, 1)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("weight", [64, 65, 127, -127])
def test_the_largest_products_do_not_saturate(weight, optimize):
    net = Net()
    x = net.op(
        "QUANTIZE", net.input(np.full((1, 3, 3, 16), 2, "float32")), to=slot("int8", scale=1 / 128, zero=-128)
    )
    kernel, matrix = (
        const(np.full(shape, weight, "int8"), scale=1 / 400) for shape in ((8, 1, 1, 16), (8, 16))
    )
    for name, weights, options in (("CONV_2D", kernel, {"Conv2D": STEPS}), ("FULLY_CONNECTED", matrix, {})):
        y = net.op(
            name,
            x,
            weights,
            const(np.zeros(8, "int32"), scale=1 / 51200),
            to=slot("int8", scale=0.08),
            **options,
        )
        net.emit("DEQUANTIZE", y, to="float32")
    net.check(optimize=optimize)


@activation_types
def test_operators_are_within_a_step(dtype):
    net, step = Net(), 256 if dtype == "int16" else 1
    x, y = image(net, dtype), image(net, dtype, seed=1)

    def emit(name, *operands, reach=4, offset=-9, **options):
        net.emit(name, *operands, to=slot(dtype, **encoding(dtype, reach, offset)), **options)

    emit("MUL", x, y, reach=16, Mul={"fusedActivationFunction": RELU_N1_TO_1})
    emit("SUB", x, const(codes(8, dtype=dtype), **encoding(dtype, 2)), reach=8, Sub={"potScaleInt16": False})
    emit("LEAKY_RELU", x, LeakyRelu={"alpha": 0.2})
    emit("RELU6", x)
    emit("QUANTIZE", x, reach=3)
    emit("TANH", x, reach=1, offset=0)
    emit("LOGISTIC", x, reach=1 if dtype == "int16" else 0.5, offset=-128)
    emit("SOFTMAX", x, reach=1 if dtype == "int16" else 0.5, offset=-128, Softmax={"beta": 1.0})
    emit("TRANSPOSE_CONV", [2, 6, 6, 4], *layer(dtype, (4, 2, 2, 8))[:1], x, reach=8, TransposeConv=STEPS)
    for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        net.emit(name, x, Pool2D=STEPS | {"filterHeight": 2, "filterWidth": 3})
    net.emit("RESIZE_BILINEAR", x, [9, 4], ResizeBilinear={"halfPixelCenters": True})
    net.emit("MAXIMUM", x, y).emit("CONCATENATION", x, y, Concatenation={"axis": 3})
    net.emit("PADV2", x, [[0, 1]] * 4, const(np.array([7], dtype), **encoding(dtype, 4)))
    if dtype == "uint8":
        emit("CONCATENATION", x, y, reach=6, Concatenation={})
    else:
        emit("BATCH_MATMUL", x, y, reach=64, BatchMatMul={"adjY": True})
        emit("GELU", x, Gelu={})
    net.emit("CAST", x, to="float32")
    net.check(atol=step, kernels=REFERENCE)


@pytest.mark.parametrize("opset", [18, 21])
def test_a_bias_of_over_32_bits(opset):
    net, scales = Net(), np.array([1e-8, 1e-3], "float32")
    weights, bias = (
        const(codes(2, 1, 1, 8), scale=scales),
        const(np.array([-(2**40), 99]), scale=scales * 2**-13),
    )
    net.emit("CONV_2D", image(net, "int16"), weights, bias, Conv2D=STEPS).check(atol=1, opset=opset)


def test_old_dynamic_range_weights_are_signed():
    net, weights = Net(), const(codes(4, 8).view("uint8"), scale=0.01)
    x = np.concatenate([codes(2, 7), [[127], [-127]]], 1, dtype="float32") / 128
    net.emit("FULLY_CONNECTED", net.input(x), weights, floats(4), FullyConnected={})
    net.emit("EMBEDDING_LOOKUP", net.input(ints(3, high=4, dtype="int32")), weights, to="float32")
    net.check(atol=0.02, skip=UNSCALABLE)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("optimize", [True, False])
def test_quantized_weights_in_a_loop(dtype, optimize):
    net, cond, body = Net(), Net(), Net()
    example, encoding = (floats(2, 32), {}) if dtype == "float32" else (codes(2, 32), {"scale": 0.02})
    (count, x), (left, _), (turn, state) = (
        (graph.input(np.int32(2)), graph.input(example, **encoding)) for graph in (net, cond, body)
    )
    cond.emit("GREATER", left, 0, to="bool")
    weights = const(codes(32, 32), scale=0.001)
    body.emit("SUB", turn, 1).emit("FULLY_CONNECTED", state, weights, None, FullyConnected={})
    options = {"condSubgraphIndex": cond, "bodySubgraphIndex": body}
    net.emit("WHILE", count, x, to=["int32", slot(dtype, **encoding)], While=options)
    net.check(atol=0.02 if dtype == "float32" else 1, skip=UNSCALABLE, optimize=optimize)


def test_indices_have_no_scale():
    net = Net()
    net.emit("ARG_MAX", image(net, "uint8"), 3, to=slot("int32", scale=0.1), ArgMax={"outputType": 2}).check()


def test_shuffled_weights():
    net, options = Net(), {"weightsFormat": 1}
    x = net.input(codes(4, 32, dtype="uint8"), scale=1 / 128, zero=128)
    weights = const(codes(8, 32, dtype="uint8") | 1, scale=1 / 128, zero=128)
    results = [slot("int16", scale=2**-11), slot("uint8", [4, 32])]
    bias = const(ints(8, high=999, dtype="int32"), scale=2**-14)
    net.out(net.op("FULLY_CONNECTED", x, weights, bias, to=results, FullyConnected=options)[0]).check(atol=1)


def packed(values, bits):
    fields = (values.astype("uint8").reshape(-1, 8 // bits) & (2**bits - 1)) << np.arange(0, 8, bits)
    return fields.sum(1).astype("uint8").tobytes()


@pytest.mark.parametrize("dequantize", [False, True])
@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize(("bits", "opset"), [(8, 18), (4, 21), (2, 25)])
def test_weights_of_a_float_model_stay_small(bits, opset, per_row, dequantize):
    net, values = Net(), ints(128, 128, low=1 - 2 ** (bits - 1), high=2 ** (bits - 1))
    scale = (floats(128, low=0.5, high=1) if per_row else 1) / 2**bits
    weights = slot(f"int{bits}", values.shape, scale=scale, data=packed(values, bits))
    net.emit("EMBEDDING_LOOKUP", net.input(ints(3, high=128, dtype="int32")), weights, to="float32")
    if bits > 2:
        # LiteRT rounds the activations to 8 bits, which these survive.
        x = np.concatenate([codes(2, 127), [[127], [-127]]], 1, dtype="float32") / 128
        net.emit("FULLY_CONNECTED", net.input(x), weights, floats(128), FullyConnected={})
    notice = f"the opset is {opset}" if opset > 18 and not dequantize else None
    result = net.check(atol=0.05, skip=UNSCALABLE, warns=notice, dequantize=dequantize)
    if dequantize:
        assert "DequantizeLinear" not in op_counts(result.model)
    else:
        assert result.model.ByteSize() < len(net.outputs) * (values.size * bits / 8 + 2500)


@pytest.mark.parametrize("bits", [8, 4])
def test_weights_that_are_dequantized_first_meet_exact_activations(bits):
    net, values = Net(), ints(128, 128, low=-7, high=8)
    stored = slot(
        f"int{bits}", values.shape, scale=floats(128, low=0.01, high=0.02), data=packed(values, bits)
    )
    weights, x = net.op("DEQUANTIZE", stored, to="float32"), net.input(floats(2, 3, 128))
    net.emit("FULLY_CONNECTED", x, weights, None, FullyConnected={"keepNumDims": True})
    assert net.check(opset=21).model.ByteSize() < values.size * bits / 8 + 2000


@pytest.mark.parametrize("dequantize", [False, True])
def test_blockwise_weights(dequantize):
    net, values = Net(), ints(1100, 64, low=-7, high=8)
    scales = const(floats(1100, 2, low=0.05, high=0.2, dtype="float16"))
    details = ("BlockwiseQuantization", {"scales": scales, "zeroPoints": -1, "blockSize": 32})
    parameters = ("QuantizationParameters", {"detailsType": 2, "details": details})
    weights = slot("int4", values.shape, data=packed(values, 4), quantization=parameters)
    net.emit(
        "FULLY_CONNECTED",
        net.input(floats(2, 64)),
        weights,
        None,
        to=slot("float32", [2, 1100]),
        FullyConnected={},
    )
    net.check(atol=0.2, skip=UNSCALABLE, kernels=XNNPACK, opset=21, dequantize=dequantize)


@activation_types
def test_dequantize_gives_a_float_model(dtype):
    net = classifier(dtype)
    model = net.build()
    [([x], [y])] = record(model, [net.examples])

    def real(values, reach):
        parameters = encoding(dtype, reach)
        return (values.astype("float32") - parameters.get("zero", 0)) * np.float32(parameters["scale"])

    result = assert_converts(model, [([real(x, 4)], [real(y, 8)])], atol=8 / 128, dequantize=True)
    assert {value.data_type for value in result.model.graph.initializer} <= {
        onnx.TensorProto.FLOAT,
        onnx.TensorProto.INT64,
    }
    assert not any("Linear" in name for name in op_counts(result.model))


def test_a_bias_may_claim_the_axis_of_its_filter():
    def model(axis):
        net, (weights, bias) = Net(), layer("int8", (1, 3, 3, 8), 3)
        bias.fields["quantization"][1]["quantizedDimension"] = axis
        options = STEPS | {"depthMultiplier": 1}
        return net.emit("DEPTHWISE_CONV_2D", image(net, "int8"), weights, bias, DepthwiseConv2D=options)

    assert_converts(model(3).build(), record(model(0).build(), [model(0).examples]), atol=1)


def test_a_bias_may_have_leading_axes():
    net, scales = Net(), np.float32([0.01, 0.02, 0.005])
    x = net.input(codes(1, 1, 2, 8), scale=0.02)
    bias = const(ints(1, 1, 1, 3, high=900, dtype="int32"), scale=scales * 0.02)
    bias.fields["quantization"][1]["quantizedDimension"] = 3
    weights, result = const(codes(3, 8), scale=scales), slot("int8", scale=0.1)
    net.emit("FULLY_CONNECTED", x, weights, bias, to=result, FullyConnected={"keepNumDims": True}).check(
        atol=1
    )


def test_quantized_state_is_carried():
    net, start, shape = Net(), Net(), {"scale": 0.03, "zero": -7}
    handles = [g.op("VAR_HANDLE", to="resource", VarHandle={"sharedName": "ring"}) for g in (start, net)]
    start.op("ASSIGN_VARIABLE", handles[0], const(codes(1, 3), **shape), to=[])
    net.op("CALL_ONCE", to=[], CallOnce={"initSubgraphIndex": start})
    old = net.op("READ_VARIABLE", handles[1], to=slot("int8", [1, 3], **shape))
    new = net.op("QUANTIZE", net.input(floats(1, 1)), to=slot("int8", **shape))
    ring = net.op("SLICE", net.op("CONCATENATION", old, new, Concatenation={"axis": 1}), [0, 1], [1, 3])
    net.op("ASSIGN_VARIABLE", handles[1], ring, to=[])
    net.out(ring).check(calls=3)
