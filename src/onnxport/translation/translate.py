"""Runs the rules over a source model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np

from onnxport.base.diagnostics import notify, report_progress, warn
from onnxport.base.errors import ConversionError, InvalidModelError, RankError, UnsupportedError, add_note
from onnxport.base.limits import DEEPEST_NESTING, check_nodes
from onnxport.graph.nodes import Label, Origin, flags_for_ranks
from onnxport.graph.types import Type, covers, join, symbols
from onnxport.graph.weights import Weight
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.translation import state
from onnxport.translation.registry import Prepared, Rule, RuleSet, marked_for
from onnxport.translation.skeleton import unsupported
from onnxport.translation.source import Reference, SourceGraph, SourceModel, SourceNode
from onnxport.translation.weights import Weights

_users_rules: ContextVar[Sequence[Callable[..., Any]]] = ContextVar("users_rules", default=())


def translate(source: SourceModel, rules: RuleSet, weights: Weights | None = None) -> Model:
    """With `weights`, the graph reads the inputs that those give in place of the model's weights."""
    token = _users_rules.set(rules.users)
    try:
        return _translate(source, rules, weights)
    finally:
        _users_rules.reset(token)


def _translate(source: SourceModel, rules: RuleSet, weights: Weights | None) -> Model:
    own = {op: Rule(function) for op, function in source.own_rules.items()}
    rules = replace(rules, rules=own | rules.rules)
    _refuse_oversized(source)
    _refuse_unsupported(source, rules)
    initial = _initial_values(source, rules)
    # Variables are taken for constants until a translation shows that the model assigns them.
    mutable: dict[str, Type] = {}
    while True:
        model, variables = _translate_call(source, rules, initial, mutable, weights)
        initial |= variables.declared
        seen = {
            name: _state_type(mutable.get(name, value.type), variables.values[name].type)
            for name, value in initial.items()
            if name in variables.assigned or name in mutable
        }
        if seen == mutable:
            return model
        mutable = seen


def run_graph(source: SourceModel, rules: RuleSet, arguments: Sequence[Any]) -> list[Any]:
    """The results of a piece of one format's graph, built inside the translation of another's."""
    return _Frame(source, rules, source.graph).run(arguments)


def run_model(source: SourceModel, rules: RuleSet, arguments: Sequence[Any]) -> list[Any]:
    """The same for a whole model, whose operators the user may have rules for, or nobody."""
    rules = replace(rules, rules=rules.rules | marked_for(rules.format, _users_rules.get()))
    _refuse_unsupported(source, rules)
    return run_graph(source, rules, arguments)


def _refuse_oversized(source: SourceModel) -> None:
    """A few functions that each call the next twice make more nodes than could ever be built."""

    @functools.cache
    def count(graph: SourceGraph, depth: int) -> int:
        if depth > DEEPEST_NESTING:
            raise UnsupportedError(f"branches, loops and calls are nested more than {DEEPEST_NESTING} deep")
        nested = (inner for graphs in graph.subgraphs.values() for inner in graphs)
        return len(graph.nodes) + sum(count(inner, depth + 1) for inner in nested)

    check_nodes(sum(count(graph, 0) for graph in (source.graph, source.initializer) if graph))
    count.cache_clear()  # a recursive function is a cycle, which would keep the graphs


def _refuse_unsupported(source: SourceModel, rules: RuleSet) -> None:
    graphs = [source.graph] if source.initializer is None else [source.initializer, source.graph]
    missing = [node for graph in graphs for node in graph.walk() if node.op not in rules.rules]
    if missing:
        raise unsupported(source, missing, rules.harmless)


def _initial_values(source: SourceModel, rules: RuleSet) -> dict[str, Any]:
    values = {name: _as_value(name, value) for name, value in source.variables.items()}
    if source.initializer is not None:
        with builder.new_graph(), state.using(state.Variables(values)):
            _Frame(source, rules, source.initializer).run([])
    return values


def _state_type(before: Type, after: Type) -> Type:
    return before if covers(before, after, frozenset(symbols(before))) else join(before, after)


def _translate_call(
    source: SourceModel,
    rules: RuleSet,
    initial: Mapping[str, Any],
    mutable: Mapping[str, Type],
    weights: Weights | None,
) -> tuple[Model, state.Variables]:
    graph = source.graph
    inputs = [parameter(graph.types[name], name) for name in graph.inputs]
    carried = {name: parameter(type, name) for name, type in mutable.items()}
    values = dict(initial)
    if weights is not None:
        values = {name: weights.input_for(name, value, is_variable=True) for name, value in initial.items()}
    variables = state.Variables(values | carried, list(mutable))
    with builder.new_graph(), state.using(variables):
        try:
            outputs = _Frame(source, rules, graph, weights=weights).run(inputs)
        except RankError as error:
            if flags := flags_for_ranks(source.input_names or graph.inputs, inputs):
                error.args += (f"Give the inputs' shapes: {flags}",)
            raise
    output_names = list(source.output_names or graph.outputs)
    for name, output in zip(output_names, outputs, strict=True):
        if not isinstance(output, Tensor):
            raise UnsupportedError(f"output {name!r} is a {type(output).__name__}, which ONNX cannot return")
    input_names = list(source.input_names or graph.inputs)
    # Frameworks keep inputs, outputs and variables apart, where ONNX has one set of names for all.
    passed_through = dict(zip(input_names, inputs, strict=True))
    taken = {*input_names, *output_names}
    output_names = [
        name if passed_through.get(name, output) is output else _unique(name, "output", taken)
        for name, output in zip(output_names, outputs, strict=True)
    ]
    states = {_unique(name, "variable", taken): name for name in mutable}
    model = Model(
        Graph([*inputs, *carried.values()], outputs + [variables.values[name] for name in mutable]),
        [*input_names, *states],
        output_names + [name + state.NEXT for name in states],
        {**source.defaults, **{name: initial[variable].numpy() for name, variable in states.items()}},
        source.metadata,
    )
    return model, variables


def _unique(name: str, kind: str, taken: set[str]) -> str:
    unique = name
    while unique in taken:
        unique += f"_{kind}"
    if unique != name:
        notify(f"the {kind} {name!r} is called {unique!r}, since that name is taken")
    taken.add(unique)
    return unique


def _as_value(name: str, value: Any) -> Any:
    if not isinstance(value, (np.ndarray, Weight)):
        return value
    tensor = constant(value)
    tensor.label = Label(name)
    return tensor


class _Frame:
    """One run through a source graph."""

    def __init__(
        self,
        source: SourceModel,
        rules: RuleSet,
        graph: SourceGraph,
        outer: _Frame | None = None,
        weights: Weights | None = None,
    ):
        self._weights = weights
        # A frozen graph has neither variables nor stored constants. Its weights are the results of operators.
        self._is_frozen = (
            weights is not None
            and not weights.inputs
            and not any(isinstance(value, np.ndarray | Weight) for value in graph.constants.values())
        )
        self._source = source
        self._rules = rules
        self._graph = graph
        self._outer = outer
        self._values: dict[Reference, Any] = {}
        self._prepared: dict[tuple[str, int, int], Prepared] = {}

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        graph = self._graph
        if len(arguments) != len(graph.inputs):
            raise InvalidModelError(f"a subgraph takes {len(graph.inputs)} values, but gets {len(arguments)}")
        self._values.update(zip(graph.inputs, arguments, strict=True))
        with builder.originating(None) as current:
            for index, node in enumerate(graph.live_nodes):
                if index % 1024 == 0 and self._outer is None:
                    report_progress("Converting", index / len(graph.live_nodes))
                current.origin = Origin(node.op, node.name)
                self._run_node(node, current.origin)
        return list(map(self._look_up, graph.outputs))

    def _run_node(self, node: SourceNode, origin: Origin) -> None:
        try:
            values = self._values
            operands = [values[x] if x in values else self._look_up(x) for x in node.inputs]
            if (around := self._source.around) is None:
                results = self._apply_rule(node, operands)
            else:
                results = around(node, operands, functools.partial(self._apply_rule, node))
            if self._is_frozen and not node.inputs:
                results = [self._as_input(node.name, result) for result in results[: len(node.outputs)]]
            # A rule may leave out trailing results that only training reads.
            for index, reference in enumerate(node.outputs[: len(results)]):
                self._bind(reference, results[index])
        except ConversionError as error:
            error.locate(origin)
            raise
        except Exception as error:
            add_note(error, f"in the rule for {origin}")
            raise

    def _apply_rule(self, node: SourceNode, operands: list[Any]) -> list[Any]:
        attrs, facts = node.attrs, node.facts
        if self._prepared and (prepared := self._prepared.get((node.op, id(attrs), id(facts)))):
            return list(prepared.results(operands))
        rule = self._rules.rules[node.op]
        if node in self._graph.subgraphs:
            attrs, facts = self._with_bodies(attrs), self._with_bodies(facts)
        if node.keywords:
            attrs = {**attrs, **self._keyword_operands(node)}
        for name in attrs:
            if name not in self._rules.harmless and not rule.heeds(name):
                warn(f"the attribute {name!r} of {node.op} is not understood, and was ignored")
        result = rule(operands, attrs, facts)
        if type(result) is Prepared:
            self._prepared[node.op, id(node.attrs), id(node.facts)] = result
            return list(result.results(operands))
        if type(result) is tuple or (type(result) is list and not self._rules.lists_are_values):
            return list(result)
        return [] if result is None else [result]

    def _keyword_operands(self, node: SourceNode) -> dict[str, Any]:
        return {name: self._look_up(x) for name, x in node.keywords.items() if x is not None}

    def _with_bodies(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._bodies(value) for name, value in values.items()}

    def _bodies(self, value: Any) -> Any:
        if isinstance(value, SourceGraph):
            return lambda *arguments: _Frame(self._source, self._rules, value, self).run(arguments)
        if type(value) is tuple and value and isinstance(value[0], SourceGraph):
            return tuple(map(self._bodies, value))
        return value

    def _look_up(self, reference: Reference) -> Any:
        if not isinstance(reference, str):
            return None if reference is None else list(map(self._look_up, reference))
        if reference in self._values:
            return self._values[reference]
        if reference in self._graph.constants:
            stored = _as_value(reference, self._graph.constants[reference])
            return self._values.setdefault(reference, self._as_input(reference, stored))
        if self._outer is None:
            raise UnsupportedError(f"tensor {reference!r} is needed, but nothing gives it a value")
        return self._outer._look_up(reference)

    def _as_input(self, name: str, value: object) -> object:
        return value if self._weights is None else self._weights.input_for(name, value)

    def _bind(self, reference: Reference, value: Any) -> None:
        if isinstance(reference, tuple):
            for name, item in zip(reference, value, strict=True):
                self._bind(name, item)
        elif reference is not None and isinstance(value, Tensor):
            self._values[reference] = value
            value.label = value.label or Label(reference)
            declared = self._graph.types.get(reference) if value.dims is None else None
            if declared is not None and declared.dims is not None:
                value.assume([None] * len(declared.dims))
        elif reference is not None and value is not None:
            self._values[reference] = _as_value(reference, value)
