"""`model.state.npz`: the first values of a model's state, where they cannot be its inputs' defaults."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.dtypes import STRING, Array
from onnxport.graph.weights import Data, load
from onnxport.writer.files import replacing


def state_path(model: Path) -> Path:
    return model.with_suffix(".state.npz")


def save_state(state: Mapping[str, Data], model: Path) -> None:
    # `numpy.savez` would take a variable named `file` for its own argument.
    with replacing(state_path(model), like=model) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in state.items():
            array = np.asarray(load(data))
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == STRING else array, allow_pickle=False)


def load_state(model: Path) -> dict[str, Array]:
    if not (path := state_path(model)).is_file():
        return {}
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InvalidModelError(f"{path} is damaged: {error}") from error
