"""The files that a Keras model comes in."""

import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onnxport.base import limits
from onnxport.base.diagnostics import notify, warn
from onnxport.base.errors import InvalidModelError, UnsupportedError, UsageError
from onnxport.base.mistakes import not_the_file
from onnxport.formats.documents import parse_json, require
from onnxport.formats.keras import hub, javascript, keras1, placement
from onnxport.formats.keras.calls import leaves
from onnxport.formats.keras.config import EXPORT, MODELS, Layer, Release, dtype_of, read_layer, release_of
from onnxport.formats.keras.hdf5 import SIGNATURE, Hdf5
from onnxport.formats.keras.roles import roles_of
from onnxport.graph.mapping import map_file
from onnxport.translation.options import ReadOptions

_WEIGHTS = re.compile(r"model(_\d+)?\.weights\.h5")
_ROLE = re.compile(r"[._-](arch|architecture|config|weights)$")
_ENCRYPTED = 1  # among a member's flags
_HEAD_BYTES = 256
_ZIP_NAME_LENGTHS = struct.Struct("<26xHH")  # in the header that comes before a member's data


class Stored(NamedTuple):
    description: str
    model: Layer  # with its weights in place
    release: Release
    files: list[Path]


class _Folder:
    """The members of a `.keras` file, once unzipped."""

    def __init__(self, root: Path):
        self._root = root
        self.names = [path.name for path in root.iterdir()]
        self.names += [path.relative_to(root).as_posix() for path in root.glob("assets/**/*.txt")]
        self.files: list[Path] = []

    def read(self, name: str) -> memoryview:
        self.files.append(self._root / name)
        return map_file(self._root / name)


class _Zip:
    def __init__(self, path: Path, archive: zipfile.ZipFile):
        self._data = map_file(path)
        self._archive = archive
        self.names = archive.namelist()
        self.files = [path]

    def read(self, name: str) -> memoryview:
        member = self._archive.getinfo(name)
        if member.flag_bits & _ENCRYPTED:
            raise UnsupportedError(f"{self.files[0]} needs a password; unzip it, and convert the folder")
        limits.check_constants(member.file_size)
        with self._archive.open(member) as file:
            if reason := not_the_file(file.read(_HEAD_BYTES)):
                raise InvalidModelError(f"{name} in {self.files[0]} {reason}")
        if member.compress_type != zipfile.ZIP_STORED or not _WEIGHTS.fullmatch(name):
            return memoryview(self._archive.read(member))
        lengths = _ZIP_NAME_LENGTHS.unpack_from(self._data, member.header_offset)
        start = member.header_offset + _ZIP_NAME_LENGTHS.size + sum(lengths)
        return self._data[start : start + member.file_size]


def read_stored(path: Path, options: ReadOptions) -> Stored:
    data = map_file(path)
    try:
        if data[: len(SIGNATURE)] == SIGNATURE:
            return _from_hdf5(path, Hdf5(data, str(path)), options)
        if bytes(data[:2]) != b"PK":
            return _from_json(path, parse_json(data, str(path)), options)
        with zipfile.ZipFile(path) as archive:
            members = _Zip(path, archive)
            return _from_members(members, parse_json(members.read("config.json"), str(path)), options)
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError) as error:
        raise InvalidModelError(f"{path} is truncated or damaged: {error}") from error
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from error


def as_keras_takes_it(path: Path, scratch: Path, weights: Path | None) -> tuple[Path, Release]:
    """Keras tells a file's kind by its suffix. Nothing is read but the release."""
    data, version = map_file(path), None
    if data[: len(SIGNATURE)] == SIGNATURE:
        suffix, version, entry = ".h5", Hdf5(data, str(path)).text("keras_version"), {}
    else:
        is_zip = bytes(data[:2]) == b"PK"
        try:
            members = _Zip(path, zipfile.ZipFile(path)) if is_zip else _Folder(path.parent)
        except zipfile.BadZipFile as error:
            raise InvalidModelError(f"{path} is truncated or damaged: {error}") from error
        suffix, entry = (
            ".keras" if is_zip else ".json",
            parse_json(members.read("config.json") if is_zip else data, str(path)),
        )
        is_whole = is_zip or (path.name == "config.json" and "metadata.json" in members.names)
        if is_whole and "metadata.json" in members.names:
            version = parse_json(members.read("metadata.json"), "metadata.json").get("keras_version")
        if is_whole and not is_zip:
            return path.parent, release_of(version and str(version), None, entry)
        if not is_whole and weights is None:
            raise UsageError(f"{path} holds only the architecture; give its weights with --weights FILE.h5")
    version = version or entry.get("keras_version")
    named = path if path.suffix == suffix else Path(shutil.copyfile(path, scratch / f"model{suffix}"))
    return named, release_of(version and str(version), None, entry)


def _from_hdf5(path: Path, file: Hdf5, options: ReadOptions) -> Stored:
    text = file.text("model_config")
    if text is None:
        raise InvalidModelError(
            f"{path} holds only weights. Save the whole model with `model.save('model.keras')`, or give "
            f"the JSON from `model.to_json()` as the model, with --weights {path.name}"
        )
    entry = parse_json(text, str(path))
    release = release_of(file.text("keras_version"), _backend(file), entry)
    model = _model(entry, release)
    _place(model, file if options.weights is None else _weights_file(options.weights), release)
    return Stored("Keras HDF5", model, release, [path])


def _backend(file: Hdf5) -> str | None:
    """Keras 1 does not record it, but only TensorFlow ends the name of a weight in `:0`."""
    names = [path for path in file.paths if re.search(r"(_W|_U|param_\d+)(_\w+)?(:\d+)?$", path)]
    is_theanos = bool(names) and not any(":" in name for name in names)
    return file.text("backend") or ("theano" if is_theanos else None)


def _from_json(path: Path, entry: Mapping[str, Any], options: ReadOptions) -> Stored:
    if "modelTopology" in entry:
        return _from_tfjs(path, entry, options)
    folder = _Folder(path.parent)
    if path.name == "config.json" and any(name.startswith("model.weights.") for name in folder.names):
        return _from_members(folder, entry, options)
    beside = None if options.weights else weights_beside(path)
    weights = options.weights or beside
    file = None if weights is None else _weights_file(weights)
    require(entry, {"keras_version": str | None}, path.name)
    version = entry.get("keras_version") or (file and file.text("keras_version"))
    release = release_of(version or None, entry.get("backend") or (_backend(file) if file else None), entry)
    model = _model(entry, release)
    if file is not None:
        _place(model, file, release)
    elif any(map(roles_of, model.walk())):
        raise UsageError(f"{path} holds only the architecture; give its weights with --weights FILE.h5")
    if beside is not None:
        notify(f"took the weights from {beside.name}; name others with --weights")
    return Stored("Keras JSON", model, release, [path, *filter(None, [beside])])


def weights_beside(architecture: Path) -> Path | None:
    """The one HDF5 file that is named like it, as `net_weights.h5` is like `net.json` or `net_arch.json`."""
    stem = _ROLE.sub("", architecture.stem)
    files = (x for x in architecture.parent.iterdir() if x.suffix in (".h5", ".hdf5") and x.is_file())
    alike = [x for x in files if _ROLE.sub("", x.stem) == stem]
    return alike[0] if len(alike) == 1 else None


def _from_members(members: _Folder | _Zip, entry: Mapping[str, Any], options: ReadOptions) -> Stored:
    metadata = (
        parse_json(members.read("metadata.json"), "metadata.json") if "metadata.json" in members.names else {}
    )
    require(metadata, {"keras_version": str | None}, "metadata.json")
    release = release_of(metadata.get("keras_version"), None, entry)
    model = _model(entry, release)
    vocabularies = {
        name.removeprefix("assets").removesuffix("vocabulary.txt"): _text(members.read(name), name)
        for name in members.names
        if name.startswith("assets") and name.endswith("vocabulary.txt")
    }
    if options.weights is not None:
        _place(model, _weights_file(options.weights), release, vocabularies)
    elif shards := [Hdf5(members.read(name), name) for name in members.names if _WEIGHTS.fullmatch(name)]:
        placement.place_by_path(model, shards, vocabularies, release)
    elif "model.weights.npz" in members.names:
        raise UnsupportedError("the weights are pickled, which can run code; save them as HDF5, the default")
    else:
        raise InvalidModelError("the model has no model.weights.h5")
    return Stored("Keras", model, release, members.files)


def _text(content: memoryview, name: str) -> str:
    try:
        return str(content, "utf-8")
    except UnicodeDecodeError as error:
        raise InvalidModelError(f"{name} is not UTF-8 text; save it again as that") from error


def _from_tfjs(path: Path, entry: Mapping[str, Any], options: ReadOptions) -> Stored:
    from onnxport.formats.tensorflow.tfjs import read_weights

    topology = entry["modelTopology"]
    require(topology, {"keras_version": str | None}, "the topology")
    release = release_of(topology.get("keras_version"), topology.get("backend"), {})
    model = _model(topology.get("model_config", topology), release)
    if release.is_javascript:
        javascript.adapt(model)
    weights, files = read_weights(path, entry, options)
    manifest = entry.get("weightsManifest") or []
    require(manifest, [{"weights": [{"name": str}]}], "the manifest")
    specs = [spec for group in manifest for spec in group["weights"]]
    placement.share_out(model, [(s["name"], weights[s["name"]](dtype_of(s["dtype"]))) for s in specs], True)
    return Stored("TensorFlow.js layers", model, release, files)


def _model(entry: Mapping[str, Any], release: Release) -> Layer:
    model = read_layer(entry if release.since(2) else keras1.upgraded(entry, release), release)
    for layer in model.walk() if release.backend == "theano" else ():
        _check_theanos_padding(layer)
    hub.expand(model)
    if model.kind not in MODELS:
        raise UnsupportedError(
            f"the model is of the class {model.class_name!r}, whose computation is Python code "
            f"that the file does not hold; {EXPORT}"
        )
    return model


def _check_theanos_padding(layer: Layer) -> None:
    strides, window = (list(leaves(layer.config.get(key, 1))) for key in ("strides", "kernel_size"))
    is_centred = all(step == 1 for step in strides) and all(isinstance(x, int) and x % 2 for x in window)
    if layer.config.get("padding") == "same" and ("Pooling" in layer.kind or not is_centred):
        warn(f"Theano pads {layer.name!r} in a way of its own, and it can only be padded as in TensorFlow")


def _weights_file(path: Path) -> Hdf5:
    data = map_file(path)
    if data[: len(SIGNATURE)] != SIGNATURE:
        raise UsageError(f"--weights takes an HDF5 file from `model.save_weights`, which {path} is not")
    return Hdf5(data, str(path))


def _place(model: Layer, file: Hdf5, release: Release, vocabularies: Mapping[str, str] = {}) -> None:
    root = "model_weights" if "model_weights" in file.paths else ""
    names = file.names(root, "layer_names")
    if names is None:
        placement.place_by_path(model, [file], vocabularies, release)
    else:
        placement.place_by_layer(model, file, root, names)
