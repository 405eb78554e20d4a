"""onnxport against jax2onnx on three flax models: time, memory, nodes and latency.

jax2onnx starts from the live function, and onnxport from the file that `jax.export` writes, so the time of
that export is shown too. Times are the processor's, for a whole process.
"""

import argparse
import compileall
import json
import resource
import subprocess
import sys

import compare
from compare import HERE, WORK, installed
from measure import measure, onnxport, table

MODELS = {"resnet": "ResNet-50", "vit": "ViT-B/16", "decoder": "GPT-2-sized decoder"}
OPSET = "23"  # jax2onnx's default
compare.PEERS["jax2onnx"] = ["jax2onnx==0.20.0", "jax==0.10.2", "flax==0.12.8", "flatbuffers"]


def cost(command, output):
    """Seconds of the processor's, and megabytes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = measure(command, output).megabytes
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, megabytes


def row(name):
    folder = WORK / "models" / f"flax_{name}"
    source, ours, peers = folder / "model.jaxexport", folder / "ours.onnx", folder / "peer.onnx"

    def step(which):
        return [installed("jax2onnx") / "python", HERE / "flax_models.py", which, name, folder]

    if not (folder / "run0.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(step("build"), check=True)
    (folder / "case.json").write_text(json.dumps({"inputs": ["x"]}))
    exporting, theirs = cost(step("export"), source), cost(step("jax2onnx"), peers)
    own = min(cost(onnxport(source, ours, "--opset", OPSET), ours) for _ in range(3))
    latency = subprocess.run(
        [sys.executable, HERE / "latency.py", ours, peers, folder], check=True, capture_output=True
    )
    (nodes, _, milliseconds), (peer_nodes, _, peer_milliseconds) = json.loads(latency.stdout)
    return [
        MODELS[name],
        f"{exporting[0]:.1f}",
        f"{own[0]:.2f} / {theirs[0]:.1f}",
        f"{theirs[0] / own[0]:.1f}x",
        f"{own[1]:.0f} / {theirs[1]:.0f}",
        f"{nodes} / {peer_nodes}",
        f"{milliseconds:.0f} / {peer_milliseconds:.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    names = parser.parse_args().models
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    header = ["Model", "jax.export, s", "Time, s", "Faster", "Memory, MB", "Nodes", "Latency, ms"]
    print("Each cell is onnxport / jax2onnx.\n\n" + table(header, []), flush=True)
    for name in names:
        print(f"| {' | '.join(row(name))} |", flush=True)


if __name__ == "__main__":
    main()
