"""Scatters that reduce, where many updates go to one place."""

import numpy as np
import pytest

from onnxport.tensor import op
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import ints
from tests.kit.graphs import export, trace

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("opset", [13, 16, 18])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
@pytest.mark.parametrize("reduction", UFUNCS)
def test_no_scatter_nd_reduces_since_its_threads_race(reduction, dtype, opset):
    arrays = ints(3, 4, dtype=dtype), ints(2, 3, 1, low=-3, high=3), ints(2, 3, 4, low=1, high=4, dtype=dtype)
    model = export(trace(lambda *xs: op.ScatterND(*xs, reduction=reduction), *arrays), opset=opset)
    want = arrays[0].copy()
    UFUNCS[reduction].at(want, arrays[1][..., 0], arrays[2])
    assert_same(run(model, *arrays)[0], want)
    assert not any(node.op_type == "ScatterND" and node.attribute for node in model.graph.node)
    assert opset < 18 or "Loop" not in op_counts(model)
