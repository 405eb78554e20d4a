"""TensorFlow as the judge of a conversion."""

from collections.abc import Mapping
from pathlib import Path

from onnxport.formats.format import usual_signature
from onnxport.formats.tensorflow import files, restoring
from onnxport.formats.tensorflow.javascript import JavaScriptOracle
from onnxport.formats.tensorflow.survey import survey
from onnxport.oracles import Oracle, Subject
from onnxport.oracles.process import ProcessOracle

# A GPU would compute in reduced precision.
_ALWAYS = {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
# TensorFlow chooses between its two sets of kernels as it starts.
_KERNEL_SETS = {"onednn": {"TF_ENABLE_ONEDNN_OPTS": "1"}, "eigen": {"TF_ENABLE_ONEDNN_OPTS": "0"}}


class OnTensorFlow(ProcessOracle):
    """A framework whose kernels are TensorFlow's."""

    kernel_sets = tuple(_KERNEL_SETS)

    def environment(self, variant: str) -> Mapping[str, str]:
        return _ALWAYS | _KERNEL_SETS.get(variant, {})


class _Session(OnTensorFlow):
    framework, packages = "TensorFlow", "tensorflow"
    runner = Path(__file__).with_name("runner.py")

    def describe(self, subject: Subject) -> dict[str, object]:
        kind, options = subject.stored.description.removeprefix("TensorFlow").strip(), subject.options
        location = options.weights or (files.own_index(subject.path) if kind == "checkpoint" else None)
        with subject.path.open("rb") as file:
            is_text = bool(files.TEXT.match(file.read(1 << 16)))
        trace = files.trace_in(subject.path, options)
        setup = subject.stored.initializer.nodes if subject.stored.initializer else ()
        has_copies = any(node.name.startswith(restoring.ORIGINALS) for node in setup)
        signatures = survey(subject.path, options).signatures if has_copies else ()
        return {
            "kind": kind,
            "is_text": is_text,
            "tags": [tag.strip() for tag in (options.tag or "").split(",") if tag.strip()],
            "checkpoint": location and str(restoring.index_file(location).absolute()).removesuffix(".index"),
            "saver": options.saver,
            "has_copies": has_copies,
            "signature": options.signature or usual_signature(signatures),
            "function": trace and [trace.attribute, trace.position],
        }


def oracle(subject: Subject) -> Oracle:
    is_javascript = subject.stored.description == "TensorFlow.js"
    return JavaScriptOracle(subject, "graph") if is_javascript else _Session(subject)
