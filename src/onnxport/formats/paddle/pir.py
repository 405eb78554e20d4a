"""Reads the JSON in which Paddle 3 saves its intermediate representation, PIR."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError, UnsupportedError, UsageError
from onnxport.formats.documents import parse_json, require
from onnxport.formats.paddle import blocks
from onnxport.formats.paddle.datatypes import DTYPES
from onnxport.formats.paddle.parameters import load_parameters
from onnxport.formats.paddle.release import Release, chosen_release
from onnxport.formats.paddle.rules.complex import around_complex
from onnxport.formats.paddle.spellings import ONEDNN, PIR, RULES, SYNONYMS
from onnxport.graph.types import TensorType, tensor_type
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceGraph, SourceModel, SourceNode

_Item = TypeVar("_Item")

_DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op"}
# The releases that write each version of the format.
_RELEASES = {
    0: Release((3, 0, 0), (3, 3, 999)),  # a build between releases, of any age
    1: Release((3, 0, 0), (3, 0, 999)),
    2: Release((3, 1, 0), (3, 1, 999)),
    3: Release((3, 2, 0), (3, 2, 999)),
    4: Release((3, 3, 0), (3, 3, 999)),
}
_ENDS = (PIR + "data", PIR + "feed", PIR + "fetch")
# In the name of what an RNN takes as an operand, but reads only in training.
_DROPOUT_STATE = "dropout_state"
# Which operand an in-place operator overwrites with its first result, where it is not the first.
_OVERWRITTEN = {"assign_out_": 1, "batch_norm_": None, "sync_batch_norm_": None, "share_data_": None}
# How many of the operands just before a gradient's last are statistics that no forward rule gives.
_STATISTICS = {
    "batch_norm_grad": 3,
    "group_norm_grad": 2,
    "instance_norm_grad": 2,
    "layer_norm_grad": 2,
    "segment_pool_grad": 1,
    "send_u_recv_grad": 1,
}


_VALUE = {"%": int, "#": int, "TT": {"#": str}}
_OPERATION = {"#": str, "I": [{"%": int}], "A": [{"N": str}], "O": [_VALUE], "regions": list}
_PARAMETER = {"A": list, "OA": list, "O": _VALUE}
_REGION = {"blocks": [{"args": [_VALUE], "ops": [dict]}]}
_DOCUMENT = {"base_code": {"version": int}, "program": {"regions": list}}


def read_pir(content: bytes, path: Path, options: ReadOptions) -> SourceModel:
    version, region = _parsed(content, path)
    release = _RELEASES[min(max(version, 0), max(_RELEASES))]
    reader = _Reader(chosen_release(options.paddle_version) if options.paddle_version else release)
    nodes = reader.block(region, 0).nodes
    if version > max(_RELEASES) and not options.paddle_version:
        warn(
            f"{path.name} is from a Paddle newer than 3.3, whose operators can only be taken to be unchanged"
        )
    if not reader.fetches and not options.outputs:
        raise UsageError(f"{path.name} has no outputs; export an inference model with paddle.jit.save")
    parameters, files = load_parameters(reader.parameters, path, options.weights, _parameters_of)
    inputs = [name for _, name in sorted(reader.feeds, key=lambda feed: feed[0])]
    fetches = sorted(reader.fetches)
    graph = SourceGraph(inputs, [value for _, _, value in fetches], nodes, parameters, reader.types)
    model = blocks.model_of("Paddle PIR", graph, reader.types, around_complex)
    return replace(model, output_names=[name for _, name, _ in fetches], files=[path, *files])


def _parsed(content: bytes, path: Path) -> tuple[int, Any]:
    """The format's version, and the outermost region."""
    document = parse_json(content, path.name)
    require(document, _DOCUMENT, path.name)
    return document["base_code"]["version"], _one(document["program"]["regions"], "regions")


def _parameters_of(path: Path) -> dict[str, TensorType]:
    reader = _Reader(_RELEASES[0])
    reader.block(_parsed(path.read_bytes(), path)[1], 0)
    return reader.parameters


def _one(items: Sequence[_Item], what: str) -> _Item:
    return _counted(items, 1, what)[0]


def _counted(items: Sequence[_Item], least: int, what: str) -> Sequence[_Item]:
    if len(items) < least:
        raise InvalidModelError(f"the model is damaged: it has too few {what}")
    return items


class _Reader:
    def __init__(self, release: Release):
        self._facts = {"release": release}
        self._names: dict[int, str] = {}
        self._depths: dict[str, int] = {}  # of the block that defines each name
        self.types: dict[str, TensorType] = {}
        self.parameters: dict[str, TensorType] = {}
        self.feeds: list[tuple[int, str]] = []
        self.fetches: list[tuple[int, str, str]] = []

    def block(self, region: Any, depth: int) -> SourceGraph:
        if depth > blocks.MAX_DEPTH:
            raise InvalidModelError("its blocks are nested too deeply")
        require(region, _REGION, "a region")
        block, *_ = region["blocks"] or [{"args": [], "ops": []}]
        inputs = [self._define(arg["#"], f"argument.{-arg['#']}", arg, depth) for arg in block["args"]]
        nodes, outputs = [], list[str]()
        for operation in block["ops"]:
            require(operation, _PARAMETER if operation["#"] == "p" else _OPERATION, "an operator")
            if operation["#"] == "2.yield":
                outputs = list(map(self._name, operation["I"]))
            elif (node := self._node(operation, depth)) is not None:
                nodes.append(node)
        return SourceGraph(inputs, outputs, nodes, types=self.types)

    def _name(self, operand: Any) -> str:
        if (number := operand["%"]) not in self._names:
            raise InvalidModelError(f"the model is damaged: it reads a value {number!r} that nothing defines")
        return self._names[number]

    def _define(self, number: int, name: str, value: Any, depth: int) -> str:
        self._names[number] = name
        self._depths.setdefault(name, depth)
        if value["TT"]["#"] == "0.t_dtensor":
            require(value["TT"]["D"], list, "a type")
            element, dims, *_ = _counted(value["TT"]["D"], 2, "parts of a type")
            require(element, {"#": str}, "an element type")
            require(dims, [int], "a shape")
            if (dtype := DTYPES.get(element["#"][2:])) is not None:
                self.types.setdefault(name, tensor_type(dtype, dims))
        return name

    def _source(self, name: str, value: Any) -> TensorType:
        self._define(value["%"], name, value, 0)
        if name not in self.types:
            raise UnsupportedError(f"{name!r} is not a tensor of numbers")
        return self.types[name]

    def _node(self, operation: Any, depth: int) -> SourceNode | None:
        if operation["#"] == "p":
            name = str(_counted(operation["A"], 4, "attributes of a parameter")[3])
            declared = self._source(name, operation["O"])
            if next(
                iter(operation.get("OA", ())), True
            ):  # only the persistable ones are among the saved weights
                self.parameters[name] = declared
            elif _DROPOUT_STATE in name:
                return SourceNode(PIR + "full", name, [], [name], {"shape": [], "value": 0, "dtype": "uint8"})
            return None
        dialect, _, kind = operation["#"].partition(".")
        op = f"{_DIALECTS.get(dialect, dialect)}.{kind}"
        if op.startswith(ONEDNN) and op not in RULES.rules and PIR + kind in RULES.rules:
            op = PIR + kind  # only the kernel differs
        attrs = {SYNONYMS.get(a["N"], a["N"]): _attribute(a["AT"]) for a in operation.get("A", ())}
        operands = [self._name(value) if value["%"] else None for value in operation.get("I", ())]
        if {attrs.get("mkldnn_data_type"), attrs.get("onednn_data_type")} & {"int8", "bfloat16"}:
            warn(f"{op} was optimised to compute in fewer bits, but can only be converted as floats")
        if count := _STATISTICS.get(kind):
            operands[-1 - count : -1] = [None] * count
        if op in _ENDS:
            require(attrs, {"col": int}, op)
        if op in (PIR + "data", PIR + "feed"):
            self._source(str(attrs.get("name")), _one(operation["O"], "results"))
            self.feeds.append((attrs.get("col", 0), str(attrs.get("name"))))
            return None
        if op == PIR + "fetch":
            self.fetches.append(
                (attrs.get("col", 0), str(attrs.get("name")), str(_one(operands, "operands")))
            )
            return None
        regions = [self.block(region, depth + 1) for region in operation.get("regions", ())]
        overwritten = _OVERWRITTEN.get(kind, 0) if kind.endswith("_") or kind == "array_pop" else None
        _counted(operands, 0 if overwritten is None else overwritten + 1, "operands")
        results = []
        for index, value in enumerate(operation.get("O", ())):
            # The result of an in-place operator is its operand, which later readers see changed.
            shared = operands[overwritten] if index == 0 and overwritten is not None else None
            results.append(self._define(value["%"], shared or f"{kind}.{value['%']}", value, depth))
        name = f"{kind}.{operation['O'][0]['%']}" if results else kind
        if op in (PIR + "if", PIR + "while"):
            return self._control(op, name, list(map(str, operands)), results, regions, depth)
        if op == PIR + "rms_norm" and "begin_norm_axis" in attrs:
            op = (
                PIR + "fused_rms_norm_quant"
            )  # its name since 3.3, which gave the old one to a plainer operator
        if op not in RULES.rules and op.removesuffix("_") in RULES.rules:
            op = op.removesuffix("_")
        return SourceNode(op, name, operands, results, attrs, facts=self._facts)

    def _control(
        self,
        op: str,
        name: str,
        operands: list[str],
        results: list[str],
        regions: list[SourceGraph],
        depth: int,
    ) -> SourceNode:
        assigned = blocks.assigned_in(node for region in regions for node in region.nodes)
        outer = [variable for variable in assigned if self._depths[variable] <= depth]
        condition, *initial = _counted(operands, 1, "operands")
        for region in regions:
            region.outputs = [*region.outputs, *outer]
        if op == PIR + "if":
            then, otherwise, *_ = _counted(regions, 2, "branches")
            return blocks.branch_node(op, name, condition, then, otherwise, results + outer)
        body = _one(regions, "regions")
        body.inputs = [*body.inputs, *outer]
        return blocks.loop_node(op, name, condition, body, initial + outer, results + outer)


def _attribute(attribute: Any) -> Any:
    require(attribute, {"VD": str}, "an attribute")
    match attribute["#"], attribute.get("D"):
        case _ if "VD" in attribute:  # JSON has no infinity or NaN
            return {"INF": math.inf, "-INF": -math.inf}.get(attribute["VD"].upper(), math.nan)
        case "0.a_array", [*items]:
            return list(map(_attribute, items))
        case "0.a_c64" | "0.a_c128", [int() | float() as real, int() | float() as imag]:
            return complex(real, imag)
        case "1.a_scalar", [_, value]:
            return value
    return attribute.get("D")
