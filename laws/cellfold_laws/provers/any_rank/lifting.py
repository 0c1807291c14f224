"""Run a function's own source with `rows` in place of Python's loops over tuples.

Three things are rewritten, and do what they did unless they meet a row: calls, comprehensions, and
tuples that are starred or repeated. Whatever the function calls is lifted in its turn.
"""

import ast
import collections
import functools
import linecache
import sys
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from cellfold_laws.provers.any_rank import rows
from cellfold_laws.provers.integers import Int
from cellfold_spec import shapes

_PACKAGES = ("cellfold.plan.", "cellfold_spec.", "cellfold_laws.obligations.")
_HOME = "_lifting"
_OPAQUE = {shapes.position: functools.partial(rows.whole_of, "position")}
"""Pure functions of whole rows, of which a proof needs to know no more than that."""


def _helper(name: str, *arguments: ast.expr, keywords: Any = ()) -> ast.Call:
    function = ast.Attribute(ast.Name(_HOME, ast.Load()), name, ast.Load())
    return ast.Call(function, list(arguments), list(keywords))


def _function_of(target: ast.expr, body: ast.expr) -> ast.expr | None:
    """`lambda target: body`, which takes a tuple apart if the target does."""
    names = target.elts if isinstance(target, ast.Tuple) else [target]
    if not all(isinstance(name, ast.Name) for name in names):
        return None
    function: Any = ast.parse(f"lambda {', '.join(map(ast.unparse, names))}: 0", mode="eval").body
    function.body = body
    return _helper("spread", function) if isinstance(target, ast.Tuple) else function


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        """A function is found again by its first line, which may be a decorator's."""
        return ast.copy_location(super().visit(node), node)

    def visit_Call(self, node: ast.Call) -> Any:
        name, first = ast.unparse(node.func), node.args[0] if node.args else None
        if (
            name in ("any", "all")
            and isinstance(first, ast.GeneratorExp)
            and len(first.generators) == 1
        ):
            tests, first.generators[0].ifs = first.generators[0].ifs, []
            for test in tests:  # An item that is left out decides nothing.
                first.elt = ast.IfExp(test, first.elt, ast.Constant(name == "all"))
        self.generic_visit(node)
        return (
            node
            if name == "super"
            else _helper("call", node.func, *node.args, keywords=node.keywords)
        )

    def visit_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> Any:
        self.generic_visit(node)
        loop, *others = node.generators
        assigns = any(isinstance(it, ast.NamedExpr) for it in ast.walk(node))
        if others or loop.ifs or assigns or not (function := _function_of(loop.target, node.elt)):
            return node
        return _helper(
            "comprehend", function, loop.iter, ast.Constant(isinstance(node, ast.ListComp))
        )

    visit_ListComp = visit_GeneratorExp

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        single = isinstance(node.left, ast.Tuple) and len(node.left.elts) == 1
        return (
            _helper("repeated", node.left, node.right)
            if single and isinstance(node.op, ast.Mult)
            else node
        )

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        names = getattr(node.targets[0], "elts", [])
        if len(node.targets) == 1 and names and isinstance(names[0], ast.Starred):
            names[0], node.value = (
                names[0].value,
                _helper("ends", node.value, ast.Constant(len(names) - 1)),
            )
        return node

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load) or not any(
            isinstance(it, ast.Starred) for it in node.elts
        ):
            return node
        parts = (
            it.value if isinstance(it, ast.Starred) else ast.Tuple([it], ast.Load())
            for it in node.elts
        )
        return _helper("joined", *parts)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@functools.cache
def _rewritten(file: str) -> dict[tuple[str, int], CodeType]:
    tree = _Rewriter().visit(ast.parse("".join(linecache.getlines(file))))
    module = compile(ast.fix_missing_locations(tree), f"<lifted {file}>", "exec")
    named = [((it.co_qualname, it.co_firstlineno), it) for it in _codes(module)]
    counts = collections.Counter(name for name, _ in named)
    return {name: code for name, code in named if counts[name] == 1}


def _lifted(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return functools.partial(call, function.func, *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(_lifted(function.__func__), function.__self__)
    if not isinstance(function, FunctionType) or not function.__module__.startswith(_PACKAGES):
        return function
    old = function.__code__
    if (code := _rewritten(old.co_filename).get((old.co_qualname, old.co_firstlineno))) is None:
        return function
    function.__globals__[_HOME] = sys.modules[__name__]
    new = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def call(function: Any, /, *args: Any, **options: Any) -> Any:
    rule = (rows.RULES | _OPAQUE).get(function) if isinstance(function, Hashable) else None
    if rule and any(rows.is_row(it) or (function is range and type(it) is Int) for it in args):
        return rule(*args, **options)
    return _lifted(function)(*args, **options)


def comprehend(function: Callable[[Any], Any], items: Any, as_list: bool) -> Any:
    if rows.is_row(items):
        return rows.mapped(function, items)
    return [*map(function, items)] if as_list else map(function, items)


def spread(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda items: function(*items)


def ends(items: Any, count: int) -> tuple[Any, ...]:
    """`*first, x, y = items`, for a count of 2."""
    whole = items if rows.is_row(items) else list(items)
    return whole[:-count], *(whole[place] for place in range(-count, 0))


def repeated(single: tuple[Any], count: Any) -> Any:
    return rows.Row(max(count, 0), single[0]) if type(count) is Int else single * count


joined = rows.joined
