"""Shape rules for the operators where ONNX's own inference is slow, forgets symbols, or may be missing."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.contents import elements
from onnxport.graph.dims import Dim, Dims, Symbol, as_dim, broadcast, fresh, fresh_dims, product, quotient
from onnxport.graph.evaluators import range_length
from onnxport.graph.families import BROADCASTING, REDUCTIONS, SHAPE_PRESERVING
from onnxport.graph.nodes import Node, Value
from onnxport.graph.window import Window

# It gives the dims that all of a node's results share, or a list of each one's.
ShapeRule: TypeAlias = Callable[[Node], Dims | list[Dims | None] | None]
SHAPE_RULES: dict[str, ShapeRule] = {}

_ENDLESS = 2**31 - 1


def _shape_of(*ops: str) -> Callable[[ShapeRule], ShapeRule]:
    def register(rule: ShapeRule) -> ShapeRule:
        SHAPE_RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidModelError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def known_axes(axes: Value | None, rank: int) -> Sequence[int] | None:
    """An `axes` input as non-negative numbers; every axis if it is absent, None if it is computed."""
    if axes is None:
        return range(rank)
    return None if axes.known is None else [normal_axis(a, rank) for a in axes.known.ravel().tolist()]


def reduced_axes(node: Node) -> Sequence[int] | None:
    axes = known_axes(node.input(1), node[0].rank)
    if node.input(1) is None or axes == []:
        return [] if node.attrs["noop_with_empty_axes"] else range(node[0].rank)
    return axes


def _as_dims(shape: Value) -> Dims | None:
    sizes = elements(shape)
    return None if sizes is None else tuple(map(as_dim, sizes))


@_shape_of(*SHAPE_PRESERVING, "Softmax", "LogSoftmax", "Trilu", "ScatterND", "ScatterElements")
@_shape_of("CumSum", "CumProd", "LogCumSumExp", "QuantizeLinear", "DequantizeLinear", "TensorScatter")
@_shape_of("GroupNormalization", "MeanVarianceNormalization", "RMSNormalization", "RotaryEmbedding")
def _same(node: Node) -> Dims | None:
    return node[0].dims


@_shape_of(*BROADCASTING)
def _broadcast(node: Node) -> Dims | None:
    shapes = {value.dims: None for value in node.dependencies}
    return next(iter(shapes)) if len(shapes) == 1 else broadcast(*shapes)


@_shape_of(*REDUCTIONS)
def _reduce(node: Node) -> Dims | None:
    dims, keep = node[0].dims, node.attrs["keepdims"]
    if dims is None:
        whole = node.input(1) is None and not node.attrs["noop_with_empty_axes"]
        return () if whole and not keep else None
    if (axes := reduced_axes(node)) is None:
        listed = elements(node[1])
        return fresh_dims(len(dims)) if keep else fresh_dims(len(dims) - len(listed)) if listed else None
    return tuple(1 if i in axes else dim for i, dim in enumerate(dims) if keep or i not in axes)


@_shape_of("Transpose")
def _transpose(node: Node) -> Dims | None:
    dims, perm = node[0].dims, node.attrs.get("perm")
    if perm is None:
        return None if dims is None else dims[::-1]
    if sorted(perm) != list(range(len(perm if dims is None else dims))):
        raise InvalidModelError(f"{list(perm)} is not a permutation of the axes of {node[0].type}")
    return fresh_dims(len(perm)) if dims is None else tuple(dims[axis] for axis in perm)


@_shape_of("Shape")
def _shape(node: Node) -> Dims:
    dims = node[0].dims
    return (fresh() if dims is None else len(dims[node.attrs["start"] : node.attrs.get("end")]),)


@_shape_of("ConstantOfShape")
def _constant_of_shape(node: Node) -> Dims | None:
    return _as_dims(node[0])


@_shape_of("Expand")
def _expand(node: Node) -> Dims | None:
    return broadcast(node[0].dims, _as_dims(node[1]))


@_shape_of("Tile")
def _tile(node: Node) -> Dims | None:
    dims, repeats = node[0].dims, _as_dims(node[1])
    if dims is None or repeats is None:
        either = dims if repeats is None else repeats
        return None if either is None else fresh_dims(len(either))
    return tuple(map(product, zip(dims, repeats, strict=True)))


@_shape_of("Reshape")
def _reshape(node: Node) -> Dims | None:
    source, sizes = node[0].dims, elements(node[1])
    if sizes is None:
        return None
    if sizes.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in sizes):
        raise InvalidModelError(f"{list(sizes)} is not a shape")
    target = list(sizes)
    if not node.attrs["allowzero"]:
        for axis, size in enumerate(sizes):
            if size == 0:
                target[axis] = None if source is None else source[normal_axis(axis, len(source))]
    settled = [size for size in target if size is not None and size != -1]
    missing = None
    if source is not None and len(target) - len(settled) <= 1:
        total, rest = product(source), product(settled)
        missing = quotient(total, rest)
        fits = total == rest if len(settled) == len(target) else missing is not None or rest == 0
        if isinstance(total, int) and isinstance(rest, int) and not fits:
            raise InvalidModelError(f"cannot reshape {list(source)} to {list(sizes)}")
    return tuple(as_dim(missing if size in (None, -1) else size) for size in target)


@_shape_of("Flatten")
def _flatten(node: Node) -> Dims:
    dims, axis = node[0].dims, node.attrs["axis"]
    return fresh_dims(2) if dims is None else (product(dims[:axis]), product(dims[axis:]))


@_shape_of("Squeeze")
def _squeeze(node: Node) -> Dims | None:
    dims = node[0].dims
    if dims is None:
        return None
    if node.input(1) is None:
        return None if Symbol in map(type, dims) else tuple(dim for dim in dims if dim != 1)
    if (axes := known_axes(node[1], len(dims))) is None:
        listed = elements(node[1])
        return None if listed is None else fresh_dims(len(dims) - len(listed))
    if any(isinstance(dims[axis], int) and dims[axis] != 1 for axis in axes):
        raise InvalidModelError(f"cannot squeeze axes {list(axes)} of {list(dims)}")
    return tuple(dim for axis, dim in enumerate(dims) if axis not in axes)


@_shape_of("Unsqueeze")
def _unsqueeze(node: Node) -> Dims | None:
    dims, listed = node[0].dims, elements(node[1])
    if dims is None or listed is None:
        return None
    rank, rest = len(dims) + len(listed), iter(dims)
    if (axes := known_axes(node[1], rank)) is None:
        return fresh_dims(rank)
    if len(set(axes)) != len(axes):
        raise InvalidModelError(f"axes {list(axes)} repeat")
    return tuple(1 if axis in axes else next(rest) for axis in range(rank))


@_shape_of("Concat")
def _concat(node: Node) -> Dims | None:
    shapes = [value.dims for value in node.dependencies if value.dims is not None]
    if not shapes:
        return None
    axis, result = normal_axis(node.attrs["axis"], len(shapes[0])), list[Dim]()
    mismatch = InvalidModelError(f"cannot concatenate {[list(s) for s in shapes]} along axis {axis}")
    if len(set(map(len, shapes))) > 1:
        raise mismatch
    for index, column in enumerate(zip(*shapes, strict=True)):
        fixed = [dim for dim in column if isinstance(dim, int)]
        if index == axis:
            result.append(sum(fixed) if len(fixed) == len(node.inputs) else fresh())
        elif len(set(fixed)) > 1:
            raise mismatch
        else:
            result.append(fixed[0] if fixed else column[0])
    return tuple(result)


@_shape_of("Slice")
def _slice(node: Node) -> Dims | None:
    dims, starts, ends = node[0].dims, elements(node[1]), elements(node[2])
    if dims is None:
        return None
    axes = known_axes(node.input(3), len(dims))
    if axes is None or starts is None or ends is None:
        return fresh_dims(len(dims))
    steps = (1,) * len(starts) if node.input(4) is None else elements(node[4]) or (None,) * len(starts)
    axes = axes[: len(starts)] if node.input(3) is None else axes
    result = list(dims)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        result[axis] = _slice_length(dims[axis], start, end, step)
    return tuple(result)


def _slice_length(dim: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> Dim:
    if step == 0:
        raise InvalidModelError("a slice has step 0")
    if isinstance(dim, int) and isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        return len(range(dim)[max(start, -dim) : end : step])
    forwards = (start, step) == (0, 1) and (end == dim or (isinstance(end, int) and end >= _ENDLESS))
    backwards = (start, step) == (-1, -1) and isinstance(end, int) and end <= -_ENDLESS
    return dim if forwards or backwards else fresh()


@_shape_of("Pad")
def _pad(node: Node) -> Dims | None:
    dims, pads = node[0].dims, elements(node[1])
    if dims is None:
        return None
    axes = known_axes(node.input(3), len(dims))
    if axes is None or pads is None:
        return fresh_dims(len(dims))
    result = list(dims)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        dim = dims[axis]
        if isinstance(dim, int) and isinstance(before, int) and isinstance(after, int):
            if dim + before + after < 0:
                raise InvalidModelError(f"pads of {before} and {after} crop more than an axis of {dim} has")
            result[axis] = dim + before + after
        elif (before, after) != (0, 0):
            result[axis] = fresh()
    return tuple(result)


@_shape_of("Range")
def _range(node: Node) -> Dims:
    start, limit, delta = (value.known for value in node.dependencies)
    if start is not None and limit is not None and delta is not None and delta.item():
        return (range_length(start, limit, delta),)
    counted = start == 0 and delta == 1
    return (as_dim((elements(node[1]) or [None])[0] if counted else None),)


@_shape_of("Resize")
def _resize(node: Node) -> Dims | None:
    dims, scales, sizes = node[0].dims, node.input(2), node.input(3)
    if dims is None:
        return None
    axes, result = node.attrs.get("axes", range(len(dims))), list(dims)
    new: Sequence[Dim] = fresh_dims(len(axes))
    if sizes is not None and node.attrs["keep_aspect_ratio_policy"] == "stretch":
        new = _as_dims(sizes) or new
    elif sizes is None and scales is not None and scales.known is not None:
        new = [_scaled(dims[axis], scale) for axis, scale in zip(axes, scales.known, strict=True)]
    for axis, size in zip(axes, new, strict=True):
        result[axis] = size
    return tuple(result)


def _scaled(dim: Dim, scale: float) -> Dim:
    if not 0 < scale < math.inf:
        raise InvalidModelError(f"cannot resize by a scale of {scale}")
    if isinstance(dim, int):
        return int(np.float32(scale) * np.float32(dim))  # in float32, as runtimes do
    return product([dim, int(scale)]) if scale == int(scale) else fresh()


@_shape_of("Gather")
def _gather(node: Node) -> Dims | None:
    data, indices = node[0].dims, node[1].dims
    if data is None or indices is None:
        return None
    axis = normal_axis(node.attrs["axis"], len(data))
    return (*data[:axis], *indices, *data[axis + 1 :])


@_shape_of("MatMul")
def _matmul(node: Node) -> Dims | None:
    a, b = node[0].dims, node[1].dims
    if a is None or b is None:
        return None
    _require_equal(a[-1], b[-2] if len(b) > 1 else b[0])
    batch = broadcast(a[:-2], b[:-2])
    return None if batch is None else (*batch, *a[-2:-1], *b[1:][-1:])


@_shape_of("Gemm")
def _gemm(node: Node) -> Dims | None:
    a, b = node[0].dims, node[1].dims
    if a is None or b is None:
        return None
    *rows, width = (*a[:-2], *reversed(a[-2:])) if node.attrs["transA"] else a
    height, columns = reversed(b) if node.attrs["transB"] else b
    _require_equal(width, height)
    return (*rows, columns)


def _require_equal(a: Dim, b: Dim) -> None:
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ValueError(f"{a} is not {b}")


@_shape_of("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: Node) -> Dims | None:
    dims = node[0].dims
    return None if dims is None else (dims[0], dims[1], *[1] * (len(dims) - 2))


@_shape_of("BatchNormalization")
def _batch_norm(node: Node) -> list[Dims | None]:
    dims, statistics = node[0].dims, node.dependencies[1:]
    for vector in statistics:
        if vector.dims is not None and dims is not None:
            (length,) = vector.dims
            _require_equal(length, dims[1] if len(dims) > 1 else 1)
    return [dims, statistics[2].dims, statistics[3].dims]


@_shape_of("Attention")
def _attention(node: Node) -> list[Dims | None]:
    """The result, the keys and values with those of the past before them, and the scores."""
    if any(node[index].dims is None for index in range(3)):
        return [None if node[0].dims is None else fresh_dims(node[0].rank), *(fresh_dims(4) for _ in "kvs")]
    batch, heads, queries, _ = _in_heads(node[0], node.attrs.get("q_num_heads"))
    _, groups, keys, key_size = _in_heads(node[1], node.attrs.get("kv_num_heads"))
    *_, value_size = _in_heads(node[2], node.attrs.get("kv_num_heads"))
    if node.input(4) is not None:
        past = fresh() if node[4].dims is None else node[4].ranked_dims[2]
        keys = past + keys if isinstance(past, int) and isinstance(keys, int) else fresh()
    merged = (batch, queries, product([heads, value_size]))
    return [
        merged if node[0].rank == 3 else (batch, heads, queries, value_size),
        (batch, groups, keys, key_size),
        (batch, groups, keys, value_size),
        (batch, heads, queries, keys),
    ]


def _in_heads(operand: Value, heads: int | None) -> Dims:
    """Its dims as [batch, heads, length, head size]."""
    if operand.rank == 4:
        return operand.ranked_dims
    batch, length, width = operand.ranked_dims
    if not heads or (isinstance(width, int) and width % heads):
        raise InvalidModelError(f"{operand.type} cannot be split into {heads} heads")
    return batch, heads, length, as_dim(quotient(width, heads))


@_shape_of("Conv")
def _conv(node: Node) -> Dims | None:
    dims, kernel = node[0].dims, node[1].dims
    if dims is None or kernel is None:
        either = dims or kernel
        return None if either is None else fresh_dims(len(either))
    channels = product([kernel[1], node.attrs["group"]]) if len(kernel) == len(dims) > 2 else None
    if channels is None or (isinstance(dims[1], int) and isinstance(channels, int) and dims[1] != channels):
        raise InvalidModelError(f"a kernel of {list(kernel)} does not fit an input of {list(dims)}")
    return (dims[0], kernel[0], *_window_counts(Window.of(node), dims[2:], is_pool=False))


@_shape_of("MaxPool", "AveragePool", "LpPool")
def _pool(node: Node) -> Dims:
    window = Window.of(node)
    dims = fresh_dims(window.rank + 2) if node[0].dims is None else node[0].dims
    return (*dims[:2], *_window_counts(window, dims[2:], is_pool=True))


def _window_counts(window: Window, sizes: Dims, *, is_pool: bool) -> list[Dim]:
    if len(sizes) != window.rank:
        raise InvalidModelError(f"a window of {window.rank} axes does not fit an image of {list(sizes)}")
    return [_window_count(window, axis, size, is_pool) for axis, size in enumerate(sizes)]


def _window_count(window: Window, axis: int, size: Dim, is_pool: bool) -> Dim:
    stride, extent, before = window.strides[axis], window.extents[axis], window.before[axis]
    if window.same:
        return size if stride == 1 else -(-size // stride) if isinstance(size, int) else fresh()
    if isinstance(extent, Symbol):
        return fresh()
    growth = before + window.after[axis] - extent
    if isinstance(size, Symbol):
        return size if (growth, stride) == (-1, 1) else fresh()
    slack = size + growth
    if window.ceil_mode:
        # A window may not start in the padding at the end.
        return max(min(-(-slack // stride) + 1, -(-(size + before) // stride)), 0)
    # A pool's quotient is rounded towards zero, which leaves one partial window on too small an image.
    return 1 if is_pool and -stride < slack < 0 else max(slack // stride + 1, 0)
