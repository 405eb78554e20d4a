"""Runs a SavedModel, a checkpoint or a GraphDef in a TensorFlow session."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf import text_format
from tensorflow.python.framework import function_def_to_graph, op_def_registry
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

_CALL = "(call)"  # as the reader names the call of a function that is no signature
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# Operators that would let a model run Python, or reach files or the network.
_REACHING_OUT = re.compile(
    r"(Eager)?PyFunc.*|(Read|Write)File|Save(V2|Slices|Dataset.*)?|MergeV2Checkpoints|MatchingFiles|(Try)?Rpc.*"
    r"|Debug.*(Identity|Summary|Count).*|Create.*Writer|.*Dataset.*|Reader.*|FileSystem.*|ImmutableConst"
)
# On a CPU these take their channels last, unless oneDNN happens to stand in for them.
_WITH_A_WINDOW = ("AvgPool", "Conv2D", "DepthwiseConv2dNative", "MaxPool")
_SETUP_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")


class Runner:
    framework = f"TensorFlow {tf.__version__}"

    def __init__(self, model: dict[str, Any], inputs: list[str], outputs: list[str]):
        self._model, self._inputs, self._outputs = model, inputs, outputs
        self._loader, self._tags, self._meta = _read(model)
        graph, saver = self._meta.graph_def, self._meta.saver_def
        _register_text_operators(graph)
        if model["function"]:
            self._load_function()
            return
        _inline_calls(graph, [*inputs, *outputs])
        _put_channels_last(graph)
        if model["is_reshaped"]:
            _forget_shapes(graph)
        self._is_by_name = not (model["saver"] or saver.restore_op_name or self._loader)
        if model["saver"] or self._is_by_name:
            scope = model["saver"] or "save"
            saver.restore_op_name, saver.filename_tensor_name = f"{scope}/restore_all", f"{scope}/Const:0"
        self._setup = _setup(self._meta)
        restoring = [saver.restore_op_name]
        _refuse_reaching_out(graph, [*outputs, *self._setup, *restoring], inputs)
        if model["kind"] == "GraphDef" and not model["checkpoint"]:
            # Freezing may leave a Saver that assigns to constants, which makes the whole graph invalid.
            roots = {node.name for node in graph.node} & set(
                map(_node_name, [*inputs, *outputs, *self._setup])
            )
            graph.CopyFrom(tf.graph_util.extract_sub_graph(graph, sorted(roots)))
        self._session: Any = None if model["has_copies"] else self._start()

    def _load_function(self) -> None:
        """One that is no signature, which a session cannot call."""
        attribute, position = self._model["function"]
        graph, objects = self._meta.graph_def, self._meta.object_graph_def
        (child,) = (child for child in objects.nodes[0].children if child.local_name == attribute)
        graph.node.add(name=_CALL, op=objects.nodes[child.node_id].function.concrete_functions[position])
        _refuse_reaching_out(graph, [_CALL, *_setup(self._meta)], [])

    def _call_function(self, calls: list[list[Any]]) -> list[list[Any]]:
        attribute, position = self._model["function"]
        loaded = tf.saved_model.load_v2(str(Path(self._model["path"]).parent))
        function, answers = getattr(loaded, attribute).concrete_functions[position], []
        for call in calls:
            given = dict(zip(self._inputs, call))
            arguments = [
                tf.constant(_fed(given[f"{_CALL} {k}:0"], x.dtype), x.dtype)
                for k, x in enumerate(function.inputs[: len(call)])
            ]
            results = tf.nest.flatten(function._call_flat(arguments, function.captured_inputs))
            shown = {
                f"{_CALL}:{k}": _fetched(y.numpy()) for k, y in enumerate(y for y in results if y is not None)
            }
            answers.append([shown.get(name) for name in self._outputs])
        return answers

    def _call_signature(self, calls: list[list[Any]]) -> list[list[Any]]:
        """A session would leave the variables of Keras 3 without values."""
        loaded = tf.saved_model.load_v2(str(Path(self._model["path"]).parent))
        key = self._model["signature"]
        declared, answers = self._meta.signature_def[key], []
        for call in calls:
            given = dict(zip(self._inputs, call))
            arguments = {
                name: tf.constant(_fed(given[x.name], tf.as_dtype(x.dtype)), x.dtype)
                for name, x in declared.inputs.items()
            }
            results = loaded.signatures[key](**arguments)
            shown = {x.name: _fetched(results[name].numpy()) for name, x in declared.outputs.items()}
            answers.append([shown.get(name) for name in self._outputs])
        return answers

    def _start(self) -> Any:
        with tf.Graph().as_default():
            session = tf.Session()
            if self._loader is not None:
                self._loader.load(session, self._tags, clear_devices=True)
                # A module from TensorFlow Hub lists its tables, and leaves it to the caller to fill them.
                if self._setup == [op.name for op in tf.get_collection("table_initializer")]:
                    session.run(self._setup)
                return session
            for node in self._meta.graph_def.node:
                # Old releases inferred some shapes otherwise, and import would take that for damage.
                node.attr.pop("_output_shapes", None)
                node.device = ""
            tf.import_graph_def(self._meta.graph_def, name="")
            checkpoint, saver = self._model["checkpoint"], self._meta.saver_def
            if checkpoint and not (self._is_by_name and _restore_by_name(session, checkpoint)):
                session.run(saver.restore_op_name, {saver.filename_tensor_name: checkpoint})
            session.run(self._setup)
            return session

    def run(self, calls: list[list[Any]]) -> list[list[Any]]:
        if self._model["function"]:
            return self._call_function(calls)
        if self._model["has_copies"]:
            return self._call_signature(calls)
        session = self._session or self._start()
        if self._model["is_stateful"]:
            self._session = None
        graph, results = session.graph, []
        inputs = list(map(graph.get_tensor_by_name, self._inputs))
        fetches = {name: name for name in self._outputs if _can_be_shown(graph, name)}
        for call in calls:
            values = session.run(fetches, {x: _fed(value, x.dtype) for x, value in zip(inputs, call)})
            results.append([_fetched(values[name]) if name in values else None for name in self._outputs])
        return results


def _read(model: dict[str, Any]) -> tuple[Any, Any, Any]:
    """A SavedModel's loader and tags, and the MetaGraphDef of any model."""
    path = Path(model["path"])
    if model["kind"] == "SavedModel":
        loader = SavedModelLoader(str(path.parent))
        graphs, tags = loader.saved_model.meta_graphs, model["tags"]
        tags = tags or (list(graphs[0].meta_info_def.tags) if len(graphs) == 1 else ["serve"])
        if model["checkpoint"]:
            loader._variables_path = model["checkpoint"]
        return loader, tags, loader.get_meta_graph_def_from_tags(tags)
    meta = tf.MetaGraphDef()
    message = meta.graph_def if model["kind"] == "GraphDef" else meta
    if model["is_text"]:
        text_format.Parse(path.read_text("utf-8-sig"), message)
    else:
        message.ParseFromString(path.read_bytes())
    return None, None, meta


def _restore_by_name(session: Any, checkpoint: str) -> bool:
    """Whether it had an entry for each variable."""
    reader, kinds = tf.train.load_checkpoint(checkpoint), ("VarHandleOp", "Variable", "VariableV2")
    variables = [op for op in session.graph.get_operations() if op.type in kinds]
    if not all(reader.has_tensor(op.name) for op in variables):
        return False
    for op in variables:
        value = reader.get_tensor(op.name)
        fed = tf.placeholder(tf.as_dtype(op.get_attr("dtype")))
        is_handle = op.type == "VarHandleOp"
        assign = tf.raw_ops.AssignVariableOp if is_handle else tf.raw_ops.Assign
        session.run(assign(**{"resource" if is_handle else "ref": op.outputs[0]}, value=fed), {fed: value})
    return True


def _all_nodes(graph: Any) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _node_name(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def _register_text_operators(graph: Any) -> None:
    functions = {function.signature.name for function in graph.library.function}
    if any(op_def_registry.get(op) is None for op in {node.op for node in _all_nodes(graph)} - functions):
        with contextlib.suppress(ImportError):
            importlib.import_module("tensorflow_text")


def _setup(meta: Any) -> list[str]:
    """The nodes that run once, after the variables have their values."""
    if not meta.signature_def and not meta.collection_def:
        return [
            n.name for n in meta.graph_def.node if n.op.startswith(("InitializeTable", "LookupTableImport"))
        ]
    collections = (meta.collection_def[key] for key in _SETUP_COLLECTIONS if key in meta.collection_def)
    names = [name for collection in collections for name in collection.node_list.value]
    if "__saved_model_init_op" in meta.signature_def:
        names += [info.name for info in meta.signature_def["__saved_model_init_op"].outputs.values()]
    return names


def _refuse_reaching_out(graph: Any, roots: Iterable[str], fed: Iterable[str]) -> None:
    nodes = {node.name: node for node in graph.node}
    functions = {function.signature.name: function for function in graph.library.function}
    given = set(fed)

    def producers(references: Iterable[str]) -> list[Any]:
        names = [_node_name(x) for x in references if given.isdisjoint([x, f"{x}:0"])]
        return [nodes.pop(name) for name in names if name in nodes]

    pending = [(node, True) for node in producers(roots)]
    while pending:
        node, is_outermost = pending.pop()
        prints_to_file = node.op == "PrintV2" and node.attr["output_stream"].s.startswith(b"file:")
        if prints_to_file or _REACHING_OUT.fullmatch(node.op):
            raise ValueError(f"its {node.op} {node.name!r} would reach outside the model, so it is not run")
        pending += [(producer, True) for producer in producers(node.input if is_outermost else ())]
        called = [f.name for attr in node.attr.values() for f in (attr.func, *attr.list.func)]
        for name in (node.op, *called):
            if name in functions:
                pending += [(inner, False) for inner in functions.pop(name).node_def]


def _put_channels_last(graph: Any) -> None:
    """Each NCHW operator of a graph for GPUs becomes a Transpose of its NHWC twin."""
    to_last, to_first = [0, 2, 3, 1], [0, 3, 1, 2]

    def transpose(node: Any, operand: str, order: list[int], dtype: int) -> None:
        axes = graph.node.add(name=f"{node.name}/order", op="Const", input=[f"^{_node_name(operand)}"])
        axes.attr["dtype"].type = tf.int32.as_datatype_enum
        axes.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(order, tf.int32))
        node.ClearField("attr")
        node.op, node.input[:], node.attr["T"].type = "Transpose", [operand, axes.name], dtype

    for node in [x for x in graph.node if x.op in _WITH_A_WINDOW and "data_format" in x.attr]:
        if node.attr["data_format"].s != b"NCHW":
            continue
        before, twin = graph.node.add(name=f"{node.name}/to_NHWC"), graph.node.add()
        twin.CopyFrom(node)
        twin.name, twin.input[0], twin.attr["data_format"].s = f"{node.name}/NHWC", before.name, b"NHWC"
        twin.attr.pop("_output_shapes", None)
        for name in {"ksize", "strides", "dilations", "explicit_paddings"}.intersection(twin.attr):
            if values := twin.attr[name].list.i:
                values[:] = np.reshape(values, (4, -1))[to_last].ravel().tolist()
        transpose(before, node.input[0], to_last, twin.attr["T"].type)
        transpose(node, twin.name, to_first, twin.attr["T"].type)


def _forget_shapes(graph: Any) -> None:
    for node in _all_nodes(graph):
        node.attr.pop("_output_shapes", None)
        if node.op == "Placeholder":
            node.attr.pop("shape", None)
    for function in graph.library.function:
        function.attr.pop("_input_shapes", None)
        for argument in function.arg_attr.values():
            argument.attr.pop("_output_shapes", None)


def _inline_calls(graph: Any, tensors: list[str]) -> None:
    """Open the calls that hold any of these tensors, since a session cannot reach into a function."""
    functions = {function.signature.name: function for function in graph.library.function}

    @functools.cache
    def library() -> Any:
        """TensorFlow reads a function only in a graph that has those which it calls."""
        with tf.Graph().as_default() as holder:
            tf.import_graph_def(tf.GraphDef(library=graph.library))
        return holder

    while True:
        missing = set(map(_node_name, tensors)) - {node.name for node in graph.node}
        scopes = {name[: slash.start()] for name in missing for slash in re.finditer("/", name)}
        calls = [node for node in graph.node if node.op in _CALLS and node.name in scopes]
        if not calls:
            return
        with library().as_default():
            for call in calls:
                _inline(graph, call, functions[call.attr["f"].func.name])


def _inline(graph: Any, call: Any, function: Any) -> None:
    """The call's node remains, as an IdentityN of the function's results."""
    body, flat_names = function_def_to_graph.function_def_to_graph_def(function)
    arguments = dict(zip((argument.name for argument in function.signature.input_arg), call.input))
    waits = [name for name in call.input if name.startswith("^")]

    def renamed(reference: str) -> str:
        name, mark = _node_name(reference), "^" * reference.startswith("^")
        if name in arguments:
            return mark + _node_name(arguments[name]) if mark else arguments[name]
        return f"{mark}{call.name}/{reference.lstrip('^')}"

    for node in body.node:
        if node.name not in arguments:
            inner = graph.node.add()
            inner.CopyFrom(node)
            inner.name, inner.device = renamed(node.name), ""
            inner.input[:] = [*map(renamed, node.input), *waits]
            inner.attr.pop("_class", None)
    results = [flat_names[function.ret[result.name]] for result in function.signature.output_arg]
    call.input[:] = map(renamed, [*results, *(f"^{name}" for name in function.control_ret.values())])
    call.op = "IdentityN" if results else "NoOp"
    call.ClearField("attr")
    if results:
        call.attr["T"].list.type[:] = [result.type for result in function.signature.output_arg]


def _can_be_shown(graph: Any, name: str) -> bool:
    try:
        tensor = graph.get_tensor_by_name(name)
    except (KeyError, ValueError):
        return False
    is_in_loop = tensor.op.type in ("Enter", "RefEnter")  # and so has a value in each iteration
    return graph.is_fetchable(tensor) and not is_in_loop and tensor.dtype not in (tf.resource, tf.variant)


def _fed(value: Any, dtype: Any) -> Any:
    """ONNX holds a complex number as a last axis of two, and an image's file as its pixels."""
    if dtype == tf.string and value.dtype.kind == "u":
        with tf.Graph().as_default(), tf.Session() as session:
            return session.run(tf.image.encode_png(value))  # which loses nothing, and DecodeJpeg reads too
    return value[..., 0] + 1j * value[..., 1] if dtype.is_complex else value


def _fetched(value: Any) -> Any:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
