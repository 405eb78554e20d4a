"""Paddle as the judge of a conversion."""

from pathlib import Path

from onnxport.oracles import Subject
from onnxport.oracles.process import ProcessOracle


class PaddleOracle(ProcessOracle):
    framework, packages = "Paddle", "paddlepaddle"
    runner = Path(__file__).with_name("runner.py")

    def describe(self, subject: Subject) -> dict[str, object]:
        files = (file.absolute() for file in subject.stored.files)
        return {
            "is_pir": "PIR" in subject.stored.description,
            "weights": [str(file) for file in files if file != subject.path],
        }

    def caveat(self) -> str | None:
        nodes = self.subject.stored.graph.nodes
        release = next((node.facts["release"] for node in nodes if "release" in node.facts), None)
        if release is None or self.framework.startswith(f"Paddle {release.newest[0]}."):
            return None
        return (
            f"the conversion follows Paddle {release.newest[0]}, which wrote the file, and some operators "
            f"differ in {self.framework}; choose another Paddle with --python"
        )
