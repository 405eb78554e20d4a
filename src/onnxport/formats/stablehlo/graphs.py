"""Turns a module into a source graph: calls are inlined, tuples taken apart and constants set aside."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from onnxport.base.errors import ConversionError, InvalidModelError, UnsupportedError
from onnxport.base.limits import DEEPEST_NESTING, MOST_NODES
from onnxport.formats.stablehlo import loops
from onnxport.formats.stablehlo.attributes import plain
from onnxport.formats.stablehlo.module import (
    CALL,
    CAST,
    WRAPPED,
    Block,
    Module,
    Opaque,
    Operation,
    Shaped,
    Type,
    Value,
)
from onnxport.formats.stablehlo.rules import RULES
from onnxport.formats.stablehlo.rules.table import ELEMENTWISE, PASSING, TOKENS, WITH_SCALAR_REGIONS
from onnxport.graph.types import TensorType, tensor_type
from onnxport.graph.weights import SMALL, Weight, load
from onnxport.ops.complex import Complex
from onnxport.translation.source import SourceGraph, SourceNode

# The names of the tensors that a value is made of: one, several for a tuple, or none for a token.
Names: TypeAlias = Sequence[str]
_Bindings: TypeAlias = dict[Value, Names]

_COMPOSITE, _CUSTOM_CALL = "stablehlo.composite", "stablehlo.custom_call"
_WITH_EFFECTS = frozenset(f"stablehlo.{name}" for name in ("infeed", "outfeed", "recv", "send"))
_CHANGING_NO_SCALAR = frozenset(f"stablehlo.{name}" for name in ("broadcast_in_dim", "reshape", "transpose"))
_ON_SIZES = frozenset(
    f"stablehlo.{name}" for name in ("concatenate", "convert", "get_dimension_size", "reshape")
)
# How a custom call is made, which says nothing of what it computes.
_CALLING = frozenset(
    """
    api_version call_target_name called_computations has_side_effect indices_of_shape_operands operand_layouts
    output_operand_aliases result_layouts result_tilings
    """.split()
)
_MOST_IN_A_TUPLE = 1 << 16
_LONGEST_LABEL = 200
_NOISE_IN_LABELS = re.compile(r"^(?:jit\([^/]*\)/)+|jit\(([^/]*)\)|\[.*", re.DOTALL)


def leaves(type: Type) -> list[Shaped]:
    """The tensors that a value of this type is made of."""
    if isinstance(type, Shaped):
        return [type]
    found, pending = list[Shaped](), list[Type]([type])
    for _ in range(_MOST_IN_A_TUPLE):
        if not pending:
            return found
        if isinstance(part := pending.pop(), Opaque):
            raise UnsupportedError(f"ONNX has nothing for {part.description}")
        if isinstance(part, Shaped):
            found.append(part)
        else:
            pending += part[:_MOST_IN_A_TUPLE][::-1]
    raise UnsupportedError(f"a tuple has over {_MOST_IN_A_TUPLE:,} parts")


class _Place(NamedTuple):
    """Where an operation is, or the call that a block is inlined for."""

    name: str
    path: str | None  # the numbers of the operations that lead to it. None inside a region.

    def inside(self, *, is_call: bool) -> _Place:
        """Of the function that it calls, or of one of its regions."""
        if not is_call:
            return _Place(self.name[: self.name.rfind("/") + 1], None)
        return _Place(f"{self.name[-_LONGEST_LABEL:]}/", self.path and f"{self.path}/")


class _Step(NamedTuple):
    """An operation as a rule will see it. A custom call or a composite is what it stands for."""

    op: str
    operands: Sequence[Names]
    attrs: Mapping[str, Any]
    regions: Sequence[Block] = ()
    has_effect: bool = False


class Inliner:
    """Every tensor gets a name of its own, from its location where it has one."""

    def __init__(self, module: Module):
        _refuse_oversized(module)
        self._module = module
        self._counts = Counter[str]()
        self._nodes: list[SourceNode] = []  # of the graph being made
        self._sizes: dict[Hashable, Sequence[Names]] = {}  # that it has worked out
        self._stored: dict[Operation, str] = {}
        self._shaped: dict[str, Shaped] = {}
        self._constants: dict[str, Any] = {}
        self._makers: dict[str, SourceNode] = {}
        self.places: dict[str, str] = {}  # in the module, as runner.py describes them
        self._resolvers: dict[str, Callable[[Operation, list[Names], _Place], Sequence[Names] | None]] = {
            CALL: self._call,
            _COMPOSITE: self._composite,
            "chlo.constant": self._constant,
            "stablehlo.constant": self._constant,
            "stablehlo.get_tuple_element": _tuple_element,
            "stablehlo.tuple": lambda _, operands, __: [_joined(operands)],
        }

    def tensor(self, stem: str, type: Shaped) -> str:
        name = stem
        while name in self._shaped:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._shaped[name] = type
        return name

    def constant(self, stem: str, type: Shaped, value: Any) -> str:
        name = self.tensor(stem, type)
        self._constants[name] = Complex.of(load(value)) if type.dtype.kind == "c" else value
        return name

    def graph(self, inputs: Names, arguments: Sequence[Names]) -> tuple[SourceGraph, list[Names]]:
        """The entry function on these arguments, and its results."""
        results = self._inline(self._module.entry.body, arguments, {}, _Place("", ""))
        types = {name: _declared(type) for name, type in self._shaped.items()}
        return SourceGraph(inputs, _joined(results), self._nodes, self._constants, types), results

    def _inline(
        self, block: Block, arguments: Sequence[Names], bound: _Bindings, outer: _Place
    ) -> list[Names]:
        if [len(leaves(x.type)) for x in block.arguments] != list(map(len, arguments)):
            raise InvalidModelError("a function or a region is not given the values that it takes")
        bound.update(zip(block.arguments, arguments, strict=True))
        returned, number = block.results, 0
        for operation in block.operations[:-1]:
            label = (
                _NOISE_IN_LABELS.sub(r"\1", operation.label[:_LONGEST_LABEL])
                or operation.name.rpartition(".")[2]
            )
            place = _Place(outer.name + label, None if outer.path is None else f"{outer.path}{number}")
            number += operation.name != CAST  # which JAX takes out as it reads the bytecode
            results = self._located_results(operation, bound, place)
            bound.update(zip(operation.results, results, strict=True))
            if place.path and operation.name != CAST:
                tensors = ((k, names[0]) for k, names in enumerate(results) if len(names) == 1)
                self.places.update({x: f"{place.path}:{k}" for k, x in tensors if x not in self.places})
        return _looked_up(returned, bound)

    def _located_results(self, operation: Operation, bound: _Bindings, place: _Place) -> Sequence[Names]:
        try:
            results = self._results(operation, _looked_up(operation.operands, bound), bound, place)
            if len(results) != len(operation.results):
                raise InvalidModelError(f"it has {len(results)} results, not {len(operation.results)}")
        except ConversionError as error:
            if not operation.regions and operation.name != CALL:
                error.locate(f"{operation.name} {place.name!r}")
            raise
        return results

    def _results(
        self, operation: Operation, operands: list[Names], bound: _Bindings, place: _Place
    ) -> Sequence[Names]:
        resolve = self._resolvers.get(operation.name)
        if resolve and (resolved := resolve(operation, operands, place)) is not None:
            return resolved
        step = self._step(operation, operands)
        if step.op in PASSING or _changes_no_scalar(operation):
            return step.operands
        if step.op in TOKENS:
            return [[] for _ in operation.results]
        if branch := self._certain_branch(step):
            return self._inline(branch, [], bound, place.inside(is_call=False))
        if (key := _size_arithmetic(operation, _joined(operands), step.attrs)) in self._sizes:
            return self._sizes[key]
        results = [[self.tensor(place.name, leaf) for leaf in leaves(x.type)] for x in operation.results]
        self._add(step, _joined(results), bound, place)
        if key:
            self._sizes[key] = results
        return results

    def _step(self, operation: Operation, operands: list[Names]) -> _Step:
        attrs = plain(operation.attrs)
        if operation.name == _COMPOSITE:
            return _Step(attrs["name"], operands, plain(_dictionary(attrs.get("composite_attributes"))))
        if operation.name != _CUSTOM_CALL:
            return _Step(operation.name, operands, attrs, operation.regions, operation.name in _WITH_EFFECTS)
        target, config = _as_operator(operation.attrs)
        result_shapes = attrs.get("indices_of_shape_operands", ())
        own = [names for k, names in enumerate(operands) if k not in result_shapes]
        regions = [self._module.function(name).body for name in _callees(operation)]
        return _Step(target, own, config, regions, attrs.get("has_side_effect") is True)

    def _certain_branch(self, step: _Step) -> Block | None:
        """Of a case on the platform, whose other branches may hold what cannot be converted."""
        inputs = _joined(step.operands)
        index = self._known(inputs[0]) if step.op == "stablehlo.case" and step.regions and inputs else None
        return None if index is None else step.regions[min(index, len(step.regions) - 1)]

    def _add(self, step: _Step, outputs: Names, bound: _Bindings, place: _Place) -> None:
        graphs = [self._subgraph(region, bound, place.inside(is_call=False)) for region in step.regions]
        if step.op in WITH_SCALAR_REGIONS:
            graphs = list(map(self._for_whole_tensors, graphs))
        node = self._node(step.op, place.name, _joined(step.operands), outputs, step.attrs, graphs)
        node.has_effect = step.has_effect
        if step.op == "stablehlo.while":
            node.facts = {**node.facts, **loops.analysed(node, graphs, self._makers, self._constants)}
        self._nodes.append(node)

    def _node(
        self,
        op: str,
        name: str,
        inputs: Names,
        outputs: Names,
        attrs: Mapping[str, Any],
        graphs: Sequence[SourceGraph] = (),
    ) -> SourceNode:
        results = [self._shaped[x] for x in outputs]
        facts: dict[str, Any] = {"operand_types": [self._shaped[x] for x in inputs], "result_types": results}
        if results:
            facts["result"] = results[0]
        if graphs:
            facts["regions"] = tuple(graphs)
        node = SourceNode(op, outputs[0] if outputs else name, inputs, outputs, attrs, facts=facts)
        self._makers.update(dict.fromkeys(outputs, node))
        return node

    def _subgraph(self, block: Block, bound: _Bindings, place: _Place) -> SourceGraph:
        arguments = [
            [self.tensor(f"{place.name}argument", x) for x in leaves(value.type)] for value in block.arguments
        ]
        outer, self._nodes, self._sizes = (self._nodes, self._sizes), [], {}
        results = self._inline(block, arguments, bound, place)
        nodes, (self._nodes, self._sizes) = self._nodes, outer
        return SourceGraph(_joined(arguments), _joined(results), nodes)

    def _for_whole_tensors(self, graph: SourceGraph) -> SourceGraph:
        """Rules run a region of scalars on whole tensors. One that cannot take them is wrapped in a loop."""
        are_scalars = all(not x.dims for node in graph.nodes for x in node.facts["result_types"])
        if are_scalars and all(node.op in ELEMENTWISE for node in graph.nodes):
            return graph
        inputs, outputs = (
            [self.tensor(x, self._shaped[x]) for x in side] for side in (graph.inputs, graph.outputs)
        )
        node = self._node("stablehlo.map", "map", inputs, outputs, {}, [graph])
        node.facts = {**node.facts, "one_by_one": True}
        return SourceGraph(inputs, outputs, [node])

    def _known(self, name: str, depth: int = 4) -> int | None:
        """A small constant index, past the conversions and the clamp that JAX puts it through."""
        if (node := self._makers.get(name)) is None:
            number = loops.whole_number(self._constants.get(name))
            return number if number is not None and 0 <= number < 128 else None
        if not depth or self._shaped[name].dtype.kind != "i":
            return None
        match node.op, [self._known(operand, depth - 1) for operand in loops.operands_of(node)[:4]]:
            case "stablehlo.convert", [int(number)]:
                return number
            case "stablehlo.clamp", [int(low), int(number), int(high)]:
                return min(max(number, low), high)
        return None

    def _call(self, call: Operation, operands: list[Names], place: _Place) -> Sequence[Names]:
        function, inside = self._module.function(_callees(call)[0]), place.inside(is_call=True)
        if function.name == WRAPPED:
            inside = inside._replace(name="")
        return self._inline(function.body, operands, {}, inside)

    def _composite(
        self, composite: Operation, operands: list[Names], place: _Place
    ) -> Sequence[Names] | None:
        """CHLO's have rules. For complex numbers, and for all others, the decomposition serves."""
        op = plain(composite.attrs).get("name", "")
        are_real = all(self._shaped[x].dtype.kind != "c" for x in _joined(operands))
        if op.startswith("chlo.") and op in RULES.rules and are_real:
            return None
        return self._call(composite, operands, place._replace(path=None))

    def _constant(self, constant: Operation, _: list[Names], place: _Place) -> Sequence[Names]:
        types = [leaf for x in constant.results for leaf in leaves(x.type)]
        if isinstance(value := constant.attrs.get("value"), Opaque):
            raise UnsupportedError(f"it is {value.description}")
        declared = [(type.dtype, type.dims) for type in types]
        if not isinstance(value, np.ndarray | Weight) or declared != [(value.dtype, value.shape)]:
            raise InvalidModelError("its value is not of its type")
        if isinstance(value, np.ndarray) and value.size > SMALL and not any(value.strides):
            scalar = self.constant("constant", Shaped(value.dtype), value[(0,) * value.ndim + (...,)])
            spread = [self.tensor("constant", types[0])]
            self._nodes.append(self._node("stablehlo.broadcast_in_dim", place.name, [scalar], spread, {}))
            return [spread]
        if constant not in self._stored:
            self._stored[constant] = self.constant("constant", types[0], value)
        return [[self._stored[constant]]]


def _declared(type: Shaped) -> TensorType:
    return tensor_type(type.dtype, type.dims)


def _joined(values: Sequence[Names]) -> list[str]:
    return list(itertools.chain.from_iterable(values))


def _looked_up(values: Sequence[Value], bound: _Bindings) -> list[Names]:
    if not all(value in bound for value in values):
        raise InvalidModelError("a value is used outside the function that makes it")
    return [bound[value] for value in values]


def _dictionary(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _size_arithmetic(operation: Operation, inputs: Names, attrs: Mapping[str, Any]) -> Hashable:
    """What tells it from other such steps. JAX puts each shape together anew, which is most of a module."""
    type = operation.results[0].type if operation.name in _ON_SIZES and len(operation.results) == 1 else None
    is_sizes = (
        isinstance(type, Shaped) and type.dtype.kind == "i" and len(type.dims) < 2 and not operation.regions
    )
    return (
        (operation.name, type, attrs.get("dimension"), *inputs)
        if is_sizes and attrs.keys() <= {"dimension"}
        else None
    )


def _changes_no_scalar(operation: Operation) -> bool:
    if operation.name not in _CHANGING_NO_SCALAR:
        return False
    types = [x.type for x in (*operation.operands, *operation.results)]
    return (
        len(types) == 2 and all(isinstance(x, Shaped) and not x.dims for x in types) and types[0] == types[1]
    )


def _tuple_element(operation: Operation, operands: list[Names], _: _Place) -> Sequence[Names]:
    index, type = plain(operation.attrs).get("index", -1), operation.operands[0].type if operands else None
    if not isinstance(type, tuple) or not 0 <= index < len(type):
        raise InvalidModelError(f"its operand has no element {index}")
    return [operands[0][len(leaves(type[:index])) : len(leaves(type[: index + 1]))]]


def _as_operator(attrs: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """A custom call goes by its target's name, and its configuration gives the attributes."""
    target, own = (
        attrs.get("call_target_name", ""),
        {name: x for name, x in attrs.items() if name not in _CALLING},
    )
    for name in ("backend_config", "mhlo.backend_config", "mhlo.attributes"):
        if not isinstance(config := own.get(name, ""), str) or not config:
            own.pop(name, None)
            own |= _dictionary(config)
    return target, plain(own) if target in RULES.rules else {
        name: x for name, x in own.items() if "." not in name
    }


def _callees(operation: Operation) -> Sequence[object]:
    if operation.name == _CUSTOM_CALL:
        called = operation.attrs.get("called_computations")
        return called if isinstance(called, list) else []
    key = {CALL: "callee", _COMPOSITE: "decomposition"}.get(operation.name)
    return [operation.attrs.get(key)] if key else []


def _refuse_oversized(module: Module) -> None:
    """Before any work is done, since a few functions that each call the next twice would never end."""

    def blocks_in(operation: Operation) -> Iterator[Block]:
        yield from operation.regions
        yield from (module.function(name).body for name in _callees(operation))

    @functools.cache
    def count(block: Block, depth: int) -> int:
        if depth > DEEPEST_NESTING:
            raise UnsupportedError(f"regions and calls are nested more than {DEEPEST_NESTING} deep")
        inner = (x for operation in block.operations for x in blocks_in(operation))
        return len(block.operations) + sum(count(x, depth + 1) for x in inner)

    if count(module.entry.body, 0) > MOST_NODES:
        raise UnsupportedError(f"the model has over {MOST_NODES:,} nodes once its calls are expanded")
