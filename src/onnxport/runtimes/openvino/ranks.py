"""Fixes the rank of an output that drops an axis only if its size turns out to be 1.

    Squeeze(x: [n, 1, 5])      becomes      Reshape(x, [n, 5]), which fails if n is 1

In OpenVINO no rank can change from one run to the next. A run that would change it fails instead, so
every result has the source's shape. With --no-strict that run keeps the axis.
"""

from collections.abc import Collection
from dataclasses import replace

from onnxport.base.diagnostics import accepts_differences, notify, warn
from onnxport.tensor import Size, Tensor, builder, op, vector, where
from onnxport.tensor.nodes import Graph, Model
from onnxport.tensor.simplify import producer

_NO_SIZE = -2  # in a Reshape, 0 and -1 have meanings


def with_fixed_ranks(model: Model) -> Model:
    with builder.new_graph():
        outputs = list(map(_of_fixed_rank, model.output_names, model.graph.outputs))
    is_same = all(new is old for new, old in zip(outputs, model.graph.outputs, strict=True))
    return model if is_same else replace(model, graph=Graph(model.graph.inputs, outputs))


def _of_fixed_rank(name: str, y: Tensor) -> Tensor:
    if y.dims is None and (cast := producer(y, "Cast")):
        return _of_fixed_rank(name, cast[0]).astype(y.dtype)
    node = producer(y, "Reshape", "Squeeze")
    if y.dims is not None or node is None or node[0].dims is None:
        return y
    x = node[0]
    axes = _axes_chosen_by(node[1], x) if node.op == "Reshape" else _all_axes(x, node.input(1))
    if axes is None:
        return y
    limit = f"openvino needs a fixed rank, so without --shape output {name!r}"
    if accepts_differences():
        warn(f"{limit} keeps each dynamic axis whose size is 1")
        return x.squeeze([axis for axis in axes if x.ranked_dims[axis] == 1])
    notify(f"{limit} fails in a run where it would drop a dynamic axis of size 1; --no-strict keeps the axis")
    return op.Reshape(x, vector(_sizes_unless_dropped(x, axes)), allowzero=1)


def _all_axes(x: Tensor, named: Tensor | None) -> Collection[int] | None:
    return range(x.rank) if named is None else None


def _axes_chosen_by(shape: Tensor, x: Tensor) -> Collection[int] | None:
    """Those that may go, if the shape is `Compress(sizes, (sizes != 1) | staying)` of its own sizes."""
    chosen = producer(shape, "Compress")
    if chosen is None or chosen[0].contents != x.dims:
        return None
    either = producer(chosen[1], "Or")
    staying = None if either is None else either[1].known
    return range(x.rank) if staying is None else [axis for axis, stays in enumerate(staying) if not stays]


def _sizes_unless_dropped(x: Tensor, axes: Collection[int]) -> list[Size]:
    sizes: list[Size] = []
    for axis, size in enumerate(x.shape):
        if axis in axes and isinstance(size, Tensor):
            sizes.append(where(size == 1, _NO_SIZE, size))
        elif axis not in axes or size != 1:
            sizes.append(size)
    return sizes
