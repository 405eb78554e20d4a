"""A model's inputs and outputs: their names, shapes and types."""

from collections.abc import Iterator
from typing import Any

from onnxport.base.errors import InvalidModelError, UsageError
from onnxport.formats.keras.config import MODELS, Layer, Port
from onnxport.translation.options import ReadOptions


def named(ports: Any) -> Iterator[tuple[str, Port]]:
    """By their keys in a dict, or else by their layers. A name that repeats gets a number."""

    def visit(value: Any, key: str | None) -> Iterator[tuple[str, Port]]:
        if isinstance(value, Port):
            yield key or value.layer, value
        elif isinstance(value, dict):
            for inner, item in value.items():
                yield from visit(item, f"{key}_{inner}" if key else inner)
        elif isinstance(value, list):
            for item in value:
                yield from visit(item, key)
        else:
            raise InvalidModelError(f"{value!r} is an input or output of the model, but none of its layers")

    taken: set[str] = set()
    for stem, port in visit(ports, None):
        name, repeats = stem, 0
        while name in taken:
            repeats += 1
            name = f"{stem}_{repeats}"
        taken.add(name)
        yield name, port


def first_input(model: Layer, options: ReadOptions) -> tuple[str, Layer]:
    """A Sequential model's input: its name, and a layer that has its shape and type."""
    if not model.layers:
        raise InvalidModelError("the model has no layers")
    first = model.layers[0]
    name = first.name if first.kind == "InputLayer" else f"{first.name}_input"
    while first.kind in MODELS and first.layers:
        first = first.layers[0]
    if shape_of(first) is not None:
        return name, first
    shape = model.config.get("build_input_shape")
    if shape is None and name not in options.shapes:
        raise UsageError(f"the model does not tell its input's shape; give it, as in --shape {name}=N,28,28")
    return name, Layer("InputLayer", name, {"batch_shape": shape})


def input_dtype(layer: Layer) -> str:
    return (layer.policy or "float32").removeprefix("mixed_")


def layer_at(port: object, model: Layer) -> Layer:
    found = [layer for layer in model.layers if isinstance(port, Port) and layer.name == port.layer]
    if not found:
        raise InvalidModelError(f"{port!r:.80} is an input of {model.name!r}, but none of its layers")
    return found[0]


def shape_of(layer: Layer) -> Any:
    return layer.config.get("batch_shape", layer.config.get("batch_input_shape"))
