"""Einsum as Transposes, Reshapes and MatMul, which every runtime computes faster."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from onnxport.graph.dims import Dim
from onnxport.tensor import op
from onnxport.tensor.core import Tensor
from onnxport.tensor.functions import arange


class _Term(NamedTuple):
    value: Tensor
    labels: list[str]  # one for each axis

    def arranged(self, labels: Sequence[str]) -> Tensor:
        """With the axes in this order, and one of size 1 for each label that it lacks."""
        moved = self.value.transpose([self.labels.index(x) for x in labels if x in self.labels])
        return moved.unsqueeze([axis for axis, label in enumerate(labels) if label not in self.labels])

    def dim(self, label: str) -> Dim:
        return self.value.ranked_dims[self.labels.index(label)]

    def sizes(self, labels: Sequence[str]) -> list[int | Tensor]:
        return [self.value.shape[self.labels.index(label)] for label in labels]


def einsum_as_matmul(equation: str, operands: Sequence[Tensor]) -> Tensor | None:
    """None if a rank is unknown."""
    if any(x.dims is None for x in operands):
        return None
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_Term(x, _labels(text, x.rank)) for text, x in zip(left.split(","), operands, strict=True)]
    spread = max(sum(label.isdigit() for label in term.labels) for term in terms)
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    wanted = _labels(right, len(right.replace(".", "")) + spread)

    # The columns of a product come from its second operand, so this order may spare a Transpose.
    if len(terms) == 2 and wanted and wanted[-1] not in terms[1].labels:
        terms.reverse()

    def needed_after(index: int) -> set[str]:
        return set(wanted).union(*(term.labels for term in terms[index + 1 :]))

    result = _diagonal(terms[0])
    for index in range(1, len(terms)):
        result = _contract(result, _diagonal(terms[index]), needed_after(index))
    return _summed(result, set(wanted)).arranged(wanted)


def _labels(text: str, rank: int) -> list[str]:
    """The axes that `...` stands for are numbered from the right, as they broadcast."""
    before, dots, after = text.partition("...")
    count = rank - len(before) - len(after) if dots else 0
    return [*before, *map(str, range(count)[::-1]), *after]


def _diagonal(term: _Term) -> _Term:
    repeated = next((label for label in term.labels if term.labels.count(label) > 1), None)
    if repeated is None:
        return term
    first = term.labels.index(repeated)
    second = term.labels.index(repeated, first + 1)
    others = [axis for axis in range(len(term.labels)) if axis not in (first, second)]
    size = term.value.shape[first]
    value = op.Gather(
        term.value.transpose([*others, first, second]).flatten(-2), arange(size) * (size + 1), axis=-1
    )
    return _diagonal(_Term(value, [*(term.labels[axis] for axis in others), repeated]))


def _summed(term: _Term, kept: set[str]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    return (
        _Term(term.value.reduce("ReduceSum", axes), [x for x in term.labels if x in kept]) if axes else term
    )


def _contract(a: _Term, b: _Term, needed: set[str]) -> _Term:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    # A shared axis of size 1 broadcasts, so the other term alone is summed along it.
    lopsided = {
        x for x in a.labels if x in b.labels and x not in needed and (a.dim(x) == 1) != (b.dim(x) == 1)
    }
    a, b = (_summed(term, set(term.labels) - lopsided) for term in (a, b))
    batch = [x for x in a.labels if x in b.labels and x in needed]
    inner = [x for x in a.labels if x in b.labels and x not in needed]
    rows, columns = ([x for x in one.labels if x not in other.labels] for one, other in ((a, b), (b, a)))
    if not inner:
        labels = batch + rows + columns
        return _Term(a.arranged(labels) * b.arranged(labels), labels)
    # Against a plain matrix, MatMul takes the rows as they are.
    row_groups = [[x] for x in rows] if not batch else [rows]
    left = _grouped(a, [*([x] for x in batch), *row_groups, inner])
    right = _grouped(b, [*([x] for x in batch), inner, columns])
    product = left @ right
    shape = [*product.shape[: len(batch)], *a.sizes(rows), *b.sizes(columns)]
    return _Term(product.reshape(shape), batch + rows + columns)


def _grouped(term: _Term, groups: list[list[str]]) -> Tensor:
    """With one axis for each group of labels."""
    moved = term.arranged([label for group in groups for label in group])
    return moved.reshape([math.prod(term.sizes(group)) for group in groups])
