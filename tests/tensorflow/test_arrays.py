"""Shapes, slices, gathers and scatters; sparse and ragged tensors."""

import numpy as np
import pytest

from tests.kit.data import bools, floats, ints
from tests.kit.tensorflow import Call, check, fixed, raw, texts, tf

X, IMAGE = floats(2, 3, 4), floats(4, 4, 6, 4)
REPEATED = {"indices": fixed([[1, 0], [0, 2], [1, 0]], "int32"), "updates": floats(3, 4)}
SLICE = {"begin": (0, -1), "end": (0, 0), "strides": (1, -2), "ellipsis_mask": 1, "end_mask": 2}
INDICES, VALUES, SHAPE = np.int64([[0, 1], [0, 3], [2, 0], [2, 2], [2, 3]]), floats(5), fixed([4, 4], "int64")
SPARSE = {"input_indices": INDICES, "input_values": VALUES, "input_shape": SHAPE}
SP = {"sp_indices": INDICES, "sp_values": VALUES, "sp_shape": SHAPE}
A = {"a_indices": INDICES, "a_values": VALUES, "a_shape": SHAPE}
B = {
    "b_indices": np.int64([[0, 0], [0, 3], [1, 1], [2, 2], [2, 3]]),
    "b_values": floats(5, seed=1),
    "b_shape": SHAPE,
}
SPLITS = [np.int64([0, 2, 2, 4]), np.int64([0, 1, 4, 4, 6])]
NO_ROWS = {"given": {"empty": [floats(4, 3), [], floats(0, 3)]}}
CALLS = [
    *(
        Call(op, input=X)
        for op in ("Identity", "StopGradient", "PreventGradient", "Snapshot", "GuaranteeConst", "Rank")
    ),
    *(Call(op, tensor=X, message="checked") for op in ("CheckNumerics", "CheckNumericsV2")),
    Call("DeepCopy", x=X),
    Call("IdentityN", input=[X, ints(2)]),
    Call("Print", input=X, data=[ints(2)], first_n=0),
    Call("EnsureShape", input=X, shape=(None, 3, 4)),
    *(Call(op, input=X, out_type=dtype) for op in ("Shape", "Size") for dtype in ("int32", "int64")),
    Call("ShapeN", input=[X, floats(5)]),
    Call("Fill", dims=fixed([2, 3], "int32"), value=np.float32(1.5)),
    Call("Fill", dims=fixed([2], "int32"), value="text"),
    Call("Empty", shape=fixed([2, 3], "int32"), dtype="int32", init=True),
    *(Call("ZerosLike", x=x) for x in (X, bools(2), texts("a", "b"))),
    Call("OnesLike", x=ints(2, 3)),
    Call("Range", start=np.int32(9), limit=np.int32(-4), delta=np.int32(-3)),
    Call("Range", start=np.float32(0.5), limit=np.float32(70), delta=np.float32(0.1)),
    *(Call("LinSpace", start=np.float32(-1), stop=2.0, num=np.int32(count)) for count in (1, 7)),
    Call("Reshape", tensor=X, shape=fixed([4, -1], "int32")),
    Call("Reshape", tensor=floats(0, 3), shape=(3, 0)),
    *(Call("ExpandDims", input=X, axis=axis) for axis in (-1, 1)),
    Call("Squeeze", input=fixed(floats(1, 3, 1))),
    Call("Squeeze", input=floats(1, 3, 1), axis=(-1,)),
    *(Call(op, x=X, perm=(2, 0, 1)) for op in ("Transpose", "ConjugateTranspose")),
    Call("BroadcastTo", input=floats(3, 1), shape=fixed([2, 3, 4], "int32")),
    Call("BroadcastArgs", s0=np.int32([3, 1]), s1=np.int32([2, 1, 0])),
    Call("Tile", input=X, multiples=fixed([2, 1, 3], "int32")),
    Call("Concat", concat_dim=1, values=[X, floats(2, 0, 4), floats(2, 1, 4)]),
    Call("ConcatV2", values=[texts("a"), texts("b", "c")], axis=-1),
    Call("Pack", values=[X, floats(2, 3, 4, seed=1)], axis=-1),
    Call("Unpack", value=X, num=3, axis=-2),
    Call("Split", axis=2, value=X, num_split=2),
    Call("SplitV", value=X, size_splits=(1, -1, 0), axis=-1, num_split=3),
    Call("SplitV", value=X, size_splits=np.int32([-1, 1]), axis=1, num_split=2),
    Call("Pad", input=floats(2, 3), paddings=fixed([[1, 0], [2, 3]], "int32")),
    Call("PadV2", input=texts("a", "b"), paddings=((1, 2),), constant_values="pad"),
    *(
        Call("MirrorPad", input=floats(3, 4), paddings=((2, 0), (1, 3)), mode=mode)
        for mode in ("REFLECT", "SYMMETRIC")
    ),
    Call("Reverse", tensor=X, dims=(True, False, True)),
    Call("ReverseV2", tensor=X, axis=(-1, 0)),
    Call("ReverseSequence", input=X, seq_lengths=np.int32([4, 0, 2]), seq_dim=2, batch_dim=1),
    Call("Roll", input=X, shift=fixed([-5, 1, 1], "int32"), axis=(2, 0, -1)),
    *(Call(op, input=IMAGE, block_size=2) for op in ("SpaceToDepth", "DepthToSpace")),
    Call("SpaceToBatch", input=IMAGE, paddings=((1, 1), (0, 2)), block_size=2),
    Call("BatchToSpace", input=IMAGE, crops=((1, 1), (0, 2)), block_size=2),
    Call("SpaceToBatchND", input=IMAGE, block_shape=(3,), paddings=fixed([[2, 0]], "int32")),
    Call("BatchToSpaceND", input=IMAGE, block_shape=(2, 1), crops=fixed([[2, 0], [0, 1]], "int32")),
    Call("DataFormatDimMap", x=np.int32([0, 1, -1, 2])),
    *(Call("DataFormatVecPermute", x=fixed(np.arange(count), "int32")) for count in (2, 4)),
    Call("Slice", input=X, begin=fixed([1, 0, 1], "int32"), size=fixed([1, -1, 2], "int32")),
    Call("StridedSlice", input=X, **SLICE),
    Call("TensorStridedSliceUpdate", input=X, value=floats(2, 3, 2), **SLICE),
    Call("StridedSliceGrad", shape=(2, 3, 4), dy=floats(2, 3, 2), **SLICE),
    Call("Gather", params=X, indices=ints(2, 2, high=2)),
    Call("GatherV2", params=X, indices=ints(2, 5, high=4), axis=2, batch_dims=1),
    Call("GatherNd", params=X, indices=fixed(ints(4, 2, high=2), "int32")),
    Call(
        "OneHot", indices=np.int32([[0, -1], [3, 9]]), depth=np.int32(4), on_value=2.0, off_value=-1.0, axis=1
    ),
    Call("ScatterNd", **REPEATED, shape=(2, 3, 4)),
    *(Call(f"TensorScatter{kind}", tensor=X, **REPEATED) for kind in ("Update", "Add", "Sub", "Min", "Max")),
    Call("ScatterNdNonAliasingAdd", input=X, **REPEATED),
    *(
        Call(f"Inplace{kind}", x=floats(4, 3), i=np.int32([2, 0]), v=floats(2, 3), options=NO_ROWS)
        for kind in ("Update", "Add", "Sub")
    ),
    Call("InvertPermutation", x=np.int32([3, 0, 2, 1])),
    *(Call("Where", condition=x) for x in (bools(2, 3, 2), ints(6, high=2).astype("float32"))),
    *(
        Call("UnravelIndex", indices=flat, dims=fixed([2, 3, 4], "int32"))
        for flat in (np.int32([22, 5]), np.int32(7))
    ),
    Call("DynamicPartition", data=X, partitions=ints(2, 3, high=2, dtype="int32"), num_partitions=3),
    Call(
        "DynamicStitch", indices=[np.int32([2, 0]), np.int32([[1, 2]])], data=[floats(2, 3), floats(1, 2, 3)]
    ),
    Call("ParallelDynamicStitch", indices=[(2, 0), (1,)], data=[floats(2, 3), floats(1, 3)]),
    *(
        Call(op, x=x)
        for op in ("Unique", "UniqueWithCounts")
        for x in (ints(9, high=5, dtype="int32"), texts(*"banana"))
    ),
    *(Call(op, x=ints(2, 9, high=2), axis=(1,)) for op in ("UniqueV2", "UniqueWithCountsV2")),
    Call("ListDiff", x=ints(9), y=ints(4)),
    Call(
        "SparseToDense",
        sparse_indices=fixed(INDICES),
        output_shape=SHAPE,
        sparse_values=VALUES,
        default_value=5.0,
    ),
    Call("SparseReshape", input_indices=INDICES, input_shape=SHAPE, new_shape=np.int64([2, -1, 2])),
    Call("SparseReorder", **SPARSE | {"input_indices": INDICES[::-1]}),
    Call(
        "SparseFillEmptyRows",
        indices=INDICES[[2, 1, 0, 4, 3]],
        values=VALUES,
        dense_shape=SHAPE,
        default_value=5.0,
    ),
    *(
        Call("SparseSplit", split_dim=axis, indices=INDICES, values=VALUES, shape=SHAPE, num_split=3)
        for axis in (0, -1)
    ),
    Call("SparseAdd", **A, **B, thresh=1.5),
    *(Call(f"SparseSparse{kind}", **A, **B) for kind in ("Maximum", "Minimum")),
    Call(
        "SetSize",
        set_indices=INDICES,
        set_values=np.int32([3, 3, 1, 2, 1]),
        set_shape=SHAPE,
        validate_indices=False,
    ),
    Call("SparseSlice", indices=INDICES, values=VALUES, shape=SHAPE, start=(0, 1), size=(9, 2)),
    Call(
        "SparseConcat",
        indices=[INDICES, INDICES[1:]],
        values=[VALUES, VALUES[1:]],
        shapes=[SHAPE, SHAPE],
        concat_dim=-1,
    ),
    *(
        Call("SparseTensorDenseMatMul", **A, b=floats(4, 4), adjoint_a=flag, adjoint_b=flag)
        for flag in (False, True)
    ),
    Call("SparseTensorDenseAdd", **A, b=floats(4, 4)),
    *(Call(f"SparseDenseCwise{op}", **SP, dense=floats(4, 1)) for op in ("Add", "Mul", "Div")),
    Call("SparseReduceSum", **SPARSE, reduction_axes=(0,), keep_dims=True),
    Call("SparseReduceMax", **SPARSE, reduction_axes=(-1,)),
    Call("SparseSoftmax", **SP),
    Call(
        "SparseBincount",
        indices=INDICES,
        values=ints(5, high=3),
        dense_shape=SHAPE,
        size=np.int64(3),
        weights=VALUES,
    ),
    *(
        Call("DenseToDenseSetOperation", set1=ints(3, 5), set2=ints(3, 4), set_operation=op)
        for op in ("a-b", "b-a", "union")
    ),
    Call(
        "DenseToDenseSetOperation",
        set1=texts(*"banana")[None],
        set2=texts(*"cab")[None],
        set_operation="intersection",
        options={"opset": 19},
    ),
    Call("RaggedRange", starts=np.int32([0, 5, 2]), limits=np.int32([4, 1, 2]), deltas=np.int32([3, -1, 1])),
    Call("RaggedRange", starts=0.5, limits=np.float32([2, 0, 3]), deltas=1.0),
    Call(
        "RaggedGather",
        params_nested_splits=SPLITS,
        params_dense_values=floats(6, 2),
        indices=np.int32([[2, 0], [1, 2]]),
        OUTPUT_RAGGED_RANK=3,
    ),
    Call("RaggedTensorToSparse", rt_nested_splits=SPLITS, rt_dense_values=floats(6, 2)),
    *(
        Call(
            "RaggedTensorToTensor",
            shape=shape,
            values=floats(6, 2),
            default_value=9.0,
            row_partition_tensors=SPLITS,
            row_partition_types=("ROW_SPLITS", "ROW_SPLITS"),
        )
        for shape in (-1, (4, -1, 2, 2))
    ),
    Call("RaggedBincount", splits=SPLITS[1], values=ints(6, high=4), size=np.int64(3), weights=floats(0)),
    Call(
        "RaggedFillEmptyRows", value_rowids=np.int64([0, 2, 2]), values=floats(3), nrows=4, default_value=7.0
    ),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_operator(call):
    call.check()


def test_an_inverted_permutation_stays_a_constant():
    check(lambda x: tf.transpose(x, tf.math.invert_permutation([2, 0, 1])), X)


def test_parallel_stack():
    check(lambda a, b: tf.parallel_stack([a, b]), fixed(floats(3)), fixed(floats(3, seed=1)))


def test_constants_of_every_type():
    types = [
        "float16",
        "float32",
        "float64",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
    ]

    def build(x):
        listed = [tf.constant(values, dtype, (4,)) for dtype in types for values in (3, [1, 2, 3, 4])]
        shortened = raw.Const(value=tf.make_tensor_proto([1.0, 2.0], "float32", (2, 3)), dtype="float32")
        return [x, *listed, shortened, tf.constant([True, False]), tf.constant(["é", ""])]

    check(build, floats(1))


def test_a_large_constant_of_one_value_stays_small():
    result = check(lambda x: x + tf.constant(2.0, shape=(500, 500)), floats(1))
    assert result.summary.size < 2000


def test_tensordot_of_dynamic_shapes():
    check(lambda a, b: tf.tensordot(a, b, [[2], [0]]), X, floats(4, 5))


def test_ragged_rows_given_by_their_ids():
    check(
        lambda v, ids: tf.RaggedTensor.from_value_rowids(v, ids, 5).to_tensor("-"),
        texts(*"abc"),
        np.int64([0, 2, 2]),
    )


def test_map_over_ragged_rows():
    def build(values, splits):
        rows = tf.RaggedTensor.from_row_splits(values, splits)
        spec = tf.RaggedTensorSpec([None], "float32", ragged_rank=0)
        return tf.map_fn(tf.reduce_sum, rows, fn_output_signature="float32"), tf.map_fn(
            lambda r: r[::2] * 2, rows, fn_output_signature=spec
        )

    check(build, floats(6), SPLITS[1])
