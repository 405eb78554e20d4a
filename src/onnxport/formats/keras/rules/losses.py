"""Keras 3's operations that compare predictions with their targets."""

import math

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import dtype_of
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import INT64
from onnxport.tensor import Tensor, clip, op
from onnxport.tensor.simplify import producer

_EPSILON = 1e-7


@rule("ops.InTopK")
def in_top_k(targets: Tensor, predictions: Tensor, *, k: int) -> Tensor:
    result: Tensor = tensorflow_op("InTopKV2", predictions, targets, k)
    return result


@rule("ops.MultiHot")
def multi_hot(x: Tensor, *, num_classes: int, axis: int, dtype: str | None = None) -> Tensor:
    hot = ops.one_hot(x, num_classes, 1.0, 0.0, axis).max(1 if x.rank > 1 else 0)
    return hot.astype(dtype_of(dtype or "float32"))


@rule("ops.BinaryCrossentropy")
def binary_crossentropy(target: Tensor, output: Tensor, *, from_logits: bool = False) -> Tensor:
    """Keras finds the logits behind a sigmoid, and so clips nothing."""
    target, logits = target.astype(output.dtype), output if from_logits else _behind(output, "Sigmoid")
    if logits is not None:
        return op.Relu(logits) - logits * target + op.Log1p(op.Exp(-abs(logits)))
    shares = clip(output, _EPSILON, 1 - _EPSILON)
    return -(target * op.Log(shares) + (1 - target) * op.Log(1 - shares))


def _behind(x: Tensor, activation: str) -> Tensor | None:
    node = producer(x, activation)
    return None if node is None else node[0]


@rule("ops.CategoricalCrossentropy")
def categorical_crossentropy(
    target: Tensor, output: Tensor, *, from_logits: bool = False, axis: int = -1
) -> Tensor:
    logits = output if from_logits else _behind(output, "Softmax")
    if logits is not None:
        return -(target.astype(output.dtype) * op.LogSoftmax(logits, axis=axis)).sum(axis)
    shares = clip(output / output.sum(axis, keepdims=True), _EPSILON, 1 - _EPSILON)
    return -(target.astype(output.dtype) * op.Log(shares)).sum(axis)


@rule("ops.SparseCategoricalCrossentropy")
def sparse_crossentropy(
    target: Tensor, output: Tensor, *, from_logits: bool = False, axis: int = -1
) -> Tensor:
    if output.axis(axis) != output.rank - 1:
        raise UnsupportedError("Keras takes the classes on the last axis only")
    logits = output if from_logits else _behind(output, "Softmax")
    logits = op.Log(clip(output, _EPSILON, 1 - _EPSILON)) if logits is None else logits
    classes = (target if target.rank == output.rank else target.unsqueeze(-1)).astype(INT64)
    return -op.GatherElements(op.LogSoftmax(logits, axis=-1), classes, axis=-1).squeeze(-1)


@rule("ops.PSNR")
def psnr(x: Tensor, y: Tensor, *, max_val: float) -> Tensor:
    return 20 * math.log10(max_val) - 10 * ops.log10(((x - y) * (x - y)).mean())
