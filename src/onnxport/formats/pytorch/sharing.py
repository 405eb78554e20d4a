"""Which operators give a view of their operand. Some do so only where its strides allow."""

import enum
import math
from collections.abc import Mapping

from onnxport.formats.pytorch.schema import Json, Layout, layout_of

ALWAYS = frozenset(
    """alias detach lift_fresh positive resolve_conj resolve_neg view _unsafe_view view_as unflatten squeeze
    unsqueeze atleast_1d atleast_2d atleast_3d expand expand_as broadcast_to permute transpose swapaxes
    swapdims t numpy_T mT mH matrix_H adjoint movedim moveaxis select slice narrow diagonal linalg_diagonal
    unfold split split_with_sizes chunk unsafe_split unsafe_split_with_sizes unsafe_chunk tensor_split hsplit
    vsplit dsplit unbind""".split()
)
_RESHAPES = frozenset("reshape reshape_as flatten".split())
_CONVERSIONS = frozenset("to type_as contiguous".split())
_DROPOUTS = frozenset("dropout feature_dropout alpha_dropout feature_alpha_dropout".split())
_OTHER_VIEWS = frozenset("as_strided view_as_real view_as_complex imag broadcast_tensors meshgrid".split())
_PARTS = frozenset("real conj _conj".split())  # of a real tensor, they give the tensor itself
# A write through one of these is not followed.
_OBSCURE = frozenset("sum_to_size resize resize_as cartesian_prod".split())
# They may be a copy of a complex tensor, or conjugate it.
_OBSCURE_IF_COMPLEX = frozenset("resolve_conj resolve_neg mH matrix_H adjoint".split())
_MAY_SHARE = (
    ALWAYS | _RESHAPES | _CONVERSIONS | _DROPOUTS | _OTHER_VIEWS | _PARTS | _OBSCURE | {"ravel", "einsum"}
)
_COMPLEX = (10, 11)
_TWO = {"as_int": 2}


class Sharing(enum.Enum):
    COPY = enum.auto()
    SAME = enum.auto()  # the result is the operand itself
    VIEW = enum.auto()
    UNKNOWN = enum.auto()


def may_share(stem: str) -> bool:
    return stem in _MAY_SHARE


def sharing(stem: str, attrs: Mapping[str, object], operand: Json, result: Json) -> Sharing:
    """For an operator that may share, and the metadata of its operand and its result."""
    is_retyped = operand["dtype"] != result["dtype"]
    if stem in _DROPOUTS:
        return Sharing.COPY if attrs.get("train") and attrs.get("p") else Sharing.SAME
    if stem in _CONVERSIONS and (is_retyped or attrs.get("copy") or operand["device"] != result["device"]):
        return Sharing.COPY
    if stem in _CONVERSIONS and operand["strides"] == result["strides"]:
        return Sharing.SAME
    if stem in _PARTS:
        return Sharing.VIEW if operand["dtype"] in _COMPLEX else Sharing.SAME
    if stem == "einsum":
        taken, arrow, given = str(attrs.get("equation")).partition("->")
        return Sharing.VIEW if arrow and set(taken) <= {*given, " "} else Sharing.UNKNOWN
    if stem in _OBSCURE or (stem in _OBSCURE_IF_COMPLEX and operand["dtype"] in _COMPLEX):
        return Sharing.UNKNOWN
    if stem in ALWAYS or stem in _OTHER_VIEWS:
        return Sharing.VIEW
    return _sharing_by_strides(stem, operand, result)


def _sharing_by_strides(stem: str, operand: Json, result: Json) -> Sharing:
    before, after = layout_of(operand), layout_of(result)
    if before is None or after is None:
        return Sharing.VIEW if stem not in _CONVERSIONS and _has_whole_rows(operand) else Sharing.UNKNOWN
    if stem == "ravel":
        return Sharing.VIEW if _runs(before) in ([], [(math.prod(before.sizes), 1)]) else Sharing.COPY
    # A copy is made only where no strides could give these elements in this order.
    if _runs(before) != _runs(after):
        return Sharing.COPY
    return Sharing.VIEW if stem in _RESHAPES else Sharing.SAME


def _has_whole_rows(meta: Json) -> bool:
    """Whether a tensor is contiguous, however many rows the data gives it."""
    axes = [axis for axis in zip(meta["sizes"], meta["strides"], strict=True) if axis[0] != {"as_int": 1}]
    sizes, strides = [size for size, _ in axes], [stride for _, stride in axes]
    layout = layout_of({"sizes": [_TWO, *sizes[1:]], "strides": strides, "storage_offset": _TWO})
    return bool(axes) and layout is not None and _runs(layout) == [(math.prod(layout.sizes), 1)]


def _runs(layout: Layout) -> list[tuple[int, int]]:
    """The sizes and strides, innermost first, once every two axes that could be one are merged."""
    runs: list[tuple[int, int]] = []
    for size, stride in reversed(list(zip(layout.sizes, layout.strides, strict=True))):
        if runs and stride == math.prod(runs[-1]):
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        elif size != 1:
            runs.append((size, stride))
    return runs


def memory_order(meta: Json) -> tuple[list[int], int] | None:
    """The axes from the outermost in memory, and the offset. None unless the elements have no gaps."""
    layout = layout_of(meta)
    if layout is None or "as_int" not in meta["storage_offset"]:
        return None
    order = sorted(range(len(layout.sizes)), key=lambda axis: -layout.strides[axis])
    runs = _runs(Layout([layout.sizes[k] for k in order], [layout.strides[k] for k in order], 0))
    return (order, layout.offset) if runs in ([], [(math.prod(layout.sizes), 1)]) else None
