"""The variables of a function that is being traced, and their way through branches and loops."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from onnxport.base.errors import UnsupportedError
from onnxport.scripting import expressions, merging
from onnxport.scripting.merging import UNSET, Arm, ConflictError, Fixed, Form, Group
from onnxport.scripting.structure import parts_of
from onnxport.scripting.syntax import HELPERS, Source
from onnxport.tensor import Operand, Size, Step, Tensor, loop

# Jumps are variables too, so that whether one was taken can be left to the run.
RETURNED, BROKE, CONTINUED = JUMPS = ("<returned>", "<broke>", "<continued>")
RESULT, PROCEED = "<result>", "<proceed>"
_HIDDEN = frozenset({*JUMPS, RESULT, PROCEED})
_Values = dict[str, Any]


class _StaleTraceError(Exception):
    """A loop's body has shown that the loop must carry more than it was traced with."""


class Variables:
    def __init__(self, source: Source, arguments: Mapping[str, object]):
        function = source.function
        self._source = source
        self._own = source.local_names | _HIDDEN
        # One namespace holds everything, so that lambdas and comprehensions see the locals.
        self.values = {name: x for name, x in function.__globals__.items() if name not in self._own}
        for name, cell in zip(source.code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the enclosing function has not assigned it yet
                self.values[name] = cell.cell_contents
        self.values |= {**arguments, **dict.fromkeys(JUMPS, False), HELPERS: expressions}
        self.lost: dict[str, str] = {}  # why a variable has no value any more
        self.depth = 0  # of the branches and loops around, of which only a run can tell the course

    def snapshot(self) -> _Values:
        return {name: self.values[name] for name in sorted(self._own) if name in self.values}

    def restore(self, snapshot: _Values) -> None:
        for name in self._own:
            self.values.pop(name, None)
        self.values |= snapshot

    @contextmanager
    def _uncertain(self) -> Iterator[None]:
        """Code that is traced once, however often it runs, must change nothing but variables."""
        containers = _containers([self.values.get(name) for name in self._source.names_read])
        copies = list(map(copy.copy, containers))
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
            changed = [_undo(container, before) for container, before in zip(containers, copies, strict=True)]
        if any(changed):
            raise UnsupportedError(
                "a list or dict is changed in a branch or loop that depends on a tensor; "
                "gather the values in a tensor, or with op.SequenceInsert"
            )

    def branch(
        self, test: Tensor, then: Callable[[], None], otherwise: Callable[[], None], live: set[str]
    ) -> None:
        """Trace both blocks, and give each of the `live` variables its value from the one that runs."""
        predicate, before = expressions.predicate(test), self.snapshot()

        def traced(block: Callable[[], None]) -> _Values:
            self.restore(before)
            with self._uncertain():
                block()
            return self.snapshot()

        first, second = Arm.of(lambda: traced(then)), Arm.of(lambda: traced(otherwise))
        forms: dict[str, Form] = {}
        for name in sorted((first.value.keys() | second.value.keys()) & (live | _HIDDEN)):
            try:
                forms[name] = _form_after(name, before, first.value, second.value)
            except ConflictError as error:
                self._lose(name, error)
        arms = (Arm([arm.value.get(name, UNSET) for name in forms], arm.scope) for arm in (first, second))
        merged = merging.selected(predicate, Group([], list(forms.values())), *arms)
        self.restore({name: value for name, value in zip(forms, merged, strict=True) if value is not UNSET})

    def _lose(self, name: str, error: ConflictError) -> None:
        """It is an error only if the variable is read, and the result always is."""
        if name == RESULT:
            raise UnsupportedError(f"the result is {error}") from error
        self.lost[name] = f"it is {error}"

    def repeat(
        self, turn: Callable[[Tensor], Operand], trips: Size | None, proceed: Operand, live: set[str]
    ) -> None:
        """Trace `turn`, which says whether to go on, as a Loop that carries the variables it changes."""
        before = {RESULT: UNSET} | {name: x for name, x in self.snapshot().items() if name in live | _HIDDEN}
        forms: dict[str, Form] = {name: Fixed(value) for name, value in before.items()}
        starts: list[Tensor] = []

        def pack(values: _Values) -> list[Tensor]:
            return [x for name, form in forms.items() for x in merging.packed(form, values.get(name, UNSET))]

        def unpack(tensors: Iterator[Tensor]) -> None:
            values = {name: merging.unpacked(form, tensors) for name, form in forms.items()}
            self.restore({name: value for name, value in values.items() if value is not UNSET})

        def body(index: Tensor, *carried: Tensor) -> Step:
            unpack(iter(carried))
            self.values |= dict.fromkeys(JUMPS, False)
            entered = self.snapshot()
            with self._uncertain():
                again = turn(index)
            after = self.snapshot()
            if after[RETURNED] is True:
                after = entered | {name: after[name] for name in after.keys() & _HIDDEN}
            for name in after.keys() - before.keys():
                self.lost[name] = "the loop that assigns it may not run at all; give it a value before that"
            self._widen(forms, after, dict(zip(carried, starts, strict=True)))
            return Step(pack(after), proceed=again)

        while True:
            starts = pack(before)
            with suppress(_StaleTraceError):
                unpack(iter(loop(body, starts, trips=trips, proceed=proceed)))
                return

    def _widen(self, forms: dict[str, Form], after: _Values, starts: Mapping[Tensor, Tensor]) -> None:
        traced = dict(forms)
        for name, form in traced.items():
            try:
                if name not in after and name not in _HIDDEN:
                    raise ConflictError(self.lost.get(name, "it is deleted").removeprefix("it is "))
                if (wider := merging.widened(form, after.get(name, UNSET))) is not form:
                    forms[name] = merging.outside(wider, starts)
            except ConflictError as error:
                self._lose(name, error)
                del forms[name]
        if forms != traced:
            raise _StaleTraceError


def _form_after(name: str, before: _Values, first: _Values, second: _Values) -> Form:
    """The form of a variable after a branch. Values that nothing can read are removed from the arms."""
    for arm, other in ((first, second), (second, first)):
        if name in _HIDDEN:
            break
        if arm[RETURNED] is True:
            if name in before and other.get(name) is before[name]:
                return Fixed(before[name])
            arm.pop(name, None)
        elif name not in arm and not any(arm[jump] is True for jump in JUMPS):
            raise ConflictError("assigned on one path and not on another")
    form = merging.widened(Fixed(UNSET), first.get(name, UNSET))
    if name in first and name in second:
        form = Fixed(first[name])
    return merging.widened(form, second.get(name, UNSET))


def _containers(values: list[Any]) -> list[Any]:
    found: dict[int, Any] = {}
    while values:
        value = values.pop()
        if id(value) not in found and (parts := parts_of(value)) is not None:
            found[id(value)] = value
            values += parts
    return [value for value in found.values() if not isinstance(value, tuple)]


def _undo(container: Any, before: Any) -> bool:
    """Give a list or dict its earlier items again, and tell whether they had changed."""
    if list(map(id, parts_of(container) or ())) == list(map(id, parts_of(before) or ())):
        return False
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(before)
    return True
