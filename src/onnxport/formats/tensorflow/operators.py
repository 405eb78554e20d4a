"""What a saved graph leaves out about its operators. tools/derive_tensorflow_ops.py writes the table."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from onnxport.base.errors import InvalidModelError
from onnxport.formats.tensorflow.values import dtype_of
from onnxport.graph.dtypes import DType

_MOST_RESULTS = 1 << 16
_TABLE = json.loads(Path(__file__).with_name("operators.json").read_bytes())
# TensorFlow.js's converter makes these up.
_TABLE["Prelu"] = _TABLE["Pow"]
_TABLE["FusedDepthwiseConv2dNative"] = _TABLE["_FusedDepthwiseConv2dNative"]
# It counts a fused operator's extra operands as TensorFlow once did, in `num_args`.
_TABLE["_FusedConv2D"][0] = _TABLE["_FusedDepthwiseConv2dNative"][0]
_TABLE["_FusedConv2D"][2] += ["num_args"]

# For a list, the attribute that gives its length or its types; and the type, or the attribute that has it.
Argument: TypeAlias = tuple[str, str | int]


class Signature(NamedTuple):
    operands: Sequence[Argument]
    results: Mapping[str, Argument]
    implied: frozenset[str]  # attributes that only repeat what the operands tell
    defaults: Mapping[str, Any]
    kinds: Mapping[str, str]  # of each attribute: the field that holds its value, with [] for a list
    fewest_operands: int

    def _length(self, count: str, attrs: Mapping[str, Any]) -> int:
        if not count:
            return 1
        value = attrs.get(count, self.defaults.get(count))
        length = len(value) if isinstance(value, tuple) else value
        if not isinstance(length, int) or not 0 <= length <= _MOST_RESULTS:
            raise InvalidModelError(f"its attribute {count!r} cannot be {value!r}")
        return length

    def result_offset(self, result: str, attrs: Mapping[str, Any]) -> int | None:
        """Where a named result starts among them all."""
        offset = 0
        for name, (count, _) in self.results.items():
            if name == result:
                return offset
            offset += self._length(count, attrs)
        return None

    def result_count(self, attrs: Mapping[str, Any]) -> int:
        return sum(self._length(count, attrs) for count, _ in self.results.values())

    def dtypes(self, arguments: Iterable[Argument], attrs: Mapping[str, Any]) -> list[DType | None]:
        """Of each tensor among the operands, or among the results."""
        dtypes: list[DType | None] = []
        for count, type in arguments:
            value = dtype_of(type) if isinstance(type, int) else attrs.get(type, self.defaults.get(type))
            dtypes += value if isinstance(value, tuple) else [value] * self._length(count, attrs)
        return dtypes

    def grouped(self, operands: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        """The operands, with those of each list argument in a tuple."""
        if not any(count for count, _ in self.operands):
            return list(operands)
        groups, start = list[Any](), 0
        for count, _ in self.operands:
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
    operands, results, implied, defaults, kinds = _TABLE[op]
    defaults = {name: _default(value) for name, value in defaults.items()}
    kinds = {name: kind for kind, names in kinds.items() for name in names.split()} | {
        "_output_shapes": "shape[]"
    }
    return Signature(
        operands, results, frozenset(implied), defaults, kinds, sum(not count for count, _ in operands)
    )


def _default(value: Any) -> Any:
    if isinstance(value, dict):
        return dtype_of(value["type"])
    return tuple(value) if isinstance(value, list) else value
