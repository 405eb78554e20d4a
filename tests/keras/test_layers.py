"""Layers without time or masks."""

import pytest
from onnx import TensorProto

from tests.kit.data import floats, ints
from tests.kit.keras import FORMATS, both, check, check_layers, grid

ACTIVATIONS = """
    linear relu elu selu gelu sigmoid hard_sigmoid tanh softplus softsign swish mish exponential
    leaky_relu relu6
""".split()
ACTIVATIONS_OF_3 = """
    celu glu hard_shrink hard_silu hard_swish hard_tanh log_sigmoid silu soft_shrink sparse_plus
    sparse_sigmoid squareplus tanh_shrink
""".split()


def image(rank, channels=4):
    """Its first and last axes are alike, so that it suits both formats."""
    return floats(2, channels, *[7, 6][: rank - 1], channels)


@both
def test_activations(version):
    slope = "negative_slope" if version == 3 else "alpha"
    layers = {
        "Activation": grid(activation=ACTIVATIONS + ACTIVATIONS_OF_3 * (version == 3)),
        "ReLU": grid(max_value=[None, 2.5, 6], negative_slope=[0, 0.1], threshold=[0, 0.7]),
        "LeakyReLU": [{}, {slope: 0.05}],
        "ELU": grid(alpha=[1.0, 0.3]),
        "PReLU": grid(shared_axes=[None, [1], [1, 2]]),
        "Softmax": grid(axis=[-1, 1, [1, 2], [2]]),
    }
    if version == 2:
        layers["ThresholdedReLU"] = grid(theta=[1.0, 0.2])
    check_layers(version, layers, floats(2, 3, 4, low=-7, high=7))
    by_name = {"Activation": grid(activation=["softmax", "log_softmax"] + ["sparsemax"] * (version == 3))}
    check_layers(version, by_name, floats(2, 3, 4), edges=False)  # as in the exemptions


@both
def test_a_layer_as_an_activation(version):
    def build(keras, x):
        layers = keras.layers
        return [layers.Dense(3, activation=inner)(x) for inner in (layers.LeakyReLU(0.1), layers.ReLU(0.5))]

    check(version, build, floats(2, 4))


@both
def test_dense(version):
    einsums = [
        {"equation": "abc,cd->abd", "output_shape": (None, 5), "bias_axes": "d"},
        {"equation": "abc,cde->abde", "output_shape": (3, 2, 5), "bias_axes": "bd", "activation": "relu"},
        {"equation": "...x,xy->...y", "output_shape": 2},
        {"equation": "abc,bcd->ad", "output_shape": 6, "bias_axes": "d"},
    ]
    layers = {
        "Dense": grid(units=[1, 5], use_bias=[True, False], activation=[None, "tanh"]),
        "EinsumDense": einsums,
    }
    if version == 3:
        layers["TernaryDense"] = grid(units=[5], threshold=[None, 0.3], use_bias=[True, False])
    check_layers(version, layers, floats(2, 3, 4))
    check_layers(version, {"Dense": [{"units": 2}]}, ints(2, 4, dtype="int32"))


@both
@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32"])
def test_embedding(version, dtype):
    check_layers(
        version,
        {"Embedding": grid(input_dim=[10], output_dim=[3], mask_zero=[False, True])},
        ints(2, 5, dtype=dtype),
    )


def test_reversible_embedding():
    def build(keras, ids):
        layers = [
            keras.layers.ReversibleEmbedding(10, 3, **one)
            for one in grid(tie_weights=[True, False], logit_soft_cap=[None, 0.5])
        ]
        return [layer(layer(ids), reverse=True) for layer in layers]

    check(3, build, ints(2, 5))
    wide = {"reverse_dtype": "float64"}
    check(3, lambda keras, x: keras.layers.ReversibleEmbedding(10, 3, **wide)(x, reverse=True), floats(2, 3))


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_layers_that_act_only_in_training(version, rank):
    layers = {
        name: [{"rate": 0.5}]
        for name in ("Dropout", "AlphaDropout", "GaussianDropout", f"SpatialDropout{rank}D")
    }
    layers |= {"GaussianNoise": [{"stddev": 0.5}], "ActivityRegularization": [{"l1": 0.1}], "Identity": [{}]}
    check_layers(version, layers, image(rank))


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(version, rank):
    shared = {"padding": ["valid", "same"], "data_format": FORMATS}
    windows = [
        *grid(kernel_size=[2, 3], strides=[1, 2], **shared),
        *grid(kernel_size=[2], dilation_rate=[2], **shared),
    ]
    windows.append({"kernel_size": (3, 2, 1)[:rank], "use_bias": False, "activation": "relu"})
    layers = {
        f"Conv{rank}D": [{"filters": 3, **one} for one in windows]
        + grid(filters=[6], kernel_size=[2], groups=[2])
    }
    if rank == 1:
        layers["Conv1D"] += grid(filters=[2], kernel_size=[3], padding=["causal"], dilation_rate=[1, 2])
    if rank < 3:
        layers[f"DepthwiseConv{rank}D"] = [
            {"depth_multiplier": 1 + k % 3, **one} for k, one in enumerate(windows)
        ]
        layers[f"SeparableConv{rank}D"] = [
            {"filters": 3, "depth_multiplier": 1 + k % 3, **one} for k, one in enumerate(windows)
        ]
    check_layers(version, layers, image(rank), edges=version == 2)  # Keras 3 compiles them anew for each run


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_transposed_convolutions(version, rank):
    shared = {"filters": [3], "padding": ["valid", "same"]}
    settings = grid(kernel_size=[1, 2, 3], strides=[1, 2, 3], **shared)
    settings += grid(kernel_size=[3], strides=[2], data_format=["channels_first"], use_bias=[False], **shared)
    if rank == 2:
        settings += grid(kernel_size=[2, 3], dilation_rate=[2], **shared)
        settings += grid(kernel_size=[2, 3, 4], strides=[3], output_padding=[1, 2], filters=[2])
        settings += grid(
            kernel_size=[3, 5], strides=[2], output_padding=[0, 1], filters=[2], padding=["same"]
        )
    check_layers(version, {f"Conv{rank}DTranspose": settings}, image(rank), edges=version == 2)


@both
def test_images_of_any_size(version):
    layers = {
        "Conv2D": grid(filters=[2], kernel_size=[1, 3], strides=[2], padding=["same"]),
        "Conv2DTranspose": grid(filters=[2], kernel_size=[3], strides=[2], padding=["same", "valid"]),
        "AveragePooling2D": [{"pool_size": 3, "strides": 2, "padding": "same"}],
        "UpSampling2D": grid(interpolation=["nearest", "bilinear"]),
        "Cropping2D": [{"cropping": 1}],
        "Flatten": [{}],
        "Reshape": [{"target_shape": (-1, 3)}],
    }
    check_layers(version, layers, floats(2, 7, 6, 3), more=[[floats(1, 4, 9, 3)]], free=(0, 1, 2))


@pytest.mark.parametrize("rank", [1, 2])
def test_locally_connected(rank):
    settings = grid(filters=[3], kernel_size=[2], strides=[1, 2], data_format=FORMATS, use_bias=[True, False])
    check_layers(2, {f"LocallyConnected{rank}D": settings}, image(rank))


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling(version, rank):
    sliding = grid(pool_size=[2, 3], strides=[None, 1, 2], padding=["valid", "same"], data_format=FORMATS)
    layers = {}
    for kind in ("Max", "Average"):
        layers[f"{kind}Pooling{rank}D"] = sliding
        layers[f"Global{kind}Pooling{rank}D"] = grid(data_format=FORMATS, keepdims=[False, True])
        if version == 3:
            layers[f"Adaptive{kind}Pooling{rank}D"] = grid(output_size=[2, 3], data_format=FORMATS)
    check_layers(version, layers, image(rank))


@both
@pytest.mark.parametrize("shape", [(2, 6), (2, 4, 6), (2, 4, 2, 6)])
def test_normalization(version, shape):
    affine = {"center": [True, False], "scale": [True, False]}
    several = [[1, -1]] * (len(shape) > 2)
    layers = {
        "BatchNormalization": grid(axis=[-1, 1] + several * (version == 2), epsilon=[0.1], **affine),
        "LayerNormalization": grid(axis=[-1, 1, *several], epsilon=[0.1], **affine),
        "GroupNormalization": grid(groups=[1, 2, -1], axis=[-1, 1], epsilon=[0.1], **affine),
        "UnitNormalization": grid(axis=[-1, 1, *several]),
        "Normalization": grid(axis=[-1, 1, None, *several], invert=[False, True])
        + [{"mean": 0.5, "variance": 2.0}, {"mean": [1, 2, 3, 4, 5, 6], "variance": [6, 5, 4, 3, 2, 0]}],
    }
    if version == 3:
        layers["LayerNormalization"] += [{"rms_scaling": True}]
        layers["BatchNormalization"] += [{"renorm": True}]
        layers["RMSNormalization"] = grid(epsilon=[1e-6, 0.1], axis=[-1, [-2, -1]][: len(shape) - 1])

    check_layers(version, layers, floats(*shape))


@pytest.mark.parametrize(("version", "suffix"), [(2, "h5"), (2, "keras"), (3, "h5"), (3, "keras")])
def test_spectral_normalization(version, suffix):
    check(
        version,
        lambda keras, x: keras.layers.SpectralNormalization(keras.layers.Conv1D(2, 2))(x),
        image(1),
        suffix=suffix,
    )


def test_batch_normalization_across_devices():
    check(2, lambda keras, x: keras.layers.experimental.SyncBatchNormalization()(x), image(2))


@both
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_reshaping(version, rank):
    widths = [1, (0, 2)] if rank == 1 else [1, (1, 0, 1)[:rank], ((0, 2), (1, 0), (1, 1))[:rank]]
    formats = {} if rank == 1 else {"data_format": FORMATS}
    layers = {
        f"ZeroPadding{rank}D": grid(padding=widths, **formats),
        f"Cropping{rank}D": grid(cropping=widths, **formats),
        f"UpSampling{rank}D": grid(size=[3] if rank == 1 else [2, (3, 1, 2)[:rank]], **formats),
        "Flatten": grid(data_format=FORMATS),
        "Reshape": grid(target_shape=[(-1,), (2, -1, 2)]),
        "Permute": [{"dims": (rank + 1, *range(1, rank + 1))}],
    }
    if rank == 2:
        methods = ["bilinear", "bicubic", "lanczos3", "lanczos5"]
        layers["UpSampling2D"] += grid(size=[(2, 3)], interpolation=methods, **formats)
    check_layers(version, layers, image(rank))


@both
def test_repeat_vector(version):
    check_layers(version, {"RepeatVector": grid(n=[1, 3])}, floats(2, 4))


@both
def test_merging(version):
    layers = {name: [{}] for name in ("Add", "Multiply", "Average", "Maximum", "Minimum")}
    arrays = [floats(2, 3, 4, seed=seed) for seed in range(3)]
    check_layers(version, layers | {"Concatenate": grid(axis=[-1, 1])}, *arrays)
    check_layers(version, layers | {"Subtract": [{}]}, arrays[0], floats(2, 4))


@both
@pytest.mark.parametrize(
    ("left", "right", "axes"),
    [
        ((4,), (4,), [1, -1]),
        ((3, 4), (4, 3), [(1, 2), (2, 1)]),
        ((3, 4), (4,), [(2, 1), -1]),
        ((3, 4), (2, 4, 5), [(2, 2)]),
    ],
)
def test_dot(version, left, right, axes):
    check_layers(
        version,
        {"Dot": grid(axes=axes, normalize=[False, True])},
        floats(2, *left),
        floats(2, *right, seed=1),
    )


@both
@pytest.mark.parametrize("policy", ["mixed_float16", "float16", "float64"])
def test_policies(version, policy):
    def build(keras, x):
        layers = keras.layers
        y = layers.BatchNormalization(dtype=policy)(layers.Dense(3, dtype=policy)(x))
        y = layers.LayerNormalization(dtype=policy)(layers.Dense(4, dtype=policy)(y))
        return y, layers.Activation("softmax", dtype="float32")(y)

    wide = {"rtol": 1e-5, "atol": 1e-6} if policy == "float64" else {"rtol": 1e-2, "atol": 1e-2}
    result = check(version, build, floats(2, 5, 4), **wide)
    assert len({output.type.tensor_type.elem_type for output in result.model.graph.output}) == 2
    assert result.model.graph.input[0].type.tensor_type.elem_type == TensorProto.FLOAT
