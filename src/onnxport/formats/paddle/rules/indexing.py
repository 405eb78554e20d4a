"""Reading and writing slices, rows and single elements."""

from collections.abc import Sequence

from onnxport.formats.paddle.release import Release
from onnxport.formats.paddle.rules.arrays import slice_array
from onnxport.formats.paddle.rules.axes import along
from onnxport.formats.paddle.rules.creation import TYPED_VALUES, literal, meshgrid
from onnxport.formats.paddle.spellings import legacy_rule, rule, same_as
from onnxport.graph.dtypes import BOOL, INT64, highest, is_float, lowest
from onnxport.graph.types import SequenceType
from onnxport.ops.slicing import reverse
from onnxport.tensor import Size, Sizes, Tensor, arange, broadcast_to, full_like, op, stack, where

_BOUNDS = "starts=StartsTensor|StartsTensorList*, ends=EndsTensor|EndsTensorList*"
_BEFORE_ALL = -(2**62)
# How a table is trained, and spread over parameter servers.
_SERVERS = """
    sparse is_sparse is_distributed remote_prefetch trainer_id slot epmap height_sections table_names
    table_class entry entry_config grad_inplace
""".split()


def _indexed(x: Tensor, items: dict[int, slice | Size]) -> Tensor:
    items = {x.axis(axis) if axis < 0 else axis: item for axis, item in items.items()}
    return x[tuple(items.get(axis, slice(None)) for axis in range(max(items, default=-1) + 1))]


def _stepped(start: Size, end: Size, step: Size, release: Release) -> slice:
    """Before Paddle 3, going backwards to -1 meant going past the first element."""
    may_be_open = not (isinstance(step, int) and step > 0) and not (isinstance(end, int) and end != -1)
    if may_be_open and release.is_before((3, 0), "a backward slice to -1 changed"):
        end = where((op.Add(end, 0) == -1) & (step < 0), _BEFORE_ALL, end)
    return slice(start, end, step)


@rule(f"slice(Input, {_BOUNDS})", ignore=["infer_flags"])
def slice_(
    x: Tensor, starts: Sizes = (), ends: Sizes = (), *, axes: Sequence[int], decrease_axis: Sequence[int] = ()
) -> Tensor:
    if isinstance(x.type, SequenceType):
        return op.SequenceAt(x, starts[0]) if decrease_axis else slice_array(x, starts[0], ends[0])
    bounds = zip(axes, starts, ends, strict=True)
    return _indexed(x, {a: start if a in decrease_axis else slice(start, end) for a, start, end in bounds})


@rule(f"strided_slice(Input, {_BOUNDS}, strides=StridesTensor|StridesTensorList*)", ignore=["infer_flags"])
def strided_slice(
    x: Tensor,
    starts: Sizes = (),
    ends: Sizes = (),
    strides: Sizes = (),
    *,
    axes: Sequence[int],
    decrease_axis: Sequence[int] = (),
    release: Release,
) -> Tensor:
    items: dict[int, slice | Size] = {
        axis: start if axis in decrease_axis else _stepped(start, end, step, release)
        for axis, start, end, step in zip(axes, starts, ends, strides, strict=True)
    }
    skipping = [axis for axis, step in zip(axes, strides, strict=True) if isinstance(step, int) and step < -1]
    if not (skipping and release.is_before((2, 2), "a backward stride began to count from the start")):
        return _indexed(x, items)
    # Until then Paddle stepped forwards from the far end, and then reversed.
    forwards: dict[int, slice | Size] = {}
    for axis in skipping:
        if isinstance(item := items[axis], slice):
            items[axis], forwards[axis] = slice(item.start, item.stop, -1), slice(None, None, item.step)
    return reverse(_indexed(_indexed(x, items), forwards), list(forwards))


@legacy_rule("crop(X, offsets=Offsets, like=Y)")
@rule("crop", "crop_tensor(X, shape=ShapeTensor*|Shape, offsets=OffsetsTensor*|Offsets)")
def crop(x: Tensor, shape: Sizes = (), offsets: Sizes = (), *, like: Tensor | None = None) -> Tensor:
    shape = shape if like is None else like.shape
    offsets = offsets or [0] * len(shape)
    ends = [where(size < 0, -_BEFORE_ALL, start + size) for start, size in zip(offsets, shape, strict=True)]
    return x[tuple(map(slice, offsets, ends))]


@rule(
    "set_value",
    "set_value_",
    "set_value(Input, starts=StartsTensorList*, ends=EndsTensorList*, steps=StepsTensorList*,"
    f"tensor=ValueTensor, values={'|'.join(TYPED_VALUES)})",
    ignore=["dtype"],
)
def set_value(
    x: Tensor,
    starts: Sizes = (),
    ends: Sizes = (),
    steps: Sizes = (),
    *,
    tensor: Tensor | None = None,
    values: Sequence[float] = (),
    shape: Sequence[int] = (),
    axes: Sequence[int],
    decrease_axes: Sequence[int] = (),
    none_axes: Sequence[int] = (),
    release: Release,
) -> Tensor:
    value = literal(values, shape, x.dtype) if tensor is None else tensor.astype(x.dtype)
    positions: dict[int, Tensor] = {}
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        every = arange(x.shape[axis])
        chosen = (
            every[start].unsqueeze(0) if axis in decrease_axes else every[_stepped(start, end, step, release)]
        )
        positions[x.axis(axis)] = chosen
    region = [positions[axis].shape[0] if axis in positions else size for axis, size in enumerate(x.shape)]
    # The value is broadcast against the region as Python's indexing would show it.
    shown: list[Size] = []
    for axis, size in enumerate(region):
        shown += [1] * list(none_axes).count(axis) + ([] if axis in decrease_axes else [size])
    shown += [1 for axis in none_axes if axis >= x.rank]
    updates = broadcast_to(value, shown).reshape(region)
    if len(positions) == 1:
        ((axis, chosen),) = positions.items()
        indices = broadcast_to(chosen.reshape(-1, *[1] * (x.rank - 1 - axis)), region)
        return op.ScatterElements(x, indices, updates, axis=axis)
    if not positions:
        return updates
    order = [*positions, *(axis for axis in range(x.rank) if axis not in positions)]
    grid = stack(meshgrid(list(positions.values())), -1)
    written = op.ScatterND(x.transpose(order), grid, updates.transpose(order))
    return written.transpose([order.index(axis) for axis in range(x.rank)])


@rule("set_value_with_tensor", "set_value_with_tensor_")
def set_value_with_tensor(
    x: Tensor,
    value: Tensor,
    starts: Sizes,
    ends: Sizes,
    steps: Sizes,
    *,
    axes: Sequence[int],
    decrease_axes: Sequence[int] = (),
    none_axes: Sequence[int] = (),
    release: Release,
) -> Tensor:
    return set_value(
        x,
        starts,
        ends,
        steps,
        tensor=value,
        axes=axes,
        decrease_axes=decrease_axes,
        none_axes=none_axes,
        release=release,
    )


def _as_row_numbers(index: Tensor) -> Tensor:
    """Rows may be given as a column."""
    return index.squeeze(1) if index.rank == 2 else index


@rule("gather(X, Index, axis=Axis)", ignore=["overwrite"])
def gather(x: Tensor, index: Tensor, axis: Size = 0) -> Tensor:
    return along(axis, x, lambda a: [op.Gather(x, _as_row_numbers(index), axis=a)])[0]


@rule("index_select(X, Index, axis=dim)")
def index_select(x: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    return op.Gather(x, index.flatten(), axis=axis)


same_as(
    {
        "gather_nd": lambda x, index: op.GatherND(x, index.astype(INT64)),
        "index_sample": lambda x, index: op.GatherElements(x, index, axis=1),
    },
    "X, Index",
)


@rule("embedding", "lookup_table_v2(Ids, W)", ignore=_SERVERS)
def embedding(ids: Tensor, table: Tensor, *, padding_idx: int = -1) -> Tensor:
    rows = op.Gather(table, ids if ids.dtype.itemsize >= 4 else ids.astype(INT64))
    return rows if padding_idx == -1 else where((ids == padding_idx).unsqueeze(-1), 0, rows)


@rule("lookup_table(W, Ids)", ignore=_SERVERS)
def lookup_table(table: Tensor, ids: Tensor, *, padding_idx: int = -1) -> Tensor:
    return embedding(ids.squeeze(-1), table, padding_idx=padding_idx)


@rule("take_along_axis(Input, Index, axis=Axis) -> Result")
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return op.GatherElements(x, indices, axis=axis)


@rule("put_along_axis(Input, Index, Value, axis=Axis, reduce=Reduce, include_self=Include_self) -> Result")
def put_along_axis(
    x: Tensor,
    indices: Tensor,
    values: Tensor,
    *,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
) -> Tensor:
    if values.dims != indices.dims:
        values = broadcast_to(values[tuple(map(slice, indices.shape[: values.rank]))], indices.shape)

    def scatter(base: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
        return op.ScatterElements(base, indices, updates, axis=axis, reduction=reduction)

    if reduce == "assign":
        return scatter(x, values)
    reduction, neutral = {
        "add": ("add", 0),
        "mean": ("add", 0),
        "mul": ("mul", 1),
        "multiply": ("mul", 1),
        "amax": ("max", lowest(x.dtype)),
        "amin": ("min", highest(x.dtype)),
    }[reduce]
    total = scatter(x if include_self else scatter(x, full_like(values, neutral)), values, reduction)
    if reduce != "mean":
        return total
    count = op.Max(scatter(full_like(x, int(include_self)), full_like(values, 1), "add"), 1)
    return total / count if is_float(x.dtype) else total // count


@rule("scatter(X, Ids, Updates)")
def scatter(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool = True) -> Tensor:
    rows = index.astype(INT64).reshape(-1, 1)
    updates = updates.unsqueeze(0) if updates.rank < x.rank else updates[: rows.shape[0]]
    if overwrite:
        return op.ScatterND(x, rows, updates)
    return op.ScatterND(op.ScatterND(x, rows, full_like(updates, 0)), rows, updates, reduction="add")


@rule("scatter_nd_add(X, Index, Updates)")
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return op.ScatterND(x, index.astype(INT64), updates, reduction="add")


@rule("index_add(X, Index, AddValue)")
def index_add(x: Tensor, index: Tensor, values: Tensor, *, axis: int = 0) -> Tensor:
    indices = broadcast_to(index.reshape(-1, *[1] * (x.rank - 1 - x.axis(axis))), values.shape)
    return op.ScatterElements(x, indices, values, axis=axis, reduction="add")


def _points(indices: list[Tensor]) -> Tensor:
    """Index arrays and masks, broadcast together as the rows of coordinates that GatherND takes."""
    columns = [
        column.astype(INT64)
        for index in indices
        for column in (op.NonZero(index) if index.dtype == BOOL else [index])
    ]
    shape = op.Shape(op.Max(*columns))
    return stack([op.Expand(column, shape) for column in columns], -1)


@rule("index_put(x, indices*, value) -> out")
def index_put(x: Tensor, indices: list[Tensor], value: Tensor, *, accumulate: bool = False) -> Tensor:
    points = _points(indices)
    updates = broadcast_to(value.astype(x.dtype), [*points.shape[:-1], *x.shape[int(points.shape[-1]) :]])
    return op.ScatterND(x, points, updates, reduction="add" if accumulate else "none")


@rule("masked_select(X, Mask) -> Y")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    return op.Compress(op.Expand(x, op.Shape(mask)), op.Expand(mask, op.Shape(x)).flatten())


@rule("multiplex(X*, Ids)")
def multiplex(choices: list[Tensor], index: Tensor) -> Tensor:
    """Each row comes from the tensor that its index names."""
    return op.GatherND(stack(choices, 1), index.reshape(-1, 1).astype(INT64), batch_dims=1)


@rule("shard_index(X)")
def shard_index(x: Tensor, *, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1) -> Tensor:
    size = -(-index_num // nshards)
    return where(x // size == shard_id, x % size, ignore_value)
