"""Saves a wrong operator by itself, with the framework's operands and answer."""

from dataclasses import replace
from pathlib import Path

from onnxport.runtimes import HOST
from onnxport.tensor.nodes import Graph
from onnxport.verification.records import Answers, Record, save_record
from onnxport.verification.results import Diagnosis
from onnxport.verification.tracing import Measurement, Trace, result_name
from onnxport.writer import files
from onnxport.writer.messages import build_skeleton


def save_reproducer(
    folder: Path, trace: Trace, culprit: Measurement, diagnosis: Diagnosis, framework: str
) -> None:
    whole, name = trace.isolated, result_name(culprit.tensor)
    result = whole.graph.outputs[list(whole.output_names).index(name)]
    used = Graph(whole.graph.inputs, [result]).used
    inputs = {key: x for key, x in zip(whole.input_names, whole.graph.inputs, strict=True) if x in used}
    model = replace(
        whole,
        graph=Graph(list(inputs.values()), [result]),
        input_names=list(inputs),
        output_names=[name],
        metadata={},
    )
    step = culprit.tolerance.step
    record = Record(
        framework,
        [{key: value for key, value in trace.feeds.items() if key in inputs}],
        Answers([{name: trace.values[culprit.tensor]}], {} if step is None else {name: step}),
    )
    limits = "" if culprit.is_far_off else f" --rtol 0 --atol {culprit.alone.allowed:.3g}"
    command = f"onnxport verify operator.onnx --expect case.npz{limits}"

    folder.mkdir(parents=True, exist_ok=True)
    files.save(
        build_skeleton(*HOST.lower(model, None), needs_ranks=False),
        folder / "operator.onnx",
        external_data=False,
    )
    save_record(record, folder / "case.npz")
    with files.replacing(folder / "operator.txt") as file:
        file.write(f"{diagnosis}\n\nTo see it again, with no framework:\n  {command}\n".encode())
