"""Models that are live objects. Their own framework saves them, and the file is converted as any other.

The framework is imported already, since the caller holds one of its objects.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnxport.base.errors import UsageError


class Saved(NamedTuple):
    path: Path
    # In the object's own order, which a SavedModel's signature forgets.
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()


def save(model: Any, folder: Path, signature: Any = None) -> Saved:
    """`signature` describes the inputs: a list of `tf.TensorSpec` or of Paddle's `InputSpec`."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "paddle" in packages:
        sys.modules["paddle"].jit.save(model, str(folder / "model"), signature)
        return Saved(folder)
    if packages & {"keras", "tf_keras"}:
        return _save_keras(model, folder, signature)
    if "tensorflow" in packages and callable(model):
        return _save_function(model, folder, signature)
    raise UsageError(
        f"cannot convert a {type(model).__name__}; give a path, a file's bytes, a Keras model, "
        "a tf.function or a Paddle layer"
    )


def _save_keras(model: Any, folder: Path, signature: Any) -> Saved:
    keras = sys.modules.get("keras")
    if keras and isinstance(model, keras.Model) and keras.backend.backend() != "tensorflow":
        model.save(folder / "model.keras")
        return Saved(folder)
    # As a function, so that custom and subclassed layers convert too.
    tf = sys.modules["tensorflow"]
    if signature is None:
        inputs = getattr(model, "inputs", None) if getattr(model, "built", True) else None
        if not inputs:
            raise UsageError("the model's inputs are not known; give input_signature=[tf.TensorSpec(...)]")
        structure = getattr(model, "input", inputs) if len(inputs) > 1 else inputs[0]
        signature = [
            tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype, x.name.split(":")[0]), structure)
        ]
    takes_one = len(signature) == 1 or not getattr(model, "inputs", None)

    def call(*arguments: Any) -> Any:
        return model(*arguments, training=False) if takes_one else model(list(arguments), training=False)

    return _save_signature(call, model, folder, signature, [], getattr(model, "output_names", None))


def _save_function(function: Any, folder: Path, signature: Any) -> Saved:
    if hasattr(function, "get_concrete_function"):
        signature = function.input_signature if signature is None else signature
        if signature is None:
            raise UsageError("the function's inputs are not known; give input_signature=[tf.TensorSpec(...)]")
        concrete = function.get_concrete_function(*signature)
    else:
        concrete, signature = function, function.structured_input_signature[0]
    names = [tensor.name.split(":")[0].lower() for tensor in concrete.inputs]
    return _save_signature(function, list(concrete.variables), folder, signature, names, None)


def _save_signature(
    function: Callable[..., Any],
    state: Any,
    folder: Path,
    signature: Any,
    input_names: Sequence[str],
    output_names: Sequence[str] | None,
) -> Saved:
    tf, outputs = sys.modules["tensorflow"], list[str]()
    specs = [
        tf.TensorSpec(spec.shape, spec.dtype, spec.name or (input_names[i] if input_names else f"args_{i}"))
        for i, spec in enumerate(tf.nest.flatten(signature))
    ]

    def flat(*arguments: Any) -> dict[str, Any]:
        results = function(*tf.nest.pack_sequence_as(signature, list(arguments)))
        tensors = tf.nest.flatten(results)
        if isinstance(results, Mapping) and len(results) == len(tensors):
            outputs[:] = sorted(results)
        elif output_names and len(set(output_names)) == len(tensors):
            outputs[:] = output_names
        else:
            outputs[:] = [f"output_{index}" for index in range(len(tensors))]
        return dict(zip(outputs, tensors, strict=True))

    holder, serve = (
        tf.Module(),
        tf.function(flat, input_signature=specs, autograph=False).get_concrete_function(),
    )
    holder.state, holder.captured = state, list(serve.variables)
    tf.saved_model.save(holder, str(folder), signatures=serve)
    return Saved(folder, [spec.name for spec in specs], outputs)
