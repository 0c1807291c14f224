"""What LLVM's instructions make of one lane of a vector, as its language reference has it."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import z3

from cellfold_laws.provers.words import Circuits, identical

_FLOATS = {"float": z3.Float32, "double": z3.Float64}


class Lane(NamedTuple):
    """The bits of a value of some LLVM type, and when it is poison instead."""

    type: str
    word: Any
    poison: Any = False

    @property
    def number(self) -> Any:
        return z3.fpBVToFP(self.word, _FLOATS[self.type]())


def width_of(type: str) -> int:
    return {"float": 32, "double": 64}.get(type) or int(type[1:])


def literal(type: str, text: str) -> Lane:
    if text == "poison":
        return Lane(type, z3.BitVecVal(0, width_of(type)), True)
    if type in _FLOATS and text != "zeroinitializer":
        return Lane(type, z3.simplify(z3.fpToIEEEBV(z3.FPVal(float(text), _FLOATS[type]()))))
    return Lane(type, z3.BitVecVal(0 if text == "zeroinitializer" else int(text), width_of(type)))


def _any(*conditions: Any) -> Any:
    kept = [it for it in conditions if it is not False]
    return z3.Or(kept) if kept else False


_BITWISE = {
    **{"add": operator.add, "sub": operator.sub, "and": operator.and_, "or": operator.or_},
    **{"xor": operator.xor, "shl": operator.lshift, "ashr": operator.rshift, "lshr": z3.LShR},
}
_INTEGER_TESTS = {
    **{"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sle": operator.le},
    **{"sgt": operator.gt, "sge": operator.ge},
    **{"ult": z3.ULT, "ule": z3.ULE, "ugt": z3.UGT, "uge": z3.UGE},
}
_ORDERED_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    **{"eq": z3.fpEQ, "lt": z3.fpLT, "le": z3.fpLEQ, "gt": z3.fpGT, "ge": z3.fpGEQ},
    "ne": lambda x, y: z3.Or(x < y, x > y),
    "no": lambda x, y: z3.BoolVal(False),
}
_ROUNDINGS = {
    "floor": z3.RTN,
    "ceil": z3.RTP,
    "trunc": z3.RTZ,
    "roundeven": z3.RNE,
    "round": z3.RNA,
}


class Lanes:
    """`undefined` gathers the conditions under which some instruction has no defined behaviour."""

    def __init__(self, circuits: Circuits) -> None:
        self.circuits = circuits
        self.undefined: list[Any] = []

    def compute(self, instruction: str, type: str, *operands: Lane) -> Lane:
        """`type` is the result's, where the instruction names it."""
        if instruction == "select":
            test, yes, no = operands
            chosen = test.word == 1
            poisoned = _any(yes.poison, no.poison) is not False and z3.If(
                chosen, yes.poison, no.poison
            )
            return Lane(yes.type, z3.If(chosen, yes.word, no.word), _any(test.poison, poisoned))
        result = self._of_values(instruction, type, *operands)
        return result._replace(poison=_any(result.poison, *(it.poison for it in operands)))

    def _of_values(self, instruction: str, type: str, x: Lane, *others: Lane) -> Lane:
        name, _, test = instruction.partition(" ")
        if name in ("icmp", "fcmp"):
            return Lane("i1", z3.If(_compared(name, test, x, *others), z3.BitVecVal(1, 1), 0))
        if type:
            return self._cast(name, x, type)
        if x.type in _FLOATS:
            return self._on_floats(name.removeprefix("llvm."), x, *others)
        (y,), width = others, width_of(x.type)
        if name in _BITWISE:
            too_far = "sh" in name and z3.UGE(y.word, width)
            return Lane(x.type, _BITWISE[name](x.word, y.word), too_far)
        if name in ("sdiv", "srem", "udiv", "urem"):
            overflows = name[0] == "s" and z3.And(x.word == 1 << (width - 1), y.word == -1)
            self.undefined.append(_any(y.word == 0, y.poison, overflows))
        elif name != "mul":
            raise KeyError(name)
        return Lane(x.type, self.circuits(name, x.word, y.word))

    def _on_floats(self, name: str, x: Lane, *others: Lane) -> Lane:
        sign = 1 << (width_of(x.type) - 1)
        if name in ("fneg", "fabs"):
            return Lane(x.type, x.word ^ sign if name == "fneg" else x.word & (sign - 1))
        if name in _ROUNDINGS:
            return self._float(x.type, z3.fpRoundToIntegral(_ROUNDINGS[name](), x.number))
        if name not in ("fadd", "fsub", "fmul", "fdiv", "frem", "fma", "sqrt"):
            raise KeyError(name)
        return self._float(x.type, self.circuits(name, *(it.number for it in (x, *others))))

    def _cast(self, name: str, x: Lane, type: str) -> Lane:
        width, more = width_of(type), width_of(type) - width_of(x.type)
        if name in ("fptosi", "fptoui"):
            signed, whole = name == "fptosi", z3.fpRoundToIntegral(z3.RTZ(), x.number)
            low = -(2.0 ** (width - 1)) if signed else 0.0
            word = (z3.fpToSBV if signed else z3.fpToUBV)(z3.RTZ(), x.number, z3.BitVecSort(width))
            return Lane(type, word, z3.Not(z3.And(whole >= low, whole < low + 2.0**width)))
        if name in ("fpext", "fptrunc"):
            return self._float(type, z3.fpFPToFP(z3.RNE(), x.number, _FLOATS[type]()))
        if name in ("sitofp", "uitofp"):
            rounding = z3.fpSignedToFP if name == "sitofp" else z3.fpUnsignedToFP
            return self._float(type, rounding(z3.RNE(), x.word, _FLOATS[type]()))
        resize: dict[str, Callable[[Any], Any]] = {
            "bitcast": lambda word: word,
            "trunc": functools.partial(z3.Extract, width - 1, 0),
            "sext": functools.partial(z3.SignExt, more),
            "zext": functools.partial(z3.ZeroExt, more),
        }
        return Lane(type, resize[name](x.word))

    def _float(self, type: str, number: Any) -> Lane:
        """If it is a NaN, LLVM does not say which."""
        lane = Lane(type, self.circuits.unknown(z3.BitVecSort(width_of(type))))
        self.circuits.facts.append(identical(lane.number, number))
        return lane


def _compared(kind: str, test: str, x: Lane, y: Lane) -> Any:
    if kind == "icmp":
        return _INTEGER_TESTS[test](x.word, y.word)
    holds = _ORDERED_TESTS[test[1:]](x.number, y.number)
    return z3.Or(z3.fpIsNaN(x.number), z3.fpIsNaN(y.number), holds) if test[0] == "u" else holds
