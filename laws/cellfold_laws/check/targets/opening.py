"""From what the user names to a running target."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.targets.process import ProcessTarget
from cellfold_laws.check.targets.program import ProgramTarget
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
            target = ProcessTarget(kernel, options)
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
    if _is_installed(module):
        return f"{module.__name__}:{name}"
    return None if module.__name__ == "__main__" else f"{module.__file__}:{name}"


def _is_installed(module: Any) -> bool:
    file = getattr(module, "__file__", None)
    if file is None:
        return bool(module.__name__ != "__main__")
    return module.__name__.partition(".")[0] == "cellfold" or "site-packages" in Path(file).parts


def _function(kernel: Callable[..., Any], options: Options) -> Target:
    """Sends the function to a fresh interpreter, where thread pools and devices start clean.

    One that cannot travel, because it holds a lock or a C pointer, is reached by a fork instead.
    """
    module = sys.modules.get(getattr(kernel, "__module__", None) or "")
    by_value = module is not None and not _is_installed(module)
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        try:
            pickled = cloudpickle.dumps(kernel)
        finally:
            if by_value:
                cloudpickle.unregister_pickle_by_value(module)
        return ProcessTarget(pickled, options)
    except Exception as error:
        if "fork" not in multiprocessing.get_all_start_methods() or not callable(kernel):
            raise CheckError(str(error)) from None
        return ProcessTarget(kernel, options)
