"""What the dispatch modes of `reproducible` and `record` share."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch.overrides import enable_reentrant_dispatch

from cellfold.torch import composites

COMPOSITE = "CompositeImplicitAutograd"

_AUTOCAST = torch._C.DispatchKey.AutocastCPU
_NO_DISPATCH = torch._C._disabled_torch_dispatch_impl  # of `Tensor`, `Parameter` and their like
_enclosing_autocast: ContextVar[bool | None] = ContextVar("enclosing_autocast", default=None)


def unwraps_itself(types: Any) -> bool:
    """What such a subclass of `Tensor` runs comes back to the mode."""
    return any(kind.__torch_dispatch__ is not _NO_DISPATCH for kind in types)


@functools.cache
def has_kernel(func: Any, key: str) -> bool:
    name = func.name()
    dispatched = torch._C._dispatch_has_kernel(name)
    return bool(dispatched and torch._C._dispatch_has_kernel_for_dispatch_key(name, key))


def split(mode: Any, func: Any, args: Any, kwargs: Any) -> Any:
    """Autograd splits composite operations before a mode sees them, but inference mode does not.

    Autocast then acts on the parts, unless it has acted on the whole.
    """
    with mode, composites.suspended(False), autocasting(not has_kernel(func, "AutocastCPU")):
        return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


@contextlib.contextmanager
def autocasting(allowed: bool) -> Iterator[None]:
    """A dispatch mode runs with autocast off. Give it back, if the caller had it and it is allowed.

    PyTorch keeps the outermost caller's state only, so a nested call asks the enclosing one.
    """
    on = allowed and _enclosing_autocast.get()
    if on is None:
        with enable_reentrant_dispatch():
            on = torch.is_autocast_enabled("cpu")
    token = _enclosing_autocast.set(on)
    try:
        with torch._C._SetExcludeDispatchKeyGuard(_AUTOCAST, not on):
            yield
    finally:
        _enclosing_autocast.reset(token)
