"""The faults of onnxruntime 1.16 and 1.18, beyond those that it still has."""

import itertools
import math
from collections.abc import Sequence

from onnxport.graph.dims import is_static
from onnxport.graph.dtypes import BOOL, FLOAT64, STRING, bit_width, is_float, lowest
from onnxport.graph.shapes import reduced_axes
from onnxport.lowering.decompositions.activations import gelu
from onnxport.lowering.engine import Faults
from onnxport.runtimes.onnxruntime import workarounds
from onnxport.runtimes.shared_faults import WRAPPING
from onnxport.tensor import Tensor, op, pad, where
from onnxport.tensor.emptiness import may_be_empty, may_reduce_nothing
from onnxport.tensor.nodes import Node
from onnxport.tensor.rebuild import reapply
from onnxport.tensor.simplify import is_all, producer, source_through

FAULTS = Faults(workarounds.FAULTS, WRAPPING)


@FAULTS.of("MatMul")
def _is_fused_into_a_float32_kernel(node: Node) -> bool:
    return node[0].dtype == FLOAT64 and any(producer(x, "Transpose") for x in node.dependencies)


@FAULTS.around(_is_fused_into_a_float32_kernel)
def of_negatives(a: Tensor, b: Tensor) -> Tensor:
    return -a @ -b


@FAULTS.of("ReduceMax", "ReduceMin")
def _fails_on_no_truths(node: Node) -> bool:
    """Which `any` and `all` often meet."""
    is_of_truths = node[0].dtype != BOOL and source_through(node[0], "Cast").dtype == BOOL
    return is_of_truths and node[0].dims is not None and may_reduce_nothing(node)


@FAULTS.around(_fails_on_no_truths)
def with_one_more(x: Tensor, *rest: Tensor | None, node: Node) -> Sequence[Tensor] | None:
    if (axes := reduced_axes(node)) is None:
        return None
    widths = [(0, int(axis in axes)) for axis in range(x.rank)]
    return reapply(node, [pad(x, widths, value=int(node.op == "ReduceMin")), *rest])


@FAULTS.of("Max", "Min")
def _loses_a_nan(node: Node) -> bool:
    """But not beside one number, so a Max with minus infinity can still serve as a barrier."""
    is_barrier = node.dependencies[-1].dims == () and is_all(node.dependencies[-1], -math.inf)
    return is_float(node[0].dtype) and not is_barrier


@FAULTS.of("AveragePool", "MaxPool")
def _takes_in_a_pad_of_zeros(node: Node) -> bool:
    """A pool's own padding is not zeros, and may not be as wide as its window."""
    padding = producer(source_through(node[0], "Cast"), "Pad")
    if padding is None or padding.attrs["mode"] != "constant":
        return False
    return padding.input(2) is None or is_all(padding[2], 0)


@FAULTS.around(_takes_in_a_pad_of_zeros)
def after_a_barrier(x: Tensor, *, node: Node) -> Sequence[Tensor]:
    return reapply(node, [op.Max(x, lowest(x.dtype))])


@FAULTS.of("Sqrt")
def _passes_for_a_normalisation(node: Node) -> bool:
    """It fuses the root of a mean of powers plus epsilon, whatever the power and however many epsilons."""
    total = producer(node[0], "Add")
    for spread, epsilon in itertools.permutations(total.dependencies if total else (), 2):
        mean = producer(spread, "ReduceMean")
        if power := mean and producer(source_through(mean[0], "Cast"), "Pow"):
            return not (is_all(power[1], 2) and epsilon.known is not None and epsilon.known.size == 1)
    return False


@FAULTS.around(_passes_for_a_normalisation)
def of_a_difference(x: Tensor) -> Tensor | None:
    total = producer(x, "Add")
    return op.Sqrt(total[0] - -total[1]) if total else None


@FAULTS.of("TopK")
def _divides_by_no_rows(node: Node) -> bool:
    """That ends the process, as when a detector finds nothing."""
    return bool(_rows_that_may_lack(node))


def _rows_that_may_lack(top: Node) -> list[int]:
    x = top[0]
    across = (axis for axis in range(x.known_rank or 0) if axis != top.attrs["axis"])
    return [axis for axis in across if may_be_empty(x, axis)]


@FAULTS.mending(_divides_by_no_rows)
def with_spare_rows(x: Tensor, count: Tensor, *, node: Node) -> list[Tensor]:
    axes = _rows_that_may_lack(node)
    results = reapply(node, [pad(x, [(0, int(axis in axes)) for axis in range(x.rank)]), count])
    return [op.Slice(y, [0] * len(axes), [-1] * len(axes), axes) for y in results]


@FAULTS.of("DequantizeLinear", "QuantizeLinear")
def _has_no_blocks(node: Node) -> bool:
    """They came with the types of under a byte."""
    integers = node[0] if node.op == "DequantizeLinear" else node.output
    return bool(node.attrs["block_size"]) and bit_width(integers.dtype) >= 8


@FAULTS.of("GridSample")
def _reflects_within_no_width(node: Node) -> bool:
    """Between the centres of the end pixels, which are one and the same on an axis of size 1."""
    sizes = None if node[0].dims is None else node[0].dims[2:]
    may_be_thin = sizes is not None and not (is_static(sizes) and 1 not in sizes)
    return node.attrs["padding_mode"] == "reflection" and bool(node.attrs["align_corners"]) and may_be_thin


@FAULTS.of("PRelu")
def _makes_nan_of_an_infinity(node: Node) -> bool:
    return is_float(node[0].dtype)


@FAULTS.of("Erf", "Gelu")
def _makes_one_of_a_nan(node: Node) -> bool:
    return is_float(node[0].dtype) and node.attrs.get("approximate") != "tanh"


@FAULTS.mending(_makes_one_of_a_nan)
def with_nan_kept(x: Tensor, *, node: Node) -> Tensor:
    """A Gelu gets its NaN back from the product with `x`, so it keeps the form that is fused."""
    return gelu(x) if node.op == "Gelu" else where(op.IsNaN(x), x, op.Erf(x))


@FAULTS.of("Loop")
def _stacks_strings_as_bytes(node: Node) -> bool:
    """It frees each of them twice, which ends the process."""
    return any(y.dtype == STRING for y in node.outputs[len(node.inputs) - 2 :])
