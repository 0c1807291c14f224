"""Write LLVM IR as text: values, variables, loops, and vectors moved to and from memory."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cellfold.ir.expression import WIDTHS

MAX_LOOPS = 128


class Register(NamedTuple):
    """A vector. If it is `raw`, its NaNs are yet to be made canonical."""

    name: str
    dtype: str
    lanes: int
    raw: bool = False

    @property
    def type(self) -> str:
        return vector_type(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Mask = Register | None
"""The lanes that touch memory, if not all do."""


def element_type(dtype: str) -> str:
    return {"bool": "i1", "float32": "float", "float64": "double"}.get(dtype, f"i{WIDTHS[dtype]}")


def vector_type(dtype: str, lanes: int) -> str:
    return f"<{lanes} x {element_type(dtype)}>"


class Writer:
    """The text of `void body(ptr words)`. Variables live on the stack until LLVM promotes them."""

    def __init__(self) -> None:
        self._names = itertools.count()
        self._declarations: set[str] = set()
        self._variables: list[str] = []
        self._lines: list[str] = []

    def __str__(self) -> str:
        body = (*self._variables, *self._lines, "ret void", "}")
        return "\n".join((*sorted(self._declarations), "define void @body(ptr %words) {", *body))

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._names)}"
        self.do(f"{name} = {instruction}")
        return name

    def call(self, intrinsic: str, *operands: Register) -> str:
        first = operands[0]
        name = f"{first.type} @{intrinsic}.v{first.lanes}f{WIDTHS[first.dtype]}"
        self._declarations.add(f"declare {name}({', '.join(x.type for x in operands)})")
        return self.let(f"call {name}({', '.join(map(str, operands))})")

    def variable(self, kind: str, initial: str = "") -> str:
        name = f"%v{next(self._names)}"
        self._variables.append(f"{name} = alloca {kind}, align 64")
        if initial:
            self.do(f"store {kind} {initial}, ptr {name}")
        return name

    def opaque(self, kind: str, number: int) -> str:
        """An integer that LLVM must treat as unknown."""
        name = f"%opaque.{kind}.{number}"
        if (load := f"{name} = load volatile {kind}, ptr {name}.slot") not in self._variables:
            store = f"store volatile {kind} {number}, ptr {name}.slot"
            self._variables += [f"{name}.slot = alloca {kind}", store, load]
        return name

    def argument(self, place: int) -> str:
        """One of the kernel's words. It is read on entry, as LLVM fears that a store changes it."""
        name = f"%word{place}"
        if (load := f"{name} = load i64, ptr {name}.at") not in self._variables:
            self._variables += [f"{name}.at = getelementptr i64, ptr %words, i64 {place}", load]
        return name

    def word(self, place: str) -> str:
        return self.let(f"load i64, ptr {self.let(f'getelementptr i64, ptr %words, i64 {place}')}")

    def moved(self, address: str, turns: object, stride: object) -> str:
        return self.let(f"add i64 {address}, {self.let(f'mul i64 {turns}, {stride}')}")

    @contextmanager
    def count(self, start: str, stop: str, step: int) -> Iterator[str]:
        """`for turn in range(start, stop, step)`. LLVM is told to leave the loop as written."""
        test, body, done = self._labels(3)
        counter = self.variable("i64", start)
        self._enter(test)
        turn = self.let(f"load i64, ptr {counter}")
        self._branch(self.let(f"icmp slt i64 {turn}, {stop}"), body, done)
        self.do(f"{body}:")
        yield turn
        self.do(f"store i64 {self.let(f'add i64 {turn}, {step}')}, ptr {counter}")
        self._declarations.add(_AS_WRITTEN)
        self.do(f"br label %{test}, !llvm.loop !0")
        self.do(f"{done}:")

    @contextmanager
    def nest(self, table: str, starts: Sequence[str]) -> Iterator[list[str]]:
        """Any number of nested loops, none empty. Yields each operand's address.

        From word `table` on lie the number of loops, then each one's extent and strides, innermost
        first. The loops turn like an odometer.
        """
        body, carry, turn, done = self._labels(4)
        rank, row = self.word(table), len(starts) + 1
        counters = self.variable(f"[{MAX_LOOPS} x i64]")
        with self.count("0", rank, 1) as place:
            self.do(
                f"store i64 0, ptr {self.let(f'getelementptr i64, ptr {counters}, i64 {place}')}"
            )
        cursors = [self.variable("i64", start) for start in starts]
        self._enter(body)
        addresses = [self.let(f"load i64, ptr {cursor}") for cursor in cursors]
        yield addresses
        level = self.variable("i64", "0")
        self._enter(carry)
        place = self.let(f"load i64, ptr {level}")
        self._branch(self.let(f"icmp slt i64 {place}, {rank}"), turn, done)
        self.do(f"{turn}:")
        entry = self.moved(self.let(f"add i64 {table}, 1"), place, row)
        counter = self.let(f"getelementptr i64, ptr {counters}, i64 {place}")
        old = self.let(f"load i64, ptr {counter}")
        following = self.let(f"add i64 {old}, 1")
        more = self.let(f"icmp slt i64 {following}, {self.word(entry)}")
        new = self.let(f"select i1 {more}, i64 {following}, i64 0")
        self.do(f"store i64 {new}, ptr {counter}")
        turns = self.let(f"sub i64 {new}, {old}")
        for column, cursor in enumerate(cursors, 1):
            stride = self.word(self.let(f"add i64 {entry}, {column}"))
            address = self.moved(self.let(f"load i64, ptr {cursor}"), turns, stride)
            self.do(f"store i64 {address}, ptr {cursor}")
        self.do(f"store i64 {self.let(f'add i64 {place}, 1')}, ptr {level}")
        self._branch(more, body, carry)
        self.do(f"{done}:")

    def first_lanes(self, count: str, lanes: int) -> Register:
        """The mask of the first `count` lanes, which are fewer than all."""
        bits = self.let(f"sub i64 {self.let(f'shl i64 1, {count}')}, 1")
        bits = bits if lanes == 64 else self.let(f"trunc i64 {bits} to i{lanes}")
        return Register(self.let(f"bitcast i{lanes} {bits} to <{lanes} x i1>"), "bool", lanes)

    def load(
        self, dtype: str, lanes: int, access: str, address: str, stride: str, mask: Mask = None
    ) -> Register:
        stored = "uint8" if dtype == "bool" else dtype
        if mask:
            zeros = Register("zeroinitializer", stored, lanes)
            operands = f"ptr {self._pointer(address)}", "i32 1", str(mask), str(zeros)
            value = zeros._replace(name=self.let(self._masked("load", zeros, operands)))
        elif access == "adjacent":
            value = self.read(stored, lanes, address)
        elif access == "repeated":
            value = self.shuffle([self.read(stored, 1, address)], [0] * lanes)
        else:
            value, element = Register("poison", stored, lanes), element_type(stored)
            for lane in range(lanes):
                pointer = self._pointer(self.moved(address, lane, stride))
                item = self.let(f"load {element}, ptr {pointer}, align 1")
                name = self.let(f"insertelement {value}, {element} {item}, i32 {lane}")
                value = value._replace(name=name)
        if dtype == "bool":
            return Register(self.let(f"icmp ne {value}, zeroinitializer"), dtype, lanes)
        return value

    def load_group(
        self, dtype: str, lanes: int, size: int, start: str, stride: str
    ) -> list[Register]:
        """Read `size` adjacent elements for each lane, and transpose the squares that they form."""
        group = []
        for first in range(size):
            starts = [self.moved(start, lane, stride) for lane in range(first, lanes, size)]
            parts = [self.read(dtype, size, address) for address in starts]
            while len(parts) > 1:
                both = range(2 * parts[0].lanes)
                parts = [self.shuffle(parts[n : n + 2], both) for n in range(0, len(parts), 2)]
            group.append(parts[0])
        low = [n - n % size + n % size // 2 + n % 2 * lanes for n in range(lanes)]
        high = [n + size // 2 for n in low]
        for _ in range(size.bit_length() - 1):
            pairs = zip(group[: size // 2], group[size // 2 :], strict=True)
            group = [self.shuffle(pair, half) for pair in pairs for half in (low, high)]
        return group

    def index(self, dtype: str, address: str, last: str) -> str:
        """An integer from memory, as an i64 that is at most `last` when read as unsigned."""
        kind = element_type(dtype)
        index = self.let(f"load {kind}, ptr {self._pointer(address)}, align 1")
        index = index if kind == "i64" else self.let(f"sext {kind} {index} to i64")
        within = self.let(f"icmp ule i64 {index}, {last}")
        return self.let(f"select i1 {within}, i64 {index}, i64 {last}")

    def read(self, dtype: str, lanes: int, address: str) -> Register:
        name = self.let(f"load {vector_type(dtype, lanes)}, ptr {self._pointer(address)}, align 1")
        return Register(name, dtype, lanes)

    def store(
        self, value: Register, access: str, address: str, stride: str, mask: Mask = None
    ) -> None:
        if value.dtype == "bool":
            name = self.let(f"zext {value} to {vector_type('uint8', value.lanes)}")
            value = Register(name, "uint8", value.lanes)
        if mask:
            operands = str(value), f"ptr {self._pointer(address)}", "i32 1", str(mask)
            self.do(self._masked("store", value, operands))
        elif access == "adjacent":
            self.do(f"store {value}, ptr {self._pointer(address)}, align 1")
        else:
            for lane in range(value.lanes):
                item = self.let(f"extractelement {value}, i32 {lane}")
                pointer = self._pointer(self.moved(address, lane, stride))
                self.do(f"store {element_type(value.dtype)} {item}, ptr {pointer}, align 1")

    def shuffle(self, sources: Sequence[Register], order: Sequence[int]) -> Register:
        """Pick lanes from one or two vectors."""
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        name = self.let(f"shufflevector {sources[0]}, {sources[-1]}, {mask}")
        return Register(name, sources[0].dtype, len(order))

    def _masked(self, move: str, like: Register, operands: Sequence[str]) -> str:
        kind = f"{'i' if element_type(like.dtype)[0] == 'i' else 'f'}{WIDTHS[like.dtype]}"
        returns = like.type if move == "load" else "void"
        name = f"{returns} @llvm.masked.{move}.v{like.lanes}{kind}.p0"
        types = ", ".join(operand.rpartition(" ")[0] for operand in operands)
        self._declarations.add(f"declare {name}({types})")
        return f"call {name}({', '.join(operands)})"

    def _pointer(self, address: str) -> str:
        return self.let(f"inttoptr i64 {address} to ptr")

    def _labels(self, count: int) -> list[str]:
        return [f"block{next(self._names)}" for _ in range(count)]

    def _enter(self, label: str) -> None:
        self.do(f"br label %{label}\n{label}:")

    def _branch(self, condition: str, then: str, otherwise: str) -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}")


_AS_WRITTEN = """!0 = distinct !{!0, !1, !2}
!1 = !{!"llvm.loop.unroll.disable"}
!2 = !{!"llvm.loop.isvectorized"}"""
