"""A StableHLO module, as both its bytecode and its text are read.

Operators have their `stablehlo.` names. Attributes have the flat names of VHLO, the dialect that is stable.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import DType

CALL, FUNCTION, MODULE, RETURN = "func.call", "func.func", "builtin.module", "func.return"
WRAPPED = "_wrapped_jax_export_main"  # which `main` calls, once it has worked out the free sizes
CAST = "builtin.unrealized_conversion_cast"  # between VHLO's types and those of another dialect


@dataclass(frozen=True, slots=True)
class Quantization:
    """An integer stands for `(integer - zero point) * scale`."""

    expressed: DType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None
    lowest: int
    highest: int


@dataclass(frozen=True, slots=True)
class Shaped:
    """A tensor's type, or with no dims its element's. A free size is None."""

    dtype: DType
    dims: tuple[int | None, ...] = ()
    quantization: Quantization | None = None


@dataclass(frozen=True, slots=True)
class Opaque:
    """A type or an attribute that ONNX has nothing for. It is refused only where it matters."""

    description: str


# A tuple holds other types. A token, which only orders effects, is the empty one.
Type: TypeAlias = "Shaped | Opaque | tuple[Type, ...]"


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    label: str = ""  # the name in its location


@dataclass(eq=False, slots=True)
class Block:
    arguments: Sequence[Value]
    operations: Sequence[Operation]

    @property
    def results(self) -> Sequence[Value]:
        if not self.operations or self.operations[-1].name != RETURN:
            raise InvalidModelError("a function or a region does not end in a return")
        return self.operations[-1].operands

    def walk(self) -> Iterator[Operation]:
        for operation in self.operations:
            yield operation
            for region in operation.regions:
                yield from region.walk()


@dataclass(eq=False, slots=True)
class Operation:
    name: str
    operands: Sequence[Value] = ()
    results: Sequence[Value] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    regions: Sequence[Block] = ()
    label: str = ""


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    body: Block
    is_public: bool
    # One of each for every argument and result.
    argument_attrs: Sequence[Mapping[str, Any]]
    result_attrs: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Module:
    functions: Mapping[str, Function]
    version: str = ""

    @staticmethod
    def of(operations: Sequence[Operation], version: str = "") -> Module:
        """From all that a file holds: one `module`, or just functions."""
        if len(operations) == 1 and operations[0].name == MODULE:
            operations = [inner for region in operations[0].regions for inner in region.operations]
        functions = [_function(x) for x in operations if x.name == FUNCTION and x.regions]
        return Module({function.name: function for function in functions}, version)

    @property
    def entry(self) -> Function:
        public = [function for function in self.functions.values() if function.is_public]
        if "main" not in self.functions and len(public) != 1:
            raise InvalidModelError("the module has no function called main")
        return self.functions.get("main") or public[0]

    def function(self, name: object) -> Function:
        if not isinstance(name, str) or name not in self.functions:
            raise InvalidModelError(f"the function {name!r:.80} is called, but the module does not hold it")
        return self.functions[name]


def _function(operation: Operation) -> Function:
    attrs, body = operation.attrs, operation.regions[0]

    def one_for_each(name: str, values: Sequence[Value]) -> list[Mapping[str, Any]]:
        listed = attrs.get(name)
        is_whole = isinstance(listed, list) and len(listed) == len(values)
        return [x if isinstance(x, dict) else {} for x in (attrs[name] if is_whole else values)]

    if not isinstance(name := attrs.get("sym_name"), str):
        raise InvalidModelError("a function has no name")
    is_private = isinstance(visibility := attrs.get("sym_visibility"), str) and visibility == "private"
    arguments, results = one_for_each("arg_attrs", body.arguments), one_for_each("res_attrs", body.results)
    return Function(name, body, not is_private, arguments, results)
