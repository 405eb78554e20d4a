"""What goes wrong around MNN's own layout for images, which holds the channels in blocks of four."""

from collections.abc import Sequence

from onnxport.graph.dtypes import FLOAT32, is_float, is_integer
from onnxport.graph.families import BROADCASTING, RESHAPING, SHAPE_PRESERVING
from onnxport.graph.window import POOLS
from onnxport.lowering.engine import Faults
from onnxport.runtimes.shared_faults import of_one_rank
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import producer, source_through

FAULTS = Faults()
# Their results are in that layout.
_LAYERS = POOLS | frozenset(
    """BatchNormalization Conv ConvTranspose GlobalAveragePool GlobalMaxPool InstanceNormalization
    Resize""".split()
)


def pads_the_batch(pad: Node) -> bool:
    return pad[1].known is not None and bool(pad[1].known.reshape(2, -1)[:, :1].any())


def is_in_blocks(x: Tensor) -> bool:
    """Whether it may be. Its converter moves the change of layout past these operators."""
    source = source_through(x, "Transpose", *BROADCASTING, *RESHAPING, *SHAPE_PRESERVING)
    return producer(source, *_LAYERS) is not None


@FAULTS.of(*(BROADCASTING - {"PRelu", "Where"}))
def _cannot_add_axes_to_an_image(node: Node) -> bool:
    rank = node.output.known_rank or 0
    return any(x.known_rank is not None and x.rank < rank and is_in_blocks(x) for x in node.dependencies)


FAULTS.around(_cannot_add_axes_to_an_image)(of_one_rank)


@FAULTS.of("Div", "Mod")
def _divides_by_the_padding_of_channels(node: Node) -> bool:
    """Integers that were cast from a layer's result keep its layout, whose zeros end the process."""
    return is_integer(node[0].dtype) and is_in_blocks(node[0]) and node[1].dims != ()


@FAULTS.around(_divides_by_the_padding_of_channels)
def as_floats(a: Tensor, b: Tensor, *, node: Node) -> Tensor | None:
    """A remainder is first decomposed into a quotient."""
    return (a.astype(FLOAT32) / b.astype(FLOAT32)).astype(a.dtype) if node.op == "Div" else None


@FAULTS.of("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub")
def _takes_the_layout_of_a_lone_number(node: Node) -> bool:
    """If that comes first, and has axes. They can go where the other operand has as many."""
    if len(node.inputs) != 2 or node[0].known is None or node[0].known.size != 1:
        return False
    return 0 < node[0].rank <= (node[1].known_rank or 0)


@FAULTS.around(_takes_the_layout_of_a_lone_number)
def with_a_scalar(a: Tensor, b: Tensor, *, node: Node) -> Sequence[Tensor]:
    return reapply(node, [a.reshape(()), b])


@FAULTS.of("Add", "Max", "Min", "Mul", "Sub")
def _takes_the_layout_of_a_constant(node: Node) -> bool:
    """If that comes first. The next layer then finds only the first image of a batch."""
    is_first = len(node.inputs) == 2 and node[0].is_constant and node[0].rank > 0
    return is_first and is_in_blocks(node[1])


@FAULTS.around(_takes_the_layout_of_a_constant)
def with_the_constant_last(constant: Tensor, x: Tensor, *, node: Node) -> Sequence[Tensor]:
    return [-x + constant] if node.op == "Sub" else reapply(node, [x, constant])


@FAULTS.of("Pad")
def _misplaces_a_padded_batch(node: Node) -> bool:
    return pads_the_batch(node) and is_in_blocks(node[0])


@FAULTS.of("Squeeze")
def _is_moved_past_its_readers(node: Node) -> bool:
    """To keep a 1-D convolution's result an image. It passes even an output, or a node that broadcasts."""
    may_be_an_image = is_float(node[0].dtype) and (node[0].known_rank or 0) > 2
    return may_be_an_image and node.input(1) is not None and node[1].is_constant


@FAULTS.around(_is_moved_past_its_readers)
def as_a_reshape(x: Tensor, axes: Tensor) -> Tensor:
    dropped = set(map(x.axis, axes.tolist()))
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])
