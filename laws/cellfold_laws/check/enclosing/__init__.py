"""Runs a PyTorch reference on enclosures, by the rules of `cellfold_spec.enclosures`.

    enclosed     what goes in and what comes out: plain data
    running      one run of a reference, forward and backward
    spellings    the few operations that are taken apart before they are dispatched
    interpreter  sends each ATen operation to its rule, or to PyTorch's decomposition of it
    memory       the enclosure of every tensor, through views and writes
    calls        what a rule is given, and the table of rules
    rules/       translate ATen's arguments, with no error analysis of their own

Only `enclose` loads PyTorch.
"""

from collections.abc import Callable, Sequence
from typing import Any

from cellfold_laws.check.enclosing.enclosed import Allowances, Enclosed, NoRule

__all__ = ["Allowances", "Enclosed", "NoRule", "enclose"]


def enclose(
    reference: Callable[..., Any],
    args: Sequence[Any],
    allowances: Allowances | None = None,
    *,
    cotangents: Sequence[Any] | None = None,
) -> list[Enclosed]:
    """What every right kernel gives for `reference(*args)`: one `Enclosed` for each tensor.

    With `cotangents`, one for each float result, the gradients follow: of each float tensor among
    the arguments, and then of each of a module's parameters that requires one. Neither the
    arguments nor a module's buffers are changed.
    """
    from cellfold_laws.check.enclosing import running

    return running.enclose(reference, args, allowances or Allowances(), cotangents)
