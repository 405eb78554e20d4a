"""ONNX's standard backend interface: import the model, lower it, and run it in onnxruntime."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from onnxport.base.errors import UsageError
from onnxport.conversion.reading import job_for, read
from onnxport.graph.dtypes import FLOAT32, INT32, STRING, DType, is_float
from onnxport.graph.encoding import tensor_array
from onnxport.graph.types import TensorType
from onnxport.runtimes import HOST
from onnxport.runtimes.session import Session
from onnxport.tensor import Tensor, builder, op, parameter
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.rebuild import inline
from onnxport.translation.options import ReadOptions

__all__ = ["prepare", "run_model", "supports_device"]


class _Prepared(base.BackendRep):
    def __init__(self, model: Model, opset: int | None, primitives: bool):
        self._inputs = dict(zip(model.input_names, model.graph.inputs, strict=True))
        self._required = [name for name in model.input_names if name not in model.defaults]
        self._outputs = model.graph.outputs
        self._session = Session(
            *HOST.lower(HOST.optimize(_with_carriers(model)), opset, primitives=primitives)
        )

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """The outputs, for inputs in order or by name."""
        if not isinstance(inputs, Mapping):
            arrays: Sequence[Any] = [inputs] if isinstance(inputs, np.ndarray) else inputs
            inputs = dict(
                zip(
                    self._inputs if len(arrays) > len(self._required) else self._required,
                    arrays,
                    strict=False,
                )
            )
        feeds = {name: _converted(x, _carrier(self._inputs[name])) for name, x in inputs.items()}
        return tuple(
            _converted(y, value.dtype)
            for y, value in zip(self._session.run(feeds), self._outputs, strict=True)
        )


def _carrier(value: Tensor) -> DType:
    """onnxruntime exchanges only numpy's own types, so the narrow ones travel in one that holds them."""
    if value.dtype.isbuiltin == 1 or not isinstance(value.type, TensorType):
        return value.dtype
    return FLOAT32 if is_float(value.dtype) else INT32


def _converted(value: Any, dtype: DType) -> Any:
    if isinstance(value, onnx.TensorProto):
        value = tensor_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    return np.asarray(value).astype(dtype) if dtype == STRING or dtype.itemsize else value


def _with_carriers(model: Model) -> Model:
    def carried(value: Tensor) -> bool:
        return _carrier(value) != value.dtype

    graph = model.graph
    inputs = [parameter(TensorType(_carrier(x), x.dims)) if carried(x) else x for x in graph.inputs]
    with builder.new_graph():
        arguments = [
            op.Cast(new, to=x.dtype) if carried(x) else x for new, x in zip(inputs, graph.inputs, strict=True)
        ]
        outputs = [y.astype(_carrier(y)) if carried(y) else y for y in inline(graph, arguments)]
    return replace(model, graph=Graph(inputs, outputs))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(
    model: onnx.ModelProto,
    device: str = "CPU",
    *,
    opset: int | None = None,
    primitives: bool = False,
    **_: Any,
) -> base.BackendRep:
    """A model made ready to `run`. `opset` and `primitives` are as for `convert`."""
    if not supports_device(device):
        raise UsageError(f"only the CPU is supported, not {device}")
    with job_for(ReadOptions()) as job:
        return _Prepared(read(job, model.SerializeToString()).translate(), opset, primitives)


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)
