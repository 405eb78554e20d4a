"""Optimisation. Each pass rebuilds a model into one that computes the same."""

from collections.abc import Callable

from onnxport.diagnostics import report_progress
from onnxport.graph.nodes import Model
from onnxport.passes.affine import FOLD_AFFINE
from onnxport.passes.attention import FIND_ATTENTION, MERGE_HEADS, SPELL_MASKS
from onnxport.passes.fusions import FUSE
from onnxport.passes.images import SPARE_IMAGES
from onnxport.passes.layout import settle_transposes, sink_transposes
from onnxport.passes.products import PLAIN_PRODUCTS, TIDY_PRODUCTS
from onnxport.passes.quantization import prepare_integer_kernels
from onnxport.passes.reshapes import DELAY_SQUEEZES, MERGE_RESHAPES
from onnxport.passes.sharing import share_weights
from onnxport.passes.sizes import share_sizes
from onnxport.passes.strides import hoist_strides
from onnxport.passes.thin import WIDEN_THIN_CONVS
from onnxport.passes.upsampling import DELAY_UPSAMPLING
from onnxport.passes.windows import FIND_DILATIONS, MERGE_WINDOWS
from onnxport.tensor.rebuild import without_surrogates

_PASSES: list[Callable[[Model], Model]] = [
    without_surrogates,
    share_weights,
    share_sizes,
    PLAIN_PRODUCTS | FIND_DILATIONS | DELAY_SQUEEZES,
    sink_transposes,
    FUSE | FIND_ATTENTION,
    FOLD_AFFINE | MERGE_WINDOWS | TIDY_PRODUCTS | MERGE_RESHAPES | MERGE_HEADS,
    hoist_strides,
    SPARE_IMAGES | DELAY_UPSAMPLING | SPELL_MASKS,
    WIDEN_THIN_CONVS,
    settle_transposes,
    prepare_integer_kernels,
]


def optimize(model: Model) -> Model:
    for index, run in enumerate(_PASSES):
        report_progress("Optimising", index / len(_PASSES))
        model = run(model)
    return model
