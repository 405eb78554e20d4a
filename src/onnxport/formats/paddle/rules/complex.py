"""Complex numbers, which are pairs of real tensors."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.paddle.datatypes import dtype_of
from onnxport.formats.paddle.spellings import PIR, rule, same_as
from onnxport.ops.complex import Complex, holds_complex, on_each_part, part_of
from onnxport.tensor import Tensor, full_like
from onnxport.translation.source import SourceNode

Rule: TypeAlias = Callable[[list[Any]], list[Any]]

# These treat the two parts alike, so their rule is run on each.
_LINEAR = frozenset(
    """
    concat expand expand_v2 flatten flatten_contiguous_range flip frame gather gather_nd index_select mean
    overlap_add reduce_mean reduce_sum reshape reshape2 roll slice split split_with_num squeeze squeeze2 stack
    strided_slice sum tile transpose transpose2 unbind unsqueeze unsqueeze2 unstack
    """.split()
)
_SUMS = frozenset({"add", "elementwise_add", "elementwise_sub", "subtract"})
_PRODUCTS = frozenset({"bmm", "elementwise_mul", "matmul", "matmul_v2", "multiply"})
_OF_THE_SHAPE = frozenset({"numel", "shape", "shape64", "size"})
# Those whose rule takes a pair itself.
_AWARE = frozenset(
    """
    abs angle as_real assign assign_value_ builtin.combine builtin.slice builtin.split conj fft_c2c fft_c2r
    imag real
    """.split()
)


def around_complex(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
    """Stands around every rule, so that most need know only real numbers."""
    kind = node.op.removeprefix(PIR)
    operands = list(map(_in_parts_if_constant, operands))
    if kind == "cast":
        return _cast(node, operands, rule)
    if kind in _AWARE or not holds_complex(operands):
        return rule(operands)
    if kind in _OF_THE_SHAPE:
        return rule(part_of(operands, "real"))
    if kind in _PRODUCTS:
        a, b = map(_parts, operands)
        return [a.product(b, lambda x, y: rule([x, y])[0])]
    if kind in _SUMS:
        operands = list(map(_parts, operands))
    elif kind not in _LINEAR:
        raise UnsupportedError("it cannot take complex numbers")
    return on_each_part(rule, operands)


def _in_parts_if_constant(x: object) -> object:
    return Complex.of(x.numpy()) if isinstance(x, Tensor) and x.is_constant and x.dtype.kind == "c" else x


def _cast(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
    dtype = dtype_of(node.attrs.get("out_dtype", node.attrs.get("dtype")))
    (x,) = operands
    if dtype.kind == "c":
        return [_parts(x).map(lambda part: part.astype(np.finfo(dtype).dtype))]
    if isinstance(x, Complex):
        x = (x.real != 0) | (x.imag != 0) if dtype.kind == "b" else x.real
    return rule([x])


def _parts(x: Tensor | Complex) -> Complex:
    if isinstance(x, Tensor) and x.dtype.kind == "c":
        raise UnsupportedError("a model's inputs cannot be complex")
    return Complex.of(x)


@rule("complex(X, Y)")
def complex_(real: Tensor, imag: Tensor) -> Complex:
    return Complex(real * full_like(imag, 1), imag * full_like(real, 1))  # which broadcasts them


same_as(
    {
        "abs": abs,
        "angle": lambda x: ops.arctan2(_parts(x).imag, _parts(x).real),
        "as_complex": Complex.from_pairs,
        "as_real": lambda x: _parts(x).pairs(),
        "conj": lambda x: _parts(x).conj() if x.dtype.kind == "c" else x,
        "imag": lambda x: _parts(x).imag,
        "real": lambda x: _parts(x).real,
    }
)
