import numpy as np
import pytest

from tests.kit.data import floats, ints
from tests.kit.paddle import LEGACY, PIR, RAW, F, check, nn, paddle, raw

DYNAMIC = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def test_constants():
    def build(x, n):
        filled = [
            paddle.full([2, n], 1.5),
            paddle.full(paddle.shape(x), x[0, 0]),
            paddle.full([], -np.inf, "float64"),
            paddle.full([2], 2**40 + 1, "int64"),
        ]
        alike = [paddle.zeros_like(x), paddle.full_like(x, 3, "int32"), paddle.ones_like(x, "bool")]
        literals = [paddle.assign(np.array([[1, 2]], kind)) for kind in ("bool", "int32", "int64", "float32")]
        ranges = [
            paddle.arange(n),
            paddle.arange(0.5, n.astype("float32"), 0.75),
            paddle.linspace(-1, 2, n),
            paddle.linspace(0, 9, 5, "int32"),
        ]
        unset = [paddle.shape(paddle.empty([n, 2])), paddle.shape(paddle.empty_like(x))]
        return [
            *filled,
            *alike,
            *literals,
            *ranges,
            *unset,
            paddle.eye(n.reshape([1]), 3),
            paddle.eye(2, dtype="int64"),
            *paddle.meshgrid(x[0], x[:, 0]),
        ]

    check(build, floats(2, 3), np.array(4, "int32"), also=[[floats(1, 5), np.array(1, "int32")]])


def test_older_constants():
    def build(x):
        return raw(
            "fill_constant_batch_size_like",
            {"Input": x},
            shape=[2, -1],
            value=2.5,
            input_dim_idx=0,
            output_dim_idx=1,
        )

    check(build, floats(3, 4), dynamic=True, dialects=RAW)


def test_masks():
    def build(n):
        return [
            F.one_hot(n, 6),
            F.one_hot(n, n.max() + 1),
            F.sequence_mask(n),
            F.sequence_mask(n, 7, "float32"),
        ]

    check(build, ints(2, 3, high=5), skip=["extremes"])
    check(lambda n: [F.one_hot(n, 6), F.sequence_mask(n, 7)], ints(2, 3, high=5))


def test_random_numbers_have_paddles_distribution():
    def build(weights):
        draws = [
            paddle.normal(2.0, 3.0, [40000]),
            paddle.uniform([40000], min=-1, max=5),
            paddle.randint(3, 9, [40000]),
        ]
        pairs = paddle.multinomial(weights.expand([20000, 4]), 2)
        draws += [paddle.multinomial(weights, 40000, True), pairs[:, 1], pairs[:, 0] == pairs[:, 1]]
        samples = [x.astype("float32") for x in draws]
        return [statistic for x in samples for statistic in (x.mean(), ((x - x.mean()) ** 2).mean().sqrt())]

    check(build, np.array([1, 0, 6, 3], "float32"), atol=0.12, edges=False)


@DYNAMIC
def test_shapes(dynamic):
    def build(x):
        size = paddle.shape(x)
        reshaped = [
            x.reshape([0, -1]),
            x.reshape([size[1], -1, 2]),
            x.reshape(size[::-1]),
            x.flatten(),
            x.flatten(1, 2),
            x.flatten(0, -2),
        ]
        ones = [
            x.unsqueeze([0, -1, 1]),
            x.unsqueeze([2, 0]),
            x[:, None].squeeze(1) * 2,
            x.reshape([2, 1, 12]).squeeze([0, 1]),
            x.sum(1, keepdim=True).reshape([2, 1, 4]).squeeze(),
        ]
        grown = [
            x.expand([2, -1, -1, 4]),
            x.sum(1, keepdim=True).expand_as(x),
            x.tile([2]),
            x.tile([2, 1, size[0], 1]),
            *paddle.broadcast_tensors([x[0], x[:, :1]]),
        ]
        moved = [
            x.transpose([2, 0, 1]),
            x.flip([0, -1]),
            x.roll(5),
            x.roll([-1, 6], [1, 2]),
            x.tril(1),
            x.triu(-1),
        ]
        return [size, x.numel(), paddle.is_empty(x), *reshaped, *ones, *grown, *moved]

    check(build, floats(2, 3, 4), dynamic=dynamic)


def test_a_squeezed_result_has_the_rank_that_its_sizes_give():
    check(
        lambda x: x.squeeze([1, 2]),
        floats(2, 1, 1),
        also=[[floats(1, 3, 1)], [floats(1, 3, 2)]],
        warns="rank of output",
    )


def test_a_squeeze_with_no_axis_drops_the_dynamic_sizes_that_are_one():
    def build(x):
        y = x.squeeze()
        return [
            y.exp(),
            nn.Linear(4, 2)(y),
            y.sum(0),
            y.flip(0),
            y.unsqueeze(1),
            y[0],
            paddle.stack([y, y], 1),
        ]

    others = [[floats(1, 1, 3, 4)], [floats(2, 1, 1, 4)], [floats(1, 1, 1, 4)]]
    check(build, floats(2, 1, 3, 4), also=others, warns="rank of output")


@DYNAMIC
def test_joining_and_splitting(dynamic):
    def build(x, n):
        joined = [
            paddle.concat([x, x * 2], -2),
            paddle.concat([x, x], paddle.full([1], 2, "int32")),
            paddle.stack([x, x], -1),
        ]
        parts = [
            *x.split(2, 2),
            *x.split([1, -1], 1),
            *x.split([n, -1], 2),
            *paddle.unstack(x.reshape([2, 3, 4]), 0, 2),
            *x.reshape([2, 3, 4]).unbind(1),
        ]
        return [
            *joined,
            *parts,
            x.repeat_interleave(2, 1),
            x.repeat_interleave(paddle.concat([n, n * 0, n + 1]), 1),
        ]

    check(build, floats(2, 3, 4), np.array([1], "int32"), dynamic=dynamic)


def test_older_shapes():
    def build(x):
        pair = {"X": [x.flatten(1), x.flatten(1) * 2]}
        partial = [
            raw("partial_concat", pair, start_index=2, length=3),
            raw("partial_sum", pair, start_index=1),
        ]
        return [*partial, raw("share_data", {"X": x}), raw("memcpy", {"X": x}, dst_place_type=0)]

    check(build, floats(2, 3, 4), dialects=RAW)


def test_first_versions_of_shape_operators():
    def build(x):
        moved = [
            raw("reshape", {"X": x}, shape=[0, -1]),
            raw("transpose", {"X": x}, axis=[1, 0, 2]),
            raw("reverse", {"X": x}, axis=[1]),
            raw("fill_zeros_like", {"X": x}),
        ]
        return [
            *moved,
            raw("flatten2", {"X": x}, "Out XShape", axis=2)[0],
            raw("expand", {"X": x}, expand_times=[2, 1, 3]),
        ]

    check(build, floats(2, 3, 4), dynamic=True, dialects=LEGACY, skip=["empty"])


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_padding(mode):
    def build(x, widths):
        spatial = [
            F.pad(x, [1, 2, 0, 1], mode, 1.5),
            F.pad(x, [2, 0, 1, 1], mode, 1.5, "NHWC"),
            F.pad(x[None], widths, mode, 0.0, "NCDHW"),
        ]
        return [*spatial, F.pad(x, [1, 0, 0, 1, 2, 0, 0, 3], value=-1.0)]

    check(build, floats(2, 3, 4, 5), np.array([1, 2, 0, 1, 1, 0], "int32"))


@DYNAMIC
def test_slices(dynamic):
    def build(x, i):
        plain = [x[1], x[:, -1], x[..., 1:-1], x[-9:9, 1], x[i], x[:, i:], x[1, 2, 3]]
        stepped = [
            x[::-1],
            x[:, ::2],
            x[..., 3:0:-2],
            x[0, ::-2],
            x[..., i::-1],
            paddle.strided_slice(x, [2], [3], [-1], [-1]),
        ]
        return [*plain, *stepped, paddle.crop(x, [1, -1, 2], [1, 1, i.astype("int32").reshape([1])])]

    check(build, floats(2, 3, 5), np.array(1), dynamic=dynamic, skip=["empty"])
    check(lambda x: x[:, ::2], floats(2, 5))


@DYNAMIC
def test_slice_assignment(dynamic):
    def build(x, v, i):
        every = slice(None)
        cases = [
            ((every, slice(1, 5, 2)), 7.5),
            ((every, -1), v),
            ((..., slice(None, None, -2)), -1.0),
            ((1, slice(1, None), slice(0, 4)), v[0]),
            ((i, None, 2), v[:1]),
            ((slice(0, 1), 0), np.arange(4, dtype="float32")),
        ]
        return [paddle.static.setitem(x * (n + 2.0), index, value) for n, (index, value) in enumerate(cases)]

    check(build, floats(2, 6, 4), floats(2, 4), np.array(1), dynamic=dynamic)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gathering(dtype):
    def build(x, rows, grid):
        picked = [
            x.gather(rows),
            x.gather(rows[:, None], 1),
            x.gather(rows[0], 1),
            x.gather_nd(grid),
            x.index_select(rows, -1),
        ]
        along = [
            x.index_sample(grid),
            paddle.take_along_axis(x, grid, 1),
            x.masked_select(x > 0),
            x[rows],
            x[rows, rows],
            x[x > 0],
            x[:, rows],
        ]
        return [*picked, *along, nn.Embedding(4, 3, padding_idx=2)(grid), nn.Embedding(4, 3)(rows)]

    check(
        build,
        floats(3, 4),
        np.array([2, 0, 2], dtype),
        ints(3, 2, high=3, dtype=dtype),
        dialects=(PIR, LEGACY),
    )


def test_first_lookup_table():
    check(
        lambda w, ids: raw("lookup_table", {"W": w, "Ids": ids}, padding_idx=1),
        floats(4, 3),
        ints(5, 1, high=4),
        dialects=RAW,
        skip=["empty"],
    )


def test_scattering():
    def build(x, rows, updates):
        written = [
            paddle.scatter(x, rows[:2], updates[:2]),
            paddle.scatter(x, rows, updates, False),
            paddle.scatter_nd_add(x, rows[:, None], updates),
        ]
        put = [
            x.index_put([rows[:2]], updates[:2]),
            x.index_put([rows, rows], updates[:, 0], True),
            x.index_put([x > 0], updates[0, :1]),
        ]
        assigned = [
            paddle.static.setitem(x * 2, rows[:2], updates[0]),
            paddle.static.setitem(x * 3, x > 0, 1.0),
        ]
        return [*written, *put, *assigned, x.index_add(rows, 1, updates.T @ updates[:, :3])]

    check(build, floats(4, 4), np.array([2, 0, 2]), floats(3, 4))


@pytest.mark.parametrize("include_self", [True, False])
def test_put_along_axis(include_self):
    def build(x, indices, values):
        reductions = ["add", "mul", "amax", "amin", "mean"]
        combined = [paddle.put_along_axis(x, indices, values, 1, kind, include_self) for kind in reductions]
        return [*combined, paddle.put_along_axis(x, indices[:, :1], values[:, :1], 1)]

    check(build, floats(3, 4), ints(3, 3, high=4), floats(3, 3))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "float16", "float64"])
def test_moving_every_type(dtype):
    def build(x):
        return [x.reshape([4, -1]), x[1:], x.astype("float32"), paddle.full_like(x, 1)]

    check(build, ints(3, 4, high=2 if dtype == "bool" else 9).astype(dtype), dialects=PIR)


def test_axes_that_a_run_computes():
    def build(x, axis):
        return [paddle.concat([x, x], axis), x.argmax(axis), x.gather(paddle.arange(2), axis)]

    x = floats(2, 4, 3)
    check(build, x, np.array([1]), also=[[x, np.array([0])], [x, np.array([2])]], skip=["empty"])
    check(
        lambda x, axis: [*x.split(2, axis), x.unsqueeze(axis)],
        x,
        np.array([1]),
        also=[[x, np.array([0])]],
        skip=["empty"],
    )
    check(
        lambda x, axis: x.squeeze(axis),
        floats(1, 4, 1),
        np.array([2]),
        also=[[floats(1, 4, 1), np.array([0])]],
        skip=["empty"],
    )


def test_selections_from_an_empty_batch():
    check(paddle.masked_select, floats(2, 3), floats(2, 3) > 0)
    check(lambda x: paddle.crop(x, [-1, 2], [0, 1]), floats(2, 3))
