"""The conformance checker: tests someone else's kernel or library against the laws.

probes/     describe cases: a fixed sweep, then seeded ones
targets/    run them in another process; `libraries/` holds the adapters
judging/    decides whether each reply is right, and words the findings
runner      paces all that, and hands each failure to `shrinking`
report      says what follows; `files/` and `check.report_formats` write it down
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellfold_laws.check.api import CheckError, Report, assert_conforms, check, replay

__all__ = ["CheckError", "Report", "assert_conforms", "check", "replay"]


def __getattr__(name: str) -> Any:
    """A target's process imports this package too, and must not pay for the reference."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
