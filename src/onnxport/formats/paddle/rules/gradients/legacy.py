"""The gradients in a Paddle 2 program, as spellings of PIR's rules.

A prime stands for `@GRAD`, and `_` for an operand that only PIR has.
"""

from onnxport.formats.paddle.spellings import spelt_as

_OF_OPERAND = """
    abs acos acosh asin asinh atan atanh celu cos cosh cumsum digamma erf gelu lgamma log log10 log1p log2
    logit logsigmoid mish sin sinh softplus softshrink softsign square stanh tan tanh_shrink thresholded_relu
"""
_OF_RESULT = "erfinv exp expm1 log_softmax reciprocal relu rsqrt selu sigmoid softmax sqrt tanh"
_OF_PAIRS = {
    "add": "elementwise_add",
    "subtract": "elementwise_sub",
    "multiply": "elementwise_mul",
    "elementwise_pow": "elementwise_pow",
    "bmm": "bmm",
    "dot": "dot",
}
_CONVOLUTIONS = "conv2d conv3d depthwise_conv2d conv2d_transpose"
_BOUNDS = "starts=StartsTensor|StartsTensorList*, ends=EndsTensor|EndsTensorList*"
_FLIPS = "transpose_x=trans_x, transpose_y=trans_y"
_SIZES = "X, OutSize, SizeTensor*, Scale, Out'"
_STEPS = "strides=StridesTensor|StridesTensorList*"
# A gradient copies all the attributes of its forward operator.
_FORWARD_ONLY = frozenset("axes data_format in_dtype num out_dtype shape start_axis stop_axis".split())

_SPELLINGS = {
    **{f"{name}_grad(X, Out') -> X'": name for name in _OF_OPERAND.split()},
    **{f"{name}_grad(Out, Out') -> X'": name for name in _OF_RESULT.split()},
    **{f"{legacy}_grad(X, Y, Out') -> X', Y'": name for name, legacy in _OF_PAIRS.items()},
    **{f"{name}_grad(Input, Filter, Output') -> Input', Filter'": name for name in _CONVOLUTIONS.split()},
    **{f"{kind}_interp_v2_grad({_SIZES}) -> X'": f"{kind}_interp" for kind in ("bilinear", "nearest")},
    "elementwise_div_grad(X, Y, Out, Out') -> X', Y'": "divide",
    "elementwise_max_grad(X, Y, Out') -> X', Y'": "maximum",
    "elementwise_min_grad(X, Y, Out') -> X', Y'": "minimum",
    "cross_grad(X, Y, Out', axis=dim) -> X', Y'": "cross",
    "atan2_grad(X1, X2, Out') -> X1', X2'": "atan2",
    "pow_grad(X, Out', y=factor) -> X'": "pow",
    "clip_grad(X, Out', low=Min|min, high=Max|max) -> X'": "clip",
    "where_grad(Condition, X, Y, Out') -> X', Y'": "where",
    "brelu_grad(X, Out') -> X'": "hardtanh",
    "elu_grad(X, Out, Out') -> X'": "elu",
    "hard_sigmoid_grad(Out, Out') -> X'": "hardsigmoid",
    "leaky_relu_grad(X, Out', negative_slope=alpha) -> X'": "leaky_relu",
    "prelu_grad(X, Alpha, Out') -> X', Alpha'": "prelu",
    "silu_grad(X, Out, Out') -> X'": "silu",
    f"matmul_v2_grad(X, Y, Out', {_FLIPS}) -> X', Y'": "matmul",
    "reduce_sum_grad(X, Out', axis=dim, dtype=out_dtype) -> X'": "sum",
    "reduce_mean_grad(X, Out', axis=dim, dtype=out_dtype) -> X'": "mean",
    "reduce_max_grad(X, Out, Out', axis=dim) -> X'": "max",
    "reduce_min_grad(X, Out, Out', axis=dim) -> X'": "min",
    "logsumexp_grad(X, Out, Out') -> X'": "logsumexp",
    "p_norm_grad(X, Out, Out') -> X'": "p_norm",
    "reshape2_grad(XShape, Out') -> X'": "reshape",
    "squeeze2_grad(XShape, Out') -> X'": "reshape",
    "unsqueeze2_grad(XShape, Out') -> X'": "reshape",
    "flatten_contiguous_range_grad(XShape, Out') -> X'": "reshape",
    "transpose2_grad(Out', perm=axis) -> X'": "transpose",
    "concat_grad(X*, Out', axis=AxisTensor) -> X'*": "concat",
    "stack_grad(X*, Y') -> X'*": "stack",
    "unstack_grad(Y'*) -> X'": "unstack",
    f"slice_grad(Input, Out', {_BOUNDS}) -> Input'": "slice",
    f"strided_slice_grad(Input, Out', {_BOUNDS}, {_STEPS}) -> Input'": "strided_slice",
    "expand_v2_grad(X, Out', shape=Shape|expand_shapes_tensor*) -> X'": "expand",
    "tile_grad(X, Out', repeat_times=RepeatTimes|repeat_times_tensor*) -> X'": "tile",
    "pad3d_grad(X, Out', paddings=Paddings, pad_value=value) -> X'": "pad3d",
    "gather_grad(X, Index, Out', axis=Axis) -> X'": "gather",
    "gather_nd_grad(X, Index, Out') -> X'": "gather_nd",
    "index_select_grad(X, Index, Out', axis=dim) -> X'": "index_select",
    "scatter_nd_add_grad(Index, Updates, Out') -> X', Updates'": "scatter_nd_add",
    "pool2d_grad(X, Out, Out') -> X'": "pool2d",
    "layer_norm_grad(X, Scale, Bias, _, _, Y') -> X', Scale', Bias'": "layer_norm",
    "batch_norm_grad(X, Scale, Bias, Mean, Variance, Y') -> X', Scale', Bias'": "batch_norm",
    "dropout_grad(_, Out', p=dropout_prob, mode=dropout_implementation) -> X'": "dropout",
    "tanh_grad_grad(Out, grad_out, grad_x') -> Out', grad_out'": "tanh_double",
    "sigmoid_grad_grad(Out, fwd_grad_out, grad_x') -> Out', fwd_grad_out'": "sigmoid_double",
    "sin_double_grad(X, grad_out, grad_x') -> X', grad_out'": "sin_double",
    "cos_double_grad(X, grad_out, grad_x') -> X', grad_out'": "cos_double",
    "log_grad_grad(X, grad_out, grad_x') -> X', grad_out'": "log_double",
    "square_grad_grad(X, grad_out, grad_x') -> X', grad_out'": "square_double",
    "softplus_double_grad(X, grad_out, grad_x') -> X', grad_out'": "softplus_double",
    "relu_grad_grad(Out, grad_x') -> grad_out'": "relu_double",
    "reshape2_grad_grad(DOut, DDX) -> DDOut": "reshape_double",
    "elementwise_add_grad_grad(Y, DOut, DDX, DDY) -> DDOut": "add_double",
    "elementwise_sub_grad_grad(Y, DOut, DDX, DDY) -> DDOut": "subtract_double",
    "elementwise_mul_grad_grad(X, Y, DOut, DDX, DDY) -> X', Y', DDOut": "multiply_double",
    f"matmul_v2_grad_grad(X, Y, grad_out, grad_x', grad_y', {_FLIPS}) -> X', Y', grad_out'": "matmul_double",
}


def register() -> None:
    for spelling, name in _SPELLINGS.items():
        spelt_as(f"{name}_grad", spelling.replace("'", "@GRAD"), _FORWARD_ONLY)
