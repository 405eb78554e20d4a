"""What sets a node apart from the plainest use of its operator. A runtime's gaps are listed in these terms.

AveragePool(x, kernel_shape=[3, 3], pads=[0, 0, 1, 1])      has      padding, uneven padding
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from onnxport.base.errors import UnsupportedError
from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import dtype_name, is_integer
from onnxport.graph.families import ALL_OUTPUTS, BROADCASTING
from onnxport.graph.schemas import schema_of
from onnxport.graph.window import SLIDING, Window
from onnxport.lowering.spelling import has_usual_activations
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node
from onnxport.tensor.simplify import producer

# Sizes and positions, whose very values don't matter, and attributes that other traits speak for.
_UNTELLING = frozenset(
    """auto_pad axes axis blocksize body dilations dtype else_branch epsilon equation hidden_size
    kernel_shape momentum num_outputs output_dtype output_height output_width pads perm round_mode saturate
    seed size stash_type strides then_branch to value""".split()
)
_FLAGS = (0, 1)
_USUAL_OPERANDS = ("B", "C", "axes", "cond")
_CHANGING_TYPE = frozenset({"Cast", "ConstantOfShape", "QuantizeLinear"})
_VARIADIC = frozenset({"Concat", "Einsum", "Max", "Mean", "Min", "Sum"})
# The operands that decide a result's shape, and the operators that have no others.
_SHAPING = frozenset("K axes ends pads repeats scales shape sizes split starts steps".split())
_MAKING = frozenset({"ConstantOfShape", "Range"})
_OF_IMAGES = frozenset({"BatchNormalization", "GridSample", "InstanceNormalization", "LRN", "Resize"})
_SELECTING = frozenset({"Compress", "NonMaxSuppression", "NonZero", "Unique"})
_HIGHEST_USUAL_RANK = 4


def traits_of(node: Node) -> frozenset[str]:
    sources = (_of_attributes, _of_operands, _of_shapes, _of_window)
    return frozenset(trait for source in sources for trait in source(node))


def follows_from_sizes(x: Tensor) -> bool:
    """Whether a value is known once the shapes of the model's inputs are."""
    measured = measured_by(x)
    return measured is not None and not is_sized_by_data(*measured)


def measured_by(x: Tensor) -> list[Tensor] | None:
    """The tensors from whose shapes a value is worked out. None if it needs any input's elements."""
    sources = list(back_from([x], lambda value: producer(value, "Shape", "Size") is None))
    if any(value.node is None and not value.is_constant for value in sources):
        return None
    return [node[0] for value in sources if (node := producer(value, "Shape", "Size"))]


def is_sized_by_data(*values: Tensor) -> bool:
    """Whether any has a size such as the number of boxes that were found."""
    sized = back_from(list(values), lambda value: not is_static(value.dims))
    return any(producer(value, *_SELECTING) for value in sized)


def back_from(starts: list[Tensor], leads_on: Callable[[Tensor], bool]) -> Iterator[Tensor]:
    """These values and their sources, as far back as each leads on."""
    pending, seen = list(starts), set(starts)
    while pending:
        yield (value := pending.pop())
        if value.node is not None and leads_on(value):
            pending += set(value.node.dependencies) - seen
            seen.update(value.node.dependencies)


def _of_attributes(node: Node) -> Iterator[str]:
    defaults = schema_of(node.op).defaults
    for name, value in node.attrs.items():
        if name in _UNTELLING or (name == "activations" and has_usual_activations(node)):
            continue
        # No way to sample is the plainest, so there the defaults tell too.
        if value != defaults.get(name) or (name.endswith("mode") and node.op in ("GridSample", "Resize")):
            is_choice = isinstance(value, str) or (isinstance(value, int) and value in _FLAGS)
            yield f"{name}={value}" if is_choice else f"its own {name}"
    if node.op in _CHANGING_TYPE:
        yield f"a result of {dtype_name(node.output.dtype)}"
    if node.op == "Cast":
        yield f"an operand of {dtype_name(node[0].dtype)}"


def _of_operands(node: Node) -> Iterator[str]:
    schema = schema_of(node.op)
    if len(node.outputs) > 1 and not schema.output(0).variadic and node.op not in ALL_OUTPUTS:
        yield "several outputs"
    if node.op in _VARIADIC and len(node.inputs) > 2:
        yield "over two operands"
    if node.op == "Loop" and len(node.outputs) > len(node.inputs) - 2:
        yield "stacked results"
    for index, x in enumerate(node.inputs):
        formal = schema.input(index)
        if x is None or formal.variadic:
            continue
        if formal.optional and formal.name not in _USUAL_OPERANDS:
            yield f"given {formal.name}"
        if index == 0 and x.is_constant:
            yield f"constant {formal.name}"
        if index > 0 and not x.is_constant and node.op not in BROADCASTING:
            yield f"computed {formal.name}"
        if (formal.name in _SHAPING or node.op in _MAKING) and not follows_from_sizes(x):
            yield f"{formal.name} from data"
        if formal.name in ("indices", "pads", "steps") and x.known is not None and is_integer(x.dtype):
            yield from [f"negative {formal.name}"] if (x.known < 0).any() else []
        if formal.name in ("x_scale", "y_scale") or (node.op in ("Gather", "MatMul") and index == 1):
            yield f"{formal.name} of rank {x.known_rank}"


def _of_shapes(node: Node) -> Iterator[str]:
    x = node.input(0)
    if x is None or node.subgraphs:
        return
    if not all(is_static(operand.dims) for operand in node.dependencies):
        yield "dynamic sizes"
    if x.dims is None:
        yield "an unknown rank"
        return
    ranks = [value.rank for value in (x, node.output) if value.dims is not None]
    if min(ranks) == 0:
        yield "a scalar result" if x.rank else "a scalar"
    if max(ranks) > _HIGHEST_USUAL_RANK:
        yield "over four axes"
    if node.op == "GatherElements" and _skips_rows(node):
        yield "fewer rows of indices"
    if node.op == "MatMul" or (node.op in _OF_IMAGES and x.rank != 4):
        yield f"rank {x.rank}"
    if node.op in ("ArgMax", "ArgMin", "Hardmax", "LogSoftmax", "Softmax", "TopK", "LayerNormalization"):
        yield from ["an inner axis"] if x.rank and x.axis(node.attrs["axis"]) < x.rank - 1 else []
    if node.op == "Resize" and node.output.dims is not None and (scales := node.input(2)) is not None:
        yield from ["fractional scales"] if scales.known is None or (scales.known % 1).any() else []


def _skips_rows(gather: Node) -> bool:
    pairs = enumerate(zip(gather[0].ranked_dims, gather[1].dims or (), strict=False))
    return any(is_static(pair) and pair[0] != pair[1] for axis, pair in pairs if axis != gather.attrs["axis"])


def _of_window(node: Node) -> Iterator[str]:
    if node.op not in SLIDING and node.op != "ConvTranspose":
        return
    with suppress(UnsupportedError):
        window = Window.of(node)
        holding = {
            f"a window of rank {window.rank}": window.rank != 2,
            "strides": window.is_strided,
            "dilations": window.is_dilated,
            "padding": any(window.pads),
            "uneven padding": window.before != window.after,
            "SAME padding": not window.has_fixed_pads,
        }
        yield from (trait for trait, holds in holding.items() if holds)
