"""ONNX's operators with subgraphs, as `cond` and `loop`. Their bodies are given as functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.graph.schemas import Kind, schema_of
from onnxport.graph.types import SequenceType
from onnxport.tensor import op
from onnxport.tensor.control import Step, cond, loop, scan
from onnxport.tensor.core import Operand, Tensor
from onnxport.tensor.literals import as_tensor

Body: TypeAlias = Callable[..., Sequence[Tensor]]


def _if(condition: Tensor, *, then_branch: Body, else_branch: Body) -> list[Tensor]:
    return cond(condition, then_branch, else_branch)


def _loop(
    trips: Tensor | None = None, proceed: Tensor | None = None, *initial: Tensor, body: Body
) -> list[Tensor]:
    def turn(index: Tensor, *carried: Tensor) -> Step:
        again, *results = body(index, as_tensor(True), *carried)
        return Step(results[: len(carried)], results[len(carried) :], again)

    return loop(turn, initial, trips=trips, proceed=True if proceed is None else proceed)


def _scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    initial, xs = inputs[:-num_scan_inputs], list(inputs[-num_scan_inputs:])
    for index, axis in enumerate(scan_input_axes):
        xs[index] = xs[index].moveaxis(axis, 0)
    _reverse(xs, scan_input_directions)

    def step(state: list[Tensor], rows: list[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        results = body(*state, *rows)
        return results[: len(state)], results[len(state) :]

    final, ys = scan(step, initial, xs)
    _reverse(ys, scan_output_directions)
    for index, axis in enumerate(scan_output_axes):
        ys[index] = ys[index].moveaxis(0, axis)
    return final + ys


def _reverse(values: list[Tensor], directions: Sequence[int]) -> None:
    for index, backwards in enumerate(directions):
        values[index] = values[index][::-1] if backwards else values[index]


def _batched_scan(
    lengths: Tensor | None, *inputs: Tensor, directions: Sequence[int] = (), **attrs: Any
) -> list[Tensor]:
    """Opset 8's Scan, in which every input leads with a batch axis."""
    if lengths is not None:
        raise UnsupportedError("sequence_lens is not supported")
    return scan(lambda _, rows: ([], _scan(*rows, scan_input_directions=directions, **attrs)), [], inputs)[1]


def _sequence_map(*inputs: Tensor, body: Body) -> list[Tensor]:
    def results_at(index: Tensor | int) -> Sequence[Tensor]:
        return body(*(op.SequenceAt(x, index) if isinstance(x.type, SequenceType) else x for x in inputs))

    def turn(index: Tensor, *mapped: Tensor) -> Step:
        return Step(list(map(op.SequenceInsert, mapped, results_at(index))))

    empty = [op.SequenceEmpty(dtype=x.dtype) for x in results_at(0)]
    return loop(turn, empty, trips=op.SequenceLength(inputs[0]))


CONTROL_FLOW: dict[str, Callable[..., list[Tensor]]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "BatchedScan": _batched_scan,
    "SequenceMap": _sequence_map,
}


def apply_with_functions(
    name: str, operands: Sequence[Operand | None], attributes: Mapping[str, object], count: int | None
) -> tuple[Tensor, ...]:
    """One of these operators as a user writes it. How many results it has follows from its bodies."""
    schema, attrs = schema_of(name), {key: value for key, value in attributes.items() if value is not None}
    if len(operands) not in schema.input_counts:
        raise InvalidModelError(f"{name} does not take {len(operands)} inputs")
    for key in attrs.keys() - schema.attribute_kinds.keys():
        raise InvalidModelError(f"{name} has no attribute {key!r}")
    for key, kind in schema.attribute_kinds.items():
        if kind == Kind.GRAPH:
            attrs[key] = _as_body(attrs.get(key), f"the {key} of {name}")
    results = CONTROL_FLOW[name](*(None if x is None else as_tensor(x) for x in operands), **attrs)
    if count not in (None, len(results)):
        raise InvalidModelError(f"this {name} gives {len(results)} results, not {count}")
    return tuple(results)


def _as_body(function: object, subject: str) -> Body:
    if not callable(function):
        raise InvalidModelError(f"{subject} must be a Python function")

    def body(*inputs: Tensor) -> list[Tensor]:
        results = function(*inputs)
        return list(map(as_tensor, results if isinstance(results, tuple | list) else [results]))

    return body
