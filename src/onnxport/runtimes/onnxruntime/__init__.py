"""onnxruntime, on a CPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from onnxport.lowering.engine import Faults
from onnxport.lowering.kernels import Kernels, KernelTable
from onnxport.passes import Pass
from onnxport.runtimes.onnxruntime.attention_order import ORDER_ATTENTION, SPELL_MASKS
from onnxport.runtimes.onnxruntime.guards import guard_arithmetic
from onnxport.runtimes.onnxruntime.thin import WIDEN_THIN_CONVS
from onnxport.runtimes.onnxruntime.unsigned import make_activations_unsigned
from onnxport.runtimes.onnxruntime.workarounds import FAULTS
from onnxport.runtimes.runtime import Run, Runtime

_KERNELS = KernelTable(
    Path(__file__).with_name("kernels.json"),
    # It has no kernel for these, but expands them well.
    expanded={"HardSwish": {"T": "float"}, "CastLike": {}},
    widens_float16=True,
)
_TUNING = {
    "fuse": [Pass("order-attention", ORDER_ATTENTION)],
    "spare-images": [Pass("spell-masks", SPELL_MASKS), Pass("widen-thin-convs", WIDEN_THIN_CONVS)],
    "integer-kernels": [
        Pass("unsigned-activations", make_activations_unsigned),
        Pass("guard-arithmetic", guard_arithmetic),
    ],
}


class OnnxRuntime(Runtime):
    name = "onnxruntime"

    def __init__(self, optimizes: bool = True):
        self._optimizes = optimizes

    @property
    def kernels(self) -> Kernels:
        return _KERNELS

    @property
    def faults(self) -> Faults:
        return FAULTS

    @property
    def tuning(self) -> Mapping[str, Sequence[Pass]]:
        return _TUNING

    @property
    def title(self) -> str:
        from onnxport.runtimes.onnxruntime.running import VERSION

        return f"{self.name} {VERSION}"

    @property
    def literal(self) -> Runtime:
        return OnnxRuntime(optimizes=False)

    def load(self, path: Path) -> Run:
        from onnxport.runtimes.onnxruntime.running import load

        return load(path, None, self._optimizes)

    def load_message(self, model: onnx.ModelProto, folder: Path | None = None) -> Run:
        from onnxport.runtimes.onnxruntime.running import load

        return load(model.SerializeToString(), folder, self._optimizes)
