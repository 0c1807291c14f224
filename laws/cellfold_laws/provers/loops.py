"""Prove a `for` loop over a symbolic range by induction, as its own source runs."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, Protocol

from cellfold_laws.provers.integers import truth
from cellfold_laws.provers.symbolic import Path, PathEnd, Undecided


class Invariant(Protocol):
    """What memory holds when the loop's variable is about to take a value."""

    def check(self, at: Any) -> None: ...
    def assume(self, at: Any) -> None: ...


def induction(path: Path, invariant: Invariant, start: Any, stop: Any, step: int) -> Iterator[Any]:
    """Stands for `range(start, stop, step)`.

    One path runs an arbitrary iteration and shows that it keeps the invariant. The other goes on
    after the loop, knowing only the invariant.
    """
    path.require(step > 0, "a loop moves forward")
    if not path.retracing:
        invariant.check(start)
    turns = path.fresh("turns")
    at = start + turns * step
    path.suppose(turns >= 0)
    path.suppose(truth(turns == 0) | (at - step < stop))
    invariant.assume(at)
    if at < stop:
        yield at
        invariant.check(at + step)
        raise PathEnd


def require_no_carry(frame: FrameType) -> None:
    """One arbitrary iteration stands for all only if no local variable outlives an iteration.

    So a name that the loop binds must be bound nowhere else. To read it early or late then raises.
    """
    if carried := _carried(frame.f_code, frame.f_lineno):
        raise Undecided(f"a loop in {frame.f_code.co_name} carries {', '.join(carried)}")


@functools.cache
def _carried(code: CodeType, line: int) -> list[str]:
    function = ast.parse(textwrap.dedent(inspect.getsource(code)))
    ast.increment_lineno(function, code.co_firstlineno - 1)
    loops = [n for n in ast.walk(function) if isinstance(n, ast.For) and n.iter.lineno == line]
    if len(loops) != 1:
        return ["a range that is not the head of a for statement"]
    inside = set(ast.walk(loops[0]))
    outside = set(ast.walk(function)) - inside
    return sorted(_bound(inside) & _bound(outside))


def _bound(nodes: set[ast.AST]) -> set[str]:
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return names | {n.arg for n in nodes if isinstance(n, ast.arg)}
