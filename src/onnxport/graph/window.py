"""How a convolution or a pool slides over the spatial axes, read from its attributes in one place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.graph.dims import Dim, Dims, fresh, fresh_dims, is_static
from onnxport.graph.nodes import Attributes, Node, Value, has_references

PerAxis: TypeAlias = tuple[int, ...]

POOLS = frozenset({"AveragePool", "LpPool", "MaxPool"})
# Which input holds the kernel, whose shape stands in for an absent `kernel_shape`.
_KERNEL_INPUT = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "DeformConv": 1, "QLinearConv": 3}
# Those whose padding surrounds the input. ConvTranspose's crops the result.
SLIDING = POOLS | {"Conv", "ConvInteger", "QLinearConv"}


@dataclass(frozen=True, slots=True)
class Window:
    """Each tuple has an entry for every spatial axis, with the defaults filled in."""

    kernel: Dims
    strides: PerAxis
    dilations: PerAxis
    before: PerAxis
    after: PerAxis
    # SAME_UPPER or SAME_LOWER, where the padding follows from the image's size. `before` and `after` are
    # then zeros, and mean nothing.
    same: str | None = None
    ceil_mode: bool = False

    @staticmethod
    def of(node: Node) -> Window:
        """Raises UnsupportedError if neither the attributes nor a rank tell how many axes there are."""
        kernel = node.attrs.get("kernel_shape") or _kernel_dims(node)
        findings, key = node.form.findings if node.form else {}, (Window.of, kernel)
        window: Window = findings.get(key) or findings.setdefault(key, Window._read(node, kernel))
        return window

    @staticmethod
    def _read(node: Node, kernel: Dims) -> Window:
        attrs = node.attrs
        count, mode = len(kernel), attrs.get("auto_pad", "NOTSET")
        ones = (1,) * count
        strides, dilations = attrs.get("strides") or ones, attrs.get("dilations") or ones
        pads = (mode == "NOTSET" and attrs.get("pads")) or (0,) * 2 * count
        if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
            raise InvalidModelError(f"{node.op} has no auto_pad {mode!r}")
        if (len(strides), len(dilations), len(pads)) != (count, count, 2 * count):
            raise InvalidModelError(f"the strides, dilations and pads do not fit a window of {count} axes")
        if min((*strides, *dilations), default=1) < 1:
            raise InvalidModelError("strides and dilations must be positive")
        same = mode if mode.startswith("SAME") else None
        ceil_mode = bool(attrs.get("ceil_mode"))
        return Window(kernel, strides, dilations, pads[:count], pads[count:], same, ceil_mode)

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def pads(self) -> PerAxis:
        """In the order of ONNX's attribute."""
        return self.before + self.after

    @property
    def extents(self) -> Dims:
        """How far the dilated kernel reaches."""
        return tuple(
            (width - 1) * dilation + 1 if isinstance(width, int) else fresh()
            for width, dilation in zip(self.kernel, self.dilations, strict=True)
        )

    @property
    def has_fixed_pads(self) -> bool:
        return self.same is None

    @property
    def is_unpadded(self) -> bool:
        return self.has_fixed_pads and not any(self.pads)

    @property
    def is_strided(self) -> bool:
        return any(stride > 1 for stride in self.strides)

    @property
    def is_dilated(self) -> bool:
        return any(dilation > 1 for dilation in self.dilations)

    @property
    def is_one_pixel(self) -> bool:
        """Whether each pixel of the result is made from one of the input, and never from padding."""
        return all(width == 1 for width in self.kernel) and self.is_unpadded and not self.ceil_mode

    @property
    def pads_are_narrower_than_kernel(self) -> bool:
        pairs = zip(self.pads, self.kernel * 2, strict=True)
        return all(isinstance(width, int) and pad < width for pad, width in pairs)

    @property
    def attributes(self) -> Attributes:
        """Its padding and steps, to lay over the attributes of the node that it came from."""
        attrs: dict[str, object] = {"strides": self.strides}
        if self.has_fixed_pads:
            attrs |= {"auto_pad": "NOTSET", "pads": self.pads}
        # Pools got this attribute late, so it is written only where it says something.
        return attrs | {"dilations": self.dilations} if self.is_dilated else attrs

    def padded_by(self, before: Sequence[int], after: Sequence[int]) -> Window:
        """With more padding, or less where a width is negative."""
        assert self.has_fixed_pads
        return replace(self, before=_sums(self.before, before), after=_sums(self.after, after))

    def split_same(self, total: int) -> tuple[int, int]:
        """SAME padding of one axis as (before, after). The mode says which end gets the odd one."""
        before = (total + (self.same == "SAME_LOWER")) // 2
        return before, total - before

    def settled(self, sizes: Dims) -> Window:
        """With SAME as fixed pads, if these spatial sizes leave no doubt about them."""
        if self.has_fixed_pads or not is_static(extents := self.extents) or len(sizes) != self.rank:
            return self
        totals = list(map(_same_total, sizes, extents, self.strides))
        # Where a stride skips the last pixels the total is negative, which no `pads` can say.
        widths = [self.split_same(total) for total in totals if total is not None and total >= 0]
        if len(widths) < self.rank:
            return self
        before, after = zip(*widths, strict=True)
        return replace(self, before=before, after=after, same=None)


def canonical_attributes(node: Node) -> Attributes:
    """A sliding operator's attributes, with `auto_pad` spelt as `pads` wherever it can be."""
    attrs, dims = node.attrs, node[0].dims
    if attrs["auto_pad"] == "NOTSET" or has_references(attrs):
        return attrs
    unpadded = {name: value for name, value in attrs.items() if name != "pads"}
    if attrs["auto_pad"] == "VALID":
        return unpadded | {"auto_pad": "NOTSET"}
    if dims is None or not (window := Window.of(node).settled(dims[2:])).has_fixed_pads:
        return unpadded
    return unpadded | {"auto_pad": "NOTSET", "pads": window.pads}


def _length(vector: Value) -> int:
    if vector.dims is None or not isinstance(length := vector.dims[0], int):
        raise UnsupportedError("the number of a window's axes must be known")
    return length


def _kernel_dims(node: Node) -> Dims:
    if node.op == "Col2Im":
        return fresh_dims(_length(node[2]))
    if node.op not in _KERNEL_INPUT:
        raise InvalidModelError(f"{node.op} needs a kernel_shape")
    dims = node[_KERNEL_INPUT[node.op]].dims
    return fresh_dims(node[0].rank - 2) if dims is None else dims[2:]


def _same_total(size: Dim, extent: int, stride: int) -> int | None:
    if stride == 1:
        return extent - 1
    return extent - 1 - (size - 1) % stride if isinstance(size, int) else None


def _sums(a: Sequence[int], b: Sequence[int]) -> PerAxis:
    return tuple(x + y for x, y in zip(a, b, strict=True))
