"""TensorFlow's functions as Keras 2 layers. A rule here only hands its arguments to TensorFlow's own."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from onnxport.formats.keras.config import dtype_of
from onnxport.formats.keras.rules import arrays
from onnxport.formats.keras.rules.images import in_channels_last, resized
from onnxport.formats.keras.rules.maths import in_common_type, tensor_of, typed
from onnxport.formats.keras.rules.table import rule, tensorflow_op
from onnxport.graph.dtypes import FLOAT32, INT32, INT64, DType, is_float
from onnxport.tensor import Operand, Size, Sizes, Tensor, as_tensor, op, stack, vector

# Each function, and the one operator that it runs.
_UNARY = """
    math.abs=Abs math.acos=Acos math.acosh=Acosh math.asin=Asin math.asinh=Asinh math.atan=Atan
    math.atanh=Atanh math.ceil=Ceil math.cos=Cos math.cosh=Cosh math.erf=Erf math.erfc=Erfc math.erfinv=Erfinv
    math.exp=Exp math.expm1=Expm1 math.floor=Floor math.is_finite=IsFinite math.is_inf=IsInf math.is_nan=IsNan
    math.lgamma=Lgamma math.log=Log math.log1p=Log1p math.logical_not=LogicalNot math.negative=Neg
    math.reciprocal=Reciprocal math.round=Round math.rsqrt=Rsqrt math.sigmoid=Sigmoid math.sign=Sign
    math.sin=Sin math.sinh=Sinh math.softplus=Softplus math.sqrt=Sqrt math.square=Square math.tan=Tan
    math.tanh=Tanh nn.elu=Elu nn.relu=Relu nn.relu6=Relu6 nn.selu=Selu nn.softsign=Softsign
    identity=Identity stop_gradient=StopGradient
"""
_BINARY = """
    __operators__.add=AddV2 math.add=AddV2 math.subtract=Sub math.multiply=Mul math.divide_no_nan=DivNoNan
    compat.v1.floor_div=FloorDiv math.floormod=FloorMod math.pow=Pow math.maximum=Maximum math.minimum=Minimum
    math.squared_difference=SquaredDifference math.equal=Equal math.not_equal=NotEqual math.less=Less
    math.less_equal=LessEqual math.greater=Greater math.greater_equal=GreaterEqual math.logical_and=LogicalAnd
    math.logical_or=LogicalOr bitwise.bitwise_and=BitwiseAnd bitwise.bitwise_or=BitwiseOr
    bitwise.bitwise_xor=BitwiseXor bitwise.left_shift=LeftShift bitwise.right_shift=RightShift
"""
_REDUCTIONS = """
    math.reduce_sum=Sum math.reduce_prod=Prod math.reduce_mean=Mean math.reduce_max=Max math.reduce_min=Min
    math.reduce_any=Any math.reduce_all=All
"""


def _each(table: str) -> Callable[[Callable[[str], Callable[..., Any]]], None]:
    """Register the rule that a function makes for each operator of a table."""

    def register(make: Callable[[str], Callable[..., Any]]) -> None:
        for function, operator in (entry.split("=") for entry in table.split()):
            rule(f"tf.{function}")(make(operator))

    return register


@_each(_UNARY)
def _unary(operator: str) -> Callable[..., Any]:
    return lambda x: tensorflow_op(operator, tensor_of(x))


@_each(_BINARY)
def _binary(operator: str) -> Callable[..., Any]:
    return lambda x, y: tensorflow_op(operator, *in_common_type(x, y))


@_each("__operators__.eq=Equal __operators__.ne=NotEqual")
def _comparison(operator: str) -> Callable[..., Any]:
    return lambda x, other: tensorflow_op(operator, *in_common_type(x, other))


@_each(_REDUCTIONS)
def _reduction(operator: str) -> Callable[..., Any]:
    def apply(x: Tensor, *, axis: Sequence[int] | None = None, keepdims: bool = False) -> Any:
        return tensorflow_op(operator, x, vector(range(x.rank) if axis is None else axis), keep_dims=keepdims)

    return apply


@_each("math.argmax=ArgMax math.argmin=ArgMin")
def _position(operator: str) -> Callable[..., Any]:
    def apply(x: Tensor, *, axis: int = 0, output_type: str = "int64") -> Any:
        return tensorflow_op(operator, x, axis, output_type=dtype_of(output_type))

    return apply


@_each("math.cumsum=Cumsum math.cumprod=Cumprod")
def _scan(operator: str) -> Callable[..., Any]:
    def apply(x: Tensor, *, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Any:
        return tensorflow_op(operator, x, axis, exclusive=exclusive, reverse=reverse)

    return apply


@_each("zeros_like=ZerosLike ones_like=OnesLike")
def _filled_like(operator: str) -> Callable[..., Any]:
    return lambda x, dtype=None: typed(tensorflow_op(operator, x), dtype)


@_each("nn.depth_to_space=DepthToSpace nn.space_to_depth=SpaceToDepth")
def _blocks(operator: str) -> Callable[..., Any]:
    def apply(x: Tensor, block_size: int, data_format: str = "NHWC") -> Any:
        return tensorflow_op(operator, x, block_size=block_size, data_format=data_format)

    return apply


@rule("tf.math.truediv")
def true_divide(x: Operand, y: Operand) -> Any:
    """Narrow integers are divided as float32, and wide ones as float64."""
    x, y = in_common_type(x, y)
    dtype = x.dtype if is_float(x.dtype) else FLOAT32 if x.dtype.itemsize <= 2 else "float64"
    return tensorflow_op("RealDiv", x.astype(dtype), y.astype(dtype))


@rule("tf.math.atan2")
def atan2(y: Operand, x: Operand) -> Any:
    return tensorflow_op("Atan2", *in_common_type(y, x))


@rule("tf.math.add_n")
def add_all(inputs: Tensor | list[Operand]) -> Any:
    return tensorflow_op("AddN", arrays.listed(inputs))


@rule("tf.clip_by_value")
def clip_by_value(x: Tensor, clip_value_min: Operand, clip_value_max: Operand) -> Any:
    return tensorflow_op("ClipByValue", *in_common_type(x, clip_value_min, clip_value_max))


@rule("tf.where")
def choose(condition: Tensor, x: Operand, y: Operand) -> Any:
    return tensorflow_op("SelectV2", condition, *in_common_type(x, y))


@rule("tf.nn.leaky_relu")
def leaky_relu(x: Tensor, *, alpha: float = 0.2) -> Any:
    return tensorflow_op("LeakyRelu", x if is_float(x.dtype) else x.astype(FLOAT32), alpha=float(alpha))


@rule("tf.nn.bias_add")
def bias_add(x: Tensor, bias: Operand, data_format: str = "NHWC") -> Any:
    layout = "NCHW" if data_format.startswith("NC") else "NHWC"
    return tensorflow_op("BiasAdd", *in_common_type(x, bias), data_format=layout)


@rule("tf.math.top_k", ignore=["sorted", "is_stable"])
def top_k(x: Tensor, *, k: Size = 1, index_type: str = "int32") -> Any:
    return tensorflow_op("TopKV2", x, k, index_type=dtype_of(index_type))


@rule("tf.linalg.matmul")
def matmul(a: Operand, b: Operand, *, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    return tensorflow_op("BatchMatMulV2", *in_common_type(a, b), adj_x=transpose_a, adj_y=transpose_b)


@rule("TensorFlowOpLayer")
def raw_operator(
    x: Any, *, node_def: Mapping[str, Any], constants: Mapping[str, Any] | None = None
) -> tuple[Any, ...]:
    """Before TensorFlow 2.4 a layer held a whole node, with its constant operands as plain lists."""
    from onnxport.formats.tensorflow.embedded import run_node

    operands = x if isinstance(x, list) else [x]
    dtypes = [operand.dtype for operand in operands]
    for position, value in sorted((int(key), value) for key, value in (constants or {}).items()):
        operands = [*operands[:position], _constant(value, dtypes), *operands[position:]]
    return tuple(run_node(node_def, operands))


def _constant(value: Operand, others: Collection[DType]) -> Tensor:
    """The file does not give its type, so it follows the node's other operands."""
    x = tensor_of(value)
    fitting = [
        dtype
        for dtype in others
        if (is_float(dtype) if is_float(x.dtype) else (x.dtype, dtype) == (INT32, INT64))
    ]
    return as_tensor(value).astype(fitting[0]) if fitting else x


@rule("tf.__operators__.getitem")
def get_item(x: Tensor, slice_spec: Any = None) -> Tensor:
    return arrays.get_item(x, slice_spec)


@rule("tf.compat.v1.shape")
def shape_of(x: Tensor, *, out_type: str = "int32") -> Any:
    return tensorflow_op("Shape", x, out_type=dtype_of(out_type))


@rule("tf.reshape")
def reshape(x: Tensor, shape: Sizes) -> Any:
    return tensorflow_op("Reshape", x, vector(shape))


@rule("tf.expand_dims")
def expand_dims(x: Tensor, axis: Sequence[int]) -> Any:
    return tensorflow_op("ExpandDims", x, vector(axis))


@rule("tf.compat.v1.squeeze")
def squeeze(x: Tensor, axis: Sequence[int] = ()) -> Any:
    return tensorflow_op("Squeeze", x, squeeze_dims=axis)


@rule("tf.broadcast_to")
def broadcast(x: Operand, shape: Sizes) -> Any:
    return tensorflow_op("BroadcastTo", tensor_of(x), vector(shape))


@rule("tf.compat.v1.transpose", ignore=["conjugate"])
def transpose(x: Tensor, perm: Sequence[int] = ()) -> Any:
    return tensorflow_op("Transpose", x, vector(perm or range(x.rank)[::-1]))


@rule("tf.linalg.matrix_transpose", ignore=["conjugate"])
def matrix_transpose(x: Tensor) -> Tensor:
    return x.mT


@rule("tf.concat")
def concatenate(values: Tensor | list[Operand], axis: int) -> Any:
    return tensorflow_op("ConcatV2", arrays.listed(values), axis)


@rule("tf.stack")
def stacked(values: Tensor | list[Operand], axis: int = 0) -> Any:
    return tensorflow_op("Pack", arrays.listed(values), axis=axis)


@rule("tf.unstack")
def unstacked(x: Tensor, num: int | None = None, axis: int = 0) -> Any:
    return tuple(tensorflow_op("Unpack", x, num=int(x.shape[axis]) if num is None else num, axis=axis))


@rule("tf.split", ignore=["num"])  # the sizes tell it
def split_into(x: Tensor, num_or_size_splits: Any, axis: int = 0) -> Any:
    if isinstance(num_or_size_splits, int):
        return tuple(tensorflow_op("Split", axis, x, num_split=num_or_size_splits))
    sizes = vector(num_or_size_splits)
    return tuple(tensorflow_op("SplitV", x, sizes, axis, num_split=len(sizes)))


@rule("tf.tile")
def tile(x: Tensor, multiples: Sizes) -> Any:
    return tensorflow_op("Tile", x, vector(multiples))


@rule("tf.reverse")
def reverse(x: Tensor, axis: Sequence[int]) -> Any:
    return tensorflow_op("ReverseV2", x, axis)


@rule("tf.roll")
def roll(x: Tensor, shift: Sizes, axis: Sequence[int]) -> Any:
    return tensorflow_op("Roll", x, shift, axis)


@rule("tf.compat.v1.pad")
def pad(x: Tensor, paddings: Any, mode: str = "CONSTANT", constant_values: Operand = 0) -> Any:
    widths = stack(list(map(vector, paddings))) if isinstance(paddings, list) else as_tensor(paddings)
    if mode.upper() != "CONSTANT":
        return tensorflow_op("MirrorPad", x, widths, mode=mode.upper())
    return tensorflow_op("PadV2", x, widths, as_tensor(constant_values).astype(x.dtype))


@rule("tf.slice")
def sliced(x: Tensor, begin: Sizes, size: Sizes) -> Any:
    return tensorflow_op("Slice", x, begin, size)


@rule("tf.compat.v1.gather", ignore=["validate_indices"])
def gather(x: Operand, indices: Operand, *, axis: int | None = None, batch_dims: int = 0) -> Any:
    axis = batch_dims if axis is None else axis
    return tensorflow_op("GatherV2", tensor_of(x), tensor_of(indices), axis, batch_dims=batch_dims)


@rule("tf.compat.v1.gather_nd", ignore=["bad_indices_policy"])
def gather_nd(x: Operand, indices: Operand, *, batch_dims: int = 0) -> Any:
    if batch_dims:  # TensorFlow has no operator for it
        return op.GatherND(tensor_of(x), tensor_of(indices).astype(INT64), batch_dims=batch_dims)
    return tensorflow_op("GatherNd", tensor_of(x), tensor_of(indices))


@rule("tf.one_hot")
def one_hot(
    x: Tensor,
    depth: Size,
    on_value: Operand | None = None,
    off_value: Operand | None = None,
    axis: int = -1,
    dtype: str | None = None,
) -> Any:
    given = [tensor_of(value) for value in (on_value, off_value) if value is not None]
    values = (1 if on_value is None else on_value, 0 if off_value is None else off_value)
    on, off = (typed(as_tensor(value), dtype, given[0].dtype if given else FLOAT32) for value in values)
    return tensorflow_op("OneHot", x, depth, on, off, axis=axis)


@rule("tf.fill")
def fill(dims: Sizes, value: Operand) -> Any:
    return tensorflow_op("Fill", vector(dims), tensor_of(value))


@rule("tf.zeros")
def zeros(shape: Sizes, dtype: str | None = None) -> Any:
    return fill(shape, typed(as_tensor(0), dtype, FLOAT32))


@rule("tf.ones")
def ones(shape: Sizes, dtype: str | None = None) -> Any:
    return fill(shape, typed(as_tensor(1), dtype, FLOAT32))


@rule("tf.range")
def counted(
    start: Operand, limit: Operand | None = None, delta: Operand = 1, dtype: str | None = None
) -> Any:
    bounds = in_common_type(*((0, start) if limit is None else (start, limit)), delta)
    return tensorflow_op("Range", *(typed(x, dtype) for x in bounds))


@rule("tf.image.resize")
def resize(x: Tensor, size: Sizes, method: str = "bilinear", *, antialias: bool = False) -> Tensor:
    return in_channels_last(lambda image: resized(image, size, method, antialias), x, None)
