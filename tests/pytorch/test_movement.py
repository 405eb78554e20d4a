"""Views, joins, pads and indexing."""

from tests.kit.data import bools, floats
from tests.kit.pytorch import F, aten, check, each, nn, torch

X = floats(4, 6, 6)


def test_views():
    check(
        lambda x: [
            [
                x.view(-1, 9),
                x.reshape(2, -1),
                x.flatten(),
                x.flatten(1, 1),
                x.unflatten(1, (2, 3)),
                x.ravel(),
            ],
            [
                x[0].t(),
                x.mT,
                x.mH,
                x[0].H,
                x.adjoint(),
                x.permute(2, 0, 1),
                x.transpose(0, -1),
                x.swapaxes(0, 1),
            ],
            [
                x.view_as(x.mT),
                x[0].expand_as(x),
                x[:, :1].expand(2, -1, 3, 6),
                x.movedim(0, 2),
                x.unsqueeze(-1),
            ],
            [
                x[:1].squeeze(),
                x[:1].squeeze((0, 1)),
                x[:, -1],
                x[:, 1:-1:2],
                x.narrow(1, -3, 2),
                aten.alias(x),
            ],
            each(torch, "atleast_1d atleast_2d atleast_3d", x[0, 0, 0], x[0, 0]),
            [x.split(4, 1), x.split([1, 5], 2), x.chunk(4, 1), x.unbind(1), x.tensor_split(4, 1)],
            [x.tensor_split([1, 3]), x.tensor_split(torch.tensor([1, 3]))],
            [each(x, "vsplit hsplit dsplit", parts) for parts in (2, [1])],
            [x.diagonal(1, 1, 2), torch.linalg.diagonal(x, offset=-1, dim1=0, dim2=1), x.unfold(1, 3, 2)],
            [x.as_strided((2, 3), (5, 2), 1), x.mT.as_strided((3,), (4,)), aten.resize(x, (24, 6))],
            torch.broadcast_tensors(x, x[0]),
        ],
        X,
    )


def test_joins_and_rearrangements():
    check(
        lambda x: [
            each(torch, "cat stack", [x, x.double()], 1),
            each(torch, "vstack hstack dstack column_stack", [x[0, 0], x[1, 1]]),
            [
                torch.cat([x, torch.zeros(0)], 2),
                torch.block_diag(x[0], x[1, 1]),
                x.repeat(2, 1, 1, 2),
                x.tile(2),
            ],
            [torch.meshgrid(x[0, 0], x[:, 0, 0], indexing="xy"), torch.cartesian_prod(x[0, 0], x[1, 1])],
            [
                x.repeat_interleave(2, 1),
                x.flip(0, 2),
                x.fliplr(),
                x.flipud(),
                x.roll(2),
                x.roll((1, -2), (0, 2)),
            ],
            [
                x.rot90(3, (1, 2)),
                x.tril(1),
                x.triu(-1),
                x[0].diag_embed(1, 0, 2),
                x[0].diag(1),
                x[0, 0].diag(),
            ],
            [x[0, 0].diagflat(-1), F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2)],
            [F.pad(x, (2, -1), mode) for mode in ("constant", "reflect", "replicate", "circular")],
            [F.pad(x, (1, 0, 0, 2), value=1.5), aten.constant_pad_nd(x, (1, 1), 2)],
            [
                each(aten, f"reflection_pad{n}d replication_pad{n}d", x[None] if n > 1 else x, (1, 2) * n)
                for n in (1, 2, 3)
            ],
        ],
        X,
    )


def test_views_of_free_sizes():
    check(
        lambda x: [
            [x.flatten(1), x.unflatten(2, (2, -1)), x[1:, :-1], x[-1], x.narrow(0, -2, 2), x.chunk(2, 2)],
            [x.roll(1, 0), x.flip(1), x.repeat(2, 1, 1), x.unfold(1, 2, 1), x.tril(), F.pad(x, (0, 0, 1, 1))],
            [x.var((0, 1)), x.sort(1), x.cumsum(0), x.slice_scatter(x[:1] * 2, 0, -1), x.diagonal(0, 1, 2)],
        ],
        floats(4, 5, 6),
        free=[[0, 1]],
        more=[[floats(3, 7, 6)]],
        skip=True,
    )


def test_reading_by_position():
    def reads(x, mask):
        rows, grid = torch.tensor([3, 0, 3]), torch.tensor([[[1, 0], [5, 2]]])
        starts, shares = torch.tensor([0, 2, 2]), torch.tensor([0.5, 1, 2])
        return [
            [
                x[rows],
                x[:, rows, -rows],
                x[rows, :, rows],
                x[mask],
                x.index_select(1, rows),
                x.gather(2, grid),
            ],
            [x.take(grid), x.take_along_dim(grid[:, :1], 2), x.take_along_dim(rows), F.embedding(grid, x[0])],
            [
                x.nonzero(),
                torch.where(x),
                x.masked_select(mask[..., None]),
                x.nonzero_static(size=3, fill_value=7),
            ],
            [
                F.embedding_bag(rows, x[0], starts, mode=mode, padding_idx=0)
                for mode in ("sum", "mean", "max")
            ],
            F.embedding_bag(rows, x[0], torch.tensor([0, 1, 3]), mode="sum", include_last_offset=True),
            aten._embedding_bag(x[0], rows, starts, False, 0, False, shares)[0],
            aten._embedding_bag_forward_only(x[0], rows, starts, False, 0, False, None, False, 3)[0],
            aten.embedding_bag(x[0], rows, starts, False, 0, False, shares, False, -3)[0],
        ]

    check(reads, X, bools(4, 6))


def test_writing_by_position():
    def writes(x, y, mask):
        rows, repeated, grid = torch.tensor([3, 0]), torch.tensor([1, 1]), torch.tensor([[[1, 0], [1, 2]]])
        kinds = ("prod", "mean", "amax", "amin")
        return [
            [x.index_put((rows,), y[0]), x.index_put((repeated, repeated), y[0, :2], True)],
            [
                aten.index_put(x, (None, rows, rows), y[:, 0, :2]),
                aten.index_put(x, (rows, None, rows), y[0, :2]),
            ],
            [
                x.index_put((mask,), y[0, 0, 0]),
                x.index_put((mask,), y[0, 0]),
                x.masked_scatter(mask[..., None], y),
            ],
            [x.put(rows, y[0, 0, :2]), x.put(repeated, y[0, 0, :2], True), x.index_copy(1, rows, y[:, :2])],
            [x.index_add(1, repeated, y[:, :2], alpha=2), x.index_fill(2, rows, 3)],
            x.index_reduce(1, repeated, y[:, :2], "mean", include_self=False),
            [x.scatter(2, grid, y), x.scatter(2, grid, 2), x.scatter_add(1, grid, y)],
            [x.scatter_reduce(1, grid, y, kind, include_self=own) for kind in kinds for own in (True, False)],
            [
                x.slice_scatter(y[:, 1:3], 1, 1, 3),
                x.slice_scatter(y[::2], 0, step=2),
                x.select_scatter(y[0], 0, -1),
            ],
            [x.diagonal_scatter(y[:, 0, 1:], 1, 1, 2), aten.fill_diagonal_(x.view(-1, 6).clone(), 2, True)],
        ]

    check(writes, X, floats(4, 6, 6, seed=1), bools(4, 6))


def test_a_tensor_with_no_axes_has_an_axis_to_work_along():
    check(
        lambda x: [
            each(x, "sum mean amax max argmin cumsum softmax sort median any", 0),
            [x.gather(0, torch.tensor(0)), x.flip(0), x.squeeze(0), x.t(), x.flatten(), x.topk(1)],
        ],
        floats(),
        skip=True,
    )


def test_padded_strided_and_masked_movements():
    def moved(x):
        rows, mask = torch.tensor([9, -1, 0]), torch.tensor([False, True, True])[:, None, None]
        return [
            [nn.utils.rnn.pad_sequence([x[0], x[1, :2]], True, 2, side) for side in ("left", "right")],
            nn.utils.rnn.pad_sequence([x[0, :1], x[1]]),
            x.as_strided_scatter(x[0, :2], (2, 6), (40, 3), 5),
            aten._unsafe_masked_index(x, mask, [rows], 7),
            aten._unsafe_masked_index_put_accumulate(x, mask, [rows], x[:3]),
        ]

    check(moved, X)
