"""What the census cannot ask of PyTorch, by the reason."""

import re

from onnxport.formats.pytorch.rules import RULES

EVERY_VALUE = "nan inf -inf -0 extremes"


def aten(names):
    return " ".join(f"aten.{name}" for name in names.split())


EXEMPT = {
    "Tracing takes a free size to be at least 2. An empty batch has a test of its own.": {
        " ".join(RULES.rules): "empty"
    },
    "The order of a sum or a product is not defined, and decides what overflows or is absorbed.": {
        aten(
            """convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d matmul
            linear bilinear addmm addbmm einsum tensordot inner vdot linalg_multi_dot linalg_vecdot sum prod
            mean nansum nanmean var std var_mean std_mean cumsum cumprod hardswish layer_norm
            native_layer_norm upsample_bicubic2d addcmul addcdiv trapezoid cumulative_trapezoid
            gradient _grouped_mm _trilinear"""
        ): "extremes",
        "transformers.grouped_mm_fallback": "extremes",
        aten("native_layer_norm native_group_norm rnn_relu var_mean std_mean trapezoid"): "inf -inf",
        "higher_order.cond": "extremes",
    },
    "PyTorch sorts with `<` there, which leaves the place of NaN to chance.": {
        aten("mode unique_dim"): "nan"
    },
    "C does not define the size of the lowest integer.": {aten("gcd lcm"): "extremes"},
    "PyTorch's vector kernel gives NaN where the quotient overflows.": {aten("remainder fmod"): "extremes"},
    "A weight of zero spreads what is not finite, and each of PyTorch's kernels skips other ones.": {
        aten(
            "upsample_linear1d upsample_bilinear2d upsample_trilinear3d scaled_dot_product_attention"
        ): "nan inf -inf extremes",
        aten("_upsample_bilinear2d_aa _upsample_bicubic2d_aa"): "inf -inf extremes",
    },
    "For NaN its recurrence may give a variable that it never set, and near overflow their order decides.": {
        " ".join(name for name in RULES.rules if "polynomial" in name): "nan extremes"
    },
    "It casts to an integer, and C does not define that out of range.": {
        aten("fake_quantize_per_channel_affine"): "nan inf -inf extremes",
        "quantized_decomposed.quantize_per_tensor quantized_decomposed.quantize_per_channel": "nan",
        " ".join(
            name for name in RULES.rules if re.search("choose_qparams|_per_token|_per_channel_group", name)
        ): EVERY_VALUE,
    },
    "The steps of a factorisation or a Fourier transform are not defined, nor where they turn to NaN.": {
        aten(
            """cholesky_inverse cholesky_solve linalg_cholesky linalg_det linalg_eigvalsh linalg_inv linalg_qr
            linalg_householder_product linalg_matrix_exp linalg_matrix_power linalg_matrix_rank linalg_pinv
            linalg_slogdet linalg_solve linalg_solve_triangular linalg_svdvals linalg_tensorinv logdet
            pinverse _fft_r2c fft_rfft fft_rfft2 fft_rfftn fft_ihfft fft_ihfft2 fft_ihfftn stft istft
            _linalg_svd linalg_cond linalg_eigh linalg_lu linalg_lu_factor linalg_lu_solve linalg_svd
            linalg_tensorsolve lu_solve lu_unpack ormqr svd triangular_solve"""
        ): EVERY_VALUE
    },
    "ONNX leaves open what a coordinate or a score that is not finite picks.": {
        aten("grid_sampler affine_grid_generator"): EVERY_VALUE,
        "torchvision.nms torchvision.roi_align torchvision.roi_pool torchvision.deform_conv2d": EVERY_VALUE,
    },
    "Only training has them, and they are compared on ordinary values alone.": {
        " ".join(name for name in RULES.rules if name.endswith("_backward")): EVERY_VALUE
    },
    "They are random, so only their moments are compared.": {
        aten(
            """bernoulli dropout feature_dropout alpha_dropout feature_alpha_dropout exponential normal
            multinomial normal_functional rand_like randint_like randn_like uniform cauchy geometric
            log_normal rrelu_with_noise_functional"""
        ): EVERY_VALUE
    },
    "PyTorch refuses it, or would fill the memory.": {
        aten("arange one_hot"): "extremes",
        aten("binary_cross_entropy"): "nan inf -inf extremes",
        aten("avg_pool1d"): "divisor_override",
    },
    "Tracing works them out from the sizes, so no function of the tests leaves one in its program.": {
        aten("sym_numel sym_stride sym_storage_offset"): "used"
    },
}
