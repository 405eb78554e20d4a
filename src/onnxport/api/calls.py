"""The parameters of the public functions. The command's flags are these too."""

from dataclasses import dataclass, field

from onnxport.base.diagnostics import Progress
from onnxport.base.errors import UsageError
from onnxport.base.options import PathLike, Switch, given, group, switch
from onnxport.conversion.options import ConvertOptions
from onnxport.translation.options import ReadOptions
from onnxport.verification.options import CheckOptions, VerifyOptions


@group
class _Verifying(ConvertOptions):
    """So that the help lists this flag before those that imply it."""

    verify: Switch = switch("Then compare it with the source, in its framework. The next flags imply it.")


@dataclass(eq=False, repr=False)
class ConvertCall(VerifyOptions, _Verifying):
    """The arguments of `convert`."""

    source: PathLike | bytes | object
    output: PathLike | None = None
    input_signature: object = field(default=None, kw_only=True)
    progress: Progress | None = field(default=None, kw_only=True)

    @property
    def verifies(self) -> bool:
        """With `quantize`, the data is for that."""
        checks = [option for option, _ in given(self, CheckOptions)]
        return self.verify or any(not (self.quantize and option.name == "data") for option in checks)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_error is not None and not (self.quantize and self.max_error >= 0):
            raise UsageError("--max-error goes with --quantize, and must not be negative")
        if self.quantize and self.fp16:
            raise UsageError("give --quantize or --fp16, not both")
        if self.quantize and self.verifies and self.atol is None:
            raise UsageError("a quantized model differs from its source; say by how much it may with --atol")


@dataclass(eq=False, repr=False)
class VerifyCall(VerifyOptions):
    """The arguments of `verify`."""

    source: PathLike | bytes | None
    model: PathLike


@dataclass(eq=False, repr=False)
class LoadCall(ReadOptions):
    """The arguments of `load`."""

    source: PathLike | bytes
