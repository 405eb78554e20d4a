"""Every rule must have been compared with its framework by some other test."""

import importlib.util

import pytest

from onnxport.frontends import front_end
from tests.kit.compare import CENSUS

FRAMEWORKS = ["paddle", "tflite", "tensorflow", "keras"]


@pytest.mark.census
@pytest.mark.parametrize("format", FRAMEWORKS)
def test_every_rule_is_tested_against_its_framework(format):
    if importlib.util.find_spec(f"onnxport.frontends.{format}") is None:
        pytest.skip("no such front end")
    tested = {line for record in CENSUS.glob("*") for line in record.read_text().splitlines()}
    assert [op for op in sorted(front_end(format).RULES.rules) if f"{format} {op}" not in tested] == []
