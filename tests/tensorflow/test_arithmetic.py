"""Elementwise operators, reductions and linear algebra."""

import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import bools, floats, ints, special
from tests.kit.tensorflow import TENSORFLOW, Call, check, fixed, raw, texts, tf

INTEGER_TYPES = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
UNARY = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf IsNan Log
    Log1p Neg Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh
""".split()
BINARY = """
    Add AddV2 Sub Mul Div RealDiv DivNoNan MulNoNan Xdivy Xlogy Xlog1py SquaredDifference Equal NotEqual
    Less LessEqual Greater GreaterEqual
""".split()


def each(names, *keywords):
    return lambda *inputs: [getattr(raw, name)(**dict(zip(keywords, inputs, strict=True))) for name in names]


def test_unary_operators_on_ordinary_and_special_values():
    check(each(UNARY, "x"), np.concatenate([floats(20), special()]))


def test_unary_operators_in_float64():
    check(each(UNARY, "x"), floats(30, dtype="float64"))


def test_binary_operators_on_every_pair_of_special_values():
    check(each(BINARY, "x", "y"), special()[:, None], special())


def test_atan2_and_pow():
    check(lambda a, b: raw.Atan2(y=a, x=b), special()[:, None], special())
    check(each(["Pow", "Maximum", "Minimum"], "x", "y"), floats(4, 1, low=0.1), floats(5))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_functions(dtype):
    names = ["Lgamma", "Digamma", "BesselI0", "BesselI0e", "BesselI1", "BesselI1e"]
    x = np.concatenate([floats(20, low=-6, high=9), [1, 2, 1e-6, 60]]).astype(dtype)
    check(each(names, "x"), x)
    p = np.concatenate([floats(20, low=0, high=1), [0, 1, 0.5, 1e-6, 0.99999]]).astype(dtype)
    check(lambda p: [raw.Ndtri(x=p), raw.Erfinv(x=p), raw.Erfinv(x=-p)], p)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_erfc_keeps_its_digits_in_the_tail(dtype):
    check(tf.math.erfc, np.linspace(-2, 8, 60, dtype=dtype), atol=0)


def test_gelu_needs_no_tail():
    assert op_counts(check(tf.nn.gelu, floats(20)).model).total() <= 5


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
def test_division_of_negative_numbers(dtype):
    names = ["FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod", "Mod", "Div"]
    check(
        each(names, "x", "y"), np.arange(-7, 8, dtype=dtype)[:, None], np.array([-3, -2, -1, 1, 2, 5], dtype)
    )


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_the_lowest_integer_over_minus_one_wraps_around(dtype):
    names = ["FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod", "Mod", "Div"]
    check(each(names, "x", "y"), np.array([np.iinfo(dtype).min, 7], dtype), np.array(-1, dtype))


def test_float_floor_division_rounds_the_quotient_first():
    check(each(["FloorDiv"], "x", "y"), np.float32([1.0, -1.0]), np.float32(0.1))


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_bits(dtype):
    x, y = ints(6, 1, low=-100, high=100).astype(dtype), np.array([0, 1, 3, 7, 9, 70], dtype)
    binary = each(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"], "x", "y")
    check(lambda x, y: binary(x, y) + each(["Invert", "PopulationCount"], "x")(x), x, y)


def test_logic():
    check(
        lambda a, b: [*each(["LogicalAnd", "LogicalOr", "Equal"], "x", "y")(a, b), ~a], bools(3, 4), bools(4)
    )


@pytest.mark.parametrize(
    "values",
    [special(), ints(12), ints(12, dtype="uint8"), bools(12), texts(*"abcdefghijkl")],
    ids=lambda x: x.dtype.name,
)
def test_select_takes_rows_and_leaks_nothing(values):
    def build(rows, cells, a, b):
        return [raw.Select(condition=c, x=a, y=b) for c in (rows, cells, rows[0])] + [
            tf.where(rows[:, None], a, b[0])
        ]

    check(build, bools(3, seed=1), bools(3, 4), values.reshape(3, 4), values[::-1].reshape(3, 4))


def test_casts():
    targets = ["float16", "float64", "int8", "int32", "int64", "bool"]
    check(
        lambda x, n: [tf.cast(v, t) for v in (x, n) for t in targets],
        floats(9, low=-90, high=90),
        ints(9, low=-300, high=300, dtype="int32"),
    )


def test_bitcasts():
    def build(x, octets):
        return [tf.bitcast(x, t) for t in ("int32", "uint8", "int16")] + [tf.bitcast(octets, "int32")]

    check(build, floats(3, 2), fixed(ints(3, 4, high=256), "uint8"), opset=26)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_reductions(dtype, keep):
    def build(x):
        names, axes = (
            ["Sum", "Prod", "Mean", "Max", "Min", "EuclideanNorm"],
            [0, [-1, 0], tf.constant([], "int32")],
        )
        numbers = [
            getattr(raw, n)(input=x, axis=a, keep_dims=keep)
            for n in names
            for a in axes[: 2 + (n != names[-1])]
        ]
        return numbers + [op(input=x > -2, axis=a, keep_dims=keep) for op in (raw.All, raw.Any) for a in axes]

    check(build, floats(2, 3, 4).astype(dtype))


@pytest.mark.parametrize("op", ["Cumsum", "Cumprod", "CumulativeLogsumexp"])
def test_running_totals(op):
    flags = [False, True]
    check(
        lambda x: [getattr(raw, op)(x=x, axis=-1, exclusive=e, reverse=r) for e in flags for r in flags],
        floats(2, 5),
    )


ROWS, SORTED_IDS, SQUARE = (
    floats(6, 2),
    np.int32([0, 0, 2, 2, 2, 3]),
    floats(2, 4, 4) + np.float32(np.eye(4) * 2),
)
DIAGONALS = {"diagonal": fixed(floats(2, 3, 3)), "k": (-1, 1)}
CALLS = [
    Call("AddN", inputs=[floats(3), floats(3, seed=1), floats(3, seed=2)]),
    Call("AccumulateNV2", inputs=[fixed(floats(3)), fixed(floats(3, seed=1))], shape=(3,)),
    Call("ClipByValue", t=floats(9), clip_value_min=-1.0, clip_value_max=2.0),
    Call("ClipByValue", t=floats(9), clip_value_min=floats(9, seed=1), clip_value_max=floats(9, seed=2)),
    Call("Equal", x=fixed(ints(2)), y=fixed(ints(3)), incompatible_shape_error=False),
    Call("Pow", x=ints(6, low=-4, high=4, dtype="int32"), y=ints(6, high=5, dtype="int32")),
    Call("ApproximateEqual", x=floats(20), y=floats(20, seed=1), tolerance=2.0),
    Call("Select", condition=bools(5), x=floats(5), y=floats(5, seed=1)),
    Call("L2Loss", t=floats(3, 2)),
    Call("Sum", input=floats(2, 3, 4), axis=fixed([2, 0], "int32")),
    *(Call(op, input=ints(4, 6, high=3), dimension=-1, output_type="int32") for op in ("ArgMax", "ArgMin")),
    Call("TopKV2", input=ints(3, 8, high=4), k=np.int32(3)),
    Call("ApproxTopK", input=fixed(floats(8, 3)), k=2),
    *(Call("NthElement", input=floats(3, 6), n=2, reverse=reverse) for reverse in (False, True)),
    Call("InTopK", predictions=ints(5, 4, high=3).astype("float32"), targets=np.int32([0, 3, 1, 9, 2]), k=2),
    Call("InTopKV2", predictions=special().reshape(3, 4), targets=np.int32([0, 3, 1]), k=np.int32(2)),
    *(
        Call(op, sorted_inputs=np.sort(ints(2, 7)), values=ints(2, 9, low=-1, high=12))
        for op in ("LowerBound", "UpperBound")
    ),
    Call("Bucketize", input=special(), boundaries=(-1.0, 0.0, 0.5)),
    Call("Bincount", arr=ints(12, dtype="int32"), size=7, weights=floats(12)),
    Call("Bincount", arr=ints(12, dtype="int32"), size=np.int32(7), weights=floats(0)),
    *(
        Call("DenseBincount", input=ints(3, 9), size=np.int64(7), weights=floats(0), binary_output=b)
        for b in (False, True)
    ),
    Call("HistogramFixedWidth", values=floats(30), value_range=(-2.0, 2.0), nbins=5),
    *(
        Call(f"Segment{kind}", data=ROWS, segment_ids=SORTED_IDS)
        for kind in ("Sum", "Prod", "Max", "Min", "Mean")
    ),
    *(
        Call(f"UnsortedSegment{kind}", data=ROWS, segment_ids=np.int32([3, -1, 0, 3, 1, 0]), num_segments=5)
        for kind in ("Sum", "Prod", "Max", "Min")
    ),
    *(
        Call(
            f"SparseSegment{kind}{suffix}",
            data=ROWS,
            indices=ints(6, high=6),
            segment_ids=SORTED_IDS,
            **count,
        )
        for kind in ("Sum", "Mean", "SqrtN")
        for suffix, count in (("", {}), ("WithNumSegments", {"num_segments": 6}))
    ),
    Call("MatMul", a=floats(3, 2), b=floats(4, 3), transpose_a=True, transpose_b=True),
    Call("MatMul", a=ints(2, 3, dtype="int32"), b=ints(3, 4, dtype="int32")),
    Call("SparseMatMul", a=floats(2, 3), b=floats(4, 3), transpose_b=True, a_is_sparse=True),
    Call("BatchMatMul", x=floats(2, 3, 4), y=floats(2, 5, 4), adj_y=True),
    Call("BatchMatMulV2", x=floats(2, 1, 4, 3), y=floats(3, 4, 5), adj_x=True),
    Call(
        "BatchMatMulV3",
        x=ints(2, 3, 4, high=99, dtype="int8"),
        y=ints(4, 5, high=99, dtype="int8"),
        Tout="int32",
    ),
    Call("Einsum", inputs=[floats(2, 3, 4), floats(4, 2, 5)], equation="abc,cde->abde"),
    Call("Einsum", inputs=[floats(2, 3, 3)], equation="...ii->...i"),
    Call("Cross", a=floats(4, 3), b=floats(4, 3, seed=1)),
    Call("MatrixDeterminant", input=SQUARE),
    Call("LogMatrixDeterminant", input=floats(5, 4, 4)),
    Call("MatrixInverse", input=SQUARE, adjoint=True),
    Call("MatrixInverse", input=np.float64([[0, 2], [3, 0]])),
    Call("MatrixSolve", matrix=SQUARE, rhs=floats(2, 4, 4, seed=1)),
    *(
        Call(
            "MatrixTriangularSolve",
            matrix=SQUARE.astype("float64"),
            rhs=floats(4, 3, dtype="float64"),
            lower=lower,
            adjoint=adjoint,
        )
        for lower, adjoint in ((True, False), (True, True), (False, False))
    ),
    Call("Cholesky", input=SQUARE @ SQUARE.swapaxes(1, 2) + np.float32(np.eye(4))),
    Call("MatrixBandPart", input=floats(2, 4, 5), num_lower=1, num_upper=-1),
    Call("MatrixBandPart", input=bools(4, 5), num_lower=np.int64(-1), num_upper=np.int64(2)),
    Call("Diag", diagonal=floats(2, 3)),
    Call("DiagPart", input=floats(2, 3, 2, 3)),
    Call("MatrixDiag", diagonal=floats(2, 3)),
    Call("MatrixDiagV2", **DIAGONALS, num_rows=-1, num_cols=-1, padding_value=7.0),
    Call("MatrixDiagV3", **DIAGONALS, num_rows=3, num_cols=3, padding_value=7.0, align="LEFT_RIGHT"),
    Call("MatrixDiagPart", input=floats(2, 3, 4)),
    *(Call(f"MatrixDiagPartV{v}", input=floats(2, 3, 4), k=(-1, 2), padding_value=9.0) for v in (2, 3)),
    Call("MatrixSetDiag", input=floats(2, 3, 4), diagonal=floats(2, 3)),
    *(Call(f"MatrixSetDiagV{v}", input=fixed(floats(2, 3, 4)), **DIAGONALS) for v in (2, 3)),
]


def test_quantile_buckets():
    """Its kernel has left TensorFlow. It took the lower bound, and one less where that was the end."""
    ends = [(-1.0, 0.0, 0.5), (2.0,)]

    def original(*xs):
        return [tf.minimum(tf.searchsorted(row, x), len(row) - 1) for row, x in zip(ends, xs, strict=True)]

    def graph():
        with tf.Graph().as_default() as made:
            xs = [tf.compat.v1.placeholder("float32", [None], f"x{k}") for k in (0, 1)]
            for k, y in enumerate(tf.raw_ops.BoostedTreesBucketize(float_values=xs, bucket_boundaries=ends)):
                tf.identity(y, f"y{k}")
        return made.as_graph_def().SerializeToString()

    check(original, special(), special()[::-1], rewrite=lambda _: TENSORFLOW.call(graph))


def test_float64_constants_that_float32_would_round_away():
    def build(x):
        return (x * (1 + 1e-9) - x) * 1e9, (x / (1 - 1e-9) - x) * 1e9, (x * 0 + 1e-300) * 1e300

    check(build, floats(5, dtype="float64"), skip=["extremes", "mixed"])


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


@pytest.mark.parametrize(
    "call",
    [
        *(
            Call(op, a=floats(3, 8, low=0, high=9), x=floats(3, 8, low=0, high=12))
            for op in ("Igamma", "Igammac")
        ),
        Call("Zeta", x=floats(3, 8, low=1, high=6), q=floats(3, 8, low=0.2, high=9)),
        Call("Polygamma", a=(0.0, 1.0, 2.0, 3.0, 4.0, 7.0, 0.5, -1.0), x=floats(3, 8, low=0.2, high=9)),
        Call(
            "NextAfter", x1=floats(3, 8), x2=floats(3, 8, seed=1), options={"rtol": 0, "atol": 0, "opset": 26}
        ),
    ],
    ids=repr,
)
def test_special_functions_of_two_operands(call):
    call.check()
