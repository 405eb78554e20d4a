"""What tract gets wrong only beside other nodes, or only on large numbers."""

from onnxport.graph.dtypes import is_integer
from onnxport.graph.families import RESHAPING, SHAPE_PRESERVING
from onnxport.lowering.engine import Faults
from onnxport.runtimes.narrow_integers import may_sum_large_integers
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import is_all, producer, source_through

FAULTS = Faults()
FAULTS.of("ReduceSum")(may_sum_large_integers)


@FAULTS.of("If")
def _takes_only_one_and_checks_both_branches(node: Node) -> bool:
    return True


@FAULTS.of("Range")
def _miscounts_sizes_in_strides(node: Node) -> bool:
    return is_integer(node.output.dtype) and not is_all(node[2], 1)


@FAULTS.of("Slice")
def _pulls_a_stride_over_a_reshape(node: Node) -> bool:
    is_strided = node.input(4) is not None and not is_all(node[4], 1)
    return (
        is_strided and producer(source_through(node[0], "Slice", *SHAPE_PRESERVING), *RESHAPING) is not None
    )
