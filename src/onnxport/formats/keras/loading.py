"""What Keras is given to load: the user's file, or a copy whose configuration it can take without code."""

import io
import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py

from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.bytecode import Term, term_of
from onnxport.oracles import UNVERIFIED

# Keras's safe mode does not cover every release and format, so the configuration is checked here first.
_HOLDING_CODE = re.compile(r"(.*>)?(Lambda|__lambda__|TFSMLayer|TorchModuleWrapper|(Jax|Flax|Keras)Layer)")
_SAFE_MODULES = re.compile(
    r"tensorflow_model_optimization\.python\.core\.(quantization|sparsity)\.keras(\.\w+)*|"
    r"builtins|keras_(hub|nlp)\.src\.(layers|models)(\.\w+)*|(tf_)?keras((\.src)?(\.legacy)?"
    r"\.(activations|constraints|dtype_policies|engine|initializers|layers|mixed_precision|models|ops"
    r"|quantizers|regularizers)(\.\w+)*)?"
)
_SAFE_FUNCTIONS = re.compile(
    r"(compat\.v1\.)?((__operators__|bitwise|image|linalg|math|nn|random|signal|strings)\.)?"
    r"(?!py_func|numpy_function|load_|(read|write)_file|[pP]rint)\w+"
)
_REACHING_OUT = re.compile(r"PyFunc|File|Save|Print|Debug|Writer|Dataset")
_RENAMED = {"OrthogonalInitializer": "Orthogonal", "IdentityInitializer": "Identity"}
_OF_ANY_LAYER = ("name", "dtype", "trainable", "batch_input_shape", "input_dtype")
_WEIGHTS = "model.weights.h5"
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**"}


class Loadable:
    """`path` has the suffix by which Keras tells its format, or is a folder."""

    def __init__(self, path: Path, is_keras_2: bool):
        self._path, self._is_keras_2 = path, is_keras_2
        self._stored = _read_configuration(path)
        self._configuration = json.loads(self._stored)
        self.notes: list[str] = []
        for entry in _entries(self._configuration):
            if not self._spell_out(entry) and (culprit := _code_in(entry)):
                raise UnsupportedError(
                    f"{UNVERIFIED}the source holds or names code ({culprit}), which is never run; "
                    "--trace has Keras run it"
                )
        for entry in _entries(self._configuration):
            if str(entry.get("class_name")) in _RENAMED:
                entry["class_name"] = _RENAMED[entry["class_name"]]

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, json.dumps(self._configuration)))

    def saved(self, scratch: Path) -> Path:
        if self._configuration == json.loads(self._stored) and not _has_foreign_paths(self._path):
            return self._path
        return _copy(self._path, json.dumps(self._configuration), scratch / "loadable")

    def widened(self, scratch: Path) -> Path:
        """With float32 for each 16-bit type and policy."""
        text = re.sub(r'"(mixed_)?b?float16"', '"float32"', json.dumps(self._configuration))
        return _copy(self._path, text, scratch / "widened")

    def _spell_out(self, entry: dict[str, Any]) -> bool:
        """Put the runner's own function in the place of a Lambda's bytecode, if that is plain."""
        old = entry.get("config")
        if entry.get("class_name") != "Lambda" or not isinstance(old, dict):
            return False
        if old.get("arguments") or old.get("mask") or (term := term_of(old.get("function"))) is None:
            return False
        new = {key: old[key] for key in _OF_ANY_LAYER if key in old}
        new |= {"function": "plain_lambda", "arguments": {"term": json.dumps(_as_json(term))}}
        if self._is_keras_2:
            shape = old.get("output_shape") if old.get("output_shape_type") == "raw" else None
            new |= {"function_type": "function", "output_shape": shape, "output_shape_type": "raw"}
        kept: dict[str, Any] = {
            key: entry[key] for key in ("class_name", "name", "inbound_nodes") if key in entry
        }
        kept |= {"module": "keras.layers"} if "module" in entry else {}
        entry.clear()
        entry.update(kept, config=new)
        self.notes.append(f"Keras ran the Lambda {old.get('name')!r} as it was read: {_as_text(term)}")
        return True


def _entries(value: Any) -> Iterator[dict[str, Any]]:
    """Each may be changed before what it holds is visited."""
    pending = [value]
    while pending:
        entry = pending.pop()
        if isinstance(entry, list):
            pending += entry[::-1]
        elif isinstance(entry, dict):
            yield entry
            pending += [value for key, value in entry.items() if key != "compile_config"]


def _code_in(entry: dict[str, Any]) -> str | None:
    kind, module, function = (str(entry.get(key) or "") for key in ("class_name", "module", "function"))
    if _HOLDING_CODE.fullmatch(kind):
        return kind
    if module and not _SAFE_MODULES.fullmatch(module):
        return module
    if function and not _SAFE_FUNCTIONS.fullmatch(function):
        return function
    # Keras 1 keeps the bytecode of a Merge among its settings.
    if setting := next((k for k, x in entry.items() if k.endswith("_type") and x == "lambda"), None):
        return setting.removesuffix("_type")
    operator = str(entry["node_def"].get("op")) if isinstance(entry.get("node_def"), dict) else ""
    return operator if _REACHING_OUT.search(operator) else None


def _as_json(part: object) -> object:
    """A list is a function's name and its operands."""
    match part:
        case Term(operator, operands):
            return [operator, *map(_as_json, operands)]
        case tuple():
            return ["tuple", *map(_as_json, part)]
        case slice():
            return ["slice", part.start, part.stop, part.step]
    return ["ellipsis"] if part is ... else part


def _as_text(part: object) -> str:
    match part:
        case Term("getitem", (x, index)):
            return f"{_as_text(x)}[{_as_text(index)}]"
        case Term("neg", (x,)):
            return f"(-{_as_text(x)})"
        case Term(operator, (x, y)):
            return f"({_as_text(x)} {_SIGNS[operator]} {_as_text(y)})"
        case Term():
            return "x"
        case tuple():
            return ", ".join(map(_as_text, part))
        case slice():
            bounds = ("" if x is None else str(x) for x in (part.start, part.stop, part.step))
            return ":".join(bounds).removesuffix(":")
    return "..." if part is ... else repr(part)


def _read_configuration(path: Path) -> str | bytes:
    if path.is_dir() or path.suffix == ".json":
        return (path / "config.json" if path.is_dir() else path).read_bytes()
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file.attrs["model_config"]  # type: ignore[no-any-return]
    with zipfile.ZipFile(path) as archive:
        return archive.read("config.json")


def _copy(path: Path, configuration: str, stem: Path) -> Path:
    copy = stem.with_suffix(".keras" if path.is_dir() else path.suffix)
    if copy.exists():
        return copy
    if copy.suffix == ".json":
        copy.write_text(configuration)
    elif copy.suffix == ".h5":
        with h5py.File(shutil.copyfile(path, copy), "r+") as file:
            file.attrs["model_config"] = configuration.encode()
    else:
        with zipfile.ZipFile(copy, "w") as archive:
            archive.writestr("config.json", configuration)
            for name, member in _members(path):
                is_mended = name == _WEIGHTS and _has_foreign_paths(path)
                with member.open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
                    shutil.copyfileobj(_with_slashes(source) if is_mended else source, target)
    return copy


def _has_foreign_paths(path: Path) -> bool:
    """On Windows, Keras 2 joins the names of weights with backslashes, and elsewhere it cannot find those."""
    if os.name == "nt" or not (path.is_dir() or path.suffix == ".keras"):
        return False
    for weights in (member for name, member in _members(path) if name == _WEIGHTS):
        with weights.open("rb") as stored, h5py.File(stored) as file:
            return any("\\" in name for name in file)
    return False


def _with_slashes(weights: IO[bytes]) -> IO[bytes]:
    mended = io.BytesIO()
    with h5py.File(weights) as old, h5py.File(mended, "w") as new:

        def add(name: str, item: object) -> None:
            name = name.replace("\\", "/")
            if isinstance(item, h5py.Dataset):
                old.copy(item, new, name)
            else:
                new.require_group(name)

        old.visititems(add)
    mended.seek(0)
    return mended


def _members(path: Path) -> Iterator[tuple[str, Path | zipfile.Path]]:
    """Those of a `.keras` file or folder, but for its configuration."""
    if path.is_dir():
        found = [*path.glob("metadata.json"), *path.glob("model*.weights.*"), *path.glob("assets/**/*")]
        yield from ((x.relative_to(path).as_posix(), x) for x in found if x.is_file())
        return
    with zipfile.ZipFile(path) as archive:
        names = (name for name in archive.namelist() if name != "config.json" and not name.endswith("/"))
        yield from ((name, zipfile.Path(archive, name)) for name in names)
