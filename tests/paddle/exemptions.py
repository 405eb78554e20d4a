"""What the census cannot ask of Paddle, by the reason."""

NON_FINITE = "nan inf -inf"
EDGES = f"{NON_FINITE} -0 extremes empty"


def both(names):
    """Operators that have one name in both spellings."""
    return " ".join(f"{name} pd_op.{name}" for name in names.split())


def gradients(names):
    return " ".join(f"pd_op.{name}_grad" for name in names.split())


RESIZES = " ".join(
    f"{kind}_interp {kind}_interp_v2 pd_op.{kind}_interp"
    for kind in ("linear", "bilinear", "trilinear", "bicubic")
)
FAKE_QUANTIZERS = both(
    "fake_quantize_range_abs_max "
    + " ".join(
        f"fake_{kind}_abs_max fake_channel_wise_{kind}_abs_max fake_{kind}_moving_average_abs_max"
        for kind in ("quantize", "quantize_dequantize")
    )
)
FUSED = " ".join(
    f"{name} onednn_op.{name}" for name in ("fc", "fused_conv2d", "fused_matmul", "fused_elementwise_add")
)
EXEMPT = {
    "The order of sums and products is not defined, and decides what overflows or is absorbed.": {
        "reduce_sum pd_op.sum reduce_mean pd_op.mean data_norm pd_op.reduce_as": "extremes",
        "matmul_v2 mul fc pd_op.baddbmm bilinear_tensor_product pd_op.bilinear": "extremes",
        both("matmul addmm einsum mv bmm group_norm instance_norm gelu"): "extremes",
        f"pd_op.conv2d_grad {FUSED} {both('solve')}": "extremes",
        gradients(
            "conv3d conv2d_transpose conv3d_transpose linear_v2 bilinear det triangular_solve"
        ): "extremes",
        gradients("addmm einsum solve depthwise_conv2d conv2d_grad conv3d_double"): "extremes",
        gradients("pow_triple matmul_triple multiply_triple"): "extremes",
        "pd_op.erf_grad pd_op.elementwise_pow_grad pd_op.sigmoid_double_grad": "mixed",
        both("matrix_power multi_dot") + " pd_op.matrix_power_grad": "inf -inf extremes",
        "hard_swish pd_op.hardswish pd_op.swiglu": "extremes",
        both("dequantize_linear fake_dequantize_max_abs fake_channel_wise_dequantize_max_abs"): "extremes",
    },
    "How a transform is factored is not defined, and decides which parts a value reaches.": {
        both("fft_r2c fft_c2c fft_c2r"): f"{NON_FINITE} extremes"
    },
    "The order of elimination is not defined, nor which pivot a NaN is.": {
        both("inverse"): "nan",
        gradients("inverse solve det"): "nan",
    },
    "LAPACK's answer is not defined for these, and an iteration may never end.": {
        both("qr lu svd eigh matrix_rank")
        + " pd_op.svdvals pd_op.matrix_rank_atol_rtol": f"{NON_FINITE} extremes"
    },
    "The kernels compare with <, so where NaN ranks depends on the order in which they meet it.": {
        both("pool2d pool3d max_pool2d_with_index max_pool3d_with_index maxout roi_pool"): "nan",
        "reduce_max reduce_min reduce_amax reduce_amin top_k collect_fpn_proposals": "nan",
        both("logcumsumexp dist p_norm searchsorted put_along_axis crf_decoding nms"): "nan",
        "generate_proposals generate_proposals_v2 pd_op.generate_proposals": "nan",
        "graph_send_recv pd_op.send_u_recv": "mixed",
        gradients("segment_pool send_u_recv max_pool2d_with_index pool2d_double unpool dist p_norm"): "nan",
        both("viterbi_decode"): NON_FINITE,  # its masks make NaN of an infinity
    },
    "The sort is not stable, so scores that are equal or NaN come in no defined order.": {
        both("matrix_nms"): "nan inf",
        both("mode"): "nan",
        "top_k_v2 pd_op.topk kthvalue pd_op.kthvalue pd_op.median pd_op.nanmedian": "mixed",
    },
    "A fused kernel passes on a NaN of which the relu that it replaces makes 0.": {
        "fusion_repeated_fc_relu pd_op.fusion_repeated_fc_relu fc onednn_op.fc": NON_FINITE
    },
    "Paddle 2.6 gives NaN at zero, and 3.3 an infinity.": {
        both("digamma"): "-0 mixed",
        gradients("lgamma gammaln digamma"): "-0",
    },
    "Paddle 3 checks no position or size against an empty operand, and gives what its memory held.": {
        "pd_op.slice pd_op.set_value_ pd_op.set_value_with_tensor_ pd_op.reshape": "empty",
        "pd_op.max pd_op.min pd_op.lu_unpack pd_op.hinge_loss": "empty",
        gradients("max crop roi_align send_u_recv segment_pool"): "empty",
    },
    "The vector kernel makes NaN of the root of infinity, and the scalar one does not.": {
        both("sqrt"): "inf mixed",
        both("norm"): "inf -inf extremes",
        gradients("acosh asinh sqrt_double rsqrt_double"): "inf -inf extremes",
    },
    "The vector kernel makes 0 of the root of -0, and the scalar one keeps the sign.": {
        gradients("sqrt sqrt_double"): "-0 mixed"
    },
    "The vector kernel's exp never reaches 0, which shows when a huge operand multiplies it.": {
        "pd_op.silu_grad": "inf -inf extremes",
        gradients("exp logsigmoid elu softplus_double"): "mixed",
        gradients("logsumexp elu_double celu_double cross_entropy_with_softmax"): "inf -inf extremes",
    },
    "The vector kernel loses the sign of an odd power of minus infinity, and the scalar one does not.": {
        both("pow"): "mixed"
    },
    "The kernel for the last axis makes a number of an infinite logit, and that for other axes NaN.": {
        both("softmax") + " pd_op.softmax_grad": "nan inf"
    },
    "The CPU kernel counts no logit as more than 64 below the largest, and the GPU's does.": {
        both("softmax") + " pd_op.softmax_grad": "extremes"
    },
    "The CPU kernel does not subtract the largest logit, and overflows where the GPU's does not.": {
        both("sequence_softmax"): "inf extremes mixed"
    },
    "Which neighbours a kernel multiplies by a weight of zero is not defined.": {
        RESIZES: f"{NON_FINITE} extremes",
        gradients(
            "linear_interp bilinear_interp trilinear_interp bicubic_interp grid_sample"
        ): f"{NON_FINITE} extremes",
    },
    "A gradient's terms can be arranged in many ways, which decides what elements such a value reaches.": {
        gradients("cumprod logcumsumexp instance_norm group_norm"): f"{NON_FINITE} extremes"
    },
    "The CPU kernel finds the normalised operand again by dividing by the scale, and the GPU's does not.": {
        gradients("group_norm"): "-0"
    },
    "The kernel casts a position to an integer, which C++ leaves undefined for these.": {
        "deformable_conv_v1 " + both("deformable_conv"): "mixed",
        both("histogram"): f"{NON_FINITE} extremes",
    },
    "They stand for kernels that compute in integers, which have no such value.": {
        both("quantize_linear"): "nan",
        FAKE_QUANTIZERS: f"{NON_FINITE} extremes",
    },
    "Paddle 3 skips the kernel for an empty operand, and gives zeros or a shape that it does not declare.": {
        "pd_op.prior_box pd_op.cummax pd_op.cummin pd_op.full_batch_size_like": "empty",
        "pd_op.histogram": "empty",
        "pd_op.generate_proposals pd_op.box_coder pd_op.distribute_fpn_proposals": "empty",
    },
    "Paddle cannot build it with a dynamic batch.": {
        both("matrix_power"): "empty",
        gradients("matrix_power fold"): "empty",
    },
    "Paddle refuses an empty operand on the way to it, or in the kernel itself.": {
        gradients(
            "add_triple matmul_triple reshape_double affine_grid index_put scatter scatter_nd_add"
        ): "empty"
    },
    "The kernel ends the process.": {
        gradients("conv2d_grad conv3d_double"): "empty",
        both("collect_fpn_proposals im2sequence segment_pool viterbi_decode lookup_table"): "empty",
        both("unique_consecutive affine_channel quantize_linear dequantize_linear"): "empty",
        both("fake_channel_wise_dequantize_max_abs") + f" {FAKE_QUANTIZERS}": "empty",
    },
    "They run only on a GPU, so they are compared with their formulas.": {
        both("flash_attn rms_norm") + " pd_op.fused_rms_norm_ext pd_op.fused_rms_norm_quant": EDGES,
        "flash_attn": "_seed",
    },
    "Only Paddle 1 has them, and the tests have but one run that it recorded.": {
        "cos_sim expand_as one_hot pad2d": EDGES,
        "pad2d": "data_format",
    },
    "Only Paddle Inference's optimiser fills the slot, or only training; Paddle's API cannot.": {
        "conv2d conv2d_transpose": "bias",
        "fake_channel_wise_quantize_dequantize_abs_max": "stored_scale",
        "pd_op.full_int_array": "dtype",
        " ".join(f"fused_elementwise_{name}" for name in ("add", "sub", "mul", "div")): "axis",
    },
    "Paddle 2.6 no longer heeds it.": {"elementwise_max_grad elementwise_min_grad": "axis"},
    "The rule refuses the setting, so there is nothing to compare.": {
        f"quantize_linear rnn {FAKE_QUANTIZERS}": "is_test",
        "sequence_conv": "context_stride",
        "fusion_gru": "origin_mode gate_activation",
    },
    "The operand is a shape, a count or a weight, so such a value is an error or fills the memory.": {
        "empty eye linspace gather_tree": "extremes empty",
        "range multinomial": EDGES,
        "read_from_array": "extremes",
    },
    "The result is random, so it is compared by its distribution on plain operands.": {
        both("bernoulli gumbel_softmax") + " exponential": EDGES
    },
    "The operator reads only the positions of the best scores.": {both("accuracy"): EDGES},
    "The operand is a single value, which is never empty.": {
        "conditional_block increment read_from_array write_to_array select_input": "empty"
    },
    "Paddle's kernel bounds the operand of a gate, and so loses some NaNs.": {
        both("gru lstm") + " fusion_gru fusion_lstm": "nan"
    },
    "Paddle takes an empty sequence only in a batch, and ONNX takes one sequence at a time.": {
        "sequence_concat sequence_conv sequence_expand sequence_pad sequence_pool sequence_reshape": "empty",
        "sequence_enumerate sequence_erase sequence_slice": "empty",
        "fusion_gru fusion_lstm fusion_seqconv_eltadd_relu fusion_seqpool_concat": "empty",
        "sequence_reverse sequence_softmax sequence_unpad gru lstm multiclass_nms": "empty",
    },
    "A known difference: onnxruntime's LSTM and GRU end the process on an empty batch.": {
        both("rnn"): "empty"
    },
    "A known difference: onnxruntime's recurrent kernels lose a NaN that infinities make inside them.": {
        both("rnn gru lstm") + " fusion_gru fusion_lstm": "inf -inf extremes"
    },
}
