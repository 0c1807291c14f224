"""The `options` of `torch.compile`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from cellfold.base import dtypes
from cellfold.base.errors import InvalidArgument
from cellfold.program import Lowered, Program
from cellfold.torch import rules
from cellfold.torch.bridge import one_thread, placement

Prover = Callable[[Program, Lowered], Any]
"""Gives a verdict that is `ok` only if the two programs are proved equal."""


class Options(NamedTuple):
    fused: bool = False
    strict: bool = False
    accumulator: str | None = None
    validate: bool = True
    frozen: bool = False

    @staticmethod
    def of(options: Mapping[str, Any] | None = None, mode: str | None = None) -> "Options":
        def refuse(why: str) -> InvalidArgument:
            return InvalidArgument("torch.compile", (), f"the cellfold back end {why}")

        if mode is not None:
            raise refuse(f"has no mode {mode!r}; give it options")
        for name, value in (given := dict(options or {})).items():
            if name not in Options._fields:
                raise refuse(f"has no option {name!r}, only {', '.join(Options._fields)}")
            if name != "accumulator" and not isinstance(value, bool):
                raise refuse(f"takes True or False for {name}, not {value!r}")
        if (accumulator := given.get("accumulator")) is not None:
            if dtypes.name_of(accumulator) != "float64":
                raise refuse(f"takes None or 'float64' for accumulator, not {accumulator!r}")
            given["accumulator"] = "float64"
        return Options(**given)

    @contextlib.contextmanager
    def arithmetic(self) -> Iterator[None]:
        """What the rules read of a block, with nothing intercepted."""
        profile, totals = rules.fused.set(self.fused), rules.accumulator.set(self.accumulator)
        try:
            with placement(), one_thread():
                yield
        finally:
            rules.fused.reset(profile)
            rules.accumulator.reset(totals)
