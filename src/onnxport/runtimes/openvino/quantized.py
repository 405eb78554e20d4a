"""A quantized model in OpenVINO. It keeps its integers only if `--quantize` chose them.

    Conv(x, w, bias)      becomes      Conv(x, w) + bias

Beside its integer kernels, and with dynamic sizes, it may give every channel the first one's bias. It fuses
the Add back into the convolution.
"""

from onnxport.graph.dims import is_static
from onnxport.lowering.decompositions.convolutions import adding_the_bias
from onnxport.lowering.decompositions.quantization import as_arithmetic
from onnxport.runtimes.integers import is_chosen
from onnxport.runtimes.whole_floats import KEEP_WHOLE_FLOATS
from onnxport.tensor import Tensor
from onnxport.tensor.nodes import Model, Node
from onnxport.tensor.rebuild import Inputs, rebuild
from onnxport.tensor.simplify import producer


def _adapted(model: Model) -> Model:
    """Without VNNI its integer kernels saturate, but for weights that were rounded to spare them that."""
    if not any(map(is_chosen, model.graph.walk())):
        return KEEP_WHOLE_FLOATS.run(model)
    return rebuild(model, _with_the_bias_apart, only={"Conv"})


def _with_the_bias_apart(conv: Node, inputs: Inputs) -> Tensor | None:
    if conv.input(2) is None or conv[0].dims is None or is_static(conv.output.dims):
        return None
    x, kernel, bias = (operand for operand in inputs if operand is not None)
    if codes := producer(bias, "DequantizeLinear"):
        bias = as_arithmetic(codes, codes[0].astype(bias.dtype))
    return adding_the_bias(x, kernel, bias, node=conv)


ADAPT_QUANTIZED = KEEP_WHOLE_FLOATS._replace(run=_adapted)
