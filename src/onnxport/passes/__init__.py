"""Optimisation. Each pass rebuilds a model into one that computes the same, as docs/limits.md defines it."""

from collections.abc import Callable
from typing import NamedTuple

from onnxport.base.diagnostics import report_progress
from onnxport.passes.attention import FIND_ATTENTION, MERGE_HEADS
from onnxport.passes.attention_order import ORDER_ATTENTION, SPELL_MASKS
from onnxport.passes.fusions import FUSE
from onnxport.passes.guards import guard_arithmetic
from onnxport.passes.images import SPARE_IMAGES
from onnxport.passes.integer_kernels import prepare_integer_kernels
from onnxport.passes.layout import SETTLE_TRANSPOSES, sink_transposes
from onnxport.passes.products import PLAIN_PRODUCTS, TIDY_PRODUCTS
from onnxport.passes.reshapes import DELAY_SQUEEZES, MERGE_RESHAPES
from onnxport.passes.scales import DROP_ZEROS, FOLD_SCALES
from onnxport.passes.sharing import share_weights
from onnxport.passes.sizes import share_sizes
from onnxport.passes.strides import hoist_strides
from onnxport.passes.thin import WIDEN_THIN_CONVS
from onnxport.passes.unsigned import make_activations_unsigned
from onnxport.passes.upsampling import DELAY_UPSAMPLING
from onnxport.passes.windows import FIND_DILATIONS, MERGE_WINDOWS
from onnxport.tensor.nodes import Model
from onnxport.tensor.rebuild import without_surrogates


class Pass(NamedTuple):
    name: str
    run: Callable[[Model], Model]


PASSES = [
    Pass("drop-surrogates", without_surrogates),
    Pass("share-weights", share_weights),
    Pass("share-sizes", share_sizes),
    Pass("plain-forms", PLAIN_PRODUCTS | FIND_DILATIONS | DROP_ZEROS | DELAY_SQUEEZES),
    Pass("sink-transposes", sink_transposes),
    Pass("fuse", FUSE | FIND_ATTENTION | ORDER_ATTENTION),
    Pass("fold", FOLD_SCALES | MERGE_WINDOWS | TIDY_PRODUCTS | MERGE_RESHAPES | MERGE_HEADS),
    Pass("hoist-strides", hoist_strides),
    Pass("spare-images", SPARE_IMAGES | DELAY_UPSAMPLING | SPELL_MASKS),
    Pass("widen-thin-convs", WIDEN_THIN_CONVS),
    Pass("settle-transposes", SETTLE_TRANSPOSES),
    Pass("integer-kernels", prepare_integer_kernels),
    Pass("unsigned-activations", make_activations_unsigned),
    Pass("guard-arithmetic", guard_arithmetic),
]


def optimize(model: Model) -> Model:
    for index, step in enumerate(PASSES):
        report_progress("Optimising", index / len(PASSES))
        model = step.run(model)
    return model
