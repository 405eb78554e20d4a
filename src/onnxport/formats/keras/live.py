"""Has Keras save a live model, which is then converted as any file is."""

import sys
from pathlib import Path
from typing import Any

from onnxport.base.errors import UsageError
from onnxport.formats.format import Saved
from onnxport.formats.tensorflow.live import save_signature


def save(model: Any, folder: Path, signature: Any) -> Saved:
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

    return save_signature(call, model, folder, signature, [], getattr(model, "output_names", None))
