"""Users' own rules, and operators that pass through as custom nodes."""

import os
import runpy
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnxport.base.diagnostics import notify, warn
from onnxport.base.errors import UnsupportedError, UsageError
from onnxport.formats import FORMATS
from onnxport.graph.dtypes import to_onnx
from onnxport.graph.nodes import Domain
from onnxport.graph.types import TensorType, Type, tensor_type
from onnxport.tensor import Tensor, builder
from onnxport.translation.options import RuleSource
from onnxport.translation.registry import MARK, Function, Rule, RuleSet, marked_for
from onnxport.translation.source import SourceModel, SourceNode


def rule(format: str, *operators: str, ignore: Iterable[str] = ()) -> Callable[[Function], Function]:
    """Mark a function as the rule for these operators or Keras layers, for `--rules` or `rules=`.

    Inputs are positional and attributes are keywords. `ignore` lists attributes that it need not heed.
    """
    known = [each.name for each in FORMATS]
    if format not in known or not operators:
        raise UsageError(f"rule takes one of {', '.join(known)}, and then the names of operators")

    def mark(function: Function) -> Function:
        marks = {(format, name): frozenset(ignore) for name in operators}
        setattr(function, MARK, getattr(function, MARK, {}) | marks)
        return function

    return mark


def loaded(sources: Iterable[RuleSource]) -> list[Callable[..., Any]]:
    """The marked functions. Each file is run once."""
    return [function for source in sources for function in _functions(source)]


def extended(rules: RuleSet, functions: Iterable[Callable[..., Any]]) -> RuleSet:
    """A copy with the users' rules, which come before the format's own."""
    users = tuple(functions)
    return (
        replace(rules, rules=rules.rules | marked_for(rules.format, users), users=users) if users else rules
    )


def _functions(source: RuleSource) -> list[Callable[..., Any]]:
    candidates = [source] if callable(source) else _run_file(os.fspath(source)).values()
    functions = [x for x in candidates if callable(x) and isinstance(getattr(x, MARK, None), dict)]
    if not functions:
        raise UsageError(f"{getattr(source, '__name__', source)} has no @onnxport.rule")
    return functions


def _run_file(path: str) -> dict[str, Any]:
    try:
        return runpy.run_path(path)
    except Exception as error:
        lines = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
        where = f"{path}:{lines[-1]}" if lines else path
        raise UsageError(f"cannot load the rules in {where}: {type(error).__name__}: {error}") from error


def with_custom_ops(
    source: SourceModel, rules: RuleSet, domains: Mapping[str, str]
) -> tuple[SourceModel, RuleSet]:
    """A model and rules by which each of these operators becomes one node of its domain."""
    if not domains:
        return source, rules
    if "" in domains.values() or "ai.onnx" in domains.values():
        raise UsageError("a custom operator needs a domain of its own, as in MyOp:com.example")
    for graph in [source.graph, *(graph for node in source.graph.walk() for graph in node.subgraphs)]:
        for node in graph.live_nodes:
            if node.op in domains:
                node.facts = {**node.facts, "_node": node, "_types": graph.types, "_domain": domains[node.op]}

    def around(node: SourceNode, operands: list[Any], apply: Callable[[list[Any]], list[Any]]) -> list[Any]:
        # A custom kernel gets the tensors as they are stored, even if they are quantized.
        if node.op in domains or source.around is None:
            return apply(operands)
        return source.around(node, operands, apply)

    passing = dict.fromkeys(domains, Rule(_custom_node))
    return replace(source, around=around), replace(rules, rules=rules.rules | passing)


def _custom_node(
    *operands: Any, _node: SourceNode, _types: Mapping[str, Type], _domain: str, **attributes: Any
) -> tuple[Any, ...]:
    from onnxport.graph.protos import attribute_proto  # `inspect` need not import onnx

    inputs = [*_flat(operands), *(x for x in attributes.values() if isinstance(x, Tensor))]
    if not all(x is None or isinstance(x, Tensor) for x in inputs):
        raise UnsupportedError("a custom node can take only tensors")
    attrs = {}
    for name, value in attributes.items():
        try:
            if value is not None and not isinstance(value, Tensor):
                attrs[name] = attribute_proto(name, to_onnx(value) if isinstance(value, np.dtype) else value)
        except (TypeError, ValueError):
            warn(f"ONNX cannot hold the attribute {name!r} of {_node.op}, so the custom node lacks it")
    types = [_result_type(_node, _types.get(name), inputs) for name in _flat(_node.outputs)]
    results = iter(builder.declare(_node.op.rpartition(".")[2], inputs, attrs, types, Domain(_domain, 1)))
    return tuple([next(results) for _ in x] if isinstance(x, tuple) else next(results) for x in _node.outputs)


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if isinstance(value, list | tuple) else [value]


def _result_type(node: SourceNode, declared: Type | None, inputs: Sequence[Tensor | None]) -> Type:
    """Of a declared shape only the rank is kept, since the sizes may be those of other inputs."""
    if isinstance(declared, TensorType):
        return tensor_type(declared.dtype, declared.dims and [None] * len(declared.dims))
    first = next((x for x in inputs if x is not None), None)
    if first is None:
        raise UnsupportedError("the file does not give the type of its result")
    notify(f"the results of {node.op} are taken to have the element type and rank of its first input")
    return tensor_type(first.dtype, first.dims and [None] * first.rank)
