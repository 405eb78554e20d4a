"""Preprocessing layers."""

import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.keras import FORMATS, both, check, check_layers, grid

EXTENSIONS = "onnxruntime-extensions"
MODES = ["one_hot", "multi_hot", "count"]
SENTENCES = np.array([["The cat, the hat!"], ["a  dog\tsat on the cat"], [""], ["héllo cat"]], object)


@both
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_images(version, dtype):
    methods = ["bilinear", "nearest", "bicubic", "lanczos3"] + ["area", "gaussian", "mitchellcubic"] * (
        version == 2
    )
    if (version, dtype) == (3, "uint8"):
        methods = ["nearest"]  # the others round, so that the last bit of a float would show
    resizings = grid(height=[4], width=[11], interpolation=methods, crop_to_aspect_ratio=[False, True])
    if (version, dtype) == (3, "float32"):
        resizings += grid(height=[3, 12], width=[5], antialias=[False, True], data_format=FORMATS)
        resizings += grid(height=[3, 12], width=[5], pad_to_aspect_ratio=[True], fill_value=[7.0])
    layers = {
        "Rescaling": [
            {"scale": 1 / 255},
            {"scale": 2, "offset": -1},
            {"scale": [1, 2, 3], "offset": [3.0, 2.0, 1.0]},
        ],
        "Resizing": resizings,
        "CenterCrop": grid(height=[4, 12], width=[3]),
        "RandomCrop": [{"height": 4, "width": 3}],
    }
    if version == 3:
        layers["AutoContrast"] = grid(value_range=[(0, 255), (-300, 300)])
    check_layers(version, layers, ints(2, 9, 7, 3, high=256, dtype=dtype), atol=1e-3)


@both
def test_crops_of_any_size(version):
    layers = {
        "CenterCrop": [{"height": 4, "width": 3}],
        "Resizing": [{"height": 4, "width": 3, "crop_to_aspect_ratio": True}],
    }
    check_layers(version, layers, floats(2, 9, 7, 3), more=[[floats(1, 2, 8, 3)]], free=(0, 1, 2))


@both
def test_augmentation_does_nothing_at_inference(version):
    layers = {f"Random{name}": [{"factor": 0.5}] for name in ("Brightness", "Contrast", "Rotation")}
    layers |= {"RandomFlip": [{}], "RandomZoom": [{"height_factor": 0.5}]}
    layers["RandomTranslation"] = [{"height_factor": 0.5, "width_factor": 0.5}]
    if version == 2:
        layers |= {"RandomHeight": [{"factor": 0.5}], "RandomWidth": [{"factor": 0.5}]}
    else:
        layers |= {
            f"Random{name}": [{"factor": 0.5}]
            for name in "ColorDegeneration Hue Saturation Sharpness".split()
        }
        plain = "ColorJitter ElasticTransform Erasing GaussianBlur Grayscale Invert Perspective Shear".split()
        layers |= {f"Random{name}": [{}] for name in plain} | {"RandomPosterization": [{"factor": 4}]}
        layers |= {name: [{}] for name in "AugMix CutMix Mosaic MixUp RandAugment Solarization".split()}
    check_layers(version, layers, ints(2, 8, 8, 3, high=256, dtype="uint8"))


def test_pipeline():
    def build(keras, x):
        layers = keras.layers
        return layers.Pipeline(
            [layers.Equalization(), layers.Rescaling(2.0), layers.Dense(2), layers.CenterCrop(2, 2)]
        )(x)

    check(3, build, floats(2, 4, 4, 3))


@both
@pytest.mark.parametrize("width", [1, 4])
def test_categories(version, width):
    modes = MODES[(version == 2 and width > 1) :]
    layers = {
        "CategoryEncoding": grid(num_tokens=[10], output_mode=modes),
        "Hashing": [
            {"num_bins": 7, "mask_value": 3},
            {"num_bins": 5, "salt": [1, 2], "output_mode": modes[0]},
        ],
        "IntegerLookup": grid(
            vocabulary=[[7, 2, 4]], num_oov_indices=[1, 3], mask_token=[None, 0], output_mode=["int", *modes]
        )
        + grid(vocabulary=[[7, 2, 4]], invert=[True], mask_token=[None, 0])
        + [{"vocabulary": [7, 2], "output_mode": "tf_idf", "idf_weights": [0.5, 2.0]}]
        + [{"vocabulary": [7, 2], "output_mode": "count", "max_tokens": 6, "pad_to_max_tokens": True}],
    }
    check_layers(version, layers, ints(12, width), suffix="keras", warns=EXTENSIONS)
    boundaries = {"Discretization": grid(bin_boundaries=[[-1.0, 0.0, 2.0]], output_mode=["int", *modes])}
    check_layers(version, boundaries, np.round(floats(12, width) * 2) / 2)


@both
def test_weighted_counts(version):
    def build(keras, ids, weights):
        return keras.layers.CategoryEncoding(10, "count")(ids, count_weights=weights)

    check(version, build, ints(3, 6), floats(3, 6))


@both
def test_string_lookup(version):
    words = np.array([["b", "", "zebra"], ["é", "a", "yak"]], object)

    def build(keras, x):
        settings = grid(num_oov_indices=[1, 3], mask_token=[None, ""], output_mode=["int", "count"])
        made = [keras.layers.StringLookup(vocabulary=["a", "b", "é"], **one) for one in settings]
        for mode in ("int", "tf_idf"):
            made.append(keras.layers.StringLookup(output_mode=mode))
            made[-1].adapt([["a", "b", "é"], ["b", "a", "c"]])
        inverse = keras.layers.StringLookup(vocabulary=["x", "y"], invert=True)
        return *(layer(x) for layer in made), inverse(made[0](x)), keras.layers.Hashing(11, mask_value="")(x)

    check(version, build, words, suffix="keras", warns=EXTENSIONS)


@both
def test_text_vectorization(version):
    settings = [{}, {"output_sequence_length": 4}, {"ngrams": 2}, {"ngrams": (2, 3), "output_mode": "count"}]
    settings += [
        {"output_mode": "tf_idf"},
        {"output_mode": "multi_hot", "max_tokens": 20, "pad_to_max_tokens": True},
    ]
    settings += [{"standardize": None}, {"standardize": "lower", "split": "character"}, {"split": None}]

    def build(keras, x):
        made = [keras.layers.TextVectorization(**one) for one in settings]
        for layer in made:
            layer.adapt(["the cat sat on the hat", "A dog, héllo", "the cat the hat"])
        return [layer(x) for layer in made]

    check(version, build, SENTENCES, suffix="keras", opset=20, warns=EXTENSIONS)


def test_mel_spectrogram():
    shared = {"fft_length": [64], "sequence_stride": [16], "num_mel_bins": [6]}
    settings = grid(sequence_length=[None, 40, 33], window=["hann", "hamming"], **shared)
    settings += grid(power_to_db=[False], mag_exp=[1.0], max_freq=[6000], **shared) + grid(
        top_db=[10], ref_power=[2.0], **shared
    )
    check_layers(3, {"MelSpectrogram": settings}, floats(2, 200), atol=1e-3)


def test_stft_spectrogram():
    shared = {"frame_length": [8], "frame_step": [3], "window": [None]}
    settings = grid(mode=["log", "magnitude", "psd", "real", "imag", "angle", "stft"], **shared)
    settings += grid(expand_dims=[False, True], data_format=FORMATS, padding=["same"], **shared)
    check_layers(3, {"STFTSpectrogram": settings}, floats(2, 20, 12), atol=1e-4)
