"""The options of a conversion, beyond those that choose what is read."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from onnxport.base import flag_values
from onnxport.base.options import (
    File,
    Names,
    Number,
    Option,
    Switch,
    Text,
    as_names,
    file,
    group,
    names,
    number,
    switch,
    text,
    unless_none,
)
from onnxport.translation.options import ReadOptions

if TYPE_CHECKING:
    from onnxport.runtimes.runtime import Runtime

# One number or one for each channel; or those by input name.
Statistic: TypeAlias = float | Sequence[float] | Mapping[str, float | Sequence[float]]
_Statistic: TypeAlias = Option[Statistic | None, Statistic | None]
# Names, or True for every tensor of rank 4.
_Images: TypeAlias = Option[bool | str | Sequence[str], bool | tuple[str, ...]]

_MODES = ("weights", "weights-int4", "static")


def _as_mode(given: str) -> str:
    if given not in _MODES:
        raise ValueError(f"the modes are {', '.join(_MODES)}")
    return given


def _images(help: str) -> _Images:
    return Option(
        lambda given: given if isinstance(given, bool) else as_names(given),
        False,
        "[NAMES]",
        help,
        parse=lambda text: text == "*" or flag_values.names(text),
        bare="*",
    )


def _statistic(help: str) -> _Statistic:
    return Option(lambda given: given, None, "[NAME=]VALUES", help, parse=flag_values.statistic, repeats=True)


@group
class EditOptions(ReadOptions):
    """All that changes what the model takes and gives, which `verify` must know of too."""

    rename: Option[Mapping[str, str] | None, Mapping[str, str]] = Option(
        lambda given: dict(given or {}),
        None,
        "OLD=NEW",
        "Rename an input or output.",
        parse=flag_values.renames,
        repeats=True,
    )
    inputs_as_nchw: _Images = _images("Make these inputs, or all of rank 4, NCHW.")
    outputs_as_nchw: _Images = _images("The same for outputs.")
    mean: _Statistic = _statistic("Subtract this from the input: one value, or one a channel.")
    std: _Statistic = _statistic("Then divide the input by this.")
    fp16: Switch = switch("Compute in float16, but for inputs, outputs and what might overflow.")
    target: Text = text("NAME[==VERSION]", "The runtime to convert for. [default: a portable file]")
    target_python: File = file("PATH", "A Python that has that runtime, where it is run. [default: this one]")

    @cached_property
    def runtime(self) -> "Runtime":
        from onnxport import runtimes  # which the command's help does without

        return runtimes.named(self.target, self.target_python)


@group
class ConvertOptions(EditOptions):
    opset: Number[int] = number(int, "N", "The target opset. [default: the target's, or 18 and up as needed]")
    without: Names = names("OPERATORS", "Decompose these: HardSigmoid,Gelu.")
    primitives: Switch = switch("Decompose all that can be into a small set of operators.")
    quantize: Text = Option(
        unless_none(_as_mode), None, "MODE", f"Round to integers: {', '.join(_MODES)}. The last needs --data."
    )
    max_error: Number[float] = number(
        float, "X", "Leave layers in floats until the error on --data is within X."
    )
    optimize: Switch = switch("Run the graph passes. [default: on]", default=True)
    external_data: Switch = switch("Put the weights in a second file, as happens anyway past 2 GB.")
