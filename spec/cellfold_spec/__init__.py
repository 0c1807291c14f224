"""What tensor operations mean: slow, plain definitions, and laws as named predicates.

Each file lists its public definitions in its own `__all__`. Every law is public too.
"""

import importlib
import pkgutil
from typing import Any

from cellfold_spec import bands, status
from cellfold_spec.law import LAWS

_FILES = [
    importlib.import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")
]
_PUBLIC = {name: getattr(file, name) for file in _FILES for name in getattr(file, "__all__", ())}
globals().update(_PUBLIC)

__all__ = ["bands", "status"]
__all__ += sorted(_PUBLIC)


def __getattr__(name: str) -> Any:
    """Every law's predicate is public under its own name."""
    if name not in LAWS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return LAWS[name]
