"""Prove a claim for shapes of every rank at once, by reasoning about one arbitrary axis.

A shape is a `Row`: a symbolic length, and a formula for the item at any place. `rows` gives
Python's operations on tuples their meaning there, `lifting` has shipped source use them, and `path`
decides what holds of all the axes or of some.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

from cellfold.base import errors
from cellfold_laws.provers import symbolic
from cellfold_laws.provers.any_rank import lifting, rows
from cellfold_laws.provers.any_rank.path import RankedPath
from cellfold_laws.provers.claims import Given, Result

_FORKING: dict[str, Any] = {"min": min, "max": max}
"""As formulas they would make one place in a row look like many."""


def prove(claim: Callable[[Any], Any]) -> Result:
    """Replays on plain integers run the source as it is."""

    def lifted(given: Given) -> Any:
        if not isinstance(given, RankedPath):
            return claim(given)
        with (
            mock.patch.multiple(errors, tuple=rows.as_tuple, create=True),
            mock.patch.multiple("builtins", **_FORKING),
        ):
            return lifting.call(claim, given)

    return symbolic.prove(lifted, kind=RankedPath)
