"""Runs models in OpenVINO. See serve.py."""

import sys
from typing import Any

# Importing OpenVINO would otherwise start its telemetry, if that is installed.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

VERSION = openvino.__version__.partition("-")[0]
_CORE = openvino.Core()


def load(path: str) -> Any:
    # By default it computes in 16 bits wherever the CPU can.
    model = _CORE.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda inputs, _: model(inputs).to_tuple()
