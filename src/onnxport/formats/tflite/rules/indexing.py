"""Gathering, scattering and embeddings."""

import math

from onnxport.formats.tflite.rules.table import Stored, rule, same_as
from onnxport.graph.dtypes import INT64, STRING, UINT8
from onnxport.ops import gathering
from onnxport.ops.segments import unsorted_segment
from onnxport.tensor import Size, Sizes, Tensor, full_like, op, vector, where

same_as(
    {
        "EMBEDDING_LOOKUP": lambda ids, table: gathering.gather(table, ids),
        "GATHER_ND": gathering.gather_nd,
        "SCATTER_ND": gathering.scatter_nd,
        "WHERE": lambda condition: op.NonZero(condition).T,
    }
)
same_as({"SPARSE_TO_DENSE": gathering.sparse_to_dense}, ignore=["validate_indices"])


@rule("GATHER")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    return gathering.gather(x, indices, axis, batch_dims)


@rule("ONE_HOT")
def one_hot(indices: Tensor, depth: Size, on: Tensor, off: Tensor, *, axis: int = 0) -> Tensor:
    return gathering.one_hot(indices, depth, on, off, axis)


@rule("UNIQUE", ignore=["idx_out_type"])
def unique(x: Tensor, *, stored_results: Stored) -> tuple[Tensor, Tensor]:
    return gathering.unique(x, stored_results[1].type.dtype)


@rule("HASHTABLE_LOOKUP")
def hashtable_lookup(wanted: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The row of each key, or zeros, and whether the key was there."""
    rows = op.ArgMax((wanted[:, None] == keys).astype(UINT8), axis=1, keepdims=False)
    found = op.Gather(keys, rows) == wanted
    nothing = "" if values.dtype == STRING else 0
    return where(found.reshape(-1, *[1] * (values.rank - 1)), values[rows], nothing), found.astype(UINT8)


@rule("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(
    ids: Tensor, indices: Tensor, dense_shape: Sizes, weights: Tensor, table: Tensor, *, combiner: str = "SUM"
) -> Tensor:
    """Combines the weighted rows whose indices differ only in the last axis."""
    grid = dense_shape[:-1]
    strides = vector([*(math.prod(grid[axis + 1 :]) for axis in range(len(grid))), 0])
    cells = (indices.astype(INT64) * strides).sum(1)
    weights = weights.reshape(-1, *[1] * (table.rank - 1))

    def total(rows: Tensor) -> Tensor:
        return unsorted_segment("sum", rows, cells, math.prod(grid))

    combined = total(table[ids] * weights)
    if combiner != "SUM":
        norm = total(weights) if combiner == "MEAN" else op.Sqrt(total(weights * weights))
        combined /= where(total(full_like(weights, 1)) > 0, norm, 1)
    return combined.reshape([*grid, *table.shape[1:]])
