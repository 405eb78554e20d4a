"""The refusal of unsupported operators, with the start of a rule for each."""

import keyword
import re
import reprlib
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.graph.types import Type
from onnxport.translation.source import Reference, SourceGraph, SourceModel, SourceNode, names_in

_MOST_SKELETONS = 3
_MOST_AT_A_CUT = 8
_SCALARS = (bool, int, float, str)


def unsupported(source: SourceModel, missing: Sequence[SourceNode], harmless: Set[str]) -> UnsupportedError:
    """`harmless` has the attributes that no rule need heed."""
    by_operator: defaultdict[str, list[SourceNode]] = defaultdict(list)
    for node in missing:
        by_operator[node.op].append(node)
    groups = sorted(by_operator.values(), key=len, reverse=True)
    lines = [f"unsupported {source.format} operators:"]
    lines += [f"  {nodes[0].op} ({len(nodes)}x, such as {nodes[0].name!r})" for nodes in groups]
    lines += [source.advice] if source.advice else []
    lines += _cut_around(source.graph, set(missing))
    lines += [
        "Fill in this file and give it with --rules, or pass an operator on with --custom-ops NAME:DOMAIN.",
        "",
    ]
    lines += ["import onnxport", "from onnxport import op"]
    for nodes in groups[:_MOST_SKELETONS]:
        lines += ["", "", *_skeleton(source, nodes, harmless)]
    return UnsupportedError(*lines)


def _cut_around(graph: SourceGraph, missing: Set[SourceNode]) -> list[str]:
    """The flag that leaves out operators at the start or at the end, if most of the model then remains."""
    nodes = graph.live_nodes
    blocked = {x for x in nodes if x in missing or any(not missing.isdisjoint(g.walk()) for g in x.subgraphs)}
    reads = {
        x: {*names_in([*x.inputs, *x.keywords.values()]), *(n for g in x.subgraphs for n in g.captures)}
        for x in nodes
    }
    before, after, needed, spoilt, computed = (
        set(blocked),
        set(blocked),
        set[str](),
        set[str](),
        set(graph.inputs),
    )
    for node in reversed(nodes):
        if node in blocked or not needed.isdisjoint(names_in(node.outputs)):
            before.add(node)
            needed |= reads[node]
    for node in nodes:
        computed.update(
            names_in(node.outputs) if not computed.isdisjoint(reads[node]) or node in blocked else ()
        )
        if node in blocked or not spoilt.isdisjoint(reads[node]):
            after.add(node)
            spoilt.update(names_in(node.outputs))

    flag, side, dropped = (
        ("--inputs", "start", before) if len(before) < len(after) else ("--outputs", "end", after)
    )
    makers = [node for node in nodes if (node in dropped) == (dropped is before)]
    wanted = {name for node in nodes if (node in dropped) != (dropped is before) for name in reads[node]}
    border = {x: None for node in makers for x in names_in(node.outputs) if x in wanted and x in computed}
    if not 0 < len(border) <= _MOST_AT_A_CUT or 2 * len(dropped) > len(nodes):
        return []
    return [
        f"They lie at the model's {side}. To convert the rest, add {flag} {shlex.quote(','.join(border))}"
    ]


def _skeleton(source: SourceModel, nodes: Sequence[SourceNode], harmless: Set[str]) -> list[str]:
    """It will be run, so text from the model enters it only as a literal or a checked identifier."""
    node, types = max(nodes, key=lambda node: len(node.inputs)), source.graph.types
    required = min(len(node.inputs) for node in nodes)
    attributes = {name: value for node in reversed(nodes) for name, value in node.attrs.items()}
    tensors = {name: reference for node in reversed(nodes) for name, reference in node.keywords.items()}
    stem = "x"
    while any(re.fullmatch(rf"{stem}\d*", name) for name in [*attributes, *tensors]):
        stem += "_"
    inputs = [stem] if len(node.inputs) == 1 else [f"{stem}{index}" for index in range(len(node.inputs))]
    for index, reference in enumerate(node.inputs):
        role = _role(node, reference) if reference in source.graph.constants else ""
        if _is_usable(role) and role not in (*inputs, *attributes, *tensors):
            inputs[index] = role

    parameters = [name if index < required else f"{name}=None" for index, name in enumerate(inputs)]
    notes = [f"{name}: {_described(x, types)}" for name, x in zip(inputs, node.inputs, strict=True)]
    names = sorted({*attributes, *tensors} - harmless)
    parameters += ["*"] * any(map(_is_usable, names))
    for name in names:
        value = _described(tensors[name], types) if name in tensors else reprlib.repr(attributes[name])
        if _is_usable(name):
            is_everywhere = all(name in node.attrs or name in node.keywords for node in nodes)
            hint = None if name in tensors else _annotation(attributes[name])
            default = "" if is_everywhere else " = None" if hint else "=None"
            parameters.append((f"{name}: {hint}" if hint else name) + default)
        notes.append(f"{name if _is_usable(name) else f'others[{name!r}]'}: {' '.join(value.split())}")
    parameters += ["**others"] * (not all(map(_is_usable, names)))
    notes += [f"gives {_described(reference, types)}" for reference in node.outputs]
    return [
        f"@onnxport.rule({source.format!r}, {node.op!r})",
        f"def {_function_name(node.op)}({', '.join(parameters)}):",
        *(f"    # {note}" for note in notes),
        "    raise NotImplementedError",
    ]


def _role(node: SourceNode, weight: Reference) -> str:
    """What a layer calls its weight: `query_kernel` for `attention/query/kernel:0`."""
    found = re.fullmatch(rf"{re.escape(node.name)}/([^:]+)(:0)?", str(weight))
    return re.sub(r"\W", "_", found[1]) if found else ""


def _is_usable(name: str) -> bool:
    return (
        name.isascii()
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and name not in ("op", "others")
    )


def _function_name(operator: str) -> str:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z0-9]*|\d+", operator.rpartition(".")[2])
    name = "_".join(words).lower()
    return name if _is_usable(name) and name != "onnxport" else f"rule_{name}"


def _annotation(value: Any) -> str | None:
    if isinstance(value, list | tuple) and value and type(value[0]) in _SCALARS:
        return f"list[{type(value[0]).__name__}]"
    return type(value).__name__ if type(value) in _SCALARS else None


def _described(reference: Reference, types: Mapping[str, Type]) -> str:
    if isinstance(reference, tuple):
        return f"a list of {len(reference)} tensors"
    if reference is None:
        return "None"
    return (
        f"{reference!r}, {' '.join(str(types[reference]).split())}" if reference in types else repr(reference)
    )
