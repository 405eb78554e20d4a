"""A runtime that is not installed with onnxport. Its package holds a table of its gaps, and a runner."""

import copy
import importlib
import inspect
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from typing_extensions import Self

from onnxport.lowering.engine import Faults
from onnxport.lowering.gaps import GapTable
from onnxport.lowering.kernels import Kernels
from onnxport.runtimes.runtime import Adaptation, Run, Runtime, RunValue
from onnxport.tensor.nodes import Model

if TYPE_CHECKING:
    from onnxport.runtimes.remote import Server


class Guest(Runtime):
    """`gaps.json` is derived by tools/derive_gaps.py, and `runner.py` runs it.

    `faults.py` has `FAULTS` and `ADAPTATIONS`, and loads only once the runtime is the target.
    """

    package: str  # what `pip install` needs
    default_opset = highest_opset = 17
    feeds_defaults = False
    lacking_domains = frozenset(
        "ai.onnx.contrib ai.onnx.ml ai.onnx.preview ai.onnx.preview.training com.microsoft".split()
    )
    has_int64 = True
    _python: Path | None = None

    @property
    def folder(self) -> Path:
        return Path(inspect.getfile(type(self))).parent

    @property
    def table(self) -> Path:
        return self.folder / "gaps.json"

    @cached_property
    def kernels(self) -> Kernels:
        return GapTable(self.table)

    @property
    def faults(self) -> Faults:
        faults: Faults = self._faults_module.FAULTS
        return faults

    @property
    def adaptations(self) -> Sequence[Adaptation]:
        return list(self._faults_module.ADAPTATIONS)

    @property
    def _faults_module(self) -> ModuleType:
        return importlib.import_module(f"{type(self).__module__}.faults")

    def lower(
        self, model: Model, opset: int | None = None, *, without: Iterable[str] = (), primitives: bool = False
    ) -> tuple[Model, int]:
        """What no flag would mend is refused first."""
        from onnxport.runtimes.narrow_numbers import require_narrow_integers

        lowered = super().lower(model, opset, without=without, primitives=primitives)
        if not self.has_int64:
            require_narrow_integers(model, self.name)
        return lowered

    def under(self, python: Path) -> Self:
        other = copy.copy(self)
        other._python = python
        vars(other).pop("_server", None)
        return other

    @property
    def command(self) -> Sequence[str]:
        from onnxport.runtimes.remote import SERVER

        python = os.fspath(self._python or sys.executable)
        # Run as a script, it would have its own folder on the path, whose packages have the runtimes' names.
        start = "import runpy, sys; del sys.path[0]; runpy.run_path(sys.argv[1])['main'](sys.argv[2])"
        return [python, "-B", "-c", start, str(SERVER), str(self.folder / "runner.py")]

    @property
    def remedy(self) -> str:
        return f"run `pip install {self.package}`, or name a Python that has it with --target-python"

    @cached_property
    def _server(self) -> "Server":
        from onnxport.runtimes.remote import Server

        return Server(self.command, f"{self.name} is not installed; {self.remedy}")

    @property
    def installed_version(self) -> str:
        return self._server.version

    def load(self, path: Path) -> Run:
        from onnxport.runtimes.remote import RemoteRun

        self.require_version()
        return RemoteRun(self._server, path)

    def seconds(self, run: Run, inputs: Mapping[str, RunValue]) -> float:
        from onnxport.runtimes.remote import RemoteRun

        assert isinstance(run, RemoteRun)
        run(inputs)
        return run.seconds
