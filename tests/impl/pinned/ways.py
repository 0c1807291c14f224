"""The ways to run a case, which is an expression over the names in `operands.py`.

A name in capitals is that operand as a NumPy array, which a trace takes as a constant. `T` is the
dtype.
"""

import ast
import functools
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cellfold as cf
from impl.pinned.operands import operands
from impl.pinned.outcomes import describe

WORKERS = 2


def tensor(name, x):
    return cf.tensor(x)


def banded(name, x):
    return cf.bands.split(x, 1)


def marked(name, x):
    return cf.tensor(x).with_workers(3).with_fill(1)


def failed(name, x):
    with cf.context(errors="sticky"):
        return cf.tensor(x).reject(name)


def strided(name, x):
    return np.stack([x, x], -1)[..., 0]


def backward(name, x):
    return np.flip(np.flip(x).copy()) if x.ndim else x[()]


def transposed(name, x):
    return x.copy(order="F")


def eager(function):
    return function


def compiled(function):
    return cf.compile(function)


def allocating(function):
    return cf.compile(function, policy="allocate")


def stepwise(function):
    return lambda *inputs: cf.trace(function, *inputs)(*inputs)


class Way(NamedTuple):
    """Its outcome is pinned only where it is not that of the way `like`."""

    like: str | None
    prepare: Callable = tensor
    wrap: Callable = eager
    errors: str = "raise"
    split: bool = False

    def takes(self, source, dtype):
        if self.prepare in (marked, failed):  # A status travels alike in every dtype.
            return dtype == np.float32 and bool(function_of(source, dtype)[0])
        if self.prepare in (strided, backward, transposed):  # An array's operators are NumPy's.
            return source.startswith(("cf.", "bands."))
        return True

    def status(self, t):
        """The workers, fill and bands of a result, where they are not the usual ones."""
        workers, fill = (3, 1) if self.prepare is marked else (WORKERS, None)
        text = f" workers={t.workers}" * (t.workers != workers)
        text += f" fill={t.fill}" * (t.fill != fill)
        plan = cf.bands.plan_of(t)
        if not self.split and len(plan.ranges) > max(math.prod(t.shape[:-3]), 1):
            text += f" bands={','.join(str(rows.first) for rows in plan.ranges[1:])}"
        return text


WAYS = {
    "eager": Way(None),
    "compiled": Way("eager", wrap=compiled),
    "sticky": Way("eager", errors="sticky"),
    "compiled-sticky": Way("compiled", wrap=compiled, errors="sticky"),
    "stepwise": Way("compiled", wrap=stepwise),
    "transposed": Way("eager", transposed),
    "strided": Way("eager", strided),
    "backward": Way("eager", backward),
    "allocating": Way("compiled", wrap=allocating),
    "compiled-strided": Way("compiled", strided, compiled),
    "banded": Way("eager", banded),
    "compiled-banded": Way("compiled", banded, compiled),
    "split": Way("eager", split=True),
    "compiled-split": Way("compiled", wrap=compiled, split=True),
    "marked": Way("eager", marked),
    "compiled-marked": Way("compiled", marked, compiled),
    "failed": Way("eager", failed, errors="sticky"),
    "compiled-failed": Way("failed", failed, compiled, "sticky"),
}


def at(i):
    return i


def mac(total, x, y):
    return total + x * y


def by_column(i, j):
    return j * 4 + i


def saved(path, content):
    cf.save(path, content)
    return Path(path)


def written(path, data):
    Path(path).write_bytes(data)
    return path


def folder(path):
    Path(path).mkdir(exist_ok=True)
    return path


def within(function, **settings):
    with cf.context(**settings):
        return function()


def caught(function):
    try:
        return function()
    except cf.CellfoldError as error:
        return error


def escaped(x):
    """The stand-in for `x`, after its trace."""
    kept = []
    cf.trace(kept.append, x)
    return kept[0]


@functools.cache
def namespace(dtype):
    helpers = at, mac, by_column, saved, written, folder, within, caught, escaped
    return {
        **{name.upper(): x for name, x in operands(dtype).items()},
        **{helper.__name__: helper for helper in helpers},
        **{"cf": cf, "bands": cf.bands, "np": np, "math": math, "T": dtype, "HUGE": 2**62},
        **{"inf": math.inf, "nan": math.nan},
        "FACTORS": [lambda i, j, k: (i, k), lambda i, j, k: (k, j)],
    }


@functools.cache
def function_of(source, dtype):
    """The operands that a case names, and the case as a function of them."""
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    names = sorted(used & operands(dtype).keys(), key=list(operands(dtype)).index)
    code = compile(f"lambda {', '.join(names)}: {source}", "<case>", "eval")
    return names, eval(code, namespace(dtype))


def outcome(source, dtype, way):
    names, function = function_of(source, dtype)
    engine = "threads" if way.split else "inline"
    with cf.context(workers=WORKERS, engine=engine), warnings.catch_warnings(action="error"):
        inputs = {name: way.prepare(name, operands(dtype)[name]) for name in names}
        try:
            with cf.context(errors=way.errors, always_split=way.split):
                result = way.wrap(function)(*inputs.values())
        except Exception as error:
            result = error
        return describe(result, way.status, inputs)
