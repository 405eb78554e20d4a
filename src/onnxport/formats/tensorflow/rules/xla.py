"""What JAX leaves in a SavedModel: a StableHLO module or, from older releases, XLA's own operators.

Those mean what StableHLO's do, whose rules are loaded only for a model that has any.
"""

from collections.abc import Sequence
from typing import Any

from onnxport import ops
from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.rules.table import rule, same_as
from onnxport.graph.dtypes import DType
from onnxport.tensor import Tensor, unstack
from onnxport.translation.source import Body

_SAID_BY_THE_MODULE = """
    Sout Tout disabled_checks function_list has_token_input_output use_shardy_partitioner version
""".split()


@rule("XlaCallModule", ignore=_SAID_BY_THE_MODULE)
def call_module(operands: Any, *, module: Any, platforms: Sequence[str]) -> list[Any]:
    from onnxport.formats.stablehlo.embedded import run_module

    if not isinstance(module, bytes | memoryview):
        raise InvalidModelError("its module is not StableHLO's bytecode")
    return run_module(memoryview(module), platforms, operands)


def _stablehlo(name: str, *operands: Tensor, **attributes: object) -> Any:
    from onnxport.formats.stablehlo.rules import RULES

    return RULES.rules[f"stablehlo.{name}"](operands, attributes, {})


def _axes(message: str, serialized: str | bytes) -> dict[str, object]:
    parsed = schema.parse(message, serialized if isinstance(serialized, bytes) else serialized.encode())
    return {
        field.name: value if isinstance(value, int) else list(value) for field, value in parsed.ListFields()
    }


def _type(dtype: DType) -> object:
    from onnxport.formats.stablehlo.module import Shaped

    return Shaped(dtype)


def _types(tensors: Sequence[Tensor]) -> list[object]:
    return [_type(x.dtype) for x in tensors]


@rule("XlaConv", "XlaConvV2", ignore=["precision_config"])
def convolution(
    x: Tensor,
    kernel: Tensor,
    strides: Sequence[int],
    padding: Tensor,
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    groups: int,
    *,
    dimension_numbers: str | bytes,
    batch_group_count: int = 1,
    preferred_element_type: DType | None = None,
) -> Any:
    return _stablehlo(
        "dynamic_conv",
        *(x, kernel, padding),
        window_strides=strides,
        lhs_dilation=lhs_dilation,
        rhs_dilation=rhs_dilation,
        feature_group_count=groups,
        batch_group_count=batch_group_count,
        result=_type(x.dtype if preferred_element_type is None else preferred_element_type),
        **_axes("XlaConv", dimension_numbers),
    )


@rule("XlaDot", "XlaDotV2", ignore=["precision_config"])
def dot(
    x: Tensor, y: Tensor, *, dimension_numbers: str | bytes, preferred_element_type: DType | None = None
) -> Any:
    result = _type(x.dtype if preferred_element_type is None else preferred_element_type)
    return _stablehlo("dot_general", x, y, result=result, **_axes("XlaDot", dimension_numbers))


@rule("XlaEinsum")
def einsum(x: Tensor, y: Tensor, *, equation: str) -> Tensor:
    return ops.einsum(equation, x, y)


@rule("XlaPad")
def pad(x: Tensor, fill: Tensor, low: Sequence[int], high: Sequence[int], gaps: Sequence[int]) -> Any:
    return _stablehlo("pad", x, fill, edge_padding_low=low, edge_padding_high=high, interior_padding=gaps)


@rule("XlaDynamicSlice")
def dynamic_slice(x: Tensor, starts: Tensor, sizes: Sequence[int]) -> Any:
    return _stablehlo("dynamic_slice", x, *unstack(starts, count=x.rank), slice_sizes=sizes)


@rule("XlaDynamicUpdateSlice")
def dynamic_update_slice(x: Tensor, update: Tensor, starts: Tensor) -> Any:
    return _stablehlo("dynamic_update_slice", x, update, *unstack(starts, count=x.rank))


@rule("XlaGather", ignore=["indices_are_sorted"])
def gather(x: Tensor, indices: Tensor, sizes: Tensor, *, dimension_numbers: str | bytes) -> Any:
    return _stablehlo("gather", x, indices, slice_sizes=sizes, **_axes("XlaGather", dimension_numbers))


@rule("XlaScatter", ignore=["indices_are_sorted", "update_computation"])
def scatter(
    x: Tensor, indices: Tensor, updates: Tensor, *, dimension_numbers: str | bytes, regions: Sequence[Body]
) -> Any:
    axes = _axes("XlaScatter", dimension_numbers)
    return _stablehlo("scatter", x, indices, updates, regions=regions, result_types=_types([x]), **axes)


@rule("XlaReduce", "XlaVariadicReduceV2", ignore=["reducer"])
def reduce(
    xs: Tensor | list[Tensor],
    starts: Tensor | list[Tensor],
    *,
    dimensions_to_reduce: Sequence[int],
    regions: Sequence[Body],
) -> Any:
    xs, starts = (each if isinstance(each, list) else [each] for each in (xs, starts))
    return _stablehlo(
        "reduce", *xs, *starts, dimensions=dimensions_to_reduce, regions=regions, result_types=_types(xs)
    )


@rule("XlaReduceWindow", ignore=["computation"])
def reduce_window(x: Tensor, start: Tensor, *sizes: Tensor, regions: Sequence[Body]) -> Any:
    names = ["window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"]
    window = dict(zip(names, sizes, strict=False))
    return _stablehlo("reduce_window", x, start, regions=regions, result_types=_types([x]), **window)


@rule("XlaVariadicSort", ignore=["comparator", "is_stable"])
def sort(xs: list[Tensor], axis: int, *, regions: Sequence[Body]) -> Any:
    return _stablehlo("sort", *xs, dimension=axis, regions=regions)


@rule("XlaKeyValueSort", "XlaSort")
def sort_by_keys(*xs: Tensor) -> list[Tensor]:
    return [ops.take_along_axis(x, ops.argsort(xs[0])) for x in xs]


@rule("XlaReducePrecision")
def reduce_precision(x: Tensor, *, exponent_bits: int, mantissa_bits: int) -> Any:
    return _stablehlo("reduce_precision", x, exponent_bits=exponent_bits, mantissa_bits=mantissa_bits)


same_as({"XlaSharding": lambda x: x, "XlaOptimizationBarrier": list}, ignore=["sharding", "unspecified_dims"])
