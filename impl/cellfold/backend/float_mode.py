"""The default floating-point mode, for the conversions that NumPy does outside a kernel."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cellfold.backend import native


class _Nothing(NamedTuple):
    """Every library can switch the mode. This one does nothing else."""

    name: str = "nothing"

    def source(self) -> str:
        return "define void @body(ptr %words) { ret void }"


@functools.cache
def switches() -> tuple[Any, Any]:
    """`enter()` sets the default mode and returns the old one, which `restore(mode)` takes."""
    library = native.library(_Nothing())
    return (
        library.function("enter_default_mode", ctypes.c_int64),
        library.function("restore_mode", None, ctypes.c_int64),
    )


@contextlib.contextmanager
def default_mode() -> Iterator[None]:
    """Round to nearest even, keep subnormals, and let overflow give infinity without a warning."""
    enter, restore = switches()
    callers = enter()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        restore(callers)
