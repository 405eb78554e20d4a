"""The calls that a functional model makes of its layers, in an order in which they can run."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from onnxport.base.errors import InvalidModelError
from onnxport.formats.documents import require
from onnxport.formats.keras.config import MODELS, Layer, Port, Release, decoded, port_of

_CONSTANT = "_CONSTANT_VALUE"


class Call(NamedTuple):
    layer: Layer
    number: int  # among the calls of that layer
    args: list[Any]
    kwargs: dict[str, Any]


class Network(NamedTuple):
    inputs: Any  # ports, nested in lists and dicts
    outputs: Any
    calls: list[Call]
    result_counts: Mapping[str, int]  # for each layer, as far as anything reads its results


def leaves(value: Any) -> Iterator[Any]:
    """Whatever is nested in lists, dicts and slices. A dict's values come in the order of its keys."""
    if type(value) is list:
        items = value
    elif isinstance(value, dict):
        items = [value[key] for key in sorted(value)]
    elif isinstance(value, slice):
        items = [value.start, value.stop, value.step]
    else:
        yield value
        return
    for item in items:
        yield from leaves(item)


def mapped(function: Callable[[Any], Any], kind: type, value: Any) -> Any:
    """A nested value with its leaves of one kind replaced."""
    if isinstance(value, kind):
        return function(value)
    if type(value) is list:
        return [mapped(function, kind, item) for item in value]
    if isinstance(value, dict):
        return {key: mapped(function, kind, item) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*mapped(function, kind, [value.start, value.stop, value.step]))
    return value


def _ports(*values: Any) -> list[Port]:
    return [leaf for leaf in leaves(list(values)) if isinstance(leaf, Port)]


def network_of(model: Layer, release: Release) -> Network:
    layers = {layer.name: layer for layer in model.layers}
    if len(layers) < len(model.layers):
        raise InvalidModelError(f"two layers of {model.name!r} have the same name")
    calls = [
        Call(layer, number, *_arguments(decoded(node), layers))
        for layer in model.layers
        for number, node in enumerate(layer.calls)
    ]
    inputs, outputs = (_with_ports(model.config[key], layers) for key in ("input_layers", "output_layers"))

    # Most releases count the making of a nested model as its first call, though they don't list it.
    if release.since(3):
        firsts = {layer.name: 1 for layer in model.layers if layer.kind == "Functional"}
    else:
        firsts = {layer.name: 1 for layer in model.layers if layer.kind in MODELS}
        for port in _ports(outputs, *([call.args, call.kwargs] for call in calls)):
            if port.call == 0:
                firsts.pop(port.layer, None)

    def renumbered(value: Any) -> Any:
        return mapped(lambda p: p._replace(call=max(p.call - firsts.get(p.layer, 0), 0)), Port, value)

    outputs = renumbered(outputs)
    if firsts and not release.since(3):
        calls = [call._replace(args=renumbered(call.args), kwargs=renumbered(call.kwargs)) for call in calls]

    counts: defaultdict[str, int] = defaultdict(lambda: 1)
    for port in _ports(outputs, *([call.args, call.kwargs] for call in calls)):
        counts[port.layer] = max(counts[port.layer], port.position + 1)
    calls = _in_order(calls, _ports(inputs), _ports(outputs))
    if release.since(3) and any(call.kwargs.get("training") is not None for call in calls):
        calls = _as_keras_runs_them(calls, _ports(outputs))  # `training` lasts from one call to the next
    return Network(inputs, outputs, calls, counts)


def _is_port(value: Any, layers: Mapping[str, Layer]) -> bool:
    """Keras 2 writes a tensor as [layer, call, position], and a constant as [_CONSTANT, -1, value]."""
    if type(value) is not list or len(value) not in (3, 4) or not isinstance(value[0], str):
        return False
    return isinstance(value[1], int) and (value[0] in layers or value[0] == _CONSTANT)


def _with_ports(value: Any, layers: Mapping[str, Layer], kwargs: dict[str, Any] | None = None) -> Any:
    """`kwargs` gathers the keyword arguments, which Keras 2 repeats after each tensor."""
    if _is_port(value, layers):
        if kwargs is not None and len(value) == 4:
            require(value[3], dict | None, "the arguments of a call")
            kwargs |= _with_ports(value[3] or {}, layers)
        return value[2] if value[0] == _CONSTANT else port_of(value)
    if type(value) is list:
        return [_with_ports(item, layers, kwargs) for item in value]
    if isinstance(value, dict):
        fields = {key: _with_ports(item, layers, kwargs) for key, item in value.items()}
        is_slice = fields.keys() == {"start", "stop", "step"}
        return slice(fields["start"], fields["stop"], fields["step"]) if is_slice else fields
    return value


def _arguments(node: Any, layers: Mapping[str, Layer]) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(node, dict) and node.keys() == {"args", "kwargs"}:
        require(node, {"args": list, "kwargs": dict}, "a call")
        return node["args"], node["kwargs"]
    kwargs: dict[str, Any] = {}
    first = _with_ports(node, layers, kwargs)
    is_wrapped = type(first) is list and len(first) == 1 and not _is_port(node, layers)
    return [first[0] if is_wrapped else first], kwargs


def _in_order(calls: list[Call], inputs: list[Port], outputs: list[Port]) -> list[Call]:
    """Each call comes as early in the file's order as its arguments allow."""
    given = {port[:2] for port in inputs}
    places = {(call.layer.name, call.number): place for place, call in enumerate(calls)}
    needs = [{port[:2] for port in _ports(call.args, call.kwargs)} - given for call in calls]
    for layer, number in {port[:2] for port in outputs}.union(*needs) - given - places.keys():
        raise InvalidModelError(f"the model reads call {number} of the layer {layer!r}, which it never makes")
    readers = defaultdict(list)
    for place, keys in enumerate(needs):
        for key in keys:
            readers[places[key]].append(place)
    waiting = list(map(len, needs))
    ready, ordered = [place for place, count in enumerate(waiting) if not count], []
    while ready:
        place = heapq.heappop(ready)
        ordered.append(calls[place])
        for reader in readers[place]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(ordered) < len(calls):
        stuck = next(call for call, count in zip(calls, waiting, strict=True) if count)
        raise InvalidModelError(f"the layer {stuck.layer.name!r} waits on a cycle of layers")
    return ordered


def _as_keras_runs_them(calls: list[Call], outputs: list[Port]) -> list[Call]:
    """The farthest from an output come first. Ties go by a search from the outputs, backwards."""
    by_key = {(call.layer.name, call.number): call for call in calls}

    def makers(ports: list[Port]) -> list[tuple[str, int]]:
        return [(port.layer, port.call) for port in ports if (port.layer, port.call) in by_key]

    parents = {key: makers(_ports(call.args, call.kwargs)) for key, call in by_key.items()}
    finished: dict[tuple[str, int], None] = {}
    pending = makers(outputs)[::-1]
    while pending:
        if waiting := [key for key in parents[pending[-1]] if key not in finished]:
            pending.append(waiting[0])
        else:
            finished[pending.pop()] = None
    depths: dict[tuple[str, int], int] = {}
    of_layer: dict[str, int] = {}
    for key in reversed(finished):
        of_layer[key[0]] = depths[key] = max(depths.get(key, 0), of_layer.get(key[0], 0))
        for parent in parents[key]:
            depths[parent] = max(depths[key] + 1, depths.get(parent, 0))
    return [by_key[key] for key in sorted(depths, key=lambda key: -depths[key])]
