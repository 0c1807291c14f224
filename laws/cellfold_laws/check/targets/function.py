"""A Python function as a target. This runs in the child process."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from cellfold_laws.check.cases import KernelCall
from cellfold_laws.check.libraries.library import Library, signature
from cellfold_laws.check.operations_and_laws import ALONG_AN_AXIS
from cellfold_laws.check.options import CheckError, Options

_PARAMETERS = {
    "addmm": "a, b, bias", "matmul_grads": "a, b, grad", "copy": "x", "reshape": "x, shape",
    "transpose": "x, order", "flip": "x, axis", "slice": "x, axis, start, count, step",
    "set_slice": "x, axis, start, part", "concat": "parts, axis", "broadcast_to": "x, shape",
    "upsample_nearest": "x, scale", "pad": "x, before, after", "sum": "x, axis", "max": "x, axis",
    "min": "x, axis",
}  # fmt: skip


def is_a_file(place: str) -> bool:
    return place.endswith(".py") or "/" in place


def module_at(place: str) -> Any:
    """A file is run anew, and a module is imported."""
    if is_a_file(place):
        path = Path(place).resolve()
        if not path.is_file():
            raise CheckError(f"there is no file {place}")
        sys.path.insert(0, str(path.parent))
        unique = path.stem if path.stem not in sys.modules else f"{path.stem}_under_check"
        spec = importlib.util.spec_from_file_location(unique, path)
        if spec is None or spec.loader is None:
            raise CheckError(f"{place} is not a Python file")
        module = sys.modules[unique] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    return importlib.import_module(place)


def find(place: str, name: str) -> Any:
    """The attribute `name` of a file or a module."""
    module = module_at(place)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise CheckError(f"{place} has no function {name!r}") from None


def expected_call(op: str, options: Options) -> str:
    extras = ", mode=mode, value=value" * (op == "pad") + ", out=out" * options.out_arg
    return f"f({_PARAMETERS.get(op, 'a, b')}{extras})"


def _mismatch(function: Any, op: str, options: Options, fewer: int = 0) -> str | None:
    """Why the function cannot take the arguments of `op`, or `fewer` than those."""
    try:
        declared = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return None
    keywords = ["mode", "value"] * (op == "pad") + ["out"] * options.out_arg
    try:
        declared.bind(*_PARAMETERS.get(op, "a, b").split()[fewer:], **dict.fromkeys(keywords))
    except TypeError as error:
        return f"the function takes {declared}: {error}"
    return None


def _has_a_fixed_axis(function: Any, op: str, options: Options) -> bool:
    """A function that works along one axis only need not be told which.

    Nor is it where its next parameter is some other setting, as in `row_sum(x, block=128)`.
    """
    if op not in ALONG_AN_AXIS or len(options.axes) != 1 or _mismatch(function, op, options, 1):
        return False
    try:
        names = inspect.signature(function, follow_wrapped=False).parameters
    except (TypeError, ValueError):
        return False
    return not any(re.fullmatch("ax|ax[ie]s|dims?|args", name) for name in names)


def require_signature(function: Any, op: str, options: Options) -> None:
    if not callable(function):
        raise CheckError(f"the target is a {type(function).__name__}, not a function")
    why = _mismatch(function, op, options)
    if why and not _has_a_fixed_axis(function, op, options):
        flags = "--op, --axes and --out-arg" if op in ALONG_AN_AXIS else "--op and --out-arg"
        raise CheckError(f"{op} is called as {expected_call(op, options)}, but {why}; see {flags}")


def caller(
    function: Callable[..., Any], op: str, options: Options
) -> Callable[[KernelCall, Sequence[Any], Any], Any]:
    left_out = "axis" if _has_a_fixed_axis(function, op, options) else None

    def compute(call: KernelCall, operands: Sequence[Any], out: Any) -> Any:
        (node,) = call.nodes
        arguments = {name: value for name, value in node.arguments.items() if name != left_out}
        positional, keywords = signature(node.op, [operands[i] for i in node.inputs], arguments)
        return function(*positional, **keywords, **({} if out is None else {"out": out}))

    return compute


def host_views(arrays: Library) -> Callable[[Sequence[Any], KernelCall], list[Any]]:
    """For arrays that have no strides: each operand is an array of its own."""
    return lambda parents, call: [arrays.adopt(np.array(value)) for value in call.values()]
