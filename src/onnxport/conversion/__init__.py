"""The options, and the pipeline from a path to an ONNX file."""
