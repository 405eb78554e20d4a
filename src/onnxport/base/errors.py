"""The errors that a conversion can end in."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxport.api.converting import Conversion


class ConversionError(Exception):
    """The base of every error that onnxport raises on purpose."""


class UsageError(ConversionError):
    """An argument is wrong, or a choice that the model needs is missing."""


class InvalidModelError(ConversionError):
    """The model is damaged, incomplete or inconsistent."""


class UnsupportedError(ConversionError):
    """The model is sound, but uses something that cannot be converted."""


class OpsetError(UnsupportedError):
    """The target opset cannot express the model."""

    working_opset: int | None = None  # the lowest that can


class VerificationError(ConversionError):
    """The model was converted, but did not prove to match its source."""

    def __init__(self, conversion: "Conversion"):
        super().__init__(conversion)
        self.conversion = conversion

    def __str__(self) -> str:
        return f"the converted model was not verified:\n{self.conversion.verification}"
