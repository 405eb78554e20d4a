"""Runs the array API standard's own tests on `onnxport.array_api`.

    python benchmarks/array_api_suite.py ARRAY_API_TESTS_CHECKOUT [pytest's arguments]

The checkout needs its `array-api` submodule and its requirements. The suite looks at values, which a traced
tensor lacks. So the function under test is traced with its arrays as a model's inputs, and run in
onnxruntime. The suite's own bookkeeping is folded by numpy, which is faster.
"""

import functools
import importlib.util
import inspect
import os
import re
import sys
import tempfile
import types
from pathlib import Path

import pytest

from onnxport import array_api
from onnxport.scripting import eager
from onnxport.scripting.structure import leaves, mapped
from onnxport.tensor import Tensor, builder, constant, parameter
from onnxport.tensor.nodes import Graph

# What docs/array-api.md names as missing, by the tests' names.
KNOWN_GAPS = re.compile(
    r"setitem|asarray_arrays|imag\b|fft|eig(vals)?\b|vecdot_conj|signbit.*-NaN"
    r"|floordiv__\((x1_i is .infinity and isfinite|isfinite.* x2_i is .infinity)"
)
OPERATORS = """
    abs neg pos invert getitem matmul eq ne lt le gt ge add sub mul truediv floordiv mod pow and or xor
    lshift rshift
"""


def is_tensor(value):
    return isinstance(value, Tensor)


def evaluated(function, name):
    under_test = re.compile(rf"(?<![a-z]){name}(?![a-z])|_i{name}_")

    @functools.wraps(function)
    def call(*args, **keywords):
        if builder.current_scope() is not None:
            return function(*args, **keywords)
        inputs = {}
        if under_test.search(os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[2]):
            inputs = {x: parameter(x.type) for x in leaves([args, keywords]) if is_tensor(x)}
            args, keywords = mapped(lambda x: inputs[x] if is_tensor(x) else x, [args, keywords])
        with builder.new_graph():
            results = function(*args, **keywords)
            pending = [x for x in leaves(results) if is_tensor(x) and not x.is_constant]
            if not pending:
                return results
            arrays = eager.run(Graph(list(inputs.values()), pending), [x.numpy() for x in inputs])
        values = dict(zip(pending, map(constant, arrays), strict=True))
        return mapped(lambda x: values.get(x, x) if is_tensor(x) else x, results)

    return call


def namespace(module):
    wrapped = types.ModuleType(module.__name__)
    for name in module.__all__:
        value = getattr(module, name)
        value = namespace(value) if inspect.ismodule(value) else value
        setattr(wrapped, name, evaluated(value, name) if inspect.isfunction(value) else value)
    return wrapped


class Gaps:
    def pytest_sessionstart(self):
        from hypothesis import Phase, settings

        # Shrinking a failure would open thousands of sessions.
        settings.register_profile("traced", settings(), phases=[Phase.explicit, Phase.generate])
        settings.load_profile("traced")

    def pytest_collection_modifyitems(self, items):
        for item in items:
            if KNOWN_GAPS.search(item.nodeid):
                item.add_marker(pytest.mark.skip(reason="a documented gap"))


def import_helpers_without_complex_types():
    """The suite can skip those types, but still asks which of them is the widest."""
    spec = importlib.util.find_spec("array_api_tests.dtype_helpers")
    sys.modules[spec.name] = helpers = importlib.util.module_from_spec(spec)
    helpers.max = lambda *values, **keywords: max(*values, **keywords) if values != ([],) else [None]
    spec.loader.exec_module(helpers)


def main():
    sys.modules["onnxport_traced"] = traced = namespace(array_api)
    traced.__array_api_version__ = array_api.__array_api_version__
    for name in OPERATORS.split():
        setattr(Tensor, f"__{name}__", evaluated(getattr(Tensor, f"__{name}__"), name))
    os.environ["ARRAY_API_TESTS_MODULE"] = "onnxport_traced"
    os.environ["ARRAY_API_TESTS_SKIP_DTYPES"] = "complex64,complex128"
    os.chdir(sys.argv[1])
    sys.path.insert(0, str(Path.cwd()))
    import_helpers_without_complex_types()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch
        return pytest.main(["--disable-deadline", "--derandomize", *sys.argv[2:]], [Gaps()])


if __name__ == "__main__":
    sys.exit(main())
