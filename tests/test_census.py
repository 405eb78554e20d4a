"""Other tests must have compared every rule with its framework, on each attribute and each edge value."""

import pytest

from tests.kit import census

pytestmark = pytest.mark.census
EVERY_FORMAT = pytest.mark.parametrize(
    "format", ["paddle", "tflite", "tensorflow", "keras", "stablehlo", "pytorch"]
)


@EVERY_FORMAT
def test_every_rule_is_compared_with_its_framework(format):
    assert [ops for ops, missing in census.owed(format).items() if "used" in missing] == []


@EVERY_FORMAT
def test_every_attribute_and_edge_value_is_compared(format):
    assert census.owed(format) == {}
