"""Run the LLVM IR that the back end writes, on a solver's integers and words.

Counters and addresses are integers, plain or symbolic. Those of fewer than 64 bits wrap. Those of
64 do not, as the check of capacity keeps them in range. Elements are the lanes of `llvm_lanes`,
and a vector works a lane out only when it is asked for.
"""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cellfold_laws.provers.integers import pick
from cellfold_laws.provers.llvm_lanes import Lane, Lanes, literal, width_of

Vector = Callable[[int], Lane]

_TYPE = r"<\d+ x \w+>|\[\d+ x \w+\]|i\d+|float|double|ptr|label"
_OPERAND = re.compile(
    rf"(?:({_TYPE}) )?(%[\w.]+|splat \([^)]*\)|<i32 [^>]*>|poison|zeroinitializer|-?\d[\d.]*)"
)
_CALL = rf"call (?:{_TYPE}|void) @(llvm\.(?:masked\.)?\w+)[\w.]*\((.*)\)"
_ARITHMETIC = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_},
    **{"shl": operator.lshift, "ashr": operator.rshift},
    **{"udiv": operator.floordiv, "urem": operator.mod, "lshr": operator.rshift},
}
_TESTS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_MOST_STEPS = 100_000


class Instruction(NamedTuple):
    target: str
    name: str
    operands: list[tuple[str, str]]
    """Each with its type."""
    type: str
    """What is loaded, allocated or cast to."""


class Slot(NamedTuple):
    """A place in a variable on the stack."""

    variable: str
    place: int = 0


@functools.lru_cache(maxsize=4096)
def _parsed(line: str) -> Instruction:
    target, _, text = line.rpartition(" = ")
    if call := re.fullmatch(_CALL, text):
        name, text = call.groups()
    else:
        name, text = re.fullmatch(r"([if]cmp \w+|\w+)(?: volatile)? ?(.*)", text).groups()  # type: ignore[union-attr]
    text = re.sub(r", align \d+$|, !llvm.loop !0$", "", text)
    text, _, type = text.partition(" to ")
    if name in ("load", "alloca", "getelementptr", "ret"):
        type, _, text = text.partition(", ")
    operands = _OPERAND.findall(text)
    if _OPERAND.sub("", text).strip(", "):
        raise SyntaxError(f"this prover cannot read `{line}`")
    return Instruction(target, name, [(it or operands[0][0], x) for it, x in operands], type)


def _lanes_of(type: str) -> tuple[int, str]:
    """How many lanes a type has, or 0 if it is no vector, and their type."""
    count, _, element = type.strip("<>[]").rpartition(" x ")
    return int(count or 0), element


def _wrapped(value: Any, type: str) -> Any:
    half = 1 << (width_of(type) - 1)
    return value if type in ("i1", "i64") else (value + half) % (2 * half) - half


def _unsigned(value: Any, type: str) -> Any:
    return pick(value < 0, value + 2 ** width_of(type), value)


class Machine:
    """One call of a kernel. `read` gives what lies at an address, and stores are noted."""

    def __init__(
        self, source: str, words: Sequence[Any], read: Callable[[str, Any], Any], lanes: Lanes
    ) -> None:
        self.lines = source.partition("define void @body(ptr %words) {\n")[2].splitlines()
        self.read, self.lanes, self.place = read, lanes, 0
        self.values: dict[str, Any] = {"%words": Slot("%words")}
        self.stack: dict[Slot, Any] = {Slot("%words", n): word for n, word in enumerate(words)}
        self.types: dict[str, tuple[int, str]] = {"%words": (len(words), "i64")}
        self.stores: list[tuple[Any, Callable[[], Lane]]] = []

    @property
    def outer_loop(self) -> str:
        """The label to which the last loop goes back."""
        return _parsed([line for line in self.lines if line.startswith("br ")][-1]).operands[-2:][
            0
        ][1]

    def run(self, until: str = "") -> bool:
        """Go on to a label, and say so, or else to the end."""
        for _ in range(_MOST_STEPS):
            line, self.place = self.lines[self.place], self.place + 1
            if line.endswith(":"):
                if f"%{line[:-1]}" == until:
                    return True
            elif (instruction := _parsed(line)).name == "ret":
                return False
            else:
                operands = [self._value(*operand) for operand in instruction.operands]
                self.values[instruction.target] = self._result(instruction, *operands)
        raise RuntimeError("the kernel does not end")

    def _value(self, type: str, text: str) -> Any:
        count, element = _lanes_of(type)
        if type == "label":
            return text
        if text.startswith("%"):
            return self.values[text]
        if text.startswith("<"):
            return [int(place) for place in re.findall(r"i32 (\d+)", text)]
        if count:
            return lambda _: literal(element, text.rstrip(")").split()[-1])
        return _wrapped((int(text) + 2**63) % 2**64 - 2**63, type)

    def _result(self, it: Instruction, *operands: Any) -> Any:
        type = it.operands[0][0] if operands else ""
        match it.name, operands:
            case "br", (label,):
                self.place = self.lines.index(f"{label[1:]}:")
            case "br", (test, then, otherwise):
                self.place = self.lines.index(f"{(then if test else otherwise)[1:]}:")
            case "alloca", _:
                count, element = _lanes_of(it.type) if it.type[0] == "[" else (1, it.type)
                self.types[it.target] = count, element
                return Slot(it.target)
            case "getelementptr", (slot, place):
                return self._inside(
                    Slot(slot.variable, slot.place + operator.index(place)), it.type
                )
            case "inttoptr" | "ptrtoint", (address,):
                return address
            case "load", (Slot() as slot,):
                return self.stack[self._inside(slot, it.type)]
            case "load", (address,):
                return self._load(it.type, address)
            case "store", (value, Slot() as slot):
                self.stack[self._inside(slot, type)] = value
            case "store", (value, address):
                self._store(type, value, address)
            case "bitcast", (int(bits),) if _lanes_of(it.type) == (width_of(type), "i1"):
                return [bool(bits >> lane & 1) for lane in range(width_of(type))]
            case "llvm.masked.load", (address, 1, mask, others):
                element = _lanes_of(it.operands[-1][0])[1]
                places = (address + n * width_of(element) // 8 for n in range(len(mask)))
                read = [on and self.read(element, at) for on, at in zip(mask, places, strict=True)]
                return lambda at: read[at] if mask[at] else others(at)
            case "llvm.masked.store", (value, address, 1, mask):
                first = len(self.stores)
                self._store(type, value, address)
                self.stores[first:] = itertools.compress(self.stores[first:], mask)
            case "extractelement", (vector, lane):
                return functools.partial(vector, lane)
            case "insertelement", (vector, item, lane):
                return lambda at: _as_lane(item, it.operands[1][0]) if at == lane else vector(at)
            case "shufflevector", (first, second, order):
                count = _lanes_of(type)[0]
                return lambda at: (first, second)[order[at] // count](order[at] % count)
            case _ if "<" in type + it.type:
                return self._lane_by_lane(it, operands)
            case _ if isinstance(operands[0], Lane):
                return self.lanes.compute(it.name, it.type, *operands)
            case _:
                return _on_integers(it.name, type, it.type, *operands)
        return None

    def _inside(self, slot: Slot, type: str) -> Slot:
        count, element = self.types[slot.variable]
        if not 0 <= slot.place < count or type != element:
            raise IndexError(f"{slot.variable} has no {type} number {slot.place}")
        return slot

    def _load(self, type: str, address: Any) -> Any:
        count, element = _lanes_of(type)
        if not count:
            return self.read(element, address)
        lanes = [self.read(element, address + n * width_of(element) // 8) for n in range(count)]
        return lanes.__getitem__

    def _store(self, type: str, value: Any, address: Any) -> None:
        count, element = _lanes_of(type)
        lanes = [functools.partial(value, n) for n in range(count)] or [value]
        self.stores += [(address + n * width_of(element) // 8, it) for n, it in enumerate(lanes)]

    def _lane_by_lane(self, it: Instruction, operands: Sequence[Any]) -> Vector:
        def result(at: int) -> Lane:
            pairs = zip(operands, it.operands, strict=True)
            given = (x(at) if "<" in type else _as_lane(x, type) for x, (type, _) in pairs)
            return self.lanes.compute(it.name, _lanes_of(it.type)[1], *given)

        return functools.cache(result)


def _as_lane(value: Any, type: str) -> Lane:
    return value if isinstance(value, Lane) else literal(type, str(value))


def _on_integers(instruction: str, type: str, target: str, x: Any, *others: Any) -> Any:
    name, _, test = instruction.partition(" ")
    if name == "select":
        return others[0] if x else others[1]
    if name in ("trunc", "sext", "zext"):
        return _wrapped(_unsigned(x, type) if name == "zext" else x, target)
    if test.startswith("u") or name in ("udiv", "urem", "lshr"):
        x, *others = (_unsigned(it, type) for it in (x, *others))  # type: ignore[assignment]
    return _TESTS[test[-2:]](x, *others) if test else _wrapped(_ARITHMETIC[name](x, *others), type)
