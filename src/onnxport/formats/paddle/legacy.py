"""Reads a ProgramDesc: the `__model__` of Paddle 1.x and the `.pdmodel` of 2.x."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from onnxport.base.diagnostics import notify
from onnxport.base.errors import InvalidModelError, UnsupportedError, UsageError
from onnxport.formats.paddle import blocks
from onnxport.formats.paddle.datatypes import DTYPES
from onnxport.formats.paddle.parameters import load_parameters
from onnxport.formats.paddle.release import Release, chosen_release
from onnxport.formats.paddle.rules.complex import Rule, around_complex
from onnxport.formats.paddle.schema import Program
from onnxport.formats.paddle.spellings import BINDINGS, PIR, SYNONYMS, Binding
from onnxport.formats.protobuf import parse
from onnxport.graph.types import TensorType, tensor_type
from onnxport.tensor import Tensor
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import Reference, SourceGraph, SourceModel, SourceNode

_TENSOR, _TENSOR_ARRAY = 7, 13
# Attributes that hold tracebacks, or the ranges that calibration saw.
_NOTES = re.compile(r"op_\w+|@\w+@|[A-Z]\w*\d_threshold|fuse_brelu_threshold")
_BRANCH = "conditional_block"

_SCRATCH = frozenset(
    "Mask Mean MeanOut ReserveSpace SavedMean SavedVariance Variance VarianceOut XShape".split()
)


class _Op:
    """An operator with its slots and attributes decoded. Empty slots are left out."""

    def __init__(self, message: Any):
        self.type: str = message.type
        self.inputs: dict[str, list[str]] = {s.name: list(s.arguments) for s in message.inputs if s.arguments}
        self.outputs: dict[str, list[str]] = {
            s.name: list(s.arguments) for s in message.outputs if s.arguments
        }
        self.attrs: dict[str, Any] = {}
        self.variable_attrs: dict[str, Reference] = {}
        for attr in message.attrs:
            name = SYNONYMS.get(attr.name, attr.name)
            if attr.variable or attr.variables:
                self.variable_attrs[name] = attr.variable or tuple(attr.variables)
            elif not _NOTES.fullmatch(name) and ((value := _attribute(attr)) or not name.startswith("fuse")):
                self.attrs[name] = value

    @property
    def name(self) -> str:
        return next((names[0] for names in self.outputs.values()), self.type)

    @property
    def reads(self) -> list[str]:
        # The slots of a block's operator list what the block mentions, which its own operators tell better.
        slots = ("Cond", "Condition") if "sub_block" in self.attrs else self.inputs
        names = [name for slot in slots for name in self.inputs.get(slot, ())]
        for reference in self.variable_attrs.values():
            names += [reference] if isinstance(reference, str) else reference or ()
        return names

    def input(self, slot: str) -> str:
        if slot not in self.inputs:
            raise InvalidModelError(f"{self.type} {self.name!r} has no input {slot}")
        return self.inputs[slot][0]


def _attribute(attr: Any) -> Any:
    field, value = attr.ListFields()[-1]
    match field.name:
        case "name":
            return []
        case "text":
            return value.decode(errors="replace")
        case "scalar":
            return _scalar(value)
        case "scalars":
            return list(map(_scalar, value))
    return value if isinstance(value, int | float) else list(value)


def _scalar(message: Any) -> Any:
    return next((value for _, value in message.ListFields()), None)


def read_legacy(content: bytes, path: Path, options: ReadOptions) -> SourceModel:
    program = parse(Program, content, path.name)
    if not all(isinstance(name, str) for name in _names(program)):
        raise InvalidModelError(f"{path.name} is damaged: it has a name that is not text")
    release = chosen_release(options.paddle_version) if options.paddle_version else _release(program)
    reader = _Reader(program, release)
    inputs, outputs = reader.interface()
    if not outputs and not options.outputs:
        raise UsageError(
            f"{path.name} is a training program, with no outputs; export an inference model with "
            "paddle.static.save_inference_model or paddle.jit.save"
        )
    parameters, files = load_parameters(reader.parameters(), path, options.weights, _parameters_of)
    nodes = reader.nodes(0, {*inputs, *parameters})
    graph = SourceGraph(inputs, outputs, nodes, parameters, reader.types)

    def around(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
        if release.oldest < (2, 6):
            rule = partial(reader.without_scalars, node, apply=rule)
        return around_complex(node, operands, rule)

    return replace(blocks.model_of("Paddle", graph, reader.types, around), files=[path, *files])


def _parameters_of(path: Path) -> dict[str, TensorType]:
    program = parse(Program, path.read_bytes(), path.name)
    return _Reader(program, _release(program)).parameters()


def _names(program: Any) -> Iterator[str | bytes]:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for block in program.blocks:
        yield from (variable.name for variable in block.vars)
        for op in block.ops:
            yield op.type
            yield from (attr.name for attr in op.attrs)
            for slot in (*op.inputs, *op.outputs):
                yield from (slot.name, *slot.arguments)


def _release(program: Any) -> Release:
    if number := program.version.number:
        version = (number // 1_000_000, number // 1000 % 1000, number % 1000)
        return Release(version, version)
    # Builds between releases write no version, but only those of 2.x list their operators' versions.
    return Release((2, 0, 0), (2, 6, 2)) if program.HasField("op_versions") else Release((0,), (1, 8, 5))


class _Reader:
    def __init__(self, program: Any, release: Release):
        self._blocks = program.blocks
        self._ops = [list(map(_Op, block.ops)) for block in program.blocks]
        self._release = release
        self._entered: set[int] = set()
        self._depth = 0
        self._shaped_like: dict[str, list[str]] = {}  # the operand that each XShape stands for
        # Where blocks repeat a name, the outermost declaration stands.
        self.variables = {v.name: v for block in reversed(program.blocks) for v in block.vars}
        self.types: dict[str, TensorType] = {
            name: tensor_type(DTYPES[desc.dtype], desc.dims)
            for name, v in self.variables.items()
            if v.type.kind == _TENSOR and (desc := v.type.tensor.desc).dtype in DTYPES
        }
        self._readers: dict[str, set[int]] = {}
        for index, ops in enumerate(self._ops):
            for name in (name for op in ops for name in op.reads):
                self._readers.setdefault(name, set()).add(index)

    def parameters(self) -> dict[str, TensorType]:
        fed = {op.name for op in self._ops[0] if op.type == "feed"}
        return {
            name: self.types[name]
            for name, variable in self.variables.items()
            if variable.persistable and name in self.types and name not in fed
        }

    def interface(self) -> tuple[list[str], list[str]]:
        ends = [op for op in self._ops[0] if op.type in ("feed", "fetch")]
        ends.sort(key=lambda op: op.attrs.get("col", 0))
        inputs = [op.name for op in ends if op.type == "feed"]
        for name in inputs:
            if name not in self.types:
                raise UnsupportedError(f"the input {name!r} is not a tensor of numbers")
            if self.variables[name].type.tensor.lod_level:
                notify(f"the input {name!r} is a batch of sequences; the ONNX model takes one at a time")
        return inputs, [op.input("X") for op in ends if op.type == "fetch"]

    def without_scalars(
        self, node: SourceNode, operands: list[Any], apply: Callable[[list[Any]], list[Any]]
    ) -> list[Any]:
        """Older releases give [1] for what is now a scalar, and declare it so."""

        def as_declared(reference: Reference, value: Any) -> Any:
            if isinstance(reference, tuple) and value is not None:
                return list(map(as_declared, reference, value))
            declared = self.types.get(str(reference))
            is_declared_vector = (
                declared is not None and declared.dims is not None and len(declared.dims) == 1
            )
            return value.unsqueeze(0) if _is_scalar(value) and is_declared_vector else value

        # Paddle 1 did give one scalar, the position in a vector, which other operators then pass on.
        is_position = node.op in ("arg_max", "arg_min") and self._release.newest < (2,)
        if is_position or (operands and _is_scalar(operands[0])):
            return apply(operands)
        return list(map(as_declared, node.outputs, apply(operands)))

    def nodes(self, index: int, outer: set[str]) -> list[SourceNode]:
        """The nodes of a block, given the names that have a value when it starts."""
        if index in self._entered or not 0 <= index < len(self._ops) or self._depth > blocks.MAX_DEPTH:
            raise InvalidModelError(f"block {index} is missing, used twice or nested too deeply")
        self._entered.add(index)
        self._depth += 1
        nodes = [
            self._placeholder(v.name)
            for v in self._blocks[index].vars
            if v.type.kind == _TENSOR_ARRAY and v.name not in outer
        ]
        defined, ops, position = outer | set(blocks.assigned_in(nodes)), self._ops[index], 0
        while position < len(ops):
            op, position = ops[position], position + 1
            if op.type == _BRANCH:
                otherwise = _opposite_branch(op, ops[position : position + 2])
                made = [self._node(ops[position])] if otherwise else []
                position += 2 if otherwise else 0
                made.extend(self._branch(op, otherwise, ops[position:], defined))
            elif op.type == "while":
                made = self._loop(op, defined)
            else:
                made = [] if op.type in ("feed", "fetch") else [self._node(op)]
            nodes += made
            defined.update(blocks.assigned_in(made))
        self._depth -= 1
        return nodes

    def _node(self, op: _Op) -> SourceNode:
        binding = BINDINGS.get(op.type) or _in_file_order(op)
        if op.type == "write_to_array":
            op.inputs["Array"] = op.outputs.get("Out", [])
        if op.type == "fake_channel_wise_quantize_abs_max" and op.attrs.get("is_test"):
            op.inputs["stored_scale"] = op.outputs.get("OutScale", [])  # it reads what training left there
            binding = binding._replace(results=["Out"])
        self._settle_scratch(op, binding)
        slots, attrs, keywords = dict(op.inputs), dict(op.attrs), dict(op.variable_attrs)
        operands = [_take(slots, slot) for slot in binding.operands]
        for parameter, sources in binding.keywords.items():
            for source in reversed(sources):
                if (reference := _take(slots, source) or keywords.pop(source, None)) is not None:
                    keywords[parameter] = reference
                elif (value := attrs.pop(source, None)) is not None and (
                    value != [] or parameter not in attrs
                ):
                    attrs[parameter] = value
        # A slot that nothing binds reaches the rule by name, and so is reported if it is not heeded.
        keywords |= {slot: tuple(names) for slot, names in slots.items()}
        results = [_take(dict(op.outputs), slot) for slot in binding.results]
        name = next((result for result in results if isinstance(result, str)), op.name)
        facts = {"release": self._release, "slots": op.inputs.keys(), "declared": self.types.get(name)}
        return SourceNode(op.type, name, operands, results, attrs, keywords, facts)

    def _settle_scratch(self, op: _Op, binding: Binding) -> None:
        """A gradient reads results that no forward rule gives: its operand's shape, and its statistics."""
        for name in op.outputs.get("XShape", ()):
            self._shaped_like[name] = op.inputs.get("X", [])
        if op.type.endswith("_grad"):
            unread = _SCRATCH.difference(binding.operands)
            op.inputs = {slot: names for slot, names in op.inputs.items() if slot not in unread}
            if "XShape" in op.inputs:
                op.inputs["XShape"] = self._shaped_like.get(op.input("XShape"), [])

    def _body(self, op: _Op | None, defined: set[str]) -> tuple[list[SourceNode], list[str]]:
        """A sub-block's nodes, and the variables of other blocks that it assigns."""
        if op is None:
            return [], []
        index = op.attrs.get("sub_block", -1)
        nodes = self.nodes(index, defined)
        own = {variable.name for variable in self._blocks[index].vars} - defined
        return nodes, [name for name in blocks.assigned_in(nodes) if name not in own]

    def _branch(
        self, op: _Op, opposite: _Op | None, later: Sequence[_Op], defined: set[str]
    ) -> list[SourceNode]:
        if not op.attrs.get("is_scalar_condition"):
            kind, results = f"{op.type} on whether tensors are empty", op.outputs.get("Out", [])
            return [SourceNode(kind, op.name, [], [tuple(results)])]
        (then, in_then), (otherwise, in_otherwise) = self._body(op, defined), self._body(opposite, defined)
        results = [name for name in dict.fromkeys(in_then + in_otherwise) if name in self._readers]
        # `select_input` picks whichever of two variables was assigned, so one result serves for both.
        only_then = set(in_then).difference(in_otherwise, defined)
        only_otherwise = set(in_otherwise).difference(in_then, defined)
        twins: dict[str, str] = {}
        for pair in (other.inputs.get("X", []) for other in later if other.type == "select_input"):
            if len(pair) == 2 and pair[0] in only_otherwise and pair[1] in only_then:
                twins.setdefault(pair[1], pair[0])
        results = [name for name in results if name not in twins.values()]

        def graph(nodes: list[SourceNode], assigned: list[str]) -> SourceGraph:
            known = defined | set(assigned)
            outputs = [name if name in known else twins.get(name, name) for name in results]
            unset = [self._placeholder(name) for name in outputs if name not in known]
            return SourceGraph([], outputs, unset + nodes, types=self.types)

        branches = graph(then, in_then), graph(otherwise, in_otherwise)
        copies = [SourceNode("assign", twin, [name], [twin]) for name, twin in twins.items()]
        return [blocks.branch_node(op.type, op.name, op.input("Cond"), *branches, results), *copies]

    def _loop(self, op: _Op, defined: set[str]) -> list[SourceNode]:
        condition = op.input("Condition")
        nodes, assigned = self._body(op, defined)
        fed_back = SourceGraph([], [condition, *assigned], nodes).captures
        inside = {op.attrs["sub_block"]}
        carried = [name for name in assigned if name in fed_back or self._readers.get(name, inside) != inside]
        body = SourceGraph(carried, [condition, *carried], nodes, types=self.types)
        unset = [self._placeholder(name) for name in carried if name not in defined]
        return [*unset, blocks.loop_node(op.type, op.name, condition, body, carried, carried)]

    def _placeholder(self, name: str) -> SourceNode:
        """A value for a variable that nothing has assigned yet."""
        if name not in self.variables:
            raise InvalidModelError(f"the variable {name!r} is used, but not declared")
        type = self.variables[name].type
        if type.kind == _TENSOR_ARRAY:
            return SourceNode(PIR + "create_array", name, [], [name], {"dtype": type.array.desc.dtype})
        attrs = {"shape": [max(size, 0) for size in type.tensor.desc.dims], "dtype": type.tensor.desc.dtype}
        return SourceNode("fill_constant", name, [], [name], attrs)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dims == ()


def _opposite_branch(branch: _Op, following: Sequence[_Op]) -> _Op | None:
    """An if-else is a block, the negation of its condition, and a block on that."""
    if len(following) == 2 and following[0].type == "logical_not" and following[1].type == _BRANCH:
        negation, other = following
        condition = branch.input("Cond")
        is_opposite = negation.input("X") == condition and other.input("Cond") == negation.name
        return other if is_opposite and condition not in branch.outputs.get("Out", ()) else None
    return None


def _in_file_order(op: _Op) -> Binding:
    """For an operator that has no built-in rule."""

    def starred(slots: dict[str, list[str]]) -> list[str]:
        return [slot if len(names) == 1 else f"{slot}*" for slot, names in slots.items()]

    return Binding(starred(op.inputs), {}, starred(op.outputs))


def _take(slots: dict[str, list[str]], slot: str) -> Reference:
    names = slots.pop(slot.removesuffix("*"), None)
    if not names:
        return None
    return tuple(names) if slot.endswith("*") else names[0]
