"""Prove claims about a traced expression for every input, in Z3's theories of floats and words.

The expression is the one that the kernels compile. A law of one float32 and its image runs on
stand-ins, once for each way through its comparisons. A conversion is compared with Z3's own.
"""

import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import z3

from cellfold.ir.scalar import Expression
from cellfold_laws.provers.claims import Result
from cellfold_spec.arithmetic import FORMATS
from cellfold_spec.law import NotApplicable
from cellfold_spec.primitives import COMPARISONS, range_of, width_of, word_of

_STEPS = 200_000_000
_FLOAT = z3.Float32()

_ON_FLOATS: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"divide": operator.truediv, "negative": operator.neg, "absolute": z3.fpAbs},
    **{"equal": z3.fpEQ, "not_equal": z3.fpNEQ, "less": z3.fpLT, "less_equal": z3.fpLEQ},
}
_ON_SIGNED: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, **COMPARISONS},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"shift_left": operator.lshift, "shift_right": operator.rshift},
}
_ON_UNSIGNED = _ON_SIGNED | {"shift_right": z3.LShR, "less": z3.ULT, "less_equal": z3.ULE}


class _Element(NamedTuple):
    """Z3 has one NaN, which has no bits. So a float is kept as a word and as a number."""

    word: Any
    number: Any


def _sort(dtype: str) -> Any:
    precision = FORMATS[dtype].precision
    return z3.FPSort(width_of(dtype) - precision, precision)


def _from_word(word: Any, dtype: str) -> _Element:
    return _Element(word, z3.fpBVToFP(word, _sort(dtype)) if "float" in dtype else word)


def _from_number(number: Any, dtype: str) -> _Element:
    if "float" in dtype:
        nan = word_of(float("nan"), dtype)
        return _Element(z3.If(z3.fpIsNaN(number), nan, z3.fpToIEEEBV(number)), number)
    return _from_word(z3.If(number, z3.BitVecVal(1, 8), 0) if z3.is_bool(number) else number, dtype)


def _converted(x: Any, source: str, target: str) -> Any:
    """Z3's own conversion of a number, with the spec's answers where Z3 defines none."""
    signed, width = source.startswith("int"), width_of(target)
    if target == "bool":
        return z3.Not(z3.fpIsZero(x)) if "float" in source else x != 0
    if "float" in target:
        rounding = z3.fpSignedToFP if signed else z3.fpUnsignedToFP
        return (z3.fpFPToFP if "float" in source else rounding)(z3.RNE(), x, _sort(target))
    if "float" not in source:
        return z3.Extract(width - 1, 0, (z3.SignExt if signed else z3.ZeroExt)(width, x))
    wide, held = z3.fpFPToFP(z3.RNE(), x, z3.Float64()), range_of(target)
    cut = (z3.fpToSBV if held.start else z3.fpToUBV)(z3.RTZ(), wide, z3.BitVecSort(width))
    within = z3.If(
        wide <= float(held.start), held[0], z3.If(wide >= float(held.stop), held[-1], cut)
    )
    return z3.If(z3.fpIsNaN(x), 0, within)


def formula(expression: Expression, word: Any, known: Any) -> _Element:
    """The value of an expression of one input with these bits, where `known` holds."""
    values: list[_Element] = []
    for primitive, dtype, places, bits in expression.nodes:
        operands = [values[place] for place in places]
        source = expression.nodes[places[0]].dtype if places else dtype
        if primitive == "input":
            value = _from_word(word, dtype)
        elif primitive == "constant":
            value = _from_word(z3.BitVecVal(bits, width_of(dtype)), dtype)
        elif primitive == "bitcast":
            value = _from_word(operands[0].word, dtype)
        elif primitive == "where":
            value = _choose(known, operands[0].word == 1, *operands[1:])
        elif primitive == "convert":
            value = _from_number(_converted(operands[0].number, source, dtype), dtype)
        else:
            on_words = _ON_SIGNED if source.startswith("int") else _ON_UNSIGNED
            compute = (_ON_FLOATS if "float" in source else on_words)[primitive]
            value = _from_number(compute(*(operand.number for operand in operands)), dtype)
        values.append(value)
    return values[-1]


def _choose(known: Any, condition: Any, chosen: _Element, otherwise: _Element) -> _Element:
    """Leaving out the side that cannot be taken spares Z3 its multipliers."""
    if not _possible(known, condition):
        return otherwise
    if not _possible(known, z3.Not(condition)):
        return chosen
    return _Element(*(z3.If(condition, *pair) for pair in zip(chosen, otherwise, strict=True)))


class _Float:
    """Each comparison takes its answer from `decide`, which notes it."""

    def __init__(self, term: Any, decide: Callable[[Any], bool]) -> None:
        self.term, self._decide = term, decide

    def _compare(self, relation: Callable[[Any, Any], Any], other: Any) -> bool:
        theirs = other.term if isinstance(other, _Float) else z3.FPVal(float(other), _FLOAT)
        return self._decide(relation(self.term, theirs))

    def __lt__(self, other: Any) -> bool:
        return self._compare(z3.fpLT, other)

    def __le__(self, other: Any) -> bool:
        return self._compare(z3.fpLEQ, other)

    def __gt__(self, other: Any) -> bool:
        return self._compare(z3.fpGT, other)

    def __ge__(self, other: Any) -> bool:
        return self._compare(z3.fpGEQ, other)

    def __eq__(self, other: Any) -> bool:
        return self._compare(z3.fpEQ, other)


def _paths(law: Callable[..., bool], *terms: Any) -> Iterator[tuple[bool, Any]]:
    """The law's answer on each path that it speaks of, and the condition of that path."""
    waiting: list[list[bool]] = [[]]
    while waiting:
        answers, facts = waiting.pop(), list[Any]()

        def decide(condition: Any, answers: list[bool] = answers, facts: list[Any] = facts) -> bool:
            if len(facts) == len(answers):
                waiting.append([*answers, False])
                answers.append(True)
            facts.append(condition if answers[len(facts)] else z3.Not(condition))
            return answers[len(facts) - 1]

        try:
            yield law(*(_Float(term, decide) for term in terms)), z3.And(facts)
        except NotApplicable:
            continue


def prove(
    law: Callable[..., bool], expression: Expression, compiled: Callable[[float], float]
) -> Result:
    """Decide `law(x, f(x))` for every float32. `compiled` is f too, and replays what Z3 finds."""
    word, image = z3.BitVec("x", 32), z3.FP("y", _FLOAT)
    paths = sorted(_paths(law, z3.fpBVToFP(word, _FLOAT), image), key=operator.itemgetter(0))
    for holds, path in paths:  # every path that fails, and then one that shows the law is reached
        if not _possible(path):
            continue
        solver = _solver(z3.substitute(path, (image, formula(expression, word, path).number)))
        if (answer := solver.check()) == z3.unknown:
            return Result("inconclusive", solver.reason_unknown())
        if answer == z3.sat:
            bits = solver.model().eval(word, model_completion=True).as_long()
            (x,) = struct.unpack("<f", bits.to_bytes(4, "little"))
            case = f"x = {x!r} gives {compiled(x)!r}"
            if law(x, compiled(x)) != holds:
                return Result("inconclusive", f"Z3 and the compiled code disagree: {case}")
            return Result("proved", f"{len(paths)} paths") if holds else Result("refuted", case)
    return Result("inconclusive", "no float32 reaches the claim")


def prove_conversion(
    law: Callable[..., bool], expression: Expression, compiled: Callable[[int], int]
) -> Result:
    """Decide whether an expression converts every word as Z3 does.

    `compiled` is the expression too. What Z3 finds is replayed on it, and judged by `law`.
    """
    (source,), target = expression.inputs, expression.dtype
    x = _from_word(z3.BitVec("x", width_of(source)), source)
    expected = _from_number(_converted(x.number, source, target), target)
    solver = _solver(formula(expression, x.word, True).word != expected.word)
    if (answer := solver.check()) == z3.unknown:
        return Result("inconclusive", solver.reason_unknown())
    if answer == z3.unsat:
        return Result("proved", f"every {source}")
    word = solver.model().eval(x.word, model_completion=True).as_long()
    case = f"{source} {word:#x} gives {target} {compiled(word):#x}"
    if law(source, target, word, compiled(word)):
        return Result("inconclusive", f"Z3 and the compiled code disagree: {case}")
    return Result("refuted", case)


def _solver(*facts: Any) -> Any:
    solver = z3.SolverFor("QF_FPBV")
    solver.set("rlimit", _STEPS)
    solver.add(*facts)
    return solver


def _possible(*facts: Any) -> bool:
    return bool(_solver(*facts).check() != z3.unsat)
