"""Convolutions, pools, normalisations, images, attention and recurrent layers."""

import math

import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import bools, floats, rng
from tests.kit.pytorch import TORCH, F, aten, check, nn, torch

IMAGE = floats(2, 4, 7, 6)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_windows(rank):
    def windows(x, w, b):
        conv, back, most, mean, bins, tops = (
            getattr(F, f"{name}{rank}d")
            for name in "conv conv_transpose max_pool avg_pool adaptive_avg_pool adaptive_max_pool".split()
        )
        ones = [1] * rank
        return [
            [conv(x, w, b, 2, 1, 1, 2), conv(x[0], w, padding="same", dilation=3, groups=2)],
            [back(x, w, b, 2, 1, 1, 2), aten.convolution(x, w, None, [2] * rank, ones, ones, True, ones, 1)],
            [most(x, 3, 2, 1, 1, True), most(x[0], 2, 1, 0, 2, return_indices=True)],
            [mean(x, 3, 2, 1, True, counted) for counted in (True, False)],
            [
                mean(x, 3, 2, 1, True, True, 5) if rank > 1 else mean(x[0], 2),
                bins(x, 3),
                bins(x, 1),
                tops(x, 3, True),
            ],
        ]

    check(windows, floats(2, 4, *[6, 5, 4][:rank]), floats(4, 2, *[2] * rank), floats(4), atol=1e-4)


def test_a_maximum_is_the_last_nan_of_its_window_or_else_the_first_of_equals():
    def pools(x):
        return [F.max_pool2d(x, 3, 2, 1, return_indices=True), F.adaptive_max_pool2d(x, 3, True)]

    largest = np.finfo("f").max
    kinds = [[1, 2], [np.nan, 1, np.inf], [-np.inf, -np.inf, -largest], [np.inf, largest, -np.inf]]
    first, *others = ([rng(0).choice(np.array(values, "f"), IMAGE.shape)] for values in kinds)
    check(pools, *first, more=others, skip=True)


@pytest.mark.parametrize("free", [[], [[0, 2, 3]]])
def test_after_a_relu_two_nodes_keep_a_nan_through_a_pool(free):
    check(lambda x: [F.max_pool2d(x.relu(), 3, 2, ceil_mode=True), F.max_pool2d(x.relu(), 2)], IMAGE)
    result = check(lambda x: F.max_pool2d(x.relu(), 3, 2, 1), IMAGE, free=free, rtol=0, atol=0)
    assert op_counts(result.model) == {"Relu": 1, "MaxPool": 1, "Conv": 1, "Add": 1}


def test_patches():
    def patches(x):
        spots = torch.tensor([5, 0, 7, 2]).expand(2, 4, 4)
        return [
            F.unfold(x, (2, 3), (2, 1), 1, (1, 2)),
            F.fold(x.view(2, 28, 6), (3, 4), 2),
            F.max_unpool2d(x[..., :2, :2], spots.reshape(2, 4, 2, 2), 2),
            F.max_unpool3d(x[:, :, None, :2, :2], spots.reshape(2, 4, 1, 2, 2), 2),
        ]

    check(patches, IMAGE)


def test_normalisations():
    def normalised(x):
        w, b, v = torch.arange(4.0) - 1.5, torch.arange(4.0), torch.arange(4.0) + 1
        row = torch.arange(6.0)
        return [
            [
                F.layer_norm(x, (7, 6)),
                F.layer_norm(x, (6,), row, row, 0.1),
                torch.native_layer_norm(x, (6,), row, None, 0.1),
            ],
            [F.rms_norm(x, (6,)), F.rms_norm(x, (6,), row, 0.1), F.group_norm(x, 2, w, b, 0.1)],
            [aten.native_group_norm(x, w, None, 2, 4, 42, 2, 0.1), F.batch_norm(x, b, v, w, b)],
            [
                F.batch_norm(x, None, None, training=True),
                torch.native_batch_norm(x, w, b, None, None, True, 0.1, 0.1),
            ],
            aten._native_batch_norm_legit_no_training(x, None, None, b, v, 0.1, 0.1)[0],
            aten._native_batch_norm_legit_functional(x, w, b, b, v, True, 0.1, 0.1),
            [F.instance_norm(x, weight=w), F.instance_norm(x, b, v, use_input_stats=False)],
        ]

    check(normalised, IMAGE)


def resized(x):
    modes = {3: ["linear"], 4: ["bilinear", "bicubic"], 5: ["trilinear"]}[x.ndim]
    ways = [{"size": 5}, {"scale_factor": 2}, {"scale_factor": 0.7}, {"scale_factor": 1.1}]
    found = [
        F.interpolate(x, mode=mode, **way) for mode in ["nearest", "nearest-exact", *modes] for way in ways
    ]
    return [found, [F.interpolate(x, scale_factor=1.5, mode=mode, align_corners=True) for mode in modes]]


def test_resizing():
    def smoothed(x):
        ways = [{"size": (3, 9)}, {"scale_factor": 0.6}]
        return [
            F.interpolate(x, mode=m, antialias=True, **way) for m in ("bilinear", "bicubic") for way in ways
        ]

    check(lambda x: [resized(x[0]), resized(x), resized(x[None]), smoothed(x)], IMAGE)
    check(resized, floats(1, 2, 10, 7), free=[[2, 3]], more=[[floats(1, 2, 30, 13)]], skip=True)


def test_a_nan_reaches_only_the_pixels_whose_filter_covers_it():
    def smoothed(x):
        sizes = [(3, 9), (7, 4), (12, 13)]
        return [
            F.interpolate(x, size, mode=m, antialias=True) for m in ("bilinear", "bicubic") for size in sizes
        ]

    x = floats(2, 4, 7, 12)
    x[0, 1, 2, 3] = x[1, 0, 6, 11] = np.nan
    check(smoothed, x, skip=True)


def test_sampling():
    modes = [(m, p) for m in ("bilinear", "nearest", "bicubic") for p in ("zeros", "border", "reflection")]
    check(
        lambda x, grid, theta: [
            [F.grid_sample(x, grid, *mode, corners) for mode in modes for corners in (True, False)],
            [F.affine_grid(theta, (2, 1, 3, 4), corners) for corners in (True, False)],
        ],
        IMAGE,
        floats(2, 3, 5, 2, low=-1.4, high=1.4),
        floats(2, 2, 3),
        skip=True,
    )


@pytest.mark.parametrize(("channels", "nodes"), [(1024, 3), (16, 4)])
def test_a_wide_head_takes_its_mean_in_one_node(channels, nodes):
    def make():
        return nn.Sequential(
            nn.Conv2d(4, channels, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 3)
        )

    assert op_counts(check(make, IMAGE, free=[[0, 2, 3]], is_factory=True, skip=True).model).total() == nodes


def test_attention():
    def attended(q, k, mask):
        attend = F.scaled_dot_product_attention
        return [
            [
                attend(q, k, k, enable_gqa=True),
                attend(q, q, q, is_causal=True, scale=0.3),
                attend(q, q, q, mask),
            ],
            attend(q, q, q, torch.where(mask, 0.5, -math.inf)),
        ]

    mask = bools(5, 5)
    mask[1] = False
    check(attended, floats(2, 4, 5, 8), floats(2, 2, 3, 8), mask)


@pytest.mark.parametrize("norm", ["layer_norm", "rms_norm"])
def test_attention_after_a_normalisation_is_fused(norm):
    def attended(x, padding):
        x = F.linear(getattr(F, norm)(x, [8]), torch.linspace(-1, 1, 64).view(8, 8))
        q = x.unflatten(2, [2, 4]).transpose(1, 2)
        masks = [None, (torch.arange(x.shape[1]) >= 0)[None], padding[:, None, None]]
        return [
            F.scaled_dot_product_attention(q * k, q, q, m).transpose(1, 2) for k, m in enumerate(masks, 1)
        ]

    x, padding = floats(3, 5, 8), bools(3, 5)
    x[0, 1, 2], padding[1] = np.inf, False
    counts = op_counts(check(attended, x, padding, opset=23, target="onnxruntime", skip=True).model)
    assert (counts["Attention"], counts["MultiHeadAttention"]) == (2, 1)


def test_a_query_whose_every_score_is_minus_infinity_gives_zeros():
    def attended(q, k, v, mask):
        attend = F.scaled_dot_product_attention
        normal = F.layer_norm(k, [8], None, torch.tensor([9.0] + [0] * 7))
        blinding = F.layer_norm(v, [8], None, torch.tensor([-math.inf] + [0] * 7))
        return [attend(q, k, v), attend(q, k, v, mask), attend(blinding, normal, normal)]

    q, k, v = (floats(2, 2, 20, 8, low=0.5, seed=seed) for seed in range(3))
    q[0, 0, 1, 0], q[0, 0, 2, 0], q[0, 0, 3, 0], q[0, 1, 1] = -np.inf, np.inf, np.nan, np.finfo("f").min
    k[1, 0, :, 0] = -np.inf
    check(attended, q, k, v, floats(20, 20), skip=True)


def test_a_query_that_sees_no_key_still_meets_their_nans():
    q, k, v = (floats(3, 2, 5, 8, seed=seed) for seed in range(3))
    q[0, 0, 1, 0] = k[1, 0, 2, 0] = v[2, 0, 3, 0] = np.nan
    mask = bools(5, 5)
    mask[1] = False
    check(lambda *operands: F.scaled_dot_product_attention(*operands), q, k, v, mask, skip=True)


def test_half_precision_is_added_up_in_single():
    def totals(x, q):
        return [x.var(), x.mean(), x.norm(), x.cumsum(0)[-1], F.scaled_dot_product_attention(q, q, q)]

    check(totals, floats(70_000, dtype="float16"), floats(1, 2, 3, 8, dtype="float16") * 80, skip=True)


def test_recurrent_layers():
    def make():
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                deep = {"num_layers": 2, "bidirectional": True, "batch_first": True}
                layers = [
                    nn.LSTM(4, 3, **deep),
                    nn.GRU(4, 3, bias=False),
                    nn.RNN(4, 3),
                    nn.RNN(4, 3, 1, "relu"),
                ]
                cells = [
                    nn.LSTMCell(4, 3),
                    nn.GRUCell(4, 3),
                    nn.RNNCell(4, 3),
                    nn.RNNCell(4, 3, True, "relu"),
                ]
                self.layers, self.cells = nn.ModuleList(layers), nn.ModuleList(cells)

            def forward(self, x):
                return [layer(x) for layer in self.layers], [cell(x[0]) for cell in self.cells]

        return Net().eval()

    counts = op_counts(check(make, floats(2, 3, 4), is_factory=True).model)
    assert (counts["LSTM"], counts["GRU"]) == (2, 1)


def test_a_transformer_before_and_after_its_decomposition():
    def make():
        return nn.TransformerEncoderLayer(8, 2, 12, batch_first=True).eval()

    for decompose in (False, True):
        more = [[floats(3, 4, 8)], [floats(1, 1, 8)]]
        check(
            make, floats(2, 5, 8), is_factory=True, free=[[0, 1]], more=more, decompose=decompose, skip=True
        )


def test_an_empty_batch():
    def make():
        return nn.Sequential(nn.Conv2d(4, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 2))

    check(make, IMAGE, is_factory=True, free=[[0]], more=[[IMAGE[:0]]], skip=True)


def test_backward_operators():
    def backward(x, g):
        w, everything = torch.arange(64.0).view(4, 4, 2, 2) / 64, [True] * 3
        spots, row, scale = torch.tensor([5, 0, 5, 2]).expand(2, 4, 4), torch.arange(6.0), torch.arange(4.0)
        small, stats = g[..., :3, :3], torch.ones(2, 4, 7, 1)
        return [
            aten.avg_pool2d_backward(small, x, [2, 2], [2, 2], [0, 0], False, True, None),
            aten._adaptive_avg_pool2d_backward(small, x),
            aten.max_pool2d_with_indices_backward(
                g[..., :2, :2], x, [3, 3], [3, 3], [0, 0], [1, 1], False, spots.reshape(2, 4, 2, 2)
            ),
            aten.convolution_backward(small, x, w, [4], [2, 2], [0, 0], [1, 1], False, [0, 0], 1, everything),
            [
                aten.embedding_dense_backward(g[0, 0, :4], spots[0, 0], 6, 0, by_count)
                for by_count in (False, True)
            ],
            aten.native_layer_norm_backward(g, x, [6], stats, stats * 2, row, row, everything),
            aten.native_group_norm_backward(
                g, x, torch.ones(2, 2), torch.ones(2, 2), scale, 2, 4, 42, 2, everything
            ),
        ]

    check(backward, IMAGE, floats(2, 4, 7, 6, seed=1), skip=True, atol=1e-4)


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_projected_lstm(has_bias):
    def make():
        return nn.LSTM(4, 5, 2, has_bias, True, bidirectional=has_bias, proj_size=3)

    check(make, floats(2, 6, 4), free=[[0]], more=[[floats(3, 6, 4)]], is_factory=True, skip=True)


def test_each_expert_takes_its_own_rows():
    def declare():
        library = torch.library.Library("transformers", "FRAGMENT")
        library.define("grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor")
        library.impl("grouped_mm_fallback", torch._grouped_mm, "CPU")
        library.impl("grouped_mm_fallback", lambda x, w, _: x.new_empty(len(x), w.shape[2]), "Meta")
        torch.experts = library  # which must outlive this call

    def routed(x, w, ends):
        halves = x.bfloat16(), w.bfloat16()
        return [
            torch.ops.transformers.grouped_mm_fallback(x, w, ends),
            torch._grouped_mm(*halves, ends).float(),
            torch._grouped_mm(halves[1], halves[1]).float(),
        ]

    TORCH.call(declare)
    x, w = np.round(floats(5, 8)), np.round(floats(3, 8, 8))
    check(routed, x, w, np.int32([2, 2, 5]), more=[[x, w, np.int32([0, 5, 5])]])


def test_antialiasing_between_corners():
    def resized(x):
        ways = [(size, mode) for size in [(3, 11), (1, 6)] for mode in ("bilinear", "bicubic")]
        return [F.interpolate(x, size, None, mode, True, antialias=True) for size, mode in ways]

    check(resized, IMAGE, skip=True)


def _stand_ins():
    """torchvision's wheels do not load beside PyTorch's CPU build, so these stand for its operators."""
    import torch

    library = torch.library.Library("torchvision", "FRAGMENT")
    library.define("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    library.define(
        "roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, "
        "SymInt pooled_width, int sampling_ratio, bool aligned) -> Tensor"
    )
    library.define(
        "roi_pool(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, "
        "SymInt pooled_width) -> Tensor"
    )
    library.define(
        "deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, int stride_h, "
        "int stride_w, int pad_h, int pad_w, int dilation_h, int dilation_w, int groups, int offset_groups, "
        "bool use_mask) -> Tensor"
    )

    def roi_pool(x, rois, scale, *size):
        boxes = zip(rois[:, 0].long(), (rois[:, 1:] * scale + 0.5).long(), strict=True)
        return torch.stack(
            [F.adaptive_max_pool2d(x[k, :, t : b + 1, a : z + 1], size) for k, (a, t, z, b) in boxes]
        )

    def deform_conv2d(x, weight, offset, mask, bias, *settings):
        """For the same whole offsets everywhere, and the same mask."""
        down, right = offset[0, :2, 0, 0].long().tolist()
        stride, (high, wide), dilation = settings[:2], settings[2:4], settings[4:6]
        moved = F.pad(x, (wide - right, wide + right, high - down, high + down)) * mask.mean() ** settings[8]
        return F.conv2d(moved, weight, bias, stride, 0, dilation, settings[6])

    def nms(boxes, scores, threshold):
        kept, areas = [], (boxes[:, 2:] - boxes[:, :2]).prod(1)
        for k in scores.argsort(descending=True).tolist():
            low, high = boxes[kept, :2].maximum(boxes[k, :2]), boxes[kept, 2:].minimum(boxes[k, 2:])
            shared = (high - low).clamp(min=0).prod(1)
            kept += [] if (shared / (areas[kept] + areas[k] - shared) > threshold).any() else [k]
        return torch.tensor(kept)

    def roi_align(x, rois, scale, height, width, ratio, aligned):
        def pooled(image, *corners):
            left, top, right, bottom = (corner * scale - aligned / 2 for corner in corners)
            ys, xs = ((torch.arange(count * ratio) + 0.5) / (count * ratio) for count in (height, width))
            points = torch.meshgrid(left + xs * (right - left), top + ys * (bottom - top), indexing="xy")
            grid = torch.stack(points, -1) / (torch.tensor(x.shape[:1:-1]) - 1) * 2 - 1
            return F.avg_pool2d(
                F.grid_sample(x[None, int(image)], grid[None], "bilinear", "border", True), ratio
            )

        return torch.cat([pooled(*roi) for roi in rois.tolist()])

    def fake_nms(boxes, *_):
        return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)

    library.impl("roi_pool", roi_pool, "CPU")
    library.impl("roi_pool", lambda x, rois, _, *size: x.new_empty(len(rois), x.shape[1], *size), "Meta")
    library.impl("deform_conv2d", deform_conv2d, "CPU")
    library.impl(
        "deform_conv2d", lambda x, w, offset, *_: x.new_empty(len(x), len(w), *offset.shape[2:]), "Meta"
    )
    library.impl("nms", nms, "CPU")
    library.impl("roi_align", roi_align, "CPU")
    torch.library.register_fake("torchvision::nms", fake_nms, lib=library)
    torch.library.register_fake(
        "torchvision::roi_align",
        lambda x, rois, _, h, w, *__: x.new_empty(len(rois), x.shape[1], h, w),
        lib=library,
    )
    torch.stand_ins = library  # which must outlive this call


def test_boxes():
    TORCH.call(_stand_ins)
    corners = floats(12, 2, low=1, high=4)
    rois = np.concatenate([bools(12, 1), corners, corners + floats(12, 2, low=3, high=6)], 1)
    check(
        lambda x, rois, scores: [
            torch.ops.torchvision.nms(rois[:, 1:], scores, 0.4),
            [torch.ops.torchvision.roi_align(x, rois, 0.5, 2, 3, 2, aligned) for aligned in (True, False)],
            torch.ops.torchvision.roi_pool(x, rois, 0.5, 2, 2),
        ],
        IMAGE,
        rois,
        floats(12),
        skip=True,
    )

    def deformed(x, weight):
        offset, mask = (
            torch.tensor([1.0, -2]).repeat(6)[:, None, None].expand(2, 12, 4, 2),
            x.new_full((2, 6, 4, 2), 0.5),
        )
        operands = x, weight, offset, mask, weight[:, 0, 0, 0]
        return [
            torch.ops.torchvision.deform_conv2d(*operands, 2, 1, 1, 0, 1, 4, 2, 1, m) for m in (True, False)
        ]

    check(deformed, IMAGE, floats(4, 2, 3, 2), skip=True, opset=19)


def test_an_embedding_shortens_the_rows_that_it_reads():
    def looked_up(table):
        table = table.clone()
        return [F.embedding(torch.tensor([[3, 0], [3, 1]]), table, max_norm=2.0, norm_type=3.0), table]

    check(looked_up, floats(5, 4))


def test_quantization():
    TORCH.call(lambda: __import__("torch.ao.quantization.fx._decomposed") and None)

    def rounded(x, q):
        library, limits = torch.ops.quantized_decomposed, (-20, 30)
        scales, zeros = torch.tensor([0.1, 0.07, 0.3, 0.05]), torch.tensor([0, 3, -2, 1])
        codes = [
            library.quantize_per_tensor(x, 0.1, 3, *limits, torch.int8),
            library.quantize_per_tensor.tensor(x, scales[1], zeros[1], *limits, torch.int8),
            library.quantize_per_channel(x, scales, zeros, 1, *limits, torch.int8),
            library.quantize_per_channel(x, scales.double(), zeros, 1, *limits, torch.int8),
        ]
        return [
            codes,
            library.dequantize_per_tensor(q, 0.1, 3, *limits, torch.int8),
            library.dequantize_per_tensor(q, 0.1, 3, *limits, torch.int8, out_dtype=torch.float16),
            library.dequantize_per_tensor.tensor(q, scales[1], zeros[1], *limits, torch.int8),
            [library.dequantize_per_channel(q, scales, z, 1, *limits, torch.int8) for z in (zeros, None)],
            torch.fake_quantize_per_tensor_affine(x, 0.1, 3, *limits),
            torch.fake_quantize_per_tensor_affine(x, scales[1], zeros[1].int(), *limits),
            torch.fake_quantize_per_channel_affine(x, scales, zeros.int(), 1, *limits),
        ]

    ties = (np.arange(-60, 60, dtype="f") * np.float32(0.05)).repeat(4).reshape(-1, 4, 1)
    check(rounded, ties, np.arange(-20, 20, dtype="int8").reshape(5, 4, 2))


def test_quantization_that_follows_the_data():
    TORCH.call(lambda: __import__("torch.ao.quantization.fx._decomposed") and None)

    def rounded(x):
        library, limits = torch.ops.quantized_decomposed, (-128, 127, torch.int8)
        by_row = library.choose_qparams_per_token_asymmetric(x, torch.int8)
        by_group = torch.linspace(0.01, 0.1, 10).view(5, 2), torch.arange(10).view(5, 2)
        codes = library.quantize_per_token(x, *by_row, *limits)
        groups = library.quantize_per_channel_group(x, *by_group, *limits, 4)
        return [
            [by_row, codes, groups, library.dequantize_per_token(codes, *by_row, *limits, torch.float32)],
            [
                library.dequantize_per_channel_group(groups, by_group[0], zeros, *limits, 4, torch.float32)
                for zeros in (None, by_group[1])
            ],
            library.choose_qparams.tensor(x, -128, 127, 1e-3, torch.int8),
            library.choose_qparams_symmetric.tensor(x, 0, 255, 1e-3, torch.uint8),
        ]

    x = floats(5, 8)
    check(rounded, x, more=[[abs(x)], [x * 0], [x - 2]], skip=["nan", "inf", "-inf", "mixed", "extremes"])
