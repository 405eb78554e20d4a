"""Complex numbers among the operations of keras.ops. They are pairs of real tensors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.keras.config import dtype_of
from onnxport.formats.keras.rules.maths import in_common_type, tensor_of
from onnxport.formats.keras.rules.table import named, rule
from onnxport.graph.dtypes import FLOAT32, DType
from onnxport.ops import complex_maths
from onnxport.ops.complex import Complex, holds_complex, on_each_part
from onnxport.tensor import Operand, Tensor, op, stack
from onnxport.translation.ranks import Rule
from onnxport.translation.source import SourceNode

# These move or add up the elements of their first operand, so their rule is run on each part.
_LINEAR = frozenset(
    named(
        "ops",
        """BroadcastTo Copy Cumsum Diag Diagflat Diagonal Diff Dsplit ExpandDims Flip Fliplr Flipud GetItem
        Hsplit Mean Moveaxis Negative Ravel Repeat Reshape Roll Rot90 Slice Split Squeeze StopGradient Sum
        Swapaxes Take TakeAlongAxis Tile Trace Transpose Tril Triu Unstack Vsplit ZerosLike""",
    )
)
# As do these with all of their operands, of which some may be real.
_JOINING = frozenset(named("ops", "Add Append Concatenate Hstack Stack Subtract Vstack"))
_PRODUCTS = frozenset(named("ops", "Dot Einsum Inner Kron Matmul Multiply Outer Tensordot"))


_ELEMENTARY = """
    absolute angle arccos arccosh arcsin arcsinh arctan arctanh cos cosh exp expm1 log log1p power reciprocal
    rsqrt sigmoid sign sin sinh sqrt tan tanh
""".split()
_FUNCTIONS: dict[str, Callable[..., Complex | Tensor]] = {
    **{f"ops.{name.capitalize()}": getattr(complex_maths, name) for name in _ELEMENTARY},
    **dict.fromkeys(named("ops", "Divide TrueDivide"), complex_maths.divide),
    "ops.Conjugate": Complex.conj,
    "ops.Equal": complex_maths.equal,
    "ops.NotEqual": lambda z, w: ~complex_maths.equal(z, w),
    "ops.Imag": operator.attrgetter("imag"),
    "ops.Isreal": lambda z: z.imag == 0,
    "ops.Real": operator.attrgetter("real"),
    "ops.Square": lambda z: z * z,
    "ops.ViewAsReal": Complex.pairs,
}


def around_complex(node: SourceNode, operands: list[Any], rule: Rule) -> list[Any]:
    """Stands around every rule, so that they need know only real numbers."""
    if node.op == "ops.Cast" and "dtype" in node.attrs and len(operands) == 1:
        return _cast(dtype_of(node.attrs["dtype"]), operands[0], rule)
    if not holds_complex(operands) or node.op in ("Functional", "Sequential"):
        return rule(operands)
    if node.op == "ops.Where":
        return on_each_part(rule, [operands[0], *_all_complex(operands[1:])])
    if node.op in _FUNCTIONS:
        return [_FUNCTIONS[node.op](*_all_complex(operands))]
    if node.op in _PRODUCTS and len(operands) == 2:
        z, w = _all_complex(operands)
        return [z.product(w, lambda x, y: rule([x, y])[0])]
    if node.op in _JOINING:
        return on_each_part(rule, _all_complex(operands))
    if node.op in _LINEAR and "dtype" not in node.attrs:
        return on_each_part(rule, operands)
    raise UnsupportedError("it cannot take complex numbers")


def _all_complex(operands: list[Any]) -> list[Any]:
    """Real ones become complex, and all get the widest of the types. A lone list of operands stays one."""
    if len(operands) == 1 and isinstance(operands[0], list):
        return [_all_complex(operands[0])]
    parts = iter(in_common_type(*(y for x in operands for y in (x.parts() if type(x) is Complex else [x]))))
    return [
        Complex(next(parts), next(parts)) if type(x) is Complex else Complex.of(next(parts)) for x in operands
    ]


def _cast(dtype: DType, x: Any, rule: Rule) -> list[Any]:
    if dtype.kind == "c":
        z = x if isinstance(x, Complex) else Complex.of(tensor_of(x))
        return [z.map(lambda part: part.astype(np.finfo(dtype).dtype))]
    return rule([x.real if isinstance(x, Complex) else x])


@rule("ops.Polar")
def polar(size: Operand, angle: Operand) -> Complex:
    length, turn = in_common_type(size, angle)
    return Complex(length * op.Cos(turn), length * op.Sin(turn))


@rule("ops.ViewAsComplex")
def view_as_complex(pairs: Tensor) -> Complex:
    return Complex.from_pairs(pairs.astype(FLOAT32))


@rule("ops.ViewAsReal")
def view_as_real(x: Tensor) -> Tensor:
    return stack([x, ops.zeros_like(x)], -1)
