"""Which onnxruntime is installed. Importing it, or the packages' metadata, would slow every conversion."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def installed_release() -> str | None:
    """Such as 1.18, for its GPU builds too."""
    spec = find_spec("onnxruntime")
    source = Path(spec.origin).read_bytes() if spec and spec.origin else b""
    found = re.search(rb'^__version__ = "(\d+\.\d+)', source, re.MULTILINE)
    return found[1].decode() if found else None
