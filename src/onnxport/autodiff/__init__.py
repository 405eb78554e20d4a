"""Reverse-mode differentiation. A gradient is built as more nodes of the same graph."""

# Importing a family enters its rules in the table.
from onnxport.autodiff import control, elementwise, linear, movement, reductions, sampling, signals, windows  # noqa: F401
from onnxport.autodiff.reverse import gradients

__all__ = ["gradients"]
