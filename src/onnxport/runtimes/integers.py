"""The form of quantization that a runtime runs fast."""

from typing import NamedTuple

from onnxport.graph.dtypes import UINT8, DType
from onnxport.tensor.nodes import Node

# The origin of the weights that `--quantize` makes. A runtime may round as it likes around those.
CHOSEN = "--quantize"


class IntegerForm(NamedTuple):
    # uint8 with a zero point, or int8 without. None if the runtime would only compute them as floats.
    activations: DType | None = UINT8
    # Whether its kernels take an int32 bias and give integers, or have floats for both.
    requantizes: bool = True
    # Whether a product is fastest if it quantizes its own operand in each run.
    has_dynamic_products: bool = False
    # Whether it dequantizes a convolution's weights in each run, unless they are written as arithmetic.
    folds_only_arithmetic: bool = False
    # Whether its kernels may add two neighbouring products in 16 bits, as x86 without VNNI does.
    adds_pairs: bool = False


def is_chosen(node: Node) -> bool:
    return node.origin is not None and node.origin.op == CHOSEN
