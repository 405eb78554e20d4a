"""The flags of the library's options, and their values as its keywords."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from onnxport.base import flag_values
from onnxport.base.options import Option, declared

Command = TypeVar("Command", bound=Callable[..., Any])

debug = click.option("--debug", is_flag=True, help="Show what each pass does, and the traceback of an error.")


def of(group: type, *only: str) -> Callable[[Command], Command]:
    """A flag for each option of a group, or for those that are named."""

    def decorate(command: Command) -> Command:
        for option in reversed(declared(group)):
            if option.name in only or not only:
                command = _flag(option)(command)
        return command

    return decorate


def _flag(option: Option[Any, Any]) -> Callable[[Command], Command]:
    if option.metavar is None:
        spelling = f"{option.flag}/--no-{option.flag[2:]}" if option.default else option.flag
        return click.option(spelling, option.name, is_flag=True, default=option.default, help=option.help)
    bare: dict[str, Any] = {} if option.bare is None else {"is_flag": False, "flag_value": option.bare}
    return click.option(
        option.flag, option.name, metavar=option.metavar, help=option.help, multiple=option.repeats, **bare
    )


def keywords(group: type, texts: Mapping[str, Any]) -> dict[str, Any]:
    """The values of the flags that were given, as the library takes them."""
    chosen = [option for option in declared(group) if texts.get(option.name) not in (None, ())]
    result = {option.name: _parsed(option, texts[option.name]) for option in chosen}
    # --inputs may give shapes too.
    result["shapes"] = flag_values.tensor_list(texts["inputs"])[1] | result.get("shapes", {})
    return result


def _parsed(option: Option[Any, Any], text: Any) -> Any:
    try:
        return text if option.metavar is None else option.parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=option.flag) from error
