"""Runs an exported program with PyTorch's own operators, node by node.

`torch.export.load` is not used, since it unpickles parts of the archive and evaluates others as Python.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import json
import math
import operator
import zipfile
from typing import Any

import torch

_MODULES = {"torch": torch, "_operator": operator, "math": math}
# The modules that register the operators of each namespace.
_LIBRARIES = {
    "torchvision": "torchvision",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "transformers": "transformers.integrations.moe",
}
_FORMATS = [None, torch.contiguous_format, torch.channels_last, torch.channels_last_3d, torch.preserve_format]
_LISTS = ("as_sym_ints", "as_sym_floats", "as_sym_bools", "as_optional_tensors")
_UNIONS = ("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor")
_PAIRS = "/pairs"


class Runner:
    framework = f"PyTorch {torch.__version__}"

    def __init__(self, model: dict[str, Any], inputs: list[str], outputs: list[str]):
        self._model, self._inputs, self._outputs = model, inputs, outputs
        self._types = {int(code): getattr(torch, name, None) for code, name in model["elements"].items()}
        self._fed: dict[str, Any] = {}
        self._shown: dict[str, Any] = {}
        with zipfile.ZipFile(model["path"]) as archive:
            self._module = json.loads(archive.read(model["program"]))["graph_module"]
            self._stored = {k: x for index in model["indexes"] for k, x in self._load(archive, index).items()}
        for namespace, library in _LIBRARIES.items():
            if any(target.startswith(f"torch.ops.{namespace}.") for target in model["targets"]):
                importlib.import_module(library)

    def _load(self, archive: zipfile.ZipFile, index: str) -> Any:
        def unpickled(member: str) -> Any:
            data = archive.read(member)
            return torch.load(io.BytesIO(data), "cpu", weights_only=True) if data else {}

        @functools.lru_cache(None)
        def storage(member: str) -> Any:
            data = bytearray(archive.read(member)) or bytearray(1)
            return torch.frombuffer(data, dtype=torch.uint8).clone().untyped_storage()

        def tensor(entry: dict[str, Any]) -> Any:
            member, meta = f"{index.rpartition('/')[0]}/{entry['path_name']}", entry["tensor_meta"]
            if entry["use_pickle"]:
                return meta and unpickled(member)
            sizes, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
            empty = torch.empty(0, dtype=self._types[meta["dtype"]])
            return empty.set_(storage(member), meta["storage_offset"]["as_int"], sizes, strides)

        if not index.endswith(".json"):
            return unpickled(index)
        return {name: tensor(entry) for name, entry in json.loads(archive.read(index))["config"].items()}

    def run(self, calls: list[list[Any]]) -> list[list[Any]]:
        stored = (
            {k: x.clone() for k, x in self._stored.items()} if self._model["is_stateful"] else self._stored
        )
        with torch.no_grad():
            return [self._call(call, stored) for call in calls]

    def _call(self, arrays: list[Any], stored: dict[str, Any]) -> list[Any]:
        self._fed, self._shown = {}, {}
        for key, array in zip(self._inputs, arrays):
            name, tensor = key.partition(" as ")[0], torch.from_numpy(array.copy())
            self._fed[name.removesuffix(_PAIRS)] = torch.view_as_complex(tensor) if _PAIRS in name else tensor
        values = dict(self._fed)
        for kind, spec in _specs(self._module["signature"]["input_specs"]):
            if f"{kind}_name" in spec and spec[f"{kind}_name"] in stored:
                values.setdefault(spec["arg"]["name"], stored[spec[f"{kind}_name"]])
        self._shown.update({name: _array(x) for name, x in self._fed.items()})
        self._run(self._module["graph"], values, "")
        results = self._results(values, stored)
        keys = (key.partition(" as ") for key in self._outputs)
        return [results.get(result) if result else self._shown.get(name) for name, _, result in keys]

    def _results(self, values: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
        """By the names of the outputs. Those for the inputs that are written to come last."""
        returned: list[Any] = []
        for kind, spec in _specs(self._module["signature"]["output_specs"]):
            with contextlib.suppress(KeyError):
                if kind == "user_output" and "as_none" not in spec["arg"]:
                    returned.append(None)
                    returned[-1] = _array(self._value(spec["arg"], values))
                elif kind == "user_input_mutation":
                    values[spec["user_input_name"]] = values[spec["arg"]["name"]]
                elif kind.endswith("_mutation"):
                    stored[spec[kind.replace("mutation", "name")]] = values[spec["arg"]["name"]].clone()
        arguments = {name: x.removesuffix(_PAIRS) for name, x in self._model["arguments"].items()}
        updated = {f"{name}.updated": _array(values[x]) for name, x in arguments.items() if x in values}
        return {**updated, **dict(zip(self._model["results"], returned))}

    def _run(self, graph: dict[str, Any], values: dict[str, Any], scope: str | None) -> None:
        """A node that needs a tensor which is not fed is left out. Only what has a scope can be shown."""
        for node in graph["nodes"]:
            if node["target"] not in self._model["targets"]:
                continue
            try:
                arguments = [
                    (item["name"], self._value(item["arg"], values, scope)) for item in node["inputs"]
                ]
            except KeyError:
                continue
            results = _flat(_apply(node["target"], arguments))
            for name, result in zip(_flat([_names(output) for output in node["outputs"]]), results):
                if name is not None and scope is not None:
                    result = self._fed.get(scope + name, result)
                    if scope + name in self._outputs:
                        self._shown[scope + name] = _array(result)
                values[name] = result

    def _value(self, argument: dict[str, Any], values: dict[str, Any], scope: str | None = None) -> Any:
        ((kind, content),) = argument.items()
        if kind in ("as_tensor", "as_name"):
            return values[_names(argument)]
        if kind == "as_tensors":
            return [values[name] for name in _names(argument)]
        if kind in _UNIONS:
            return self._value(content, values)
        if kind in _LISTS:
            return [self._value(item, values) for item in content]
        if kind == "as_graph":
            return functools.partial(self._call_graph, content, scope)
        literals: dict[str, Any] = {
            "as_none": lambda _: None,
            "as_float": float,
            "as_floats": lambda items: list(map(float, items)),
            "as_complex": lambda number: complex(float(number["real"]), float(number["imag"])),
            "as_scalar_type": self._types.get,
            "as_memory_format": _FORMATS.__getitem__,
            "as_layout": lambda _: torch.strided,
            "as_device": lambda _: torch.device("cpu"),
        }
        return literals[kind](content) if kind in literals else content

    def _call_graph(
        self, body: dict[str, Any], scope: str | None, *arguments: Any, is_block: bool = False
    ) -> Any:
        graph = body["graph"]
        values = dict(zip(map(_names, graph["inputs"]), arguments))
        self._run(graph, values, f"{scope}{body['name']}/" if is_block and scope is not None else None)
        return [self._value(output, values) for output in graph["outputs"]]


def _apply(target: str, arguments: list[tuple[str, Any]]) -> Any:
    values = [value for _, value in arguments]
    if target.startswith("torch.ops.higher_order."):
        return _higher(target.rpartition(".")[2], values)
    module, *path = target.split(".")
    function: Any = functools.reduce(getattr, path, _MODULES[module])
    if not target.startswith("torch.ops."):
        return function(*values)
    # A number may stand for a tensor only by position, so the leading arguments go that way.
    leading = [x.name for x in function._schema.arguments if not x.kwarg_only]
    count = sum(name == given for name, (given, _) in zip(leading, arguments))
    return function(*values[:count], **dict(arguments[count:]))


def _higher(name: str, values: list[Any]) -> Any:
    if name == "cond":
        return values[1 if values[0] else 2](*values[3])
    if name == "while_loop":
        condition, body, carried, others = values
        while condition(*carried, *others)[0]:
            carried = body(*carried, *others)
        return carried
    if name in ("scan", "map_impl"):
        body, carried, xs, others = values if name == "scan" else [values[0], [], *values[1:]]
        stacked = []
        for rows in zip(*xs):
            results = body(*carried, *rows, *others)
            carried = results[: len(carried)]
            stacked.append(results[len(carried) :])
        return [*carried, *map(torch.stack, zip(*stacked))]
    position = next(k for k, value in enumerate(values) if callable(value))
    with torch.autocast(*values[:3]) if name == "wrap_with_autocast" else contextlib.nullcontext():
        return values[position](*values[position + 1 :], is_block=True)


def _specs(specs: list[dict[str, Any]]) -> list[tuple[str, Any]]:
    return [item for spec in specs for item in spec.items()]


def _names(argument: dict[str, Any]) -> Any:
    ((kind, content),) = argument.items()
    if kind == "as_tensors":
        return [tensor["name"] for tensor in content]
    if kind in _UNIONS:
        return _names(content)
    return content["name"] if kind == "as_tensor" else content if kind == "as_name" else None


def _flat(value: Any) -> list[Any]:
    return [x for item in value for x in _flat(item)] if isinstance(value, (list, tuple)) else [value]


def _array(value: Any) -> Any:
    """A copy, since a later node may write to the tensor."""
    if not torch.is_tensor(value):
        return value
    value = value.detach().resolve_conj().resolve_neg()
    value = torch.view_as_real(value) if value.is_complex() else value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy().copy()
