"""From an ordinary function to a tensor program."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from cellfold.base.errors import CannotBufferize
from cellfold.engine import settings
from cellfold.ir.operations import Type
from cellfold.program.boundary import Arguments, admit_result
from cellfold.program.program import Program
from cellfold.program.recorder import Recorder
from cellfold.program.trees import Tree, flatten, unflatten
from cellfold.tensor.traced import refusal, show_line


class _Local(threading.local):
    depth = 0


_local = _Local()


def is_tracing() -> bool:
    return _local.depth > 0


def trace(fn: Callable[..., Any], /, *example_inputs: Any, **example_keywords: Any) -> Program:
    """Call `fn` once, on stand-ins with the examples' shapes and dtypes, and record what it does.

    Tensors and arrays among the arguments, also inside tuples, lists and dicts, are the program's
    parameters. Other arguments are constants, and so is whatever else `fn` reads.
    """
    given = Arguments.of(example_inputs, example_keywords)
    return trace_for(fn, given.tree, given.types())


def trace_for(fn: Callable[..., Any], takes: Tree, types: Sequence[Type]) -> Program:
    if not callable(fn):
        raise refusal("only a function can be traced", type(fn).__name__)
    recorder = Recorder()
    parameters = list(map(recorder.new, types))
    args, kwargs = unflatten(takes, iter(parameters))
    _local.depth += 1
    try:
        with settings.context(errors="raise"):
            returned = fn(*args, **kwargs)
    finally:
        _local.depth -= 1
        recorder.open = False
    leaves: list[Any] = []
    try:
        gives = flatten(returned, leaves, admit_result)
    except CannotBufferize as error:
        if (code := getattr(fn, "__code__", None)) is not None:
            error.where = show_line(code.co_filename, code.co_firstlineno)
        raise
    results = tuple(recorder.value("trace", leaf) for leaf in leaves)
    name = getattr(fn, "__name__", type(fn).__name__).strip("<>")
    values = tuple(parameter.value for parameter in parameters)
    return Program(name, values, tuple(recorder.definitions), results, takes, gives)
