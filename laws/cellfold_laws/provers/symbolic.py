"""Prove a claim with Z3 by running it on symbolic integers, once along each path."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import z3

from cellfold_laws.provers.claims import Claim, Given, Result, describe, replay
from cellfold_laws.provers.integers import (
    Bool,
    Int,
    Symbol,
    merged_extremes,
    negation,
    truth,
)
from cellfold_spec.law import NotApplicable

T = TypeVar("T")

# Budgets are in Z3's own steps, so a busy machine changes no verdict.
_QUICK_STEPS = 200_000
_PROOF_STEPS = 30_000_000
_MAX_BRANCHES = 2000
_MAX_VALUES = 64
_MAX_SUSPECTS = 12

Witness = Callable[[Mapping[str, int]], str | None]
"""Tries the values of a failed path on the real code, and describes the failure if there is one."""


class Undecided(BaseException):
    """Not an `Exception`, so the code under proof cannot catch it."""


class Broken(BaseException):
    """Something that was required can be false. The path now assumes that it is."""


class PathEnd(BaseException):
    """The path has shown all that it had to, as an induction step does."""


class Path(Given):
    """One run. It follows the decisions that it is given, and notes each turning not taken."""

    def __init__(self, decisions: list[bool], others: list[list[bool]]) -> None:
        self._decisions, self._others, self._taken = decisions, others, 0
        self._facts: list[Bool] = []
        self._known: dict[int, bool] = {}
        self._solver, self._told = z3.SimpleSolver(), 0
        self._solver.set(rlimit=_QUICK_STEPS)
        self._variables: dict[str, Int] = {}
        self._choices: dict[str, int] = {}
        self._hints: list[tuple[Any, Any]] = []
        self._quotients: dict[tuple[int, int], tuple[Any, Any, Int, Int]] = {}
        self._model: Any = None
        self._fresh = 0

    @property
    def retracing(self) -> bool:
        """Whether an earlier path came this way, and so has proved what is required here."""
        return self._taken < len(self._decisions)

    def integer(self, name: str, minimum: int | None = 0, maximum: int | None = None) -> Any:
        if name in self._variables or name in self._choices:
            raise Undecided(f"the name {name} is used twice")
        value = self._variables[name] = Int(z3.Int(name))
        if minimum is not None:
            self.suppose(value >= minimum)
        if maximum is not None:
            self.suppose(value <= maximum)
        return value

    def fresh(self, stem: str) -> Any:
        """An integer about which nothing is known."""
        self._fresh += 1
        return Int(z3.Int(f"{stem}!{self._fresh}"))

    def choose(self, name: str, options: Sequence[T]) -> T:
        if not options:
            raise NotApplicable
        place = next((n for n in range(len(options) - 1) if self.fork()), len(options) - 1)
        self._choices[name] = place
        return options[place]

    def hint(self, quotient: int, remainder: int) -> None:
        self._hints.append((quotient, remainder))

    def suppose(self, condition: Any) -> None:
        """Go on only where the condition holds."""
        self._facts.append(fact := truth(condition))
        self._known[fact.id] = True
        if self._model is not None and not z3.is_true(self._model.eval(fact.term, True)):
            self._model = None

    def require(self, condition: Any, what: str) -> None:
        """Prove a condition here, or end the path where it is false."""
        if condition is True or self.retracing:
            return
        if (answer := self._check(negation(truth(condition)), patient=True)) == z3.unknown:
            raise Undecided(f"Z3 could not decide that {what}")
        if answer == z3.sat:
            self.suppose(negation(truth(condition)))
            raise Broken(what)

    def fork(self) -> bool:
        """True on one path, and false on another."""
        return self._decide(lambda: (True, True))

    def branch(self, condition: Bool) -> bool:
        if (value := self._known.get(condition.id)) is None:
            value = self._decide(lambda: self._possible(condition))
            self.suppose(condition if value else negation(condition))
            self._known[condition.id] = value
        return value

    def divide(self, dividend: Int, divisor: Int) -> tuple[Any, Any]:
        """The divisor is positive. A hint that is proved to be the answer stands in for it."""

        def is_answer(quotient: Any, remainder: Any) -> Any:
            return (
                (dividend == quotient * divisor + remainder)
                & (divisor > remainder)
                & (remainder >= 0)
            )

        def is_proved(hint: tuple[Any, Any]) -> tuple[bool, bool]:
            proved = self._check(negation(is_answer(*hint))) == z3.unsat
            return proved, not proved

        if (key := (dividend.id, divisor.id)) not in self._quotients:
            hints = (hint for hint in self._hints if self._decide(lambda h=hint: is_proved(h)))  # type: ignore[misc]
            if (answer := next(hints, None)) is None:
                answer = self.fresh("quotient"), self.fresh("remainder")
                self.suppose(is_answer(*answer))
            self._quotients[key] = (*answer, dividend, divisor)
        return self._quotients[key][:2]

    def wraps(self, dividend: Int, modulus: int) -> None:
        """A division by a constant is a formula like any other."""

    def value_of(self, number: Int) -> int:
        if z3.is_int_value(simple := z3.simplify(number.term)):
            return int(simple.as_long())
        for size in range(_MAX_VALUES):
            for value in {size, -size}:
                if number == value:
                    return value
        raise Undecided(f"the code needs a plain integer for {number}, which has too many values")

    def smallest(self) -> dict[str, int] | None:
        """An example in which each value in turn is as near to 0 as Z3 can readily bring it."""
        for bound in (2, 4, 64, 2**16):  # Sizes that are all modest are better than one huge one.
            each = (abs(variable) <= bound for variable in self._variables.values())
            within = functools.reduce(operator.and_, each, truth(True))
            if self._check(within, keep=True) == z3.sat:
                break
        else:
            within = truth(True)
        if (values := self.example()) is None:
            return None
        for name, variable in self._variables.items():
            low, high = 0, abs(values[name])
            while low < high:
                bound = min(max(4 * low, 2), (low + high) // 2)
                if self._check(within & (abs(variable) <= bound), keep=True) == z3.sat:
                    values = self.example() or values
                    high = abs(values[name])
                else:
                    low = bound + 1
            within &= abs(variable) <= high
        return values

    def example(self) -> dict[str, int] | None:
        """Values that take this path, or None if there are none."""
        if self._model is None:
            if (answer := self._check(truth(True), patient=True, keep=True)) == z3.unknown:
                raise Undecided("Z3 could not tell whether a path is reachable")
            if answer == z3.unsat:
                return None
        values = {n: self._model.eval(v.term, True).as_long() for n, v in self._variables.items()}
        return values | self._choices

    def _decide(self, possible: Callable[[], tuple[bool, bool]]) -> bool:
        if self._taken == len(self._decisions):
            if self._taken > _MAX_BRANCHES:
                raise Undecided("a path does not end")
            yes, no = possible()
            if yes and no:
                self._others.append([*self._decisions, False])
            if not (yes or no):
                raise NotApplicable
            self._decisions.append(yes)
        self._taken += 1
        return self._decisions[self._taken - 1]

    def _possible(self, condition: Bool) -> tuple[bool, bool]:
        """A side is dropped only when it is proved impossible."""
        shown = None if self._model is None else z3.is_true(self._model.eval(condition.term, True))
        yes = shown is True or self._check(condition, keep=True) != z3.unsat
        return yes, shown is False or not yes or self._check(negation(condition)) != z3.unsat

    def _check(self, condition: Bool, patient: bool = False, keep: bool = False) -> Any:
        solver = self._solver
        for fact in self._facts[self._told :]:
            z3.Z3_solver_assert(solver.ctx.ref(), solver.solver, fact.term.as_ast())
        self._told = len(self._facts)
        assumed = (z3.Ast * 1)(condition.term.as_ast())  # `Solver.check` spends longer on types.
        answer = z3.CheckSatResult(
            z3.Z3_solver_check_assumptions(solver.ctx.ref(), solver.solver, 1, assumed)
        )
        for attempt in range(3 if patient else 0):
            if answer == z3.unknown:  # From scratch, Z3 simplifies more before it searches.
                solver = z3.Solver()
                solver.set(rlimit=_PROOF_STEPS // 3, random_seed=attempt)
                solver.add(*(fact.term for fact in self._facts), condition.term)
                answer = solver.check()
        if keep and answer == z3.sat:
            self._model = solver.model()
        return answer


def prove(
    claim: Callable[[Any], Any], witness: Witness | None = None, kind: type[Path] = Path
) -> Result:
    """Proved only if the claim holds on every path and some input reaches it.

    One model of each path is run again on plain integers, as code can tell those from symbols. A
    claim that has no plain run names a `witness` instead, to try failures on the real code.
    """
    confirm: Witness = witness or (lambda values: replay(claim, values))
    pending: list[list[bool]] = [[]]
    doubts: list[str] = []
    reached = 0
    while pending and len(doubts) < _MAX_SUSPECTS:
        path = Symbol.decider = kind(pending.pop(), pending)
        try:
            failure = _follow(claim, path)
            values = path.example() if failure is None else path.smallest()
        except NotApplicable:
            continue
        except Undecided as why:
            doubts.append(str(why))
            continue
        if values is None:
            continue
        reached += 1
        if (failure or not witness) and (counterexample := confirm(values)):
            return Result("refuted", counterexample)
        if failure:
            doubts.append(f"{failure}, but not when {values} is replayed")
    if doubts:
        return Result("inconclusive", doubts[0])
    if not reached:
        return Result("inconclusive", "no input reaches the claim")
    return Result("proved", f"{reached} path{'s' * (reached > 1)}")


def _follow(claim: Claim, path: Path) -> str | None:
    """What fails on this path, if anything does."""
    try:
        with merged_extremes():
            path.require(truth(claim(path)), "the claim holds")
    except PathEnd:
        pass
    except Broken as what:
        return f"it can be false that {what}"
    except NotApplicable:
        raise
    except Exception as error:
        return f"the symbolic run raised {describe(error)}"
    return None


def prove_formula(claim: Any, *assumptions: Any) -> Result:
    """Prove a formula that a run built in another of Z3's theories, such as floating point."""
    solver = z3.Solver()
    solver.set(rlimit=10 * _PROOF_STEPS)
    solver.add(*assumptions)
    if solver.check() != z3.sat:
        return Result("inconclusive", "no input is known to meet the assumptions")
    if (answer := solver.check(z3.Not(claim))) == z3.sat:
        return Result("refuted", " ".join(str(solver.model()).split()))
    if answer == z3.unknown:
        return Result("inconclusive", f"Z3 gave up: {solver.reason_unknown()}")
    return Result("proved", "1 formula")
