"""What `cellfold_spec.primitives` says, in Z3's theories of floats and bit vectors.

The compiled primitives are proved equal to these formulas and tested against the spec, so a
difference between the two statements would show.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import z3

from cellfold_spec.arithmetic import FORMATS
from cellfold_spec.primitives import COMPARISONS, range_of, width_of, word_of


class Element(NamedTuple):
    """Z3 has one NaN, which has no bits. So a float is kept as a word and as a number."""

    word: Any
    number: Any


def sort_of(dtype: str) -> Any:
    precision = FORMATS[dtype].precision
    return z3.FPSort(width_of(dtype) - precision, precision)


def from_word(word: Any, dtype: str) -> Element:
    return Element(word, z3.fpBVToFP(word, sort_of(dtype)) if "float" in dtype else word)


def from_number(number: Any, dtype: str) -> Element:
    if "float" in dtype:
        nan = word_of(float("nan"), dtype)
        return Element(z3.If(z3.fpIsNaN(number), nan, z3.fpToIEEEBV(number)), number)
    return from_word(z3.If(number, z3.BitVecVal(1, 8), 0) if z3.is_bool(number) else number, dtype)


_CIRCUITS: dict[str, Callable[..., Any]] = {
    **{"fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul, "fdiv": operator.truediv},
    "fma": lambda *operands: z3.fpFMA(z3.RNE(), *operands),
    "sqrt": lambda x: z3.fpSqrt(z3.RNE(), x),
    **{"mul": operator.mul, "sdiv": operator.truediv, "udiv": z3.UDiv},
    **{"srem": z3.SRem, "urem": z3.URem},
}
_BY_SMALL: dict[str, dict[int, Callable[[Any], Any]]] = {
    "mul": {0: lambda x: 0, 1: lambda x: x, -1: operator.neg},
    **{name: {1: lambda x: x} for name in ("sdiv", "udiv")},
    **{name: {1: lambda x: 0} for name in ("srem", "urem")},
}


class Circuits:
    """The operations that Z3 would spell out gate by gate.

    Unless they are `exact`, all that is known is that equal operands give equal results, and what
    a factor or a divisor of 0 or ±1 does. A proof from so little holds of the real ones too.
    """

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self.facts: list[Any] = []
        self._uses: list[tuple[Any, Sequence[Any], Any]] = []

    def unknown(self, sort: Any) -> Any:
        self.facts.append(z3.BoolVal(True))
        return z3.Const(f"unknown {len(self.facts)}", sort)

    def __call__(self, name: str, *operands: Any) -> Any:
        if self.exact and name in _CIRCUITS:
            return _CIRCUITS[name](*operands)
        kind, result = (name, operands[0].sort()), self.unknown(operands[0].sort())
        for other, theirs, earlier in self._uses:
            if other == kind:
                if all(map(z3.eq, operands, theirs)):
                    return earlier
                alike = z3.And(*map(identical, operands, theirs))
                self.facts.append(z3.Implies(alike, identical(result, earlier)))
        for small, image in _BY_SMALL.get(name, {}).items():
            self.facts.append(z3.Implies(operands[1] == small, result == image(operands[0])))
        self._uses.append((kind, operands, result))
        return result


def identical(x: Any, y: Any) -> Any:
    """Not IEEE's equality: a NaN is itself, and the zeros differ."""
    return z3.BoolRef(z3.Z3_mk_eq(x.ctx_ref(), x.as_ast(), y.as_ast()), x.ctx)


def converted(x: Any, source: str, target: str) -> Any:
    """Z3's own conversion of a number, with the spec's answers where Z3 defines none."""
    signed, width = source.startswith("int"), width_of(target)
    if target == "bool":
        return z3.Not(z3.fpIsZero(x)) if "float" in source else x != 0
    if "float" in target:
        rounding = z3.fpSignedToFP if signed else z3.fpUnsignedToFP
        return (z3.fpFPToFP if "float" in source else rounding)(z3.RNE(), x, sort_of(target))
    if "float" not in source:
        return z3.Extract(width - 1, 0, (z3.SignExt if signed else z3.ZeroExt)(width, x))
    wide, held = z3.fpFPToFP(z3.RNE(), x, z3.Float64()), range_of(target)
    cut = (z3.fpToSBV if held.start else z3.fpToUBV)(z3.RTZ(), x, z3.BitVecSort(width))
    within = z3.If(
        wide <= float(held.start), held[0], z3.If(wide >= float(held.stop), held[-1], cut)
    )
    return z3.If(z3.fpIsNaN(x), 0, within)


def _extreme(x: Any, y: Any, x_wins: Any, x_wins_a_tie: Any) -> Any:
    """NaN wins."""
    return z3.If(z3.Or(z3.fpIsNaN(x), x_wins, z3.And(z3.fpEQ(x, y), x_wins_a_tie)), x, y)


_ROUNDINGS = {"floor": z3.RTN, "ceil": z3.RTP, "trunc": z3.RTZ, "rint": z3.RNE}
_FLOAT_CIRCUITS = {
    **{"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"},
    **{"fma": "fma", "sqrt": "sqrt", "fmod": "frem"},
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    **{"negative": operator.neg, "absolute": z3.fpAbs},
    **{"equal": z3.fpEQ, "not_equal": z3.fpNEQ, "less": z3.fpLT, "less_equal": z3.fpLEQ},
    "maximum": lambda x, y: _extreme(x, y, x > y, z3.fpIsNegative(y)),
    "minimum": lambda x, y: _extreme(x, y, x < y, z3.fpIsNegative(x)),
}
_ON_SIGNED: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "negative": operator.neg, **COMPARISONS},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"shift_left": operator.lshift, "shift_right": operator.rshift},
    "absolute": lambda x: z3.If(x < 0, -x, x),
    "maximum": lambda x, y: z3.If(x > y, x, y),
    "minimum": lambda x, y: z3.If(x < y, x, y),
}
_ON_UNSIGNED = _ON_SIGNED | {
    **{"shift_right": z3.LShR, "less": z3.ULT, "less_equal": z3.ULE, "absolute": lambda x: x},
    "maximum": lambda x, y: z3.If(z3.UGT(x, y), x, y),
    "minimum": lambda x, y: z3.If(z3.ULT(x, y), x, y),
}


def _on_floats(primitive: str, circuits: Circuits, *numbers: Any) -> Any:
    if primitive in _FLOAT_CIRCUITS:
        return circuits(_FLOAT_CIRCUITS[primitive], *numbers)
    if primitive in _ROUNDINGS:
        return z3.fpRoundToIntegral(_ROUNDINGS[primitive](), *numbers)
    return _ON_FLOATS[primitive](*numbers)


def _on_integers(primitive: str, signed: bool, circuits: Circuits, *numbers: Any) -> Any:
    if primitive == "multiply":
        return circuits("mul", *numbers)
    if primitive not in ("quotient", "fmod"):
        return (_ON_SIGNED if signed else _ON_UNSIGNED)[primitive](*numbers)
    (x, y), quotient = numbers, primitive == "quotient"
    usual = circuits("us"[signed] + ("div" if quotient else "rem"), x, y)
    usual = z3.If(y == -1, -x if quotient else 0, usual) if signed else usual
    return z3.If(y == 0, 0, usual)


def meaning(
    primitive: str, source: str, target: str, operands: Sequence[Element], circuits: Circuits
) -> Element:
    """As `cellfold_spec.primitives.meaning`."""
    numbers = [operand.number for operand in operands]
    if primitive == "where":
        pairs = zip(*operands[1:], strict=True)
        return Element(*(z3.If(operands[0].word == 1, *pair) for pair in pairs))
    if primitive == "bitcast":
        return from_word(operands[0].word, target)
    if primitive == "convert":
        return from_number(converted(numbers[0], source, target), target)
    if "float" in source:
        return from_number(_on_floats(primitive, circuits, *numbers), target)
    return from_number(
        _on_integers(primitive, source.startswith("int"), circuits, *numbers), target
    )
