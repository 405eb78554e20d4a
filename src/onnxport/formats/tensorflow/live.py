"""Has TensorFlow save a live function, which is then converted as any SavedModel is."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxport.base.errors import UsageError
from onnxport.formats.format import Saved


def save_function(function: Any, folder: Path, signature: Any) -> Saved:
    if hasattr(function, "get_concrete_function"):
        signature = function.input_signature if signature is None else signature
        if signature is None:
            raise UsageError("the function's inputs are not known; give input_signature=[tf.TensorSpec(...)]")
        concrete = function.get_concrete_function(*signature)
    else:
        concrete, signature = function, function.structured_input_signature[0]
    names = [tensor.name.split(":")[0].lower() for tensor in concrete.inputs]
    return save_signature(function, list(concrete.variables), folder, signature, names, None)


def save_signature(
    function: Callable[..., Any],
    state: Any,
    folder: Path,
    signature: Any,
    input_names: Sequence[str],
    output_names: Sequence[str] | None,
) -> Saved:
    tf, outputs, keys = sys.modules["tensorflow"], list[str](), list[str]()
    specs = [
        tf.TensorSpec(spec.shape, spec.dtype, spec.name or (input_names[i] if input_names else f"args_{i}"))
        for i, spec in enumerate(tf.nest.flatten(signature))
    ]

    def flat(*arguments: Any) -> dict[str, Any]:
        results = function(*tf.nest.pack_sequence_as(signature, list(arguments)))
        tensors = tf.nest.flatten(results)
        if isinstance(results, Mapping) and len(results) == len(tensors):
            outputs[:], keys[:] = sorted(results), results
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
    return Saved(folder, [spec.name for spec in specs], outputs, keys)
