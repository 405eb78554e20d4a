"""Turns a model into a source graph: a node for each call of a layer, with nested models inlined.

A layer's result is named after it: `layer`, `inner_model/layer`, `layer:1` for a second result and
`layer@1` for a second call. Its weights are `layer/kernel` and the like, and its mask is `layer/mask`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from onnxport.base.diagnostics import warn
from onnxport.base.errors import InvalidModelError, UnsupportedError, UsageError
from onnxport.formats.keras import masks, training
from onnxport.formats.keras.calls import leaves, mapped, network_of
from onnxport.formats.keras.config import ANY_KERAS_3, EXPORT, MODELS, Layer, Port, Release, dtype_of
from onnxport.formats.keras.files import Stored
from onnxport.formats.keras.roles import FIXED
from onnxport.formats.keras.rules import RULES, around
from onnxport.graph.types import TensorType, Type, tensor_type
from onnxport.translation import ranks
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import Reference, SourceGraph, SourceModel, SourceNode

_NEST = "nested argument"
_STEP_MASK = "mask of steps"
_ADVICE = f"Python code in a Lambda or custom layer is never run. To do without a rule, {EXPORT}."
_MOST_RESULTS = 1 << 16
_ONLY_FOR_BUILDING = ("batch_input_shape", "autocast", "quantization_config", "lora_rank", "lora_alpha")
_HEADED_ARGUMENTS = ("value", "key", "query_mask", "value_mask", "key_mask", "attention_mask")
_SECOND_ARGUMENTS = {"CategoryEncoding": ("count_weights",), "ReversibleEmbedding": ("reverse",)}
_FIRST_ARGUMENTS = ("inputs", "sequences", "query", "data", "x")
_LAMBDA_CODE = (
    "function",
    "function_type",
    "module",
    "output_shape",
    "output_shape_type",
    "output_shape_module",
    "mask",
)


@dataclass(eq=False)
class _Value:
    """A tensor of the source graph, and the name of the mask that goes with it."""

    name: str
    mask: str | None = None


def _values(nested: Any) -> list[_Value]:
    return [leaf for leaf in leaves(nested) if isinstance(leaf, _Value)]


def source_model(stored: Stored, options: ReadOptions) -> SourceModel:
    model, builder = stored.model, _Builder(stored.release)
    if model.kind == "Functional":
        network, layers = network_of(model, stored.release), {layer.name: layer for layer in model.layers}
        ports, output_ports = dict(_named(network.inputs)), dict(_named(network.outputs))
        inputs = {name: builder.add_input(port.layer, layers[port.layer]) for name, port in ports.items()}
        given = {port[:3]: inputs[name] for name, port in ports.items()}
        results = builder.run_network(model, given, "")
        outputs = {name: results[port[:3]] for name, port in output_ports.items()}
    else:
        name, source = _first_input(model, options)
        inputs = {name: builder.add_input(name, source)}
        last = builder.run_sequence(model, inputs[name], "")
        outputs = {model.layers[-1].name + (f"_{k}" if k else ""): value for k, value in enumerate(last)}
    graph = SourceGraph(
        [value.name for value in inputs.values()],
        [value.name for value in outputs.values()],
        builder.nodes,
        builder.constants,
        builder.types,
    )
    ranks.loosen(graph, builder.types, _squeezes_all, ["ops.Reshape", "ops.Ravel"])
    return SourceModel(
        "keras",
        stored.description,
        graph,
        list(inputs),
        list(outputs),
        around=lambda node, operands, rule: around(
            node, operands, partial(ranks.at_any_rank, node, rule=rule)
        ),
        untrained=builder.constants.keys() - builder.trained,
        own_rules={_NEST: _nest, _STEP_MASK: lambda mask: mask.any(range(2, mask.rank))},
        files=[*stored.files, *filter(None, [options.weights])],
        advice=_ADVICE,
    )


def _squeezes_all(node: SourceNode) -> bool:
    return node.op == "ops.Squeeze" and "axis" not in node.attrs


def _nest(tensors: Sequence[Any], *, template: Any) -> Any:
    """An argument that mixes tensors with other values, such as `x[:, :n]`'s index."""
    by_name = dict(zip([value.name for value in _values(template)], tensors, strict=True))
    return mapped(lambda value: by_name[value.name], _Value, template)


def _named(ports: Any) -> Iterator[tuple[str, Port]]:
    """By their keys in a dict, or else by their layers. A name that repeats gets a number."""

    def visit(value: Any, key: str | None) -> Iterator[tuple[str, Port]]:
        if isinstance(value, Port):
            yield key or value.layer, value
        elif isinstance(value, dict):
            for inner, item in value.items():
                yield from visit(item, f"{key}_{inner}" if key else inner)
        elif isinstance(value, list):
            for item in value:
                yield from visit(item, key)
        else:
            raise InvalidModelError(f"{value!r} is an input or output of the model, but none of its layers")

    taken: set[str] = set()
    for stem, port in visit(ports, None):
        name, repeats = stem, 0
        while name in taken:
            repeats += 1
            name = f"{stem}_{repeats}"
        taken.add(name)
        yield name, port


def _first_input(model: Layer, options: ReadOptions) -> tuple[str, Layer]:
    """A Sequential model's input: its name, and a layer that has its shape and type."""
    if not model.layers:
        raise InvalidModelError("the model has no layers")
    first = model.layers[0]
    name = first.name if first.kind == "InputLayer" else f"{first.name}_input"
    while first.kind in MODELS and first.layers:
        first = first.layers[0]
    if _shape_of(first) is not None:
        return name, first
    shape = model.config.get("build_input_shape")
    if shape is None and name not in options.shapes:
        raise UsageError(f"the model does not tell its input's shape; give it, as in --shape {name}=N,28,28")
    return name, Layer("InputLayer", name, {"batch_shape": shape})


def _shape_of(layer: Layer) -> Any:
    return layer.config.get("batch_shape", layer.config.get("batch_input_shape"))


class _Builder:
    def __init__(self, release: Release):
        self._release = release
        self._taken: set[str] = set()
        self.nodes: list[SourceNode] = []
        self.constants: dict[str, Any] = {}
        self.trained: set[str] = set()
        self.types: dict[str, Type] = {}
        self._paths: dict[Layer, str] = {}
        self._weight_names: dict[int, list[str]] = {}
        self._is_training = False  # a call passes it on to the calls inside that do not say otherwise
        self._norm_modes: dict[int, bool] = {}  # by the weights of each batch norm

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name

    def _results(self, name: str, count: int) -> list[_Value]:
        if count > _MOST_RESULTS:
            raise InvalidModelError(f"the layer {name!r} cannot have {count} results")
        return [_Value(self._fresh(f"{name}:{position}" if position else name)) for position in range(count)]

    def add_input(self, name: str, layer: Layer) -> _Value:
        if layer.config.get("ragged"):
            raise UnsupportedError(f"the input {name!r} is ragged, and ONNX has no such tensors")
        (value,) = self._results(name, 1)
        dtype = dtype_of((layer.policy or "float32").removeprefix("mixed_"))
        self.types[value.name] = tensor_type(dtype, _shape_of(layer))
        return value

    def run_network(
        self, model: Layer, given: Mapping[tuple[Any, ...], _Value], scope: str
    ) -> dict[tuple[Any, ...], _Value]:
        """The value of every port, from those of the inputs."""
        network, values = network_of(model, self._release), dict(given)

        def value_at(port: Port) -> _Value:
            value: _Value = values[port[:3]]
            if port.dtype is not None and port.shape is not None and value.name not in self.types:
                self.types[value.name] = tensor_type(dtype_of(port.dtype), port.shape)
            return value

        for layer, number, args, kwargs in network.calls:
            name = scope + layer.name + (f"@{number}" if number else "")
            args, kwargs = mapped(value_at, Port, [args, kwargs])
            results = self._call(layer, name, args, kwargs, network.result_counts[layer.name])
            values |= {(layer.name, number, position): value for position, value in enumerate(results)}
        return values

    def run_sequence(self, model: Layer, x: Any, scope: str) -> list[_Value]:
        results = _values(x)
        for layer in model.layers:
            if layer.kind != "InputLayer":
                results = self._call(layer, scope + layer.name, [x], {}, _state_count(layer) + 1)
                x = results[0] if len(results) == 1 else results
        return results

    def _call(
        self, layer: Layer, name: str, args: list[Any], kwargs: dict[str, Any], count: int
    ) -> list[_Value]:
        outer, given = self._is_training, kwargs.pop("training", None)
        if _values(given):
            training.refuse(name)
        elif given is not None:
            self._is_training = training.is_on(given, name, self._release)
        results = self._dispatch(layer, name, args, kwargs, count)
        if not self._release.since(3):  # there it holds for every later call that does not say otherwise
            self._is_training = outer
        return results

    def _dispatch(
        self, layer: Layer, name: str, args: list[Any], kwargs: dict[str, Any], count: int
    ) -> list[_Value]:
        if layer.kind in RULES.rules and not layer.is_operation and not args:
            args = [kwargs.pop(key) for key in _FIRST_ARGUMENTS if key in kwargs]
        if layer.kind in MODELS:
            return self._inline(layer, name, args[0], kwargs.get("mask"))
        if layer.kind == "SpectralNormalization":
            if self._is_training:
                training.refuse(name)
            # Training has left the kernel normalized.
            return self._renamed(layer, name, self._call(layer.parts[0], f"{name}/layer", args, {}, 1))
        if layer.kind == "TimeDistributed":
            return self._distribute(layer, name, _values(args[0]), kwargs.get("mask"))
        if layer.kind not in RULES.rules:
            return self._unknown(layer, name, args, kwargs, count)
        if layer.is_operation or layer.kind.startswith("tf."):
            settings = {key: value for key, value in layer.config.items() if key != "function"}
            return self._add(layer, name, args, settings | kwargs, count)
        return self._built_in(layer, name, args, kwargs, count)

    def _inline(self, model: Layer, name: str, x: Any, mask: Any) -> list[_Value]:
        for value, given in zip(_values(x), leaves(mask), strict=False):
            if given is not None:
                value.mask = given.name
        if model.kind != "Functional":
            return self._renamed(model, name, self.run_sequence(model, x, f"{name}/"))
        network = network_of(model, self._release)
        ports = list(leaves(network.inputs))
        if isinstance(x, dict):
            keyed = network.inputs if isinstance(network.inputs, dict) else {p.layer: p for p in ports}
            ports, x = list(leaves(keyed)), [x[key] for key in sorted(keyed)]
        given = {port[:3]: value for port, value in zip(ports, _values(x), strict=True)}
        values = self.run_network(model, given, f"{name}/")
        return self._renamed(model, name, [values[port[:3]] for port in leaves(network.outputs)])

    def _renamed(self, layer: Layer, name: str, values: Sequence[_Value]) -> list[_Value]:
        results = self._results(name, len(values))
        for result, value in zip(results, values, strict=True):
            result.mask = value.mask
            self.nodes.append(SourceNode(layer.kind, name, [value.name], [result.name]))
        return results

    def _distribute(self, layer: Layer, name: str, inputs: Sequence[_Value], mask: Any) -> list[_Value]:
        """The inner layer becomes a subgraph, which runs on a batch of all the time steps."""
        inner, operands = layer.parts[0], [value.name for value in inputs]
        own = mask.name if isinstance(mask, _Value) else inputs[0].mask
        steps = self._results(f"{name}/steps", len(inputs))
        parameters = [value.name for value in steps]
        if own is not None and (masks.reads(inner) or inner.kind in MODELS):
            steps[0].mask = self._fresh(f"{name}/steps/mask")
            operands, parameters = [*operands, own], [*parameters, steps[0].mask]
        outer, self.nodes = self.nodes, []
        x = steps[0] if len(steps) == 1 else steps
        inner_results = self._call(inner, f"{name}/{inner.name}", [x], {}, _state_count(inner) + 1)
        body = SourceGraph(parameters, [value.name for value in inner_results], self.nodes)
        results = self._results(name, len(inner_results))
        if inner_results[0].mask is not None and not self._release.since(3):
            results[0].mask = self._fresh(f"{name}/mask")
            body.outputs = [*body.outputs, inner_results[0].mask]
        outputs = [value.name for value in results] + [*filter(None, [results[0].mask])]
        self.nodes = outer
        self.nodes.append(SourceNode(layer.kind, name, operands, outputs, facts={"body": body}))
        if own is not None and results[0].mask is None and masks.passes(layer, self._release):
            results[0].mask = own if self._release.since(3) else self._mask_of_steps(name, own)
        return results

    def _mask_of_steps(self, name: str, mask: str) -> str:
        result = self._fresh(f"{name}/mask")
        self.nodes.append(SourceNode(_STEP_MASK, name, [mask], [result]))
        return result

    def _unknown(
        self, layer: Layer, name: str, args: list[Any], kwargs: dict[str, Any], count: int
    ) -> list[_Value]:
        """A node for a user's rule: it takes the inputs, then the weights, and the settings by keyword."""
        settings = dict(layer.config)
        if layer.class_name == "Lambda":
            # Only its name tells one Lambda from another.
            if settings.get("mask") is not None:
                warn(f"the mask that {name!r} computes is Python code, and can only be left out")
            settings = {key: value for key, value in settings.items() if key not in _LAMBDA_CODE}
            settings = {**(settings.pop("arguments", None) or {}), **settings, "name": layer.name}
            kwargs.pop("mask", None)
        elif (
            not layer.is_operation and not layer.kind.startswith("tf.") and any(x.mask for x in _values(args))
        ):
            warn(f"a mask reaches {name!r}, whose code may use it or pass it on, but it can only end there")
        if self._is_training and not layer.is_operation and not layer.kind.startswith("tf."):
            settings["training"] = True
        settings.pop("function", None)
        operands = [leaf for arg in args for leaf in (leaves(arg) if _values(arg) else [arg])]
        return self._add(layer, name, operands, settings | kwargs, count)

    def _built_in(
        self, layer: Layer, name: str, args: list[Any], kwargs: dict[str, Any], count: int
    ) -> list[_Value]:
        x, kwargs = _by_keyword(layer, args, kwargs)
        own = [value.mask for value in _values(x)]
        given = [mask and mask.name for mask in leaves(kwargs.pop("mask", None))]
        # Keras 3 fills in `mask` only for a call that has no other tensor.
        is_filled = not self._release.since(3) or not _values(kwargs)
        read = given if any(given) else own if is_filled else []
        if masks.reads(layer) and any(read):
            found = [mask and _Value(mask) for mask in read]
            kwargs["mask"] = found if isinstance(x, list) else found[0]
        if any(own + given) and masks.has_changed_in_keras_3(layer) and self._release == ANY_KERAS_3:
            warn(
                f"releases of Keras 3 differ on the mask of {name!r}, and the file does not say which wrote "
                "it, so it can only be taken for the newest; a .keras file would tell"
            )
        kwargs |= self._training_mode(layer, name, any(read))
        if masks.HEADED.fullmatch(layer.kind):
            kwargs |= self._masks_of_attention(layer, {"query": x, **kwargs})

        makes_mask = masks.makes(layer, own, self._release) and not kwargs.get("reverse")
        settings = {key: value for key, value in layer.config.items() if key not in _ONLY_FOR_BUILDING}
        results = self._add(layer, name, [x], settings | kwargs, 2 if makes_mask else count, makes_mask)
        passed = given if any(given) and masks.passes_given_mask(self._release) else own
        for result in results[: masks.passes(layer, self._release)]:
            result.mask = passed[0] if passed else None
        return results

    def _training_mode(self, layer: Layer, name: str, is_masked: bool) -> dict[str, bool]:
        if training.uses_batch_statistics(layer, self._release):
            # A call in training changes the statistics that a call at inference reads.
            is_mixed = self._norm_modes.setdefault(id(layer.weights), self._is_training) != self._is_training
            if is_mixed or (is_masked and self._is_training):
                training.refuse(name)
                return {}
        is_heeded = self._is_training and training.is_heeded(layer, name, self._release)
        return {"training": True} if is_heeded else {}

    def _masks_of_attention(self, layer: Layer, arguments: Mapping[str, Any]) -> dict[str, Any]:
        values = {key: arguments[key] for key in ("query", "value", "key") if arguments.get(key) is not None}
        own = {f"{key}_mask": value.mask and _Value(value.mask) for key, value in values.items()}
        chosen = {key: arguments.get(key) or mask for key, mask in own.items()}
        if layer.kind == "MultiHeadAttention" and self._release.since(3, 8):
            # It heeds only the query's own mask, and takes the masks off its inputs for every later layer.
            chosen["query_mask"] = own["query_mask"]
            for value in values.values():
                value.mask = None
        return chosen

    def _add(
        self,
        layer: Layer,
        name: str,
        args: Sequence[Any],
        settings: Mapping[str, Any],
        count: int,
        makes_mask: bool = False,
    ) -> list[_Value]:
        results = self._results(name, count - makes_mask)
        outputs = [value.name for value in results]
        if makes_mask:
            results[0].mask = self._fresh(f"{name}/mask")
            outputs.append(results[0].mask)
        inputs = [*(self._reference(name, arg) for arg in args), *self._weights(layer, name)]
        keywords = {key: self._reference(name, value) for key, value in settings.items() if _values(value)}
        is_known = layer.kind in RULES.rules
        attrs = {
            key: value
            for key, value in settings.items()
            if key not in keywords and not (is_known and value is None)
        }
        facts = {"release": self._release, "policy": layer.policy, "path": self._path(layer, name)}
        op = layer.kind if is_known or layer.class_name in RULES.rules else layer.kind.removeprefix("custom.")
        self.nodes.append(SourceNode(op, name, inputs, outputs, attrs, keywords, facts))
        return results

    def _path(self, layer: Layer, name: str) -> str:
        """The name of a layer's first call, which its weights and state go by."""
        return self._paths.setdefault(layer, name)

    def _weights(self, layer: Layer, name: str) -> list[str]:
        names = self._weight_names.get(id(layer.weights))
        if names is None:
            names = [self._fresh(f"{name}/{role.removeprefix(f'{layer.name}/')}") for role in layer.weights]
            self._weight_names[id(layer.weights)] = names
            for own, data in zip(names, layer.weights.values(), strict=True):
                self.constants[own] = data
                self.types[own] = TensorType(data.dtype, data.shape)
            if layer.is_trainable:
                self.trained.update(own for own in names if own.rpartition("/")[2] not in FIXED)
        return names

    def _reference(self, name: str, value: Any) -> Reference:
        if value is None or isinstance(value, _Value):
            return None if value is None else value.name
        tensors = tuple(leaf.name for leaf in _values(value))
        if isinstance(value, list) and tensors and all(isinstance(item, _Value) for item in value):
            return tensors
        argument = self._fresh(f"{name}/argument{len(self._taken)}")
        if tensors:
            self.nodes.append(SourceNode(_NEST, name, [tensors], [argument], facts={"template": value}))
        else:
            self.constants[argument] = value
        return argument


def _by_keyword(layer: Layer, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A built-in layer's first argument, and all others by their names."""
    x, *others = args
    names: Sequence[str] = _SECOND_ARGUMENTS.get(layer.kind, ("mask",))
    if masks.HEADED.fullmatch(layer.kind):
        names = _HEADED_ARGUMENTS
    elif masks.RECURRENT.fullmatch(layer.kind):
        names = ("initial_state", "mask")
        if isinstance(x, list):
            x, others = x[0], [x[1:]] if x[1:] else []  # Keras 2 lists the states after the sequences
    if len(others) > len(names):
        raise UnsupportedError(f"{layer.name!r} is called with {len(args)} arguments by position")
    return x, {**kwargs, **dict(zip(names, others, strict=False))}


def _state_count(layer: Layer) -> int:
    """How many states a recurrent layer returns."""
    if not layer.config.get("return_state") or layer.is_custom:
        return 0
    return 2 if "LSTM" in layer.kind else 1
