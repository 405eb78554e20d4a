"""Runs a StableHLO module with JAX's compiler, on the CPU.

Tensors are known by their places: `argument 0`, `result 1`, or `3/5:0` for the first result of the sixth
operation in the function that the fourth one calls. One that has no place cannot be fed or shown.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np
from jax._src.interpreters.mlir import make_ir_context, refine_polymorphic_shapes
from jaxlib import lapack
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo
from jaxlib.xla_client import DeviceList


class Runner:
    framework = f"JAX {jax.__version__}"

    def __init__(self, model: dict[str, Any], inputs: list[str], outputs: list[str]):
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")
        lapack.prepare_lapack_call("getrf_ffi", np.dtype(np.float32))  # which loads all its routines
        self._model, self._inputs, self._outputs = model, inputs, outputs
        self._compiled: dict[tuple[Any, ...], tuple[Any, list[Any]]] = {}

    def run(self, calls: list[list[Any]]) -> list[list[Any]]:
        results = []
        for call in calls:
            fed = {place: x for place, x in zip(self._inputs, call) if place}
            shapes = tuple(x.shape for x in fed.values())
            if shapes not in self._compiled:
                self._compiled[shapes] = self._compile(fed)
            executable, shown = self._compiled[shapes]
            values = dict(zip(shown, executable.execute([jax.device_put(x) for x in fed.values()])))
            results.append([np.array(values[place]) if place in values else None for place in self._outputs])
        return results

    def _compile(self, fed: dict[str, Any]) -> tuple[Any, list[Any]]:
        """XLA takes only fixed sizes, so each set of shapes is compiled anew."""
        with make_ir_context() as context, ir.Location.unknown():
            module = self._load(context)
            wrapper = _Wrapper(module, self._model["entry"], fed)
            shown = wrapper.finish(self._model["platform"], self._outputs)
            module = _refined(module) if wrapper.has_free_sizes else module
            backend = jax.extend.backend.get_backend("cpu")
            options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
            return backend.compile_and_load(module, DeviceList(tuple(backend.devices()[:1])), options), shown

    def _load(self, context: Any) -> Any:
        data, container = Path(self._model["path"]).read_bytes(), self._model["container"]
        if container == "StableHLO text":
            return ir.Module.parse(data.decode("utf-8-sig"))
        if container == "JAX export":
            data = jax.export.deserialize(bytearray(data)).mlir_module_serialized
        return stablehlo.deserialize_portable_artifact(context, bytes(data))


def _refined(module: Any) -> Any:
    try:
        return refine_polymorphic_shapes(module)
    except ValueError as error:  # whose cause says which condition the sizes break
        raise ValueError(str(error.__cause__ or error)) from error


class _Wrapper:
    """A new `main` that takes the fed tensors, and holds a copy of all that can be computed from them."""

    def __init__(self, module: Any, entry: str, fed: dict[str, Any]):
        functions = (x for x in module.body.operations if isinstance(x, func.FuncOp))
        self._functions = {x.name.value: x for x in functions}
        self._entry = self._functions[entry]
        self._values: dict[str, Any] = {}
        self.has_free_sizes = "?" in str(self._entry.type)
        for function in self._functions.values():
            function.attributes["sym_visibility"] = ir.StringAttr.get("private")
        self._entry.attributes["sym_name"] = ir.StringAttr.get("the entry")
        types = [jax.interpreters.mlir.dtype_to_ir_type(x.dtype) for x in fed.values()]
        self._types = [ir.RankedTensorType.get(x.shape, type) for x, type in zip(fed.values(), types)]
        with ir.InsertionPoint(module.body):
            self._main = func.FuncOp("main", (self._types, []))
        self._block = self._main.add_entry_block()
        self._fed = dict(zip(fed, self._block.arguments))

    def finish(self, platform: int | None, wanted: list[Any]) -> list[Any]:
        """Gives the places of its results: those that are wanted and can be computed."""
        with ir.InsertionPoint(self._block):
            arguments = [self._argument(k, x.type, platform) for k, x in enumerate(self._entry.arguments)]
            results = self._copy(self._entry, arguments, "")
            self._values.update({f"result {k}": value for k, value in enumerate(results)})
            shown = [x for x in dict.fromkeys(wanted) if self._values.get(x) is not None]
            func.ReturnOp([self._values[place] for place in shown])
        type = ir.FunctionType.get(self._types, [self._values[place].type for place in shown])
        self._main.attributes["function_type"] = ir.TypeAttr.get(type)
        self._entry.erase()
        return shown

    def _argument(self, position: int, type: Any, platform: int | None) -> Any:
        if position == 0 and platform is not None:
            return stablehlo.constant(
                ir.DenseElementsAttr.get_splat(type, ir.IntegerAttr.get(type.element_type, platform))
            )
        return (
            stablehlo.create_token()
            if "token" in str(type)
            else self._placed(f"argument {position}", type, None)
        )

    def _placed(self, place: str, type: Any, value: Any) -> Any:
        self._values[place] = stablehlo.convert(type, self._fed[place]) if place in self._fed else value
        return self._values[place]

    def _copy(self, function: Any, arguments: list[Any], path: str) -> list[Any]:
        """With the calls inlined. None is a value that needs a tensor which is not fed."""
        values = dict(zip(function.arguments, arguments))
        *operations, returning = function.entry_block.operations
        for number, operation in enumerate(operations):
            if isinstance(operation, func.CallOp):
                callee = self._functions[operation.callee.value]
                results = self._copy(callee, [values[x] for x in operation.operands], f"{path}{number}/")
            else:
                results = _cloned(operation, values)
            for k, (old, new) in enumerate(zip(operation.results, results)):
                values[old] = self._placed(f"{path}{number}:{k}", old.type, new)
        return [values[x] for x in returning.operands]


def _cloned(operation: Any, values: dict[Any, Any]) -> list[Any]:
    if any(values.get(x, x) is None for inner in _within(operation) for x in inner.operands):
        return [None] * len(operation.results)
    copy = operation.operation.clone()
    for inner in _within(copy):
        for k, operand in enumerate(list(inner.operands)):
            inner.operands[k] = values.get(operand, operand)
    return list(copy.results)


def _within(operation: Any) -> list[Any]:
    blocks = (block for region in operation.regions for block in region.blocks)
    return [operation, *(x for block in blocks for inner in block.operations for x in _within(inner))]
