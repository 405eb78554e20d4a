"""Changes to a model's inputs and outputs: their layout, their names, and preprocessing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onnxport.base.errors import UsageError
from onnxport.conversion.options import Statistic
from onnxport.graph.dtypes import Array, is_float
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.rebuild import inline
from onnxport.translation.cutting import find_name
from onnxport.translation.state import NEXT


def normalized(model: Model, mean: Statistic | None, std: Statistic | None, channels_first: bool) -> Model:
    """A model that takes raw values, and computes `(x - mean) / std` itself."""
    means, stds = statistics(model, mean, std, channels_first)

    def normalize(name: str, x: Tensor) -> Tensor:
        if name in means:
            x -= constant(means[name])
        return x / constant(stds[name]) if name in stds else x

    return _wrapped(model, model.graph.inputs, normalize) if means or stds else model


def statistics(
    model: Model, mean: Statistic | None, std: Statistic | None, channels_first: bool
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The means and the deviations by input, in shapes that broadcast against it.

    `channels_first` is the format's habit. It decides only where an input's shape does not.
    """
    inputs = _own_inputs(model)
    means, stds = (
        {name: _per_channel(values, inputs[name], name, channels_first) for name, values in given.items()}
        for given in (_by_input(model, mean, "--mean"), _by_input(model, std, "--std"))
    )
    if not all(values.all() for values in stds.values()):
        raise UsageError("--std must not be zero")
    return means, stds


def _own_inputs(model: Model) -> dict[str, Tensor]:
    pairs = zip(model.input_names, model.graph.inputs, strict=True)
    return {name: x for name, x in pairs if name not in model.defaults}


def _by_input(model: Model, statistic: Statistic | None, flag: str) -> dict[str, list[float]]:
    inputs = _own_inputs(model)
    if statistic is None:
        return {}
    if not isinstance(statistic, Mapping):
        images = [name for name, x in inputs.items() if x.dims is not None and x.rank > 2] or list(inputs)
        if len(images) != 1:
            raise UsageError(f"say which input {flag} is for, as in {flag} NAME=1,2,3: {', '.join(images)}")
        statistic = {images[0]: statistic}
    return {find_name(name, inputs, "input"): np.ravel(values).tolist() for name, values in statistic.items()}


def _per_channel(values: list[float], x: Tensor, name: str, channels_first: bool) -> Array:
    if not is_float(x.dtype):
        raise UsageError(f"input {name!r} is {x.type}; --mean and --std need floats, as --dequantize gives")
    if len(values) == 1:
        return np.array(values[0], x.dtype)
    dims = x.ranked_dims
    candidates = [axis for axis in ((1, -1) if channels_first else (-1, 1)) if len(dims) > max(axis, 0)]
    axis = next((axis for axis in candidates if dims[axis] == len(values)), None)
    if axis is None:
        raise UsageError(f"input {name!r} is {x.type}, which does not have {len(values)} channels")
    return np.array(values, x.dtype).reshape(-1, *[1] * (x.rank - 1 - x.axis(axis)))


def as_nchw(model: Model, inputs: bool | Sequence[str], outputs: bool | Sequence[str]) -> Model:
    """A model whose chosen images are channels first. True chooses every one of rank 4."""
    ins, outs = nchw_names(model, inputs, outputs)
    parameters = [
        parameter(x.moveaxis(-1, 1).type, name) if name in ins else x
        for name, x in zip(model.input_names, model.graph.inputs, strict=True)
    ]
    if not (ins or outs):
        return model
    return _wrapped(
        model,
        parameters,
        lambda name, x: x.moveaxis(1, -1) if name in ins else x,
        lambda name, y: y.moveaxis(-1, 1) if name in outs else y,
    )


def nchw_names(
    model: Model, inputs: bool | Sequence[str], outputs: bool | Sequence[str]
) -> tuple[list[str], list[str]]:
    """The inputs and the outputs that `as_nchw` changes."""
    own_outputs = {
        name: y
        for name, y in zip(model.output_names, model.graph.outputs, strict=True)
        if name.removesuffix(NEXT) not in model.defaults
    }
    return _images(_own_inputs(model), inputs, "input"), _images(own_outputs, outputs, "output")


def _images(values: Mapping[str, Tensor], chosen: bool | Sequence[str], what: str) -> list[str]:
    if isinstance(chosen, bool):
        names = [name for name, x in values.items() if chosen and x.known_rank == 4]
        if chosen and not names:
            raise UsageError(f"the model has no {what} of rank 4 to make NCHW")
        return names
    names = [find_name(name, values, what) for name in chosen]
    for name in names:
        if values[name].known_rank in (None, 0, 1, 2):
            raise UsageError(f"{what} {name!r} is {values[name].type}, which is no image")
    return names


def _wrapped(
    model: Model,
    inputs: Sequence[Tensor],
    before: Callable[[str, Tensor], Tensor],
    after: Callable[[str, Tensor], Tensor] = lambda _, y: y,
) -> Model:
    with builder.new_graph():
        results = inline(model.graph, list(map(before, model.input_names, inputs)))
        return replace(model, graph=Graph(inputs, list(map(after, model.output_names, results))))


def renamed(model: Model, names: Mapping[str, str]) -> Model:
    """A variable's `v.next` follows its `v`."""
    known = [*model.input_names, *model.output_names]
    changes = {find_name(old, known, "input or output"): new for old, new in names.items()}
    changes = {old + NEXT: new + NEXT for old, new in changes.items() if old in model.defaults} | changes
    results = [changes.get(name, name) for name in dict.fromkeys(known)]
    if clash := next((repr(name) for name in results if not name or results.count(name) > 1), None):
        raise UsageError(f"--rename must leave each input and output a name of its own, not {clash}")
    return replace(
        model,
        input_names=[changes.get(name, name) for name in model.input_names],
        output_names=[changes.get(name, name) for name in model.output_names],
        defaults={changes.get(name, name): data for name, data in model.defaults.items()},
    )
