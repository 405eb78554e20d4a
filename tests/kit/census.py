"""What the tests have compared with each framework, and what they still owe.

Each rule owes a comparison, one with each of its attributes away from the default, and one for each kind
of edge (see edges.py) that its run-time operands have. An edge is paid by a comparison in which it reaches
the rule from an input, at most moved about on its way, or by the framework's refusal of such a run, or
of one output, where it reaches no other rule. Operators that share a rule pay for each other's attributes
and edges.

What cannot be paid is listed in tests/FORMAT/exemptions.py, under its reason:

    EXEMPT = {"The kernels disagree on where NaN sorts.": {"TopKV2 TopK": "nan", "Unique": "nan -0"}}

An output that comes through an exempt operator is not compared on that edge, nor on the mixed one. Where
that edge is "mixed" alone, the others are still compared.

Records add up in build/census. `python -m tests.kit.census FORMAT` lists what is still owed.
"""

import functools
import importlib
import inspect
import os
import sys
from collections import defaultdict
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from unittest import mock

import numpy as np

from onnxport import formats
from onnxport.graph.families import RESHAPING
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph
from onnxport.translation import translate
from tests.kit import edges

FOLDER = Path(__file__).parents[2] / "build" / "census"
_MOVERS = RESHAPING | {
    "Concat",
    "DequantizeLinear",
    "Expand",
    "Gather",
    "Identity",
    "Slice",
    "Split",
    "Transpose",
}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_USED = "used"
_OWES = "owes:"


@functools.cache
def exemptions(format):
    """Pairs of an operator and an attribute or edge."""
    if not (Path(__file__).parents[1] / format / "exemptions.py").exists():
        return set()
    tables = importlib.import_module(f"tests.{format}.exemptions").EXEMPT.values()
    listed = [(ops.split(), items.split()) for table in tables for ops, items in table.items()]
    return {(op, item) for ops, items in listed for op in ops for item in items}


class Observation:
    """The rules that one conversion applied, and what they were given."""

    def __init__(self):
        self.format = self.model = None
        self._entries = set()
        self._readers = defaultdict(set)  # the operators that each input of the model reaches

    @contextmanager
    def watching(self):
        apply_rule, translate_call = translate._Frame._apply_rule, translate._translate_call

        def applying(frame, node, operands):
            self._note(
                frame._rules, node, operands, [*operands, *map(frame._look_up, node.keywords.values())]
            )
            return apply_rule(frame, node, operands)

        def translating(source, rules, *state):
            self.model, variables = translate_call(source, rules, *state)
            self.format = rules.format
            return self.model, variables

        with (
            mock.patch.object(translate._Frame, "_apply_rule", applying),
            mock.patch.object(translate, "_translate_call", translating),
        ):
            yield self

    def _note(self, rules, node, positional, operands):
        items = [_USED, *_away_from_default(rules.rules[node.op], node, positional)]
        for x in _tensors([operands, list(node.attrs.values())]):
            if isinstance(x.type, TensorType) and not x.is_constant:
                items += [
                    _OWES + kind for kind in edges.kinds_for(x.dtype) if x.dims != () or kind != "empty"
                ]
                for source in _inputs_behind(x):
                    self._readers[source].add((rules.format, node.op))
        self._entries.update((rules.format, node.op, item) for item in items)

    def _operators_behind(self, output):
        return {node.origin.op for node in Graph([], [output]).walk() if node.origin}

    def comparable(self, kind):
        """For each output, whether no operator that it comes through is exempt from this edge."""
        kinds = {*edges.KINDS[:4], kind} if kind == edges.MIXED else {kind}
        exempt = {op for op, item in exemptions(self.format) if item in kinds}
        return [exempt.isdisjoint(self._operators_behind(y)) for y in self.model.graph.outputs]

    def credit(self, variant, positions):
        """Enter a variant that matched or was refused. `positions` are its changed inputs' in the model."""
        graph = self.model.graph
        reached = {reader for k in positions for reader in self._readers[graph.inputs[k]]}
        if variant.outputs is None and len(reached) > 1:
            return
        seen, unseen, readers = set(), set(), {op for _, op in reached}
        answers = zip_longest(
            graph.outputs, self.comparable(variant.kind), variant.outputs or (), fillvalue=...
        )
        for output, is_compared, answer in answers:
            behind = self._operators_behind(output)
            is_evidence = len(behind & readers) == 1 if answer is None else is_compared
            (seen if is_evidence else unseen).update(behind)
        self._entries.update((format, op, variant.kind) for format, op in reached if op not in unseen - seen)

    def enter(self):
        FOLDER.mkdir(parents=True, exist_ok=True)
        with (FOLDER / str(os.getpid())).open("a") as record:
            record.writelines("\t".join(entry) + "\n" for entry in self._entries)


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    return [x for item in value for x in _tensors(item)] if isinstance(value, list | tuple) else []


def _inputs_behind(x):
    if x.node is None:
        return [] if x.is_constant else [x]
    if x.node.op not in _MOVERS:
        return []
    moved = x.node.inputs if x.node.op == "Concat" else x.node.inputs[:1]
    return [source for operand in moved for source in _inputs_behind(operand)]


def _defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in _VARIADIC and p.default is not p.empty}


def _away_from_default(rule, node, positional):
    parameters = inspect.signature(rule.function).parameters.values()
    slots = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    given = {**node.facts, **node.attrs, **{name: ... for name, x in node.keywords.items() if x is not None}}
    given |= {name: x for name, x in zip(slots, positional, strict=False) if x is not None}
    return [name for name, default in _defaults(rule.function).items() if _differs(given.get(name), default)]


def _differs(value, default):
    if any(x.known is None for x in _tensors(value)):
        return True
    value = value.known if isinstance(value, Tensor) else value
    if value is None or default is None:
        return value is not default
    try:
        # Files hold float attributes as float32.
        return not np.array_equal(np.float32(value).ravel(), np.float32(default).ravel())
    except (TypeError, ValueError):
        return value != default


def owed(format):
    """For the operators of each rule, what no test has compared and no exemption covers."""
    paid = defaultdict(set)
    for record in FOLDER.glob("*"):
        for entry_format, op, item in (line.split("\t") for line in record.read_text().splitlines()):
            paid[entry_format, op].add(item)
    for op, item in exemptions(format):
        paid[format, op].add(item)
    sharing = defaultdict(list)
    for op, rule in sorted(formats.named(format).rules.rules.items()):
        sharing[rule.function].append(op)
    debts = {op: [_USED] for ops in sharing.values() for op in ops if _USED not in paid[format, op]}
    for function, ops in sharing.items():
        items = set().union(*(paid[format, op] for op in ops))
        due = [*_defaults(function), *(kind for kind in edges.KINDS if _OWES + kind in items)]
        if missing := [item for item in due if item not in items]:
            debts.setdefault(" ".join(ops), []).extend(missing)
    return debts


if __name__ == "__main__":
    for operators, missing in owed(sys.argv[1]).items():
        print(f"{operators}: {' '.join(missing)}")
