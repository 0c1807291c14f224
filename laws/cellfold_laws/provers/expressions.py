"""Prove a law of one float32 and its image under a traced expression, in Z3's theory of floats.

The expression is the one that the kernels compile. The law runs on stand-ins, once for each way
through its comparisons.
"""

import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any

import z3

from cellfold.ir.scalar import Expression
from cellfold_laws.provers.claims import Result
from cellfold_spec.law import NotApplicable

_STEPS = 200_000_000
_FLOAT = z3.Float32()

_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": z3.fpAbs,
    "less": operator.lt,
    "less_equal": operator.le,
}
_ON_WORDS: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "and": operator.and_, "or": operator.or_},
    **{"shift_left": operator.lshift, "shift_right": operator.rshift},
}
_PRIMITIVES = {
    "float32": _ON_FLOATS,
    "int32": _ON_WORDS,
    "uint32": {**_ON_WORDS, "shift_right": z3.LShR},
    "bool": {"and": z3.And, "or": z3.Or},
}


def formula(expression: Expression, word: Any, known: Any) -> Any:
    """The value of an expression on the float32 with these bits, where `known` holds.

    Z3 has one NaN, and leaves its bits open. A proof so holds whichever bits it has.
    """
    values: list[Any] = []
    for primitive, dtype, places, bits in expression.nodes:
        operands = [values[place] for place in places]
        source = expression.nodes[places[0]].dtype if places else dtype
        if primitive in ("input", "constant", "bitcast"):
            if primitive == "bitcast":
                value = z3.fpToIEEEBV(operands[0]) if source == "float32" else operands[0]
            else:
                value = word if primitive == "input" else z3.BitVecVal(bits, 32)
            values.append(z3.fpBVToFP(value, _FLOAT) if dtype == "float32" else value)
        elif primitive == "where":
            values.append(_choose(known, *operands))
        else:
            values.append(_PRIMITIVES[source][primitive](*operands))
    return values[-1]


def _choose(known: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Leaving out the side that cannot be taken spares Z3 its multipliers."""
    if not _possible(known, condition):
        return otherwise
    return z3.If(condition, chosen, otherwise) if _possible(known, z3.Not(condition)) else chosen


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
        solver = _solver(z3.substitute(path, (image, formula(expression, word, path))))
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


def _solver(*facts: Any) -> Any:
    solver = z3.SolverFor("QF_FPBV")
    solver.set("rlimit", _STEPS)
    solver.add(*facts)
    return solver


def _possible(*facts: Any) -> bool:
    return bool(_solver(*facts).check() != z3.unsat)
