"""The options that choose what is read from a model, and how it is translated."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from onnxport.base import flag_values
from onnxport.base.options import (
    File,
    Names,
    Option,
    PathLike,
    Switch,
    Text,
    file,
    group,
    names,
    paths_in,
    switch,
    text,
    unless_none,
)

Shape: TypeAlias = Sequence[int | str | None]
# A function that `rule` has marked, or a Python file of such functions.
RuleSource: TypeAlias = Callable[..., Any] | PathLike


def _as_rule_sources(given: RuleSource | Iterable[RuleSource]) -> tuple[RuleSource, ...]:
    return (given,) if callable(given) or isinstance(given, str | os.PathLike) else tuple(given)


def _as_batch(given: int | str) -> int | str:
    if isinstance(given, str) and given.isidentifier():
        return given
    if (size := int(given)) < 1:
        raise ValueError("give a positive number, or a name")
    return size


@group
class ReadOptions:
    inputs: Names = names("NAMES", "Tensors to take as the inputs: a,b[1,-1,3].")
    outputs: Names = names("NAMES", "Tensors to take as the outputs.")
    shapes: Option[Mapping[str, Shape] | None, Mapping[str, Shape]] = Option(
        lambda given: dict(given or {}),
        None,
        "NAME=DIMS",
        "Fix or free an input's dims: x=1,3,H,W.",
        parse=flag_values.named_shapes,
        repeats=True,
        flag="--shape",
    )
    batch: Option[int | str | None, int | str | None] = Option(
        unless_none(_as_batch), None, "N", "Fix the batch of every input, or free it under a name."
    )
    signature: Text = text("KEY", "The signature of a SavedModel or TFLite model.", needs_format=True)
    signature_names: Switch = switch("Name a TFLite model's ends by its signature's keys.", needs_format=True)
    tag: Text = text("TAGS", "The tags of a SavedModel's graph, with commas between.", needs_format=True)
    member: Text = text("NAME", "The model inside a .task bundle.", needs_format=True)
    weights: File = file(
        "PATH", "The weights, if they are not beside the graph.", needs_format=True, reads=paths_in
    )
    saver: Text = text(
        "SCOPE", "The Saver that reads a checkpoint, if the graph has several.", needs_format=True
    )
    trace: Option[bool | PathLike, bool | PathLike] = Option(
        lambda given: given,
        False,
        "[PYTHON]",
        "Have Keras load the model, run its code and trace it.",
        parse=lambda text: text == "*" or text,
        bare="*",
        needs_format=True,
    )
    custom_objects: File = file(
        "FILE.py",
        "The classes that Keras needs for that; it implies --trace.",
        needs_format=True,
        reads=paths_in,
    )
    paddle_version: Text = text(
        "VERSION", "The Paddle release that wrote the file, if it doesn't say.", needs_format=True
    )
    dequantize: Switch = switch("Turn a quantized TFLite model into a plain float32 one.", needs_format=True)
    rules: Option[RuleSource | Iterable[RuleSource], tuple[RuleSource, ...]] = Option(
        _as_rule_sources,
        (),
        "FILE",
        "A Python file of your own rules.",
        parse=tuple,
        repeats=True,
        reads=paths_in,
    )
    custom_ops: Option[Mapping[str, str] | None, Mapping[str, str]] = Option(
        lambda given: dict(given or {}),
        None,
        "NAME:DOMAIN,...",
        "Pass these operators on as custom nodes.",
        parse=flag_values.domains,
    )
    strict: Switch = switch("Refuse, or only warn, where it cannot be exact. [default: refuse]", default=True)
