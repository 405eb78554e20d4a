"""What a saved graph leaves out about its operators. tools/derive_tensorflow_ops.py writes the table."""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnxport.errors import InvalidModelError
from onnxport.frontends.tensorflow.values import dtype_of
from onnxport.graph.dtypes import DType

_MOST_RESULTS = 1 << 16
_TABLE = json.loads(Path(__file__).with_name("operators.json").read_bytes())
# TensorFlow.js's converter makes these up.
_TABLE["Prelu"] = _TABLE["Pow"]
_TABLE["FusedDepthwiseConv2dNative"] = _TABLE["_FusedDepthwiseConv2dNative"]
# Its converter counts a fused operator's extra operands as TensorFlow did at the time, in `num_args`.
_TABLE["_FusedConv2D"][0] = ["", "", "num_args"]
_TABLE["_FusedConv2D"][2] += ["num_args"]


class Signature(NamedTuple):
    """An argument that is a list has a count: the attribute that gives its length or its types."""

    operand_counts: Sequence[str]
    results: Sequence[tuple[str, str, str | int]]  # the name, the count, and the type or its attribute
    implied: frozenset[str]  # attributes that only repeat what the operands tell
    defaults: Mapping[str, Any]

    def _length(self, count: str, attrs: Mapping[str, Any]) -> int:
        value = attrs.get(count, self.defaults.get(count)) if count else 1
        length = len(value) if isinstance(value, tuple) else value
        if not isinstance(length, int) or not 0 <= length <= _MOST_RESULTS:
            raise InvalidModelError(f"its attribute {count!r} cannot be {value!r}")
        return length

    def result_offsets(self, attrs: Mapping[str, Any]) -> dict[str, int]:
        """Where each named result starts among them all."""
        offsets, total = {}, 0
        for name, count, _ in self.results:
            offsets[name] = total
            total += self._length(count, attrs)
        return offsets

    def result_count(self, attrs: Mapping[str, Any]) -> int:
        return sum(self._length(count, attrs) for _, count, _ in self.results)

    def result_dtypes(self, attrs: Mapping[str, Any]) -> list[DType | None]:
        dtypes: list[DType | None] = []
        for _, count, type in self.results:
            value = dtype_of(type) if isinstance(type, int) else attrs.get(type, self.defaults.get(type))
            dtypes += value if isinstance(value, tuple) else [value] * self._length(count, attrs)
        return dtypes

    def grouped(self, operands: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        """The operands, with those of each list argument in a tuple."""
        if not any(self.operand_counts):
            return list(operands)
        groups, start = list[Any](), 0
        for count in self.operand_counts:
            end = start + self._length(count, attrs)
            groups += [tuple(operands[start:end])] if count else operands[start:end]
            start = end
        if start != len(operands):
            raise InvalidModelError(f"it has {len(operands)} operands, but its attributes say {start}")
        return groups


@functools.cache
def signature_of(op: str) -> Signature | None:
    if op not in _TABLE:
        return None
    counts, results, implied, defaults = _TABLE[op]
    return Signature(counts, results, frozenset(implied), {k: _default(v) for k, v in defaults.items()})


def _default(value: Any) -> Any:
    if isinstance(value, dict):
        return dtype_of(value["type"])
    return tuple(value) if isinstance(value, list) else value
