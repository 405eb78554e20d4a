"""onnxport against tf2onnx and paddle2onnx: time, memory, nodes, Transposes and latency.

Builds the models and installs the peers under build/benchmarks, once.
"""

import argparse
import compileall
import json
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from measure import measure, onnxport, table

HERE = Path(__file__).parent
WORK = HERE.parent / "build" / "benchmarks"
OPSET = "18"
PEERS = {
    "tf2onnx": [
        "tf2onnx==1.17.0",
        "tensorflow==2.22.0",
        "tf-keras==2.22.0",
        "onnxruntime==1.32.0",
        "setuptools",
    ],
    "paddle2onnx": [
        "paddle2onnx==2.1.0",
        "paddlepaddle==3.1.1",
        "onnx_graphsurgeon",
        "onnxruntime",
        "packaging",
        "setuptools",
    ],
}
BUILT = [
    ("EfficientNet-B0, .tflite", "tflite", "EfficientNetB0", "model.tflite"),
    ("EfficientNet-B0, SavedModel", "savedmodel", "EfficientNetB0", "saved_model"),
    ("ResNet-50, .tflite", "tflite", "ResNet50", "model.tflite"),
    ("ResNet-50, SavedModel", "savedmodel", "ResNet50", "saved_model"),
    ("BERT-base-sized encoder, SavedModel", "savedmodel", "encoder", "saved_model"),
    ("ResNet-50, Paddle PIR", "paddle-pir", "paddle_resnet50", "model.json"),
    ("12-layer encoder, Paddle PIR", "paddle-pir", "paddle_encoder", "model.json"),
]


class Row(NamedTuple):
    title: str
    format: str
    source: Path
    flags: Sequence[str] = ()
    case: Path | None = None


def installed(peer):
    """The folder of a peer's programs. Its bytecode is compiled, or it would look three times slower."""
    home = WORK / peer
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode"]
        subprocess.run([*install, "--python", home, *PEERS[peer]], check=True)
        (home / "ready").touch()
    return home / "bin"


def built(name):
    folder = WORK / "models" / name
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        # Each Paddle reads its own files and older ones, so the peer's builds for both tools.
        python = installed("paddle2onnx") / "python" if name.startswith("paddle") else sys.executable
        subprocess.run([python, HERE / "build_models.py", name, partial], check=True, capture_output=True)
        partial.rename(folder)
    return folder


def run_peer(row, output):
    source = row.source
    if row.format.startswith("paddle"):
        files = ["-m", source.parent, "-mf", source.name, "-pf", source.with_suffix(".pdiparams").name]
        command = [installed("paddle2onnx") / "paddle2onnx", *files, "-s", output, "-ov", OPSET]
        # Left alone, its optimiser installs packages in the middle of a conversion.
        return measure(command, output, environment={"POLYGRAPHY_INSTALL_CMD": "false"})
    tf2onnx = [installed("tf2onnx") / "python", "-m", "tf2onnx.convert", "--opset", OPSET]
    flag = "--saved-model" if row.format == "savedmodel" else f"--{row.format}"
    # It reads HDF5 files only through Keras 2.
    environment = {"TF_USE_LEGACY_KERAS": str(int(source.suffix in (".h5", ".hdf5")))}
    return measure([*tf2onnx, flag, source, "--output", output, *row.flags], output, environment=environment)


def recorded_cases(folder):
    """Folders with a case.json that names a model, and its inputs in run0.npz."""
    for path in sorted(folder.rglob("case.json")):
        case = json.loads(path.read_text())
        title = f"{path.parent.name}, {case['format']}"
        yield Row(title, case["format"], path.parent / case["model"], case["args"], path.parent)


def compare(row, reuse_peers):
    """Our cost and the peer's, each as (seconds, MB, nodes, Transposes, latency in ms)."""
    stem = WORK / "outputs" / "".join(c if c.isalnum() else "_" for c in row.title)
    stem.parent.mkdir(parents=True, exist_ok=True)
    ours, peers, record = (stem.with_suffix(suffix) for suffix in (".onnx", ".peer.onnx", ".json"))
    if not (reuse_peers and record.exists()):
        record.write_text("null")
        record.write_text(json.dumps(run_peer(row, peers)))
    if (peer_cost := json.loads(record.read_text())) is None:
        raise subprocess.CalledProcessError(1, "the peer")
    cost = measure(onnxport(row.source, ours, "--target", "onnxruntime", *row.flags), ours, repeats=3)
    command = [sys.executable, HERE / "latency.py", ours, peers, *filter(None, [row.case])]
    our_graph, peer_graph = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return [*cost, *our_graph], [*peer_cost, *peer_graph]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the models whose title matches this pattern")
    parser.add_argument("--cases", type=Path, nargs="*", default=[], help="folders of recorded cases to add")
    parser.add_argument(
        "--reuse-peers", action="store_true", help="keep the peers' last results, while tuning"
    )
    args = parser.parse_args()
    compileall.compile_dir(HERE.parent / "src", quiet=1)

    chosen = [row for row in BUILT if re.search(args.k, row[0])]
    rows = [Row(title, format, built(name) / file) for title, format, name, file in chosen]
    rows += [row for folder in args.cases for row in recorded_cases(folder) if re.search(args.k, row.title)]
    header = ["Model", "Time, s", "Faster", "Memory, MB", "Nodes", "Transposes", "Latency, ms", "Faster"]
    print("Each cell is onnxport / the peer.\n\n" + table(header, []), flush=True)
    speedups, failed = [], []
    for row in rows:
        try:
            ours, peers = compare(row, args.reuse_peers)
        except subprocess.CalledProcessError as error:
            if "onnxport" in error.cmd:
                raise
            failed.append(row.title)
            continue
        formats = (".2f", ".0f", "d", "d", ".3g")
        time, memory, nodes, transposes, latency = (
            f"{a:{f}} / {b:{f}}" for a, b, f in zip(ours, peers, formats, strict=True)
        )
        speedups.append(peers[4] / ours[4])
        cells = [
            row.title,
            time,
            f"{peers[0] / ours[0]:.1f}x",
            memory,
            nodes,
            transposes,
            latency,
            f"{speedups[-1]:.2f}x",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean of the latency ratios: {statistics.geometric_mean(speedups):.2f}x")
    if failed:
        print(f"The peer gave no model that runs for: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
