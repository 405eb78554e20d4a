"""Turns a model into a source graph: a node for each call of a layer, with nested models inlined.

A layer's result is named after it: `layer`, `inner_model/layer`, `layer:1` for a second result and
`layer@1` for a second call. Its weights are `layer/kernel` and the like, and its mask is `layer/mask`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.keras import custom, javascript, masks, training
from onnxport.formats.keras.calls import leaves, mapped, network_of
from onnxport.formats.keras.config import EXPORT, MODELS, Layer, Port, Release, dtype_of
from onnxport.formats.keras.files import Stored
from onnxport.formats.keras.interface import first_input, input_dtype, layer_at, named, shape_of
from onnxport.formats.keras.roles import FIXED, ends_in_activation
from onnxport.formats.keras.rules import RULES
from onnxport.formats.keras.rules.activations import is_known_activation
from onnxport.formats.keras.rules.complex import around_complex
from onnxport.formats.keras.rules.table import is_built_in, with_policy
from onnxport.formats.keras.rules.weights import Weights
from onnxport.graph.types import TensorType, Type, tensor_type
from onnxport.translation import ranks
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import Reference, SourceGraph, SourceModel, SourceNode

_NEST = "nested argument"
_WEIGHTS = "weights by name"
_STEP_MASK = "mask of steps"
_ADVICE = (
    f"Python code in a Lambda or custom layer is not run unless you ask. To do without a rule, {EXPORT}."
)
_MOST_RESULTS = 1 << 16
_ONLY_FOR_BUILDING = ("batch_input_shape", "autocast", "lora_rank", "lora_alpha")
_FIRST_ARGUMENTS = ("inputs", "sequences", "query", "data", "x", "decoder_sequence")


@dataclass(eq=False)
class _Value:
    """A tensor of the source graph, and the name of the mask that goes with it."""

    name: str
    mask: str | None = None


def _values(nested: Any) -> list[_Value]:
    return [leaf for leaf in leaves(nested) if isinstance(leaf, _Value)]


def _value_at(port: object, values: Mapping[tuple[Any, ...], _Value]) -> _Value:
    if not isinstance(port, Port) or port[:3] not in values:
        raise InvalidModelError(f"the model reads {port!r:.80}, which no layer gives")
    return values[port[:3]]


def source_model(stored: Stored, options: ReadOptions) -> SourceModel:
    model, builder = stored.model, _Builder(stored.release, custom.Rules(options))
    if model.kind == "Functional":
        network = network_of(model, stored.release)
        ports, output_ports = dict(named(network.inputs)), dict(named(network.outputs))
        inputs = {name: builder.add_input(port.layer, layer_at(port, model)) for name, port in ports.items()}
        given = {port[:3]: inputs[name] for name, port in ports.items()}
        results = builder.run_network(model, given, "")
        outputs = {name: _value_at(port, results) for name, port in output_ports.items()}
    else:
        name, source = first_input(model, options)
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
        around=_around,
        untrained=builder.constants.keys() - builder.trained,
        own_rules={
            _NEST: _nest,
            _WEIGHTS: Weights.of_layer,
            _STEP_MASK: lambda mask: mask.any(range(2, mask.rank)),
        },
        files=[*stored.files, *filter(None, [options.weights])],
        advice=_ADVICE,
    )


def _around(node: SourceNode, operands: list[Any], rule: ranks.Rule) -> list[Any]:
    operands = with_policy(node.op, operands, node.facts.get("policy"))
    return around_complex(node, operands, lambda parts: ranks.at_any_rank(node, parts, rule))


def _squeezes_all(node: SourceNode) -> bool:
    return node.op == "ops.Squeeze" and "axis" not in node.attrs


def _nest(tensors: Sequence[Any], *, template: Any) -> Any:
    """An argument that mixes tensors with other values, such as `x[:, :n]`'s index."""
    by_name = dict(zip([value.name for value in _values(template)], tensors, strict=True))
    return mapped(lambda value: by_name[value.name], _Value, template)


class _Builder:
    def __init__(self, release: Release, rules: custom.Rules):
        self._release, self._rules = release, rules
        self._has_mask = False  # whether any layer so far had one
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
        self.types[value.name] = tensor_type(dtype_of(input_dtype(layer)), shape_of(layer))
        return value

    def run_network(
        self, model: Layer, given: Mapping[tuple[Any, ...], _Value], scope: str
    ) -> dict[tuple[Any, ...], _Value]:
        """The value of every port, from those of the inputs."""
        network, values = network_of(model, self._release), dict(given)

        def value_at(port: Port) -> _Value:
            value = _value_at(port, values)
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
        if layer.kind == "hub.TransformerDecoder" and len(args) == 1:
            args = [*args, kwargs.pop("encoder_sequence", None)]  # so that its mask comes along
        if (
            not _values(args)
            and not layer.is_operation
            and not layer.kind.startswith("tf.")
            and is_built_in(layer)
        ):
            raise InvalidModelError(f"the layer {name!r} is called without an input")
        if layer.kind in MODELS:
            return self._inline(layer, name, args[0], kwargs.get("mask"))
        if layer.kind == "SpectralNormalization":
            if self._is_training:
                training.refuse(name)
            # Training has left the kernel normalized.
            return self._renamed(layer, name, self._call(layer.parts[0], f"{name}/layer", args, {}, 1))
        if layer.kind == "TimeDistributed":
            return self._distribute(layer, name, _values(args[0]), kwargs.get("mask"))
        if plain := self._rules.as_plain(layer):
            return self._add(plain, name, args[:1], plain.config, count)
        if not is_built_in(layer):
            return self._custom(layer, name, args, kwargs, count)
        if ends_in_activation(layer) and (activation := self._separate_activation(layer)):
            return self._activated(layer, activation, name, args, kwargs)
        if layer.is_operation or layer.kind.startswith("tf."):
            return self._add(layer, name, args, custom.settings_of(layer, name) | kwargs, count)
        return self._built_in(layer, name, args, kwargs, count)

    def _inline(self, model: Layer, name: str, x: Any, mask: Any) -> list[_Value]:
        for value, given in zip(_values(x), leaves(mask), strict=False):
            if given is not None:
                value.mask = given.name
        if self._release.is_javascript and self._has_mask:
            javascript.refuse_stray_mask(name)
        if model.kind != "Functional":
            if isinstance(x, _Value) and model.layers and shape_of(model.layers[0]) is not None:
                x = self._conformed(x, model.layers[0], f"{name}/input")
            return self._renamed(model, name, self.run_sequence(model, x, f"{name}/"))
        network = network_of(model, self._release)
        ports = list(leaves(network.inputs))
        if isinstance(x, dict):
            keyed = network.inputs if isinstance(network.inputs, dict) else {p.layer: p for p in ports}
            ports, x = list(leaves(keyed)), [x.get(key) for key in sorted(keyed)]
        if len(ports) != len(_values(x)):
            raise InvalidModelError(f"{name!r} takes {len(ports)} inputs, but is given {len(_values(x))}")
        given = {
            port[:3]: self._conformed(value, layer_at(port, model), f"{name}/{port.layer}")
            for port, value in zip(ports, _values(x), strict=True)
        }
        values = self.run_network(model, given, f"{name}/")
        return self._renamed(model, name, [_value_at(port, values) for port in leaves(network.outputs)])

    def _conformed(self, x: _Value, source: Layer, name: str) -> _Value:
        if not self._release.since(2, 3) or self._release.is_standalone:
            return x
        (result,) = self._results(name, 1)
        attrs = {"dtype": input_dtype(source), "shape": shape_of(source)}
        self.nodes.append(SourceNode("InputLayer", name, [x.name], [result.name], attrs))
        result.mask = x.mask
        return result

    def _separate_activation(self, layer: Layer) -> Layer | None:
        """One that has weights or needs a rule of the user's is called as a layer of its own."""
        activation = layer.config.get("activation")
        if isinstance(activation, str) and not is_known_activation(activation):
            registered = activation.removeprefix("custom.")
            short = registered.rpartition(">")[2]
            return Layer(short, short, {}, self._release, registered, is_custom=True)
        return activation if isinstance(activation, Layer) else None

    def _activated(
        self, layer: Layer, activation: Layer, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> list[_Value]:
        host = replace(layer, config=layer.config | {"activation": None})
        self._weights(layer, name)
        (before,) = self._built_in(host, f"{name}/linear", args, kwargs, 1)
        (after,) = self._call(activation, f"{name}/activation", [_Value(before.name)], {}, 1)
        return self._renamed(replace(host, class_name="Identity"), name, [_Value(after.name, before.mask)])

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

    def _custom(
        self, layer: Layer, name: str, args: list[Any], kwargs: dict[str, Any], count: int
    ) -> list[_Value]:
        """A node for a user's rule: it takes the inputs, then the weights, and the settings by keyword."""
        op, settings = self._rules.op_of(layer), custom.settings_of(layer, name)
        operands = [leaf for arg in args for leaf in (leaves(arg) if _values(arg) else [arg])]
        is_layer = not (layer.is_operation or layer.kind.startswith("tf."))
        mask = kwargs.pop("mask", None) if is_layer else None
        own = [x.mask and _Value(x.mask) for x in _values(operands) or _values(kwargs)] if is_layer else []
        if not _values(mask):
            mask = None if not any(own) else own[0] if len(own) == 1 else own
        # A Lambda's function takes a mask only if Keras sees it in the signature, which few have.
        if mask is not None and layer.class_name != "Lambda" and self._rules.reads_mask(op, name):
            settings["mask"] = mask
        if self._is_training and is_layer:
            settings["training"] = True
        results = self._add(layer, name, operands, settings | kwargs, count)
        mask_op = custom.MASK_RULE.format(op)
        rule = self._rules.get(mask_op)
        if layer.own_kind and mask_op in RULES.rules and not layer.config.get("mask_zero", own and own[0]):
            return results
        if rule and (mask is not None or rule.may_omit("mask")):
            results[0].mask, node = self._fresh(f"{name}/mask"), self.nodes[-1]
            given = {"mask": self._reference(name, mask)} if rule.takes("mask") else {}
            inputs = node.inputs[: len(operands)]
            self.nodes.append(SourceNode(mask_op, name, inputs, [results[0].mask], {}, given, node.attrs))
        return results

    def _built_in(
        self, layer: Layer, name: str, args: list[Any], kwargs: dict[str, Any], count: int
    ) -> list[_Value]:
        x, kwargs = masks.by_keyword(layer, args, kwargs)
        own = [value.mask for value in _values(x)]
        given = [mask and mask.name for mask in leaves(kwargs.pop("mask", None))]
        # Keras 3 fills in `mask` only for a call that has no other tensor.
        is_filled = not self._release.since(3) or not _values(kwargs)
        read = given if any(given) else own if is_filled else []
        if masks.reads(layer) and any(read):
            found = [mask and _Value(mask) for mask in read]
            kwargs["mask"] = found if isinstance(x, list) else found[0]
        if any(own + given) and masks.has_changed_in_keras_3(layer):
            self._release.tells(f"the mask of {name!r}")
        is_reader = masks.reads(layer) and layer.kind not in masks.MERGING
        if self._release.is_javascript and self._has_mask and is_reader and not any(read):
            javascript.refuse_stray_mask(name)
        self._has_mask |= any(own)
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
        op, inputs = self._rules.op_of(layer), [self._reference(name, arg) for arg in args]
        keywords = {key: self._reference(name, value) for key, value in settings.items() if _values(value)}
        if (rule := self._rules.get(op)) and rule.takes("weights") and "weights" not in settings:
            keywords["weights"] = self._weights_by_name(layer, name)
        else:
            inputs += self._weights(layer, name)
            custom.explain_order(layer)
        is_known = layer.kind in RULES.rules
        attrs = {
            key: value
            for key, value in settings.items()
            if key not in keywords and not (is_known and value is None)
        }
        facts = {"release": self._release, "policy": layer.policy, "path": self._path(layer, name)}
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

    def _weights_by_name(self, layer: Layer, name: str) -> str:
        result, facts = self._fresh(f"{name}/weights"), {"layer": layer, "name": self._path(layer, name)}
        self.nodes.append(
            SourceNode(_WEIGHTS, name, [tuple(self._weights(layer, name))], [result], facts=facts)
        )
        return result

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


def _state_count(layer: Layer) -> int:
    """How many states a recurrent layer returns."""
    if not layer.config.get("return_state") or layer.is_custom:
        return 0
    return 2 if "LSTM" in layer.kind else 1
