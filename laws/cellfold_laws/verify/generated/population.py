"""Which generated mutants there are: every edit of the code that computes, in a seeded order."""

import ast
import collections
import functools
import hashlib
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cellfold_laws import mutants
from cellfold_laws.verify.generated.edits import Edit, edits

COMPUTES = (
    *("plan/*.py", "ir/**/*.py", "ops/*.py", "execute/*.py", "backend/**/*.py", "base/bits.py"),
    *("tensor/by_bands.py", "tensor/operators.py", "tensor/storage.py"),
    *("program/bufferize.py", "program/liveness.py", "program/lowered.py", "program/pool.py"),
)
PLUMBING = (
    *("backend/audit.py", "backend/cache.py", "backend/native.py", "backend/processor.py"),
    *("backend/matmul/lowering.py", "backend/matmul/specialise.py", "backend/matmul/vector.py"),
    *("backend/progress.py", "ops/operation.py"),
)

_TEXTS = ("__str__", "__repr__", "_show")
_NOT_RESULTS = ("why", "what", "how", "advice", "shown", "seconds", "touched", "__all__")
_CHECK = re.compile(r"_?require_\w+|one_dtype|refuse|_not_affine|untraceable")


class Generated(NamedTuple):
    """The name holds no line number, so it outlives edits elsewhere."""

    name: str
    file: str
    edit: Edit


class Records(NamedTuple):
    """Reasons: why a function or constant decides only speed, and why a mutant changes nothing."""

    tuning: dict[str, str]
    harmless: dict[str, str]


@functools.cache
def records() -> Records:
    text = Path(mutants.__file__).with_name("harmless.toml").read_text(encoding="utf-8")
    return Records(**tomllib.loads(text))


def files(package: Path) -> list[str]:
    found = {path.relative_to(package).as_posix() for it in COMPUTES for path in package.glob(it)}
    return sorted(found - set(PLUMBING))


def population(package: Path, within: str = "") -> Iterator[Generated]:
    """The mutants of the files whose path in the package starts with `within`."""
    for file in (it for it in files(package) if it.startswith(within)):
        source, seen = (package / file).read_text(encoding="utf-8"), collections.Counter[str]()
        for edit in edits(source, functools.partial(_is_spared, file)):
            seen[name := f"{file} {edit.function}".strip() + f": {edit.shown}"] += 1
            yield Generated(name if seen[name] == 1 else f"{name} #{seen[name]}", file, edit)


def shuffled(found: Iterable[Generated], seed: int) -> list[Generated]:
    """Each has a place of its own, so a change to the code leaves most of a sample as it was."""
    return sorted(found, key=lambda it: hashlib.sha256(f"{seed} {it.name}".encode()).digest())


def _is_spared(file: str, node: ast.AST) -> bool:
    """Texts, types, estimates of time and tuning compute no result. Nor do checks that only
    refuse, but those in `plan/` are the subject of laws, and stay."""
    checks = not file.startswith("plan/")
    match node:
        case ast.Raise() | ast.keyword(arg="strict" | "maxsize"):
            return True
        case ast.FunctionDef(name):
            tunes = f"{file} {name}" in records().tuning
            return tunes or name in _TEXTS or (checks and bool(_CHECK.fullmatch(name)))
        case ast.Assign([target]) | ast.AugAssign(target) | ast.AnnAssign(target):
            name = ast.unparse(target.elts[0] if isinstance(target, ast.Tuple) else target)
            is_type = re.fullmatch(r"[A-Z][a-z]\w*", name) is not None
            return is_type or name in _NOT_RESULTS or f"{file} {name}" in records().tuning
        case ast.If(test=ast.Name("TYPE_CHECKING")):
            return True
        case ast.If(body=[*_, ast.Raise()], orelse=[]):
            return checks
        case ast.If(body=body, orelse=[]) | ast.For(body=body):
            return all(_is_spared(file, it) for it in body)
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name))):
            return checks and bool(_CHECK.fullmatch(name))
        case ast.Call(ast.Name("isinstance"), [_, ast.BinOp()]):
            return True
        case ast.Constant(int()):
            return file == "ir/primitives.py"  # Arities, which only the laws read.
        case ast.BinOp():
            return any(getattr(it, "id", "") in ("costs", "work") for it in ast.walk(node))
    return False
