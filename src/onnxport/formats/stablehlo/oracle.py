"""JAX as the judge of a conversion."""

from pathlib import Path

from onnxport.formats.stablehlo.reader import inlined, read_module
from onnxport.oracles import Subject
from onnxport.oracles.process import ProcessOracle


class JaxOracle(ProcessOracle):
    framework, packages = "JAX", "jax flatbuffers"
    runner = Path(__file__).with_name("runner.py")

    def describe(self, subject: Subject) -> dict[str, object]:
        stored = read_module(subject.path)
        _, self._places = inlined(stored)
        return {
            "container": stored.description,
            "entry": stored.module.entry.name,
            "platform": stored.platform,
        }

    def key(self, tensor: str) -> str:
        return self._places.get(tensor, "")
