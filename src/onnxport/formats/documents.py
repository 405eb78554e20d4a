"""JSON as models hold it, whose damage is reported where it is met."""

import json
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
