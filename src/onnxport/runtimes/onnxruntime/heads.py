"""Shortens a classifier's head, in a file that names no runtime.

    GlobalAveragePool -> Flatten -> Gemm      becomes      ReduceMean -> Gemm

The pool stays in onnxruntime's blocked layout, which saves about 20 microseconds. That counts in a small
model, and is worth no node in one with a wide head.
"""

from onnxport.graph.dtypes import FLOAT32
from onnxport.passes.rewriting import Rewrites, Site
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Node

SHORTEN_HEADS = Rewrites()
_FEWEST_CHANNELS = 1024


@SHORTEN_HEADS.rewrite("GlobalAveragePool", "Flatten|Reshape|Squeeze", "Gemm", exact=True, only_reader=True)
def pool_as_mean(pool: Node, flatten: Node, dense: Site) -> Tensor | None:
    image = pool[0]
    is_wide = isinstance(channels := image.ranked_dims[1], int) and channels >= _FEWEST_CHANNELS
    if not (is_wide and image.dtype == FLOAT32 and flatten.output.dims == image.ranked_dims[:2]):
        return None
    return dense.again(image.mean(range(2, image.rank)))
