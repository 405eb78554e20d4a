"""A quantized model in OpenVINO. It keeps its integers only if `--quantize` chose them.

    Conv(x, w, bias)      becomes      Conv(x, w) + bias

Beside its integer kernels, and with dynamic sizes, it may give every channel the first one's bias. It fuses
the Add back into the convolution.
"""

from onnxport.graph.dims import is_static
from onnxport.lowering.decompositions.quantization import as_arithmetic
from onnxport.runtimes.integers import is_chosen
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, reapply, rebuild
from onnxport.tensor.simplify import producer


def _adapted(model: Model) -> Model:
    """Without VNNI its integer kernels saturate, but for weights that were rounded to spare them that."""
    if not any(map(is_chosen, model.graph.walk())):
        return KEEP_WHOLE_FLOATS.run(model)
    return rebuild(model, _with_the_bias_apart, only={"Conv"})


def _with_the_bias_apart(conv: Node, inputs: Inputs) -> Tensor | None:
    x, kernel, bias = (*inputs, None)[:3]
    if bias is None or conv.output.dims is None or is_static(conv.output.dims):
        return None
    if codes := producer(bias, "DequantizeLinear"):
        bias = as_arithmetic(codes, codes[0].astype(bias.dtype))
    return reapply(conv, [x, kernel])[0] + bias.unsqueeze(range(1, conv.output.rank - 1))


ADAPT_QUANTIZED = KEEP_WHOLE_FLOATS._replace(run=_adapted)
