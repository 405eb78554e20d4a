"""PyTorch as the judge of a conversion."""

from collections.abc import Iterator
from pathlib import Path

from onnxport.formats.pytorch.archive import Archive
from onnxport.formats.pytorch.graphs import BLOCKS
from onnxport.formats.pytorch.rules import RULES
from onnxport.formats.pytorch.schema import ELEMENTS, Json
from onnxport.formats.pytorch.spellings import spelling
from onnxport.oracles import Subject
from onnxport.oracles.process import ProcessOracle

# They reach beyond the process, so they are not run even if the user has given them a rule.
_WITH_FILES = frozenset(["aten.from_file", "aten.save"])


class TorchOracle(ProcessOracle):
    framework, packages = "PyTorch", "torch"
    runner = Path(__file__).with_name("runner.py")

    def describe(self, subject: Subject) -> dict[str, object]:
        archive, graph = Archive(subject.path), subject.stored.graph
        # A result's name is that of its last value, which the program may not have a name for.
        self._results = dict(zip(graph.outputs, subject.stored.output_names or (), strict=True))
        known = {*RULES.rules, *BLOCKS, *(node.op for node in graph.walk())} - _WITH_FILES
        targets = set(_targets(archive.program["graph_module"]["graph"]))
        return {
            "program": archive.member,
            "indexes": archive.indexes,
            "targets": sorted(target for target in targets if spelling(target).op in known),
            "elements": {code: name for code, (name, _) in ELEMENTS.items()},
            "results": list(subject.stored.output_names or ()),
            "arguments": dict(zip(subject.stored.input_names or (), graph.inputs, strict=True)),
        }

    def key(self, tensor: str) -> str:
        return f"{tensor} as {self._results[tensor]}" if tensor in self._results else tensor


def _targets(graph: Json) -> Iterator[str]:
    for node in graph["nodes"]:
        yield node["target"]
        for item in node["inputs"]:
            if "as_graph" in item["arg"]:
                yield from _targets(item["arg"]["as_graph"]["graph"])
