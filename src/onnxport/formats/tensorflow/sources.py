"""Turns regions into source graphs, leaving out every node, result and loop variable that nothing reads."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tensorflow import loops
from onnxport.formats.tensorflow.nodes import COMBINERS, FED, PASSING, Node, Region
from onnxport.formats.tensorflow.operators import signature_of
from onnxport.formats.tensorflow.values import CallersAttribute
from onnxport.graph.types import Type, tensor_type
from onnxport.translation.source import SourceGraph, SourceNode, names_in

_ANY_USE = ""
_OPTIONALS = ("OptionalFromValue", "OptionalNone", "FakeParam")


def source_graph(region: Region) -> SourceGraph:
    # For each tensor that is needed, the operators that read it.
    readers: defaultdict[str, set[str]] = defaultdict(set, {name: {_ANY_USE} for name in region.results})
    nodes: list[SourceNode] = []
    types: dict[str, Type] = {}
    for node in reversed(region.nodes):
        wanted = [name in readers for name in node.outputs]
        if node.op in FED or not (any(wanted) or node.has_effect):
            continue
        if node.op in COMBINERS:
            source = source_node(node, wanted)
            source.facts = {**source.facts, "regions": tuple(map(source_graph, node.regions))}
        elif not node.regions:
            source = source_node(node, wanted)
            types |= _declared_types(node)
        elif node.op in loops.LOOPS:
            source = _loop(node, readers)
        else:
            source = _conditional(node, wanted)
        nodes.append(source)
        passes = node.op in PASSING and not node.regions
        uses = {use for x in node.outputs for use in readers.get(x, ())} if passes else {node.op}
        for name in names_in(source.inputs):
            readers[name] |= uses
        for graph in source.subgraphs if node.regions else ():
            for name in graph.captures:
                readers[name].add(_ANY_USE)
    return SourceGraph(region.parameters, region.results, nodes[::-1], types=types)


def source_node(node: Node, wanted: Sequence[bool]) -> SourceNode:
    """A rule can ask for any attribute, but need heed only those that differ from their default."""
    signature = signature_of(node.op)
    implied, defaults = (signature.implied, signature.defaults) if signature else (frozenset(), {})
    attrs, facts, inputs = {}, {"wanted": wanted, "resource": node.resource, **defaults}, node.inputs
    if "_gradient_op_type" in node.attrs:
        facts["has_custom_gradient"] = True
    for name, value in node.attrs.items():
        default = defaults.get(name, ...)
        if name in implied or (type(value) is type(default) and value == default):
            facts[name] = value
        elif isinstance(value, CallersAttribute):
            raise UnsupportedError(f"{node.op} {node.name!r} takes its {name!r} from its function's caller")
        elif name[:1] != "_":
            attrs[name] = value
    if signature is not None and node.op not in PASSING:
        try:
            inputs = signature.grouped(node.inputs, node.attrs)
        except InvalidModelError as error:
            raise InvalidModelError(f"{node.op} {node.name!r}: {error}") from error
    outputs = [name if is_wanted else None for name, is_wanted in zip(node.outputs, wanted, strict=True)]
    return SourceNode(node.op, node.name, inputs, outputs, attrs, facts=facts, has_effect=node.has_effect)


def _declared_types(node: Node) -> dict[str, Type]:
    shapes, signature = node.attrs.get("_output_shapes"), signature_of(node.op)
    if not shapes or signature is None or node.op == "Const" or node.resource:
        return {}
    declared = zip(
        node.outputs, signature.dtypes(signature.results.values(), node.attrs), shapes, strict=False
    )
    return {name: tensor_type(dtype, shape) for name, dtype, shape in declared if dtype is not None}


def _conditional(node: Node, wanted: Sequence[bool]) -> SourceNode:
    if any(len(region.results) != len(wanted) for region in node.regions):
        raise InvalidModelError(f"the branches of {node.name!r} differ in their number of results")
    kept = [k for k, is_wanted in enumerate(wanted) if is_wanted]
    branches = tuple(source_graph(r._replace(results=[r.results[k] for k in kept])) for r in node.regions)
    has_optionals = any(inner.op in _OPTIONALS for branch in branches for inner in branch.nodes)
    facts = {"branches": branches, "has_optionals": has_optionals}
    return SourceNode(node.op, node.name, node.inputs, [node.outputs[k] for k in kept], facts=facts)


def _loop(node: Node, readers: Mapping[str, Collection[str]]) -> SourceNode:
    test, step = node.regions
    if {len(test.parameters), len(step.parameters), len(step.results), len(node.outputs)} != {
        len(node.inputs)
    }:
        raise InvalidModelError(f"the condition and body of {node.name!r} differ in their variables")
    roles = loops.roles(step, [readers.get(name, ()) for name in node.outputs])
    bounds = loops.bounds(test, roles)
    condition = source_graph(Region([], [limit for _, limit in bounds] or test.results, test.nodes))
    tested = {k for k, name in enumerate(test.parameters) if name in condition.captures}

    kept = tested | {k for k, _ in bounds} | {k for k, name in enumerate(node.outputs) if name in readers}
    while True:
        order = sorted(kept)
        results = [
            role.item if isinstance(role := roles[k], loops.Stacked) else step.results[k] for k in order
        ]
        body = source_graph(Region([], results, step.nodes))
        read = tested | {k for k, name in enumerate(step.parameters) if name in body.captures}
        stacked = {k: role for k in order if isinstance(role := roles[k], loops.Stacked)}
        needed = kept | read | {role.counter for role in stacked.values() if role.counter is not None}
        if needed == kept and read.isdisjoint(stacked):
            break
        # A list that the loop also reads has to go from turn to turn.
        kept, roles = (
            needed,
            [loops.CARRIED if k in stacked and k in read else r for k, r in enumerate(roles)],
        )

    facts = {
        "condition": replace(condition, inputs=[test.parameters[k] for k in order]),
        "body": replace(body, inputs=[step.parameters[k] for k in order]),
        "roles": [loops.renumbered(roles[k], order) for k in order],
        "bounded": [order.index(k) for k, _ in bounds],
    }
    return SourceNode(
        node.op, node.name, [node.inputs[k] for k in order], [node.outputs[k] for k in order], facts=facts
    )
