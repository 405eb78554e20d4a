"""Runs a Keras model, and shows its layers' results. `loading.py` has checked that the file holds no code."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import operator
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

_ANY_SIZE = 64
# All that a plain Lambda can do. A file could name `plain_lambda` itself, so it reaches nothing else.
_PLAIN: dict[str, Callable[..., Any]] = {"slice": slice, "tuple": lambda *x: x, "ellipsis": lambda: ...}
_PLAIN.update({name: getattr(operator, name) for name in "add getitem mul neg pow sub truediv".split()})


class _AllSeenError(Exception):
    """Ends a call early, since the layers after a cut may not suit what is fed."""


class Runner:
    def __init__(self, model: dict[str, Any], inputs: list[str], outputs: list[str]):
        keras = _keras_for(model)
        self.framework = f"Keras {keras.__version__}"
        is_eager = tuple(map(int, keras.__version__.split(".")[:2])) >= (2, 4)
        if is_eager and model["release"] == 1:
            raise ImportError(f"it has {self.framework}, which loads no file of Keras 1")
        self.run = (_Eager if is_eager else _Symbolic)(keras, model, inputs, outputs).run


def _keras_for(model: dict[str, Any]) -> Any:
    if model["release"] < 3 and importlib.util.find_spec("tf_keras"):
        os.environ["TF_USE_LEGACY_KERAS"] = "1"  # for the libraries that import `tensorflow.keras`
        return importlib.import_module("tf_keras")
    if model["release"] == 1:
        os.environ["KERAS_BACKEND"] = "theano" if model["is_theanos"] else "tensorflow"
    return importlib.import_module("keras")


def plain_lambda(x: Any, term: str) -> Any:
    def value(part: Any) -> Any:
        if not isinstance(part, list):
            return part
        name, *operands = part
        return x if name == "argument" else _PLAIN[name](*map(value, operands))

    return value(json.loads(term))


def _load(keras: Any, stored: dict[str, Any], **options: Any) -> Any:
    path, objects = Path(stored["path"]), {"plain_lambda": plain_lambda}
    if stored["has_qkeras"]:
        importlib.import_module("qkeras.utils")._add_supported_quantized_objects(objects)
    with contextlib.ExitStack() as scopes:
        if stored["has_wrappers"]:
            library = importlib.import_module("tensorflow_model_optimization")
            scopes.enter_context(library.quantization.keras.quantize_scope())
            scopes.enter_context(library.sparsity.keras.prune_scope())
        if path.suffix == ".json":
            model = keras.models.model_from_json(path.read_text("utf-8-sig"), objects)
        else:
            model = keras.models.load_model(str(path), objects, **options)
    if stored["weights"]:
        model.load_weights(stored["weights"])
    return model


def _round_weights(wide: Any, narrow: Any) -> None:
    """A float32 copy of a model gets the weights as that model computes with them. A norm's stay whole."""
    for copy, layer in zip(wide._flatten_layers(), narrow._flatten_layers()):
        is_innermost = len(list(layer._flatten_layers())) == 1
        is_norm = type(layer).__name__.endswith("Normalization")
        if is_innermost and not is_norm and layer.compute_dtype == "float16":
            copy.set_weights([x.astype("float16") if x.dtype.kind == "f" else x for x in copy.get_weights()])


class _Symbolic:
    """Before 2.4, Keras builds a graph in its back end, any of whose tensors can be fed and fetched."""

    def __init__(self, keras: Any, stored: dict[str, Any], inputs: list[str], outputs: list[str]):
        keras.backend.set_learning_phase(0)
        if stored["is_channels_first"]:
            keras.backend.set_image_dim_ordering("th")  # for the layers that do not save theirs
        self._model = _load(keras, stored, **({} if keras.__version__ < "2" else {"compile": False}))
        self._outputs, tensors = outputs, self._tensors()
        self._shown = [name for name in outputs if name in tensors]
        fed = [tensors[name] if name in tensors else self._model.inputs[0] for name in inputs]
        updates = self._model.state_updates if stored["is_stateful"] else []
        self._function = keras.backend.function(fed, [tensors[name] for name in self._shown], updates)

    def _tensors(self) -> dict[str, Any]:
        """The results of the outermost layers that are called once."""
        model = self._model
        if _is_sequential(model):
            results = [(layer.name, [layer.get_output_at(-1)]) for layer in model.layers]
        else:
            by_depth = getattr(model, "nodes_by_depth", None) or model._nodes_by_depth
            results = [
                (x.outbound_layer.name, x.output_tensors) for nodes in by_depth.values() for x in nodes
            ]
        calls = Counter(name for name, _ in results)
        return {
            f"{name}:{k}" if k else name: tensor
            for name, tensors in results
            for k, tensor in enumerate(tensors)
            if calls[name] == 1
        }

    def run(self, calls: list[list[Any]]) -> list[list[Any]]:
        self._model.reset_states()
        found = [dict(zip(self._shown, self._function(call))) for call in calls]
        return [[values.get(name) for name in self._outputs] for values in found]


class _Eager:
    def __init__(self, keras: Any, stored: dict[str, Any], inputs: list[str], outputs: list[str]):
        self._keras, self._stored, self._inputs, self._outputs = keras, stored, inputs, outputs
        self._fed: dict[str, Any] = {}
        self._seen: dict[str, Any] = {}
        # For each model that is being called, the names of each layer's calls to come.
        self._frames: list[dict[int, list[str]]] = []
        self._model: Any = self._load()

    def _load(self) -> Any:
        model = _load(self._keras, self._stored, compile=False)
        if "narrow" in self._stored:
            narrow = _load(self._keras, {**self._stored, "path": self._stored["narrow"]}, compile=False)
            _round_weights(model, narrow)
        if self._stored["is_reshaped"]:
            model.input_spec = None
        for layer in {id(layer): layer for layer in _layers_in(model)}.values():
            layer.call = self._watched(layer, layer.call)
        return model

    def _watched(self, layer: Any, call: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(call)
        def watching(*args: Any, **kwargs: Any) -> Any:
            names = self._frames[-1].get(id(layer)) if self._frames else None
            if not names:
                return call(*args, **kwargs)
            name = names.pop(0)
            self._frames.append(_call_names(layer, f"{name}/"))
            results = call(*args, **kwargs)
            self._frames.pop()
            numbered = (f"{name}:{k}" if k else name for k in range(len(list(_leaves(results)))))
            results = _mapped(lambda value: self._note(next(numbered), value), results)
            if not self._stored["is_stateful"] and self._seen.keys() >= set(self._outputs):
                raise _AllSeenError
            return results

        return watching

    def _note(self, name: str, value: Any) -> Any:
        value = self._tensor(self._fed[name]) if name in self._fed else value
        self._seen[name] = value
        return value

    def _tensor(self, array: Any) -> Any:
        if hasattr(self._keras, "ops") and array.dtype.kind != "U":
            return self._keras.ops.convert_to_tensor(array, array.dtype.name)
        return importlib.import_module("tensorflow").constant(array)

    def run(self, calls: list[list[Any]]) -> list[list[Any]]:
        model, results = self._model or self._load(), []
        if self._stored["is_stateful"]:
            self._model = None
        for call in calls:
            self._fed = dict(zip(self._inputs, call))
            self._seen, self._frames = dict(self._fed), [_call_names(model, "")]
            try:
                model(self._arguments(model), training=False)
            except Exception:
                # Keras wraps whatever a layer raises, so the early end is known by what has been seen.
                if self._stored["is_stateful"] or not self._seen.keys() >= set(self._outputs):
                    raise
            results.append([self._seen.get(name) for name in self._outputs])
        return results

    def _arguments(self, model: Any) -> Any:
        """An input that lies before the cut gets zeros, since nothing that is shown depends on it."""
        if _is_sequential(model):
            inner = {layer.name for layer in model.layers}
            for name in (name for name in self._fed if re.split("[/:]", name)[0] not in inner):
                return self._tensor(self._fed[name])
        batch = next((len(x) for x in self._fed.values() if x.ndim), 1)

        def value(symbol: Any) -> Any:
            name, dtype = symbol._keras_history[0].name, getattr(symbol.dtype, "name", symbol.dtype)
            shape = [size or (_ANY_SIZE if axis else batch) for axis, size in enumerate(symbol.shape)]
            is_fed = name in self._fed
            return self._tensor(
                self._fed[name] if is_fed else np.zeros(shape, str if dtype == "string" else dtype)
            )

        return _mapped(value, model.inputs[0] if _is_sequential(model) else model.input)


def _is_sequential(layer: Any) -> bool:
    return type(layer).__name__ == "Sequential"


def _calls(model: Any) -> Iterator[tuple[Any, int]]:
    """A model's layers in the order in which it calls them, each with the number of that call in the file."""
    if _is_sequential(model):
        yield from ((layer, 0) for layer in model.layers)
        return
    by_depth = getattr(model, "_nodes_by_depth", {})
    nodes = [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]
    own = set(map(id, nodes))
    for node in nodes:
        layer = node.operation if hasattr(node, "operation") else node.layer
        yield layer, [id(other) for other in layer._inbound_nodes if id(other) in own].index(id(node))


def _call_names(model: Any, scope: str) -> dict[int, list[str]]:
    names = defaultdict(list)
    for layer, number in _calls(model):
        names[id(layer)].append(scope + layer.name + (f"@{number}" if number else ""))
    return names


def _layers_in(model: Any) -> Iterator[Any]:
    for layer, _ in _calls(model):
        yield layer
        yield from _layers_in(layer)


def _leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, dict):
        nested = [nested[key] for key in sorted(nested)]
    if isinstance(nested, (list, tuple)):
        yield from (leaf for item in nested for leaf in _leaves(item))
    else:
        yield nested


def _mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    """In the order of `_leaves`."""
    if isinstance(nested, dict):
        return {key: _mapped(function, nested[key]) for key in sorted(nested)}
    if isinstance(nested, (list, tuple)):
        items = [_mapped(function, item) for item in nested]
        return items if isinstance(nested, list) else tuple(items)
    return function(nested)
