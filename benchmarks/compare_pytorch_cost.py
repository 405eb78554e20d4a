"""Time, memory, nodes and latency beside torch.onnx.export, from the same archives.

    python benchmarks/compare_pytorch_cost.py FOLDER PYTHON [NAME...]

FOLDER is from `pytorch_programs.py published`, and PYTHON has torch and onnxscript. Where the peer
fails, a row has only our figures.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import measure, onnxport, table

RIVAL = "import sys, torch; torch.onnx.export(torch.export.load(sys.argv[1]), (), sys.argv[2], dynamo=True)"


def row(source, python):
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
        costs = [measure(onnxport(source, ours), ours)]
        try:
            costs.append(measure([python, "-c", RIVAL, source, theirs], theirs))
        except subprocess.CalledProcessError:
            theirs = ours
        command = [
            sys.executable,
            Path(__file__).with_name("latency.py"),
            ours,
            theirs,
            source.with_suffix(".npz"),
        ]
        graphs = json.loads(subprocess.check_output(command))[: len(costs)]
    return [
        source.stem,
        " / ".join(f"{cost.seconds:.2f}" for cost in costs),
        " / ".join(f"{cost.megabytes:.0f}" for cost in costs),
        " / ".join(str(nodes) for nodes, _, _ in graphs),
        " / ".join(f"{latency:.1f}" for _, _, latency in graphs),
    ]


def main(folder, python, *names):
    sources = [path for path in sorted(Path(folder).glob("*.pt2")) if path.stem in names or not names]
    print(table(["Model", "Seconds", "MB", "Nodes", "Latency, ms"], [row(path, python) for path in sources]))


if __name__ == "__main__":
    main(*sys.argv[1:])
