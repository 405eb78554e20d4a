"""What JAX calls a module's inputs, its outputs and their free sizes."""

import re
from collections.abc import Iterable, Sequence

from onnxport.formats.stablehlo.exported import Argument
from onnxport.formats.stablehlo.module import CALL, WRAPPED, Function, Module, Shaped, Value

_STEP = re.compile(r"""\['([^']*)'\]|\["([^"]*)"\]|\[<flat index (\d+)>\]|([^\[\].]+)""")
_SPECIFICATION = re.compile(r"\.shape = \((.*?)\)(?=,[a-z]|\. |\.$)")
_COMMA_OUTSIDE_CALLS = re.compile(r",(?![^(]*\))")
_LONGEST_MESSAGE = 1 << 16


def is_platform_index(function: Function, position: int) -> bool:
    constant = function.argument_attrs[position].get("jax.global_constant")
    return isinstance(constant, str) and constant == "_platform_index"


def input_names(module: Module, arguments: Sequence[Value]) -> list[str]:
    """`batch['x']` is `batch_x`. One without a location has an empty name."""
    # With free sizes, `main` only works them out, and the locations are in the function that it calls.
    inner = {
        operand: parameter.label
        for call in module.entry.body.operations
        if call.name == CALL
        if (callee := module.function(call.attrs.get("callee"))).name == WRAPPED
        for operand, parameter in zip(call.operands, callee.body.arguments, strict=False)
    }
    return ["_".join(_steps(value.label or inner.get(value, ""))) for value in arguments]


def with_dropped(names: Sequence[str], arguments: Sequence[Argument]) -> list[str]:
    """The names of all arguments, from those of the kept ones. A dropped one is named like its siblings."""

    def ending(argument: Argument) -> str:
        return "".join(f"_{key}" for key in argument.path[1:])

    kept = dict(zip((k for k, argument in enumerate(arguments) if argument.is_kept), names, strict=True))
    stems = {key: key for argument in arguments if isinstance(key := argument.path[0], str)} | {
        arguments[k].path[0]: name.removesuffix(ending(arguments[k]))
        for k, name in kept.items()
        if name and name.endswith(ending(arguments[k]))
    }
    return [
        kept.get(k) or (stems[argument.path[0]] + ending(argument) if argument.path[0] in stems else "")
        for k, argument in enumerate(arguments)
    ]


def output_name(function: Function, position: int) -> str:
    """`result['top']` is `top`, and `result[1]` is `output_1`."""
    path = function.result_attrs[position].get("jax.result_info")
    path = path.removeprefix("result") if isinstance(path, str) else ""
    is_positional = not path or re.match(r"\[\d", path)
    return "_".join(["output"] * bool(is_positional) + (_steps(path) or [str(position)]))


def distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, name in enumerate(names):
        while name in taken:
            name += f"_{position}"
        taken[name] = None
    return list(taken)


def size_names(module: Module, arguments: Sequence[Value]) -> dict[Value, Sequence[str]]:
    """For each argument with free sizes, what all its sizes are called, such as `n` or `2*n`.

    Only the messages of the assertions hold them, in the order of the arguments.
    """
    free = {x: x.type.dims for x in arguments if isinstance(x.type, Shaped) and None in x.type.dims}
    messages = (operation.attrs.get("error_message") for operation in module.entry.body.operations)
    message = next((text for text in messages if isinstance(text, str)), "")[:_LONGEST_MESSAGE]
    listed = message.partition("specifications: ")[2].partition(" Obtained")[0]
    shapes = [
        [size.strip() for size in _COMMA_OUTSIDE_CALLS.split(shape.removesuffix(","))]
        for shape in _SPECIFICATION.findall(listed)
    ]
    found = [
        [int(size) if size.isdecimal() and len(size) < 20 else None for size in shape] for shape in shapes
    ]
    return dict(zip(free, shapes, strict=True)) if found == list(map(list, free.values())) else {}


def _steps(path: str) -> list[str]:
    return ["".join(groups) for groups in _STEP.findall(path)]
