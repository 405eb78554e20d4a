"""The table that every TensorFlow rule is entered in."""

from onnxport.formats.tensorflow.nodes import FED
from onnxport.formats.tensorflow.serving import DECODERS
from onnxport.translation.registry import RuleSet

_SOURCES_OF_INPUTS = {
    "FIFOQueueV2",
    "PaddingFIFOQueueV2",
    "RandomShuffleQueueV2",
    "IteratorV2",
    "OneShotIterator",
}
_WITHOUT_RESULTS = {"NoOp", "Assert", "PrintV2", "DisableCopyOnRead", "TensorArrayCloseV3"}

RULES = RuleSet(
    "tensorflow",
    # How and where an operator runs, and what it does with operands that are an error anyway.
    harmless=frozenset(
        """
        use_cudnn_on_gpu use_locking validate_indices validate_shape container shared_name debug_name
        allowed_devices use_node_name_sharing grad_a grad_b grad_x grad_y sparse_gradient
        """.split()
    ),
    resolved=FED | DECODERS | _SOURCES_OF_INPUTS | _WITHOUT_RESULTS,
)
rule, same_as = RULES.rule, RULES.same_as
