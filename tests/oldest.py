"""Runs a minute of the tests that need no framework, beside the oldest dependencies: `make test-oldest`."""

import re
import sys

import pytest

FILES = """axes core extending files/test_mapping.py files/test_windows.py lowering onnx/test_reader.py
    ops/test_elementwise.py passes/test_near_misses.py script/test_basics.py""".split()
# Every test of those that cannot pass there, and why.
EXCLUDED = {
    r"test_encoding|derived_files|renaming_a_variable|as_pytorch_exports_it|foreign_operators_pass": (
        "needs the newest onnx's types, tables, parser or inference of ai.onnx.ml"
    ),
    r"[-\[]23\]|operator_the_runtime_lacks|test_rewrite\[attention|test_windows_that_do_not_fit": (
        "asks for an opset that onnx 1.17 or onnxruntime 1.18 lacks"
    ),
    r"precision\[(Acos|Asin|Atan|Tan)-|arctan2-float64|nextafter|(type|integers)\[u?int64|shift-int64": (
        "is refused, for want of a kernel in onnxruntime 1.18"
    ),
    r"precision\[Softplus|masked_elements\[float64|extremes_of_nothing": (
        "meets a fault of onnxruntime 1.18 that docs/targets.md lists"
    ),
    r"test_optional_inputs|test_defaults_of_inputs|without_source|may_be_empty\[<lambda>4": (
        "onnxruntime 1.18 crashes on the test's own model: an empty Einsum, or a call that omits an input"
    ),
    r"test_rewrite\[(thin_conv-hit|gelu-hit|prelu|chosen_slope|bounds-miss-high)": (
        "counts operators, which are others for an older onnxruntime"
    ),
}


def pytest_configure():
    from click.testing import CliRunner

    # Before click 8.2, the two streams were one by default.
    CliRunner.__init__.__defaults__ = (*CliRunner.__init__.__defaults__[:-1], False)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not re.search("|".join(EXCLUDED), item.nodeid)]


if __name__ == "__main__":
    chosen = [f"tests/{name}" for name in FILES]
    options = ["-q", "-n", "2", "-p", "tests.oldest", "-m", "not slow and not long"]
    sys.exit(pytest.main([*options, *chosen, *sys.argv[1:]]))
