"""Parsers for the values of flags."""

import re
from collections.abc import Sequence

Shape = list[int | str | None]


def tensor_list(text: str | None) -> tuple[list[str], dict[str, Shape]]:
    """`a:0, b:0[1,-1,3]` as the names, and the shapes of those that have one."""
    names, shapes = [], {}
    for item in re.findall(r"(?:\[[^\]]*\]|[^,])+", text or ""):
        match = re.fullmatch(r"(.*?)\s*(?:\[([^\[\]]*)\])?", item.strip(), re.DOTALL)
        if match and match[1]:
            names.append(match[1])
            if match[2] is not None:
                shapes[match[1]] = shape(match[2])
    return names, shapes


def names(text: str | None) -> list[str]:
    return tensor_list(text)[0]


def named_shapes(texts: Sequence[str]) -> dict[str, Shape]:
    return dict(map(_named_shape, texts))


def _named_shape(text: str) -> tuple[str, Shape]:
    """`x=1,3,H,W`"""
    name, equals, dims = text.rpartition("=")
    if not equals:
        raise ValueError(f"{text!r} should look like x=1,3,H,W")
    return name.strip(), shape(dims.strip().strip("[]"))


def shape(text: str) -> Shape:
    """A number fixes a dim, a word names a dynamic one, and -1 or ? leaves it unnamed."""
    dims = [dim.strip() for dim in text.split(",") if dim.strip()]
    return [int(dim) if dim.isdecimal() else None if dim in ("-1", "?", "None") else dim for dim in dims]


def domains(text: str | None) -> dict[str, str]:
    """`MyOp:com.example, Other:com.example`"""
    items = [item.strip().rpartition(":") for item in (text or "").split(",") if item.strip()]
    if not all(name and domain for name, _, domain in items):
        raise ValueError(f"{text!r} should look like MyOp:com.example")
    return {name: domain for name, _, domain in items}


def renames(texts: Sequence[str]) -> dict[str, str]:
    """`old=new`, several with commas between."""
    pairs = [item.rpartition("=") for text in texts for item in text.split(",")]
    if not all(old for old, _, _ in pairs):
        raise ValueError("it should look like old=new")
    return {old.strip(): new.strip() for old, _, new in pairs}


def statistic(texts: Sequence[str]) -> list[float] | dict[str, list[float]] | None:
    """`0.5,0.4,0.3`, or that after `name=` for each of several inputs."""
    try:
        parts = [text.rpartition("=") for text in texts]
        by_name = {name.strip(): list(map(float, numbers.split(","))) for name, _, numbers in parts}
    except ValueError as error:
        raise ValueError(f"{error}; it should look like 0.5,0.4,0.3") from error
    return by_name[""] if list(by_name) == [""] else by_name or None
