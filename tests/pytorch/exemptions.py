"""What the census cannot ask of PyTorch, by the reason."""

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
            native_layer_norm upsample_bicubic2d addcmul trapezoid cumulative_trapezoid"""
        ): "extremes",
        aten("native_layer_norm native_group_norm rnn_relu var_mean std_mean"): "inf -inf",
        "higher_order.cond": "extremes",
    },
    "PyTorch's vector kernel gives NaN where the quotient overflows.": {aten("remainder fmod"): "extremes"},
    "ONNX leaves open whether NaN wins a pool.": {
        aten(f"max_pool{n}d max_pool{n}d_with_indices adaptive_max_pool{n}d"): "nan" for n in (1, 2, 3)
    },
    "A weight of zero spreads what is not finite, and each kernel skips other ones.": {
        aten(
            """upsample_linear1d upsample_bilinear2d upsample_trilinear3d _upsample_bilinear2d_aa
            _upsample_bicubic2d_aa scaled_dot_product_attention"""
        ): "nan inf -inf extremes"
    },
    "They are compared inside their domains. At poles and beyond, NaN and the infinities may be swapped.": {
        aten("special_zeta polygamma"): EVERY_VALUE,
        " ".join(name for name in RULES.rules if "polynomial" in name): "nan extremes",
    },
}
