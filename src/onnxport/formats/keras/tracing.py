"""Has the user's own Keras trace a model that holds code, in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from onnxport.base.errors import UnsupportedError, UsageError
from onnxport.formats.format import Saved
from onnxport.formats.keras.files import as_keras_takes_it
from onnxport.translation.options import ReadOptions

_SCRIPT = Path(__file__).with_name("tracer.py")
_LONGEST_MESSAGE = 600


def trace(path: Path, options: ReadOptions, folder: Path) -> Saved:
    python = os.fspath(sys.executable if isinstance(options.trace, bool) else options.trace)
    if options.custom_objects is not None and not options.custom_objects.is_file():
        raise UsageError(f"there is no file {options.custom_objects}")
    model, release = as_keras_takes_it(path, folder, options.weights)
    saved, reply = folder / "traced", folder / "reply.json"
    request = {
        "path": str(model.absolute()),
        "weights": options.weights and str(options.weights.absolute()),
        "custom_objects": options.custom_objects and str(options.custom_objects.absolute()),
        "is_keras_2": not release.since(3),
        "shapes": {name: list(shape) for name, shape in options.shapes.items()},
        "folder": str(saved),
        "reply": str(reply),
    }
    command, environment = [python, "-B", str(_SCRIPT), json.dumps(request)], {"CUDA_VISIBLE_DEVICES": "-1"}
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | environment, check=False
        )
    except OSError as error:
        raise UsageError(f"cannot run {python}: {error.strerror}") from error
    if not reply.exists():
        last_words = done.stderr.decode(errors="replace").strip()[-_LONGEST_MESSAGE:]
        raise UnsupportedError(
            f"{python} ended with status {done.returncode} while tracing. A Lambda loads only in the "
            f"version of Python that saved it. {last_words}"
        )
    answer = json.loads(reply.read_text())
    if "error" in answer:
        raise UsageError(
            f"Keras could not trace the model: {' '.join(answer['error'].split())[:_LONGEST_MESSAGE]}",
            "Give the file that defines its classes with --custom-objects, and a Python that has TensorFlow "
            "and can load the model with --trace PYTHON.",
        )
    return Saved(saved, answer["inputs"], answer["outputs"])
