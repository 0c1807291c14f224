"""The matmul kernel's Python source as LLVM IR, one statement at a time, once for all its variants.

The source keeps to a small part of Python, and anything else is refused: annotated functions of
integers, named tuples and vectors, with `if`, `for` over a `range`, and `return`. Integers and
truth values are 64-bit words, which must not overflow. No floating-point instruction is written
here: the primitives and constants stay declarations, which `instructions.variant` fills in.
"""

import ast
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from llvmlite import ir

from cellfold.backend.matmul import vector
from cellfold.backend.matmul.instructions import ANY_VECTOR, CONSTANTS, I64
from cellfold.base.errors import CellfoldError

_TYPES = {
    None: ir.VoidType(),
    int: I64,
    bool: I64,
    vector.Vector: ANY_VECTOR,
    list[vector.Vector]: ANY_VECTOR.as_pointer(),
    Sequence[int]: I64.as_pointer(),
}
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.LShift: "shl"}
_BITWISE = {ast.RShift: "ashr", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<="}
_COMPARISONS |= {ast.Gt: ">", ast.GtE: ">="}


def lower(entry: Callable[..., Any]) -> str:
    """A function, named `body`, and all that it calls."""
    module = _Module()
    module.function(entry, "body")
    return str(module.ir)


class _Module:
    def __init__(self) -> None:
        self.ir = ir.Module(context=ir.Context())
        self.fields: dict[Any, tuple[str, ...]] = {}

    def type(self, annotation: Any) -> Any:
        if not hasattr(annotation, "_fields"):
            return _TYPES[annotation]
        record = self.ir.context.get_identified_type(annotation.__name__)
        if record.is_opaque:
            record.set_body(*map(self.type, annotation.__annotations__.values()))
            self.fields[record] = annotation._fields
        return record

    def function(self, source: Callable[..., Any], name: str = "") -> Any:
        name = name or f"{source.__module__.rpartition('.')[2]}.{source.__name__}"
        if name not in self.ir.globals:
            *takes, returns = map(self.type, source.__annotations__.values())
            function = ir.Function(self.ir, ir.FunctionType(returns, takes), name)
            if source.__module__ != vector.__name__:
                _Function(self, source, function).define()
        return self.ir.globals[name]

    def constant(self, field: str) -> Any:
        name = f"constant.{field}"
        return self.ir.globals.get(name) or ir.GlobalVariable(self.ir, I64, name)


@functools.cache
def _definitions(module: Any) -> dict[str, ast.FunctionDef]:
    statements = ast.parse(inspect.getsource(module)).body
    return {it.name: it for it in statements if isinstance(it, ast.FunctionDef)}


class _Function:
    """Variables live on the stack until LLVM promotes them."""

    def __init__(self, module: _Module, source: Any, function: Any) -> None:
        self.module, self.source, self.function = module, source, function
        self.stack = ir.IRBuilder(function.append_basic_block())
        self.build = ir.IRBuilder(function.append_basic_block())
        self.variables: dict[str, Any] = {}

    def define(self) -> None:
        definition = _definitions(inspect.getmodule(self.source))[self.source.__name__]
        for parameter, value in zip(definition.args.args, self.function.args, strict=True):
            self.assign(ast.Name(parameter.arg), value)
        self.block(definition.body)
        void = self.function.ftype.return_type == ir.VoidType()
        self.build.ret_void() if void else self.build.unreachable()
        self.stack.branch(self.function.blocks[1])

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant(str())):
                pass
            case ast.Expr(call):
                self.value(call)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
                for target, value in zip(targets, [*map(self.value, sources)], strict=True):
                    self.assign(target, value)
            case ast.Assign([target], source):
                self.assign(target, self.value(source))
            case ast.AugAssign(ast.Name() as name, operator, source):
                self.assign(name, self.arithmetic(operator, self.value(name), self.value(source)))
            case ast.If(test, body, otherwise):
                with self.build.if_else(self.truth(self.value(test))) as branches:
                    for branch, statements in zip(branches, (body, otherwise), strict=True):
                        with branch:
                            self.block(statements)
            case ast.For(target, ast.Call(ast.Name("range"), bounds, []), body, []):
                self.loop(target, [*map(self.value, bounds)], body)
            case ast.Return(result):
                self.build.ret(self.value(result)) if result else self.build.ret_void()
                self.build.position_at_end(self.function.append_basic_block())
            case _:
                self.refuse(node)

    def loop(self, target: ast.expr, bounds: list[Any], body: Sequence[ast.stmt]) -> None:
        start, stop, step = [*([I64(0)] if len(bounds) == 1 else []), *bounds, I64(1)][:3]
        build, counter = self.build, self.stack.alloca(I64)
        test, turn, done = (self.function.append_basic_block() for _ in range(3))
        build.store(start, counter)
        build.branch(test)
        build.position_at_end(test)
        count, rising = build.load(counter), build.icmp_signed(">", step, I64(0))
        more = build.select(rising, *(build.icmp_signed(it, count, stop) for it in "<>"))
        build.cbranch(more, turn, done)
        build.position_at_end(turn)
        self.assign(target, count)
        self.block(body)
        build.store(self.arithmetic(ast.Add(), count, step), counter)
        build.branch(test)
        build.position_at_end(done)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name) and target.id not in self.variables:
            self.variables[target.id] = self.stack.alloca(value.type)
        self.build.store(value, self.place(target))

    def place(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in self.variables:
            return self.variables[node.id]
        if not isinstance(node, ast.Subscript):
            self.refuse(node)
        return self.build.gep(self.value(node.value), [self.value(node.slice)], inbounds=True)

    def value(self, node: ast.expr) -> Any:
        build, known = self.build, self.known(node)
        match node:
            case ast.Constant(int(number)):
                return I64(int(number))
            case ast.Name() if isinstance(known, int):
                return I64(int(known))
            case ast.Attribute(ast.Name("TILE" | "PROFILE"), field) if field in CONSTANTS:
                return build.load(self.module.constant(field))
            case ast.Attribute(whole, field):
                record = self.value(whole)
                return build.extract_value(record, self.module.fields[record.type].index(field))
            case ast.BinOp(left, operator, right):
                return self.arithmetic(operator, self.value(left), self.value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self.arithmetic(ast.Sub(), I64(0), self.value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return build.zext(build.not_(self.truth(self.value(operand))), I64)
            case ast.Compare(left, operators, rights):
                return self.compared(self.value(left), operators, rights)
            case ast.BoolOp(connective, [head, *tail]):
                first, rest = self.value(head), ast.BoolOp(connective, tail)
                sides = (lambda: self.value(rest)), (lambda: first)
                in_order = sides if isinstance(connective, ast.And) else sides[::-1]
                return self.either(first, *in_order) if tail else first
            case ast.IfExp(test, yes, no):
                condition = self.value(test)
                return self.either(condition, lambda: self.value(yes), lambda: self.value(no))
            case ast.Call(callee, arguments, []) if self.known(callee):
                return self.call(node, self.known(callee), [*map(self.value, arguments)])
        return build.load(self.place(node))

    def known(self, node: ast.expr) -> Any:
        """What a name means, if it is a global or a builtin."""
        if not isinstance(node, ast.Name) or node.id in self.source.__code__.co_varnames:
            return None
        return self.source.__globals__.get(node.id, self.source.__builtins__.get(node.id))

    def call(self, node: ast.expr, callee: Any, arguments: list[Any]) -> Any:
        if callee is abs:
            callee, arguments = max, [*arguments, self.arithmetic(ast.Sub(), I64(0), *arguments)]
        if callee in (min, max) and len(arguments) > 1:
            order = functools.partial(self.build.icmp_signed, "<" if callee is min else ">")
            return functools.reduce(lambda a, b: self.build.select(order(a, b), a, b), arguments)
        if callee is vector.registers:
            return self.stack.alloca(ANY_VECTOR, vector.REGISTERS)
        if hasattr(callee, "_fields") and len(arguments) == len(callee._fields):
            record = ir.Constant(self.module.type(callee), ir.Undefined)
            for number, argument in enumerate(arguments):
                record = self.build.insert_value(record, argument, number)
            return record
        if not inspect.isfunction(callee) or len(arguments) != callee.__code__.co_argcount:
            self.refuse(node)
        return self.build.call(self.module.function(callee), arguments)

    def arithmetic(self, operator: ast.operator, left: Any, right: Any) -> Any:
        build, kind = self.build, type(operator)
        if left.type != I64 or kind not in (*_ARITHMETIC, *_BITWISE, ast.FloorDiv, ast.Mod):
            self.refuse(operator)
        if kind in _ARITHMETIC:
            return getattr(build, _ARITHMETIC[kind])(left, right, flags=["nsw"])
        if kind in _BITWISE:
            return getattr(build, _BITWISE[kind])(left, right)
        # LLVM rounds a quotient towards zero, and Python rounds it down.
        rest = build.srem(left, right)
        opposed = build.icmp_signed("<", build.xor(rest, right), I64(0))
        too_high = build.and_(opposed, self.truth(rest))
        if kind is ast.Mod:
            return build.select(too_high, build.add(rest, right), rest)
        return build.sub(build.sdiv(left, right), build.zext(too_high, I64))

    def compared(self, left: Any, operators: list[ast.cmpop], rights: list[ast.expr]) -> Any:
        right, symbol = self.value(rights[0]), _COMPARISONS.get(type(operators[0]))
        if symbol is None or left.type != I64:
            self.refuse(operators[0])
        holds = self.build.zext(self.build.icmp_signed(symbol, left, right), I64)
        rest = functools.partial(self.compared, right, operators[1:], rights[1:])
        return self.either(holds, rest, lambda: holds) if rights[1:] else holds

    def either(self, condition: Any, *sides: Callable[[], Any]) -> Any:
        """The first side's value if the condition is true, and else the second's. Only one runs."""
        arrivals = []
        with self.build.if_else(self.truth(condition)) as branches:
            for branch, side in zip(branches, sides, strict=True):
                with branch:
                    arrivals.append((side(), self.build.block))
        result = self.build.phi(arrivals[0][0].type)
        for arrival in arrivals:
            result.add_incoming(*arrival)
        return result

    def truth(self, word: Any) -> Any:
        return self.build.icmp_signed("!=", word, I64(0))

    def refuse(self, node: ast.AST) -> NoReturn:
        what = ast.unparse(node).partition("\n")[0] or type(node).__name__
        raise CellfoldError("compile", f"`{what}` in {self.source.__name__} cannot be compiled")
