"""What a Keras file says of itself, for `inspect`."""

import json
import zipfile
from pathlib import Path

import h5py

from onnxport.formats.format import Survey
from onnxport.translation.options import ReadOptions


def survey(path: Path, _: ReadOptions) -> Survey:
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            version = file.attrs.get("keras_version")
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            has_metadata = "metadata.json" in archive.namelist()
            version = has_metadata and json.loads(archive.read("metadata.json")).get("keras_version")
    else:
        metadata = path.with_name("metadata.json")
        document = json.loads((metadata if metadata.is_file() else path).read_bytes())
        version = document.get("modelTopology", document).get("keras_version")
    return Survey(f"Keras {version.decode() if isinstance(version, bytes) else version}" if version else "")
