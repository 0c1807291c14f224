"""The kernel's source on plain integers, with words that record how they were computed.

This owes nothing to the model that the induction uses, so it is a second opinion within its bounds.
It also turns a failed step of the induction into a product that the compiled kernel gets wrong.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cellfold.backend import native
from cellfold.backend.matmul import gemm, matrix, packing
from cellfold.backend.matmul.product import GemmRecipe
from cellfold.backend.matmul.specialise import specialise
from cellfold.backend.matmul.vector import REGISTERS, Profile
from cellfold.plan.gemm_call import frame_of, frame_words
from cellfold.plan.tiles import Tile
from cellfold_laws.obligations import obligation
from cellfold_laws.provers.claims import Result, describe
from cellfold_spec.arithmetic import accumulator, dot_fold
from cellfold_spec.build import batched_build_cells

_MOST_INTERPRETED = 3_000_000
_MOST_COMPILED = 50_000_000


class KernelArguments(NamedTuple):
    """Strides are in elements."""

    m: int
    n: int
    k: int
    left: tuple[int, int]
    right: tuple[int, int]

    def words(self, item: int, addresses: list[int]) -> tuple[int, ...]:
        out, left, right = (
            tuple(item * s for s in x) for x in ((self.n, 1), self.left, self.right)
        )
        return *addresses, *frame_words(frame_of((self.m, self.n), self.k, out, left, right))

    def __str__(self) -> str:
        m, n, k, left, right = self
        return f"({m}, {k}) with strides {left} @ ({k}, {n}) with strides {right}"


def layouts(m: int, n: int, k: int, far: int = 2) -> Iterator[KernelArguments]:
    """Each operand by rows, by columns, and with both strides larger than they need be."""
    yield KernelArguments(m, n, k, (k, 1), (n, 1))
    yield KernelArguments(m, n, k, (1, m), (1, k))
    yield KernelArguments(m, n, k, (2, far * m + 1), (far * n + 1, 2))
    yield KernelArguments(m, n, k, (k, 1), (far * n + 1, 1))


class Terms:
    """A word is a number that stands for its formula, so equal formulas are equal numbers."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.add, self.multiply, self.multiply_add = (
            functools.partial(self.term, name) for name in ("+", "*", "fma")
        )

    def term(self, *formula: Any) -> int:
        return self._numbers.setdefault(formula, len(self._numbers))


def _primitives(tile: Tile, terms: Terms, memory: dict[int, int], writable: set[int]) -> Any:
    zero = terms.term("+0.0")

    def gather(at: int, stride: int, count: int) -> list[int]:
        if any(at + lane * stride not in memory for lane in range(count)):
            raise IndexError("it reads outside the operands, or what it has not written")
        return [memory[at + lane * stride] if lane < count else zero for lane in range(tile.lanes)]

    def gather_group(room: list[Any], at: int, stride: int) -> None:
        room[: tile.group] = [
            gather(at + g * tile.item, stride, tile.lanes) for g in range(tile.group)
        ]

    def store(at: int, vector: list[int], count: int) -> None:
        places = range(at, at + min(count, tile.lanes) * tile.item, tile.item)
        if not writable.issuperset(places):
            raise IndexError("it writes outside the output and the scratch")
        memory.update(zip(places, vector, strict=False))

    def lanewise(function: Callable[..., int]) -> Callable[..., list[int]]:
        return lambda *vectors: list(map(function, *vectors))

    return {
        "zero": lambda: [zero] * tile.lanes,
        "splat": lambda at: gather(at, 0, 1)[:1] * tile.lanes,
        "load": lambda at, count: gather(at, tile.item, min(count, tile.lanes)),
        "gather": gather,
        "gather_group": gather_group,
        "store": store,
        "prefetch": lambda at: None,
        "multiply": lanewise(terms.multiply),
        "add": lanewise(terms.add),
        "fused_multiply_add": lanewise(terms.multiply_add),
        "canonical": list,
        "registers": lambda: [None] * REGISTERS,
    }


def interpret(tile: Tile, fused: bool, case: KernelArguments) -> bool:
    """Whether every cell is its fold, term for term. Raises on a bad access."""
    (m, n, k, left, right), item, terms = case, tile.item, Terms()
    out, a, b, scratch = addresses = [place << 48 for place in range(1, 5)]
    x = [[a + (i * left[0] + t * left[1]) * item for t in range(k)] for i in range(m)]
    y = [[b + (t * right[0] + j * right[1]) * item for t in range(k)] for j in range(n)]
    memory = {at: terms.term("input", at) for line in x + y for at in line}
    writable = {
        *range(out, out + m * n * item, item),
        *range(scratch, scratch + tile.scratch_bytes, item),
    }
    names = _primitives(tile, terms, memory, writable) | {"TILE": tile, "PROFILE": Profile(fused)}
    specialise([matrix, packing, gemm], names)["product"](case.words(item, addresses))

    def fold(i: int, j: int) -> Any:
        factors = ((memory[p], memory[q]) for p, q in zip(x[i], y[j], strict=True))
        return dot_fold(terms, fused, factors, zero=terms.term("+0.0"))

    cells = itertools.product(range(m), range(n))
    return all(
        batched_build_cells(memory.get(out + (i * n + j) * item), fold(i, j)) for i, j in cells
    )


def run_compiled(tile: Tile, fused: bool, case: KernelArguments) -> str | None:
    """A cell that the compiled kernel gets wrong, on ordinary values or on special ones."""
    (m, n, k, left, right), dtype = case, np.dtype(f"f{tile.item}")
    random, kernel = np.random.default_rng(0), native.kernel(GemmRecipe(tile, True, fused))

    def operand(shape: tuple[int, int], strides: tuple[int, int], fill: float | None) -> np.ndarray:
        size = shape[0] * strides[0] + shape[1] * strides[1] + 1
        values = random.standard_normal(size) if fill is None else np.full(size, fill)
        return np.ndarray(shape, dtype, values.astype(dtype), 0, [s * tile.item for s in strides])

    cells = list(itertools.product(range(m), range(n)))
    cells = cells[:: -max(len(cells) * k // 20_000, 1)]
    for fills in (*[(None, None)] * 6, (-0.0, 1.0), (np.inf, 0.0), (np.inf, 1.0), (-np.nan, 1.0)):
        a, b = operand((m, k), left, fills[0]), operand((k, n), right, fills[1])
        out, scratch = np.full((m, n), 7, dtype), np.full(tile.scratch_bytes, 0x3F, np.uint8)
        words = case.words(tile.item, [native.address(x) for x in (out, a, b, scratch)])
        kernel(native.pack(words))
        for i, j in cells:
            fold = dot_fold(
                accumulator(dtype), fused, zip(a[i].tolist(), b[:, j].tolist(), strict=True)
            )
            due = dtype.type(np.nan if np.isnan(fold) else fold)
            if not batched_build_cells(out[i, j].tobytes(), due.tobytes()):
                data = "normal values" if fills[0] is None else f"all {fills[0]} and all {fills[1]}"
                bits = [f"{x} ({x.view(f'u{tile.item}'):#x})" for x in (out[i, j], due)]
                return f"compiled, on {data}, cell [{i}, {j}] is {bits[0]}, not {bits[1]}"
    return None


@functools.cache
def failure(tile: Tile, fused: bool, case: KernelArguments, suspect: bool = False) -> str | None:
    """A bad access is shown on the source alone, as the compiled kernel might crash on it."""
    work = max(case.m, tile.rows) * max(case.n, tile.lanes) * case.k
    try:
        if work <= _MOST_INTERPRETED and interpret(tile, fused, case) and not suspect:
            return None
        wrong = run_compiled(tile, fused, case) if work <= _MOST_COMPILED else None
    except Exception as error:
        wrong = describe(error)
    return wrong and f"{case}, {'fused' if fused else 'plain'}: {wrong}"


def witness(tile: Tile, fused: bool, values: Mapping[str, int]) -> str | None:
    """Look for a wrong product at the extents at which a step failed, and one block beyond."""
    m, n, k = (max(values[name], 1) for name in ("rows", "columns", "depth"))
    k_done = values["depth"] + -(-values.get("done", 0) // tile.block_depth) * tile.block_depth
    sizes = [(m, n, values["depth"]), (m, n, k_done), (m + 1, n + 1, k + 2), (m, n, k_done + 3)]
    sizes += [(tile.rows + m, tile.lanes + n, k + 4), (m, n, tile.block_depth + k + 2)]
    cases = [case for size in dict.fromkeys(sizes) for case in layouts(*size, far=gemm.NEAR // k)]
    tries = [(case, False) for case in cases] + [(cases[0], True)]
    return next(filter(None, (failure(tile, fused, *one) for one in tries)), None)


@obligation(
    batched_build_cells,
    "sweep",
    "the kernel's source on plain integers, term for term; all values; tiles of {rows} rows by 4 "
    "lanes, in blocks of 5 terms by 2 tiles; m, n and k at each edge; 4 layouts; both profiles",
    rows=((1, 2), (1, 2, 3), (1, 2, 3, 4, 5)),
)
def _sweep(seed: int, rows: tuple[int, ...]) -> Result:
    count = 0
    for height, fused in itertools.product(rows, (False, True)):
        tile = Tile(item=4, rows=height, lanes=4, block_depth=5, block_columns=8)
        for size in itertools.product((1, height + 1), (1, 4, 13), (0, 1, 4, 11)):
            for case in layouts(*size, far=gemm.NEAR):
                count += 1
                if wrong := failure(tile, fused, case):
                    return Result("refuted", f"{tile}: {wrong}")
                if not interpret(tile, fused, case):
                    return Result("inconclusive", f"{case} is not the fold, but has its bits")
    return Result("tested", f"{count} products")
