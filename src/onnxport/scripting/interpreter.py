"""Traces a function statement by statement, so that a branch or loop on a tensor becomes If or Loop.

Python itself evaluates every expression and simple statement.
"""

import ast
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onnxport.base.errors import ConversionError, UnsupportedError
from onnxport.graph.dims import is_static
from onnxport.scripting.expressions import Span, is_dynamic, negated, predicate, truth
from onnxport.scripting.location import ScriptError, located
from onnxport.scripting.syntax import Source
from onnxport.scripting.variables import BROKE, CONTINUED, JUMPS, PROCEED, RESULT, RETURNED, Variables
from onnxport.tensor import Operand, Size, Tensor

# A loop whose course is known is written out up to this many turns. A longer one becomes a Loop.
_MOST_UNROLLED = 32
_UNSUPPORTED = {
    ast.Global: "global",
    ast.Nonlocal: "nonlocal",
    ast.Yield: "yield",
    ast.YieldFrom: "yield",
    ast.Await: "await",
}
_JUMPING = (ast.Return, ast.Break, ast.Continue)
_Block = Callable[[], None]


def trace(source: Source, arguments: Mapping[str, object]) -> Any:
    for node in _own_nodes(source.definition.body):
        if isinstance(node, ast.stmt | ast.expr) and type(node) in _UNSUPPORTED:
            raise ScriptError(f"`{_UNSUPPORTED[type(node)]}` cannot be exported", source.code, node.lineno)
    variables = Variables(source, arguments)
    _Interpreter(source, variables).block(source.definition.body)
    if is_dynamic(variables.values[RETURNED]):
        line = source.definition.body[-1].lineno
        raise ScriptError("on some paths the function ends without a `return`", source.code, line)
    return variables.values.get(RESULT)


def _own_nodes(statements: Sequence[ast.AST]) -> list[ast.AST]:
    """Every node but those of nested functions."""
    nodes = list(statements)
    for node in nodes:
        if not isinstance(node, ast.FunctionDef):
            nodes += ast.iter_child_nodes(node)
    return nodes


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, _JUMPING)


def _nothing() -> None:
    pass


class _Interpreter:
    def __init__(self, source: Source, variables: Variables):
        self._source = source
        self._variables = variables
        self._values = variables.values

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for index, statement in enumerate(statements):
            rest = statements[index + 1 :]
            with located(self._source.code, statement.lineno):
                if isinstance(statement, ast.If) and rest and self._ends_block(statement, rest):
                    return
                self._statement(statement)
                if self._jumped() is not False:
                    if rest:
                        self._unless_jumped(functools.partial(self.block, rest), rest[-1])
                    return

    def _ends_block(self, node: ast.If, rest: Sequence[ast.stmt]) -> bool:
        """After `if c: return a`, the rest of the block is the `else`, and one If does for both."""
        then, otherwise = list(node.body), list(node.orelse)
        if _always_jumps(then) == _always_jumps(otherwise):
            return False
        (otherwise if _always_jumps(then) else then).extend(rest)
        self._branch(
            self._evaluate(node.test), lambda: self.block(then), lambda: self.block(otherwise), rest[-1]
        )
        return True

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.If():
                test = self._evaluate(node.test)
                self._branch(test, lambda: self.block(node.body), lambda: self.block(node.orelse), node)
            case ast.For():
                self._for(node)
            case ast.While():
                self._while(node)
            case ast.Return():
                self._values[RESULT] = node.value and self._evaluate(node.value)
                self._values[RETURNED] = True
            case ast.Break():
                self._values[BROKE] = True
            case ast.Continue():
                self._values[CONTINUED] = True
            case ast.Assert():
                # ONNX has no way to fail, so only an eager run checks what depends on a tensor.
                if not is_dynamic(self._evaluate(node.test)):
                    self._evaluate(node)
            case _:
                self._refuse_effects(node)
                self._evaluate(node)

    def _refuse_effects(self, statement: ast.stmt) -> None:
        for node in _own_nodes([statement]):
            if isinstance(node, _JUMPING):
                raise UnsupportedError(
                    "`return`, `break` and `continue` cannot stand in `try`, `with` or `match`"
                )
            if not self._variables.depth:
                continue
            if isinstance(node, ast.Raise):
                raise UnsupportedError("a model cannot raise an error; `assert` checks in eager runs only")
            if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                raise UnsupportedError(
                    "a branch or loop that depends on a tensor can assign only to variables"
                )

    def _evaluate(self, node: ast.stmt | ast.expr) -> Any:
        try:
            return eval(self._source.compiled(node), self._values)
        except NameError as error:
            if error.name in self._variables.lost:
                reason = self._variables.lost[error.name]
                raise UnsupportedError(f"{error.name!r} has no value here: {reason}") from error
            raise UnsupportedError(str(error)) from error

    def _assign(self, target: ast.expr, value: object) -> None:
        self._values["<item>"] = value
        assignment = ast.Assign([target], ast.copy_location(ast.Name("<item>", ast.Load()), target))
        self._evaluate(ast.copy_location(assignment, target))

    def _branch(self, test: Any, then: _Block, otherwise: _Block, last: ast.stmt) -> None:
        if is_dynamic(test):
            self._variables.branch(test, then, otherwise, self._source.read_after(last))
        else:
            (then if test else otherwise)()

    def _jumped(self) -> Any:
        """Whether the code that follows is skipped: True, False, or a tensor."""
        flags = [self._values[jump] for jump in JUMPS]
        if any(flag is True for flag in flags):
            return True
        return functools.reduce(lambda a, b: a | b, filter(is_dynamic, flags), False)

    def _unless_jumped(self, block: _Block, last: ast.stmt) -> None:
        uncertain = [jump for jump in JUMPS if is_dynamic(self._values[jump])]

        def skip() -> None:
            if len(uncertain) == 1:
                self._values[uncertain[0]] = True

        def proceed() -> None:
            self._values |= dict.fromkeys(JUMPS, False)
            block()

        self._branch(self._jumped(), skip, proceed, last)

    def _turn(self, node: ast.For | ast.While, item: object = None) -> None:
        if isinstance(node, ast.For):
            self._assign(node.target, item)
        self.block(node.body)
        self._values[CONTINUED] = False

    def _for(self, node: ast.For) -> None:
        items = self._evaluate(node.iter)
        if isinstance(items, Span):
            self._counted_loop(node, items.length, items.at)
        elif isinstance(items, Tensor) and items.dims != () and not is_static(items.dims and items.dims[:1]):
            self._counted_loop(node, items.shape[0], items.__getitem__)
        else:
            is_long = isinstance(items, range | Tensor) and len(items) > _MOST_UNROLLED
            for index, item in enumerate(items):
                # The first turn is written out even so, since it may define variables.
                if is_long and index == 1 and self._succeeds(lambda: self._loop_over(node, items[1:])):
                    break
                self._unless_jumped(functools.partial(self._turn, node, item), node)
                if self._jumped() is True:
                    break
        self._leave(node)

    def _loop_over(self, node: ast.For, items: range | Tensor) -> None:
        at = Span(items.start, items.stop, items.step).at if isinstance(items, range) else items.__getitem__
        self._counted_loop(node, len(items), at)

    def _counted_loop(self, node: ast.For, trips: Size, at: Callable[[Tensor], Any]) -> None:
        def turn(index: Tensor) -> Operand:
            self._turn(node, at(index))
            proceed: Operand = negated(self._jumped())
            return proceed

        self._variables.repeat(turn, trips, negated(self._jumped()), self._source.read_after(node))

    def _while(self, node: ast.While) -> None:
        def as_loop() -> None:
            self._variables.repeat(turn, None, proceed, self._source.read_after(node))

        def turn(_: Tensor) -> Any:
            self._turn(node)
            return self._proceeds(node)

        for index in itertools.count():
            proceed = self._proceeds(node)
            if is_dynamic(proceed):
                as_loop()
                break
            if not proceed or (index == _MOST_UNROLLED and self._succeeds(as_loop)):
                break
            self._turn(node)
        is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
        if is_endless and self._values[BROKE] is False:
            self._values[RETURNED] = True
        self._leave(node)

    def _proceeds(self, node: ast.While) -> Any:
        """Whether to take another turn. The condition is not computed after a jump."""
        if isinstance(node.test, ast.Constant) and node.test.value:
            return negated(self._jumped())

        def test() -> None:
            value = self._evaluate(node.test)
            self._values[PROCEED] = predicate(value) if is_dynamic(value) else bool(value)

        self._values[PROCEED] = False
        self._unless_jumped(test, node)
        return truth(self._values.pop(PROCEED))

    def _succeeds(self, as_loop: _Block) -> bool:
        """A loop of known course is written out after all if its body needs to know the turn."""
        before = self._variables.snapshot()
        try:
            as_loop()
        except (ConversionError, LookupError, ValueError):
            self._variables.restore(before)
            return False
        return True

    def _leave(self, node: ast.For | ast.While) -> None:
        jumped = self._jumped()
        self._values[BROKE] = False
        if node.orelse:

            def otherwise() -> None:
                self._values[RETURNED] = False
                self.block(node.orelse)

            self._branch(jumped, _nothing, otherwise, node)
