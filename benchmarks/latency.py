"""Runs two ONNX models side by side in onnxruntime: latency.py OURS PEERS [INPUTS.npz]. Prints JSON."""

import json
import sys
import time

import numpy as np
import onnx
import onnxruntime

SECONDS = 4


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


def main(ours, peers, inputs=None):
    sessions = [load(ours), load(peers)]
    names = [value.name for value in sessions[0].get_inputs()]
    if inputs:
        arrays = [np.load(inputs)[f"in_{index}"] for index in range(len(names))]
    else:
        arrays = list(map(made_up, sessions[0].get_inputs()))
    feeds = []
    for session in sessions:
        own = [value.name for value in session.get_inputs()]
        feeds.append(dict(zip(names if set(own) == set(names) else own, arrays, strict=True)))
    # In turns, so that a busy moment costs both alike. The fastest run is the least disturbed.
    times, deadline = [[], []], time.perf_counter() + SECONDS
    while time.perf_counter() < deadline or len(times[0]) < 10:
        for session, feed, record in zip(sessions, feeds, times, strict=True):
            started = time.thread_time()
            session.run(None, feed)
            record.append(time.thread_time() - started)
    counts = [count_nodes(onnx.load(path, load_external_data=False).graph) for path in (ours, peers)]
    print(json.dumps([[*count, 1e3 * min(record)] for count, record in zip(counts, times, strict=True)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
