"""GridSample for the opsets before 16, against onnxruntime's own."""

import pytest

from onnxport.tensor import op
from tests.kit.compare import assert_same
from tests.kit.data import floats
from tests.kit.graphs import evaluate


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "axes"), [("linear", 2), ("nearest", 2), ("cubic", 2), ("linear", 3)])
def test_grid_sample(mode, axes, padding, aligned):
    def sampled(x, grid):
        return op.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=aligned)

    arrays = floats(2, 3, *[5, 1, 4][-axes:]), floats(2, *[4] * axes, axes, low=-2.5, high=2.5)
    lowered = evaluate(sampled, *arrays, opset=11, dynamic=bool(aligned))
    assert_same(lowered, evaluate(sampled, *arrays, opset=20), atol=1e-4)
