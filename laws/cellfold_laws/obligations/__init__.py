"""Obligations: for each law, the runs of shipped code that are its evidence.

There is one module or package for each module of the spec, and all are found by `load`. Each
decorator takes the law, its scope, and bounds as `name=(quick, default, deep)`. The bounds for the
chosen effort are filled into the scope, and passed to the function as keywords:

    @z3_proof(some_law, "all extents, ranks to {rank}", rank=(3, 6, 8))
    @crosshair_proof(some_law, "all extents, ranks to {rank}", rank=(2, 3, 4))
    def _(given: Given, rank: int) -> bool:
        shape = given.shape("shape", given.choose("rank", range(rank + 1)))
        return some_law(shape, shipped_plan(shape))

    @property_test(some_law, "float32, every engine", cases=(10, 40, 400))
    def _(draw: Draw) -> bool: ...
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from cellfold_laws.discovery import modules_of
from cellfold_laws.provers import any_rank, concolic, sampling, symbolic
from cellfold_laws.provers.claims import Result
from cellfold_laws.usage import EFFORTS
from cellfold_spec.shapes import MAX_RANK

METHODS = ("z3", "crosshair", "hypothesis", "sweep")

F = TypeVar("F", bound=Callable[..., Any])
Law = Callable[..., bool]
Bound = tuple[Any, Any, Any]


class Obligation(NamedTuple):
    law: str
    method: str
    template: str
    bounds: Mapping[str, Bound]
    decide: Callable[..., Result]
    leaves: str = ""
    """If a proof covers only part of its law's statement, the part that is left to sampling."""

    def scope(self, effort: str) -> str:
        return self.template.format(**self._bounds(effort))

    def run(self, effort: str, seed: int) -> Result:
        return self.decide(seed, **self._bounds(effort))

    def _bounds(self, effort: str) -> dict[str, Any]:
        return {name: values[EFFORTS.index(effort)] for name, values in self.bounds.items()}


_registered: list[Obligation] = []


def obligation(
    law: Law, method: str, scope: str, *, leaves: str = "", **bounds: Any
) -> Callable[[F], F]:
    """Register `function(seed, **bounds) -> Result`. The decorators below cover the usual cases."""

    def register(function: F) -> F:
        _registered.append(Obligation(law.__name__, method, scope, bounds, function, leaves))
        return function

    return register


def _through(prover: Callable[..., Result], register: Callable[..., Any]) -> Callable[[F], F]:
    def decorate(claim: F) -> F:
        register(lambda seed, **bounds: prover(functools.partial(claim, **bounds)))
        return claim

    return decorate


def z3_proof(law: Law, scope: str, *, leaves: str = "", **bounds: Bound) -> Callable[[F], F]:
    """Register `claim(given, **bounds) -> bool`, to be proved by Z3."""
    return _through(symbolic.prove, obligation(law, "z3", scope, leaves=leaves, **bounds))


def any_rank_proof(law: Law, scope: str) -> Callable[[F], F]:
    """Register `claim(given, rank) -> bool`, to be proved by Z3 with its ranks as symbols."""
    return _through(any_rank.prove, obligation(law, "z3", scope, rank=(MAX_RANK + 1,) * 3))


def crosshair_proof(law: Law, scope: str, **bounds: Bound) -> Callable[[F], F]:
    """Register `claim(given, **bounds) -> bool`, to be confirmed by CrossHair."""
    return _through(concolic.confirm, obligation(law, "crosshair", scope, leaves="", **bounds))


def property_test(
    law: Law, scope: str, cases: Bound = (10, 40, 400), **bounds: Bound
) -> Callable[[F], F]:
    """Register `claim(draw, **bounds) -> bool`, to be tested by Hypothesis."""

    def decorate(claim: F) -> F:
        @obligation(law, "hypothesis", scope, leaves="", cases=cases, **bounds)
        def _(seed: int, cases: int, **chosen: Any) -> Result:
            return sampling.sample(functools.partial(claim, **chosen), cases, seed)

        return claim

    return decorate


def load() -> list[Obligation]:
    """Every obligation registered so far, those of this package among them."""
    modules_of(__name__)
    return _registered
