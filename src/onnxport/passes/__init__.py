"""Optimisation. Each pass rebuilds a model into one that computes the same, as docs/limits.md defines it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onnxport.base.diagnostics import report_progress
from onnxport.passes.attention import FIND_ATTENTION, MERGE_HEADS
from onnxport.passes.exponentials import FIND_EXPONENTIALS
from onnxport.passes.fusions import FUSE
from onnxport.passes.images import SPARE_IMAGES
from onnxport.passes.integer_kernels import prepare_integer_kernels
from onnxport.passes.layout import SETTLE_TRANSPOSES, sink_transposes
from onnxport.passes.products import PLAIN_PRODUCTS, TIDY_PRODUCTS
from onnxport.passes.reductions import FIND_AVERAGE_POOLS, PLAIN_REDUCTIONS
from onnxport.passes.reshapes import DELAY_SQUEEZES, MERGE_RESHAPES
from onnxport.passes.scales import DROP_ZEROS, FOLD_SCALES
from onnxport.passes.sharing import share_weights
from onnxport.passes.sizes import share_sizes
from onnxport.passes.strides import hoist_strides
from onnxport.passes.upsampling import DELAY_UPSAMPLING
from onnxport.passes.watching import log_stage
from onnxport.passes.windows import FIND_DILATIONS, MERGE_WINDOWS
from onnxport.tensor.nodes import Model
from onnxport.tensor.rebuild import without_surrogates


class Pass(NamedTuple):
    name: str
    run: Callable[[Model], Model]


_LAYERS = PLAIN_REDUCTIONS | FIND_EXPONENTIALS

# These are a gain on every runtime. A runtime's own tuning goes between them.
PASSES = [
    Pass("drop-surrogates", without_surrogates),
    Pass("share-weights", share_weights),
    Pass("share-sizes", share_sizes),
    Pass("plain-forms", PLAIN_PRODUCTS | FIND_DILATIONS | DROP_ZEROS | DELAY_SQUEEZES | _LAYERS),
    Pass("sink-transposes", sink_transposes),
    Pass("fuse", FUSE | FIND_AVERAGE_POOLS | FIND_ATTENTION),
    Pass("fold", FOLD_SCALES | MERGE_WINDOWS | TIDY_PRODUCTS | MERGE_RESHAPES | MERGE_HEADS),
    Pass("hoist-strides", hoist_strides),
    Pass("spare-images", SPARE_IMAGES | DELAY_UPSAMPLING),
    Pass("settle-transposes", SETTLE_TRANSPOSES),
    Pass("integer-kernels", prepare_integer_kernels),
]


def stages(passes: Sequence[Pass], model: Model) -> Iterator[tuple[str, Model]]:
    """The name of each pass, and the model as it leaves it."""
    for index, step in enumerate(passes):
        report_progress("Optimising", index / len(passes))
        before, model = model, step.run(model)
        log_stage(step.name, before, model)
        if model.graph is not before.graph:
            before.graph.forget_readers()  # the callers may hold on to the first
        yield step.name, model


def run(passes: Sequence[Pass], model: Model) -> Model:
    for _, result in stages(passes, model):
        model = result
    return model
