"""Loads a Keras model with its code, and saves it as a SavedModel. It runs in the user's Python.

The argument is a JSON request. The names of the inputs and outputs, or the error, go to the file `reply`.
"""

from __future__ import annotations

import importlib.util
import inspect
import json
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any


def _custom_objects(path: str | None) -> dict[str, Any]:
    """All that the file defines or imports, and whatever its `custom_objects` adds."""
    if path is None:
        return {}
    sys.path.insert(0, str(Path(path).parent))
    names = runpy.run_path(path)
    public = {name: value for name, value in names.items() if not name.startswith("__")}
    return {**public, **names.get("custom_objects", {})}


def _load(keras: Any, request: dict[str, Any]) -> Any:
    objects, path = _custom_objects(request["custom_objects"]), request["path"]
    if hasattr(getattr(keras, "config", None), "enable_unsafe_deserialization"):
        keras.config.enable_unsafe_deserialization()
    if path.endswith(".json"):
        model = keras.models.model_from_json(Path(path).read_text("utf-8-sig"), objects)
    else:
        has_safe_mode = "safe_mode" in inspect.signature(keras.models.load_model).parameters
        model = keras.models.load_model(
            path, objects, False, **({"safe_mode": False} if has_safe_mode else {})
        )
    if request["weights"]:
        model.load_weights(request["weights"])
    return model


def _signature(tf: Any, model: Any, shapes: dict[str, list[Any]]) -> Any:
    def spec(name: str, shape: Any, dtype: Any) -> Any:
        sizes = [size if isinstance(size, int) and size >= 0 else None for size in shapes.get(name, shape)]
        return tf.TensorSpec(sizes, dtype, name)

    if getattr(model, "inputs", None):
        is_plain = len(model.inputs) == 1 and not isinstance(getattr(model, "_inputs_struct", None), dict)
        structure = model.inputs[0] if is_plain else model.input
        return tf.nest.map_structure(lambda x: spec(x._keras_history[0].name, x.shape, x.dtype), structure)
    built = (
        (model.get_build_config() or {}).get("input_shape") if hasattr(model, "get_build_config") else None
    )
    if not shapes and built and not any(isinstance(size, (list, tuple, dict)) for size in built):
        shapes = {"input": [None, *built[1:]]}
    if not shapes:
        raise ValueError("the model does not tell its inputs; give each in order, as in --shape x=N,28,28")
    specs = [spec(name, (), "float32") for name in shapes]
    return specs if len(specs) > 1 else specs[0]


def _save(request: dict[str, Any]) -> dict[str, Any]:
    use_old = request["is_keras_2"] and importlib.util.find_spec("tf_keras")
    os.environ.update({"KERAS_BACKEND": "tensorflow", "TF_USE_LEGACY_KERAS": "1" if use_old else "0"})
    tf = importlib.import_module("tensorflow")
    model = _load(tf.keras, request)
    signature = _signature(tf, model, request["shapes"])
    outputs: list[str] = []

    def serve(*arguments: Any) -> dict[str, Any]:
        results = model(tf.nest.pack_sequence_as(signature, list(arguments)), training=False)
        tensors, names = tf.nest.flatten(results), getattr(model, "output_names", None) or []
        names = sorted(results) if isinstance(results, dict) else names
        is_named = len(set(names)) == len(tensors)
        outputs[:] = names if is_named else [f"output_{k}" for k in range(len(tensors))]
        return dict(zip(outputs, tensors))

    specs = tf.nest.flatten(signature)
    function = tf.function(serve, input_signature=specs).get_concrete_function()
    holder = tf.Module()
    holder.model, holder.captured = model, list(function.variables)
    tf.saved_model.save(holder, request["folder"], signatures=function)
    return {"inputs": [spec.name for spec in specs], "outputs": outputs}


def main() -> None:
    del sys.path[0]  # the modules beside this one would hide others of their names
    request = json.loads(sys.argv[1])
    try:
        reply = _save(request)
    except Exception as error:
        frames = [
            x for x in traceback.extract_tb(error.__traceback__) if x.filename == request["custom_objects"]
        ]
        place = f" (line {frames[-1].lineno} of {frames[-1].filename})" if frames else ""
        reply = {"error": f"{type(error).__name__}{place}: {error}"}
    Path(request["reply"]).write_text(json.dumps(reply))


if __name__ == "__main__":
    main()
