"""The functions of `tf2onnx.convert`. Each gives the ModelProto, and its external tensors if it is large."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

from onnxport.base.errors import UsageError
from onnxport.base.options import PathLike
from onnxport.compat._shared import Naming, pass_on
from onnxport.compat._tensorflow import DEFAULT_DOMAIN, Result, graph_output_names, run
from onnxport.formats import save_live

__all__ = ["convert", "from_function", "from_graph_def", "from_keras", "from_tflite"]

_Names: TypeAlias = Sequence[str] | None
_Shapes: TypeAlias = Mapping[str, Sequence[int | None]] | None


def _from_source(
    source: Path | bytes, naming: Naming | None, given: dict[str, Any], **options: Any
) -> Result:
    """`given` holds the arguments that all four functions share."""
    for name in ("custom_op_handlers", "custom_rewriter", "optimizers"):
        if given.get(name):
            raise UsageError(
                f"{name} works on tf2onnx's own graph; write a rule and pass it to onnxport.convert"
            )
    if given["target"]:
        raise UsageError("target is not supported; onnxport.convert takes without= and primitives= instead")
    if given["extra_opset"]:
        pass_on(["extra_opset is not needed: the domains that a model needs are added by themselves"])
    custom_ops = given["custom_ops"] or {}
    result, returned = run(
        source,
        given["output_path"],
        naming,
        opset=given["opset"],
        large_model=given["large_model"],
        custom_ops=custom_ops
        if isinstance(custom_ops, Mapping)
        else dict.fromkeys(custom_ops, DEFAULT_DOMAIN),
        inputs_as_nchw=given["inputs_as_nchw"] or (),
        outputs_as_nchw=given["outputs_as_nchw"] or (),
        shapes=given["shape_override"],
        strict=given["strict"],
        **options,
    )
    pass_on(result.warnings)
    return returned


def _from_live(model: Any, naming: Naming, given: dict[str, Any], keeps_dict_order: bool = False) -> Result:
    given["shape_override"] = {k.removesuffix(":0"): v for k, v in (given["shape_override"] or {}).items()}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        saved = save_live(model, Path(folder), given["input_signature"])
        outputs = (keeps_dict_order and saved.keys) or saved.outputs
        return _from_source(saved.path, naming, given, inputs=saved.inputs, outputs=outputs)


def _unnamed_outputs(inputs: list[str], outputs: list[str]) -> tuple[list[str], list[str]]:
    are_unnamed = outputs == [f"output_{index}" for index in range(len(outputs))]
    return inputs, graph_output_names(len(outputs)) if are_unnamed else outputs


def _keras_outputs(layers: Sequence[str], is_keras_3: bool) -> Naming:
    """The output layers' names come before a dict's keys. A subclassed model has none."""

    def naming(inputs: list[str], outputs: list[str]) -> tuple[Sequence[str], Sequence[str]]:
        if len(set(layers)) == len(outputs):
            return inputs, layers
        numbered = [f"output_{index}" for index in range(len(outputs) + 1)]
        is_numbered_from_1 = not is_keras_3 and outputs == numbered[:-1]
        return (inputs, numbered[1:]) if is_numbered_from_1 else _unnamed_outputs(inputs, outputs)

    return naming


def from_keras(
    model: Any,
    input_signature: Any = None,
    opset: int | None = None,
    custom_ops: Any = None,
    custom_op_handlers: Any = None,
    custom_rewriter: Any = None,
    inputs_as_nchw: _Names = None,
    outputs_as_nchw: _Names = None,
    extra_opset: Any = None,
    shape_override: _Shapes = None,
    target: Any = None,
    large_model: bool = False,
    output_path: PathLike | None = None,
    optimizers: Any = None,
    *,
    strict: bool = True,
) -> Result:
    given, layers = locals(), getattr(model, "output_names", None) or ()
    is_keras_3 = not hasattr(model, "save_spec")
    return _from_live(model, _keras_outputs(layers, is_keras_3), given, is_keras_3 and not layers)


def from_function(
    function: Any,
    input_signature: Any = None,
    opset: int | None = None,
    custom_ops: Any = None,
    custom_op_handlers: Any = None,
    custom_rewriter: Any = None,
    inputs_as_nchw: _Names = None,
    outputs_as_nchw: _Names = None,
    extra_opset: Any = None,
    shape_override: _Shapes = None,
    target: Any = None,
    large_model: bool = False,
    output_path: PathLike | None = None,
    *,
    strict: bool = True,
) -> Result:
    return _from_live(function, _unnamed_outputs, locals())


def from_graph_def(
    graph_def: Any,
    name: str | None = None,
    input_names: _Names = None,
    output_names: _Names = None,
    opset: int | None = None,
    custom_ops: Any = None,
    custom_op_handlers: Any = None,
    custom_rewriter: Any = None,
    inputs_as_nchw: _Names = None,
    outputs_as_nchw: _Names = None,
    extra_opset: Any = None,
    shape_override: _Shapes = None,
    target: Any = None,
    large_model: bool = False,
    tensors_to_rename: Mapping[str, str] | None = None,
    output_path: PathLike | None = None,
    *,
    strict: bool = True,
) -> Result:
    given, renames = locals(), tensors_to_rename or {}

    def naming(inputs: list[str], outputs: list[str]) -> tuple[list[str], list[str]]:
        return [renames.get(x, x) for x in inputs], [renames.get(y, y) for y in outputs]

    source = graph_def.SerializeToString()
    return _from_source(
        source, naming if renames else None, given, inputs=input_names or (), outputs=output_names or ()
    )


def from_tflite(
    tflite_path: PathLike,
    input_names: _Names = None,
    output_names: _Names = None,
    opset: int | None = None,
    custom_ops: Any = None,
    custom_op_handlers: Any = None,
    custom_rewriter: Any = None,
    inputs_as_nchw: _Names = None,
    outputs_as_nchw: _Names = None,
    extra_opset: Any = None,
    shape_override: _Shapes = None,
    target: Any = None,
    large_model: bool = False,
    output_path: PathLike | None = None,
    *,
    strict: bool = True,
) -> Result:
    return _from_source(
        Path(tflite_path), None, locals(), inputs=input_names or (), outputs=output_names or ()
    )


# So that `tf2onnx.convert.from_keras` works after `from onnxport.compat import tf2onnx`.
convert = SimpleNamespace(
    from_keras=from_keras, from_function=from_function, from_graph_def=from_graph_def, from_tflite=from_tflite
)
