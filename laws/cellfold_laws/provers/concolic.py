"""Confirm a claim with CrossHair, whose symbolic integers owe nothing to ours."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from unittest import mock

from cellfold_laws.provers.claims import Claim, Given, Result, replay
from cellfold_spec.law import NotApplicable, assume

T = TypeVar("T")

_MAX_PATHS = 50_000
_PATH_SECONDS = 120.0


class _Proxies(Given):
    def __init__(self) -> None:
        self.values: list[tuple[str, Any]] = []

    def integer(self, name: str, minimum: int | None = 0, maximum: int | None = None) -> int:
        from crosshair.libimpl.builtinslib import SymbolicInt
        from crosshair.tracers import NoTracing

        with NoTracing():
            value: int = SymbolicInt(name, int)
        self.values.append((name, value))
        assume((minimum is None or minimum <= value) and (maximum is None or value <= maximum))
        return value

    def choose(self, name: str, options: Sequence[T]) -> T:
        place = self.integer(name, 0, len(options) - 1)
        return next(option for n, option in enumerate(options) if place == n)


def _product(factors: Iterable[int], start: int = 1) -> int:
    """CrossHair would pick one value for each argument of `math.prod`, which is written in C."""
    for factor in factors:
        start *= factor
    return start


def confirm(claim: Claim) -> Result:
    """Proved only if CrossHair exhausts the paths, confirms each, and one reaches the claim."""
    import crosshair.core_and_libs  # noqa: F401  (It registers CrossHair's models of builtins.)
    from crosshair.core import explore_paths, realize
    from crosshair.options import DEFAULT_OPTIONS
    from crosshair.statespace import RootNode, VerificationStatus, node_status

    reached = 0

    def run(_: Any) -> tuple[bool | None, _Proxies]:
        given = _Proxies()
        try:
            return bool(claim(given)), given
        except NotApplicable:
            return None, given
        except Exception:
            return False, given

    def finish(space: Any, before: Any, after: Any, returned: Any, *_: Any) -> Any:
        nonlocal reached
        holds, given = returned or (False, _Proxies())
        reached += holds is not None
        if holds is None or holds:
            return None
        space.detach_path()
        return [(name, realize(value)) for name, value in given.values]

    options = DEFAULT_OPTIONS.overlay(
        max_iterations=_MAX_PATHS,
        max_uninteresting_iterations=_MAX_PATHS,
        per_condition_timeout=float("inf"),
        per_path_timeout=_PATH_SECONDS,
    )
    root = RootNode()
    with mock.patch("math.prod", _product):
        failure = next(iter(explore_paths(run, inspect.Signature(), options, root, finish)), None)
    if failure is not None:
        if counterexample := replay(claim, dict(failure)):
            return Result("refuted", counterexample)
        return Result("inconclusive", f"CrossHair's counterexample {failure} does not replay")
    confirmed = node_status(root.child) == VerificationStatus.CONFIRMED
    if not (root.child.is_exhausted() and confirmed):
        return Result("inconclusive", "CrossHair did not confirm all paths")
    if not reached:
        return Result("inconclusive", "no input reaches the claim")
    return Result("proved", f"{reached} path{'s' * (reached > 1)}")
