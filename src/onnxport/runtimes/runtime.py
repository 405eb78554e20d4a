"""What onnxport must know of a runtime. Each runtime's package has one subclass, in `RUNTIMES`."""

import abc
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import onnx

from onnxport import lowering, passes
from onnxport.graph.dtypes import Array
from onnxport.lowering.engine import Engine
from onnxport.passes import PASSES, Pass
from onnxport.tensor.nodes import Model

# A tensor, a sequence of them, or an optional that holds nothing.
RunValue: TypeAlias = Array | list[Array] | None
# A loaded model. It takes inputs by name and gives every output, in the file's order.
Run: TypeAlias = Callable[[Mapping[str, RunValue]], Sequence[RunValue]]


class Runtime(Engine, abc.ABC):
    """Its gaps and faults are `kernels` and `faults`. A method imports the runtime only when it is called."""

    @abc.abstractmethod
    def load(self, path: Path) -> Run:
        """It, and what it gives, may raise whatever the runtime does."""

    def load_message(self, model: onnx.ModelProto, folder: Path | None = None) -> Run:
        """A model that is in no file. Its external weights, if it has any, are in `folder`."""
        if folder is not None:
            onnx.load_external_data_for_model(model, str(folder))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            path = Path(scratch, "model.onnx")
            path.write_bytes(model.SerializeToString())
            return self.load(path)

    @property
    def title(self) -> str:
        """Its name, and the version that runs here."""
        return self.name

    @property
    def literal(self) -> "Runtime":
        """The same runtime with its own optimiser off, as far as it can be."""
        return self

    @property
    def tuning(self) -> Mapping[str, Sequence[Pass]]:
        """The passes that serve this runtime alone, under the name of the common pass that they follow."""
        return {}

    @property
    def passes(self) -> list[Pass]:
        tuning = self.tuning
        return [step for common in PASSES for step in (common, *tuning.get(common.name, ()))]

    def optimize(self, model: Model) -> Model:
        return passes.run(self.passes, model)

    def lower(
        self, model: Model, opset: int | None = None, *, without: Iterable[str] = (), primitives: bool = False
    ) -> tuple[Model, int]:
        return lowering.lower(model, self, opset, without=without, primitives=primitives)
