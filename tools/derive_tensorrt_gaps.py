"""Write TensorRT's table of gaps from the operator matrix that its ONNX parser publishes.

python tools/derive_tensorrt_gaps.py onnx-tensorrt/docs/operators.md
"""

import json
import sys
from pathlib import Path

from onnxport.graph.schemas import find_schema

TARGET = Path(__file__).parent.parent / "src/onnxport/runtimes/tensorrt/gaps.json"
TYPES = {"FP32": "float", "FP16": "float16", "BF16": "bfloat16", "INF64": "int64"}  # the last is a misprint
TYPES |= {name: name.lower() for name in ("BOOL", "INT32", "INT64", "INT8", "UINT8")}
# The matrix's restrictions, and those that the parser checks, as traits.
FAILING = {
    "ArgMax": [["select_last_index=1"]],
    "ArgMin": [["select_last_index=1"]],
    "AveragePool": [["a window of rank 1"], ["dilations"]],
    "BatchNormalization": [["training_mode=1"]],
    "CumSum": [["computed axis"]],
    "Dropout": [["given training_mode"]],
    "EyeLike": [["dynamic sizes"]],
    "GRU": [["direction=bidirectional", "its own activations"], ["layout=1"]],
    "GridSample": [["rank 3"], ["rank 5"]],
    "Hardmax": [["dynamic sizes"]],
    "LSTM": [["direction=bidirectional", "its own activations"], ["input_forget=1"], ["layout=1"]],
    "LayerNormalization": [["several outputs"]],
    "LpPool": [["dilations"]],
    "MaxPool": [["a window of rank 1"], ["dilations"], ["several outputs"]],
    "OneHot": [["computed depth"]],
    "RNN": [["direction=bidirectional", "its own activations"], ["layout=1"]],
    "Resize": [
        ["antialias=1"],
        ["coordinate_transformation_mode=tf_crop_and_resize"],
        ["exclude_outside=1"],
        ["mode=cubic"],
    ],
    "ScatterND": [[f"reduction={name}"] for name in ("add", "max", "min", "mul")],
    "TopK": [["sorted=0"]],
}


def render(matrix: str) -> str:
    table = {}
    for line in matrix.splitlines():
        name, supported, types, *_ = [cell.strip() for cell in line.strip("|").split("|")] + ["", ""]
        if supported == "Y" and (schema := find_schema(name)):
            listed = {TYPES[word] for word in types.replace(",", " ").split() if word in TYPES}
            # A model may take and give uint8, though only Cast computes with it.
            row = {"types": " ".join(sorted(listed | ({"uint8"} if name == "Identity" else set())))}
            needs_constant_axes = any(formal.name == "axes" for formal in schema.inputs)
            failing = FAILING.get(name, []) + [["computed axes"]] * needs_constant_axes
            table[name] = row | ({"fails": failing} if failing else {})
    rows = (f"{json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(table.items()))
    return "{\n" + ",\n".join(rows) + "\n}\n"


if __name__ == "__main__":
    TARGET.write_text(render(Path(sys.argv[1]).read_text()))
