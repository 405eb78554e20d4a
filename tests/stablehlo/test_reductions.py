"""Operators whose regions say what they are: reductions, windows and sorts."""

import numpy as np
import pytest

from tests.kit.data import bools, floats, ints, special
from tests.kit.jax import check, check_text, jax, jnp, lax

FIXED_AND_FREE = pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
READS_SIGNS = "the opset is 26, not 18: the sign of a NaN, which --no-strict leaves unread"
TIES = np.round(floats(4, 9) * 2) / 2


def shapes(free, *specs):
    return specs if free else None


@FIXED_AND_FREE
def test_reductions(free):
    def functions(x):
        from_five = lax.reduce(x, 5.0, lax.add, (1,))
        both = lax.reduce((x, x), (0.0, -np.inf), lambda a, b: (a[0] + b[0], lax.max(a[1], b[1])), (0,))
        return [
            x.sum(),
            x.prod(1),
            x.max(0),
            x.min((0, 1)),
            x.mean(0),
            x.argmax(0),
            x.argmin(1),
            from_five,
            both,
        ]

    check(functions, TIES, shapes=shapes(free, "n, _"), more=[[TIES[:1]]] if free else [])


@FIXED_AND_FREE
def test_reductions_of_integers_and_booleans(free):
    def functions(k, truths):
        bitwise = [
            lax.reduce(k, np.int32(start), f, (0,))
            for start, f in ((0, lax.bitwise_xor), (-1, lax.bitwise_and))
        ]
        return [k.sum(1), k.prod(0), k.argmax(1), truths.any(0), truths.all(1), truths.argmax(0), *bitwise]

    check(functions, ints(5, 3, dtype="int32"), bools(5, 3), shapes=shapes(free, "n, _", "n, _"))


def test_a_reduction_keeps_the_order_of_its_elements():
    def last_positive(a, b):
        return lax.select(b > 0, b, a)

    check(lambda x: lax.reduce(x, 0.0, last_positive, (1,)), floats(6, 7))


@FIXED_AND_FREE
def test_running_totals(free):
    def functions(x):
        kinds = [lax.cumsum, lax.cumprod, lax.cummax, lax.cummin]
        return [kind(x, axis, reverse) for kind in kinds for axis, reverse in ((0, False), (1, True))]

    check(functions, floats(5, 6), shapes=shapes(free, "n + 1, _"), more=[[floats(2, 6)]] if free else [])


def test_a_running_total_by_any_region():
    check(lambda x: lax.cumlogsumexp(x, 1), floats(2, 11), skip=True)


@FIXED_AND_FREE
def test_windows(free):
    def functions(x):
        return [
            lax.reduce_window(
                x, 0.0, lax.add, (1, 2, 3), (1, 1, 2), ((0, 0), (1, 0), (2, 1)), window_dilation=(1, 2, 1)
            ),
            lax.reduce_window(x, np.inf, lax.min, (2, 2, 2), (1, 2, 1), "SAME"),
            lax.reduce_window(
                x, -np.inf, lax.max, (2, 1, 9), (2, 1, 1), ((1, 1), (0, 0), (-1, 2)), (1, 2, 2)
            ),
            lax.reduce_window(x, 1.0, lax.mul, (1, 2, 1), (1, 1, 1), "VALID"),
        ]

    check(functions, floats(3, 5, 6), shapes=shapes(free, "n + 1, _, _"))


@FIXED_AND_FREE
def test_pools(free):
    def functions(x):
        def pool(x, start, kind, padding):
            return lax.reduce_window(x, start, kind, (1, 3, 2, 1), (1, 2, 2, 1), padding)

        sums = pool(x, 0.0, lax.add, "SAME")
        first = lax.reduce_window(x, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 1, 1), "VALID")
        means = pool(x, 0.0, lax.add, ((0, 0), (1, 1), (0, 1), (0, 0))) / 6
        return [
            pool(x, -np.inf, lax.max, "SAME"),
            first,
            means,
            sums / pool(jnp.ones_like(x), 0.0, lax.add, "SAME"),
        ]

    more = [[floats(1, 4, 5, 3)]] if free else []
    # Where a NaN goes in MaxPool is the runtime's choice.
    check(
        functions,
        floats(2, 7, 6, 3),
        shapes=shapes(free, "n, h + 3, w + 2, _"),
        more=more,
        skip=["nan", "mixed"],
    )


def test_the_gradient_of_a_pool():
    def gradients(x, padding):
        def pool(x):
            return lax.reduce_window(x, -np.inf, lax.max, (2, 3), (1, 2), padding)

        return jax.grad(lambda x: (pool(x) ** 2).sum())(x)

    check(lambda x: [gradients(x, "SAME"), gradients(x, "VALID")], TIES, skip=True)


def test_select_and_scatter_never_chooses_padding():
    body = """
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %y = "stablehlo.select_and_scatter"(%a, %b, %zero) ({
    ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %keeps = stablehlo.compare GE, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %keeps : tensor<i1>
    }, {
    ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %sum = stablehlo.add %p, %q : tensor<f32>
        stablehlo.return %sum : tensor<f32>
    }) {window_dimensions = array<i64: 3>, window_strides = array<i64: 2>,
        padding = dense<[[1, 2]]> : tensor<1x2xi64>}
        : (tensor<12xf32>, tensor<7xf32>, tensor<f32>) -> tensor<12xf32>
    """
    check_text(body, floats(12, high=0), floats(7), gives={"y": "tensor<12xf32>"})


@FIXED_AND_FREE
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sorting(free, dtype):
    def functions(x, k):
        by_two = lax.sort((k, x, k[::-1]), num_keys=2)
        return [
            jnp.sort(x),
            jnp.argsort(x, 0),
            jnp.argsort(x, descending=True),
            by_two,
            lax.top_k(x, 3),
            lax.top_k(k, 2),
        ]

    x, k = TIES.astype(dtype), ints(4, 9, high=3, dtype="int32")
    check(
        functions,
        x,
        k,
        shapes=shapes(free, "n, _", "n, _"),
        more=[[np.resize(special(dtype), x.shape), k]],
        warns=READS_SIGNS,
    )


@FIXED_AND_FREE
def test_the_largest_few(free):
    def functions(x):
        k = x.shape[1] - 2
        return [lax.top_k(x, k), lax.approx_max_k(x, k), lax.approx_min_k(x, 2, 0)]

    check(functions, floats(4, 9), shapes=shapes(free, "_, n + 3"), warns=READS_SIGNS)


def test_top_k_as_older_releases_wrote_it():
    def smallest(x):
        values, positions = lax.top_k(-x, 2)
        return -values, positions

    body = """
    %y:2 = stablehlo.custom_call @mhlo.topk(%a)
        {mhlo.attributes = {k = 2 : i64, largest = false}, mhlo.version = 1}
        : (tensor<3x5xf32>) -> (tensor<3x2xf32>, tensor<3x2xi32>)
    """
    check_text(
        body,
        floats(3, 5),
        warns=READS_SIGNS,
        gives={"y#0": "tensor<3x2xf32>", "y#1": "tensor<3x2xi32>"},
        like=smallest,
        skip=True,
    )


@pytest.mark.parametrize("length", [1, 8, 13])
def test_sorting_by_any_comparator(length):
    rows = f"tensor<{length}x2xf32>"
    body = f"""
    %y = "stablehlo.sort"(%a) ({{
    ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %m = stablehlo.abs %p : tensor<f32>
        %n = stablehlo.abs %q : tensor<f32>
        %before = stablehlo.compare GT, %m, %n : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %before : tensor<i1>
    }}) {{dimension = 0 : i64, is_stable = true}} : ({rows}) -> {rows}
    """
    check_text(body, np.round(floats(length, 2)), gives={"y": rows}, skip=True)


def test_a_region_that_is_not_element_wise():
    body = """
    %y = "stablehlo.map"(%a, %b) ({
    ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %less = stablehlo.compare LT, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
        %r = "stablehlo.if"(%less) ({ stablehlo.return %q : tensor<f32> }, {
            %minus = stablehlo.negate %p : tensor<f32>
            stablehlo.return %minus : tensor<f32>
        }) : (tensor<i1>) -> tensor<f32>
        stablehlo.return %r : tensor<f32>
    }) {dimensions = array<i64: 0, 1>} : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
    """
    check_text(body, floats(3, 4), floats(3, 4, seed=1), gives={"y": "tensor<3x4xf32>"})


def test_batch_norms():
    image, vector = "tensor<4x3x5xf32>", "tensor<3xf32>"
    attrs = "{epsilon = 0.01 : f32, feature_index = 1 : i64}"
    body = f"""
    %t:3 = "stablehlo.batch_norm_training"(%a, %b, %c) {attrs}
        : ({image}, {vector}, {vector}) -> ({image}, {vector}, {vector})
    %y = "stablehlo.batch_norm_inference"(%a, %b, %c, %b, %c) {attrs}
        : ({image}, {vector}, {vector}, {vector}, {vector}) -> {image}
    %g:3 = "stablehlo.batch_norm_grad"(%a, %b, %b, %c, %d) {attrs}
        : ({image}, {vector}, {vector}, {vector}, {image}) -> ({image}, {vector}, {vector})
    """
    gives = {f"{name}#{k}": vector if k else image for name in "tg" for k in range(3)} | {"y": image}
    check_text(body, floats(4, 3, 5), floats(3), floats(3, low=0.5), floats(4, 3, 5, seed=1), gives=gives)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_nan_whose_sign_bit_is_set_is_the_smallest(dtype):
    x = np.array([[1, -np.nan, np.inf, np.nan, -np.inf, -0.0, 0]], dtype)
    check(lambda x: [lax.top_k(x, 7), lax.top_k(-x, 2)], x, warns=READS_SIGNS)
