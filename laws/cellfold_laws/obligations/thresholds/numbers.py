"""Find the numbers in the source that could be thresholds, and lower them."""

import ast
import fnmatch
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_LEAST = 5
"""Ordinary tests pass any threshold below this."""

_LEFT_ALONE = (
    "torch/*",  # It is no part of `verify`.
    "backend/matmul/[gimsv]*", "backend/matmul/lowering.py",
    "backend/matmul/packing.py", "plan/tiles.py",  # They are proved.
    "backend/elements.py", "backend/render.py", "backend/writer.py",  # So are these.
    "backend/audit.py", "backend/cache.py", "backend/native.py", "backend/processor.py",
    "base/atomic.py", "base/errors.py", "engine/descriptors.py", "tensor/dlpack.py",  # Plumbing.
)  # fmt: skip
_FORMULAS = "ir/scalar/*"
"""Their numbers are coefficients and fields of floats, but for the files that `MEANINGS` names."""

MEANINGS: dict[str, set[float]] = {
    "backend/launch.py": {8, 64, 256, 512},  # Bits in a byte, a mask and a register.
    "backend/launch_windows.py": {8},
    "backend/matmul/launches.py": {8},
    "backend/runner.py": {8, 16, 17, 18, 24},  # Bytes in a word, and places on the board.
    "execute/folds.py": {8},
    "ops/long_attention.py": {8, 2.0**100},  # The second is part of a proof of no overflow.
    "base/dtypes.py": {16, 32, 64},
    "engine/memory.py": {8},  # The arena's room for each byte of the machine.
    "engine/settings.py": {1024},  # The most workers.
    "files/formats.py": {8, 16384, 100_000_000},  # Alignment, and the limits of headers.
    "files/records.py": {2**16, 2**26},  # The limits of lines.
    "ir/expression.py": {8, 16, 32, 64},
    "ir/index_bounds.py": {2**26},  # A stated limit.
    "ir/loop_nests.py": {6, 8},  # Counts of words and of bits.
    "ir/operations.py": {256},
    "ir/scalar/functions.py": {64},
    "ir/scalar/operands.py": {64},
    "ir/scalar/tracing.py": set(),
    "ir/scalar/value.py": set(),
    "ops/losses.py": {100},  # The least logarithm, and the target that is ignored.
    "ops/precision.py": {8},
    "ops/resampling.py": {5, 8},  # Coefficients of a cubic.
    "plan/assembly.py": {2**63},
    "plan/loops.py": {8},  # The lanes of the shortest vector.
    "plan/shapes.py": {32, 2**59},  # The limits of a shape.
    "tensor/foreign.py": {2**63},
}
"""Numbers that are part of what the code means. Any other must be free to change."""

_COSTS, _SLOWER = "engine/costs.py", 1e4
"""Its estimates are raised instead, so that small work is shared out as large work is."""


class Number(NamedTuple):
    """`span` is where its expression stands: a line and a byte in it, twice."""

    file: str
    span: tuple[int, int, int, int]
    value: float
    stand_in: float

    def __str__(self) -> str:
        return f"{self.stand_in} for the {self.value} in {self.file}, line {self.span[0]}"


def _value(node: ast.AST) -> float | None:
    parts = list(ast.walk(node))
    literal = (ast.Constant, ast.BinOp, ast.operator, ast.UnaryOp, ast.USub)
    if not all(isinstance(it, literal) for it in parts) or not isinstance(node, ast.expr):
        return None
    if not all(type(it.value) in (int, float) for it in parts if isinstance(it, ast.Constant)):
        return None
    return eval(compile(ast.Expression(node), "<number>", "eval"))  # type: ignore[no-any-return]


def _literals(node: ast.AST) -> Iterator[tuple[ast.expr, float]]:
    """Those of one statement, without the statements inside it."""
    for child in ast.iter_child_nodes(node):
        if (value := _value(child)) is not None:
            yield child, value  # type: ignore[misc]
        elif not isinstance(child, ast.stmt | ast.JoinedStr):
            yield from _literals(child)


def _stand_in(value: float, sizes: Sequence[float]) -> float:
    """A mask stays a mask. The others become powers of two, in the order that they had."""
    if isinstance(value, int) and (value + 1).bit_count() == 1:
        return 1
    return type(value)(2 << min(sizes.index(abs(value)), 2)) * (-1 if value < 0 else 1)


def numbers_in(package: Path) -> Iterator[Number]:
    for path in sorted(package.rglob("*.py")):
        file = path.relative_to(package).as_posix()
        patterns = _LEFT_ALONE + (_FORMULAS,) * (file not in MEANINGS)
        if any(fnmatch.fnmatchcase(file, pattern) for pattern in patterns):
            continue
        for statement in ast.walk(ast.parse(path.read_bytes())):
            found = list(_literals(statement)) if isinstance(statement, ast.stmt) else []
            sizes = sorted(
                {abs(x) for _, x in found if abs(x) >= _LEAST and x % 1 == 0}
                - MEANINGS.get(file, set())
            )
            for it, value in found:
                span = it.lineno, it.col_offset, it.end_lineno or 0, it.end_col_offset or 0
                if file == _COSTS:
                    yield Number(file, span, value, value * _SLOWER)
                elif abs(value) in sizes:
                    yield Number(file, span, value, _stand_in(value, sizes))


def lowered(source: bytes, numbers: Sequence[Number]) -> bytes:
    lines = source.splitlines(keepends=True)
    for _, (first, start, last, end), _, stand_in in sorted(numbers, reverse=True):
        text = f"({stand_in}{chr(10) * (last - first)})".encode()
        lines[first - 1 : last] = [lines[first - 1][:start] + text + lines[last - 1][end:]]
    return b"".join(lines)
