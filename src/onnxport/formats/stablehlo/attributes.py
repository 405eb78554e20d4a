"""Attributes as the rules take them, whichever way the file spelt them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.graph.weights import SMALL

_KINDS: dict[type, str] = {
    list: """
        base_dilations broadcast_dimensions broadcast_sizes collapsed_slice_dims dimensions edge_padding_high
        edge_padding_low fft_length indices_of_shape_operands input_batching_dims input_spatial_dimensions
        inserted_window_dims interior_padding kernel_spatial_dimensions lhs_batching_dimensions
        lhs_contracting_dimensions lhs_dilation lhs_ragged_dimensions limit_indices offset_dims
        operandSegmentSizes operand_batching_dims output_spatial_dimensions padding permutation
        rhs_batching_dimensions rhs_contracting_dimensions rhs_dilation rhs_group_dimensions
        scatter_dims_to_operand_dims scatter_indices_batching_dims slice_sizes start_index_map start_indices
        start_indices_batching_dims strides update_window_dims window_dilations window_dimensions
        window_reversal window_strides
    """,
    int: """
        batch_dims batch_group_count diag dim dimension exponent_bits feature_group_count feature_index high
        index index_vector_dim input_batch_dimension input_feature_dimension iota_dimension is_reverse k
        kernel_input_feature_dimension kernel_output_feature_dimension largest left_side low lower
        mantissa_bits mode output_batch_dimension output_feature_dimension reduction_dim side trans_x
        unique_indices unit_diagonal uplo
    """,
    float: "epsilon",
    str: """
        call_target_name compare_type comparison_direction einsum_config fft_type name rng_algorithm
        rng_distribution transpose_a
    """,
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}


def plain(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A name with a dot belongs to another dialect, and is only a hint."""
    return {name: _checked(name, value) for name, value in attrs.items() if "." not in name}


def _checked(name: str, value: Any) -> Any:
    kind = _KIND_OF.get(name)
    if kind is list:
        return _integers(name, value)
    if kind is not None and not isinstance(value, int | float if kind is float else kind):
        raise InvalidModelError(f"the attribute {name!r} is not of the type {kind.__name__}")
    return value


def _integers(name: str, value: Any) -> list[int]:
    """From a tensor, a list or a list of pairs."""
    if isinstance(value, np.ndarray) and value.size <= SMALL and value.dtype.kind in "biu":
        return list(map(int, value.flat))
    if isinstance(value, list) and len(value) <= SMALL:
        items = [x for item in value for x in (item[:3] if isinstance(item, list) else [item])]
        if all(isinstance(x, int) and abs(x) < 2**63 for x in items):
            return list(map(int, items))
    raise InvalidModelError(f"the attribute {name!r} is not a short list of whole numbers")
