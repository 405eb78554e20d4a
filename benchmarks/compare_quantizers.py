"""`--quantize` against what onnxruntime's own quantizer makes of paddle2onnx's model."""

import subprocess
import time

import numpy as np
from compare import WORK, Row, built, run_peer
from latency import load
from measure import onnxport, table
from onnxruntime import quantization

# Each in the mode that onnxruntime advises for its kind.
MODELS = [
    ("ResNet-50", "paddle_resnet50", (1, 3, 224, 224), "static"),
    ("12-layer encoder", "paddle_encoder", (1, 128, 768), "weights"),
]
CALIBRATING, TESTING, TIMED = 8, 4, 10


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self._samples = iter(samples)

    def get_next(self):
        return next(({"x": x} for x in self._samples), None)


def quantize_peer(source, output, mode, samples, reduce_range):
    options = {"per_channel": True, "reduce_range": reduce_range, "weight_type": quantization.QuantType.QInt8}
    if mode == "static":
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(source, output, Reader(samples), activation_type=unsigned, **options)
    else:
        quantization.quantize_dynamic(source, output, **options)


def files_of(title, name, samples, mode):
    """The float model first."""
    folder, source = WORK / "quantized" / name, built(name) / "model.json"
    folder.mkdir(parents=True, exist_ok=True)
    labels = ["float", "onnxport", "onnxruntime", "onnxruntime, reduce_range"]
    paths = {label: folder / f"{index}.onnx" for index, label in enumerate(labels)}
    np.save(folder / "data.npy", np.concatenate(samples))
    flags = ["--quantize", mode, *["--data", folder / "data.npy"] * (mode == "static")]
    for label, more in (("float", []), ("onnxport", flags)):
        subprocess.run(onnxport(source, paths[label], "--target", "onnxruntime", *more), check=True)
    if not paths[labels[-1]].exists():
        run_peer(Row(title, "paddle-pir", source), peer := folder / "peer.onnx")
        quantization.quant_pre_process(peer, peer, skip_symbolic_shape=True)
        for label, reduce_range in zip(labels[2:], (False, True), strict=True):
            quantize_peer(peer, paths[label], mode, samples, reduce_range)
    return paths


def seconds(session, x):
    started = time.thread_time()
    session.run(None, {"x": x})
    return time.thread_time() - started


def rows(title, name, shape, mode):
    samples = np.random.default_rng(0).normal(size=(CALIBRATING + TESTING, *shape)).astype(np.float32)
    paths = files_of(title, name, samples[:CALIBRATING], mode)
    sessions = list(map(load, paths.values()))
    results = [np.array([each.run(None, {"x": x})[0] for x in samples[CALIBRATING:]]) for each in sessions]
    # In turns, so that a busy moment costs all alike.
    times = np.median([[seconds(each, samples[0]) for each in sessions] for _ in range(TIMED)], 0)
    whole = paths["float"].stat().st_size
    for (label, path), result, taken in zip(paths.items(), results, times, strict=True):
        error = np.linalg.norm(result - results[0]) / np.linalg.norm(results[0])
        yield [title, label, f"{path.stat().st_size / whole:.1%}", f"{taken * 1e3:.1f}", f"{error:.2%}"]


if __name__ == "__main__":
    print(
        table(["Model", "Quantizer", "Size", "ms", "Error"], [row for each in MODELS for row in rows(*each)])
    )
