"""The Python functions of tf2onnx and paddle2onnx, with their arguments and their results."""
