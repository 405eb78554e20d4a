"""Enlarges an image by doubling it, for which onnxruntime has a kernel that is four times as fast.

Resize to the nearest pixel, by 4      becomes      Resize by 2 -> Resize by 2
"""

import numpy as np

from onnxport.passes.rewriting import Rewrites, Site
from onnxport.tensor import Tensor, constant

DOUBLE_IMAGES = Rewrites()
_DOUBLINGS = {(1, 1, 2**count, 2**count): count for count in (2, 3, 4)}
_REPEATING = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@DOUBLE_IMAGES.rewrite("Resize", exact=True)
def resize_by_doubling(resize: Site) -> Tensor | None:
    scales = None if resize.input(2) is None else resize[2].known
    repeats_pixels = all(resize.attrs[name] == value for name, value in _REPEATING.items())
    if scales is None or not repeats_pixels or "axes" in resize.attrs:
        return None
    if (count := _DOUBLINGS.get(tuple(scales.tolist()))) is None:
        return None
    image = resize[0]
    for _ in range(count):
        image = resize.again(image, resize.input(1), constant(np.array([1, 1, 2, 2], scales.dtype)))
    return image
