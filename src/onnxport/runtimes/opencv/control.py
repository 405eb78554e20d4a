"""What OpenCV gets wrong in loops and branches. Their results are not copied, but stay in their buffers."""

from onnxport.graph.families import RESHAPING
from onnxport.graph.window import POOLS
from onnxport.lowering.engine import Faults
from onnxport.lowering.traits import back_from
from onnxport.runtimes.disguises import copy_of, is_copy
from onnxport.runtimes.subgraphs import built_again, carried_by, copying_what_it_carries, loop_again
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Graph, Node
from onnxport.tensor.simplify import is_all, producer

FAULTS = Faults()
# Their results hold the channels in blocks, and most other operators pass that layout on.
_LAYERS = POOLS | {"Conv", "ConvTranspose", "GlobalAveragePool", "GlobalMaxPool"}


@FAULTS.of("Loop")
def _overwrites_what_it_carries(node: Node) -> bool:
    """A turn's results go where the last turn's are, even if those are yet to be read."""
    readers = ((x, reader) for x in carried_by(node) for reader in node.attrs["body"].users[x])
    return not all(reader is not None and is_copy(reader, of=x) for x, reader in readers)


FAULTS.around(_overwrites_what_it_carries)(copying_what_it_carries)


@FAULTS.of("Loop")
def _frees_what_only_a_branch_reads(node: Node) -> bool:
    """After the first turn. It keeps the outer values that the body's own nodes read."""
    return not is_all(node.input(0), 1) and bool(_read_only_deeper(node.attrs["body"]))


def _read_only_deeper(body: Graph) -> list[Tensor]:
    read = {x for node in body.nodes for x in node.inputs}.union(body.outputs)
    return [x for x in body.captures if x.node is not None and x not in read]


@FAULTS.around(_frees_what_only_a_branch_reads)
def copying_that_in_each_turn(*_: Tensor | None, node: Node) -> list[Tensor]:
    return loop_again(node, reading=lambda: {x: copy_of(x) for x in _read_only_deeper(node.attrs["body"])})


@FAULTS.of("If", "Loop")
def _forgets_the_layout_of_a_result(node: Node) -> bool:
    return any(_is_in_blocks(y) for graph in node.subgraphs for y in graph.outputs)


def _is_in_blocks(y: Tensor) -> bool:
    def keeps_layout(x: Tensor) -> bool:
        return x.known_rank == y.known_rank and not producer(x, "If", "Loop", "Transpose", *RESHAPING)

    return (y.known_rank or 0) > 2 and any(producer(x, *_LAYERS) for x in back_from([y], keeps_layout))


@FAULTS.around(_forgets_the_layout_of_a_result)
def with_plain_results(*_: Tensor | None, node: Node) -> list[Tensor]:
    def plain(y: Tensor) -> Tensor:
        return copy_of(y.flatten()).reshape(y.shape) if _is_in_blocks(y) else y

    return built_again(node, plain)
