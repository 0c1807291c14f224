"""Read a kernel's optimised LLVM IR, and refuse whatever would let a rounding move.

This is no proof that the optimiser kept the meaning. It shows that LLVM was given no licence to
change it, and that no fused instruction appeared where none was asked for.
"""

import re

from cellfold.base.errors import CellfoldError

_LICENCE = re.compile(
    r"= (?:tail )?\w+ (?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc)\b"
    r"|@llvm\.fmuladd\."
    r'|"(?:unsafe-fp-math|no-(?:nans|infs|signed-zeros)-fp-math|approx-func-fp-math)"="true"'
    r"|denormal[-_]fp"
)


def require_exact(optimised: str, fuses: bool) -> None:
    found = _LICENCE.search(optimised) or (None if fuses else re.search(r"@llvm\.fma\.", optimised))
    if found:
        line = optimised[optimised.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
        raise CellfoldError("compile", f"a kernel could round otherwise: {line.strip()[:200]}")
