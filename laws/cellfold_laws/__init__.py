"""What joins the spec and the implementation: the verifier, the checker and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellfold_laws.check import assert_conforms
    from cellfold_laws.validation import validate

__all__ = ["assert_conforms", "validate"]

_HOMES = {"assert_conforms": "check", "validate": "validation"}


def __getattr__(name: str) -> Any:
    """Load each on first use, so that no command pays for another's imports."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
