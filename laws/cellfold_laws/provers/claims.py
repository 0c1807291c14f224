"""Claims, and what a prover can say about one."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from cellfold_spec.law import NotApplicable, assume

T = TypeVar("T")
Verdict = Literal["proved", "tested", "refuted", "inconclusive"]


class Result(NamedTuple):
    """`detail` is the count of paths or cases, the counterexample, or why nothing was decided."""

    verdict: Verdict
    detail: str


class Given:
    """Where a claim gets its values. Z3 and CrossHair hand out symbols, a replay plain integers."""

    def integer(self, name: str, minimum: int | None = 0, maximum: int | None = None) -> int:
        """Any integer in a range. Each name is used once in a run."""
        raise NotImplementedError

    def choose(self, name: str, options: Sequence[T]) -> T:
        """Each of the options in turn."""
        raise NotImplementedError

    def hint(self, quotient: int, remainder: int) -> None:
        """Offer the result of a division that the code will do. It is used only if it is proved."""

    def shape(self, name: str, rank: int, minimum: int | None = 0) -> tuple[int, ...]:
        return tuple(self.integer(f"{name}[{axis}]", minimum) for axis in range(rank))

    def index(self, name: str, shape: Sequence[int]) -> tuple[int, ...]:
        """Any index inside a shape."""
        return tuple(self.integer(f"{name}[{n}]", 0, extent - 1) for n, extent in enumerate(shape))


Claim = Callable[[Given], bool]
"""Runs shipped code on the given values, and returns what a law says of the outcome."""


class Plain(Given):
    """The values of one case. An option is recorded by its place; a missing name is smallest."""

    def __init__(self, values: Mapping[str, int]) -> None:
        self._values = values
        self._shown: dict[str, Any] = {}

    def integer(self, name: str, minimum: int | None = 0, maximum: int | None = None) -> int:
        value = self._shown[name] = self._values.get(name, minimum or 0)
        assume((minimum is None or minimum <= value) and (maximum is None or value <= maximum))
        return value

    def choose(self, name: str, options: Sequence[T]) -> T:
        assume(len(options) > 0)
        option = options[self._values.get(name, 0)]
        self._shown[name] = getattr(option, "__name__", option)
        return option

    def __str__(self) -> str:
        grouped: dict[str, Any] = {}
        for name, value in self._shown.items():
            stem, bracket, _ = name.rpartition("[")
            grouped[stem or name] = (*grouped.get(stem, ()), value) if bracket else value
        return ", ".join(f"{name} = {value}" for name, value in grouped.items())


def replay(claim: Claim, values: Mapping[str, int]) -> str | None:
    """Run a claim on plain integers, and describe the case if the claim fails there."""
    given = Plain(values)
    try:
        return None if claim(given) else str(given)
    except NotApplicable:
        return None
    except Exception as error:
        return f"{given}: {describe(error)}"


def describe(error: BaseException) -> str:
    return traceback.format_exception_only(error)[0].strip()
