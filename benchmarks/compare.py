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
from pathlib import Path
from typing import NamedTuple

from measure import measure, onnxport, table

HERE = Path(__file__).parent
WORK = HERE.parent / "build" / "benchmarks"
OPSET = "18"
PEERS = {
    "tf2onnx": ["tf2onnx==1.17.0", "tensorflow==2.22.0", "onnxruntime==1.32.0", "setuptools"],
    "paddle2onnx": [
        "paddle2onnx==2.1.0",
        "paddlepaddle==3.1.1",
        "onnx_graphsurgeon",
        "onnxruntime",
        "packaging",
        "setuptools",
    ],
}
# Left alone, paddle2onnx's optimiser installs packages in the middle of a conversion.
PEER_ENVIRONMENT = {"POLYGRAPHY_INSTALL_CMD": "false"}
BUILT = [
    ("EfficientNet-B0, .tflite", "EfficientNetB0", "model.tflite"),
    ("EfficientNet-B0, SavedModel", "EfficientNetB0", "saved_model"),
    ("ResNet-50, .tflite", "ResNet50", "model.tflite"),
    ("ResNet-50, SavedModel", "ResNet50", "saved_model"),
    ("BERT-base-sized encoder, SavedModel", "encoder", "saved_model"),
    ("ResNet-50, Paddle PIR", "paddle_resnet50", "model.json"),
    ("12-layer encoder, Paddle PIR", "paddle_encoder", "model.json"),
]


class Row(NamedTuple):
    title: str
    source: Path
    inputs: Path | None = None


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


def peer_command(source, output):
    if source.suffix in (".json", ".pdmodel"):
        files = ["-m", source.parent, "-mf", source.name, "-pf", source.with_suffix(".pdiparams").name]
        return [installed("paddle2onnx") / "paddle2onnx", *files, "-s", output, "-ov", OPSET]
    flag = "--tflite" if source.suffix == ".tflite" else "--saved-model"
    return [
        installed("tf2onnx") / "python",
        "-m",
        "tf2onnx.convert",
        flag,
        source,
        "--output",
        output,
        "--opset",
        OPSET,
    ]


def recorded_cases(folder):
    """Folders with a case.json that names a model, and its inputs in run0.npz."""
    for path in sorted(folder.rglob("case.json")):
        case = json.loads(path.read_text())
        source = path.parent / case["model"]
        if not case["args"] and not case.get("stateful"):
            yield Row(path.parent.name, source, path.parent / "run0.npz")


def compare(row, reuse_peers):
    """Our cost and the peer's, each as (seconds, MB, nodes, Transposes, latency in ms)."""
    stem = WORK / "outputs" / "".join(c if c.isalnum() else "_" for c in row.title)
    stem.parent.mkdir(parents=True, exist_ok=True)
    ours, peers, record = (stem.with_suffix(suffix) for suffix in (".onnx", ".peer.onnx", ".json"))
    if not (reuse_peers and record.exists()):
        record.write_text("null")
        record.write_text(
            json.dumps(measure(peer_command(row.source, peers), peers, environment=PEER_ENVIRONMENT))
        )
    if (peer_cost := json.loads(record.read_text())) is None:
        raise subprocess.CalledProcessError(1, "the peer")
    cost = measure(onnxport(row.source, ours), ours, repeats=3)
    command = [sys.executable, HERE / "latency.py", ours, peers, *filter(None, [row.inputs])]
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

    rows = [Row(title, built(name) / file) for title, name, file in BUILT if re.search(args.k, title)]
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
        print(f"The peer gave no model that runs for: {', '.join(failed)}")


if __name__ == "__main__":
    main()
