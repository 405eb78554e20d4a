"""Layers as their JSON describes them, in one form for every release. Nothing in it is ever run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.base.errors import UnsupportedError
from onnxport.graph.dtypes import BFLOAT16, STRING, DType
from onnxport.graph.weights import Data

MODELS = ("Functional", "Sequential", "Pipeline")
EXPORT = (
    "load the model where its code is, save it with `model.export('folder')` "
    "(`tf.saved_model.save(model, 'folder')` before Keras 2.13), and convert that SavedModel"
)
_OWN_MODULE = re.compile(r"(keras|tf_keras|tensorflow|keras_core)(\.|$)")
_OPERATION_MODULE = re.compile(r"keras(\.src)?\.(ops|activations)\b")
_ONLY_FOR_TRAINING = re.compile(r"(^|_)(initializer|regularizer|constraint)$|^trainable$")
_SYNONYMS = {"Amax": "Max", "Amin": "Min", "Abs": "Absolute"}
_INNER_LAYERS = ("layer", "backward_layer", "cell", "activation", "recurrent_activation")
# People wrote layers of these names before Keras had them. Its own always have this setting.
_TELLTALES = {
    "Attention": "use_scale",
    "AdditiveAttention": "use_scale",
    "MultiHeadAttention": "key_dim",
    "LayerNormalization": "axis",
    "GroupNormalization": "groups",
    "RMSNormalization": "axis",
    "Normalization": "axis",
}


class Release(NamedTuple):
    """The Keras that wrote a file."""

    version: tuple[int, ...]
    is_standalone: bool = False  # Keras before 2.4, which was apart from TensorFlow, or TensorFlow.js
    backend: str = "tensorflow"

    def since(self, *version: int) -> bool:
        return self.version >= version


ANY_KERAS_3 = Release((3, 99))  # for a file that does not tell


@dataclass(eq=False)
class Layer:
    class_name: str
    name: str
    config: dict[str, Any]
    release: Release = ANY_KERAS_3
    is_custom: bool = False  # if not, it may still be of a class that we don't know
    is_operation: bool = False
    is_trainable: bool = True
    policy: str | None = None
    calls: list[Any] = field(default_factory=list)  # as the file has them
    layers: list[Layer] = field(default_factory=list)  # a model's, or a stack's cells
    weights: dict[str, Data] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """The name of its rule."""
        if self.is_operation:
            return f"ops.{_SYNONYMS.get(self.class_name, self.class_name)}"
        if "input_layers" in self.config:
            return "Functional"
        if self.is_custom:
            return f"custom.{self.class_name}"
        if self.class_name in ("TFOpLambda", "SlicingOpLambda"):
            return f"tf.{self.config['function']}"
        return "BatchNormalization" if self.class_name == "BatchNormalizationV1" else self.class_name

    @property
    def parts(self) -> list[Layer]:
        """The layers that it does nothing but call."""
        is_wrapper = self.kind in ("TimeDistributed", "SpectralNormalization")
        return [self.config["layer"]] if is_wrapper else self.layers if self.kind in MODELS else []

    def walk(self) -> Iterator[Layer]:
        yield self
        for part in self.parts:
            yield from part.walk()


def release_of(version: str | None, backend: str | None, model: Mapping[str, Any]) -> Release:
    if version is None:
        # Only Keras 3 leaves its version out, and only it names the module of the model itself.
        return ANY_KERAS_3 if "module" in model else Release((2, 4))
    if version.startswith("tfjs"):
        return Release((2, 2, 4), is_standalone=True)
    numbers = tuple(map(int, re.findall(r"\d+", version)[:3]))
    if numbers[0] == 1:
        raise UnsupportedError(f"the file is from Keras {version}; load and save it with Keras 2 first")
    if numbers[0] == 0:
        numbers = (3, 0)  # Keras Core, the preview of Keras 3
    return Release(numbers, numbers < (2, 4) and "tf" not in version, backend or "tensorflow")


def dtype_of(name: Any) -> DType:
    name = str(name).removesuffix("_ref")
    return STRING if name == "string" else BFLOAT16 if name == "bfloat16" else np.dtype(name)


def read_layer(entry: Mapping[str, Any], release: Release) -> Layer:
    class_name, stored, module = str(entry["class_name"]), entry["config"], entry.get("module")
    if isinstance(stored, list):
        stored = {"layers": stored}  # a Sequential before Keras 2.2.3
    name = str(entry.get("name") or stored.get("name") or class_name.lower())
    layer = Layer(class_name, name, {}, release, calls=entry.get("inbound_nodes") or [])
    if "module" in entry:
        layer.is_custom = not _OWN_MODULE.match(module or "")
        layer.is_operation = bool(_OPERATION_MODULE.match(module or ""))
    else:
        layer.is_custom = class_name in _TELLTALES and _TELLTALES[class_name] not in stored
        layer.is_operation = release.since(3) and bool(layer.calls) and "trainable" not in stored
    layer.is_trainable = stored.get("trainable", True)

    is_model = "input_layers" in stored or (class_name in MODELS and not layer.is_custom)
    if is_model and layer.is_custom:
        warn(f"{name!r} is of the custom class {class_name!r}; any `call` of its own can only be left out")
    for key, value in stored.items():
        if (key == "layers" and is_model) or (key == "cells" and class_name == "StackedRNNCells"):
            layer.layers = [read_layer(inner, release) for inner in value]
        elif key == "dtype" and not layer.is_operation:
            layer.policy = _policy_name(value)
        elif key in _INNER_LAYERS and not layer.is_custom and _is_layer(value):
            layer.config[key] = read_layer(value, release)
        elif key != "name" and not _ONLY_FOR_TRAINING.search(key):
            layer.config[key] = _setting(key, value, release)
    if "build_config" in entry and layer.kind == "Sequential":
        layer.config.setdefault("build_input_shape", (entry["build_config"] or {}).get("input_shape"))
    return layer


def _is_layer(value: Any) -> bool:
    return isinstance(value, dict) and "class_name" in value and isinstance(value.get("config"), dict | list)


def _policy_name(policy: Any) -> str | None:
    if not isinstance(policy, dict):
        return None if policy in (None, "_infer") else str(policy)
    config = policy["config"]
    if "mode" in config:
        return f"{config['mode']}_from_{config['source_name']}"
    return _policy_name(config.get("name", config.get("default_policy")))


def _setting(key: str, value: Any, release: Release) -> Any:
    value = decoded(value)
    if key.endswith("activation") and value == "hard_sigmoid" and not release.since(3):
        return "hard_sigmoid_of_keras_2"
    return value


class Port(NamedTuple):
    """A tensor: one result of one call of a layer."""

    layer: str
    call: int
    position: int
    dtype: str | None = None
    shape: list[int | None] | None = None


def decoded(value: Any) -> Any:
    """Python's values from their JSON. Tuples become lists, and a function becomes its name."""
    if isinstance(value, list):
        return list(map(decoded, value))
    if not isinstance(value, dict):
        return value
    config: Any = value.get("config", value.get("items"))
    match value.get("class_name"):
        case "__tuple__":
            return decoded(config["value"] if isinstance(config, dict) else config)
        case "__numpy__" | "__tensor__":
            is_text = re.match(r"str|object|bytes", config["dtype"])
            return np.array(decoded(config["value"]), STRING if is_text else dtype_of(config["dtype"]))
        case "__bytes__":
            return config["value"]
        case "__ellipsis__":
            return ...
        case "__slice__":
            return slice(*(decoded(config[part]) for part in ("start", "stop", "step")))
        case "__keras_tensor__":
            layer, call, position = decoded(config["keras_history"])
            return Port(layer, call, position, config.get("dtype"), decoded(config.get("shape")))
        case "TensorShape":
            return config
        case "function" if isinstance(config, str):
            return config if _OWN_MODULE.match(value.get("module") or "") else f"custom.{config}"
    if value.get("type") == "ndarray":
        return np.array(value["value"])
    return {key: decoded(item) for key, item in value.items()}
