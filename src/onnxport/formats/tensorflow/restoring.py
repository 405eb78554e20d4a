"""Gives a graph's variables their values as TensorFlow does: by running a Saver's restore operator."""

import functools
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats.tensorflow.checkpoint import Checkpoint, is_single_file, open_checkpoint
from onnxport.formats.tensorflow.graphs import Graph
from onnxport.formats.tensorflow.model import Stored
from onnxport.formats.tensorflow.nodes import (
    PASSING,
    RESTORES,
    VARIABLES,
    Node,
    constant_node,
    constant_value,
    new_node,
    passed_on,
    producers,
)
from onnxport.graph.dtypes import STRING

_RESTORE = "/restore_all"
_PART = re.compile(r"\.(index|data-\d+-of-\d+)$")
# No node of TensorFlow's own can have such names.
_OWN, ORIGINALS = "(restore)", "(originals)"


class Saver(NamedTuple):
    restore: str  # the `^node` that assigns the variables
    filename: str | None  # the tensor that tells it where the checkpoint is, if the file says


def restore(stored: Stored, location: Path, saver: Saver | None) -> None:
    """Without a `saver`, the one that wrote the checkpoint is looked for."""
    checkpoint = functools.cache(lambda: open_checkpoint(index_file(location)))
    saver = saver or _writer(stored.graph, checkpoint())
    filenames = [saver.filename] if saver.filename else _filenames(stored.graph, saver)
    stored.setup = [saver.restore, *stored.setup]
    stored.given = {**stored.given, **dict.fromkeys(filenames, checkpoint)}
    stored.files += _files(location)


def restore_originals(stored: Stored) -> None:
    """`tf.saved_model.save` saves copies of Keras 3's variables, while the functions read the originals."""
    graph, restoring = stored.graph, stored.setup[0]
    restored, assignments = {node.resource for node in graph.reached([restoring])}, []
    for initializer in [node for node in graph.nodes if node.op == "AssignVariableOp"]:
        copy, value = map(graph.find, initializer.inputs[:2])
        original = graph.find(value.inputs[0]) if value and value.op == "ReadVariableOp" else None
        if copy and original and copy.resource in restored and original.resource not in restored:
            name = f"{ORIGINALS}/{original.name}"
            read = Node("ReadVariableOp", f"{name}/read", copy.outputs, [f"{name}/read:0"], {}, [restoring])
            assignments.append(new_node("Assign", name, [*original.outputs, *read.outputs]))
            graph.add(read, assignments[-1])
    stored.setup = [restoring, *(node.marks[0] for node in assignments), *stored.setup[1:]]


def _filenames(graph: Graph, saver: Saver) -> list[str]:
    return [node.inputs[0] for node in graph.reached([saver.restore]) if node.op in RESTORES]


def has_variables(graph: Graph) -> bool:
    return any(node.resource and node.op not in ("HashTable", "HashTableV2") for node in graph.nodes)


def named_saver(graph: Graph, scope: str) -> Saver:
    if scope not in (savers := _savers(graph)):
        raise UsageError(f"the graph has no Saver {scope!r}; --saver can be {', '.join(savers) or 'none'}")
    return savers[scope]


def _savers(graph: Graph) -> dict[str, Saver]:
    """By their scopes."""
    restores = [node for node in graph.nodes if node.op == "NoOp" and node.name.endswith(_RESTORE)]
    return {node.name.removesuffix(_RESTORE): Saver(node.marks[0], None) for node in restores}


def _writer(graph: Graph, checkpoint: Checkpoint) -> Saver:
    """Savers may fill one variable from different entries, as one does that loads moving averages."""
    savers = _savers(graph)
    entries = {scope: _entries(graph, saver) for scope, saver in savers.items()}
    able = [scope for scope in savers if set(entries[scope].values()) <= checkpoint.names]
    able = [scope for scope in able if set(entries[scope].values()) == checkpoint.names] or able
    if not able:
        variables = [node for node in graph.nodes if node.op in VARIABLES]
        return by_keys(graph, {node: node.attrs.get("shared_name") or node.name for node in variables})
    widest = max(able, key=lambda scope: len(entries[scope]))
    if any(not entries[scope].items() <= entries[widest].items() for scope in able):
        raise UsageError(
            "several Savers can read this checkpoint, and give the variables different values; add one of:",
            *(f"  --saver {shlex.quote(scope)}" for scope in able),
        )
    return savers[widest]


def _entries(graph: Graph, saver: Saver) -> dict[str, str]:
    """For each variable that a Saver assigns, the checkpoint's entry that it takes."""
    nodes = graph.reached([saver.restore])
    index, names = producers(nodes), dict[str, str]()
    for node in nodes:
        if node.op in RESTORES and (listed := constant_value(node.inputs[1], index)) is not None:
            names.update(zip(node.outputs, listed.flat, strict=False))
    return {
        f"{node.inputs[0]} {position}": names[source]
        for node in nodes
        if node.has_effect
        for position, name in enumerate(node.inputs)
        if (source := passed_on(name, index.get, PASSING)) in names
    }


def by_keys(graph: Graph, keys: Mapping[Node, str]) -> Saver:
    """Adds a Saver that fills each variable from the entry with its key."""
    filename, names, parts = (f"{_OWN}/{name}:0" for name in ("filename", "names", "parts"))
    values = [f"{_OWN}/read:{k}" for k in range(len(keys))]
    dtypes = tuple(variable.attrs.get("dtype") for variable in keys)
    assignments = [
        new_node("Assign", f"{_OWN}/{variable.name}", [variable.outputs[0], value])
        for variable, value in zip(keys, values, strict=True)
    ]
    graph.add(
        constant_node(names, np.array(list(keys.values()), STRING)),
        constant_node(parts, np.array([""] * len(keys), STRING)),
        Node("RestoreV2", f"{_OWN}/read", [filename, names, parts], values, {"dtypes": dtypes}),
        constant_node(filename, np.array("", STRING)),
        *assignments,
        Node("NoOp", _OWN, [], [], {}, [node.marks[0] for node in assignments], [f"^{_OWN}"]),
    )
    return Saver(f"^{_OWN}", filename)


def index_file(location: Path) -> Path:
    """From a checkpoint's prefix, one of its files, or its folder."""
    index = location.parent / f"{_PART.sub('', location.name)}.index"
    if index.is_file():
        return index
    if is_single_file(prefix := index.with_name(index.name.removesuffix(".index"))):
        return prefix
    if not location.is_dir() or not (found := sorted(location.glob("*.index"))):
        raise InvalidModelError(f"the model's variables need {index}; if it is elsewhere, give --weights")
    if latest := _latest(location):
        return latest
    if len(found) > 1:
        raise UsageError(
            f"{location} holds several checkpoints; add one of:",
            *(f"  --weights {shlex.quote(str(path).removesuffix('.index'))}" for path in found),
        )
    return found[0]


def _latest(folder: Path) -> Path | None:
    """The one that TensorFlow's own list of them names. The path in it is its author's."""
    listing = folder / "checkpoint"
    named = listing.is_file() and re.search(
        rb'(?m)^model_checkpoint_path: "(?:.*[/\\])?(.*)"', listing.read_bytes()
    )
    index = folder / f"{named[1].decode(errors='replace')}.index" if named else None
    return index if index and index.is_file() else None


def _files(location: Path) -> list[Path]:
    """Nothing is missed until a variable is read."""
    try:
        index = index_file(location)
    except InvalidModelError:
        return []
    prefix = _PART.sub("", index.name)
    if prefix == index.name:
        return [index]
    return sorted(path for path in index.parent.iterdir() if _PART.sub("", path.name) == prefix != path.name)
