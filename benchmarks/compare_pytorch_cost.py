"""Time, memory, nodes and latency beside torch.onnx.export, from the same archives.

    python benchmarks/compare_pytorch_cost.py FOLDER PYTHON [NAME...]

FOLDER is from `pytorch_programs.py published`, and PYTHON has torch and onnxscript.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import measure, onnxport, table

RIVAL = "import sys, torch; torch.onnx.export(torch.export.load(sys.argv[1]), (), sys.argv[2], dynamo=True)"
RUNS = 5


def nodes_and_latency(answers, *models):
    """In a process of its own, so that this one stays small. The models take turns."""
    import numpy as np
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sessions = [onnxruntime.InferenceSession(model, options) for model in models]
    with np.load(answers) as arrays:
        inputs = [arrays[key] for key in arrays if key.startswith("in_")]

    def seconds(session):
        start = time.process_time()
        session.run(None, {x.name: array for x, array in zip(session.get_inputs(), inputs, strict=True)})
        return time.process_time() - start

    times = np.min([list(map(seconds, sessions)) for _ in range(RUNS)], 0)
    print(*(len(onnx.load(model, load_external_data=False).graph.node) for model in models))
    print(*(f"{1000 * each:.0f}" for each in times))


def row(source, python):
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
        costs = measure(onnxport(source, ours), ours), measure([python, "-c", RIVAL, source, theirs], theirs)
        command = [sys.executable, __file__, "--run", source.with_suffix(".npz"), ours, theirs]
        lines = subprocess.check_output(command, text=True).splitlines()
    return [
        source.stem,
        " / ".join(f"{cost.seconds:.1f}" for cost in costs),
        " / ".join(f"{cost.megabytes:.0f}" for cost in costs),
        *(line.replace(" ", " / ") for line in lines),
    ]


def main(folder, python, *names):
    sources = [path for path in sorted(Path(folder).glob("*.pt2")) if path.stem in names or not names]
    print(table(["Model", "Seconds", "MB", "Nodes", "Latency, ms"], [row(path, python) for path in sources]))


if __name__ == "__main__":
    nodes_and_latency(*sys.argv[2:]) if sys.argv[1] == "--run" else main(*sys.argv[1:])
