"""Rules, and the tables that they are registered in."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, get_type_hints

from onnxport.base.errors import ConversionError, InvalidModelError, callers_code
from onnxport.tensor import Tensor
from onnxport.translation.operands import Converter, as_operand, converter_for

Function = TypeVar("Function", bound=Callable[..., Any])
MARK = "_onnxport_rules"  # the attribute that `onnxport.rule` gives a function
_Kind = inspect.Parameter


class Prepared(NamedTuple):
    """What a rule may give in place of its results: the function of just the operands that gives them.

    A later node that shares this one's attributes and facts, as the very same objects, goes straight to it.
    """

    results: Callable[[Sequence[Any]], Sequence[Any]]


class _Parameter(NamedTuple):
    name: str
    default: Any
    convert: Converter | None
    keeps_tensors: bool  # which spares most operands the call of `convert`

    def converted(self, value: Any) -> Any:
        if value is None or self.convert is None or (self.keeps_tensors and type(value) is Tensor):
            return value
        try:
            return self.convert(value)
        except ConversionError as error:
            error.locate(self.name)
            raise


class _Signature:
    """A function's parameters, sorted by how they are given."""

    def __init__(self, function: Callable[..., Any]):
        hints = get_type_hints(inspect.unwrap(function), localns={"Tensor": Tensor})
        self.named: dict[str, _Parameter] = {}
        self.positional: list[_Parameter] = []
        self.rest: _Parameter | None = None
        self.keywords: dict[str, _Parameter] = {}
        self.takes_any_keyword = False
        for name, declared in inspect.signature(function).parameters.items():
            convert = converter_for(hints.get(name))
            self.named[name] = parameter = _Parameter(name, declared.default, convert, convert is as_operand)
            if declared.kind is _Kind.VAR_POSITIONAL:
                self.rest = parameter
            elif declared.kind is _Kind.VAR_KEYWORD:
                self.takes_any_keyword = True
            elif declared.kind is _Kind.KEYWORD_ONLY:
                self.keywords[name] = parameter
            else:
                self.positional.append(parameter)
        self.required = [name for name, x in self.keywords.items() if x.default is _Kind.empty]
        self.tensors = [name for name, hint in hints.items() if hint is Tensor]  # with no room for None

    def arguments(self, operands: Sequence[Any], given: Mapping[str, Any]) -> list[Any]:
        """An attribute or a fact stands in for an absent operand of its name."""
        args, count = [], len(operands)
        for index, parameter in enumerate(self.positional):
            value = operands[index] if index < count else None
            if value is not None or (value := given.get(parameter.name)) is not None:
                value = parameter.converted(value)
            elif parameter.default is not _Kind.empty:
                value = parameter.default
            elif index >= count and parameter.name not in given:
                raise InvalidModelError(f"its {parameter.name!r} is missing")
            args.append(value)
        if count > len(args):
            others = operands[len(args) :]
            if self.rest:
                args += map(self.rest.converted, others) if self.rest.convert else others
            elif any(operand is not None for operand in others):
                raise InvalidModelError(f"it has {count} operands, but its rule takes {len(args)}")
        return args

    def keywords_from(self, attrs: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        keywords = {}
        for name, value in given.items():
            if (parameter := self.keywords.get(name)) is None:
                if self.takes_any_keyword and name in attrs and name not in self.named:
                    keywords[name] = value
            elif value is not None or parameter.default is _Kind.empty:
                keywords[name] = parameter.converted(value)
        for name in self.required:
            if name not in keywords:
                raise InvalidModelError(f"its {name!r} is missing")
        return keywords


@dataclass(frozen=True, eq=False)
class Rule:
    """A pure function from an operator's operands and attributes to its results."""

    function: Callable[..., Any]
    ignored: frozenset[str] = frozenset()  # attributes that cannot change the result

    @cached_property
    def _signature(self) -> _Signature:
        return _Signature(self.function)

    def takes(self, keyword: str) -> bool:
        """Whether it asks for this by name, and never by position."""
        return keyword in self._signature.keywords

    def may_omit(self, name: str) -> bool:
        parameter = self._signature.named.get(name)
        return parameter is None or parameter.default is not _Kind.empty

    def heeds(self, attribute: str) -> bool:
        signature = self._signature
        return signature.takes_any_keyword or attribute in signature.named or attribute in self.ignored

    def __call__(self, operands: Sequence[Any], attrs: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
        signature, given = self._signature, {**facts, **attrs} if facts and attrs else facts or attrs
        args, keywords = signature.arguments(operands, given), signature.keywords_from(attrs, given)
        try:
            return self.function(*args, **keywords)
        except (AttributeError, TypeError) as error:
            # An operand may be absent as long as the rule does not come to read it.
            passed = dict(zip(signature.named, args, strict=False)) | keywords
            if absent := [name for name in signature.tensors if passed.get(name, ...) is None]:
                raise InvalidModelError(f"its {absent[0]!r} is missing") from error
            raise


def marked_for(format: str, functions: Iterable[object]) -> dict[str, Rule]:
    """The rules among these that users have marked for a format, by operator."""
    return {
        name: Rule(callers_code()(function), ignored)
        for function in functions
        if callable(function)
        for (own_format, name), ignored in getattr(function, MARK, {}).items()
        if own_format == format
    }


@dataclass
class RuleSet:
    """The rules of one format."""

    format: str
    harmless: frozenset[str] = frozenset()  # attributes that no rule need heed
    # Whether a list that a rule returns is one result. Otherwise it is several, as a tuple is.
    lists_are_values: bool = False
    rules: dict[str, Rule] = field(default_factory=dict)
    resolved: frozenset[str] = frozenset()  # operators that the reader deals with, so that they need no rule
    users: Sequence[
        Callable[..., Any]
    ] = ()  # the user's own, some of which may be for a format inside this one

    @property
    def supported(self) -> list[str]:
        return sorted({*self.rules, *self.resolved})

    def rule(self, *ops: str, ignore: Iterable[str] = ()) -> Callable[[Function], Function]:
        """Register a function as the rule for these operators."""

        def register(function: Function) -> Function:
            assert self.rules.keys().isdisjoint(ops), f"one of {ops} has a rule already"
            self.rules.update(dict.fromkeys(ops, Rule(function, frozenset(ignore))))
            return function

        return register

    def same_as(self, table: Mapping[str, Callable[..., Any]], *, ignore: Iterable[str] = ()) -> None:
        """Register operators that are just a function of their operands. A key may have several names."""
        for names, function in table.items():
            self.rule(*names.split(), ignore=ignore)(_of_operands(function))


def _of_operands(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(*operands: Any) -> Any:
        return function(*(operand for operand in operands if operand is not None))

    return rule
