"""From an archive to a source model. A program's inputs are its weights, its state and the user's own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.documents import require
from onnxport.formats.pytorch import forms, interface, memory
from onnxport.formats.pytorch.archive import Archive
from onnxport.formats.pytorch.graphs import Declared, GraphReader
from onnxport.formats.pytorch.rules import around
from onnxport.formats.pytorch.rules.factors import with_open_signs
from onnxport.formats.pytorch.rules.normalisation import running_statistics
from onnxport.formats.pytorch.schema import LITERALS, Json, chosen
from onnxport.formats.pytorch.storages import Stored
from onnxport.graph.types import TensorType
from onnxport.tensor import Tensor
from onnxport.translation import state
from onnxport.translation.options import ReadOptions
from onnxport.translation.refitting import refuse_other_sizes
from onnxport.translation.source import SourceGraph, SourceModel, SourceNode, names_in

UPDATED = ".updated"  # ends the name of the output for an input that the program writes to
_SCHEMA = 8
_STORED = ("parameter", "buffer", "tensor_constant")
_ADVICE = "The program's run_decompositions() may replace them with operators that convert."


def _read_state(*, name: str) -> Any:
    return state.read(name)


def _assign_state(value: Tensor, *, name: str) -> None:
    state.assign(name, value)


_OWN_RULES: dict[str, Callable[..., Any]] = {
    "read buffer": _read_state,
    "assign buffer": _assign_state,
    "running statistics": running_statistics,
    "vectors": with_open_signs,
    **memory.OWN_RULES,
}


def read(path: Path, options: ReadOptions) -> SourceModel:
    model = _Program(Archive(path)).model(path)
    refuse_other_sizes(model, options.shapes, "export it again, with dynamic_shapes for the sizes that vary")
    return model


class _Program:
    def __init__(self, archive: Archive):
        require(archive.program, {"schema_version": {"major": int}}, "the program")
        if (major := archive.program["schema_version"]["major"]) != _SCHEMA:
            raise UnsupportedError(f"the program has schema {major}; export it with PyTorch 2.7 or newer")
        require(archive.program["graph_module"], forms.MODULE, "the program's module")
        self._module, self._tensors = archive.program["graph_module"], archive.tensors()
        self._reader = GraphReader()
        self._memory = self._reader.memory
        self._inputs: dict[str, str] = {}  # by the user's names
        self._arguments: dict[str, str] = {}  # the same, but that a complex one is not its pairs
        self._stored: dict[str, Stored] = {}
        self._untrained: set[str] = set()

    def model(self, path: Path) -> SourceModel:
        graph, signature = self._module["graph"], self._module["signature"]
        self._reader.declare(graph)
        self._enter_inputs(list(map(chosen, signature["input_specs"])))
        self._reader.run(graph)
        outputs = self._outputs(list(map(chosen, signature["output_specs"])))
        variables = self._settle_weights()
        reader = self._reader
        return SourceModel(
            "pytorch",
            "PyTorch exported program",
            SourceGraph(
                list(self._inputs.values()),
                list(outputs.values()),
                self._memory.nodes,
                reader.constants,
                reader.types,
            ),
            input_names=list(self._inputs),
            output_names=list(outputs),
            variables=variables,
            around=around,
            own_rules=_OWN_RULES,
            files=[path],
            untrained=self._untrained,
            examples=reader.traced_shapes(self._inputs.values()),
            advice=_ADVICE,
        )

    def _enter_inputs(self, specs: list[tuple[str, Json]]) -> None:
        names = iter(interface.input_names(self._module))
        first_names: dict[tuple[object, ...], str] = {}
        for kind, spec in specs:
            if kind in _STORED:
                name, placeholder = spec[f"{kind}_name"], spec["arg"]["name"]
                if name not in self._tensors:
                    raise InvalidModelError(f"the archive has no tensor for {name!r}")
                tensor = self._tensors[name]
                # A weight is called as in the state dict, unless a node has that name. Tied ones are one.
                name = first_names.setdefault((tensor.storage, *tensor[2:]), self._unused(name))
                self._stored[name], self._reader.types[name] = tensor, self._reader.types[placeholder]
                self._memory.identify(placeholder, name)
                self._untrained.update([name] if kind != "parameter" else [])
            elif kind == "user_input" and chosen(spec["arg"])[0] not in LITERALS:
                tensor_name = self._reader.name(spec["arg"])
                self._enter_argument(next(names, tensor_name), tensor_name)
            elif kind in ("user_input", "constant_input"):
                next(names, None)
            elif kind != "token":
                raise UnsupportedError(f"the program has an input of the kind {kind!r}, which is no tensor")

    def _unused(self, name: str) -> str:
        while name in self._reader.types:
            name += "."
        return name

    def _enter_argument(self, name: str, tensor: str) -> None:
        self._inputs[name] = self._arguments[name] = tensor
        type = self._reader.types[tensor]
        if type.dtype.kind == "c":
            self._inputs[name] = pairs = f"{tensor}/pairs"
            self._reader.types[pairs] = TensorType(np.finfo(type.dtype).dtype, (*(type.dims or ()), 2))
            self._memory.nodes.append(SourceNode("aten.view_as_complex", tensor, [pairs], [tensor]))

    def _outputs(self, specs: list[tuple[str, Json]]) -> dict[str, str]:
        names = iter(interface.output_names(self._module))
        outputs: dict[str, str] = {}
        mutations: dict[str, str] = {}
        for kind, spec in specs:
            if kind == "user_output":
                name = next(names, f"output_{len(outputs)}")
                if "as_none" not in spec["arg"]:
                    outputs[name] = self._real(
                        self._reader.result(spec["arg"]), self._reader.name(spec["arg"])
                    )
            elif kind.endswith("_mutation"):
                mutations[self._mutated(kind.removesuffix("_mutation"), spec)] = spec["arg"]["name"]
            elif kind != "token":
                raise UnsupportedError(
                    f"the program has an output of the kind {kind!r}; export it for inference"
                )
        for tensor, value in {tensor: self._memory.read(x) for tensor, x in mutations.items()}.items():
            self._memory.write(tensor, value)
        for name, tensor in self._arguments.items():
            if self._memory.writes[tensor]:
                outputs[name + UPDATED] = self._real(self._memory.read(tensor), tensor)
        if not outputs:
            raise UnsupportedError("the program returns no tensor")
        return outputs

    def _mutated(self, kind: str, mutation: Json) -> str:
        key = f"{kind}_name"
        if kind == "user_input":
            return str(mutation[key])
        specs = (chosen(spec)[1] for spec in self._module["signature"]["input_specs"])
        placeholders = Declared({spec[key]: spec["arg"]["name"] for spec in specs if key in spec})
        return str(placeholders[mutation[key]])

    def _real(self, value: str, tensor: str) -> str:
        """A complex result has its two parts along a last axis, as a complex input does."""
        if tensor not in self._reader.types or self._reader.types[tensor].dtype.kind != "c":
            return value
        self._memory.nodes.append(
            SourceNode("aten.view_as_real", f"{value}/pairs", [value], [f"{value}/pairs"])
        )
        return f"{value}/pairs"

    def _settle_weights(self) -> dict[str, Any]:
        """Gives those that the program writes to, which are its state. The others become constants."""
        variables = {}
        for name, tensor in self._stored.items():
            array = tensor.array(name)
            if TensorType(array.dtype, array.shape) != self._reader.types[name]:
                raise InvalidModelError(
                    f"{name!r} is stored as another type than its {self._reader.types[name]}"
                )
            if not self._memory.writes[name]:
                self._reader.constants[name] = array
                continue
            self._refuse_overlaps(name)
            is_complex = array.dtype.kind == "c"
            variables[variable := name.rstrip(".")] = (
                np.stack([array.real, array.imag], -1) if is_complex else array
            )
            self._keep_as_state(name, variable, is_complex)
        return variables

    def _keep_as_state(self, tensor: str, variable: str, is_complex: bool) -> None:
        nodes, stored = self._memory.nodes, f"{tensor}/stored" if is_complex else tensor
        if is_complex:
            nodes.insert(0, SourceNode("aten.view_as_complex", tensor, [stored], [tensor]))
        nodes.insert(0, SourceNode("read buffer", tensor, [], [stored], {"name": variable}))
        value = self._real(self._memory.read(tensor), tensor)
        nodes.append(SourceNode("assign buffer", tensor, [value], [], {"name": variable}, has_effect=True))

    def _refuse_overlaps(self, written: str) -> None:
        read = {
            name for node in self._memory.nodes for name in names_in([*node.inputs, *node.keywords.values()])
        }
        tensor = self._stored[written]
        for name, other in self._stored.items():
            is_beside = name != written and name in read and other.storage == tensor.storage
            if is_beside and np.may_share_memory(tensor.array(written), other.array(name)):
                raise UnsupportedError(f"the program writes to {written!r}, whose memory {name!r} shares")
