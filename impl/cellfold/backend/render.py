"""A loop nest of `ir/loops.py` as LLVM IR, one statement at a time."""

from cellfold.backend.elements import Elements
from cellfold.backend.writer import Register, Writer
from cellfold.ir import loops


def render(nest: loops.Block) -> str:
    renderer = _Renderer()
    renderer.block(nest)
    return str(renderer.writer)


class _Renderer:
    def __init__(self) -> None:
        self.writer = Writer()
        self.integers: dict[str, str] = {}
        self.vectors: dict[str, Register] = {}
        self.homes: dict[tuple[str, str], str] = {}

    def block(self, statements: loops.Block) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, statement: loops.Statement) -> None:
        writer, integer = self.writer, self.integer
        match statement:
            case loops.For(counter, start, stop, step, body):
                with writer.count(integer(start), integer(stop), step) as self.integers[counter]:
                    self.block(body)
            case loops.Walk(table, cursors, starts, body):
                with writer.nest(integer(table), list(map(integer, starts))) as addresses:
                    self.integers.update(zip(cursors, addresses, strict=True))
                    self.block(body)
            case loops.Reserve(address, size):
                room = writer.variable(f"[{size} x i8]")
                self.integers[address] = writer.let(f"ptrtoint ptr {room} to i64")
            case loops.Locate(position, dtype, address, last):
                self.integers[position] = writer.index(dtype, integer(address), integer(last))
            case loops.Load(target, dtype, lanes, at, raw):
                value = writer.load(dtype, lanes, at.access, *self.place(at, lanes))
                self.assign(target, value._replace(raw=raw))
            case loops.LoadGroup(targets, dtype, lanes, at):
                place = map(integer, (at.address, at.stride))
                group = writer.load_group(dtype, lanes, len(targets), *place)
                for target, value in zip(targets, group, strict=True):
                    self.assign(target, value)
            case loops.Compute(target, expression, lanes, operands, raw):
                elements = Elements(writer, lanes)
                inputs = [
                    self.vector(it)
                    if isinstance(it, str)
                    else elements.from_word(integer(it), kind)
                    for it, kind in zip(operands, expression.inputs, strict=True)
                ]
                result = elements.evaluate(expression, inputs)
                self.assign(target, result if raw else elements.canonical(result))
            case loops.Store(source, at):
                value = self.vector(source)
                writer.store(value, at.access, *self.place(at, value.lanes))

    def place(self, at: loops.Place, lanes: int) -> tuple[str, str, Register | None]:
        mask = None if at.count is None else self.writer.first_lanes(self.integer(at.count), lanes)
        return self.integer(at.address), self.integer(at.stride), mask

    def integer(self, value: loops.Integer) -> str:
        match value:
            case loops.Arithmetic(operator, left, right):
                return self.writer.let(
                    f"{operator} i64 {self.integer(left)}, {self.integer(right)}"
                )
            case loops.Word(place):
                return self.writer.argument(place)
        return self.integers[value] if isinstance(value, str) else str(value % 2**64)

    def assign(self, name: str, value: Register) -> None:
        if (name, value.type) not in self.homes:
            self.homes[name, value.type] = self.writer.variable(value.type)
        self.vectors[name] = value
        self.writer.do(f"store {value}, ptr {self.homes[name, value.type]}")

    def vector(self, name: str) -> Register:
        value = self.vectors[name]
        home = self.homes[name, value.type]
        return value._replace(name=self.writer.let(f"load {value.type}, ptr {home}"))
