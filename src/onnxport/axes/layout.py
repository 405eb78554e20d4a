"""Reordering, renaming, broadcasting and joining axes."""

from collections.abc import Mapping, Sequence

from onnxport import tensor
from onnxport.axes.axis import Axes, AxesLike, Axis, agreed
from onnxport.axes.core import NamedTensor, Operand, arranged, as_named, matched, of_length, with_lengths_of
from onnxport.base.errors import UsageError


def axes_with_order(x: NamedTensor, axes: AxesLike) -> NamedTensor:
    """The same axes in another order."""
    order = Axes(axes)
    if missing := x.axes - order:
        raise UsageError(f"the new order {list(order)} lacks axis {missing[0].name}")
    positions = list(map(x.axes.position, order))
    return NamedTensor(x.tensor.transpose(positions), [x.axes[position] for position in positions])


def cast_axes(x: NamedTensor, axes: AxesLike) -> NamedTensor:
    """Other axes in the places of the tensor's own."""
    axes, result = Axes(axes), x.tensor
    if len(axes) != len(x.axes):
        raise UsageError(f"{list(axes)} cannot take the places of {list(x.axes)}")
    for position, (old, new) in enumerate(zip(x.axes, axes, strict=True)):
        agreed(Axis(new.name, old.length), new)
        if old.length is None and new.length is not None:
            result = of_length(result, position, new.length, new)
    return with_lengths_of(result, axes)


def rename_axes(x: NamedTensor, renamed: Mapping[Axis, Axis]) -> NamedTensor:
    axes = list(x.axes)
    for old, new in renamed.items():
        axes[x.axes.position(old)] = new
    return cast_axes(x, axes)


def broadcast(x: Operand, axes: AxesLike | NamedTensor) -> NamedTensor:
    """`x` repeated along the axes that it lacks. Given a tensor, it takes that one's axes and lengths."""
    x = as_named(x)
    order = (axes.axes if isinstance(axes, NamedTensor) else Axes(axes)) | x.axes
    like = axes if isinstance(axes, NamedTensor) else x
    if extra := x.axes - (axes.axes if isinstance(axes, NamedTensor) else axes):
        raise UsageError(f"broadcasting cannot remove axis {extra[0].name}")
    for axis in order - like.axes:
        if axis.length is None:
            raise UsageError(f"axis {axis.name} is dynamic, so broadcast to a tensor that has it")
    shape = [like.length(axis) if axis.length is None else axis.length for axis in order]
    _, own = matched([like, x], order)
    return NamedTensor(tensor.broadcast_to(arranged(own, x.axes, order), shape), order)


def slice_along_axis(x: NamedTensor, axis: Axis, index: int | slice) -> NamedTensor:
    return x[{axis: index}]


def concat_along_axis(tensors: Sequence[NamedTensor], axis: Axis) -> NamedTensor:
    """The tensors end to end along the axis of this name, in the first one's order of axes."""
    joined, order = Axis(axis.name, None), tensors[0].axes
    others = order - joined
    for x in tensors:
        if set(x.axes) != {*order, joined}:
            raise UsageError(f"cannot join {list(order)} and {list(x.axes)} along axis {axis.name}")
        others |= x.axes - joined
    parts = [arranged(own, x.axes, order) for own, x in zip(matched(tensors, others), tensors, strict=True)]
    return with_lengths_of(tensor.concat(parts, order.position(joined)), order)


def stack(tensors: Sequence[NamedTensor], axis: Axis) -> NamedTensor:
    """The tensors along a new first axis."""
    agreed(axis, Axis(axis.name, len(tensors)))
    rows = [NamedTensor(x.tensor.unsqueeze(0), [Axis(axis.name, 1), *x.axes]) for x in tensors]
    return concat_along_axis(rows, axis)
