"""The flags that several commands share, and their values as the keywords of the library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from onnxport.cli import values

Command = TypeVar("Command", bound=Callable[..., Any])
_EVERY = "*"


def _group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _valued(flag: str, metavar: str, help: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(flag, metavar=metavar, help=help, **settings)


def _switch(flag: str, help: str) -> Callable[[Any], Any]:
    return click.option(flag, is_flag=True, help=help)


strict = _group(
    click.option(
        "--strict/--no-strict",
        default=True,
        help="Refuse, or only warn, where it cannot be exact. [default: refuse]",
    )
)
reading = _group(
    _valued("--inputs", "NAMES", "Tensors to take as the inputs: a,b[1,-1,3]."),
    _valued("--outputs", "NAMES", "Tensors to take as the outputs."),
    _valued("--shape", "NAME=DIMS", "Fix or free an input's dims: x=1,3,H,W.", multiple=True),
    _valued("--signature", "KEY", "The signature of a SavedModel or TFLite model."),
    _valued("--tag", "TAGS", "The tags of a SavedModel's graph, with commas between."),
    _valued("--member", "NAME", "The model inside a .task bundle."),
    _valued(
        "--weights", "PATH", "The weights, if they are not beside the graph.", type=click.Path(path_type=Path)
    ),
    _valued("--paddle-version", "VERSION", "The Paddle release that wrote the file, if it doesn't say."),
    _valued(
        "--rules", "FILE", "A Python file of your own rules.", multiple=True, type=click.Path(exists=True)
    ),
    _valued("--custom-ops", "NAME:DOMAIN,...", "Pass these operators on as custom nodes."),
    _switch("--dequantize", "Turn a quantized model into a plain float32 one."),
)
editing = _group(
    _valued("--rename", "OLD=NEW", "Rename an input or output.", multiple=True),
    _valued(
        "--inputs-as-nchw",
        "[NAMES]",
        "Make these inputs, or all of rank 4, NCHW.",
        is_flag=False,
        flag_value=_EVERY,
    ),
    _valued("--outputs-as-nchw", "[NAMES]", "The same for outputs.", is_flag=False, flag_value=_EVERY),
    _valued(
        "--mean", "[NAME=]VALUES", "Subtract this from the input: one value, or one a channel.", multiple=True
    ),
    _valued("--std", "[NAME=]VALUES", "Then divide the input by this.", multiple=True),
    _switch("--fp16", "Compute in float16, but for inputs, outputs and what might overflow."),
)
writing = _group(
    _valued("--opset", "N", "The target opset. [default: 18, or higher if the model needs it]", type=int),
    _valued("--without", "OPERATORS", "Decompose these: HardSigmoid,Gelu."),
    _switch("--primitives", "Decompose all that can be into a small set of operators."),
    click.option("--optimize/--no-optimize", default=True, help="Run the graph passes. [default: on]"),
    _switch("--external-data", "Put the weights in a second file, as happens anyway past 2 GB."),
    strict,
)
_FILE = click.Path(path_type=Path, dir_okay=False)
checking = _group(
    _valued(
        "--data",
        "FILE.npz",
        "The inputs of a call; repeat it for more. [default: made up]",
        multiple=True,
        type=_FILE,
    ),
    _valued("--seed", "N", "The seed of made-up inputs. [default: 0]", type=int, default=0),
    _valued("--python", "PATH", "A Python that has the source's framework. [default: this one]"),
    _valued("--record", "FILE.npz", "Save the inputs and the framework's answers.", type=_FILE),
    _valued("--expect", "FILE.npz", "Check against such a record, with no framework.", type=_FILE),
    _valued("--rtol", "X", "The error allowed, as a share of each value. [default: by type]", type=float),
    _valued("--atol", "X", "The error allowed besides. [default: by type and scale]", type=float),
    _valued("--steps", "N", "The error allowed in a quantized output. [default: measured]", type=float),
    _valued("--report", "FILE.html", "Write a page with the errors along the graph.", type=_FILE),
    _valued(
        "--reproducer",
        "FOLDER",
        "Save a wrong operator there, by itself.",
        type=click.Path(path_type=Path, file_okay=False),
    ),
)
debug = _group(_switch("--debug", "Show the traceback of an error."))


def _names(text: str | None) -> list[str]:
    return values.tensor_list(text)[0]


def _images(text: str | None) -> bool | list[str]:
    return True if text == _EVERY else _names(text)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "outputs": _names,
    "without": _names,
    "custom_ops": values.domains,
    "rename": values.renames,
    "inputs_as_nchw": _images,
    "outputs_as_nchw": _images,
    "mean": values.statistic,
    "std": values.statistic,
}


def keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The values of the `reading` flags, and of any others, as the library takes them."""
    result = {name: _PARSERS[name](value) if name in _PARSERS else value for name, value in given.items()}
    result["inputs"], shapes = values.tensor_list(given["inputs"])
    result["shapes"] = shapes | dict(map(values.named_shape, result.pop("shape")))
    return result
