"""From a graph in JSON to a source graph."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.base.limits import DEEPEST_NESTING
from onnxport.formats.documents import require
from onnxport.formats.pytorch import forms
from onnxport.formats.pytorch.autocast import is_cast_first, is_half
from onnxport.formats.pytorch.memory import Memory
from onnxport.formats.pytorch.schema import LITERALS, Json, chosen, layout_of, type_of
from onnxport.formats.pytorch.sharing import ALWAYS, Sharing, may_share, memory_order, sharing
from onnxport.formats.pytorch.spellings import CHECKS, Spelling, spelling
from onnxport.graph.dtypes import BOOL, FLOAT64, INT64, DType
from onnxport.graph.types import TensorType
from onnxport.translation.source import Reference, SourceGraph, SourceNode, names_in

# Blocks that only change a mode, and the position of their graph among their arguments.
BLOCKS = {"higher_order.wrap_with_set_grad_enabled": 1, "higher_order.wrap_with_autocast": 4}
_NUMBERS = {"sym_int_values": INT64, "sym_float_values": FLOAT64, "sym_bool_values": BOOL}
_UNIONS = frozenset("as_sym_int as_sym_float as_sym_bool as_optional_tensor".split())
_LISTS = frozenset("as_sym_ints as_sym_floats as_sym_bools as_optional_tensors".split())
_TENSORS = frozenset("as_tensor as_tensors as_optional_tensors".split())
# Arguments that are operands even where they are plain numbers. Those of a higher operator have no name.
_OPERANDS = frozenset(["self", "other", "exponent", ""])
# Tensors that may follow the operands with others left out between.
_KEYWORDS = frozenset(["out", "atol", "rtol"])
# They say where a result is kept, or repeat what its metadata says.
_PLACEMENT = frozenset("dtype device layout pin_memory memory_format non_blocking copy".split())
# The argument that says whether a normalisation moves its running statistics.
_TRACKING = {
    "aten.batch_norm": "training",
    "aten._native_batch_norm_legit": "training",
    "aten.instance_norm": "use_input_stats",
}
# The first of each one's results that holds vectors of no defined sign. Values and vectors take turns.
_VECTORS = {"aten.svd": 0, "aten.linalg_svd": 0, "aten._linalg_svd": 0, "aten.linalg_eigh": 1}
_OF_MEMORY = frozenset("as_strided as_strided_copy as_strided_scatter sym_stride sym_storage_offset".split())
_STATISTICS = ("running_mean", "running_var")
_Entry = TypeVar("_Entry")


class Declared(dict[str, _Entry]):
    """What a program says of each of its names. That it uses another is the file's fault."""

    def __missing__(self, name: str) -> NoReturn:
        raise InvalidModelError(f"the program is damaged: it does not declare {name!r}")


class GraphReader:
    def __init__(self, depth: int = 0):
        if depth > DEEPEST_NESTING:
            raise UnsupportedError(f"branches and loops are nested more than {DEEPEST_NESTING} deep")
        self.memory = Memory()
        self.constants: dict[str, Any] = {}
        self.types: dict[str, TensorType] = Declared()
        self._metas: dict[str, Json] = Declared()
        self._depth = depth
        self._has_halves = False

    def traced_shapes(self, tensors: Iterable[str]) -> dict[str, Sequence[int]]:
        layouts = {name: layout_of(self._metas[name]) for name in tensors if name in self._metas}
        return {name: layout.sizes for name, layout in layouts.items() if layout is not None}

    def declare(self, graph: Json, scope: str = "") -> None:
        require(graph, forms.GRAPH, "a graph")
        for name, meta in graph["tensor_values"].items():
            self._metas[scope + name], self.types[scope + name] = meta, type_of(meta)
            self._has_halves = self._has_halves or is_half(self.types[scope + name].dtype)
        for table, dtype in _NUMBERS.items():
            self.types |= {scope + name: TensorType(dtype, ()) for name in graph.get(table, ())}

    def run(self, graph: Json, scope: str = "") -> None:
        """Enter its nodes. The names of a block that is inlined begin with its `scope`."""
        for node in graph["nodes"]:
            spelt = spelling(node["target"])
            if spelt.op in BLOCKS:
                self._inline(node, BLOCKS[spelt.op], scope)
            elif spelt.op not in CHECKS:
                self._add(node, spelt, scope)

    def name(self, argument: Json, scope: str = "") -> str:
        """Of one value. A literal becomes a constant."""
        reference = self._reference(argument, scope)
        if not isinstance(reference, str):
            raise InvalidModelError("the program is damaged: it has a list where one value belongs")
        return reference

    def result(self, argument: Json) -> str:
        """The name of a tensor that holds a result's present value."""
        name = self.name(argument)
        if isinstance(number := self.constants.get(name), int | float):
            self.constants[name] = np.array(number)
        return self.memory.read(name)

    def _reference(self, argument: Json, scope: str) -> str | tuple[str, ...]:
        kind, content = chosen(argument)
        if kind in ("as_tensor", "as_name"):
            return scope + str(content["name"] if kind == "as_tensor" else content)
        if kind == "as_tensors":
            return tuple(scope + tensor["name"] for tensor in content)
        if kind in _UNIONS:
            return self._reference(content, scope)
        if kind in _LISTS:
            return tuple(self.name(item, scope) for item in content)
        if kind not in LITERALS:
            raise UnsupportedError(f"the program has an argument of the kind {kind.removeprefix('as_')!r}")
        name = f"literal {len(self.constants)}"
        self.constants[name] = LITERALS[kind](content)
        return name

    def _present(self, reference: Reference) -> Reference:
        if isinstance(reference, tuple):
            return tuple(map(self.memory.read, reference))
        return reference and self.memory.read(reference)

    def _operand(self, reference: Reference, op: str, dtype: DType | None) -> Reference:
        """Its present value, as an operator whose result has this type takes it."""
        if not self._has_halves or dtype is None or reference is None:
            return self._present(reference)
        if isinstance(reference, tuple):
            return tuple(str(self._operand(name, op, dtype)) for name in reference)
        is_cast = reference in self.types and is_cast_first(op, self.types[reference].dtype, dtype)
        return self.memory.read_as(reference, dtype) if is_cast else self.memory.read(reference)

    def _results(self, node: Json, scope: str) -> list[str]:
        return names_in(self._reference(output, scope) for output in node["outputs"])

    def _inline(self, node: Json, position: int, scope: str) -> None:
        arguments = [item["arg"] for item in node["inputs"]]
        if len(arguments) <= position:
            raise InvalidModelError("the program is damaged: a block has no graph")
        block = _content(arguments[position], "as_graph")
        graph, inner = block["graph"], f"{scope}{block['name']}/"
        self.declare(graph, inner)
        if len(graph["inputs"]) != len(arguments) - position - 1:
            raise InvalidModelError("the program is damaged: a block does not take its operands")
        for parameter, argument in zip(graph["inputs"], arguments[position + 1 :], strict=True):
            self.memory.identify(self.name(parameter, inner), self.name(argument, scope))
        self.run(graph, inner)
        for name, result in zip(self._results(node, scope), graph["outputs"], strict=False):
            self.memory.identify(name, self.name(result, inner))

    def _subgraph(self, graph: Json) -> SourceGraph:
        reader = GraphReader(self._depth + 1)
        reader.declare(graph)
        reader.run(graph)
        inputs, outputs = list(map(reader.name, graph["inputs"])), list(map(reader.result, graph["outputs"]))
        if any(reader.memory.writes[name] for name in inputs):
            raise UnsupportedError("a branch or a loop's body writes to its operand")
        return SourceGraph(inputs, outputs, reader.memory.nodes, reader.constants, reader.types)

    def _add(self, node: Json, spelt: Spelling, scope: str) -> None:
        """The leading tensors are the operands. Every other argument reaches the rule by its name."""
        operands: list[Reference] = []
        named: dict[str, Reference] = {}
        attrs: dict[str, Any] = {}
        bodies, is_leading, is_python = [], True, not node["target"].startswith("torch.ops.")
        for item in node["inputs"]:
            key, (kind, content) = item["name"], chosen(item["arg"])
            if kind == "as_graph":
                bodies.append(self._subgraph(content["graph"]))
                continue
            is_operand = kind in _TENSORS or key in _OPERANDS or is_python
            is_leading = is_leading and is_operand and key not in _KEYWORDS
            if is_leading or spelt.op.startswith("higher_order."):
                operands.append(self._reference(item["arg"], scope))
                named[key] = operands[-1]
            elif kind in LITERALS:
                attrs[key] = LITERALS[kind](content)
            else:
                named[key] = self._reference(item["arg"], scope)
        results = self._results(node, scope)
        leading = list(named)[: len(operands)]
        target = operands[0] if spelt.is_in_place and operands else named.get("out")
        facts = self._facts(spelt, operands, results, tuple(bodies))
        taken = partial(self._operand, op=spelt.op, dtype=facts["dtype"])
        added = SourceNode(
            spelt.op,
            results[0] if results else spelt.op,
            list(map(taken, operands)),
            results,
            {key: value for key, value in attrs.items() if not (spelt.stem and key in _PLACEMENT)},
            {key: taken(x) for key, x in named.items() if key not in (*leading, "out")},
            facts,
            # An operator that gives nothing is there for what it writes.
            has_effect=not any(name in self.types for name in results),
        )
        self.memory.nodes.append(added)
        # `squeeze_` and its like change only how a tensor sees its memory.
        if isinstance(target, str) and spelt.stem not in (*ALWAYS, "as_strided") and results:
            self.memory.write(target, results[0])
            self.memory.identify(results[0], target)
        elif may_share(spelt.stem) and named:
            self._share(added, spelt.stem, attrs, names_in([next(iter(named.values()))]))
        elif attrs.get(_TRACKING.get(spelt.op, "")) and named.keys() >= set(_STATISTICS):
            self._track(added, [named[key] for key in _STATISTICS])
        elif spelt.op in _VECTORS:
            for name in results[_VECTORS[spelt.op] :: 2]:
                self.memory.pass_through(name, "vectors")

    def _facts(
        self, spelt: Spelling, operands: list[Reference], results: list[str], bodies: tuple[SourceGraph, ...]
    ) -> dict[str, Any]:
        types = [self.types.get(name) for name in results]
        facts: dict[str, Any] = {
            "result_types": types,
            "dtype": types[0].dtype if types and types[0] else None,
        }
        if bodies:
            facts["bodies"] = bodies
        if spelt.stem in _OF_MEMORY and operands:
            facts["memory"] = memory_order(self._metas[str(operands[0])])
        return facts

    def _share(self, node: SourceNode, stem: str, attrs: Json, parents: Sequence[str]) -> None:
        results = names_in(node.outputs)
        if not parents or len(parents) not in (1, len(results)):
            return
        for position, name in enumerate(results):
            parent = parents[position % len(parents)]
            kind = sharing(stem, attrs, self._metas[parent], self._metas[name])
            if kind is Sharing.SAME:
                self.memory.identify(name, parent)
            elif kind is not Sharing.COPY:
                self.memory.add_view(name, parent, node, position, is_certain=kind is Sharing.VIEW)

    def _track(self, norm: SourceNode, statistics: list[Reference]) -> None:
        """A normalisation that trains writes to its running statistics, though its name does not say so."""
        updated = [f"{norm.name}/{key}" for key in _STATISTICS]
        if not norm.inputs or "momentum" not in norm.attrs or len(names_in(statistics)) != len(updated):
            raise InvalidModelError(f"the program is damaged: {norm.name!r} lacks an argument")
        attrs = {"momentum": norm.attrs["momentum"], "by_instance": norm.op == "aten.instance_norm"}
        inputs = [norm.inputs[0], *map(self._present, statistics)]
        self.memory.nodes.append(SourceNode("running statistics", updated[0], inputs, updated, attrs))
        for name, value in zip(names_in(statistics), updated, strict=True):
            self.memory.write(name, value)


def _content(argument: Json, kind: str) -> Any:
    """Of an argument that can be of only one kind."""
    chosen(argument)
    return argument[kind]
