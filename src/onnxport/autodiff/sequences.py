"""Gradients of sequences and optionals. That of a sequence is a sequence, with an element for each."""

from onnxport.autodiff.table import differentiates
from onnxport.graph.dtypes import INT64
from onnxport.graph.types import OptionalType, SequenceType
from onnxport.tensor import Step, Tensor, as_tensor, full_like, loop, op


def zeros_like(x: Tensor) -> Tensor:
    if isinstance(x.type, OptionalType):
        return zeros_like(op.OptionalGetElement(x))
    return op.SequenceMap(x, body=zeros_like) if isinstance(x.type, SequenceType) else full_like(x, 0)


def added(a: Tensor, b: Tensor) -> Tensor:
    return op.SequenceMap(a, b, body=op.Add) if isinstance(a.type, SequenceType) else a + b


def _from_front(position: Tensor | None, sequence: Tensor) -> Tensor:
    """A position means the same in a longer sequence only if it counts from the front."""
    index = as_tensor(-1 if position is None else position).astype(INT64).reshape(())
    return op.Where(index < 0, index + op.SequenceLength(sequence), index)


@differentiates("SequenceConstruct")
def construct(g: Tensor, *xs: Tensor) -> list[Tensor]:
    return [op.SequenceAt(g, index) for index in range(len(xs))]


@differentiates("SequenceAt")
def element(g: Tensor, sequence: Tensor, position: Tensor) -> Tensor:
    index = _from_front(position, sequence)
    return op.SequenceInsert(op.SequenceErase(zeros_like(sequence), index), g, index)


@differentiates("SequenceInsert")
def insert(g: Tensor, sequence: Tensor, x: Tensor, position: Tensor | None = None) -> list[Tensor]:
    # Appending, which loops do most, needs nothing of the sequence itself.
    index = -1 if position is None else _from_front(position, sequence)
    return [op.SequenceErase(g, index), op.SequenceAt(g, index)]


@differentiates("SequenceErase")
def erase(g: Tensor, sequence: Tensor, position: Tensor | None = None) -> Tensor:
    index = _from_front(position, sequence)
    return op.SequenceInsert(g, zeros_like(op.SequenceAt(sequence, index)), index)


@differentiates("ConcatFromSequence")
def join(g: Tensor, sequence: Tensor, *, axis: int, new_axis: int) -> Tensor:
    if new_axis:
        return op.SplitToSequence(g, axis=axis, keepdims=False)

    def measure(index: Tensor) -> Step:
        return Step([], [op.Gather(op.Shape(op.SequenceAt(sequence, index)), axis)])

    return op.SplitToSequence(g, loop(measure, [], trips=op.SequenceLength(sequence))[0], axis=axis)


@differentiates("SplitToSequence")
def split(g: Tensor, x: Tensor, sizes: Tensor | None = None, *, axis: int, keepdims: int) -> Tensor:
    return op.ConcatFromSequence(g, axis=axis, new_axis=sizes is None and not keepdims)


@differentiates("Optional", "OptionalGetElement")
def wrap(g: Tensor, x: Tensor) -> Tensor:
    return g
