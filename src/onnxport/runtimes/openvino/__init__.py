"""OpenVINO, on a CPU."""

from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm


class OpenVino(Guest):
    name, version, package = "openvino", "2026.5", "openvino"
    integers = IntegerForm(adds_pairs=True)
    has_int64 = False
