"""Runs models in OpenCV. See serve.py."""

from typing import Any

import cv2

VERSION = cv2.__version__
_MAT: Any = cv2.Mat


def load(path: str) -> Any:
    net = cv2.dnn.readNetFromONNX(path)

    def run(inputs: dict[str, Any], outputs: list[str]) -> Any:
        for name, x in inputs.items():
            # It would take the last of three axes for an image's channels.
            net.setInput(_MAT(x, wrap_channels=False) if x.ndim == 3 else x, name)
        return net.forward(outputs)

    return run
