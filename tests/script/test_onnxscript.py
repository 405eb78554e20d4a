"""What programs that were written for onnxscript rely on."""

import numpy as np
import onnx
import pytest

from onnxport import UnsupportedError, UsageError, op, script
from onnxport.compat import onnxscript
from onnxport.opsets import Opset, opset15
from onnxport.types import FLOAT, INT64
from tests.kit.compare import assert_same, run
from tests.kit.data import floats

X = floats(4, 3)


def check(function, arrays, wanted):
    for results in (function(*arrays), run(function.to_model_proto(), *arrays)):
        for got, want in zip(results, wanted, strict=True):
            assert_same(got, want)


@pytest.mark.parametrize("decorator", [onnxscript.script(), script(default_opset=opset15)])
def test_division_is_that_of_onnx(decorator):
    @decorator
    def divided(n: INT64[2], x: FLOAT[2]):
        return n / 2, x % 2, x / (len(x) / 4)

    n, x = np.array([7, -7]), np.float32([7, -7])
    check(divided, [n, x], [np.array([3, -3]), np.float32([1, -1]), x * 2])


def test_an_opset_by_position_leaves_division_alone():
    @script(opset15, producer_name="mine")
    def halved(n: INT64[1]):
        return n / 2

    model = halved.to_model_proto()
    assert (model.opset_import[0].version, model.producer_name) == (15, "mine")
    assert run(model, np.array([7]))[0] == 3.5


def test_functions_as_bodies():
    @onnxscript.script()
    def bodies(x: FLOAT[None, 3], n: INT64):
        @onnxscript.graph()
        def add_if_positive(total, row):
            if row.sum() > 0:
                total = total + row
            return total, total

        total, sums = opset15.Scan(np.zeros(3, "float32"), x, body=add_if_positive, num_scan_inputs=1)
        power = opset15.Loop(n, None, x, body=lambda turn, proceed, product: (proceed, product * x))
        chosen = op.If(n > 5, then_branch=lambda: x, else_branch=lambda: -x)
        rows = op.SequenceMap(op.SplitToSequence(x), body=lambda row: row + 1)
        return (
            total,
            sums,
            power,
            chosen,
            op.ConcatFromSequence(rows, axis=0),
            op.ConstantOfShape([2], value=True),
        )

    sums = np.cumsum(X * (X.sum(1, keepdims=True) > 0), 0)
    check(bodies, [X, np.array(2)], [sums[-1], sums, X**3, -X, X + 1, np.ones(2, bool)])


def test_an_error_in_a_body_shows_its_line():
    @script
    def broken(x):
        def body(row):
            return row @ np.ones((5, 5), "float32")

        return op.Scan(x, body=body, num_scan_inputs=1)

    with pytest.raises(UnsupportedError, match=r"return row @ np\.ones"):
        broken(X)


def test_another_domain(tmp_path):
    @script(Opset("mine", 1))
    def scaled(x: FLOAT[None, 3]):
        return (Opset("ai.onnx.ml", 2).Scaler(x, offset=[1.0], scale=[2.0], output_types=[FLOAT[None, 3]]),)

    check(scaled, [X], [(X - 1) * 2])
    onnxscript.export_onnx_lib([scaled], tmp_path / "library")
    assert [(f.domain, f.name) for f in onnx.load(tmp_path / "library").functions] == [("mine", "scaled")]


def test_a_wrong_argument_of_the_decorator_is_named():
    with pytest.raises(UsageError, match="takes no 'opset_version'"):
        script(opset_version=15)
    with pytest.raises(UsageError, match="not 15"):
        script(15)
