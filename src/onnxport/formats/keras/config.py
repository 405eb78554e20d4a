"""Layers as their JSON describes them, in one form for every release. Nothing in it is ever run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.documents import require
from onnxport.graph.dtypes import BFLOAT16, STRING, Array, DType
from onnxport.graph.weights import Data

Steps: TypeAlias = tuple[str, ...]

MODELS = ("Functional", "Sequential", "Pipeline")
EXPORT = (
    "add --trace, with --custom-objects FILE.py for any classes of your own, to have Keras run the "
    "model's code; or call `model.export('folder')` and convert that SavedModel"
)
_OWN_MODULE = re.compile(r"(keras|tf_keras|tensorflow|keras_core)(\.|$)")
_HUB = re.compile(r"keras_(hub|nlp)[.>]")
_OPERATION_MODULE = re.compile(r"keras(\.src)?\.(ops|activations)\b")
_ONLY_FOR_TRAINING = re.compile(r"(^|_)(initializer|regularizer|constraint)$|^trainable$")
_DTYPES: dict[str, DType] = {"string": STRING, "bfloat16": BFLOAT16, "float": np.dtype("float32")} | {
    dtype.name: dtype for dtype in map(np.dtype, "?bBhHiIqQefdFD")
}
_ENTRY = {"class_name": str, "config": dict | list, "module": str | None, "inbound_nodes": list | None}
_SYNONYMS = {"Amax": "Max", "Amin": "Min", "Abs": "Absolute"}
_INNER_LAYERS = ("layer", "backward_layer", "cell", "activation", "recurrent_activation")
_OF_APPLICATIONS = "Custom>CustomScaleLayer"  # Keras registers it as users do their own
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

    @property
    def is_javascript(self) -> bool:
        return self.backend == "javascript"

    def since(self, *version: int) -> bool:
        return self.version >= version

    def tells(self, what: str) -> Release:
        """For a question on which the releases of Keras 3 differ. A file that has no version is refused."""
        if self == ANY_KERAS_3:
            warn(
                f"releases of Keras 3 differ on {what}, and the file does not say which wrote it, "
                "so it can only be taken for the newest; a .keras file would tell"
            )
        return self


ANY_KERAS_3 = Release((3, 99))  # for a file that does not tell


@dataclass(eq=False)
class Layer:
    class_name: str
    name: str
    config: dict[str, Any]
    release: Release = ANY_KERAS_3
    registered_name: str | None = None
    is_custom: bool = False  # if not, it may still be of a class that we don't know
    is_operation: bool = False
    is_trainable: bool = True
    policy: str | None = None
    calls: list[Any] = field(default_factory=list)  # as the file has them
    layers: list[Layer] = field(default_factory=list)  # a model's, or a stack's cells
    weights: dict[str, Data] = field(default_factory=dict)
    weight_paths: dict[str, list[Steps]] = field(default_factory=dict)  # for a rule that asks by name
    has_unnamed_parts: bool = False  # whether only attributes tell apart the layers inside
    own_kind: str | None = None  # where its class does not tell its rule
    places: list[Steps] = field(default_factory=list)  # the attributes of its model that may hold it
    has_several_policies: bool = False

    @property
    def kind(self) -> str:
        """The name of its rule."""
        if self.is_operation:
            return f"ops.{_SYNONYMS.get(self.class_name, self.class_name)}"
        if "input_layers" in self.config:
            return "Functional"
        if self.own_kind:
            return self.own_kind
        if self.is_custom:
            return f"custom.{self.class_name}"
        if self.class_name in ("TFOpLambda", "SlicingOpLambda"):
            return f"tf.{self.config.get('function')}"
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


_NEEDED: dict[str, dict[str, object]] = {
    "Functional": {"input_layers": list | dict, "output_layers": list | dict},
    "RNN": {"cell": Layer},
    **{name: {"layer": Layer} for name in ("Bidirectional", "TimeDistributed", "SpectralNormalization")},
    **{name: {"function": str} for name in ("TFOpLambda", "SlicingOpLambda")},
}


def release_of(version: str | None, backend: str | None, model: Mapping[str, Any]) -> Release:
    if version is None and "'W_regularizer'" in str(model):
        return Release((1, 0), True, backend or "tensorflow")
    if version is None:
        # A config.json has no version. Keras 3 renamed the input's shape.
        is_keras_3 = "module" in model and "'batch_input_shape'" not in str(model)
        return ANY_KERAS_3 if is_keras_3 else Release((2, 4))
    if version.startswith("tfjs"):
        return Release((2, 2, 4), is_standalone=True, backend="javascript")
    numbers = tuple(map(int, re.findall(r"\d+", version)[:3])) or (2, 4)
    if numbers[0] == 0:
        numbers = (3, 0)  # Keras Core, the preview of Keras 3
    return Release(numbers, numbers < (2, 4) and "tf" not in version, backend or "tensorflow")


def quantization_of(policy: str | None) -> str | None:
    """Of a policy such as `int4/128_from_float32`."""
    return re.split("/|_from_", policy)[0] if policy and "_from_" in policy else None


def dtype_of(name: Any) -> DType:
    name = str(name).removesuffix("_ref")
    if name not in _DTYPES:
        raise UnsupportedError(f"the element type {name!r:.40} is not supported")
    return _DTYPES[name]


def read_layer(entry: Mapping[str, Any], release: Release) -> Layer:
    require(entry, _ENTRY, "a layer")
    # An .h5 file gives a registered class as `package>name`.
    registered, stored, module = entry["class_name"], entry["config"], entry.get("module")
    class_name = registered.rpartition(">")[2]
    if isinstance(stored, list):
        stored = {"layers": stored}  # a Sequential before Keras 2.2.3
    name = str(entry.get("name") or stored.get("name") or class_name.lower())
    layer = Layer(class_name, name, {}, release, calls=entry.get("inbound_nodes") or [])
    layer.registered_name = str(entry.get("registered_name") or registered)
    if "module" in entry:
        layer.is_custom = not _OWN_MODULE.match(module or "")
        layer.is_operation = bool(_OPERATION_MODULE.match(module or ""))
    else:
        is_lookalike = class_name in _TELLTALES and _TELLTALES[class_name] not in stored
        is_subclass = "input_layers" in stored and class_name not in ("Functional", "Model")
        layer.is_custom = is_lookalike or is_subclass or registered not in (class_name, _OF_APPLICATIONS)
        layer.is_operation = release.since(3) and bool(layer.calls) and "trainable" not in stored
    if _HUB.match(module or registered):
        layer.is_custom = class_name != "ReversibleEmbedding"  # which Keras has adopted
        layer.own_kind = f"hub.{class_name}" if layer.is_custom else None
    layer.is_trainable = bool(stored.get("trainable", True))

    is_model = "input_layers" in stored or (class_name in MODELS and not layer.is_custom)
    if is_model and layer.is_custom:
        warn(f"{name!r} is of the custom class {class_name!r}; any `call` of its own can only be left out")
    for key, value in stored.items():
        if (key == "layers" and is_model) or (key == "cells" and class_name == "StackedRNNCells"):
            require(value, list, f"the layers of {name!r}")
            layer.layers = [read_layer(inner, release) for inner in value]
        elif key == "dtype" and not layer.is_operation:
            layer.policy = _policy_name(value)
            layer.has_several_policies = isinstance(value, dict) and bool(value["config"].get("policy_map"))
        elif key == "backbone" and layer.own_kind:
            layer.config[key] = value
        elif key in _INNER_LAYERS and not layer.is_custom and _is_layer(value):
            layer.config[key] = read_layer(value, release)
        elif key != "name" and not _ONLY_FOR_TRAINING.search(key):
            layer.config[key] = _setting(key, value, release)
    if isinstance(built := entry.get("build_config"), dict) and layer.kind == "Sequential":
        layer.config.setdefault("build_input_shape", built.get("input_shape"))
    _require_parts(layer)
    return layer


def _require_parts(layer: Layer) -> None:
    """The settings that are read before any rule checks them."""
    if layer.is_custom and layer.kind != "Functional":
        return
    shape = [int | None]
    forms = {"batch_shape": shape, "batch_input_shape": shape, "arguments": dict, "use_bias": int}
    present = {key: value for key, value in layer.config.items() if value is not None}
    require(present, forms | {"use_gate": int, "backward_layer": Layer}, repr(layer.name))
    for key, form in _NEEDED.get("Functional" if "input_layers" in present else layer.class_name, {}).items():
        require(present.get(key), form, f"the {key!r} of {layer.name!r}")


def _is_layer(value: Any) -> bool:
    return isinstance(value, dict) and "class_name" in value and isinstance(value.get("config"), dict | list)


def _policy_name(policy: Any) -> str | None:
    if not isinstance(policy, dict):
        return None if policy in (None, "_infer") else str(policy)
    config = policy["config"]
    require(config, dict, "a policy")
    if "mode" in config:
        block = f"/{config['block_size']}" if "block_size" in config and "/" not in config["mode"] else ""
        return f"{config['mode']}{block}_from_{config['source_name']}"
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
    match value.get("class_name"), config:
        case ("__tuple__", {"value": items}) | ("__tuple__", [*items]) | ("TensorShape", items):
            return decoded(items)
        case "__numpy__" | "__tensor__", {"value": items, "dtype": str(dtype)}:
            return _array(decoded(items), STRING if re.match(r"str|object|bytes", dtype) else dtype_of(dtype))
        case "__bytes__", {"value": text}:
            return text
        case "__ellipsis__", _:
            return ...
        case "__slice__", {"start": start, "stop": stop, "step": step}:
            return slice(*decoded([start, stop, step]))
        case "__keras_tensor__", dict():
            shape = decoded(config.get("shape"))
            require([] if shape is None else shape, [int | None], "a tensor's shape")
            return port_of(decoded(config["keras_history"]))._replace(dtype=config.get("dtype"), shape=shape)
        case "function", str():
            return config if _OWN_MODULE.match(str(value.get("module"))) else f"custom.{config}"
    if value.get("type") == "ndarray":
        return _array(value["value"], None)
    return {key: decoded(item) for key, item in value.items()}


def port_of(value: object) -> Port:
    match value:
        case [str(layer), int(call), int(position), *_] if min(call, position) >= 0:
            return Port(layer, call, position)
    raise InvalidModelError(f"the model is damaged: {value!r:.80} is not the result of a layer")


def _array(items: object, dtype: DType | None) -> Array:
    try:
        return np.array(items, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidModelError(f"the model is damaged: a constant is no array ({error})") from error
