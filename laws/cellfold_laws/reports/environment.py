"""What every report records of the run that made it."""

import contextlib
import platform
from importlib import metadata
from typing import Any

from cellfold.backend import processor

_PACKAGES = ("cellfold", "numpy", "llvmlite", "z3-solver", "crosshair-tool", "hypothesis")


def environment(seed: int, effort: str) -> dict[str, Any]:
    versions = {"python": platform.python_version(), "numba": "unused"}  # a key of format 1
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    name = f"{platform.machine()} {processor.host().name}"
    return {"versions": versions, "processor": name, "seed": seed, "effort": effort}
