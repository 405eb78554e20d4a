"""What a model's metadata says of its inputs and outputs: labels, vocabularies and normalisation."""

import json
from collections.abc import Iterator, Sequence

from onnxport.base.diagnostics import notify
from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.flatbuffer import Schema, Table
from onnxport.formats.tflite.storage import Storage, opened_zip

# LiteRT does not ship this schema, so the few fields that are read are listed here.
_METADATA = Schema(
    tables={
        "Model": {
            "name": (0, "string", None),
            "description": (1, "string", None),
            "version": (2, "string", None),
            "subgraphs": (3, "[Subgraph]", None),
            "author": (4, "string", None),
            "license": (5, "string", None),
        },
        "Subgraph": {"inputs": (2, "[Tensor]", None), "outputs": (3, "[Tensor]", None)},
        "Tensor": {"process_units": (4, "[ProcessUnit]", None), "files": (6, "[File]", None)},
        "ProcessUnit": {"options_type": (0, "B", 0), "options": (1, "union", None)},
        "Normalization": {"mean": (0, "[f]", None), "std": (1, "[f]", None)},
        "File": {"name": (0, "string", None), "type": (2, "b", 0), "locale": (3, "string", None)},
    },
    enums={"Options": ["NONE", "Normalization"]},
)
_FILE_TYPES = {2: "labels", 3: "labels", 4: "score_calibration", 5: "vocabulary"}
_LARGEST_FILE = 1 << 26


def read_metadata(
    storage: Storage, subgraph: int, inputs: Sequence[str], outputs: Sequence[str]
) -> dict[str, str]:
    """Entries for `metadata_props`. Those of a tensor are named after it: `image.mean`, `scores.labels`."""
    found: dict[str, str] = {}
    try:
        for entry in storage.model.metadata:
            if entry.name != "TFLITE_METADATA":
                continue
            root = _METADATA.root(storage.buffer(entry.buffer), "Model")
            found |= {key: text for key, text in root.as_dict().items() if text and isinstance(text, str)}
            for graph in root.subgraphs[subgraph : subgraph + 1]:
                described = [
                    *zip(inputs, graph.inputs, strict=False),
                    *zip(outputs, graph.outputs, strict=False),
                ]
                for name, tensor in described:
                    found.update((f"{name}.{key}", text) for key, text in _normalization(tensor))
                for name, tensor in described:
                    found.update((f"{name}.{key}", text) for key, text in _files(tensor, storage))
    except InvalidModelError as error:
        notify(f"some of the model's metadata is left out: {error}")
    return found


def _normalization(tensor: Table) -> Iterator[tuple[str, str]]:
    for unit in tensor.process_units:
        if options := unit.union("options", "Options"):
            for key, values in options.as_dict().items():
                yield key, json.dumps([float(str(value)) for value in values])


def _files(tensor: Table, storage: Storage) -> Iterator[tuple[str, str]]:
    """They are in a zip appended to the flatbuffer. The first of a kind has the plain key."""
    keys = set()
    for file in tensor.files:
        if (key := _FILE_TYPES.get(file.type)) is None:
            continue
        key = f"{key}.{file.locale or file.name}" if key in keys else key
        keys.add(key)
        with opened_zip(storage.data) as archive:
            if file.name not in archive.namelist() or archive.getinfo(file.name).file_size > _LARGEST_FILE:
                raise InvalidModelError(f"{file.name!r} is missing or too large")
            yield key, archive.read(file.name).decode(errors="replace")
