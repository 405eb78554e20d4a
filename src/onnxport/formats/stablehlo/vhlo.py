"""VHLO's operators, attributes and types, as its bytecode holds them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from onnxport.formats.stablehlo import elements
from onnxport.formats.stablehlo.cursor import Cursor, damaged, picked
from onnxport.formats.stablehlo.module import CALL, FUNCTION, RETURN, Opaque, Shaped, Type
from onnxport.graph.dtypes import BOOL, FLOAT64, bit_width
from onnxport.graph.mapping import to_read

_FREE = -(2**63)

_CONVOLUTION = """
    batch_group_count feature_group_count input_batch_dimension input_feature_dimension
    input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension
    kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension
    output_spatial_dimensions precision_config rhs_dilation window_reversal window_strides
"""
_DOT = """
    lhs_batching_dimensions lhs_contracting_dimensions rhs_batching_dimensions rhs_contracting_dimensions
    precision_config
"""
DOT_ALGORITHM = """
    accumulation_type allow_imprecise_accumulation lhs_component_count lhs_precision_type
    num_primitive_operations rhs_component_count rhs_precision_type
"""
_GATHER = "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"
_GATHER_BATCHES = "operand_batching_dims start_indices_batching_dims"
_SCATTER = """
    index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims unique_indices
    update_window_dims
"""
_CUSTOM_CALL = """
    api_version backend_config call_target_name called_computations has_side_effect operand_layouts
    output_operand_aliases result_layouts
"""
_GROUPS = "channel_id replica_groups"
_TRANSFER = "channel_id channel_type is_host_transfer"

# For each operator, the attributes of its first version, and what its second changes: all are added, but
# for one that the first has, which is taken away.
_ATTRIBUTES = {
    **dict.fromkeys(
        """
        abs add after_all and async_done async_start atan2 bitcast_convert case ceil clamp complex convert
        count_leading_zeros create_token divide dynamic_pad dynamic_reshape dynamic_update_slice floor if imag
        is_finite maximum minimum multiply negate not optimization_barrier or partition_id popcnt power real
        real_dynamic_slice remainder replica_id reshape return round_nearest_afz round_nearest_even select
        shift_left shift_right_arithmetic shift_right_logical sign subtract tuple uniform_dequantize
        uniform_quantize while xor
        """.split(),
        ("",),
    ),
    **dict.fromkeys(
        """
        cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan tanh
        """.split(),
        ("", "result_accuracy"),
    ),
    **dict.fromkeys(
        ["batch_norm_grad", "batch_norm_inference", "batch_norm_training"], ("epsilon feature_index",)
    ),
    **dict.fromkeys(["concatenate", "get_dimension_size", "set_dimension_size"], ("dimension",)),
    **dict.fromkeys(["map", "reduce", "reverse"], ("dimensions",)),
    **dict.fromkeys(["iota", "dynamic_iota"], ("iota_dimension",)),
    **dict.fromkeys(["einsum", "unary_einsum"], ("einsum_config",)),
    **dict.fromkeys(["send", "recv"], (_TRANSFER, "source_target_pairs")),
    "all_gather": (f"{_GROUPS} all_gather_dim use_global_device_ids", ""),
    "all_reduce": (f"{_GROUPS} use_global_device_ids", ""),
    "all_to_all": (f"{_GROUPS} concat_dimension split_count split_dimension", ""),
    "broadcast": ("broadcast_sizes",),
    "broadcast_in_dim": ("broadcast_dimensions",),
    "call": ("callee",),
    "cholesky": ("lower",),
    "collective_broadcast": (_GROUPS, "has_dynamic_root"),
    "collective_permute": ("channel_id source_target_pairs",),
    "collective_reduce": (f"{_GROUPS} has_dynamic_root use_global_device_ids",),
    "compare": ("compare_type comparison_direction",),
    "composite": ("composite_attributes decomposition name version", ""),
    "constant": ("value",),
    "convolution": (f"{_CONVOLUTION} padding",),
    "cross-replica-sum": ("replica_groups",),
    "custom_call": (_CUSTOM_CALL, "result_tilings"),
    "dot": ("precision_config",),
    "dot_general": (_DOT, DOT_ALGORITHM),
    "dynamic_broadcast_in_dim": (
        "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions",
    ),
    "dynamic_conv": (f"{_CONVOLUTION} padding", "padding"),
    "dynamic_gather": (_GATHER, _GATHER_BATCHES),
    "dynamic_slice": ("slice_sizes",),
    "fft": ("fft_length fft_type",),
    "func": ("arg_attrs function_type res_attrs sym_name sym_visibility",),
    "gather": (f"{_GATHER} slice_sizes", _GATHER_BATCHES),
    "get_tuple_element": ("index",),
    "infeed": ("infeed_config layout",),
    "outfeed": ("outfeed_config",),
    "pad": ("edge_padding_high edge_padding_low interior_padding",),
    "reduce_precision": ("exponent_bits mantissa_bits",),
    "reduce_scatter": (f"{_GROUPS} scatter_dimension use_global_device_ids",),
    "reduce_window": ("base_dilations padding window_dilations window_dimensions window_strides",),
    "rng": ("rng_distribution",),
    "rng_bit_generator": ("rng_algorithm",),
    "scatter": (_SCATTER, "input_batching_dims scatter_indices_batching_dims"),
    "select_and_scatter": ("padding window_dimensions window_strides",),
    "slice": ("limit_indices start_indices strides",),
    "sort": ("dimension is_stable",),
    "torch_index_select": ("batch_dims dim",),
    "transpose": ("permutation",),
    "triangular_solve": ("left_side lower transpose_a unit_diagonal",),
}


class Operator(NamedTuple):
    name: str
    # In the order of its properties, which the file leaves nameless. None if they are not known.
    attributes: Sequence[str] | None = None


def _operators() -> dict[str, Operator]:
    operators = {}
    for stem, changes in _ATTRIBUTES.items():
        name = {"call": CALL, "func": FUNCTION, "return": RETURN}.get(stem, f"stablehlo.{stem}")
        attributes: set[str] = set()
        for version, change in enumerate(changes, 1):
            attributes ^= set(change.split())
            operators[f"vhlo.{stem}_v{version}"] = Operator(name, sorted(attributes))
    return operators


OPERATORS = _operators()

_ENUMS = {
    3: "EQ NE GE GT LE LT".split(),
    4: "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED".split(),
    7: "FFT IFFT RFFT IRFFT".split(),
    11: "DEFAULT HIGH HIGHEST".split(),
    12: "DEFAULT THREE_FRY PHILOX".split(),
    13: "INVALID UNIFORM NORMAL".split(),
    16: "INVALID NO_TRANSPOSE TRANSPOSE ADJOINT".split(),
}
_ELEMENTS = {
    **dict(enumerate("bf16 f16 f32 f64 f8E4M3FN f8E5M2".split(), 2)),
    **dict(enumerate("index i4 i8 i16 i32 i64 ui4 ui8 ui16 ui32 ui64".split(), 9)),
    **dict(enumerate("f8E4M3FNUZ f8E5M2FNUZ f8E4M3B11FNUZ".split(), 27)),
    **dict(enumerate("i2 ui2 none tf32 f8E4M3 f8E3M4 f4E2M1FN f6E2M3FN f6E3M2FN f8E8M0FNU".split(), 31)),
    0: "i1",
}


class Entry(NamedTuple):
    dialect: str
    is_encoded: bool  # or else it is MLIR's text
    data: Cursor


class Tables:
    """A file's attributes and types. Each is decoded when it is first asked for."""

    def __init__(self, strings: Sequence[str], attributes: Sequence[Entry], types: Sequence[Entry]):
        self._strings, self._attribute_entries, self._type_entries = strings, attributes, types
        self._attributes: dict[int, Any] = {}
        self._labels: dict[int, str] = {}
        self._types: dict[int, Type] = {}

    def attribute(self, index: int) -> Any:
        if index not in self._attributes:
            dialect, is_encoded, data = picked(self._attribute_entries, index)
            self._attributes[index] = Opaque(f"an attribute of {dialect}")  # also for one that holds itself
            if is_encoded and dialect in ("vhlo", "builtin"):
                decode = self._vhlo_attribute if dialect == "vhlo" else self._builtin_attribute
                self._attributes[index] = decode(data.copy())
        return self._attributes[index]

    def type(self, index: int) -> Type:
        if index not in self._types:
            dialect, is_encoded, data = picked(self._type_entries, index)
            self._types[index] = Opaque(f"a type of {dialect}")
            if is_encoded and dialect == "vhlo":
                self._types[index] = self._vhlo_type(data.copy())
        return self._types[index]

    def label(self, index: int) -> str:
        if index not in self._labels:
            self._labels[index] = self._label(index)
        return self._labels[index]

    def _label(self, index: int) -> str:
        """The name in a location. One that ends in a colon only says what kind of location it holds."""
        for _ in range(2):
            dialect, is_encoded, data = picked(self._attribute_entries, index)
            data = data.copy()
            if dialect != "builtin" or not is_encoded or data.number() != 14:
                break
            name, index = self.attribute(data.number()), data.number()
            if isinstance(name, str) and not name.endswith(":"):
                return name
        return ""

    def _builtin_attribute(self, data: Cursor) -> Any:
        match code := data.number():
            case 0:
                return data.several(lambda: self.attribute(data.number()))
            case 1:
                return self._dictionary(data)
            case 2:
                return data.pick(self._strings)
        return Opaque(f"MLIR's attribute {code}")

    def _vhlo_attribute(self, data: Cursor) -> Any:
        match code := data.number():
            case 1:
                return data.several(lambda: self.attribute(data.number()))
            case 2:
                return bool(data.number())
            case 6:
                return self._dictionary(data)
            case 8 | 9:
                return _scalar(data, self.type(data.number()))
            case 14:
                return data.pick(self._strings)
            case 15:
                return _tensor(data, self.type(data.number()))
        return data.pick(_ENUMS[code]) if code in _ENUMS else Opaque(f"VHLO's attribute {code}")

    def _dictionary(self, data: Cursor) -> dict[str, Any]:
        pairs = data.several(lambda: (self.attribute(data.number()), self.attribute(data.number())))
        if not all(isinstance(key, str) for key, _ in pairs):
            raise damaged("an attribute's name is not text")
        return dict(pairs)

    def _vhlo_type(self, data: Cursor) -> Type:
        def inner() -> Type:
            return self.type(data.number())

        match code := data.number():
            case 1:
                return elements.complex_of(inner())
            case 20 | 21:
                if code == 21:
                    data.number()  # the bounds of its free sizes
                dims = [None if size == _FREE else size for size in data.several(data.signed)]
                return elements.tensor_of(dims, inner())
            case 22:
                return ()
            case 23:
                return tuple(data.several(inner))
            case 24 | 30:
                return _quantized(data, inner, per_axis=code == 30)
            case 25:
                return Opaque("a tensor of unknown rank")
        return elements.element(_ELEMENTS[code]) if code in _ELEMENTS else Opaque(f"VHLO's type {code}")


def _scalar(data: Cursor, type: Type) -> Any:
    if not isinstance(type, Shaped) or type.dtype.kind == "c":
        return Opaque("a number of a type that ONNX lacks")
    is_one_byte = type.dtype == BOOL or bit_width(type.dtype) <= 8
    return elements.from_bits(data.byte() if is_one_byte else data.signed(), type.dtype).item()


def _tensor(data: Cursor, type: Type) -> Any:
    if not isinstance(type, Shaped):
        return Opaque("a constant of a type that ONNX lacks")
    array = elements.dense(data.take(data.number()), type)
    if array.size and array.flags.c_contiguous:
        to_read(array.reshape(-1)[:1])  # its header has been read, and with it a whole page
    return array


def _quantized(data: Cursor, inner: Callable[[], Type], *, per_axis: bool) -> Type:
    def scale() -> float:
        return float(elements.from_bits(data.signed(), FLOAT64))

    is_signed, storage, expressed = data.number() & 1, inner(), inner()
    if isinstance(storage, Shaped) and not is_signed:
        storage = elements.element(f"u{bit_width(storage.dtype)}")
    if not per_axis:
        scales, zero_points = [scale()], [data.signed()]
        return elements.quantized(
            storage, expressed, scales, zero_points, None, [data.signed(), data.signed()]
        )
    axis, bounds = data.number(), [data.signed(), data.signed()]
    return elements.quantized(
        storage, expressed, data.several(scale), data.several(data.signed), axis, bounds
    )
