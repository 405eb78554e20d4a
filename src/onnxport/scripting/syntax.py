"""A function's source, with the expressions that cannot be overloaded turned into calls."""

from __future__ import annotations
import __future__

import ast
import inspect
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import CellType, CodeType, FunctionType
from typing import TypeVar

from onnxport.scripting import expressions
from onnxport.scripting.location import ScriptError

# The name under which rewritten code knows `expressions`.
HELPERS = "_onnxport_"
_Tree = TypeVar("_Tree", bound=ast.AST)
_DEFERRED = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
}


class Source:
    def __init__(self, function: FunctionType, definition: ast.FunctionDef, onnx_arithmetic: bool):
        self.function = function
        self.code = function.__code__
        self.local_names = frozenset(self.code.co_varnames + self.code.co_cellvars)
        self._reads = list(_reads(definition.body))
        deferred = [x for part in definition.body for x in ast.walk(part) if isinstance(x, _DEFERRED)]
        self._read_at_any_time = {name.id for name in _reads(deferred)}
        self._loops = [x for x in ast.walk(definition) if isinstance(x, ast.For | ast.While)]
        definition.body = list(map(_Rewriter(self.code, onnx_arithmetic).visit, definition.body))
        self.definition = ast.fix_missing_locations(definition)
        self._compiled: dict[ast.AST, CodeType] = {}

    @staticmethod
    def of(function: object, onnx_arithmetic: bool = False) -> Source | None:
        """None for a lambda, and where there is no source, as in a REPL."""
        if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
            return None
        try:
            lines, first = inspect.getsourcelines(function.__code__)
            # Dedenting would change the columns, and the text of long strings.
            indented = lines[0][0].isspace()
            tree = ast.parse("if True:\n" * indented + "".join(lines))
        except (OSError, SyntaxError):
            return None
        ast.increment_lineno(tree, first - 1 - indented)
        definition = next((x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)), None)
        if definition is None or definition.name != function.__code__.co_name:
            return None
        return Source(function, definition, onnx_arithmetic)

    @cached_property
    def names_read(self) -> set[str]:
        return {name.id for name in self._reads}

    def read_after(self, statement: ast.stmt) -> set[str]:
        """The names that may be read once a statement has run, in a later turn of a loop too."""
        around = [_start(loop) for loop in self._loops if _start(loop) <= _start(statement) < _end(loop)]
        position = min(around, default=_end(statement))
        return self._read_at_any_time | {name.id for name in self._reads if _start(name) >= position}

    def compiled(self, node: ast.stmt | ast.expr) -> CodeType:
        """Code that evaluates an expression or runs a statement, and has the user's lines."""
        if node not in self._compiled:
            tree = ast.Expression(node) if isinstance(node, ast.expr) else ast.Module([node], [])
            self._compiled[node] = self._compile(tree).replace(co_name=self.code.co_name)
        return self._compiled[node]

    def _compile(self, tree: ast.Expression | ast.Module) -> CodeType:
        mode = "eval" if isinstance(tree, ast.Expression) else "exec"
        code: CodeType = compile(tree, self.code.co_filename, mode, __future__.annotations.compiler_flag)
        return code

    @cached_property
    def runnable(self) -> FunctionType:
        """The function with its statements as they are, so that a debugger steps through them."""
        cells = dict(zip(self.code.co_freevars, self.function.__closure__ or (), strict=True))
        cells[HELPERS] = CellType(expressions)
        # Inside another function, it keeps its free variables. Its own name must not become one.
        module = ast.parse(f"def outer({', '.join(cells)}): pass")
        renamed = ast.FunctionDef(**{**dict(ast.iter_fields(self.definition)), "name": "<script>"})
        module.body[0].body = [ast.copy_location(renamed, self.definition)]  # type: ignore[attr-defined]
        code = _nested(_nested(self._compile(module), "outer"), "<script>")
        code = code.replace(co_name=self.code.co_name)
        return FunctionType(
            code, self.function.__globals__, closure=tuple(map(cells.__getitem__, code.co_freevars))
        )


def _nested(code: CodeType, name: str) -> CodeType:
    return next(x for x in code.co_consts if isinstance(x, CodeType) and x.co_name == name)


def _start(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _reads(trees: Iterable[ast.AST]) -> Iterator[ast.Name]:
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            yield node
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _helper(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(
        ast.Call(ast.Attribute(_load(HELPERS), name, ast.Load()), list(arguments), []), at
    )


def _function(body: ast.expr, *parameters: str) -> ast.expr:
    return ast.Lambda(ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, []), body)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, code: CodeType, onnx_arithmetic: bool):
        self._code = code
        self._as_in_onnx: tuple[type, ...] = (ast.Div, ast.Mod) if onnx_arithmetic else ()

    def _lazy(self, body: ast.expr) -> ast.expr:
        if any(isinstance(node, ast.NamedExpr) for node in ast.walk(body)):
            raise ScriptError("`:=` cannot stand in an operand that may be skipped", self._code, body.lineno)
        return ast.copy_location(_function(body), body)

    def _visit_inside(self, node: _Tree) -> _Tree:
        if isinstance(node, ast.If | ast.While | ast.IfExp):
            node.test = _for_truth(node.test)
        self.generic_visit(node)
        return node

    visit_If = visit_While = _visit_inside  # noqa: N815

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self._visit_inside(node)
        return _helper("conditional", node, node.test, self._lazy(node.body), self._lazy(node.orelse))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        *others, result = self._visit_inside(node).values
        for left in reversed(others):
            result = _helper(
                "both" if isinstance(node.op, ast.And) else "either", node, left, self._lazy(result)
            )
        return result

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if type(self._visit_inside(node).op) not in self._as_in_onnx:
            return node
        return _helper(
            "onnx_arithmetic", node, ast.Constant(_OPERATORS[type(node.op)]), node.left, node.right
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self._visit_inside(node)
        return _helper("negated", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        if len(self._visit_inside(node).ops) == 1:
            return node
        comparisons = [_function(ast.Compare(_load("a"), [op], [_load("b")]), "a", "b") for op in node.ops]
        pairs = zip(comparisons, map(self._lazy, node.comparators), strict=True)
        return _helper("chained", node, node.left, *(ast.Tuple(list(pair), ast.Load()) for pair in pairs))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        target, call = self._visit_inside(node).targets[0], node.value
        names = target.elts if isinstance(target, ast.Tuple | ast.List) else []
        if names and ast.Starred not in map(type, names) and isinstance(call, ast.Call):
            call.func = _helper("unpacked", call, call.func, ast.Constant(len(names)))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if not isinstance(self._visit_inside(node).target, ast.Name):
            return node
        operator, current = ast.Constant(_OPERATORS[type(node.op)]), _load(ast.unparse(node.target))
        helper = "onnx_arithmetic" if type(node.op) in self._as_in_onnx else "augmented"
        value = _helper(helper, node, operator, current, node.value)
        return ast.copy_location(ast.Assign([node.target], value), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if isinstance(self._visit_inside(node).ctx, ast.Load):
            node.value = _helper("indexable", node, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if self._visit_inside(node).attr in ("shape", "size") and isinstance(node.ctx, ast.Load):
            return _helper("attribute", node, node.value, ast.Constant(node.attr))
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        called = self._visit_inside(node).func
        if isinstance(called, ast.Name) and called.id in expressions.BUILTIN_NAMES and not node.keywords:
            return _helper("builtin", node, called, *node.args)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        # Annotations are kept as text, which must stay the user's.
        node.body = list(map(self.visit, node.body))
        return node


def _for_truth(test: ast.expr) -> ast.expr:
    """In a condition, the operands of `and` and `or` need not agree in type."""
    if isinstance(test, ast.BoolOp):
        test.values = [_helper("truth", value, _for_truth(value)) for value in test.values]
    elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test.operand = _for_truth(test.operand)
    return test
