"""Choosing the opset, excluding operators, and the tables that lowering rests on."""

import numpy as np
import pytest

from onnxport import OpsetError, UnsupportedError, UsageError
from onnxport.base.diagnostics import Diagnostics, collecting
from onnxport.lowering.target import PRIMITIVES
from onnxport.runtimes import HOST
from onnxport.tensor import op
from tests.kit.compare import assert_same, op_counts, run
from tests.kit.data import floats
from tests.kit.graphs import export, trace
from tools import derive_kernels, derive_op_stub, derive_schemas


def joined():
    return trace(lambda x: x + x, np.array(["a"], object))


def test_the_default_opset_is_raised_with_a_notice():
    with collecting(Diagnostics(strict=True)) as diagnostics:
        assert HOST.lower(joined())[1] == 20
    assert list(diagnostics.messages) == ["the opset is 20, not 18: opset 18 has no StringConcat"]


def test_an_explicit_opset_is_never_changed():
    with pytest.raises(OpsetError, match=r"the lowest opset that works is 20$"):
        HOST.lower(joined(), 18)


def test_an_opset_whose_version_of_an_operator_the_runtime_lacks():
    with pytest.raises(OpsetError, match=r"the highest opset that works is 21$"):
        HOST.lower(trace(op.RandomUniformLike, floats(2)), 23)


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 4), (11, 6), (13, 7), (18, 8), (21, 10)])
def test_the_lowest_ir_version_is_used(opset, ir_version):
    assert export(trace(op.Relu, floats(2)), opset=opset).ir_version == ir_version


@pytest.mark.parametrize(
    ("options", "message"), [({"opset": 6}, "from 7 to"), ({"without": ["Gleu"]}, "'Gleu'")]
)
def test_bad_targets(options, message):
    with pytest.raises(UsageError, match=message):
        HOST.lower(joined(), **options)


def block(x):
    return op.Softmax(op.LayerNormalization(op.Gelu(op.HardSwish(op.Clip(x, -2, 2.5))), floats(5)))


def test_excluded_operators_are_decomposed():
    excluded, x = ["HardSigmoid", "HardSwish", "Gelu", "LayerNormalization"], floats(3, 5)
    model = export(trace(block, x), opset=20, without=excluded)
    assert set(op_counts(model)).isdisjoint(excluded)
    assert_same(run(model, x)[0], run(export(trace(block, x), opset=20), x)[0])


def test_an_excluded_operator_without_a_decomposition_is_refused():
    with pytest.raises(OpsetError, match="Exp is excluded"):
        HOST.lower(trace(op.Exp, floats(2)), without=["Exp"])


def test_primitives():
    model, _ = HOST.lower(trace(block, floats(3, 5), dynamic=True), primitives=True)
    assert {node.op for node in model.graph.walk()} <= PRIMITIVES


def pooled_regions():
    return trace(
        lambda x: op.MaxRoiPool(x, np.float64([[0, 0, 0, 1, 1]]), pooled_shape=[1, 1]), np.ones((1, 1, 2, 2))
    )


def test_a_narrower_type_is_refused():
    with pytest.raises(UnsupportedError, match=r"MaxRoiPool cannot run on float64.*--no-strict"):
        HOST.lower(pooled_regions())


def test_a_narrower_type_can_be_accepted():
    with collecting(Diagnostics(strict=False)) as diagnostics:
        assert run(export(pooled_regions()), np.ones((1, 1, 2, 2)))[0].tolist() == [[[[1]]]]
    assert list(diagnostics.messages) == [
        "MaxRoiPool cannot run on float64 at opset 18, and is only approximated in float32"
    ]


@pytest.mark.parametrize("strict", [False, True])
def test_a_higher_opset_comes_before_a_narrower_type(strict):
    model = trace(op.GridSample, np.ones((1, 1, 2, 2)), np.zeros((1, 1, 1, 2)))
    with collecting(Diagnostics(strict)):
        assert HOST.lower(model, without=["Floor"])[1] == 20  # which its decomposition needs


@pytest.mark.parametrize("tool", [derive_kernels, derive_op_stub, derive_schemas])
def test_derived_files_are_current(tool):
    assert tool.TARGET.read_text() == tool.render()
