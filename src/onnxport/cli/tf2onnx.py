"""`onnxport tf2onnx`: the flags of `python -m tf2onnx.convert`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from onnxport.base.errors import UsageError
from onnxport.base.flag_values import names as _names
from onnxport.base.flag_values import tensor_list
from onnxport.cli import flags
from onnxport.cli.convert import describe, echo_messages
from onnxport.cli.terminal import echo, reporting_errors
from onnxport.translation.options import ReadOptions

_SOURCES = ("saved_model", "graphdef", "checkpoint", "keras", "tflite", "tfjs")
_NEEDLESS = {
    "extra_opset": "the domains that a model needs are added by themselves",
    "load_op_libraries": "TensorFlow is not loaded",
    "continue_on_error": "all unsupported operators are listed at once, and no broken file is written",
    "use_default": "a default that --inputs does not name is always used",
    "verbose": "the summary is always printed",
}
_REFUSED = {
    "concrete_function": "only signatures can be converted; choose one with --signature_def",
    "target": "see --without and --primitives of `onnxport convert`",
    "output_frozen_graph": "no frozen graph is made",
}


@click.command(
    epilog="""\b
Examples:
  onnxport tf2onnx --saved-model model/ --opset 18 --output model.onnx
  onnxport tf2onnx --graphdef frozen.pb --inputs x:0 --outputs y:0 --output model.onnx"""
)
@click.option("--saved-model", help="A SavedModel's folder.")
@click.option("--graphdef", "--input", help="A frozen graph.")
@click.option("--checkpoint", help="A checkpoint's .meta file.")
@click.option("--keras", help="A Keras file.")
@click.option("--tflite", help="A TFLite file.")
@click.option("--tfjs", help="A TensorFlow.js model.json.")
@click.option("--output", help="The file to write.")
@click.option("--opset", type=int, help="[default: 15]")
@click.option("--tag", help="The tags of a SavedModel's graph.")
@click.option("--signature_def", help="The signature of a SavedModel.")
@click.option("--inputs", help="The input tensors: x:0,y:0[1,-1,3].")
@click.option("--outputs", help="The output tensors.")
@click.option("--ignore_default", help="Placeholders with a default that become inputs.")
@click.option("--rename-inputs", help="New names, in order.")
@click.option("--rename-outputs", help="New names, in order.")
@click.option("--use-graph-names", is_flag=True, help="Name a SavedModel's tensors as its function does.")
@click.option("--inputs-as-nchw", help="Inputs to make NCHW.")
@click.option("--outputs-as-nchw", help="Outputs to make NCHW.")
@click.option("--dequantize", is_flag=True, help="Turn a quantized model into a float32 one.")
@click.option("--custom-ops", help="Operators to pass on, as Name or Name:domain.")
@click.option("--large_model", is_flag=True, help="Write a zip of the graph and its weights.")
@flags.of(ReadOptions, "strict")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
@click.option("--extra_opset", hidden=True)
@click.option("--load_op_libraries", hidden=True)
@click.option("--continue_on_error", is_flag=True, hidden=True)
@click.option("--use_default", hidden=True)
@click.option("--verbose", "-v", count=True, hidden=True)
@click.option("--concrete_function", hidden=True)
@click.option("--target", hidden=True)
@click.option("--output_frozen_graph", hidden=True)
def tf2onnx(debug: bool, **given: Any) -> None:
    """Convert with the flags, default opset and names of tf2onnx."""
    sources = [name for name in _SOURCES if given[name]]
    if len(sources) != 1:
        raise click.UsageError(
            "give one of --saved-model, --graphdef, --checkpoint, --keras, --tflite and --tfjs"
        )
    with reporting_errors(debug):
        from onnxport.compat._tensorflow import DEFAULT_DOMAIN, run, signature_keys

        for name in filter(given.get, _REFUSED):
            raise UsageError(f"--{name} is not supported: {_REFUSED[name]}")
        for name in filter(given.get, _NEEDLESS):
            echo(f"notice: --{name} has no effect: {_NEEDLESS[name]}", err=True)
        inputs, shapes = tensor_list(given["inputs"])
        custom = (item.partition(":") for item in _names(given["custom_ops"]))
        choice = ReadOptions(signature=given["signature_def"], tag=given["tag"])
        keys = signature_keys(Path(given["saved_model"]), choice) if given["saved_model"] else {}

        def keyed(names: Sequence[str]) -> list[str]:
            return [keys.get(name, name) for name in names]

        renames = sources[0] in ("saved_model", "keras") or given["rename_inputs"] or given["rename_outputs"]
        result, _ = run(
            Path(given[sources[0]]),
            given["output"],
            (lambda inputs, outputs: _named(inputs, outputs, given, keys)) if renames else None,
            opset=given["opset"],
            large_model=given["large_model"],
            # tf2onnx traces a Keras model as a dict by its output layers, which TensorFlow sorts.
            order=(lambda _, tensor: tensor) if given["keras"] and not given["outputs"] else None,
            inputs=list(
                dict.fromkeys(
                    keyed(inputs) + [f"{x.removesuffix(':0')}:0" for x in _names(given["ignore_default"])]
                )
            ),
            outputs=keyed(_names(given["outputs"])),
            shapes=dict(zip(keyed(list(shapes)), shapes.values(), strict=True)),
            signature=given["signature_def"],
            tag=given["tag"],
            dequantize=given["dequantize"],
            strict=given["strict"],
            custom_ops={name: domain or DEFAULT_DOMAIN for name, _, domain in custom},
            inputs_as_nchw=keyed(_names(given["inputs_as_nchw"])),
            outputs_as_nchw=keyed(_names(given["outputs_as_nchw"])),
        )
    echo_messages(result)
    echo(*describe(result) if result.path else ["the model converts; give --output to write it"])


def _named(
    inputs: list[str], outputs: list[str], given: dict[str, Any], keys: Mapping[str, str]
) -> tuple[Sequence[str], Sequence[str]]:
    from onnxport.compat._tensorflow import argument_name, graph_output_names

    # tf2onnx takes the names from a traced function, whose arguments TensorFlow writes in lower case.
    if given["saved_model"] and not given["inputs"]:
        inputs = list(map(argument_name, inputs))
    # Tensors keep the names by which they were chosen.
    chosen_inputs, chosen_outputs = tensor_list(given["inputs"])[0], _names(given["outputs"])
    inputs = [next((x for x in chosen_inputs if keys.get(x) == name), name) for name in inputs]
    outputs = [next((y for y in chosen_outputs if keys.get(y) == name), name) for name in outputs]
    if given["keras"] or (given["saved_model"] and given["use_graph_names"]):
        inputs = [name if ":" in name else f"{name}:0" for name in inputs]
        outputs = outputs if given["outputs"] else graph_output_names(len(outputs))
    named = []
    for kind, names in (("inputs", inputs), ("outputs", outputs)):
        chosen = _names(given[f"rename_{kind}"]) or names
        if len(chosen) != len(names):
            raise UsageError(f"--rename-{kind} has {len(chosen)} names for {len(names)} {kind}")
        named.append(chosen)
    return named[0], named[1]
