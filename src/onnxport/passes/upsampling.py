"""Mixes an image's channels before it is enlarged, where it has a quarter of the pixels or fewer.

Resize -> 1x1 Conv                  becomes      Conv -> Resize
Concat(Resize(a), b) -> 1x1 Conv    becomes      Resize(Conv(a)) + Conv(b)

The second is how a feature pyramid joins its levels.
"""

import math

from onnxport.graph.dims import is_static
from onnxport.passes.images import is_pointwise
from onnxport.passes.rewriting import Rewrites, Site
from onnxport.tensor import Tensor, concat

DELAY_UPSAMPLING = Rewrites()
_LEAST_GROWTH = 4


@DELAY_UPSAMPLING.rewrite("Conv", needs="Resize")
def conv_before_resize(conv: Site) -> Tensor | None:
    resize = conv.feeder(0, "Resize")
    if resize is None or not (is_pointwise(conv.node) and _is_worth_delaying(resize, conv[1])):
        return None
    return _resized(resize, conv.again(resize[0]))


@DELAY_UPSAMPLING.rewrite("Conv", needs="Resize")
def conv_before_resize_and_concat(conv: Site) -> Tensor | None:
    join = conv.maker(0, "Concat")
    if join is None or join.attrs["axis"] != 1 or len(join.inputs) != 2:
        return None
    readers = conv.facts.graph.users[join.node.output]
    join_becomes_dead = all(user and user.op == "Conv" and is_pointwise(user) for user in readers)
    first, second = (join[index].ranked_dims[1] for index in (0, 1))
    if not (join_becomes_dead and isinstance(first, int) and isinstance(second, int)):
        return None
    kernels = conv[1][:, :first], conv[1][:, first:]
    for index in (0, 1):
        if (resize := join.feeder(index, "Resize")) and _is_worth_delaying(resize, kernels[index]):
            enlarged = _resized(resize, conv.again(resize[0], kernels[index], None))
            return conv.again(join[1 - index], kernels[1 - index]) + enlarged
    return None


def _is_worth_delaying(resize: Site, kernel: Tensor) -> bool:
    attrs, (outputs, inputs) = resize.attrs, map(int, kernel.shape[:2])
    # A bias passes through a weighted mean, but not through extrapolation. Cubic weights can be negative.
    is_mean = attrs["mode"] != "cubic" and attrs["coordinate_transformation_mode"] != "tf_crop_and_resize"
    lists_every_axis = "axes" not in attrs and attrs["keep_aspect_ratio_policy"] == "stretch"
    return is_mean and lists_every_axis and outputs <= inputs and _enlarges_only_the_image(resize)


def _enlarges_only_the_image(resize: Site) -> bool:
    scales = None if resize.input(2) is None else resize[2].known
    if scales is not None and scales.size:
        return bool(scales[1] == 1 and scales[2:].prod() >= _LEAST_GROWTH)
    before, after = resize[0].ranked_dims, resize.result_dims
    old, new = before[2:], after[2:]
    if not (is_static(old) and is_static(new)) or before[1] != after[1]:
        return False
    return math.prod(new) >= _LEAST_GROWTH * math.prod(old)


def _resized(resize: Site, x: Tensor) -> Tensor:
    sizes = resize.input(3)
    if sizes is None or sizes.dims == (0,):
        return resize.again(x)
    return resize.again(x, resize.input(1), resize.input(2), concat([sizes[:1], [x.shape[1]], sizes[2:]], 0))
