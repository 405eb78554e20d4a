"""The errors that a conversion can end in."""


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
