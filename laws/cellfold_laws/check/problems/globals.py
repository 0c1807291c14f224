"""`get_inputs` and `get_init_inputs`, whose sizes are the integer globals of their file."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Globals:
    """`defaults` has each integer that the file sets, and each one in a tuple, as `shape[0]`.

    What the file works out from those, such as `bias_shape = (channels, 1, 1)`, is worked out anew.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.defaults: dict[str, int] = {}
        self.derived: list[Any] = []
        self.free: list[str] = []
        self.touched: set[str] = set()
        for statement in _assignments(namespace):
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            stored = [n.id for n in names if isinstance(n.ctx, ast.Store) and n.id in namespace]
            if any(isinstance(n.ctx, ast.Load) and n.id in self.touched for n in names):
                self.derived.append(compile(ast.Module([statement], []), "<sizes>", "exec"))
                self.touched.update(stored)
                continue
            for name in (name for name in stored if _integers(name, namespace[name])):
                self.defaults |= _integers(name, namespace[name])
                self.free.append(name)
                self.touched.add(name)

    @contextmanager
    def set_to(self, sizes: Mapping[str, int]) -> Iterator[None]:
        before = {name: self.namespace[name] for name in self.touched}
        try:
            for name in self.free:
                values = [sizes.get(*item) for item in _integers(name, before[name]).items()]
                is_one = isinstance(before[name], int)
                self.namespace[name] = values[0] if is_one else type(before[name])(values)
            for code in self.derived:
                exec(code, self.namespace)
            yield
        finally:
            self.namespace.update(before)


def _assignments(namespace: dict[str, Any]) -> list[ast.stmt]:
    path = Path(namespace.get("__file__") or "")
    body = ast.parse(path.read_bytes()).body if path.is_file() else []
    return [statement for statement in body if isinstance(statement, ast.Assign | ast.AnnAssign)]


def _integers(name: str, value: Any) -> dict[str, int]:
    if type(value) is int:
        return {name: value}
    if type(value) in (tuple, list) and all(type(each) is int for each in value):
        return {f"{name}[{i}]": each for i, each in enumerate(value)}
    return {}
