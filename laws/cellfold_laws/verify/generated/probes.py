"""Import a package with a probe before each statement and lambda, to see which a run reaches.

A trace function would cost far more, and CrossHair installs its own.
"""

import ast
import sys
from collections.abc import Collection
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from cellfold_laws.verify.generated.edits import first_line, statements

Place = tuple[str, str, str]
"""A file, a function in it, and the first line of a statement in that."""

_NOTE = "_note_reached"


class Probes:
    """Once made, it probes these files of the package as they are imported."""

    def __init__(self, package: Path, files: Collection[str]) -> None:
        self._files = {str(package / file): file for file in files}
        self._places: list[Place] = []
        self._reached: dict[int, None] = {}
        sys.meta_path.insert(0, self)

    def take(self) -> set[Place]:
        """The statements that have run since the last call."""
        reached = {self._places[number] for number in self._reached}
        self._reached.clear()
        return reached

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin not in self._files:
            return None
        code, note = self._probed(spec.origin), self._reached.setdefault

        class Loader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                vars(module)[_NOTE] = note
                exec(code, vars(module))

        spec.loader = Loader(name, spec.origin)
        return spec

    def _probed(self, path: str) -> Any:
        source = Path(path).read_text(encoding="utf-8")
        tree, lines = ast.parse(source), source.split("\n")
        before, lambdas = {}, {}
        for statement, function, around in statements(tree):
            place = self._files[path], function
            if around and statement is not around[0] and not _is_docstring(statement):
                before[statement] = [self._probe(statement, (*place, first_line(statement, lines)))]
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

    def _probe(self, at: ast.AST, place: Place) -> Any:
        """A statement, whose value is None."""
        (probe,) = ast.parse(f"{_NOTE}({len(self._places)})").body
        for node in ast.walk(probe):
            ast.copy_location(node, at)
        self._places.append(place)
        return probe


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
