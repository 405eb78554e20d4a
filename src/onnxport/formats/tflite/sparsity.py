"""Sparse weights: a tree with one level for each axis, each level dense or compressed."""

import math

import numpy as np

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tflite.flatbuffer import TFLITE, Table
from onnxport.graph.dtypes import INT64, Array

# A flatbuffer's sparse tensor is expanded in memory, and LiteRT counts its elements in an int32.
_LARGEST = 2**31 - 1


def stored_positions(sparsity: Table, shape: tuple[int, ...]) -> Array:
    """Where each stored value belongs in the flattened dense tensor."""
    order, levels = sparsity.traversal_order.tolist(), sparsity.dim_metadata
    block_map, rank = sparsity.block_map.tolist(), len(shape)
    _require(math.prod(shape) <= _LARGEST)
    _require(sorted(order) == list(range(rank + len(block_map))) and len(levels) == len(order))

    # An axis that is cut into blocks counts blocks, and the axes after the tensor's count within them.
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(block_map, rank):
        width = levels[order.index(inner)].dense_size
        _require(0 <= axis < rank and width > 0 and sizes[axis] % width == 0)
        sizes.append(width)
        strides.append(strides[axis])
        sizes[axis] //= width
        strides[axis] *= width

    positions = np.zeros(1, INT64)
    for axis, level in zip(order, levels, strict=True):
        if TFLITE.member("DimensionType", level.format) == "DENSE":
            positions = (positions[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        segments, indices = _index_vector(level, "array_segments"), _index_vector(level, "array_indices")
        counts = np.diff(segments)
        _require(
            len(counts) == len(positions) and counts.min(initial=0) >= 0 and counts.sum() == len(indices)
        )
        _require(np.all((indices >= 0) & (indices < sizes[axis])))
        positions = np.repeat(positions, counts) + indices * strides[axis]
    return positions


def _index_vector(level: Table, name: str) -> Array:
    vector = level.union(name, "SparseIndexVector")
    if vector is None or vector.kind not in TFLITE.tables:
        raise InvalidModelError(f"its sparse layout has no {name}")
    return np.asarray(vector.values, INT64)


def _require(condition: object) -> None:
    if not condition:
        raise InvalidModelError("its sparse layout does not agree with its shape")
