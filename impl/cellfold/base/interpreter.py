"""Start another interpreter that imports the same code as this one, and ends when this one does."""

import contextlib
import json
import os
import sys
from pathlib import Path

_BOOT = """
import _thread, ctypes, json, os, runpy, sys, time

def end_with(parent):
    while os.getppid() == parent:
        time.sleep(0.05)
    os._exit(0)

def set_death_signal(number):
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, ctypes.c_ulong(number))  # PR_SET_PDEATHSIG

parent, sys.path[:] = json.loads(sys.argv.pop(1))
set_death_signal(9)
if os.name == "posix":
    _thread.start_new_thread(end_with, (parent,))
import cellfold
set_death_signal(0)
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
"""
"""A thread watches the parent, and kernels release the GIL for it. Importing ml_dtypes can hold the
GIL for a second, so for that long Linux watches too. It cannot go on: it takes the end of the
thread that started us for the end of the parent."""

_ROOT = str(Path(__file__).parents[2])
_DISTURBING = ("PYTHONINSPECT", "PYTHONOPTIMIZE", "PYTHONWARNINGS")


def python_command(module: str, *arguments: str) -> list[str]:
    """The command that runs a module. The user's script is not imported, so needs no guard."""
    inherited = json.dumps([os.getpid(), _search_path()])
    return [sys.executable, "-P", "-c", _BOOT, inherited, module, *arguments]


def python_environment(**settings: str) -> dict[str, str]:
    """This process's variables, less those that are meant for the user's own Python."""
    names = [name for name in os.environ if name not in _DISTURBING]
    return {name: os.environ[name] for name in names} | settings


def _search_path() -> list[str]:
    """`sys.path`, for any working folder. A user's `numpy.py` must not stand in for the library."""
    path = _absolute(*map(str, sys.path))
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    last = set(_absolute("", os.path.dirname(script))) - {_ROOT}
    return sorted(path if _ROOT in path else [_ROOT, *path], key=last.__contains__)


def _absolute(*folders: str) -> list[str]:
    found = []
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):  # The working folder has been removed.
            found.append(os.path.abspath(folder))
    return found
