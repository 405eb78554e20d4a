"""Reads a module from MLIR's text, where each operator is in the generic syntax or in one of its own."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from onnxport.base.errors import UnsupportedError
from onnxport.base.limits import DEEPEST_NESTING
from onnxport.formats.stablehlo.literals import Literals
from onnxport.formats.stablehlo.module import (
    CALL,
    FUNCTION,
    MODULE,
    RETURN,
    Block,
    Module,
    Operation,
    Type,
    Value,
)
from onnxport.formats.stablehlo.scanner import VALUE

# A region's arguments, with their names in the text.
_Arguments: TypeAlias = Sequence[tuple[str, Value]]

_ALIAS_DEFINITION = re.compile(rb"([#!][\w$.-]+)\s*=")
_LOCATION_ALIAS = re.compile(rb"#[\w$.-]+")
_BLOCK_LABEL = re.compile(rb"\^[\w$.-]+")
_KEY = re.compile(rb"(\w+)\s*=")
_VISIBILITY = re.compile(rb"(public|private|nested)\b")

_FULL_NAMES = {"module": MODULE, "call": CALL, "return": RETURN, "stablehlo.return": RETURN}
# The attributes that an operator's own syntax gives without a key, in order.
_UNKEYED = {
    "stablehlo.compare": ["comparison_direction", "compare_type"],
    "stablehlo.composite": ["name"],
    "stablehlo.custom_call": ["call_target_name"],
    "stablehlo.get_tuple_element": ["index"],
    CALL: ["callee"],
}
# The names of the attributes that it gives under a short key. None is every operator.
_SHORT_KEYS: dict[str, dict[str | None, str]] = {
    "dims": {"reverse": "dimensions", "transpose": "permutation", None: "broadcast_dimensions"},
    "dim": {"iota": "iota_dimension", "dynamic_iota": "iota_dimension", None: "dimension"},
    "sizes": {"broadcast": "broadcast_sizes", None: "slice_sizes"},
    "algorithm": {"rng_bit_generator": "rng_algorithm", None: "algorithm"},
    **{
        key: {None: name}
        for key, name in {
            "config": "einsum_config",
            "distribution": "rng_distribution",
            "high": "edge_padding_high",
            "interior": "interior_padding",
            "length": "fft_length",
            "lhs_dilate": "lhs_dilation",
            "low": "edge_padding_low",
            "pad": "padding",
            "precision": "precision_config",
            "reverse": "window_reversal",
            "rhs_dilate": "rhs_dilation",
            "stride": "window_strides",
            "type": "fft_type",
        }.items()
    },
}


def read_text(data: memoryview) -> Module:
    return _Parser(data).module()


class _Parser(Literals):
    def __init__(self, data: memoryview):
        super().__init__(data)
        self._values: ChainMap[str, Sequence[Value]] = ChainMap()
        # A location's alias may be defined after its use, so names are looked up at the end.
        self._located: list[tuple[Operation | Value, str]] = []
        self._locations: dict[str, str] = {}
        self._syntaxes: dict[str, Callable[[Operation], list[Type]]] = {
            MODULE: self._module,
            FUNCTION: self._function,
            RETURN: self._return,
            "chlo.scan": self._scan,
            "sdy.mesh": self._mesh,
            "stablehlo.constant": self._constant,
            "chlo.constant": self._constant,
            "stablehlo.reduce": self._reduce,
            "stablehlo.slice": self._slice,
            "stablehlo.while": self._while,
        }

    def module(self) -> Module:
        operations = []
        while not self.is_done:
            if self.sees(b"{-#"):  # resources, which no supported constant refers to
                break
            if alias := self.match(_ALIAS_DEFINITION):
                self._define(alias[1].decode())
            else:
                operations.append(self._operation())
        for located, location in self._located:
            located.label = self._label(location)
        return Module.of(operations)

    def _define(self, alias: str) -> None:
        if self.sees(b"loc("):
            self._locations[alias] = self._location()
        else:
            self.aliases[alias] = self.type() if alias[0] == "!" else self.attribute()

    def _location(self) -> str:
        """Its name after a quote, or the alias that has it. A name that ends in a colon is only a kind."""
        if not self.takes(b"loc"):
            return ""
        opening, found = self.position, ""
        self.expect(b"(")
        while self.sees(b'"') and not found:
            name = self.string()
            if self.sees(b":"):  # a file, which is the author's own business
                break
            found = "" if name.endswith(":") and self.takes(b"(") else f'"{name}'
        if not found and (alias := self.match(_LOCATION_ALIAS)):
            found = alias[0].decode()
        self.move_to(opening)
        self.skip_brackets()
        return found

    def _label(self, location: str) -> str:
        for _ in range(3):
            location = self._locations.get(location, location)
        return location[1:] if location.startswith('"') else ""

    def _locate(self, target: Operation | Value) -> None:
        if self.sees(b"loc("):
            self._located.append((target, self._location()))

    def _operation(self) -> Operation:
        names = self.separated(self._result_name) if self.sees(b"%") else []
        if names:
            self.expect(b"=")
        is_generic, name = self.sees(b'"'), self.word()
        operation = Operation(_FULL_NAMES.get(name, name))
        syntax = self._generic if is_generic else self._syntaxes.get(operation.name, self._clauses)
        types, count = syntax(operation), sum(count for _, count in names)
        if len(types) < count:
            raise self.error(f"{name} before this has fewer types than results")
        # A short signature lists only the types that others do not follow from, with the results' last.
        operation.results = [Value(type) for type in types[len(types) - count :]]
        remaining = iter(operation.results)
        self._values.update({name: [next(remaining) for _ in range(count)] for name, count in names})
        operation.attrs = _flattened(operation.attrs)
        self._locate(operation)
        return operation

    def _result_name(self) -> tuple[str, int]:
        return self.need(VALUE, "a value"), abs(self.integer()) if self.takes(b":") else 1

    def _operand(self) -> Value:
        name = self.need(VALUE, "a value")
        index, values = abs(self.integer()) if self.takes(b"#") else 0, self._values.get(name, ())
        if index >= len(values):
            raise self.error(f"{name} before this is not defined")
        return values[index]

    def _operands(self) -> list[Value]:
        return self.listed(b"(", self._operand, b")")

    def _argument(self, attrs: list[dict[str, Any]] | None = None) -> tuple[str, Value]:
        name = self.need(VALUE, "an argument")
        self.expect(b":")
        value = Value(self.type())
        if attrs is not None:
            attrs.append(self._optional_dictionary())
        self._locate(value)
        return name, value

    def _optional_dictionary(self) -> dict[str, Any]:
        return self.dictionary() if self.sees(b"{") else {}

    def _trailing_attributes(self) -> dict[str, Any]:
        return self.dictionary() if self.takes(b"attributes") else {}

    @contextmanager
    def _scope(self) -> Iterator[None]:
        if len(self._values.maps) > DEEPEST_NESTING:
            raise UnsupportedError(f"regions are nested more than {DEEPEST_NESTING} deep")
        self._values = self._values.new_child()
        yield
        self._values = self._values.parents

    def _region(self, arguments: _Arguments = ()) -> Block:
        self.expect(b"{")
        if self.match(_BLOCK_LABEL):
            arguments = self.listed(b"(", self._argument, b")") if self.sees(b"(") else ()
            self.expect(b":")
        operations = []
        with self._scope():
            self._values.update({name: [value] for name, value in arguments})
            while not self.takes(b"}"):
                operations.append(self._operation())
        return Block([value for _, value in arguments], operations)

    def _types(self) -> list[Type]:
        """The end of most syntaxes: a signature, or a list of types."""
        self.expect(b":")
        if self.sees(b"("):
            return self.signature()
        types = self.separated(self.type)
        return self.result_types() if self.takes(b"->") else types

    def _generic(self, operation: Operation) -> list[Type]:
        operation.operands, properties = self._operands(), {}
        if self.takes(b"<"):
            properties = self.dictionary()
            self.expect(b">")
        if self.sees(b"("):
            operation.regions = [x for x in self.listed(b"(", self._region, b")") if x.operations]
        operation.attrs = properties | self._optional_dictionary()
        return self._types()

    def _clauses(self, operation: Operation) -> list[Type]:
        """Most syntaxes are operands, then `key = value` clauses, with a few values that have no key."""
        operands: list[Value] = []
        attrs: dict[str, Any] = {}
        unkeyed = []
        while not self.sees(b":"):
            if self.takes(b"()") and operation.name.endswith("barrier"):
                return []
            if self.sees(b":") or self.takes(b",") or self.takes(b"(") or self.takes(b")"):
                continue
            if self.sees(b"%"):
                operands.append(self._operand())
            elif key := self.match(_KEY):
                attrs |= self._clause(operation.name.partition(".")[2], key[1].decode())
            elif self.sees(b"{"):
                attrs |= self.dictionary()
            elif self.takes(b"["):  # a tuple's element
                unkeyed.append(self.integer())
                self.expect(b"]")
            else:
                unkeyed.append(self.attribute())
        operation.operands = operands
        operation.attrs = dict(zip(_UNKEYED.get(operation.name, ()), unkeyed, strict=False)) | attrs
        return self._types()

    def _clause(self, operator: str, key: str) -> dict[str, Any]:
        def renamed(key: str) -> str:
            names = _SHORT_KEYS.get(key, {None: key})
            return names.get(operator, names[None])

        match key:
            case "dim_numbers":
                return self.convolution_axes()
            case "window":
                return {renamed(name): value for name, value in self.dictionary().items()}
            case "batching_dims" | "contracting_dims":
                role, left = key.removesuffix("_dims"), self.attribute()
                self.expect(b"x")
                return {f"lhs_{role}_dimensions": left, f"rhs_{role}_dimensions": self.attribute()}
            case "format":
                self.expect(b"e")
                exponent = self.integer()
                self.expect(b"m")
                return {"exponent_bits": exponent, "mantissa_bits": self.integer()}
        return {renamed(key): self.attribute()}

    def _module(self, operation: Operation) -> list[Type]:
        if self.takes(b"@"):
            self.word()
        self._trailing_attributes()
        operation.regions = [self._region()]
        return []

    def _mesh(self, operation: Operation) -> list[Type]:
        self.attribute()
        self.expect(b"=")
        self.skip_brackets()
        self._optional_dictionary()
        return []

    def _function(self, operation: Operation) -> list[Type]:
        def result() -> dict[str, Any]:
            self.type()
            return self._optional_dictionary()

        visibility = self.name() if self.peek(_VISIBILITY) else "public"
        self.expect(b"@")
        name, of_arguments, of_results = self.word(), list[dict[str, Any]](), []
        arguments = self.listed(b"(", lambda: self._argument(of_arguments), b")")
        if self.takes(b"->"):
            of_results = (
                self.listed(b"(", result, b")") if self.sees(b"(") else [{} for _ in self.result_types()]
            )
        self._trailing_attributes()
        operation.attrs = {
            "sym_name": name,
            "sym_visibility": visibility,
            "arg_attrs": of_arguments,
            "res_attrs": of_results,
        }
        operation.regions = [self._region(arguments)]
        return []

    def _return(self, operation: Operation) -> list[Type]:
        self._optional_dictionary()
        if self.sees(b"%"):
            operation.operands = self.separated(self._operand)
            self._optional_dictionary()
            self._types()
        return []

    def _constant(self, operation: Operation) -> list[Type]:
        self._optional_dictionary()
        value, type = self.constant()
        operation.attrs = {"value": value}
        return [type]

    def _slice(self, operation: Operation) -> list[Type]:
        def bounds() -> tuple[int, int, int]:
            start = self.integer()
            self.expect(b":")
            return start, self.integer(), self.integer() if self.takes(b":") else 1

        operation.operands, axes = [self._operand()], self.listed(b"[", bounds, b"]")
        names = ("start_indices", "limit_indices", "strides")
        operation.attrs = {name: [axis[part] for axis in axes] for part, name in enumerate(names)}
        self._optional_dictionary()
        return self._types()

    def _while(self, operation: Operation) -> list[Type]:
        def variable() -> tuple[str, Value]:
            name = self.need(VALUE, "a variable")
            self.expect(b"=")
            return name, self._operand()

        variables = self.listed(b"(", variable, b")")
        operation.operands, types = [start for _, start in variables], self._types() if variables else []
        if len(types) != len(variables):
            raise self.error("a loop must have a type for each variable")
        self._trailing_attributes()
        regions = []
        for keyword in (b"cond", b"do"):
            self.expect(keyword)
            regions.append(self._region([(x, Value(t)) for (x, _), t in zip(variables, types, strict=True)]))
        operation.regions = regions
        return types

    def _reduce(self, operation: Operation) -> list[Type]:
        def with_initial() -> tuple[Value, Value]:
            self.expect(b"(")
            x = self._operand()
            self.expect(b"init:")
            initial = self._operand()
            self.expect(b")")
            return x, initial

        xs, initials = zip(*self.separated(with_initial), strict=True)
        applied = self.name() if self.takes(b"applies") else None
        for word in (b"across", b"dimensions", b"="):
            self.expect(word)
        operation.operands, operation.attrs = [*xs, *initials], {"dimensions": self.attribute()}
        self._optional_dictionary()
        types = self._types()
        operation.regions = [_applying(applied, initials[0].type) if applied else self._reducer(len(xs))]
        return types

    def _reducer(self, count: int) -> Block:
        """It lists its arguments in pairs, but takes the first of each before the second of any."""
        self.expect(b"reducer")
        pairs = [self.listed(b"(", self._argument, b")") for _ in range(count)]
        return self._region([argument for side in (0, 1) for pair in pairs for argument in pair[side:][:1]])

    def _scan(self, operation: Operation) -> list[Type]:
        xs = self._operands()
        self.expect(b"inits")
        operation.operands = [*xs, *(initials := self._operands())]
        for word in (b"dimension", b"="):
            self.expect(word)
        attrs = {"dimension": self.integer(), "operandSegmentSizes": [len(xs), len(initials)]}
        operation.attrs = attrs | self._trailing_attributes()
        operation.regions = [self._region()]
        return self._types()


def _applying(name: str, type: Type) -> Block:
    a, b, result = Value(type), Value(type), Value(type)
    return Block([a, b], [Operation(name, [a, b], [result]), Operation(RETURN, [result])])


def _flattened(attrs: Any) -> dict[str, Any]:
    """The members of a structure of dimension numbers are attributes in their own right."""
    flat: dict[str, Any] = {}
    for name, value in attrs.items():
        flat |= value if name.endswith("dimension_numbers") and isinstance(value, dict) else {name: value}
    return flat
