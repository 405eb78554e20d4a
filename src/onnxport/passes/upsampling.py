"""Mixes an image's channels before it is enlarged, where it has a quarter of the pixels or fewer.

Resize -> 1x1 Conv                  becomes      Conv -> Resize
Concat(Resize(a), b) -> 1x1 Conv    becomes      Resize(Conv(a)) + Conv(b)

The second is how a feature pyramid joins its levels.
"""

import math

from onnxport.graph.dims import is_static
from onnxport.graph.nodes import Node
from onnxport.passes.images import is_pointwise
from onnxport.passes.peephole import Peepholes, Site
from onnxport.tensor import Tensor, concat

DELAY_UPSAMPLING = Peepholes()
_LEAST_GROWTH = 4


@DELAY_UPSAMPLING.at("Conv")
def _after_resize(site: Site) -> Tensor | None:
    resize = site.feeder(0, "Resize")
    if resize is None or not _is_worth_delaying(resize, site.node, site[1]):
        return None
    return _resized(resize, site.again(resize[0]))


@DELAY_UPSAMPLING.at("Conv")
def _after_concat(site: Site) -> Tensor | None:
    join = site.maker(0, "Concat")
    if join is None or join.attrs["axis"] != 1 or len(join.inputs) != 2:
        return None
    if not all(
        user and user.op == "Conv" and is_pointwise(user) for user in site.graph.users[join.node.output]
    ):
        return None
    first = (join[0].dims or (None, None))[1]
    if not isinstance(first, int):
        return None
    kernels = site[1][:, :first], site[1][:, first:]
    for index in (0, 1):
        if (resize := join.feeder(index, "Resize")) and _is_worth_delaying(resize, site.node, kernels[index]):
            enlarged = _resized(resize, site.again(resize[0], kernels[index], None))
            return site.again(join[1 - index], kernels[1 - index]) + enlarged
    return None


def _is_worth_delaying(resize: Site, conv: Node, kernel: Tensor) -> bool:
    """Each new pixel must be a weighted mean of old ones, and there must be no more channels to enlarge."""
    attrs, before, after = resize.attrs, resize[0].dims, resize.node.output.dims
    is_mean = attrs["mode"] != "cubic" and attrs["coordinate_transformation_mode"] != "tf_crop_and_resize"
    if not (is_mean and is_pointwise(conv) and before and after) or "axes" in attrs:
        return False
    if attrs["keep_aspect_ratio_policy"] != "stretch" or int(kernel.shape[0]) > int(kernel.shape[1]):
        return False
    scales = resize.input(2)
    if scales is not None and scales.known is not None and scales.known.size:
        return bool(scales.known[1] == 1 and scales.known[2:].prod() >= _LEAST_GROWTH)
    old, new = before[2:], after[2:]
    if not (is_static(old) and is_static(new)) or before[1] != after[1]:
        return False
    return math.prod(new) >= _LEAST_GROWTH * math.prod(old)


def _resized(resize: Site, x: Tensor) -> Tensor:
    if (sizes := resize.input(3)) is None:
        return resize.again(x)
    return resize.again(x, resize.input(1), resize.input(2), concat([sizes[:1], [x.shape[1]], sizes[2:]], 0))
