"""Values whose gradient is not that of their own arithmetic, such as a rounding that training sees through.

Each is a node of our own domain, which only differentiation reads. Rebuilding a model drops it.
"""

from contextlib import AbstractContextManager
from contextvars import ContextVar

from onnxport.base.contexts import holding
from onnxport.graph.dtypes import UNKNOWN, is_float
from onnxport.graph.nodes import Domain
from onnxport.tensor import builder
from onnxport.tensor.core import Tensor

OP, DOMAIN = "WithGradientOf", Domain("onnxport.gradients", 1)
_OPAQUE = Domain("onnxport.opaque", 1)

_are_kept: ContextVar[bool] = ContextVar("surrogates_are_kept", default=True)


def kept(keep: bool) -> AbstractContextManager[object]:
    """A graph that will never be differentiated has no use for the nodes, which would hide patterns."""
    return holding(_are_kept, keep)


def with_gradient_of(value: Tensor, surrogate: Tensor | None = None) -> Tensor:
    """`value`, whose gradient flows back into `surrogate`, a tensor of the same shape, or else nowhere."""
    operands = [value] if surrogate is None else [value, surrogate]
    has_gradient = is_float(value.dtype) or value.dtype == UNKNOWN
    if not (_are_kept.get() and has_gradient) or all(x.is_constant for x in operands):
        return value
    return builder.declare(OP, operands, {}, [value.type], DOMAIN)[0]


def stop_gradient(x: Tensor) -> Tensor:
    """`x`, through which no gradient flows back."""
    return with_gradient_of(x)


def with_unknown_gradient(x: Tensor) -> Tensor:
    """`x`, through which differentiation is refused."""
    if x.is_constant or not _are_kept.get():
        return x
    return with_gradient_of(x, builder.declare("CustomGradient", [x], {}, [x.type], _OPAQUE)[0])
