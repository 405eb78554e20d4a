"""Branches, loops, and the operators that only pass values on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.formats.tensorflow.loops import CARRIED, COUNTER, Stacked
from onnxport.formats.tensorflow.nodes import PASSING
from onnxport.formats.tensorflow.rules import optionals
from onnxport.formats.tensorflow.rules.cells import as_recurrent_layer
from onnxport.formats.tensorflow.rules.sequences import TensorList
from onnxport.formats.tensorflow.rules.table import rule
from onnxport.formats.tensorflow.rules.variables import value_of
from onnxport.graph.contents import elements
from onnxport.graph.dims import Symbol
from onnxport.graph.dtypes import BOOL, INT32, INT64, STRING, UNKNOWN
from onnxport.ops.carried import flattened, rebuilt, refuse_different_handles
from onnxport.ops.complex import Complex
from onnxport.tensor import Size, Step, Tensor, as_tensor, builder, constant, maximum, op, surrogates
from onnxport.tensor.literals import scalar_bool
from onnxport.tensor.sizes import as_size
from onnxport.translation import state
from onnxport.translation.source import Body


@rule(*PASSING - {"Switch", "RefSwitch"}, "PlaceholderWithDefault", "Snapshot")
@rule("CheckNumerics", "CheckNumericsV2", "Print", "GuaranteeConst", "DeepCopy")
def identity(x: Any, *logged: Any, **attributes: Any) -> tuple[Any]:
    return (x,)


@rule("StopGradient", "PreventGradient", ignore=["message"])
def stop_gradient(x: Any) -> tuple[Any]:
    if isinstance(x, Complex):
        return (x.map(surrogates.stop_gradient),)
    return (surrogates.stop_gradient(x) if isinstance(x, Tensor) else x,)


@rule("IdentityN")
def identities(values: Any, *, has_custom_gradient: bool = False) -> list[Any]:
    """It is also what `tf.custom_gradient` leaves, and the graph does not hold that gradient."""
    marks = has_custom_gradient and all(isinstance(x, Tensor) for x in values)
    return list(map(surrogates.with_unknown_gradient, values) if marks else values)


@rule("Switch", "RefSwitch", "_SwitchN", ignore=["num_outs"])
def switch(x: Any, *, wanted: Sequence[Any]) -> list[Any]:
    return [x] * len(wanted)


@rule("DeviceIndex")
def device_index(*, device_names: Sequence[str]) -> Tensor:
    """Keras picks an implementation for the device, and the CPU's is the one that is exact here."""
    return constant([*device_names, "CPU"].index("CPU"), INT32)


@rule("ToBool")
def to_bool(x: Tensor) -> Tensor:
    if x.dims != () and x.dims is not None:
        return as_tensor(x.size) > 0
    return x != "" if x.dtype == STRING else x.astype(BOOL)


@rule("If", "StatelessIf")
def if_else(condition: Tensor, *, branches: Any, has_optionals: bool) -> list[Any]:
    return case(to_bool(condition), branches=branches, has_optionals=has_optionals)


@rule("Case", "StatelessCase", "Merge")
def case(index: Tensor, *, branches: Any, has_optionals: bool) -> list[Any]:
    return _chosen(index, optionals.agreeing(branches) if has_optionals else branches)


def _chosen(index: Tensor, branches: Sequence[Body]) -> list[Any]:
    """An index that is out of range takes the last branch."""
    first, *others = branches
    if not others:
        return list(map(value_of, first()))
    if index.is_constant:
        return _chosen(index, [branches[int(index) if 0 <= int(index) < len(branches) else -1]])
    results: list[list[Any]] = []

    def run(chosen: Sequence[Body]) -> list[Tensor]:
        results.append(_chosen(index if len(chosen) == 1 else index - 1, chosen))
        refuse_different_handles(results[0], results[-1])
        return flattened(results[-1])

    tensors = state.cond(index.astype(BOOL), lambda: run(others), lambda: run([first]))
    return rebuilt(results[0], tensors)


@rule("While", "StatelessWhile", "LoopCond")
def while_loop(*initial: Any, condition: Any, body: Any, roles: Any, bounded: Sequence[int]) -> list[Any]:
    """With `bounded` counters, `condition` gives their limits, and so the number of turns."""
    starts = _with_item_types(initial, body)
    trips = _trips([starts[k] for k in bounded], condition(*starts)) if bounded else None
    changing = (CARRIED,) if bounded else (CARRIED, COUNTER)
    carried = [k for k, role in enumerate(roles) if role in changing]
    stacked = [k for k, role in enumerate(roles) if isinstance(role, Stacked)]
    models = [starts[k] for k in carried]

    def variables(turns: Size | None, tensors: Sequence[Tensor]) -> list[Any]:
        current = dict(zip(carried, rebuilt(models, tensors), strict=True))
        for k, role in enumerate(roles):
            if role == COUNTER and turns is not None and k not in current:
                current[k] = starts[k] + as_tensor(turns).astype(starts[k].dtype)
        return [current.get(k, start) for k, start in enumerate(starts)]

    def holds(values: Sequence[Any]) -> Tensor:
        return scalar_bool(True if bounded else to_bool(condition(*values)[0]))

    def turn(index: Tensor, *tensors: Tensor) -> Step:
        results = body(*variables(index, tensors))
        refuse_different_handles(models, [results[k] for k in carried])
        if not all(isinstance(results[k], Tensor) for k in stacked):
            raise UnsupportedError("a list can hold only tensors of real numbers or strings")
        following = flattened([results[k] for k in carried])
        return Step(following, [results[k] for k in stacked], holds(variables(None, following)))

    tensors = state.loop(turn, flattened(models), trips=trips, proceed=holds(starts))
    tensors = as_recurrent_layer(tensors)
    finals = variables(trips, tensors)
    for k, rows in zip(stacked, tensors[len(tensors) - len(stacked) :], strict=True):
        finals[k] = _filled(starts[k], roles[k], rows, starts)
    return finals


def _with_item_types(starts: Sequence[Any], body: Body) -> Sequence[Any]:
    """A list of variants tells the type of its items only once the body writes one."""
    untyped = [isinstance(x, TensorList) and x.dtype == UNKNOWN for x in starts]
    if not any(untyped):
        return starts
    with builder.new_subgraph(), state.tentatively():
        results = body(*starts)
    return [
        replace(x, dtype=y.dtype) if lacks else x
        for x, y, lacks in zip(starts, results, untyped, strict=True)
    ]


def _trips(counters: Sequence[Tensor], limits: Sequence[Tensor]) -> Size:
    spans = [
        limit.astype(INT64).reshape(()) - start.astype(INT64).reshape(())
        for start, limit in zip(counters, limits, strict=True)
    ]
    # Keras bounds two counters by the same size, which is then known not to be negative.
    distinct = {(elements(span) or (None,))[0] or span.identity: span for span in spans}
    if len(distinct) == 1 and isinstance(next(iter(distinct)), Symbol):
        return spans[0]
    return as_size(maximum(op.Min(*distinct.values()), 0))


def _filled(items: TensorList, role: Stacked, rows: Tensor, starts: Sequence[Any]) -> TensorList:
    first: Size
    if role.position is not None:
        first, rows = role.position, rows[-1:]
    else:
        first = items.length if role.counter is None else as_size(starts[role.counter])
    return items.continued(first, rows, grow=role.position is None)
