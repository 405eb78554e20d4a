"""JSON as models hold it, whose damage is reported where it is met."""

import itertools
import json
import reprlib
from typing import Any, NoReturn

from onnxport.base.errors import InvalidModelError


def parse_json(content: str | bytes | memoryview, what: str) -> dict[str, Any]:
    """An object. Asking it, or any object in it, for a key that it lacks is the file's fault."""

    class Entries(dict[str, Any]):
        def __missing__(self, key: str) -> NoReturn:
            raise InvalidModelError(f"{what} is damaged: an entry lacks its {key!r}")

    try:
        document = json.loads(content if isinstance(content, str) else bytes(content), object_hook=Entries)
    except (ValueError, RecursionError) as error:
        raise InvalidModelError(f"{what} is truncated or damaged: {error}") from error
    if not isinstance(document, dict):
        raise InvalidModelError(f"{what} is damaged: it holds no JSON object")
    return document


def require(value: object, form: object, what: str) -> None:
    """Refuse a value that is not of this form.

    A form is a type or a union of types, a list of the form of every item, or a dict of the forms of those
    entries that are there.
    """
    if not _has_form(value, form):
        _refuse(value, form, what)


def _has_form(value: Any, form: Any) -> bool:
    if type(form) is dict:
        return isinstance(value, dict) and all(
            _has_form(value[key], form[key]) for key in form if key in value
        )
    if type(form) is list:
        has_form = _has_form if type(form[0]) in (dict, list) else isinstance
        return isinstance(value, list) and all(map(has_form, value, itertools.repeat(form[0])))
    return isinstance(value, form)


def _refuse(value: object, form: object, what: str) -> NoReturn:
    """Name the innermost part that is wrong."""
    if isinstance(form, list) and isinstance(value, list):
        for item in value:
            require(item, form[0], f"an item of {what}")
    elif isinstance(form, dict) and isinstance(value, dict):
        for key in form.keys() & value.keys():
            require(value[key], form[key], f"an entry {key!r}")
    raise InvalidModelError(f"the model is damaged: {what} cannot be {reprlib.repr(value)}")


def text_or_bytes(data: bytes) -> str | bytes:
    """A tensor of strings may also hold binary data, such as a tokenizer's tables."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
