"""onnxruntime, on a CPU."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path

import onnx

from onnxport.base.diagnostics import Diagnostics, collecting
from onnxport.base.errors import UnsupportedError
from onnxport.lowering.engine import Faults
from onnxport.lowering.gaps import GapTable
from onnxport.lowering.kernels import Kernels, KernelTable
from onnxport.passes import Pass
from onnxport.runtimes.guest import Guest
from onnxport.runtimes.integers import IntegerForm
from onnxport.runtimes.onnxruntime.attention_order import ORDER_ATTENTION, SPELL_MASKS
from onnxport.runtimes.onnxruntime.doubling import DOUBLE_IMAGES
from onnxport.runtimes.onnxruntime.fused import (
    FUSE_ATTENTION,
    PART_SKIP_NORMS,
    STANDARD_ATTENTION,
    fuse_masked_attention,
)
from onnxport.runtimes.onnxruntime.guards import guard_arithmetic
from onnxport.runtimes.onnxruntime.heads import SHORTEN_HEADS
from onnxport.runtimes.onnxruntime.release import installed_release
from onnxport.runtimes.onnxruntime.slopes import SPELL_SLOPES
from onnxport.runtimes.onnxruntime.thin import WIDEN_THIN_CONVS
from onnxport.runtimes.onnxruntime.unsigned import make_activations_unsigned
from onnxport.runtimes.onnxruntime.workarounds import FAULTS
from onnxport.runtimes.runtime import Run, Runtime, version_numbers
from onnxport.tensor.nodes import Model


def _listed_kernels(name: str) -> Kernels:
    # It has no kernel for these, but expands them well.
    expanded = {"HardSwish": {"T": "float"}, "CastLike": {}}
    return KernelTable(Path(__file__).with_name(name), expanded=expanded, widens_float16=True)


_KERNELS = _listed_kernels("kernels.json")
_HARMLESS_TUNING = {
    "fuse": [Pass("order-attention", ORDER_ATTENTION)],
    "spare-images": [Pass("spell-masks", SPELL_MASKS)],
    "integer-kernels": [
        Pass("unsigned-activations", make_activations_unsigned),
        Pass("guard-arithmetic", guard_arithmetic),
    ],
}
# These would slow another runtime, or bring an If, which many lack.
_TUNING = _HARMLESS_TUNING | {
    "spare-images": [
        *_HARMLESS_TUNING["spare-images"],
        Pass("widen-thin-convs", WIDEN_THIN_CONVS),
        Pass("spell-slopes", SPELL_SLOPES),
        Pass("double-images", DOUBLE_IMAGES),
        Pass("part-skip-norms", PART_SKIP_NORMS),
    ]
}
# The older releases whose kernels are known. Each stands for all up to the next.
_HIGHEST_OPSETS = {"1.16": 19, "1.18": 21, "1.23": 23}
# From this release on, it can be told where the weights of a model in memory are.
_TAKES_A_FOLDER = (1, 21)
_PLAIN_INTEGERS = IntegerForm(folds_only_arithmetic=True, adds_pairs=True)
_FAST_INTEGERS = _PLAIN_INTEGERS._replace(has_dynamic_products=True)


class OnnxRuntime(Runtime):
    """The installed one, with only the tuning that harms no other runtime."""

    name, version = "onnxruntime", "1.32"
    integers = _PLAIN_INTEGERS

    def __init__(self, optimizes: bool = True):
        self._optimizes = optimizes

    @property
    def _older(self) -> Runtime | None:
        """A file must load in the release that is installed, unless the user names another."""
        return None if self.wanted_version else _older_release(installed_release())

    @property
    def kernels(self) -> Kernels:
        return self._older.kernels if self._older else _KERNELS

    @property
    def faults(self) -> Faults:
        return self._older.faults if self._older else FAULTS

    @property
    def tuning(self) -> Mapping[str, Sequence[Pass]]:
        return _HARMLESS_TUNING

    @property
    def installed_version(self) -> str:
        from onnxport.runtimes.onnxruntime.running import VERSION

        return VERSION

    @property
    def literal(self) -> Runtime:
        return OnnxRuntime(optimizes=False)

    def lower(
        self, model: Model, opset: int | None = None, *, without: Iterable[str] = (), primitives: bool = False
    ) -> tuple[Model, int]:
        """A refusal that only the installed release is the cause of says so."""
        lowered = partial(Runtime.lower, model=model, opset=opset, without=[*without], primitives=primitives)
        try:
            return lowered(self)
        except UnsupportedError as error:
            with suppress(UnsupportedError), collecting(Diagnostics(strict=True)):
                if self._older and lowered(Runtime.at(self, self.version)):
                    error.args += (
                        f"onnxruntime {installed_release()} is installed, and {self.version} can run this: "
                        f"upgrade it, or give --target onnxruntime=={self.version}",
                    )
            raise

    def under(self, python: Path) -> Runtime:
        return _Elsewhere(self).under(python)

    def load(self, path: Path) -> Run:
        from onnxport.runtimes.onnxruntime.running import load

        self.require_version()
        return load(path, None, self._optimizes)

    def load_message(self, model: onnx.ModelProto, folder: Path | None = None) -> Run:
        from onnxport.runtimes.onnxruntime.running import load

        if folder is not None and version_numbers(installed_release() or self.version) < _TAKES_A_FOLDER:
            onnx.load_external_data_for_model(model, str(folder))
        return load(model.SerializeToString(), folder, self._optimizes)


class PlainOnnxRuntime(OnnxRuntime):
    """As the target of a conversion that names none, whose file other runtimes may get too."""

    @property
    def passes(self) -> list[Pass]:
        from onnxport.runtimes.plain import spell_plainly

        return [*super().passes, Pass("shorten-heads", SHORTEN_HEADS), Pass("spell-plainly", spell_plainly)]

    def finish(self, model: Model) -> Model:
        from onnxport.runtimes.buffers import with_loops_apart, with_outputs_apart

        return with_outputs_apart(with_loops_apart(model), {"Sigmoid"})


class TunedOnnxRuntime(OnnxRuntime):
    float_tuning = frozenset({"widen-thin-convs", "spell-slopes"})
    integers = _FAST_INTEGERS

    @property
    def tuning(self) -> Mapping[str, Sequence[Pass]]:
        return self._older.tuning if self._older else _TUNING

    def lower(
        self, model: Model, opset: int | None = None, *, without: Iterable[str] = (), primitives: bool = False
    ) -> tuple[Model, int]:
        """Its own operators come only now, so that no pass meets them."""
        excluded = frozenset(without)
        is_written_out = primitives or "Attention" in excluded
        if not (self._older or is_written_out):
            model = fuse_masked_attention(model)
            model = FUSE_ATTENTION(model) if (opset or self.default_opset) < STANDARD_ATTENTION else model
        return super().lower(model, opset, without=excluded, primitives=primitives)

    def at(self, version: str) -> Runtime:
        older = _older_release(version)
        return older.at(version) if older else super().at(version)


class OtherOnnxRuntime(Guest):
    """Another build of it. It is taken to have the faults of ours, and those that its own table shows."""

    package = "onnxruntime"
    default_opset = 18
    feeds_defaults = True
    lacking_domains = frozenset({"ai.onnx.contrib"})
    integers = _FAST_INTEGERS
    listed = _KERNELS
    adaptations = ()

    @cached_property
    def kernels(self) -> Kernels:
        return GapTable(self.table, self.listed)

    @property
    def faults(self) -> Faults:
        return FAULTS

    @property
    def tuning(self) -> Mapping[str, Sequence[Pass]]:
        return _HARMLESS_TUNING


class OldOnnxRuntime(OtherOnnxRuntime):
    """It has its own list of kernels, and is taken to have the gaps and faults of any older release."""

    name = "onnxruntime"

    def __init__(self, version: str):
        self.version, self.highest_opset = version, _HIGHEST_OPSETS[version]
        self.listed = _listed_kernels(f"kernels-{version}.json")

    @property
    def table(self) -> Path:
        return self.folder / "gaps-1.16.json"

    @property
    def faults(self) -> Faults:
        from onnxport.runtimes.onnxruntime import old_faults

        return old_faults.FAULTS


@cache
def _older_release(version: str | None) -> Runtime | None:
    """The one that stands for a release before the newest that is known."""
    if version is None or (wanted := version_numbers(version)) >= version_numbers(OnnxRuntime.version):
        return None
    oldest, *later = _HIGHEST_OPSETS
    return OldOnnxRuntime([oldest, *(known for known in later if version_numbers(known) <= wanted)][-1])


class _Elsewhere(OtherOnnxRuntime):
    """Our own release, in another Python."""

    def __init__(self, own: OnnxRuntime):
        self.name, self.version, self.wanted_version = own.name, own.version, own.wanted_version
        self.highest_opset, self.lacking_domains, self._own = own.highest_opset, own.lacking_domains, own
        self.integers = own.integers
        self.float_tuning = own.float_tuning

    @cached_property
    def kernels(self) -> Kernels:
        return self._own.kernels

    @property
    def faults(self) -> Faults:
        return self._own.faults

    @property
    def passes(self) -> list[Pass]:
        return self._own.passes

    def lower(
        self, model: Model, opset: int | None = None, *, without: Iterable[str] = (), primitives: bool = False
    ) -> tuple[Model, int]:
        return self._own.lower(model, opset, without=without, primitives=primitives)
