"""Dense layers, embeddings, and the layers that do nothing at inference."""

from collections.abc import Sequence
from typing import Any

from onnxport.formats.keras.config import dtype_of, quantization_of
from onnxport.formats.keras.rules import quantized
from onnxport.formats.keras.rules.activations import Activation, activate
from onnxport.formats.keras.rules.table import as_float, rule
from onnxport.ops.gathering import as_indices
from onnxport.tensor import Tensor, op, where
from onnxport.translation.source import Body


@rule("InputLayer")
def conformed(x: Tensor, *, dtype: str, shape: object = None) -> Tensor:
    """A nested model's argument gets the type of its input, and gains or loses a last axis of one."""
    if isinstance(shape, list) and x.dims is not None:
        if x.rank == len(shape) + 1 and x.dims[-1] == 1:
            x = x.squeeze(-1)
        elif x.rank == len(shape) - 1 and shape[-1] == 1:
            x = x.unsqueeze(-1)
    return x.astype(dtype_of(dtype))


@rule("Dense")
def dense(
    x: Tensor,
    kernel: Tensor,
    *others: Tensor,
    policy: str | None,
    activation: Activation = None,
    use_bias: bool = True,
    units: int = 0,
    quantization_config: object = None,
) -> Tensor:
    x, mode = as_float(x, policy), quantization_of(policy)
    bias, scales = (others[0], others[1:]) if use_bias and others else (None, others)
    is_rounded = bool(mode) and quantized.quantizes_inputs(quantization_config, mode == "int8")
    if mode == "int8":
        y = (
            quantized.int8_product(x, kernel, *scales)
            if is_rounded
            else x @ kernel.astype(x.dtype) / scales[0]
        )
    elif mode == "int4":
        steps, scale = quantized.steps_of(x) if is_rounded else (x, 1)
        y = steps @ quantized.from_int4(kernel, units, scales, 0, x.dtype) / scale
    elif mode == "float8":
        y = quantized.through_float8(x, scales[0]) @ quantized.through_float8(kernel, scales[2])
        bias = None if bias is None else quantized.float8_bias(bias)
    else:
        y = x @ kernel
    return activate(y if bias is None else y + bias, activation)


@rule("TernaryDense")
def ternary_dense(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    threshold: float | None = None,
    activation: Activation = None,
) -> Tensor:
    mean = abs(kernel).mean()
    signs = where(abs(kernel) > (mean / 2 if threshold is None else threshold), op.Sign(kernel), 0)
    y = x @ (signs * mean if threshold is None else signs)
    return activate(y if bias is None else y + bias, activation)


@rule("EinsumDense", ignore=["output_shape", "bias_axes", "gptq_unpacked_column_size"])
def einsum_dense(
    x: Tensor, kernel: Tensor, bias: Tensor | None = None, *, equation: str, activation: Activation = None
) -> Tensor:
    y = op.Einsum(x.astype(kernel.dtype), kernel, equation=equation)
    return activate(y if bias is None else y + bias, activation)


@rule("Embedding", ignore=["mask_zero", "use_one_hot_matmul", "quantization_config"])
def embedding(
    ids: Tensor, table: Tensor, *scales: Tensor, policy: str | None = None, output_dim: int = 0
) -> tuple[Tensor, Tensor]:
    if quantization_of(policy) == "int4":
        table, scales = quantized.from_int4(table, output_dim, scales, 1, scales[0].dtype), ()
    rows = op.Gather(table, as_indices(ids))
    if scales:
        rows = rows.astype(scales[0].dtype) / op.Gather(scales[0], as_indices(ids)).unsqueeze(-1)
    return rows, ids != 0


@rule("ReversibleEmbedding", ignore=["mask_zero", "tie_weights"])
def reversible_embedding(
    x: Tensor,
    table: Tensor,
    reverse_table: Tensor | None = None,
    *,
    reverse: bool = False,
    reverse_dtype: str | None = None,
    logit_soft_cap: float | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    if not reverse:
        return embedding(x, table)
    dtype = x.dtype if reverse_dtype is None else dtype_of(reverse_dtype)
    logits = x.astype(dtype) @ (table.T if reverse_table is None else reverse_table).astype(dtype)
    return logits if logit_soft_cap is None else op.Tanh(logits / logit_soft_cap) * logit_soft_cap


@rule("Masking")
def masking(x: Tensor, *, mask_value: float = 0.0) -> tuple[Tensor, Tensor]:
    mask = (x != mask_value).any(-1)
    return where(mask.unsqueeze(-1), x, 0), mask


@rule(
    *"Identity ActivityRegularization RandomHeight RandomWidth".split(),
    *"Functional Sequential Pipeline SpectralNormalization".split(),  # these only name an inner result
)
def unchanged(x: Any, **settings: Any) -> Any:
    return tuple(x) if isinstance(x, list) else x


@rule("TimeDistributed")
def time_distributed(*inputs: Tensor, body: Body) -> tuple[Tensor, ...]:
    batch, time = inputs[0].shape[:2]
    results = body(*(x.flatten(0, 1) for x in inputs))
    return tuple(y.reshape(batch, time, *y.shape[1:]) for y in results)


@rule("LayerScale", ignore=["init_values", "projection_dim"])
def layer_scale(x: Tensor, gamma: Tensor) -> Tensor:
    """ConvNeXt's, from keras.applications."""
    return x * gamma


@rule("CustomScaleLayer")
def scaled_sum(inputs: Sequence[Tensor], *, scale: float) -> Tensor:
    """Inception-ResNet's, from keras.applications."""
    return inputs[0] + inputs[1] * scale
