"""A model as the source of a script function that builds it again."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    STRING,
    UNKNOWN,
    DType,
    dtype_name,
    from_onnx,
    is_float,
)
from onnxport.graph.families import ALL_OUTPUTS
from onnxport.graph.inference import infer_types
from onnxport.graph.schemas import schema_of
from onnxport.graph.types import SequenceType, TensorType, Type, refine
from onnxport.graph.weights import Data, load
from onnxport.scripting import spelling
from onnxport.scripting.spelling import identifier, literal
from onnxport.tensor import Tensor, constant
from onnxport.tensor.nodes import Graph, Model, Node
from onnxport.writer.names import Names

WEIGHTS_SUFFIX = ".weights.npz"
_INDENT = "    "
_WIDTH = 100
_SHORT_NAME = re.compile(r"[A-Za-z]\w{0,23}(:0)?", re.ASCII)
_OWN_NAMES = "Opset Parameters Path model np onnx op script stored sys weights".split()
_INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "MatMul": "@",
    "Equal": "==", "Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">=",
}  # fmt: skip
_LITERAL_TYPES = (FLOAT32, FLOAT64, INT32, INT64)


@dataclass(frozen=True)
class Program:
    source: str
    weights: Mapping[str, Data]  # what the source reads from the file beside it

    def write_weights(self, file: BinaryIO) -> None:
        """One at a time, where `numpy.savez` would want them all in memory."""
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in self.weights.items():
                values = load(data)
                values = values if spelling.is_numpys_own(data.dtype) else values.view(f"u{values.itemsize}")
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)


def as_program(model: Model) -> Program:
    printer = _Printer()
    function = list(printer.function(model))
    names = f"input_names={literal(model.input_names)}", f"output_names={literal(model.output_names)}"
    main = ['if __name__ == "__main__":', *_indented(_call("model.save", ["sys.argv[1]", *names]))]
    parts = ["\n".join(lines) for lines in (printer.preamble("onnx." in "".join(function)), function, main)]
    return Program("\n\n\n".join(parts) + "\n", printer.weights)


def _indented(lines: Iterable[str]) -> list[str]:
    return [_INDENT + line if line else line for line in lines]


def _call(start: str, arguments: Sequence[str], end: str = "") -> list[str]:
    joined = ", ".join(arguments)
    if len(start) + len(joined) <= _WIDTH:
        return [f"{start}({joined}){end}"]
    if len(joined) <= _WIDTH:
        return [f"{start}(", _INDENT + joined, f"){end}"]
    return [f"{start}(", *(f"{_INDENT}{argument}," for argument in arguments), f"){end}"]


class _Printer:
    def __init__(self) -> None:
        self.weights: dict[str, Data] = {}
        self._names = Names(_OWN_NAMES)
        self._counts = Counter[str]()
        self._weight_names = Names()
        self._size_names = Names()
        self._sources: dict[Tensor, str] = {}  # of the values that have a name
        self._sizes: dict[Symbol, str] = {}
        self._dtypes: set[DType] = set()
        self._has_foreign_operators = False

    def preamble(self, needs_onnx: bool) -> list[str]:
        lines = ['"""Run this with a path to write the model there, or import `model` and call it."""', ""]
        lines += ["import sys", *["from pathlib import Path"] * bool(self.weights), ""]
        lines += ["import numpy as np", *["import onnx"] * needs_onnx, "", "from onnxport import op, script"]
        lines += ["from onnxport.opsets import Opset"] * self._has_foreign_operators
        lines += ["from onnxport.training import Parameters"] * bool(self.weights)
        if self._dtypes:
            lines.append(
                f"from onnxport.types import {', '.join(sorted(map(spelling.type_name, self._dtypes)))}"
            )
        if self.weights:
            lines += ["", f"stored = dict(np.load(Path(__file__).with_suffix({literal(WEIGHTS_SUFFIX)})))"]
            for name, data in self.weights.items():
                if not spelling.is_numpys_own(data.dtype):
                    item = f"stored[{literal(name)}]"
                    lines.append(f"{item} = {item}.view({spelling.type_name(data.dtype)}.dtype)")
            lines.append("weights = Parameters(stored)")
        return lines

    def function(self, model: Model) -> Iterator[str]:
        parameters: list[str] = []
        for name, x in zip(model.input_names, model.graph.inputs, strict=True):
            parameter = f"{self._name(x, 'x')}: {self._annotation(x.type, f'the input {name!r}')}"
            if name in model.defaults:
                parameter += f" = {self._constant(constant(model.defaults[name]), name)}"
            elif "*" not in parameters and any(
                map(model.defaults.__contains__, model.input_names[: len(parameters)])
            ):
                parameters.append("*")  # only a keyword may be required after an optional parameter
            parameters.append(parameter)
        metadata = spelling.dictionary((key, literal(text)) for key, text in model.metadata.items())
        yield f"@script(metadata={metadata})" if model.metadata else "@script"
        yield from _call("def model", parameters, ":")
        yield from _indented(self._body(model.graph))

    def _body(self, graph: Graph) -> list[str]:
        lines = [line for node in graph.nodes for line in self._statement(node, graph)]
        return [*lines, f"return {', '.join(map(self._value, graph.outputs))}"]

    def _statement(self, node: Node, graph: Graph) -> list[str]:
        lines, keywords = [], []
        for name, value in node.attrs.items():
            if node.subgraphs:
                function = self._names.unique(name)
                inputs = [self._name(x, hint) for x, hint in zip(value.inputs, _loop_inputs(), strict=False)]
                lines += [*_call(f"def {function}", inputs, ":"), *_indented(self._body(value)), ""]
                keywords.append(f"{name}={function}")
            elif node.domain is not None or not _is_default(node, name):
                keywords.append(spelling.keyword_argument(name, self._attribute(node, name)))
        operands = [self._operand(node, index) for index in range(len(node.inputs))]
        targets = [self._name(y, node.op.lower()) if y in graph.used else "_" for y in node.outputs]
        is_tuple = len(targets) == 1 and node.domain is None and node.op in (*ALL_OUTPUTS, "Split")
        start = f"({targets[0]},) =" if is_tuple else f"{', '.join(targets)} ="
        comment = f"  # {self._described(node.output.type)}" if len(targets) == 1 else ""
        if _is_infix(node):
            return [f"{start} {operands[0]} {_INFIX[node.op]} {operands[1]}{comment}"]
        if node.domain is None:
            lines += _call(f"{start} op.{node.op}", [*operands, *keywords], comment)
            return lines + list(self._assumptions(node, graph))
        self._has_foreign_operators = True
        types = ", ".join(
            self._annotation(y.type, f"a result of {node.op}", named=False) for y in node.outputs
        )
        operator = f"Opset({literal(node.domain.name)}, {node.domain.version})[{literal(node.op)}]"
        return _call(f"{start} {operator}", [*operands, *keywords, f"output_types=[{types}]"])

    def _assumptions(self, node: Node, graph: Graph) -> Iterator[str]:
        """What the source said of a result's shape, where the operator alone does not tell it."""
        if node.subgraphs:
            inferred: Sequence[Type] = [TensorType(y.dtype) for y in node.outputs]
        else:
            inferred = infer_types(node, schema_of(node.op), len(node.outputs))
        for y, own in zip(node.outputs, inferred, strict=True):
            if y not in graph.used or y.dims is None or not isinstance(own, TensorType):
                continue
            if refine(own, TensorType(y.dtype, y.dims)) != own:
                sizes = [dim if isinstance(dim, int) else None for dim in y.dims]
                yield f"{self._sources[y]}.assume({literal(sizes)})"

    def _attribute(self, node: Node, name: str) -> str:
        value = node.attrs[name]
        if isinstance(value, np.ndarray) and not spelling.is_numpys_own(value.dtype):
            self._dtypes.add(value.dtype)
        if node.domain is not None:
            return spelling.attribute(value)
        if name == "to" and (dtype := from_onnx(value)) != STRING and spelling.is_numpys_own(dtype):
            return literal(dtype.name)
        # A file holds it as a float32, whose shorter spelling only a float64 operand could tell from it.
        if isinstance(value, float) and float(np.float32(value)) == value and node.output.dtype != FLOAT64:
            return literal(np.float32(value))
        return spelling.attribute(value)

    def _operand(self, node: Node, index: int) -> str:
        x = node.inputs[index]
        if x is None:
            return "None"
        is_short = x.known is not None and x.known.size > 0 and not _is_weight(x)
        return literal(x.known) if is_short and _literal_keeps_its_type(node, index) else self._value(x)

    def _value(self, x: Tensor) -> str:
        if x not in self._sources:
            self._sources[x] = self._constant(x, x.label.name if x.label else "constant")
        return self._sources[x]

    def _constant(self, x: Tensor, name: str) -> str:
        assert x.data is not None
        if not spelling.is_numpys_own(x.dtype):
            self._dtypes.add(x.dtype)
        if not _is_weight(x):
            return spelling.array(x.numpy())
        key = self._weight_names.unique(identifier(name))
        self.weights[key] = x.data
        return f"weights[{literal(key)}]"

    def _name(self, x: Tensor, hint: str) -> str:
        """The model's own name if that is short, and else the hint with a number."""
        if x.label and _SHORT_NAME.fullmatch(x.label.name):
            name = x.label.name
        else:
            self._counts[hint] += 1
            name = f"{hint}_{self._counts[hint]}"
        self._sources[x] = self._names.unique(identifier(name.lower()))  # capitals are left to the types
        return self._sources[x]

    def _annotation(self, type: Type, subject: str, named: bool = True) -> str:
        if not isinstance(type, TensorType) or type.dtype == UNKNOWN:
            raise UnsupportedError(f"a script has no annotation for {subject}, which is {type}")
        self._dtypes.add(type.dtype)
        if type.dims is None:
            return f"{spelling.type_name(type.dtype)}[...]"
        for dim in type.dims:
            # In a script one name is one size, which a file does not promise.
            if named and isinstance(dim, Symbol) and dim.name and dim not in self._sizes:
                self._sizes[dim] = self._size_names.unique(dim.name)
        sizes = [literal(dim if isinstance(dim, int) else self._sizes.get(dim)) for dim in type.dims]
        return f"{spelling.type_name(type.dtype)}[{', '.join(sizes) or '()'}]"

    def _described(self, type: Type) -> str:
        if not isinstance(type, TensorType):
            kind = "sequence of" if isinstance(type, SequenceType) else "optional"
            return f"{kind} {self._described(type.element)}"
        if type.dims is None:
            return f"{dtype_name(type.dtype)}[...]"
        names = {dim: name for dim, name in self._sizes.items() if _SHORT_NAME.fullmatch(name)}
        sizes = (str(dim) if isinstance(dim, int) else names.get(dim, "?") for dim in type.dims)
        return f"{dtype_name(type.dtype)}[{', '.join(sizes)}]"


def _loop_inputs() -> Iterator[str]:
    yield from ("turn", "proceed")
    while True:
        yield "carried"


def _is_weight(x: Tensor) -> bool:
    """Sizes, axes and a few numbers read better where they are used. Text needs pickling to be stored."""
    return x.dtype != STRING and int(x.size) > (4 if is_float(x.dtype) else 16)


def _is_default(node: Node, name: str) -> bool:
    defaults = schema_of(node.op).defaults
    return name in defaults and repr(node.attrs[name]) == repr(defaults[name])


def _is_infix(node: Node) -> bool:
    """Between two arrays, numpy would compute it. And `/` is not Div for integers."""
    if node.domain is not None or node.op not in _INFIX or all(x.is_constant for x in node.dependencies):
        return False
    return node[0].dtype in ((FLOAT32, FLOAT64) if node.op == "Div" else _LITERAL_TYPES)


def _literal_keeps_its_type(node: Node, index: int) -> bool:
    """A literal takes the type of an operand that must have the same, and is otherwise int64 or bool."""
    dtype = node[index].dtype
    if node.domain is not None or node.op == "Pow":
        return False
    if dtype in (INT64, BOOL):
        return True
    formals = [schema_of(node.op).input(position) for position in range(len(node.inputs))]
    own = formals[index]
    peers = [
        x for x, formal in zip(node.inputs, formals, strict=True) if formal.type_variable == own.type_variable
    ]
    return (
        dtype in _LITERAL_TYPES
        and own.homogeneous
        and any(x is not None and not x.is_constant for x in peers)
    )
