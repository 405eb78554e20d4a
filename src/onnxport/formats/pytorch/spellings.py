"""The many names of one operator. A rule serves all of an operator's overloads, and its in-place form."""

from typing import NamedTuple

# Each operator, and those that compute the same from arguments of the same names.
_SAME = {
    "abs": "absolute",
    "acos": "arccos",
    "acosh": "arccosh",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "add": "_operator.add",
    "sub": "subtract _operator.sub",
    "mul": "multiply _operator.mul",
    "div": "divide true_divide _operator.truediv",
    "floor_divide": "_operator.floordiv",
    "remainder": "_operator.mod",
    "pow": "float_power _operator.pow",
    "neg": "negative _operator.neg",
    "sqrt": "torch._sym_sqrt torch.sym_sqrt",
    "trunc": "fix",
    "sign": "sgn",
    "maximum": "max.other torch.sym_max",
    "minimum": "min.other torch.sym_min",
    "clamp": "clip clamp_min",
    "eq": "_operator.eq",
    "ne": "not_equal _operator.ne",
    "lt": "less _operator.lt",
    "le": "less_equal _operator.le",
    "gt": "greater _operator.gt",
    "ge": "greater_equal _operator.ge",
    "logical_not": "torch.sym_not",
    "bitwise_and": "__and__ __iand__ _operator.and_",
    "bitwise_or": "__or__ __ior__ _operator.or_",
    "bitwise_xor": "__xor__ __ixor__",
    "bitwise_left_shift": "__lshift__ __ilshift__ _operator.lshift",
    "bitwise_right_shift": "__rshift__ __irshift__ _operator.rshift",
    "where": "torch.sym_ite",
    "nonzero_numpy": "where.default",
    "nonzero": "argwhere",
    "erf": "special_erf",
    "erfc": "special_erfc",
    "erfinv": "special_erfinv",
    "exp2": "special_exp2",
    "expm1": "special_expm1",
    "log1p": "special_log1p",
    "logit": "special_logit",
    "sigmoid": "special_expit",
    "sinc": "special_sinc",
    "xlogy": "special_xlogy",
    "lgamma": "special_gammaln",
    "digamma": "special_digamma special_psi",
    "polygamma": "special_polygamma",
    "i0": "special_i0 special_modified_bessel_i0",
    "special_i1": "special_modified_bessel_i1",
    "logsumexp": "special_logsumexp",
    "logcumsumexp": "_logcumsumexp",
    "igamma": "special_gammainc",
    "mvlgamma": "special_multigammaln",
    "round": "special_round",
    "log_sigmoid": "log_sigmoid_forward",
    "nll_loss": "nll_loss2d",
    "channel_shuffle": "native_channel_shuffle",
    "_weight_norm": "_weight_norm_interface",
    "rms_norm": "_fused_rms_norm",
    "unique_consecutive": "unique_dim_consecutive",
    "fake_quantize_per_tensor_affine": "fake_quantize_per_tensor_affine_cachemask",
    "fake_quantize_per_channel_affine": "fake_quantize_per_channel_affine_cachemask",
    "softmax": "special_softmax",
    "log_softmax": "special_log_softmax",
    "alias": "detach lift_fresh positive resolve_conj resolve_neg contiguous _operator.pos",
    "clone": "lift_fresh_copy",
    "to": "_to_copy type_as torch.sym_float torch.sym_int math.trunc",
    "item": "_local_scalar_dense",
    "conj": "_conj conj_physical _conj_physical",
    "view": "_unsafe_view",
    "bitcast": "view.dtype view_copy.dtype",
    "view_as": "reshape_as",
    "flatten": "ravel",
    "expand": "broadcast_to",
    "movedim": "moveaxis",
    "t": "numpy_T",
    "transpose": "swapdims",
    "cat": "concat concatenate",
    "vstack": "row_stack",
    "split": "unsafe_split",
    "chunk": "unsafe_chunk",
    "split_with_sizes": "unsafe_split_with_sizes",
    "index": "_unsafe_index",
    "index_put": "_unsafe_index_put",
    "matmul": "mm bmm mv dot linalg_matmul _int_mm",
    "outer": "ger",
    "addmm": "baddbmm addmv",
    "trapezoid": "trapz",
    "linalg_inv": "inverse linalg_inv_ex",
    "linalg_det": "det _linalg_det",
    "linalg_slogdet": "slogdet _linalg_slogdet",
    "linalg_cholesky": "cholesky linalg_cholesky_ex",
    "linalg_solve": "linalg_solve_ex _linalg_solve_ex",
    "linalg_lu_factor": "linalg_lu_factor_ex",
    "linalg_eigh": "_linalg_eigh",
    "linalg_householder_product": "orgqr",
    "linalg_matrix_power": "matrix_power",
    "normal_functional": "normal_",
    "scaled_dot_product_attention": "_scaled_dot_product_flash_attention_for_cpu",
    "grid_sampler": "grid_sampler_2d grid_sampler_3d",
    "adaptive_avg_pool2d": "_adaptive_avg_pool2d",
    "adaptive_avg_pool3d": "_adaptive_avg_pool3d",
    "empty": "empty_strided empty_permuted",
    "_native_batch_norm_legit": "native_batch_norm",
}
ALIASES = {alias: name for name, aliases in _SAME.items() for alias in aliases.split()}
# Overloads that are other operators, for which there is no rule.
_APART = frozenset("lstm.data gru.data rnn_tanh.data rnn_relu.data".split())
_AUGMENTED = frozenset("__iand__ __ior__ __ixor__ __ilshift__ __irshift__".split())
# Their names end as those of the views that are copied do.
_NO_VIEWS = frozenset("index_copy _to_copy lift_fresh_copy".split())
# They check what tracing assumed, which ONNX cannot do.
CHECKS = frozenset(
    f"aten.{name}"
    for name in """_assert_scalar _assert_async _assert_tensor_metadata sym_constrain_range
    sym_constrain_range_for_size _linalg_check_errors _print""".split()
)


class Spelling(NamedTuple):
    op: str  # the one that has the rule
    stem: str = ""  # as ATen calls it, without the overload, and without the mark of one that works in place
    is_in_place: bool = False


def spelling(target: str) -> Spelling:
    if not target.startswith("torch.ops."):
        return Spelling(f"aten.{ALIASES[target]}" if target in ALIASES else target)
    namespace, name, overload, *_ = [*target.removeprefix("torch.ops.").split("."), "", ""]
    if namespace != "aten":
        return Spelling(f"{namespace}.{name}")
    if f"{name}.{overload}" in _APART:
        return Spelling(f"aten.{name}.{overload}")
    is_marked = name.endswith("_") and not name.endswith("__")
    stem = name[:-1] if is_marked else name
    plain = stem if stem in _NO_VIEWS else stem.removesuffix("_copy")
    op = ALIASES.get(f"{stem}.{overload}") or ALIASES.get(name) or ALIASES.get(plain, plain)
    return Spelling(f"aten.{op}", stem, is_marked or name in _AUGMENTED)
