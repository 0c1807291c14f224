"""Prove claims about a traced expression for every input, in Z3's theories of floats and words.

The expression is the one that the kernels compile. A law of one float32 and its image runs on
stand-ins, once for each way through its comparisons. Other code is compared with Z3's own
operations.
"""

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import z3

from cellfold.ir.scalar import Expression
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.words import Circuits, Element, from_word, meaning
from cellfold_spec.law import NotApplicable
from cellfold_spec.primitives import width_of

_STEPS = 200_000_000
_FLOAT = z3.Float32()


def formula(
    expression: Expression, inputs: Sequence[Element], circuits: Circuits, known: Any = None
) -> Element:
    """The value of an expression. If something is `known`, it may settle some choices."""
    values: list[Element] = []
    for primitive, dtype, places, bits in expression.nodes:
        operands = [values[place] for place in places]
        if primitive == "input":
            value = inputs[bits]
        elif primitive == "constant":
            value = from_word(z3.BitVecVal(bits, width_of(dtype)), dtype)
        elif primitive == "where" and known is not None:
            value = _choose(known, operands[0].word == 1, *operands[1:])
        else:
            value = meaning(
                primitive, expression.nodes[places[-1]].dtype, dtype, operands, circuits
            )
        values.append(value)
    return values[-1]


def _choose(known: Any, condition: Any, chosen: Element, otherwise: Element) -> Element:
    """Leaving out the side that cannot be taken spares Z3 its multipliers."""
    if not _possible(known, condition):
        return otherwise
    if not _possible(known, z3.Not(condition)):
        return chosen
    return Element(*(z3.If(condition, *pair) for pair in zip(chosen, otherwise, strict=True)))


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
        solver = _solver(
            z3.substitute(
                path,
                (
                    image,
                    formula(
                        expression, [from_word(word, "float32")], Circuits(exact=True), path
                    ).number,
                ),
            )
        )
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


Comparison = Callable[[Sequence[Element], Circuits], Any]
"""For any inputs, the condition under which some code gives other bits than it should."""


def prove_for_every_word(
    dtypes: Sequence[str], differs: Comparison, replay: Callable[[Sequence[int]], str | None]
) -> Result:
    """`replay` tries some words on the compiled code, and describes its failure, if it fails.

    Z3 is told what the large circuits compute only if it finds a false counterexample without.
    """
    words = [z3.BitVec(f"input {n}", width_of(dtype)) for n, dtype in enumerate(dtypes)]
    bools = [z3.ULE(word, 1) for word, dtype in zip(words, dtypes, strict=True) if dtype == "bool"]
    for exact in False, True:
        wrong = differs(list(map(from_word, words, dtypes)), circuits := Circuits(exact))
        solver = _solver(z3.simplify(wrong), *circuits.facts, *bools)
        if (answer := solver.check()) == z3.unsat:
            return Result("proved", "1 formula")
        if answer == z3.unknown:
            return Result("inconclusive", f"Z3 gave up: {solver.reason_unknown()}")
        case = [solver.model().eval(word, model_completion=True).as_long() for word in words]
        if failure := replay(case):
            return Result("refuted", failure)
    return Result("inconclusive", f"it may fail on {[*map(hex, case)]}, but not as it is compiled")


def all_proved(results: Iterator[tuple[object, Result]]) -> Result:
    """The first that is not proved decides, under its name."""
    count = 0
    for what, result in results:
        if result.verdict != "proved":
            return result._replace(detail=f"{what}: {result.detail}")
        count += 1
    return Result("proved", f"{count} formulas")


def _solver(*facts: Any) -> Any:
    solver = z3.SolverFor("QF_FPBV")
    solver.set("rlimit", _STEPS)
    solver.add(*facts)
    return solver


def _possible(*facts: Any) -> bool:
    return bool(_solver(*facts).check() != z3.unsat)
