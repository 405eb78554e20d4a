"""Runs a Keras model eagerly, and watches its layers. A model that holds code is never loaded."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

# Keras's safe mode does not cover every release and format, so the configuration is checked here first.
_HOLDING_CODE = re.compile(r"(.*>)?(Lambda|__lambda__|TFSMLayer|TorchModuleWrapper|(Jax|Flax|Keras)Layer)")
_SAFE_MODULES = re.compile(
    r"tensorflow_model_optimization\.python\.core\.(quantization|sparsity)\.keras(\.\w+)*|"
    r"builtins|keras_(hub|nlp)\.src\.(layers|models)(\.\w+)*|(tf_)?keras((\.src)?(\.legacy)?"
    r"\.(activations|constraints|dtype_policies|engine|initializers|layers|mixed_precision|models|ops"
    r"|quantizers|regularizers)(\.\w+)*)?"
)
_SAFE_FUNCTIONS = re.compile(
    r"(compat\.v1\.)?((__operators__|bitwise|image|linalg|math|nn|random|signal|strings)\.)?"
    r"(?!py_func|numpy_function|load_|(read|write)_file|[pP]rint)\w+"
)
_REACHING_OUT = re.compile(r"PyFunc|File|Save|Print|Debug|Writer|Dataset")
_ANY_SIZE = 64


class _AllSeenError(Exception):
    """Ends a call early, since the layers after a cut may not suit what is fed."""


class Runner:
    def __init__(self, model: dict[str, Any], inputs: list[str], outputs: list[str]):
        use_old = model["is_keras_2"] and importlib.util.find_spec("tf_keras")
        self._keras = importlib.import_module("tf_keras" if use_old else "keras")
        self.framework = f"Keras {self._keras.__version__}"
        self._stored, self._inputs, self._outputs = model, inputs, outputs
        self._fed: dict[str, Any] = {}
        self._seen: dict[str, Any] = {}
        # For each model that is being called, the names of each layer's calls to come.
        self._frames: list[dict[int, list[str]]] = []
        _refuse_code(json.loads(_configuration(Path(model["path"]))))
        self._model: Any = self._load()

    def _load(self) -> Any:
        path, models = Path(self._stored["path"]), self._keras.models
        with _scopes_of_wrappers(_configuration(path)):
            if path.suffix == ".json":
                model = models.model_from_json(path.read_text("utf-8-sig"))
            else:
                model = models.load_model(str(path), compile=False)
        if self._stored["weights"]:
            model.load_weights(self._stored["weights"])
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


def _configuration(path: Path) -> str | bytes:
    if path.is_dir() or path.suffix == ".json":
        return (path / "config.json" if path.is_dir() else path).read_bytes()
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file.attrs["model_config"]  # type: ignore[no-any-return]
    with zipfile.ZipFile(path) as archive:
        return archive.read("config.json")


def _scopes_of_wrappers(configuration: str | bytes) -> contextlib.ExitStack[Any]:
    scopes = contextlib.ExitStack()
    if re.search('"(QuantizeWrapper|PruneLowMagnitude)', str(configuration)):
        library = importlib.import_module("tensorflow_model_optimization")
        scopes.enter_context(library.quantization.keras.quantize_scope())
        scopes.enter_context(library.sparsity.keras.prune_scope())
    return scopes


def _refuse_code(configuration: Any) -> None:
    pending = [configuration]
    while pending:
        entry = pending.pop()
        if isinstance(entry, list):
            pending += entry
        elif isinstance(entry, dict):
            if culprit := _code_in(entry):
                raise ValueError(f"it holds or names code ({culprit}), which is never run")
            pending += [value for key, value in entry.items() if key != "compile_config"]


def _code_in(entry: dict[str, Any]) -> str | None:
    kind, module, function = (str(entry.get(key) or "") for key in ("class_name", "module", "function"))
    if _HOLDING_CODE.fullmatch(kind):
        return kind
    if module and not _SAFE_MODULES.fullmatch(module):
        return module
    if function and not _SAFE_FUNCTIONS.fullmatch(function):
        return function
    operator = str(entry["node_def"].get("op")) if isinstance(entry.get("node_def"), dict) else ""
    return operator if _REACHING_OUT.search(operator) else None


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
