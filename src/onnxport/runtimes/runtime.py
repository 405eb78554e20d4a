"""What onnxport must know of a runtime. Each runtime's package has one subclass, in `RUNTIMES`."""

import abc
import copy
import re
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import onnx

from onnxport import lowering, passes
from onnxport.base.errors import UsageError
from onnxport.graph.dtypes import Array
from onnxport.lowering.engine import Engine
from onnxport.passes import PASSES, Pass
from onnxport.runtimes.integers import IntegerForm
from onnxport.tensor.nodes import Model

# A tensor, a sequence of them, or an optional that holds nothing.
RunValue: TypeAlias = Array | list[Array] | None
# A loaded model. It takes inputs by name and gives every output, in the file's order.
Run: TypeAlias = Callable[[Mapping[str, RunValue]], Sequence[RunValue]]
_SEQUENCES_IN_LOOPS = 13  # the first opset whose loops and branches can give one


class Adaptation(NamedTuple):
    run: Callable[[Model], Model]  # it may refuse, and gives the same model if that needs nothing
    reason: str  # what `inspect` says, after the runtime's name


def version_numbers(version: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", version):
        raise UsageError(f"a target's version is like 1.16 or 1.16.3, not {version!r}")
    return tuple(map(int, version.split(".")))


class Runtime(Engine, abc.ABC):
    """Its gaps and faults are `kernels` and `faults`. A method imports the runtime only when it is called."""

    version = ""  # the release whose gaps and faults are known
    wanted_version = ""  # the one that the user named
    feeds_defaults = True  # whether an input that has a default can be given another value
    integers = IntegerForm()
    float_tuning: frozenset[str] = frozenset()  # the passes that pay only where the weights stay floats
    respelt: frozenset[str] = frozenset()  # the operators that fail in it unless `finish` has seen to them

    @abc.abstractmethod
    def load(self, path: Path) -> Run:
        """It, and what it gives, may raise whatever the runtime does."""

    def load_message(self, model: onnx.ModelProto, folder: Path | None = None) -> Run:
        """A model that is in no file. Its external weights, if it has any, are in `folder`."""
        if folder is not None:
            onnx.load_external_data_for_model(model, str(folder))
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        path = Path(scratch.name, "model.onnx")
        path.write_bytes(model.SerializeToString())
        run = self.load(path)
        weakref.finalize(run, scratch.cleanup)  # a runtime may read the file only once it has inputs
        return run

    def seconds(self, run: Run, inputs: Mapping[str, RunValue]) -> float:
        """What one call of a loaded model takes."""
        started = time.perf_counter()
        run(inputs)
        return time.perf_counter() - started

    def unknown_defaults(self, op: str) -> set[str]:
        """The attributes that it misreads if they are left out, as ours never are."""
        return set()

    def at(self, version: str) -> "Runtime":
        """A later release is taken to run all that the known one does."""
        if self.version and version_numbers(version) < version_numbers(self.version):
            raise UsageError(f"the oldest {self.name} whose gaps are known is {self.version}, not {version}")
        other = copy.copy(self)
        other.wanted_version = version
        return other

    def under(self, python: Path) -> "Runtime":
        """The same runtime, as another Python has it."""
        raise UsageError(f"--target-python does not apply to {self.name}")

    @property
    def installed_version(self) -> str:
        return self.version

    def require_version(self) -> None:
        """A run in one release proves nothing of another."""
        if not f"{self.installed_version}.".startswith(self.wanted_version and f"{self.wanted_version}."):
            raise UsageError(
                f"the target is {self.name} {self.wanted_version}, but {self.installed_version} "
                "is installed; name a Python that has it with --target-python"
            )

    @property
    def title(self) -> str:
        """Its name, and the version that runs here."""
        return f"{self.name} {self.installed_version}".strip()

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

    @property
    def adaptations(self) -> Sequence[Adaptation]:
        """What it needs of a whole model, before lowering sees to each node."""
        return ()

    def finish(self, model: Model) -> Model:
        """Gives a lowered model a form that it needs, and that the builder would simplify away."""
        return model

    def lower(
        self, model: Model, opset: int | None = None, *, without: Iterable[str] = (), primitives: bool = False
    ) -> tuple[Model, int]:
        if opset is not None and opset < _SEQUENCES_IN_LOOPS:
            from onnxport.runtimes.packed_sequences import without_sequences_in_control_flow

            model = without_sequences_in_control_flow(model)
        for adaptation in self.adaptations:
            model = adaptation.run(model)
        model, opset = lowering.lower(model, self, opset, without=without, primitives=primitives)
        return self.finish(model), opset
