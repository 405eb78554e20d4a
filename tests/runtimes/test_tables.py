"""Each table of gaps is what the real runtime shows."""

import json

import pytest

from tests.runtimes.kit import GUESTS, installed
from tools import derive_gaps

# Operators with gaps of several kinds, and few enough probes for every run.
SAMPLE = ["Gemm", "HardSigmoid", "Identity", "Loop", "NonMaxSuppression", "Pad", "Round", "Softplus"]


def assert_current(target, names):
    runtime = installed(target)
    assert runtime.installed_version.startswith(runtime.version)
    table = json.loads(runtime.table.read_text())
    assert sorted(table) == derive_gaps.OPERATORS
    assert {name: derive_gaps.findings(runtime, name) for name in names} == {
        name: table[name] for name in names
    }


@pytest.mark.parametrize("target", GUESTS)
def test_a_sample_of_the_table(target):
    assert_current(target, SAMPLE)


@pytest.mark.slow
@pytest.mark.parametrize("target", GUESTS)
def test_the_whole_table(target):
    assert_current(target, derive_gaps.OPERATORS)
