"""The table of covered operations. A rule has its ATen operation's name and arguments.

One rule serves every overload of that name, with its `out=` forms, and its in-place ones unless
they have a rule of their own. A rule that cannot take a call raises `Declined`, and the call counts
as not covered.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    function: Callable[..., Any]
    watched: bool
    reduces: bool = False
    """A reduction computes in the dtype of `out=`, where that is wider than its operand's."""
    makes_floats: bool = False
    """It is asked even if no operand is a float. With no operand, `out=` gives it its dtype."""
    stores: bool = False
    """It takes the overload first, and itself writes whatever that overwrites."""


RULES: dict[str, Rule] = {}

fused: ContextVar[bool] = ContextVar("fused", default=False)
"""The profile of the innermost `reproducible` block."""

accumulator: ContextVar[str | None] = ContextVar("accumulator", default=None)
"""That block's accumulator."""


class Declined(Exception):
    """The message says what about the call is not covered."""


def require(condition: object, otherwise: str = "with these arguments") -> None:
    if not condition:
        raise Declined(otherwise)


def _register(names: tuple[str, ...], **traits: bool) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(names, Rule(function, **traits)))
        return function

    return register


def kernel(*names: str, **traits: bool) -> Callable[[Function], Function]:
    """A rule that calls cellfold. What it asks of PyTorch is exact, and is not intercepted."""
    return _register(names, watched=False, **traits)


def rewrite(*names: str, **traits: bool) -> Callable[[Function], Function]:
    """A rule written in other PyTorch operations, each of which is intercepted in its turn."""
    return _register(names, watched=True, **traits)
