"""Convolution, pooling, normalisation, quantization, images and signals."""

import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats, ints, special
from tests.kit.edges import KINDS, MIXED, NON_FINITE
from tests.kit.tensorflow import Call, check, fixed, raw, tf


def weights(*shape, **options):
    return floats(*shape, low=-1, high=1, **options).tolist()


IMAGE, VOLUME, COLOURS = floats(2, 7, 8, 4), floats(1, 5, 6, 4, 2), floats(2, 3, 4, 3, low=0, high=1)
ONES, STRIDED, STRIDED_3D = (1, 1, 1, 1), (1, 2, 3, 1), (1, 2, 1, 2, 1)
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 1, 2, 0, 1, 0, 0)}
NORM = {
    "scale": floats(4),
    "offset": floats(4, seed=1),
    "mean": floats(4, seed=2),
    "variance": floats(4, low=0.1),
}
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
CORNERS = floats(12, 2, low=0, high=0.6)
BOXES = np.concatenate([CORNERS, CORNERS + floats(12, 2, low=0.3, high=0.6)], 1)
NMS = {
    "boxes": BOXES,
    "scores": floats(12, low=0, high=1),
    "max_output_size": np.int32(9),
    "iou_threshold": 0.3,
}
# AdjustHue brings a hue into range by adding 6 again and again.
ENDLESS = ("inf", "-inf", "extremes", "mixed")
RANGE = {"input_min": -2.0, "input_max": 1.5}
CALLS = [
    *(
        Call(op, features=special()[[0, 5, 6, 7, 8, 10, 11]])
        for op in "Relu Relu6 Elu Selu Softplus Softsign LeakyRelu".split()
    ),
    *(Call(op, logits=floats(2, 3, 4)) for op in ("Softmax", "LogSoftmax")),
    *(Call("BiasAdd", value=floats(2, 4, 3, 4), bias=floats(4), data_format=f) for f in ("NHWC", "NCHW")),
    Call("BiasAddV1", value=IMAGE, bias=floats(4)),
    *(
        Call(f"FusedBatchNorm{v}", keep=1, x=IMAGE, **NORM, is_training=False, epsilon=0.01)
        for v in ("", "V2", "V3")
    ),
    *(Call("FusedBatchNormV3", keep=3, x=IMAGE, **NORM, exponential_avg_factor=f) for f in (1.0, 0.1)),
    Call("FusedBatchNormV3", keep=1, x=floats(2, 4, 3, 5), **NORM, is_training=False, data_format="NCHW"),
    Call("FusedBatchNormV3", keep=1, x=IMAGE.astype("float16"), **NORM, is_training=False),
    Call("LRN", input=IMAGE, depth_radius=1, bias=2.0, alpha=0.3, beta=0.6),
    Call("SoftmaxCrossEntropyWithLogits", features=floats(3, 4), labels=floats(3, 4, low=0, high=0.5)),
    Call("SparseSoftmaxCrossEntropyWithLogits", features=floats(3, 4), labels=np.int32([3, 0, 1])),
    *(
        Call("Conv2D", input=IMAGE, filter=weights(3, 2, 4, 5), strides=STRIDED, padding=p)
        for p in ("SAME", "VALID")
    ),
    Call("Conv2D", input=IMAGE, filter=weights(3, 2, 4, 5), strides=ONES, padding="SAME", dilations=STRIDED),
    Call("Conv2D", input=IMAGE, filter=fixed(floats(3, 2, 4, 5)), strides=STRIDED, **EXPLICIT),
    Call("Conv2D", input=fixed(IMAGE), filter=weights(3, 3, 2, 6), strides=ONES, padding="SAME"),
    Call("Conv3D", input=VOLUME, filter=weights(2, 3, 2, 2, 3), strides=STRIDED_3D, padding="SAME"),
    Call(
        "Conv", input=fixed(VOLUME), filter=weights(2, 3, 2, 3), strides=STRIDED, padding="SAME", batch_dims=2
    ),
    Call(
        "DepthwiseConv2dNative", input=IMAGE, filter=weights(3, 2, 4, 2), strides=(1, 2, 2, 1), padding="SAME"
    ),
    *(
        Call(
            "Conv2DBackpropInput",
            input_sizes=sizes,
            filter=weights(3, 4, 5, 4),
            out_backprop=IMAGE,
            strides=STRIDED,
            padding=padding,
        )
        for sizes, padding in (
            ((2, 13, 23, 5), "SAME"),
            (fixed([2, 16, 27, 5], "int32"), "VALID"),
            ((14, 22), "SAME"),
        )
    ),
    Call(
        "Conv3DBackpropInputV2",
        input_sizes=(1, 9, 6, 8, 3),
        filter=weights(3, 2, 3, 3, 2),
        out_backprop=VOLUME,
        strides=STRIDED_3D,
        padding="SAME",
    ),
    Call(
        "DepthwiseConv2dNativeBackpropInput",
        input_sizes=(2, 14, 15, 2),
        filter=weights(3, 3, 2, 2),
        out_backprop=IMAGE,
        strides=(1, 2, 2, 1),
        padding="SAME",
    ),
    Call(
        "FusedPadConv2D",
        input=IMAGE[:1],
        paddings=((0, 0), (1, 2), (2, 1), (0, 0)),
        filter=weights(3, 2, 4, 5),
        mode="REFLECT",
        strides=ONES,
        padding="VALID",
    ),
    Call(
        "FusedResizeAndPadConv2D",
        input=IMAGE[:1],
        size=(9, 5),
        paddings=((0, 0), (1, 1), (1, 1), (0, 0)),
        filter=weights(3, 2, 4, 5),
        mode="SYMMETRIC",
        strides=ONES,
        padding="VALID",
    ),
    *(
        Call(op, **{key: IMAGE}, ksize=(1, 3, 2, 1), strides=STRIDED, padding=p)
        for op, key in (("MaxPool", "input"), ("MaxPoolV2", "input"), ("AvgPool", "value"))
        for p in ("SAME", "VALID")
    ),
    Call("MaxPool", input=IMAGE, ksize=(1, 3, 3, 1), strides=STRIDED, **EXPLICIT),
    Call("MaxPool", input=IMAGE, ksize=(1, 1, 1, 2), strides=(1, 1, 1, 2), padding="VALID"),
    *(
        Call(op, input=VOLUME, ksize=(1, 2, 3, 3, 1), strides=STRIDED_3D, padding="SAME")
        for op in ("MaxPool3D", "AvgPool3D")
    ),
    *(
        Call(
            "MaxPoolWithArgmax",
            input=IMAGE,
            ksize=(1, 3, 2, 1),
            strides=STRIDED,
            padding="SAME",
            include_batch_in_index=b,
        )
        for b in (False, True)
    ),
    Call(
        "Dilation2D",
        input=IMAGE,
        filter=weights(3, 2, 4),
        strides=STRIDED,
        rates=(1, 1, 2, 1),
        padding="SAME",
    ),
    *(
        Call(
            "ExtractImagePatches",
            images=IMAGE,
            ksizes=(1, 3, 2, 1),
            strides=STRIDED,
            rates=(1, 2, 1, 1),
            padding=p,
        )
        for p in ("SAME", "VALID")
    ),
    Call("ExtractVolumePatches", input=VOLUME, ksizes=(1, 2, 3, 2, 1), strides=STRIDED_3D, padding="SAME"),
    Call("FakeQuantWithMinMaxArgs", inputs=floats(50), min=-1.3, max=2.0, num_bits=5, narrow_range=True),
    *(
        Call("FakeQuantWithMinMaxVars", inputs=floats(50), min=np.float32(low), max=np.float32(high))
        for low, high in ((0.5, 2), (0, 0))
    ),
    Call("FakeQuantWithMinMaxVarsPerChannel", inputs=floats(9, 2), min=(-1.0, -2.0), max=(2.2, 0.7)),
    Call(
        "QuantizeAndDequantizeV2",
        input=floats(50),
        **RANGE,
        range_given=True,
        num_bits=4,
        round_mode="HALF_UP",
    ),
    Call(
        "QuantizeAndDequantizeV3",
        input=floats(50),
        input_min=0.0,
        input_max=2.0,
        num_bits=4,
        signed_input=False,
    ),
    Call(
        "QuantizeAndDequantizeV4",
        input=floats(9, 2),
        input_min=(0.0, 0.0),
        input_max=(0.0, 0.0),
        axis=1,
        narrow_range=True,
    ),
    *(
        Call(op, images=IMAGE, size=size, **mode)
        for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic")
        for mode in MODES
        for size in ((14, 5), fixed([1, 19], "int32"))
    ),
    Call("ResizeBilinear", images=ints(1, 3, 4, 2, high=256, dtype="uint8"), size=(5, 6)),
    *(Call("ResizeArea", images=IMAGE, size=(3, 13), **mode) for mode in MODES[:2]),
    *(
        Call(
            "ScaleAndTranslate",
            images=IMAGE,
            size=(4, 13),
            scale=(0.55, 1.6),
            translation=(0.3, -1.0),
            kernel_type=kernel,
            antialias=kernel != "lanczos1",
        )
        for kernel in "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic".split()
    ),
    *(
        Call(
            "CropAndResize",
            image=IMAGE,
            boxes=BOXES,
            box_ind=ints(12, high=2, dtype="int32"),
            crop_size=size,
            method=method,
            extrapolation_value=7.0,
        )
        for method, size in (("bilinear", (3, 4)), ("nearest", (1, 5)))
    ),
    Call(
        "ImageProjectiveTransformV2",
        images=IMAGE,
        transforms=np.float32([[0.9, 0.3, -1, -0.2, 1.1, 0.4, 0.01, 0]]),
        output_shape=(6, 9),
        interpolation="NEAREST",
    ),
    *(
        Call(
            "ImageProjectiveTransformV3",
            images=IMAGE,
            transforms=floats(2, 8) * np.float32([1, 1, 5] * 2 + [0.01] * 2),
            output_shape=(6, 9),
            fill_value=2.0,
            interpolation="BILINEAR",
            fill_mode=mode,
            options={"atol": 1e-4},
        )
        for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
    ),
    *(Call(op, images=COLOURS) for op in ("RGBToHSV", "HSVToRGB")),
    Call("AdjustHue", images=COLOURS, options={"skip": ENDLESS}, delta=-0.4),
    Call("AdjustSaturation", images=COLOURS, scale=1.7),
    Call("AdjustContrastv2", images=COLOURS, contrast_factor=0.3),
    *(Call(f"NonMaxSuppression{v}", **NMS) for v in ("", "V2")),
    Call("NonMaxSuppressionV3", **NMS, score_threshold=np.float32(0.3)),
    Call("NonMaxSuppressionV4", **NMS, score_threshold=0.3, pad_to_max_output_size=True),
    *(
        Call("NonMaxSuppressionV5", **NMS, score_threshold=0.1, soft_nms_sigma=s, pad_to_max_output_size=True)
        for s in (0.0, 0.5)
    ),
    Call(
        "NonMaxSuppressionWithOverlaps",
        overlaps=floats(12, 12, low=0, high=1),
        scores=NMS["scores"],
        max_output_size=9,
        overlap_threshold=0.7,
        score_threshold=0.2,
    ),
    *(
        Call(
            "CombinedNonMaxSuppression",
            boxes=boxes,
            scores=floats(*boxes.shape[:2], 3, low=0, high=1),
            max_output_size_per_class=2,
            max_total_size=total,
            iou_threshold=0.3,
            score_threshold=0.4,
            pad_per_class=flag,
            clip_boxes=flag,
        )
        for boxes, total, flag in (
            (BOXES.reshape(2, 6, 1, 4), 5, False),
            (BOXES.reshape(1, 4, 3, 4), 9, True),
        )
    ),
    *(
        Call(
            "CTCGreedyDecoder",
            inputs=floats(9, 3, 3),
            sequence_length=np.int32([9, 0, 6]),
            merge_repeated=m,
            blank_index=b,
        )
        for m, b in ((True, -1), (False, 0))
    ),
    *(
        Call("AudioSpectrogram", input=floats(100, 2), window_size=24, stride=10, magnitude_squared=m)
        for m in (False, True)
    ),
    Call("Mfcc", spectrogram=fixed(floats(1, 3, 257, low=0)), sample_rate=16000),
    Call(
        "Mfcc",
        spectrogram=fixed(floats(1, 3, 257, low=0)),
        sample_rate=np.int32(8000),
        dct_coefficient_count=9,
    ),
    # The spectrum ends just below the upper limit, and just at it.
    *(Call("Mfcc", spectrogram=fixed(floats(1, 3, 257, low=0)), sample_rate=rate) for rate in (7968, 7969)),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


@pytest.mark.parametrize("dtype", ["quint8", "qint8"])
def test_dequantize(dtype):
    def build(x):
        q = tf.bitcast(x, dtype)
        return [
            raw.Dequantize(input=q, min_range=-1.3, max_range=2.0, mode=m)
            for m in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
        ]

    check(build, ints(20, high=256, dtype="uint8"))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_convolution_between_space_and_batch_is_a_dilated_one(padding):
    kernel, depthwise = weights(3, 2, 4, 5), weights(3, 3, 4, 1)

    def build(x):
        def between(convolve, shape):
            return tf.nn.with_space_to_batch(x, (2, 3), padding, lambda y, *_, **__: convolve(y), shape)

        return (
            between(lambda y: tf.nn.conv2d(y, kernel, 1, "VALID"), (3, 2, 4, 5)),
            between(lambda y: tf.nn.depthwise_conv2d(y, depthwise, (1, 1, 1, 1), "VALID"), (3, 3, 4, 1)),
            tf.nn.convolution(x[:, 0], kernel[0], padding=padding, dilations=[3]),
        )

    counts = op_counts(check(lambda x: build(x * [1.0, 2.0, 3.0, 4.0]), IMAGE).model)
    assert counts["Conv"] == 3 and counts["Transpose"] <= 6
    check(lambda x: build(x)[1], IMAGE)


def test_an_image_smaller_than_the_window_gives_no_pixel():
    def build(x):
        return [pool(x, 3, 2, "VALID") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)]

    check(build, floats(1, 2, 5, 2))


def test_the_channels_of_each_run_decide_the_groups():
    kernel, images = weights(3, 2, 2, 6), [floats(2, 4, 5, channels) for channels in (2, 4, 6, 12)]
    check(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"), images[0], more=[[x] for x in images[1:]])


def complex_numbers(*shape, seed=0):
    return (floats(*shape, seed=seed) + 1j * floats(*shape, seed=seed + 1)).astype("complex64")


def test_fourier_transforms():
    def build(z, x):
        results = [getattr(raw, f"{i}FFT{rank}")(input=z) for i in ("", "I") for rank in ("", "2D", "3D")]
        for rank, lengths in (("", [9]), ("2D", [3, 4]), ("3D", [2, 4, 5])):
            results.append(getattr(raw, f"RFFT{rank}")(input=x, fft_length=lengths))
            results.append(getattr(raw, f"IRFFT{rank}")(input=results[-1] * 2, fft_length=lengths))
        return results

    check(build, complex_numbers(2, 3, 4), floats(2, 4, 10), warns="is complex", atol=1e-4)


def test_complex_arithmetic():
    def build(a, b, x):
        unary = [
            tf.abs,
            tf.math.angle,
            tf.math.conj,
            tf.math.real,
            tf.math.imag,
            tf.exp,
            tf.math.log,
            tf.sqrt,
            tf.sign,
        ]
        unary += [
            tf.sin,
            tf.cos,
            tf.square,
            tf.negative,
            tf.math.reciprocal,
            tf.ones_like,
            tf.zeros_like,
            tf.shape,
        ]
        binary = [
            tf.add,
            tf.subtract,
            tf.multiply,
            tf.divide,
            tf.math.divide_no_nan,
            tf.pow,
            tf.equal,
            tf.not_equal,
        ]
        return [
            *(f(a) for f in unary),
            *(f(a, b) for f in binary),
            tf.matmul(a, b, adjoint_b=True),
            tf.matmul(a[None], b[None], adjoint_a=True),
            tf.transpose(a, conjugate=True),
            tf.complex(x, 2.0) * (1 + 2j) + tf.cast(x, "complex64"),
            tf.cast(a, "complex128"),
            tf.reduce_sum(tf.concat([a, tf.pad(b, [[1, 0], [0, 0]])], 0)[1:, ::-1], 0),
            tf.cond(x[0] > 0, lambda: a, lambda: b),
        ]

    # Eigen's vector kernels use the plain formulas, and its scalar ones C's rules for poles and infinities.
    operands = complex_numbers(2, 3), complex_numbers(2, 3, seed=2), floats(3)
    check(build, *operands, skip=[*NON_FINITE, "-0", "extremes", MIXED], warns="is complex", atol=1e-4)


def test_the_parts_and_the_size_of_complex_numbers():
    def build(z, x):
        return tf.math.real(z), tf.math.conj(z), tf.abs(z), tf.complex(x, x[::-1])

    check(build, complex_numbers(2, 3), floats(4), warns="is complex")


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_complex_numbers_whose_squares_are_out_of_range(size):
    a, b = (complex_numbers(1, seed=seed) * np.float32(size) for seed in (0, 2))
    check(lambda a, b: (tf.abs(a), a / b), a, b, skip=[*KINDS, MIXED], warns="is complex", atol=0)


def test_a_score_that_is_masked_is_never_chosen():
    scores = np.float32([-np.inf, np.inf, np.finfo("float32").min, *NMS["scores"][3:]])
    Call(
        "NonMaxSuppressionV2", **NMS | {"scores": scores, "iou_threshold": 0.9, "max_output_size": 12}
    ).check()


def test_layer_normalization_of_keras_2_is_one_node():
    def build(x):
        rows = tf.reshape(x, [1, -1, 4, 1])
        ones = tf.ones(tf.shape(rows)[1:2])
        return tf.compat.v1.nn.fused_batch_norm(rows, ones, tf.zeros_like(ones), data_format="NCHW")[0]

    assert op_counts(check(build, IMAGE).model)["LayerNormalization"] == 1


def test_bfloat16():
    check(
        lambda x: tf.cast(tf.cast(x, "bfloat16") * tf.constant([0.5, 4.0], "bfloat16"), "float32"),
        floats(3, 2),
    )


@pytest.mark.parametrize("length", [14, 512])
def test_the_phase_of_the_real_bins_has_no_noise(length):
    def build(x):
        return tf.math.angle(tf.signal.rfft(x, [length]))[:, :: length // 2]

    check(build, floats(16, length), skip=["-0", "mixed"])
