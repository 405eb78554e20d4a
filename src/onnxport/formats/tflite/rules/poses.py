"""PoseNet's decoder, from Coral.

Each local maximum of a joint's heat is the root of a pose, whose other joints are found by following offsets
along the limbs. Points are (y, x), in cells of the maps.
"""

import math

import numpy as np

from onnxport import ops
from onnxport.base.errors import UnsupportedError
from onnxport.formats.tflite.rules.table import rule
from onnxport.graph.dtypes import FLOAT32, INT64, Array
from onnxport.ops.nms import pad_rows
from onnxport.ops.pool import max_pool
from onnxport.tensor import Step, Tensor, arange, as_tensor, clip, loop, op, stack, where

# For each limb in the order of the maps, the joint nearer to the nose and the other.
_LIMBS = list(
    zip(
        [0, 1, 0, 2, 0, 5, 7, 5, 11, 13, 0, 6, 8, 6, 12, 14],
        [1, 3, 2, 4, 5, 7, 9, 11, 13, 15, 6, 8, 10, 12, 14, 16],
        strict=True,
    )
)
_JOINTS = len(_LIMBS) + 1
_LIMBS_FROM_ANKLE_TO_ANKLE = 8
_REFINEMENTS = 5


@rule("PosenetDecoderOp", ignore=["_output_quantized", "_support_output_type_float_in_quantized_op"])
def decode_poses(
    heat: Tensor,
    short_offsets: Tensor,
    limb_offsets: Tensor,
    *long_offsets: Tensor,
    max_detections: int,
    score_threshold: float,
    stride: int,
    nms_radius: float,
) -> list[Tensor]:
    """The joints, their scores, the poses' scores and their number, for a batch of one."""
    if long_offsets:
        raise UnsupportedError("BodyPix's masks are not supported; cut the model before them with --outputs")
    short_offsets, limb_offsets = short_offsets * (1 / stride), limb_offsets * (1 / stride)
    joints, roots = _roots(heat, short_offsets, score_threshold)
    poses = _grown(joints, roots, short_offsets, limb_offsets)
    scores = op.Sigmoid(_read(heat, poses, arange(_JOINTS)))

    def are_near(a: Tensor, b: Tensor) -> Tensor:
        return ((a - b) * (a - b)).sum(-1) <= (nms_radius / stride) ** 2

    def take_first(_: Tensor, is_left: Tensor) -> Step:
        first = op.ArgMax(is_left.astype(INT64), keepdims=False)
        is_left = is_left & ~are_near(roots, op.Gather(op.Gather(poses, first), joints))
        return Step([is_left], [first], is_left.any())

    is_good = scores.mean(1) >= score_threshold
    taken = loop(take_first, [is_good], trips=max_detections, proceed=is_good.any())[1].reshape(-1)
    taken = op.Gather(taken, ops.argsort(op.Gather(scores.mean(1), taken), descending=True))
    poses, scores, ranks = op.Gather(poses, taken), op.Gather(scores, taken), arange(taken.shape[0])

    # A joint that lies on that of a better pose does not count.
    is_hidden = (are_near(poses[:, None], poses) & (ranks < ranks[:, None]).unsqueeze(-1)).any(1)
    totals = where(is_hidden, 0, scores).mean(1)
    count = (totals >= score_threshold).astype(INT64).sum()
    best = ops.top_k(totals, count)[1]
    results = [pad_rows(op.Gather(x, best), max_detections)[None] for x in (poses * stride, scores, totals)]
    return [*results, count.astype(FLOAT32).reshape(1)]


def _roots(heat: Tensor, short_offsets: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """Their joints and points, the hottest first."""
    least = -math.log(max(1 / (threshold + 1e-6) - 1, 1e-30))
    is_root = (heat >= least) & (
        heat >= max_pool(heat, [3, 3], strides=[1, 1], padding="SAME", channels_last=True)
    )
    found = op.NonZero(is_root).T
    found = op.Gather(found, ops.argsort(op.GatherND(heat, found).reshape(-1), descending=True))
    joints = found[:, 3]
    return joints, _moved(found[:, 1:3].astype(FLOAT32), short_offsets, joints, _JOINTS)


def _routes() -> tuple[Array, Array]:
    """By root and joint: the joint from which it is reached, and the channel of that step's offset in y."""
    steps = [(a, b, k) for k, (a, b) in enumerate(_LIMBS)]
    steps += [(b, a, k + 2 * len(_LIMBS)) for a, b, k in steps]
    sources, channels = np.zeros((2, _JOINTS, _JOINTS), INT64)
    for root in range(_JOINTS):
        reached = [root]
        for joint in reached:
            for source, target, channel in steps:
                if source == joint and target not in reached:
                    reached.append(target)
                    sources[root, target], channels[root, target] = source, channel
    return sources, channels


def _grown(joints: Tensor, roots: Tensor, short_offsets: Tensor, limb_offsets: Tensor) -> Tensor:
    """All joints of all poses move at once, and each turn settles those one limb further from the root."""
    sources, channels = (op.Gather(table, joints) for table in _routes())
    is_root = (joints[:, None] == arange(_JOINTS)).unsqueeze(-1)

    def refine(_: Tensor, points: Tensor) -> Step:
        return Step([_moved(points, short_offsets, arange(_JOINTS), _JOINTS)])

    def follow_limbs(_: Tensor, points: Tensor) -> Step:
        starts = op.GatherElements(points, stack([sources, sources], -1), axis=1)
        (ends,) = loop(refine, [_moved(starts, limb_offsets, channels, len(_LIMBS))], trips=_REFINEMENTS)
        return Step([where(is_root, points, ends)])

    return loop(follow_limbs, [where(is_root, roots[:, None], 0)], trips=_LIMBS_FROM_ANKLE_TO_ANKLE)[0]


def _moved(points: Tensor, offsets: Tensor, channels: Tensor, to_x: int) -> Tensor:
    """The offset in x lies `to_x` channels after that in y."""
    steps = _read(offsets, points.unsqueeze(-2), channels.unsqueeze(-1) + as_tensor([0, to_x]))
    return clip(points + steps, 0, (op.Shape(offsets)[1:3] - 1).astype(FLOAT32))


def _read(maps: Tensor, points: Tensor, channels: Tensor) -> Tensor:
    """Between the cells, for points inside the maps."""
    _, _, width, depth = maps.shape
    sides, shares = [op.Floor(points).astype(INT64), op.Ceil(points).astype(INT64)], points - op.Floor(points)

    def row(y: Tensor) -> Tensor:
        left, right = (op.Gather(maps.reshape(-1), (y * width + x[..., 1]) * depth + channels) for x in sides)
        return (1 - shares[..., 1]) * left + shares[..., 1] * right

    return (1 - shares[..., 0]) * row(sides[0][..., 0]) + shares[..., 0] * row(sides[1][..., 0])
