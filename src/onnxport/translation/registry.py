"""Rules, and the tables that they are registered in."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from onnxport.base.errors import ConversionError, InvalidModelError, callers_code
from onnxport.tensor import Tensor
from onnxport.translation.operands import Converter, converter_for

Function = TypeVar("Function", bound=Callable[..., Any])
MARK = "_onnxport_rules"  # the attribute that `onnxport.rule` gives a function
_Kind = inspect.Parameter


@dataclass(frozen=True, eq=False)
class Rule:
    """A pure function from an operator's operands and attributes to its results."""

    function: Callable[..., Any]
    ignored: frozenset[str] = frozenset()  # attributes that cannot change the result

    @cached_property
    def _parameters(self) -> dict[str, tuple[Any, Any, Converter]]:
        """The kind, default and converter of each."""
        hints = get_type_hints(inspect.unwrap(self.function), localns={"Tensor": Tensor})
        parameters = inspect.signature(self.function).parameters
        return {name: (p.kind, p.default, converter_for(hints.get(name))) for name, p in parameters.items()}

    @property
    def _tensors(self) -> list[str]:
        """The parameters that are declared as tensors, with no room for None."""
        hints = get_type_hints(inspect.unwrap(self.function), localns={"Tensor": Tensor})
        return [name for name, hint in hints.items() if hint is Tensor]

    @cached_property
    def _takes_every_attribute(self) -> bool:
        return any(kind is _Kind.VAR_KEYWORD for kind, _, _ in self._parameters.values())

    def takes(self, keyword: str) -> bool:
        """Whether it asks for this by name, and never by position."""
        return keyword in self._parameters and self._parameters[keyword][0] is _Kind.KEYWORD_ONLY

    def may_omit(self, name: str) -> bool:
        return name not in self._parameters or self._parameters[name][1] is not _Kind.empty

    def heeds(self, attribute: str) -> bool:
        return self._takes_every_attribute or attribute in self._parameters or attribute in self.ignored

    def __call__(self, operands: Sequence[Any], attrs: Mapping[str, Any], facts: Mapping[str, Any]) -> Any:
        args: list[Any] = []
        keywords: dict[str, Any] = {}
        remaining = list(operands)
        for name, (kind, default, convert) in self._parameters.items():
            if kind is _Kind.VAR_POSITIONAL:
                args += [_converted(name, convert, operand) for operand in remaining]
                remaining = []
            elif kind is _Kind.VAR_KEYWORD:
                keywords |= {key: value for key, value in attrs.items() if key not in self._parameters}
            else:
                by_position = kind is not _Kind.KEYWORD_ONLY
                has_slot = by_position and bool(remaining)
                value = remaining.pop(0) if has_slot else None
                if value is None:
                    value = attrs.get(name, facts.get(name))
                if value is not None:
                    value = _converted(name, convert, value)
                elif default is not _Kind.empty:
                    value = default
                elif not (has_slot or name in attrs or name in facts):
                    raise InvalidModelError(f"its {name!r} is missing")
                if by_position:
                    args.append(value)
                else:
                    keywords[name] = value
        if remaining and any(operand is not None for operand in remaining):
            raise InvalidModelError(f"it has {len(operands)} operands, but its rule takes {len(args)}")
        try:
            return self.function(*args, **keywords)
        except (AttributeError, TypeError) as error:
            # An operand may be absent as long as the rule does not come to read it.
            given = dict(zip(self._parameters, args, strict=False)) | keywords
            if absent := [name for name in self._tensors if given.get(name, ...) is None]:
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


def _converted(name: str, convert: Converter, value: Any) -> Any:
    try:
        return None if value is None else convert(value)
    except ConversionError as error:
        error.locate(name)
        raise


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
