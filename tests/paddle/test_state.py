"""What differs from run to run: updated parameters, and layers that were saved in training mode."""

import numpy as np
import pytest

from tests.kit.compare import assert_converts
from tests.kit.data import floats
from tests.kit.paddle import BOTH, LEGACY, F, check, edit, nn, paddle, run_legacy, save, weight


@pytest.mark.parametrize("dialect", BOTH)
def test_an_updated_parameter_carries_over_to_the_next_run(dialect):
    def build(x):
        total, calls, fixed = weight(3), weight(1), weight(3)
        return x * paddle.assign(total * 0.5 + x.sum(0), total) + x * fixed * paddle.assign(calls + 1, calls)

    runs = [[floats(2, 3, seed=seed)] for seed in range(4)]
    graph = check(build, *runs[0], also=runs[1:], dialects=dialect).model.graph
    states = [value.name for value in graph.input][1:]
    assert len(states) == 2
    assert [value.name for value in graph.output][1:] == [f"{name}.next" for name in states]


def check_in_training_mode(folder, build, x, **options):
    """Paddle's exporters switch every operator to inference, so the file is edited."""

    def train(program):
        for attr in (attr for op in program.blocks[0].ops for attr in op.attrs if attr.name == "is_test"):
            attr.b = False

    model, _ = save(build, [[x]], folder, LEGACY)
    edit(model, train)
    assert_converts(model, [([x], run_legacy(model, [x]))], **options)


@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
def test_dropout_in_training_mode_has_paddles_distribution(tmp_path, mode):
    def build(x):
        y = F.dropout(x, 0.3, mode=mode)
        return y.mean(), (y * y).mean(), (y == 0).astype("float32").mean()

    check_in_training_mode(tmp_path, build, np.ones((2, 20000), "float32"), atol=0.03, warns="training mode")


def test_batch_norm_in_training_mode_may_keep_its_statistics(tmp_path):
    check_in_training_mode(tmp_path, lambda x: nn.BatchNorm(4, use_global_stats=True)(x), floats(5, 4))
