"""Keras 1, whose layers and weights are put as Keras 2 has them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.base.errors import UnsupportedError
from onnxport.formats.documents import require
from onnxport.formats.keras.config import Layer, Release
from onnxport.graph.dtypes import Array
from onnxport.graph.weights import Data, load

_KEYS = {
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "border_mode": "padding",
    "concat_axis": "axis",
    "dot_axes": "axes",
    "filter_length": "kernel_size",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "length": "size",
    "nb_filter": "filters",
    "p": "rate",
    "pool_length": "pool_size",
    "sigma": "stddev",
    "stride": "strides",
    "subsample": "strides",
    "subsample_length": "strides",
}
_WINDOW = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_IDLE = re.compile(r"(.*_)?init|consume_less|dropout_[WU]|nb_row|nb_col|kernel_dim\d|dim_ordering")
_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
    "dot": "Dot",
}
_SPATIAL = re.compile(r"(Conv|SeparableConv|.*Pooling|ZeroPadding|Cropping|UpSampling)[23]D")
_GATE_ORDERS = {12: (0, 2, 1, 3), 9: (0, 1, 2)}  # by the number of weights; an LSTM has its candidate second


def upgraded(model: Mapping[str, Any], release: Release) -> dict[str, Any]:
    return _upgraded(model, release, set(_orderings(model)))


def _orderings(value: object) -> Iterator[str]:
    if isinstance(value, dict) and "dim_ordering" in value:
        yield str(value["dim_ordering"])
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _orderings(item)


def _upgraded(entry: Mapping[str, Any], release: Release, orderings: set[str]) -> dict[str, Any]:
    require(entry, {"class_name": str, "config": dict | list}, "a layer")
    old = entry["config"] if isinstance(entry["config"], dict) else {"layers": entry["config"]}
    kind = entry["class_name"].replace("Convolution", "Conv").removeprefix("Atrous")
    kind = "Dense" if kind == "TimeDistributedDense" else kind
    config = {_KEYS.get(key, key): value for key, value in old.items() if not _IDLE.fullmatch(key)}
    if window := [old[key] for key in _WINDOW if key in old]:
        config["kernel_size"] = window
    if "output_dim" in config and kind != "Embedding":
        config["units"] = config.pop("output_dim")
    if kind == "Merge":
        kind, config = _merge(config)
    elif kind == "BatchNormalization" and (config.pop("mode", 0) or not release.since(1, 1)):
        raise UnsupportedError(
            f"{old.get('name')!r} is a batch norm from before Keras 1.1, or has a mode other than 0"
        )
    elif kind.startswith("ZeroPadding"):
        config["padding"] = _padding(config.get("padding"), kind)
    if _SPATIAL.fullmatch(kind):
        # Padding, cropping and upsampling do not save theirs.
        own = {old["dim_ordering"]} if isinstance(old.get("dim_ordering"), str) else orderings
        if len(own) != 1:
            warn(
                f"the file does not tell where {old.get('name')!r} has its channels, so they can only be last"
            )
        config["data_format"] = "channels_first" if own == {"th"} else "channels_last"
    require(config, {"layers": list}, "a model")
    if "layers" in config:
        config["layers"] = [_upgraded(inner, release, orderings) for inner in config["layers"]]
    if "layer" in config:
        config["layer"] = _upgraded(config["layer"], release, orderings)
    return {**entry, "class_name": kind, "config": config}


def _merge(config: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    kind = _MERGES.get(str(config.get("mode")))
    if kind is None or "layers" in config:
        raise UnsupportedError(
            f"the Merge {config.get('name')!r} is a cosine, is code, or starts a Sequential model; "
            "rebuild the model with Keras' functional API"
        )
    kept = {"name", {"Concatenate": "axis", "Dot": "axes"}.get(kind)}
    return kind, {key: value for key, value in config.items() if key in kept}


def _padding(widths: Any, kind: str) -> Any:
    sides = ["left", "right"] if kind == "ZeroPadding1D" else ["top", "bottom", "left", "right"]
    if isinstance(widths, dict):
        widths = [widths.get(f"{side}_pad", 0) for side in sides]
    if kind == "ZeroPadding1D" or not isinstance(widths, list):
        return widths if isinstance(widths, list) else [widths, widths]
    return [widths[:2], widths[2:]] if len(widths) == 4 else [[width, width] for width in widths]


def arranged(layer: Layer, weights: Sequence[Data]) -> Sequence[Data]:
    if layer.kind == "Bidirectional":
        halves = weights[: len(weights) // 2], weights[len(weights) // 2 :]
        return [data for half in halves for data in arranged(layer.config["layer"], half)]
    if layer.kind in ("LSTM", "GRU") and len(weights) in _GATE_ORDERS:
        parts = [[load(weights[3 * gate + k]) for gate in _GATE_ORDERS[len(weights)]] for k in range(3)]
        if all(len({x.shape for x in gates}) == 1 and gates[0].ndim for gates in parts):
            return [np.concatenate(gates, -1) for gates in parts]
    if re.fullmatch(r"(Separable)?Conv[123]D", layer.kind):
        return [_kernel(layer, load(data)) if len(data.shape) > 3 else data for data in weights]
    return weights


def _kernel(layer: Layer, kernel: Array) -> Array:
    """Keras 2 has the window first, then the inputs and the outputs."""
    is_1d = layer.kind == "Conv1D"
    is_theanos = layer.config.get("data_format") == "channels_first"
    if is_theanos or (is_1d and kernel.shape[:2] != (layer.config.get("kernel_size"), 1)):
        kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    return np.ascontiguousarray(kernel[:, 0] if is_1d else kernel)
