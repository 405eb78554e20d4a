"""What a TFLite file says of itself, for `inspect`."""

from pathlib import Path

from onnxport.formats.format import Survey, shown
from onnxport.formats.tflite.storage import Storage, members_of
from onnxport.translation.options import ReadOptions


def survey(path: Path, options: ReadOptions) -> Survey:
    members = members_of(path)
    storage = Storage(path, shown(members, options.member))
    model = storage.model
    facts = [(model.description or "").rstrip("."), f"schema {model.version}"]
    for entry in model.metadata:
        if entry.name == "min_runtime_version":
            runtime = bytes(storage.buffer(entry.buffer)).rstrip(b"\0").decode(errors="replace")
            facts.append(runtime and f"for runtime {runtime} or later")
    signatures = tuple(entry.signature_key for entry in model.signature_defs)
    return Survey(", ".join(filter(None, facts)), signatures, members=members)
