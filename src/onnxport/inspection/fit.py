"""Whether a runtime can take a model."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Fit:
    target: str
    verdict: Literal["as it is", "once converted", "no"]
    reasons: tuple[str, ...]
