"""What the two stand-ins have in common."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

from onnxport.api.calls import ConvertCall
from onnxport.api.converting import Conversion, begun, finish
from onnxport.base.diagnostics import notify
from onnxport.base.errors import OpsetError
from onnxport.conversion.paths import Paths
from onnxport.conversion.pipeline import compile_model
from onnxport.conversion.reading import Reading
from onnxport.tensor.nodes import Model

# Given the names that onnxport would use for the inputs and the outputs, the ones to use instead.
Naming = Callable[[list[str], list[str]], tuple[Sequence[str], Sequence[str]]]
# From an output's name and that of its tensor in the source, what the outputs are sorted by.
Order = Callable[[str, str], str | int]


def convert(
    call: ConvertCall,
    naming: Naming | None,
    may_rise: bool,
    paths: Paths | None = None,
    order: Order | None = None,
    reverses_inputs: bool = False,
) -> Conversion:
    """At the call's opset or, if that `may_rise`, at the lowest above it that works."""
    with begun(call, paths) as (job, reading):
        reading = reading if order is None else _reordered(reading, order)
        model = (_with_inputs_reversed(reading) if reverses_inputs else reading).translate()
        call = call if naming is None else _renaming(call, model, naming)
        try:
            skeleton = compile_model(model, reading, call)
        except OpsetError as error:
            if not may_rise or error.working_opset is None:
                raise
            notify(f"the opset is {error.working_opset}, since {call.opset} cannot express the model")
            skeleton = compile_model(model, reading, replace(call, opset=error.working_opset))
        return finish(job, reading, skeleton)


def _reordered(reading: Reading, order: Order) -> Reading:
    stored = reading.stored
    pairs = zip(stored.output_names or stored.graph.outputs, stored.graph.outputs, strict=True)
    names, tensors = zip(*sorted(pairs, key=lambda pair: order(*pair)), strict=True)
    graph = replace(stored.graph, outputs=tensors)
    return replace(reading, stored=replace(stored, graph=graph, output_names=names))


def _with_inputs_reversed(reading: Reading) -> Reading:
    stored = reading.stored
    graph = replace(stored.graph, inputs=stored.graph.inputs[::-1])
    names = stored.input_names and stored.input_names[::-1]
    return replace(reading, stored=replace(stored, graph=graph, input_names=names))


def _renaming(call: ConvertCall, model: Model, naming: Naming) -> ConvertCall:
    """The other tools choose images by their new names, where onnxport goes by the old."""
    state = len(model.defaults)
    inputs, outputs = (list(names[: len(names) - state]) for names in (model.input_names, model.output_names))
    new_inputs, new_outputs = naming(inputs, outputs)
    rename = dict(zip([*inputs, *outputs], [*new_inputs, *new_outputs], strict=True))
    own = {new: old for old, new in rename.items()}

    def by_old_names(images: bool | Sequence[str]) -> bool | list[str]:
        if isinstance(images, bool):
            return images
        return [own.get(name, own.get(name.removesuffix(":0"), name)) for name in images]

    return replace(
        call,
        rename=rename,
        inputs_as_nchw=by_old_names(call.inputs_as_nchw),
        outputs_as_nchw=by_old_names(call.outputs_as_nchw),
    )


def pass_on(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
