"""What the census cannot ask of JAX, by the reason."""

from onnxport.formats.stablehlo.rules import RULES

NON_FINITE = "nan inf -inf"


def named(stems):
    return " ".join(f"stablehlo.{stem}" for stem in stems.split())


def lapack(routines):
    return " ".join(f"lapack_{letter}{routine}_ffi" for routine in routines.split() for letter in "sd")


EXEMPT = {
    "A free size is at least 1 in JAX. Tensors with a fixed size of 0 have a test of their own.": {
        " ".join(RULES.rules): "empty"
    },
    "The order of a sum or a product is not defined, and decides what overflows or is absorbed.": {
        named(
            "reduce reduce_window dynamic_reduce_window dot dot_general convolution dynamic_conv"
        ): "extremes",
        named("einsum") + " chlo.ragged_dot": "extremes",
        named("batch_norm_inference batch_norm_training batch_norm_grad"): "inf -inf extremes",
    },
    "The steps of a Fourier transform are not defined, and decide where an infinity turns to NaN.": {
        named("fft"): f"{NON_FINITE} extremes"
    },
    "The steps of a factorisation are not defined, nor which pivot a NaN is.": {
        lapack("getrf geqrf orgqr gehrd sytrd gtsv trsm potrf"): f"{NON_FINITE} extremes",
        named("cholesky triangular_solve"): f"{NON_FINITE} extremes",
        lapack("gesdd syevd"): "inf -inf extremes",
    },
    "The comparator gives NaN and -0 no place, and XLA swaps it for one that does.": {
        "ApproxTopK stablehlo.dynamic_approx_top_k": "nan -0"
    },
    "XLA's series gives NaN for an infinite operand, and either NaN or an infinity at a pole.": {
        "chlo.zeta chlo.polygamma": "inf -inf -0"
    },
    "JAX masks both operands of a ragged product, and a mask of zeros does not hide what is not finite.": {
        "chlo.ragged_dot": NON_FINITE
    },
    "The operand is a size, which would exhaust the memory.": {
        named("dynamic_iota set_dimension_size"): "extremes"
    },
    "JAX cannot read quantized types. The StableHLO project's own programs check them, in a benchmark.": {
        named("uniform_quantize uniform_dequantize"): "used"
    },
    "Its numbers are the runtime's, so only their distribution is tested.": {named("rng"): "used"},
    "That is LiteRT's meaning, and is compared with LiteRT.": {named("scatter"): "crops_slices"},
}
