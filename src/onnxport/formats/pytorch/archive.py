"""A `.pt2` archive: the program's JSON, and its tensors by name, wherever its release put them."""

from pathlib import Path

from onnxport.base import limits
from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.documents import parse_json, require
from onnxport.formats.pytorch import PROGRAM
from onnxport.formats.pytorch.schema import Json, layout_of, type_of
from onnxport.formats.pytorch.storages import Stored, unpickled
from onnxport.formats.pytorch.zips import Zip
from onnxport.graph.mapping import map_file


class Archive:
    def __init__(self, path: Path):
        limits.allow_for([path])
        self._zip = Zip(map_file(path), str(path))
        found = list(filter(None, map(PROGRAM.fullmatch, self._zip.names)))
        if len(found) != 1:
            raise UnsupportedError(f"{path} holds {len(found)} programs; save each with torch.export.save")
        self.member, self._root, self._name = found[0][0], found[0][1] or "", found[0][2]
        order = f"{self._root}byteorder"
        if order in self._zip.names and bytes(self._zip[order]) != b"little":
            raise UnsupportedError(f"{path} was saved on a big-endian machine")
        self.program = parse_json(self._zip[self.member], "the program")

    @property
    def indexes(self) -> list[str]:
        """The members that list the tensors: in JSON since 2.9, and pickled before."""
        if self._name is None:
            members = ["serialized_state_dict.pt", "serialized_constants.pt"]
        else:
            endings = [
                (kind, end) for kind in ("weights", "constants") for end in (f"_{kind}_config.json", ".pt")
            ]
            members = [f"data/{kind}/{self._name}{end}" for kind, end in endings]
        return [self._root + member for member in members if self._root + member in self._zip.names]

    def tensors(self) -> dict[str, Stored]:
        found: dict[str, object] = {}
        for index in self.indexes:
            if index.endswith(".json"):
                entries = parse_json(self._zip[index], index)["config"]
                require(entries, dict, index)
                found |= {name: self._listed(index, entry) for name, entry in entries.items()}
            elif self._zip[index]:
                state = unpickled(self._zip[index], index)
                if not isinstance(state, dict):
                    raise InvalidModelError(f"{index} holds no tensors by name")
                found |= state
        return {name: tensor for name, tensor in found.items() if isinstance(tensor, Stored)}

    def _listed(self, index: str, entry: Json) -> object:
        require(entry, {"path_name": str}, f"an entry of {index}")
        member = f"{index.rpartition('/')[0]}/{entry['path_name']}"
        if entry["use_pickle"]:
            return entry["tensor_meta"] and unpickled(self._zip[member], member)
        dtype, layout = type_of(entry["tensor_meta"]).dtype, layout_of(entry["tensor_meta"])
        return layout and Stored(
            member, self._zip[member], dtype, tuple(layout.sizes), tuple(layout.strides), layout.offset
        )
