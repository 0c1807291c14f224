"""Import a package with a probe before each statement and lambda, to see which a run reaches.

A trace function would cost far more, and CrossHair installs its own.
"""

import ast
import sys
from collections.abc import Collection
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from cellfold_laws.verify.generated.edits import (
    PAST_A_RANK,
    PAST_A_SIZE,
    RANK,
    SIZE,
    first_line,
    measured,
    statements,
)

Place = tuple[str, ...]
"""A file, a function in it, and the first line of a statement in that. If that was reached past a
size or a rank, there is a second place, which says so at its end."""

_NOTE, _MEASURE = "_note_reached", "_note_shape"


class Probes:
    """Once made, it probes these files of the package as they are imported."""

    def __init__(self, package: Path, files: Collection[str]) -> None:
        self._files = {str(package / file): file for file in files}
        self._places: list[Place] = []
        self._reached: dict[int, None] = {}
        self._past: set[tuple[int, str]] = set()
        sys.meta_path.insert(0, self)

    def take(self) -> set[Place]:
        """The statements that have run since the last call."""
        reached = {self._places[number] for number in self._reached}
        reached |= {(*self._places[number], kind) for number, kind in self._past}
        self._reached.clear()
        self._past.clear()
        return reached

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin not in self._files:
            return None
        code = self._probed(spec.origin)
        helpers = {_NOTE: self._reached.setdefault, _MEASURE: self._measure}

        class Loader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                vars(module).update(helpers)
                exec(code, vars(module))

        spec.loader = Loader(name, spec.origin)
        return spec

    def _measure(self, number: int, shape: Any) -> None:
        """A solver's symbol may be of any size. Comparing it would fork the path."""
        self._reached[number] = None
        if len(shape) > RANK:
            self._past.add((number, PAST_A_RANK))
        for extent in shape:
            if sys.gettrace() or type(extent) is not int or extent > SIZE:
                self._past.add((number, PAST_A_SIZE))

    def _probed(self, path: str) -> Any:
        source = Path(path).read_text(encoding="utf-8")
        tree, lines = ast.parse(source), source.split("\n")
        before: dict[Any, list[Any]] = {}
        lambdas = {}
        for statement, function, around in statements(tree):
            place = self._files[path], function
            if around and statement is not around[0] and not _is_docstring(statement):
                own = (*place, first_line(statement, lines))
                before[statement] = [self._probe(statement, own, measured(statement, around))]
            for node in ast.walk(statement):
                if isinstance(node, ast.Lambda):
                    lambdas[node] = (*place, ast.unparse(node))
        for node, own in lambdas.items():
            either = ast.BoolOp(ast.Or(), [self._probe(node, own).value, node.body])
            node.body = ast.copy_location(either, node)
        for node in list(ast.walk(tree)):
            for field, block in ast.iter_fields(node):
                if isinstance(block, list):
                    setattr(node, field, [new for it in block for new in (*before.get(it, ()), it)])
        return compile(tree, path, "exec")

    def _probe(self, at: ast.AST, place: Place, shape: str = "") -> Any:
        """A statement, whose value is None."""
        call = f"{_MEASURE}({{}}, {shape})" if shape else f"{_NOTE}({{}})"
        (probe,) = ast.parse(call.format(len(self._places))).body
        for node in ast.walk(probe):
            ast.copy_location(node, at)
        self._places.append(place)
        return probe


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
