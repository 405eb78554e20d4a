"""Finds each layer's weights.

A `.keras` file keeps them at a path of attribute and class names. An `.h5` file keeps a list for each
layer of the outermost model, and TensorFlow.js one list for the whole.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.keras import keras1
from onnxport.formats.keras.config import EXPORT, Layer, Release, Steps
from onnxport.formats.keras.hdf5 import Hdf5
from onnxport.formats.keras.roles import (
    FIXED,
    activation_of,
    has_known_quantization,
    has_spare_weights,
    is_quantized,
    roles_of,
)
from onnxport.formats.keras.rules.table import is_built_in
from onnxport.graph.weights import Data, load

Named: TypeAlias = tuple[str, Data]

_SYNONYMS = {
    "layer_checkpoint_dependencies": "layers",
    "self_tracked_trackables": "layers",
    "pipeline_layers": "layers",
}
# The parts of attention and of Bidirectional, by their names or by their attributes.
_FIRST_PARTS = [
    *(f"{part}(_dense)?" for part in ("query", "key", "gate", "value")),
    "attention_output",
    "forward_.*",
]
_SUBLAYERS = [
    "vars",
    "query_dense",
    "key_dense",
    "gate_dense",
    "value_dense",
    "output_dense",
    "forward_layer",
]


def _give(layer: Layer, weights: Sequence[Named]) -> None:
    if not is_built_in(layer):
        for name, _ in weights:
            layer.weight_paths.setdefault(name, [_path_inside(layer, name)])
        layer.weights = dict(sorted(weights, key=lambda named: _rank_of_owner(layer, named[0])))
        return
    _refuse_unconvertible(layer)
    if not layer.release.since(2):
        weights = [("", data) for data in keras1.arranged(layer, [data for _, data in weights])]
    roles, activation = roles_of(layer), activation_of(layer)
    if len(weights) < len(roles) or (len(weights) > len(roles) and not _may_have_more(layer)):
        raise InvalidModelError(
            f"{layer.kind} {layer.name!r} has {len(roles)} weights, but the file gives it {len(weights)}; "
            "the weights may belong to another model"
        )
    if activation is not None:
        roles = roles[: len(roles) - len(roles_of(activation))]
        _give(activation, weights[len(roles) :])
    layer.weights = {role: data for role, (_, data) in zip(roles, weights, strict=False)}
    _check_width(layer)


def _may_have_more(layer: Layer) -> bool:
    activation = activation_of(layer)
    return has_spare_weights(layer) or not is_built_in(activation or layer)


def _check_width(layer: Layer) -> None:
    """Rules go by the weights' shapes, so nothing else would notice those of a wider or narrower layer."""
    is_plain = re.fullmatch(r"Dense|Conv[123]D", layer.kind) and not is_quantized(layer)
    width = layer.config.get("units", layer.config.get("filters"))
    if is_plain and width is not None and layer.weights["kernel"].shape[-1:] != (width,):
        raise InvalidModelError(
            f"{layer.kind} {layer.name!r} has {width} outputs, but its kernel has the shape "
            f"{list(layer.weights['kernel'].shape)}; the weights may belong to another model"
        )


def _path_inside(layer: Layer, weight: str) -> Steps:
    *scopes, role = re.sub(r":\d+$", "", weight).split("/")
    inside = scopes[scopes.index(layer.name) + 1 :] if layer.name in scopes else scopes
    return tuple(step.lstrip("_") for step in (*inside, role))


def _rank_of_owner(layer: Layer, weight: str) -> list[tuple[int, list[str | int]]]:
    """Where a custom layer's rule gets a weight. The names of the layers inside are all that files share."""

    def rank(name: str) -> tuple[int, list[str | int]]:
        firsts = (place for place, pattern in enumerate(_FIRST_PARTS) if re.fullmatch(pattern, name))
        pieces = re.split(r"(\d+)", name)
        return next(firsts, len(_FIRST_PARTS)), [int(x) if k % 2 else x for k, x in enumerate(pieces)]

    return list(map(rank, _path_inside(layer, weight)[:-1]))


def _refuse_unconvertible(layer: Layer) -> None:
    if is_quantized(layer) and not has_known_quantization(layer):
        raise UnsupportedError(f"{layer.kind} {layer.name!r} is quantized as {layer.policy!r}; {EXPORT}")
    inner = [layer.config.get(key) for key in ("layer", "backward_layer", "cell")]
    for part in filter(None, [*inner, *layer.layers]):
        if not is_built_in(part):
            raise UnsupportedError(
                f"{layer.name!r} runs a {part.class_name!r}, which is custom code; {EXPORT}"
            )
        _refuse_unconvertible(part)


def place_by_path(
    model: Layer, files: Sequence[Hdf5], vocabularies: Mapping[str, str], release: Release
) -> None:
    _Tree(files, vocabularies, release).place(model, ())


def _steps(path: str) -> Steps:
    """Releases differ in their underscores, and some wrote Windows' separators."""
    steps = (step.lstrip("_") for step in re.split(r"[/\\]+", path) if step)
    return tuple(_SYNONYMS.get(step, step) for step in steps)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", name)).lower()


def _numbered(layers: Iterable[Layer]) -> Iterator[tuple[Layer, str]]:
    counts = Counter[str]()
    for layer in layers:
        stem = _snake_case(layer.class_name)
        yield layer, f"{stem}_{counts[stem]}" if counts[stem] else stem
        counts[stem] += 1


def _order(named: tuple[Steps, Any]) -> list[tuple[int, int, str]]:
    last = len(_SUBLAYERS)
    return [
        (_SUBLAYERS.index(s) if s in _SUBLAYERS else last, int(s) if s.isdecimal() else 0, s)
        for s in named[0]
    ]


class _Tree:
    """A layer that several models share is stored only where it is first met."""

    def __init__(self, files: Sequence[Hdf5], vocabularies: Mapping[str, str], release: Release):
        self._release = release
        self._vocabularies = {_steps(path): text for path, text in vocabularies.items()}
        self._placed: dict[tuple[str, str], Layer] = {}
        self._groups: set[Steps] = set()
        self._under: defaultdict[Steps, list[tuple[Steps, Data]]] = defaultdict(list)
        self._scopes: dict[Steps, tuple[Hdf5, str]] = {}  # the group that may hold each layer's name
        for file in files:
            for path in file.paths:
                steps = _steps(path)
                if steps[-1:] == ("vars",):
                    self._scopes[steps[:-1]] = file, path
                self._groups.update(steps[:depth] for depth in range(len(steps) + 1))
                is_weight = steps[-2:-1] == ("vars",) and {"optimizer", "seed_generator"}.isdisjoint(steps)
                if is_weight and (data := file.dataset(path)) is not None:
                    for depth in range(len(steps)):
                        self._under[steps[:depth]].append((steps[depth:], data))

    def place(self, layer: Layer, path: Steps) -> None:
        earlier = self._placed.get((layer.kind, layer.name))
        if earlier is not None and path not in self._groups:
            return _share(earlier, layer)
        self._placed[layer.kind, layer.name] = layer
        if layer.kind in ("TimeDistributed", "SpectralNormalization"):
            self.place(layer.parts[0], (*path, "layer"))
        elif layer.parts:
            self._place_parts(layer.parts, path)
        elif layer.kind.endswith(("Lookup", "TextVectorization")) and is_built_in(layer):
            self._fill_table(layer, path)
        else:
            _give(layer, self._weights(layer, path))
        return None

    def _place_parts(self, layers: Sequence[Layer], model: Steps) -> None:
        layers, path = [layer for layer in layers if not layer.is_operation], (*model, "layers")
        if not self._release.since(3) and (steps := self._stored_steps(layers, path)):
            for layer, step in zip(layers, steps, strict=True):
                self.place(layer, (*path, step))
            return
        # Keras 2 gives no number to a layer that it has stored already, so its class comes up short.
        short = {layer.class_name for layer, step in _numbered(layers) if (*path, step) not in self._groups}

        def unstored() -> Iterator[Layer]:
            for layer in layers:
                earlier = self._placed.get((layer.kind, layer.name))
                if earlier is None or self._release.since(3) or layer.class_name not in short:
                    yield layer
                else:
                    _share(earlier, layer)

        for layer, step in _numbered(unstored()):
            held = ((*model, *place) for place in layer.places if (*model, *place) in self._under)
            self.place(layer, next(held, (*path, step)))

    def _stored_steps(self, layers: Sequence[Layer], path: Steps) -> list[str] | None:
        """If each layer has a group. Keras 2.13 gives two numbers to one that has weights."""
        stored = defaultdict(list)
        for step in (group[-1] for group in self._groups if group and group[:-1] == path):
            stem, _, number = step.rpartition("_") if re.search(r"_\d+$", step) else (step, "", "0")
            stored[stem].append((int(number), step))
        stems = [_snake_case(layer.class_name) for layer in layers]
        if any(len(stored[stem]) != count for stem, count in Counter(stems).items()):
            return None
        remaining = {stem: iter(sorted(steps)) for stem, steps in stored.items()}
        return [next(remaining[stem])[1] for stem in stems]

    def _weights(self, layer: Layer, path: Steps) -> list[Named]:
        if layer.kind == "Bidirectional":
            forward = layer.config["layer"]
            ways = {"forward_layer": forward, "backward_layer": layer.config.get("backward_layer") or forward}
            return [x for step, inner in ways.items() for x in self._weights(inner, (*path, step))]
        if layer.kind == "RNN":
            return self._weights(layer.config["cell"], (*path, "cell"))
        if layer.kind == "StackedRNNCells":
            return [
                x for c, step in _numbered(layer.layers) for x in self._weights(c, (*path, "cells", step))
            ]
        found = sorted(self._under.get(path, ()), key=_order)
        by_attribute = [tuple(step for step in steps if step != "vars") for steps, _ in found]
        names = list(map("/".join, by_attribute))
        if not is_built_in(layer):
            names = self._by_layer_names(layer, path, [steps for steps, _ in found]) or names
            for name, steps in zip(names, by_attribute, strict=True):
                layer.weight_paths[name] = [_path_inside(layer, name), steps]
        return list(zip(names, [data for _, data in found], strict=True))

    def _by_layer_names(self, layer: Layer, path: Steps, weights: Sequence[Steps]) -> list[str] | None:
        """Names as in an `.h5` file, where a path has the attributes that hold the layers inside."""
        names = []
        for steps in weights:
            owners = [path + steps[:depth] for depth in range(1, len(steps) - 1)]
            groups = [self._scopes[owner] for owner in owners if owner in self._scopes]
            scopes = [file.text("name", group) for file, group in groups]
            names.append(None if None in scopes else "/".join([layer.name, *map(str, scopes), steps[-1]]))
        if None not in names and len(set(names)) == len(names):
            return list(map(str, names))
        layer.has_unnamed_parts = len({steps[:-2] for steps in weights} - {()}) > 1
        return None

    def _fill_table(self, layer: Layer, path: Steps) -> None:
        if path in self._vocabularies:
            layer.config["vocabulary"] = _tokens(self._vocabularies[path], layer)
        for _, data in self._under.get(path, ()):
            layer.config["idf_weights"] = load(data)


def _tokens(text: str, layer: Layer) -> list[str]:
    """One to a line, so only their number tells whether a token has a line break in it, or is empty."""
    tokens = text.split("\r\n" if text.count("\r\n") == text.count("\n") else "\n")
    size = layer.config.get("vocabulary_size")
    if not isinstance(size, int):
        return tokens
    if len(tokens) < size or any(tokens[size:]):
        raise InvalidModelError(
            f"the vocabulary of {layer.name!r} has {size} tokens, but its file has {len(tokens)} lines. "
            f"If a token holds a line break, which Keras cannot load either, {EXPORT}"
        )
    return tokens[:size]


def _share(source: Layer, target: Layer) -> None:
    for a, b in zip(source.walk(), target.walk(), strict=False):
        b.weights, b.weight_paths = a.weights, a.weight_paths
        b.config |= {key: a.config[key] for key in ("vocabulary", "idf_weights") if key in a.config}


def place_by_layer(model: Layer, file: Hdf5, root: str, names: Sequence[str]) -> None:
    lists: dict[str, list[Named]] = {}
    for name in names:
        group = f"{root}/{name}"
        for weight in file.names(group, "weight_names") or ():
            data = file.dataset(f"{group}/{weight}")
            if data is None:
                raise InvalidModelError(f"the weight {weight!r} of {name!r} is not an array")
            lists.setdefault(name, []).append((weight, data))
    # Keras pairs them by order, whatever their names. Only a name can tell that a custom layer has weights.
    weighted = [
        layer
        for layer in model.layers
        if any(map(roles_of, layer.walk()))
        or (layer.name in lists and any(map(_may_have_more, layer.walk())))
    ]
    if len(weighted) != len(lists):
        raise InvalidModelError(
            f"the model has {len(weighted)} layers with weights, but the file has {len(lists)}"
        )
    paired = dict(zip(weighted, lists.values(), strict=True))
    for layer in model.layers:
        share_out(layer, paired.get(layer, []))


def share_out(layer: Layer, weights: Sequence[Named], is_by_name: bool = False) -> None:
    """Divide one list of weights among a layer's parts."""
    if not layer.parts:
        return _give(layer, weights)
    if layer.kind == "TimeDistributed" and not layer.release.since(2):
        return share_out(layer.parts[0], weights)
    if any(part.kind == "SpectralNormalization" for part in layer.walk()):
        weights = [named for named in weights if _role(named[0]) != "vector_u"]
    leaves = [part for part in layer.walk() if not part.parts and (roles_of(part) or not is_built_in(part))]
    shares = _by_name(layer, leaves, weights) or _by_order(leaves, weights)
    # Keras goes by order. That depends on which layers were frozen, which older files do not record.
    if layer.release.since(2, 4) and not is_by_name and all(map(is_built_in, leaves)):
        shares = _by_order(leaves, weights) or shares
    if shares is None:
        raise InvalidModelError(f"the {len(weights)} weights of {layer.name!r} do not fit its layers")
    for leaf in leaves:
        _give(leaf, shares[leaf])
    return None


def _role(name: str) -> str:
    role = re.sub(r"(_\d+)?(:\d+)?$", "", name.rpartition("/")[2])
    return "kernel" if role == "depthwise_kernel" else role


def _by_name(
    layer: Layer, leaves: Sequence[Layer], weights: Sequence[Named]
) -> dict[Layer, list[Named]] | None:
    """A weight's name has its layer's in it, or that of the wrapper, perhaps with a number added."""
    owners = {leaf.name: leaf.name for leaf in leaves}
    for wrapper in layer.walk():
        if "layer" in wrapper.config and wrapper.parts and wrapper.parts[0] in leaves:
            owners[wrapper.name] = wrapper.parts[0].name
    found = defaultdict(list)
    for name, data in weights:
        steps = name.split("/")[:-1]
        scopes = ["/".join(steps[a:b]) for a in range(len(steps)) for b in range(len(steps), a, -1)]
        scopes += [re.sub(r"_\d+$", "", scope) for scope in scopes]
        found[next((owners[scope] for scope in scopes if scope in owners), None)].append((name, data))
    shares = {leaf: _in_order_of_roles(leaf, found[leaf.name]) for leaf in leaves}
    fits = all(len(shares[x]) == len(roles_of(x)) or _may_have_more(x) for x in leaves)
    return shares if fits and None not in found else None


def _in_order_of_roles(layer: Layer, weights: Sequence[Named]) -> list[Named]:
    """TensorFlow.js loads by name, so its lists may be in any order."""
    remaining, ordered = list(weights), []
    for role in roles_of(layer):
        part = role.rpartition("/")[0]
        matches = [k for k, (name, _) in enumerate(remaining) if _role(name) == _role(role)]
        if not matches:
            return list(weights)
        scoped = [k for k in matches if part.isidentifier() and f"/{part}" in remaining[k][0]]
        ordered.append(remaining.pop((scoped or matches)[0]))
    return ordered + remaining


def _by_order(leaves: Sequence[Layer], weights: Sequence[Named]) -> dict[Layer, list[Named]] | None:
    """Most releases list a model's trainable weights first, and some go layer by layer."""
    slots = [(leaf, role) for leaf in leaves for role in roles_of(leaf)]
    trainable_first = sorted(slots, key=lambda slot: not slot[0].is_trainable or slot[1] in FIXED)
    known = {_role(role) for _, role in slots}
    for order in (trainable_first, slots) if len(slots) == len(weights) else ():
        pairs = list(zip(order, weights, strict=True))
        if all(_role(name) == _role(role) or _role(name) not in known for (_, role), (name, _) in pairs):
            shares: dict[Layer, list[Named]] = {leaf: [] for leaf in leaves}
            for (leaf, _), named in pairs:
                shares[leaf].append(named)
            return shares
    return None
