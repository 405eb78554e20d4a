"""Runs a TFLite model in LiteRT or TFLite Micro. Tensors are known by their indices in the subgraph."""

from __future__ import annotations

import contextlib
import copy
import importlib
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

try:
    from ai_edge_litert import __version__
    from ai_edge_litert import interpreter as lite
    from ai_edge_litert import schema_py_generated as schema

    FRAMEWORK = f"LiteRT {__version__}"
except ImportError:
    from tensorflow import __version__
    from tensorflow.lite.python import interpreter as lite
    from tensorflow.lite.python import schema_py_generated as schema

    FRAMEWORK = f"TensorFlow Lite {__version__}"
    with contextlib.suppress(ImportError):
        importlib.import_module("tensorflow_text")  # for its Flex operators

Operator, Type = schema.BuiltinOperator, schema.TensorType
_RESOLVERS = {"default": "AUTO", "reference": "BUILTIN_REF"}
_INTEGERS = {Type.INT8: "i1", Type.UINT8: "u1", Type.INT16: "<i2", Type.INT32: "<i4", Type.INT64: "<i8"}
# From TFLite Support to TensorFlow Text, whose package has it.
_MOVED_KERNELS = {b"TFSentencepieceTokenizeOp": b"TFText>FastSentencepieceTokenize"}
_LEAST_ARENA = 1 << 26
_EFFECTS = {Operator.ASSIGN_VARIABLE, Operator.CALL_ONCE, Operator.HASHTABLE_IMPORT}
# These work on the stored integers, or hand them to something that does.
_STAY_QUANTIZED = {
    getattr(Operator, name)
    for name in """
        ASSIGN_VARIABLE BITCAST CAST CUSTOM DENSIFY DEQUANTIZE IF QUANTIZE READ_VARIABLE WHILE
    """.split()
}


class Runner:
    """`kernels` is one of LiteRT's three sets, or `ideal` or `unrounded`, as `_FloatKernels` tells."""

    framework = FRAMEWORK

    def __init__(self, model: dict[str, Any], inputs: list[int], outputs: list[int]):
        self._path, self._content = model["path"], None
        self._subgraph, self._signature = model["subgraph"], model["signature"]
        self._inputs, self._outputs, self._delegate = inputs, outputs, model["delegate"]
        self._registrars = _text_registrars() if model["has_text_operators"] else []
        kernels, content = model.get("variant", "default"), Path(self._path).read_bytes()
        self._resolver = getattr(
            lite.OpResolverType, _RESOLVERS.get(kernels, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
        )
        stored = schema.Model.GetRootAs(content, 0).Subgraphs(self._subgraph)
        self._shown = [index for index in dict.fromkeys(outputs) if _can_be_shown(stored.Tensors(index))]
        own_inputs = {stored.Inputs(k) for k in range(stored.InputsLength())}
        own_outputs = {stored.Outputs(k) for k in range(stored.OutputsLength())}
        self._micro = model["is_micro"] and importlib.import_module(
            "tflite_micro.python.tflite_micro.runtime"
        )
        if self._micro:
            self.framework = "TFLite Micro"
            stale = _with_stale_memory(schema.ModelT.InitFromPackedBuf(content, 0))
            self._shown = [index for index in self._shown if index not in stale]
        is_cut = (set(inputs), set(outputs)) != (own_inputs, own_outputs)
        is_amiss = any(_has_stray_axis(stored.Tensors(k)) for k in range(stored.TensorsLength()))
        if is_cut or is_amiss or self._micro or self._registrars or kernels in ("ideal", "unrounded"):
            self._path, self._content = None, self._edited(content, kernels)
        self._interpreter()

    def _interpreter(self) -> Any:
        if self._micro:
            arena = max(_LEAST_ARENA, 10 * len(self._content or b""))
            return self._micro.Interpreter.from_bytes(self._content, arena_size=arena)
        return lite.InterpreterWithCustomOps(
            self._registrars,
            model_path=self._path,
            model_content=self._content,
            experimental_delegates=self._delegate and [lite.load_delegate(self._delegate)],
            experimental_op_resolver_type=self._resolver,
        )

    def _edited(self, content: bytes, kernels: str) -> bytes:
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        for buffer in model.buffers:
            if getattr(buffer, "offset", 0) > 1:
                buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        for code in model.operatorCodes if self._registrars else ():
            code.customCode = _MOVED_KERNELS.get(code.customCode, code.customCode)
        graph = model.subgraphs[self._subgraph]
        for tensor in graph.tensors:
            if tensor.quantization is not None and len(_indices(tensor.shape)) == 1:
                tensor.quantization.quantizedDimension = 0
        _cut(model, graph, self._inputs, self._shown)
        for signature in model.signatureDefs or ():
            if signature.subgraphIndex == self._subgraph:
                signature.inputs, signature.outputs = _tensor_maps(self._inputs), _tensor_maps(self._shown)
        if kernels in ("ideal", "unrounded"):
            _FloatKernels(model, graph, rounds=kernels == "ideal").rewrite()
        builder = flatbuffers.Builder(len(content))
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def run(self, calls: list[list[Any]]) -> list[list[Any]]:
        interpreter, results = self._interpreter(), []
        for call in calls:
            feeds = {i: np.char.encode(x) if x.dtype.kind == "U" else x for i, x in zip(self._inputs, call)}
            invoke = (
                self._by_position if self._micro else self._by_signature if self._subgraph else self._by_index
            )
            values = invoke(interpreter, feeds)
            results.append([values.get(index) for index in self._outputs])
        return results

    def _by_index(self, interpreter: Any, feeds: dict[int, Any]) -> dict[int, Any]:
        for detail in interpreter.get_input_details():
            if tuple(detail["shape"]) != feeds[detail["index"]].shape:
                interpreter.resize_tensor_input(detail["index"], feeds[detail["index"]].shape)
        interpreter.allocate_tensors()
        for index, value in feeds.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return {index: interpreter.get_tensor(index) for index in self._shown}

    def _by_position(self, interpreter: Any, feeds: dict[int, Any]) -> dict[int, Any]:
        for position, value in enumerate(feeds.values()):
            interpreter.set_input(value, position)
        interpreter.invoke()
        return {index: interpreter.get_output(k).copy() for k, index in enumerate(self._shown)}

    def _by_signature(self, interpreter: Any, feeds: dict[int, Any]) -> dict[int, Any]:
        runner = interpreter.get_signature_runner(self._signature)
        values = runner(**{key: feeds[x["index"]] for key, x in runner.get_input_details().items()})
        return {x["index"]: values[key] for key, x in runner.get_output_details().items()}


def _text_registrars() -> list[Any]:
    return list(importlib.import_module("tensorflow_text").tflite_registrar.SELECT_TFTEXT_OPS)


def _can_be_shown(tensor: Any) -> bool:
    return not tensor.IsVariable() and tensor.Type() not in (Type.RESOURCE, Type.VARIANT)


def _has_stray_axis(tensor: Any) -> bool:
    """Early converters gave a bias the quantized axis of its kernel, which LiteRT has come to refuse."""
    parameters = tensor.Quantization()
    return tensor.ShapeLength() == 1 and parameters is not None and parameters.QuantizedDimension() > 0


def _with_stale_memory(model: Any) -> set[int]:
    """The inner tensors of which TFLite Micro writes only a part, or only in some calls."""
    graph, kinds = model.subgraphs[0], (b"SignalEnergy", b"SignalFramer", b"SignalStacker")
    partial = (x for x in graph.operators if model.operatorCodes[x.opcodeIndex].customCode in kinds)
    return {int(x.outputs[0]) for x in partial}.difference(_indices(graph.outputs))


def _tensor_maps(indices: list[int]) -> list[Any]:
    maps = [schema.TensorMapT() for _ in indices]
    for entry, index in zip(maps, indices):
        entry.name, entry.tensorIndex = f"t{index}", index
    return maps


def _code(model: Any, operator: Any) -> int:
    code = model.operatorCodes[operator.opcodeIndex]
    return int(max(code.builtinCode, code.deprecatedBuiltinCode))


def _indices(values: Any) -> list[int]:
    return [] if values is None else list(map(int, values))


def _add_tensor(graph: Any, tensor: Any) -> int:
    graph.tensors.append(tensor)
    return len(graph.tensors) - 1


def _cut(model: Any, graph: Any, inputs: list[int], outputs: list[int]) -> None:
    needed, kept = set(outputs), []
    for operator in reversed(graph.operators or ()):
        results = _indices(operator.outputs)
        if needed.intersection(results).difference(inputs) or _code(model, operator) in _EFFECTS:
            # It must not overwrite a result that is fed.
            operator.outputs = [
                _add_tensor(graph, copy.copy(graph.tensors[i])) if i in inputs else i for i in results
            ]
            needed.update(_indices(operator.inputs))
            kept.append(operator)
    for index in inputs:
        graph.tensors[index].buffer = 0
    graph.operators, graph.inputs, graph.outputs = kept[::-1], inputs, outputs


class _FloatKernels:
    """Has LiteRT compute a quantized model with its float kernels, to show what rounding alone does to it.

    If it `rounds`, each result is quantized before it is used. Otherwise it is only held to its range.
    """

    def __init__(self, model: Any, graph: Any, rounds: bool):
        self._model, self._graph, self._rounds = model, graph, rounds
        self._operators: list[Any] = []
        self._floats: dict[int, int] = {}

    def rewrite(self) -> None:
        for operator in self._graph.operators:
            results = _indices(operator.outputs)
            if _code(self._model, operator) in _STAY_QUANTIZED:
                self._operators.append(operator)
                continue
            operator.inputs = [
                self._operand(i) if self._is_quantized(i) else i for i in _indices(operator.inputs)
            ]
            operator.outputs = [self._twin(i) if self._is_quantized(i) else i for i in results]
            operator.intermediates = None
            if hasattr(operator.builtinOptions, "quantizedBiasType"):
                operator.builtinOptions.quantizedBiasType = Type.FLOAT32
            self._operators.append(operator)
            for stored, real in zip(results, operator.outputs):
                if stored != real:
                    self._emit(Operator.QUANTIZE, [real], stored)
                    if not self._rounds:
                        self._floats[stored] = self._saturated(real, stored)
        self._graph.operators = self._operators

    def _is_quantized(self, index: int) -> bool:
        if index < 0 or self._graph.tensors[index].type not in _INTEGERS:
            return False
        parameters = self._graph.tensors[index].quantization
        return parameters is not None and bool(np.any(parameters.scale))

    def _operand(self, index: int) -> int:
        if index not in self._floats:
            tensor = self._graph.tensors[index]
            data = self._model.buffers[tensor.buffer].data
            if data is not None and len(data):
                stored = np.frombuffer(data, _INTEGERS[tensor.type]).reshape(_indices(tensor.shape))
                self._floats[index] = self._constant(_real(stored, tensor.quantization))
            elif tensor.isVariable:
                self._floats[index] = self._twin(index)
            else:
                self._floats[index] = self._emit(Operator.DEQUANTIZE, [index], self._twin(index))
        return self._floats[index]

    def _saturated(self, real: int, stored: int) -> int:
        tensor = self._graph.tensors[stored]
        limits = np.iinfo(_INTEGERS[tensor.type])
        for code, limit in ((Operator.MAXIMUM, limits.min), (Operator.MINIMUM, limits.max)):
            bound = self._constant(_real(np.array(limit), tensor.quantization))
            real = self._emit(code, [real, bound], self._twin(stored))
        return real

    def _twin(self, index: int) -> int:
        twin = copy.copy(self._graph.tensors[index])
        twin.type, twin.quantization, twin.buffer = Type.FLOAT32, None, 0
        return _add_tensor(self._graph, twin)

    def _constant(self, values: Any) -> int:
        buffer, tensor = schema.BufferT(), schema.TensorT()
        buffer.data = np.frombuffer(values.astype("<f4").tobytes(), np.uint8)
        tensor.type, tensor.shape, tensor.buffer = Type.FLOAT32, list(values.shape), len(self._model.buffers)
        self._model.buffers.append(buffer)
        return _add_tensor(self._graph, tensor)

    def _emit(self, builtin: int, operands: list[int], result: int) -> int:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = builtin
        operator.opcodeIndex, operator.inputs, operator.outputs = (
            len(self._model.operatorCodes),
            operands,
            [result],
        )
        self._model.operatorCodes.append(code)
        self._operators.append(operator)
        return result


def _real(stored: Any, parameters: Any) -> Any:
    axis = min(parameters.quantizedDimension, stored.ndim - 1)
    shape = [-1 if k == axis else 1 for k in range(stored.ndim)]
    zero_point = 0 if parameters.zeroPoint is None else parameters.zeroPoint.reshape(shape)
    return (stored.astype(np.float64) - zero_point) * parameters.scale.reshape(shape)
