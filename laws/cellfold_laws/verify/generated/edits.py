"""Every small edit of one Python file: to operators, comparisons, constants, bounds and statements.

Some come again behind a condition, so that they misbehave only past a size or a rank.
"""

import ast
import copy
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_OPERATORS: dict[type, tuple[type, ...]] = {
    **{ast.Add: (ast.Sub,), ast.Sub: (ast.Add,), ast.Mult: (ast.Add,), ast.Div: (ast.Mult,)},
    **{ast.FloorDiv: (ast.Mod,), ast.Mod: (ast.FloorDiv,), ast.Pow: (ast.Mult,)},
    **{ast.LShift: (ast.RShift,), ast.RShift: (ast.LShift,), ast.BitXor: (ast.BitOr,)},
    **{ast.BitAnd: (ast.BitOr,), ast.BitOr: (ast.BitAnd,), ast.And: (ast.Or,), ast.Or: (ast.And,)},
    **{ast.Lt: (ast.LtE, ast.GtE), ast.LtE: (ast.Lt, ast.Gt), ast.Eq: (ast.NotEq,)},
    **{ast.Gt: (ast.GtE, ast.LtE), ast.GtE: (ast.Gt, ast.Lt), ast.NotEq: (ast.Eq,)},
    **{ast.Is: (ast.IsNot,), ast.IsNot: (ast.Is,), ast.In: (ast.NotIn,), ast.NotIn: (ast.In,)},
}
_OPPOSITES = [("min", "max"), ("any", "all"), ("add", "subtract"), ("multiply", "divide")]
_FUNCTIONS = {a: b for pair in _OPPOSITES for a, b in (pair, pair[::-1])}
_WRAPPERS = ("abs", "reversed", "sorted", "sqrt", "widened", "canonical")
_INSTRUCTIONS = {"slt": "sle", "ule": "ult", "sext": "zext", "zext": "sext", "ashr": "lshr"}
_INSTRUCTIONS |= {"add i64": "sub i64", "sub i64": "add i64", "mul i64": "add i64"}
_INSTRUCTIONS |= {"fadd": "fsub", "fmul": "fdiv", "olt": "ole", "ole": "olt", "sitofp": "uitofp"}

_HAVE_SHAPES = ("np.ndarray", "Operand", "Tensor", "Type", "View", "Layout", "Storage", "MapReduce")
_SHAPES = ("shape", "source", "image", "left", "right", "extents", "loops", "product")
_TENSORS = ("t", "x", "a", "q", "query", "grad")

RANK, SIZE = 8, 5000
PAST_A_RANK, PAST_A_SIZE = "past a rank", "past a size"

Span = tuple[int, int, int, int]


class Edit(NamedTuple):
    """The text in `span` becomes `text`. `statement` is the first line of the one that holds it,
    or the lambda that does."""

    kind: str
    function: str
    statement: str
    span: Span
    text: str
    shown: str

    def applied_to(self, source: str) -> str:
        (line, column, end_line, end_column), lines = self.span, source.encode().split(b"\n")
        edited = lines[line - 1][:column] + self.text.encode() + lines[end_line - 1][end_column:]
        return b"\n".join([*lines[: line - 1], edited, *lines[end_line:]]).decode()


def statements(
    node: ast.AST, function: str = "", around: tuple[ast.FunctionDef, ...] = ()
) -> Iterator[tuple[ast.stmt, str, tuple[ast.FunctionDef, ...]]]:
    """Each statement, with the dotted name of what it lies in, and the functions around it."""
    for child in ast.iter_child_nodes(node):
        name, within = function, around
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            name = f"{function}.{child.name}".lstrip(".")
            within += (child,) if isinstance(child, ast.FunctionDef) else ()
        if isinstance(child, ast.stmt):
            yield child, name, within
        if not isinstance(child, ast.expr):
            yield from statements(child, name, within)


def first_line(statement: ast.stmt, lines: list[str]) -> str:
    return lines[statement.lineno - 1].strip()


def edits(source: str, spared: Callable[[ast.AST], bool]) -> Iterator[Edit]:
    """Nothing is edited in or under a node that is `spared`."""
    tree, lines = ast.parse(source), source.split("\n")
    passed = {inner for node in ast.walk(tree) if spared(node) for inner in ast.walk(node)}
    lambdas = {
        inner: ast.unparse(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda)
        for inner in ast.walk(node.body)
    }
    for statement, function, around in statements(tree):
        if statement in passed:
            continue
        found: list[Any] = [(statement, *it) for it in _of_statement(statement, around)]
        for node, parent in _expressions(statement, passed):
            found += [(node, *it) for it in _of_expression(node, parent, source)]
        head = first_line(statement, lines)
        for node, kind, text, shown in found:
            held = lambdas.get(node, head)
            yield Edit(kind, function, held, _span(node), _bracketed(node, text), shown)
        shape = measured(statement, around)
        if shape and (found := [it for it in found if not hasattr(it[0], "body")]):
            kinds = [PAST_A_SIZE] if shape.startswith("(") else [PAST_A_RANK, PAST_A_SIZE]
            lot, place = divmod(zlib.crc32(head.encode()), len(kinds))
            (node, _, text, shown), kind = found[lot % len(found)], kinds[place]
            text = _only_if(_condition(kind, shape), node, text)
            yield Edit(kind, function, head, _span(node), text, f"{shown}, {kind}")


def _condition(kind: str, shape: str) -> str:
    """One extent is compared by itself, as the matmul kernel's compiler takes no generator."""
    if kind == PAST_A_RANK:
        return f"len({shape}) > {RANK}"
    alone = re.fullmatch(r"\((\w+),\)", shape)
    return f"{alone[1]} > {SIZE}" if alone else f"any(n > {SIZE} for n in {shape})"


def _span(node: Any) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _bracketed(node: ast.AST, text: str) -> str:
    return f"({text})" if isinstance(node, ast.expr) else text


def _only_if(condition: str, node: Any, text: str) -> str:
    if isinstance(node, ast.expr):
        return f"(({text}) if {condition} else ({ast.unparse(node)}))"
    return f"if {condition}: {text}\n{' ' * node.col_offset}else: {ast.unparse(node)}"


def measured(statement: ast.stmt, around: tuple[ast.FunctionDef, ...]) -> str:
    """An expression for the shape of the first parameter that has one and is never bound again."""
    for function in () if isinstance(statement, ast.FunctionDef) else reversed(around):
        for parameter in function.args.args:
            name, kind = parameter.arg, ast.unparse(parameter.annotation or ast.Constant(None))
            if kind == "int" and name in ("rows", "columns", "extent"):
                shape = f"({name},)"
            elif kind == "Shape" and name in _SHAPES:
                shape = name
            elif kind in _HAVE_SHAPES or (kind == "Any" and name in _TENSORS):
                shape = f"getattr({name}, 'shape', ())"
            else:
                continue
            if _bindings(function, name) == 1:
                return shape
    return ""


def _bindings(function: ast.FunctionDef, name: str, before: float = float("inf")) -> int:
    return sum(
        node.lineno < before
        for node in ast.walk(function)
        if (isinstance(node, ast.arg) and node.arg == name)
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
    )


def _expressions(node: ast.AST, passed: set[ast.AST]) -> Iterator[tuple[ast.expr, ast.AST]]:
    """A statement's own expressions, each with its parent. Types and decorators compute nothing."""
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list", "bases", "keywords", "pattern"):
            value = value if isinstance(node, ast.Call) else None
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not (isinstance(child, ast.stmt) or child in passed):
                if isinstance(child, ast.expr):
                    yield child, node
                if not isinstance(child, ast.JoinedStr):
                    yield from _expressions(child, passed)


def _brief(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0]


def _changed(node: Any, **fields: Any) -> str:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return ast.unparse(changed)


def _of_statement(node: ast.stmt, around: tuple[ast.FunctionDef, ...]) -> Iterator[tuple[str, ...]]:
    """Dropping the first binding of a name would only raise a NameError, so that is not done."""

    def rebinds(target: ast.expr) -> bool:
        if isinstance(target, ast.Tuple):
            return all(map(rebinds, target.elts))
        if isinstance(target, ast.Name):
            return _bindings(around[-1], target.id, node.lineno) > 0
        return isinstance(target, ast.Subscript)

    match node:
        case ast.Assign(targets) if around:
            dropped = all(map(rebinds, targets))
        case ast.Expr(value):
            dropped = not isinstance(value, ast.Constant)
        case ast.If(orelse=orelse) | ast.For(orelse=orelse):
            dropped = not orelse
        case _:
            dropped = isinstance(node, ast.AugAssign | ast.Break | ast.Continue)
    if dropped and isinstance(node, ast.If):
        text = _changed(node, test=ast.Constant(False)).replace("\n", "\n" + " " * node.col_offset)
        yield "statement", text, f"never {_brief(node)[:-1]}"
    elif dropped:
        yield "statement", "pass", f"without {_brief(node)}"
    if isinstance(node, ast.AugAssign):
        for operator in _OPERATORS.get(type(node.op), ()):
            text = _changed(node, op=operator())
            yield "operator", text, f"{_brief(node)} => {text}"


def _of_expression(node: ast.expr, parent: ast.AST, source: str) -> Iterator[tuple[str, ...]]:
    for kind, text in _variants(node, parent, source):
        old, new = _brief(node), text
        if isinstance(node, ast.Constant) or isinstance(parent, ast.Slice):
            old, new = _brief(parent), _brief(_with(parent, node, ast.Name(text)))
        yield kind, text, f"{old} => {new}"


def _with(parent: ast.AST, old: ast.AST, new: ast.AST) -> ast.AST:
    changed = copy.copy(parent)
    for field, value in ast.iter_fields(parent):
        if isinstance(value, list):
            setattr(changed, field, [new if it is old else it for it in value])
        elif value is old:
            setattr(changed, field, new)
    return changed


def _variants(node: ast.expr, parent: ast.AST, source: str) -> Iterator[tuple[str, str]]:
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op):
            for operator in _OPERATORS.get(type(op), ()):
                yield "operator", _changed(node, op=operator())
        case ast.UnaryOp(operand=operand):
            yield "operator", ast.unparse(operand)
        case ast.Compare(ops=ops):
            for n, old in enumerate(ops):
                for new in _OPERATORS[type(old)]:
                    yield "comparison", _changed(node, ops=[*ops[:n], new(), *ops[n + 1 :]])
        case ast.Constant(bool(value)):
            yield "constant", repr(not value)
        case ast.Constant(int(value)):
            yield from (("constant", repr(it)) for it in (value + 1, value - 1) if it >= 0)
        case ast.Constant(float(value)):
            yield "constant", repr(2 * value or 1.0)
        case ast.Constant(str()) | ast.JoinedStr() if not isinstance(parent, ast.Expr):
            for found in re.finditer(rf"\b({'|'.join(_INSTRUCTIONS)})\b", text := _brief(node)):
                opposite = _INSTRUCTIONS[found[0]]
                yield "operator", text[: found.start()] + opposite + text[found.end() :]
        case ast.Call(ast.Name(name), arguments):
            if name in _FUNCTIONS and (name in ("min", "max", "any", "all") or _has(source, name)):
                yield "operator", _changed(node, func=ast.Name(_FUNCTIONS[name]))
            if name in _WRAPPERS and len(arguments) == 1:
                yield "operator", ast.unparse(arguments[0])
    in_range = isinstance(parent, ast.Call) and ast.unparse(parent.func) == "range"
    if in_range and node in parent.args[:2]:  # type: ignore[attr-defined]
        bound = not isinstance(node, ast.Constant | ast.Starred)
    else:
        bound = isinstance(parent, ast.Slice) and not isinstance(node, ast.Constant | ast.UnaryOp)
    if bound:
        for operator in ast.Add, ast.Sub:
            yield "bound", ast.unparse(ast.BinOp(node, operator(), ast.Constant(1)))


def _has(source: str, name: str) -> bool:
    """Whether the file imports the function's opposite too."""
    return bool(re.search(rf"import [^\n]*\b{_FUNCTIONS[name]}\b|    {_FUNCTIONS[name]},", source))
