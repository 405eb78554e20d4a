"""PyTorch's exported programs: the `.pt2` archives that `torch.export.save` writes."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxport.base.errors import UsageError
from onnxport.formats.format import Format, Glimpse, Saved, Survey, lazily, packages_of

if TYPE_CHECKING:
    from onnxport.translation.options import ReadOptions

# The member that holds the graph. Before 2.8 it was at the top.
PROGRAM = re.compile(r"([^/]*/)?(?:models/([^/]+)|serialized_exported_program)\.json")
_PICKLED = rb"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19|PK\x03\x04.{26}[^\0]{0,200}data\.pkl"
_EXPORT = "torch.export.save(torch.export.export(model.eval(), example_inputs), 'model.pt2')"


class PyTorch(Format):
    name = "pytorch"
    title = "PyTorch"
    channels_first = True
    live_models = "a PyTorch ExportedProgram or module"

    read = lazily("reader.read")
    rules = lazily("rules.RULES")
    oracle = lazily("oracle.TorchOracle")

    def recognises(self, file: Glimpse) -> bool:
        is_marked = _has(file, "archive_format") or _has(file, "serialized_state_dict.pt")
        return is_marked and any(map(PROGRAM.fullmatch, file.zipped))

    def mistake(self, file: Glimpse) -> str | None:
        if _has(file, "archive_format") and not self.recognises(file):
            return f"is a PyTorch package of compiled code, with no graph; save the program itself: {_EXPORT}"
        if _has(file, "constants.pkl"):
            return f"is TorchScript; export the module that it was made from: {_EXPORT}"
        if file.begins(_PICKLED):
            return (
                f"holds PyTorch weights or objects, with no graph; load them into the model, then: {_EXPORT}"
            )
        return None

    def survey(self, path: Path, options: ReadOptions) -> Survey:
        from onnxport.formats.pytorch.archive import Archive

        return Survey(str(Archive(path).program.get("torch_version", "")))

    def save(self, model: Any, folder: Path, signature: Any) -> Saved | None:
        if "torch" not in packages_of(model):
            return None
        torch = sys.modules["torch"]
        if isinstance(model, torch.nn.Module):
            if signature is None:
                raise UsageError("a PyTorch module needs an input_signature, a list of example tensors")
            model = torch.export.export(model, tuple(signature))
        if not isinstance(model, torch.export.ExportedProgram):
            return None
        torch.export.save(model, folder / "model.pt2")
        return Saved(folder / "model.pt2")


def _has(file: Glimpse, member: str) -> bool:
    return any(name.split("/", 1)[-1] == member for name in file.zipped)
