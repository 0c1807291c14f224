"""From what the user names to a running target."""

import multiprocessing
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.machinery import PathFinder
from typing import Any

from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.targets import function_state
from cellfold_laws.check.targets.child_process import ProcessTarget
from cellfold_laws.check.targets.external_program import ProgramTarget
from cellfold_laws.check.targets.target import Target

Kernel = str | Callable[..., Any]


@contextmanager
def opened(kernel: Kernel, options: Options) -> Iterator[Target]:
    target: Target
    try:
        if not isinstance(kernel, str):
            target = _function(kernel, options)
        elif kernel.startswith("exec:"):
            target = ProgramTarget(kernel.removeprefix("exec:"))
        else:
            target = _named(kernel, options)
    except CheckError as error:
        raise CheckError(f"cannot load {name_of(kernel) or 'the function'}: {error}") from None
    try:
        yield target
    finally:
        target.restart()


def name_of(kernel: Kernel) -> str | None:
    """How a command line would name the target. A closure has no such name."""
    if isinstance(kernel, str):
        return kernel
    module = sys.modules.get(getattr(kernel, "__module__", None) or "")
    name = getattr(kernel, "__name__", "")
    if module is None or getattr(module, name, None) is not kernel:
        return None
    if function_state.is_installed(module) or _is_in_a_package(module):
        return f"{module.__name__}:{name}"
    return None if module.__name__ == "__main__" else f"{module.__file__}:{name}"


def _is_in_a_package(module: Any) -> bool:
    """One that another process can import too, as a folder of tests often is not."""
    top, dot, _ = module.__name__.partition(".")
    found = PathFinder.find_spec(top) if dot else None
    return found is not None and found.origin is not None


def _function(kernel: Callable[..., Any], options: Options) -> Target:
    """Sends the function to a fresh interpreter, where thread pools and devices start clean.

    It goes with its globals if it can, or else by name. One that cannot travel at all, because it
    holds a lock or a C pointer, is reached by a fork.
    """
    failure: Exception
    for with_globals in (True, False):
        try:
            return _shipped(function_state.pack(kernel, with_globals=with_globals), options)
        except Exception as error:
            failure = error
    if function_state.reaches_triton(kernel):
        raise CheckError(f"{failure}, and Triton must not be forked; name it as FILE.py:FUNC")
    if "fork" not in multiprocessing.get_all_start_methods():
        raise CheckError(str(failure))
    return ProcessTarget(kernel, options)


def _named(name: str, options: Options) -> Target:
    try:
        shipment = function_state.pack_named(name)
    except pickle.PicklingError as error:
        raise CheckError(f"{error}; pass the function itself, not its name") from None
    return _shipped(shipment, options) if shipment else ProcessTarget(name, options)


def _shipped(shipment: function_state.Shipment, options: Options) -> Target:
    """Also says what state the child does not get."""
    target = ProcessTarget(shipment, options)
    left = (f"{place.replace(':', '.').rstrip('.')}.{name}" for place, name in shipment.left)
    what = ", ".join([*left, "settings kept inside libraries, such as torch.backends"])
    why = "the kernel runs in a new process, which has its own; set them inside the kernel"
    target.abilities = replace(target.abilities, blind={f"this process's {what}": why})
    return target
