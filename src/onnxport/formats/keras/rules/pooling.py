"""Pooling."""

from collections.abc import Callable

from onnxport import ops
from onnxport.formats.keras.rules.convolution import PerAxis, is_channels_last
from onnxport.formats.keras.rules.table import ranks, rule
from onnxport.ops.pool import adaptive_pool, average_pool, global_pool, max_pool
from onnxport.ops.windows import from_channels_first, per_axis, to_channels_first
from onnxport.tensor import Tensor, where


def _sliding(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(
        x: Tensor,
        *,
        pool_size: PerAxis,
        strides: PerAxis | None = None,
        padding: str = "valid",
        data_format: str | None = None,
    ) -> Tensor:
        window, last = per_axis(pool_size, x.rank - 2), is_channels_last(data_format)
        return pool(x, window, strides=strides or window, padding=padding.upper(), channels_last=last)

    return apply


rule(*ranks("MaxPooling{}D"), "ops.MaxPool")(_sliding(max_pool))
rule(*ranks("AveragePooling{}D"), "ops.AveragePool")(_sliding(average_pool))


def _adaptive(is_max: bool) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, output_size: PerAxis, data_format: str | None = None) -> Tensor:
        last = is_channels_last(data_format)
        y = adaptive_pool(to_channels_first(x, last), per_axis(output_size, x.rank - 2), is_max)
        return from_channels_first(y, last)

    return apply


rule(*ranks("AdaptiveMaxPooling{}D"), "ops.AdaptiveMaxPool")(_adaptive(is_max=True))
rule(*ranks("AdaptiveAveragePooling{}D"), "ops.AdaptiveAveragePool")(_adaptive(is_max=False))


@rule(*ranks("GlobalMaxPooling{}D"))
def global_max(x: Tensor, *, data_format: str | None = None, keepdims: bool = False) -> Tensor:
    return ops.amax(x, range(1, x.rank - 1) if is_channels_last(data_format) else range(2, x.rank), keepdims)


@rule(*ranks("GlobalAveragePooling{}D"))
def global_average(
    x: Tensor, *, data_format: str | None = None, keepdims: bool = False, mask: Tensor | None = None
) -> Tensor:
    last = is_channels_last(data_format)
    if mask is None:
        return global_pool(x, "average", channels_last=last, keepdims=keepdims)
    time, mask = (1, mask.unsqueeze(2)) if last else (2, mask.unsqueeze(1))
    return where(mask, x, 0).sum(time, keepdims) / mask.astype(x.dtype).sum(time, keepdims)
