"""Runs two ONNX models side by side in onnxruntime: latency.py OURS PEERS [CASE]. Prints JSON."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

LOADS = 6
RUNS = 10
SECONDS = 1


def count_nodes(graph):
    inner = [count_nodes(a.g) for node in graph.node for a in node.attribute if a.HasField("g")]
    own = [
        sum(node.op_type != "Constant" for node in graph.node),
        sum(node.op_type == "Transpose" for node in graph.node),
    ]
    return np.sum([own, *inner], 0).tolist()


def load(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def made_up(value):
    shape = [dim if isinstance(dim, int) else 1 for dim in value.shape]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, value.type[7:-1].upper()))
    return np.random.default_rng(0).uniform(0, 1 if dtype.kind == "f" else 100, shape).astype(dtype)


def recorded(case):
    """A case's first inputs by name, or those of one archive in their order."""
    if case.is_file():
        return {key: array for key, array in np.load(case).items() if key.startswith("in_")}
    arrays = np.load(case / "run0.npz")
    names = json.loads((case / "case.json").read_text())["inputs"]
    return {name: arrays[f"in_{index}"] for index, name in enumerate(names)}


def feed_for(session, arrays):
    """By name where the names agree, and otherwise in order."""
    own = [value.name for value in session.get_inputs()]
    return arrays if set(own) == set(arrays) else dict(zip(own, arrays.values(), strict=True))


def timed(sessions, arrays):
    """[session, run], in turns, so that a busy moment costs both alike."""
    feeds = [feed_for(session, arrays) for session in sessions]
    times, deadline = [[], []], time.perf_counter() + SECONDS
    while time.perf_counter() < deadline or len(times[0]) < RUNS:
        for session, feed, record in zip(sessions, feeds, times, strict=True):
            started = time.thread_time()
            session.run(None, feed)
            record.append(time.thread_time() - started)
    return np.array(times)


def main(ours, peers, case=None):
    arrays = recorded(Path(case)) if case else {x.name: made_up(x) for x in load(ours).get_inputs()}
    # Where its buffers happen to lie makes one session of a model a little slower than another.
    orders = [1, -1] * (LOADS // 2)
    rounds = [timed([load(p) for p in (ours, peers)[::order]], arrays)[::order] for order in orders]
    latency = 1e3 * np.mean([np.median(own) for own, _ in rounds])
    ratio = statistics.geometric_mean(np.median(other / own) for own, other in rounds)
    counts = [count_nodes(onnx.load(path, load_external_data=False).graph) for path in (ours, peers)]
    print(json.dumps([[*counts[0], latency], [*counts[1], latency * ratio]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
