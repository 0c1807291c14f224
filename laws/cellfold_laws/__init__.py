"""What joins the spec and the implementation: the verifier, the checker and the command line."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellfold_laws.check import assert_conforms
    from cellfold_laws.validation import validate

__all__ = ["assert_conforms", "validate"]

_HOMES = {"assert_conforms": "check", "validate": "validation"}


def __getattr__(name: str) -> Any:
    """Load each on first use, so that no command pays for another's imports."""
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if not name.startswith("_") and name in (m.name for m in pkgutil.iter_modules(__path__)):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_HOMES.values()})
