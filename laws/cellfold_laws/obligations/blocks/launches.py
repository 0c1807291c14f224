"""Plans that pass through scratch memory, run with stand-ins for the kernels that they launch."""

import math
import random
from typing import Any
from unittest import mock

from cellfold.backend import launch_windows
from cellfold.backend.launch import SCRATCH, Launch
from cellfold.backend.matmul import launches, product
from cellfold.backend.processor import INSTRUCTION_SETS
from cellfold.base import dtypes
from cellfold.ir.products import sum_of_products
from cellfold.plan.views import View
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.common.seeded import Note, seeded_sweep
from cellfold_laws.provers.claims import Given
from cellfold_spec.blocks import long_row_holds_the_same_windows, product_reads_its_own_terms
from cellfold_spec.cells import indices
from cellfold_spec.law import assume
from cellfold_spec.loops import Operand
from cellfold_spec.shapes import Index, Shape

_ITEMS = {"float16": 2, "float32": 4, "float64": 8}


def _noted(what: Any, views: tuple[View, ...]) -> list[Launch]:
    """In place of its kernel the launch has what was asked for."""
    asked: Any = what, views
    return [Launch(asked, tuple((n, 0) for n in range(len(views))), b"")]


def _at(view: View, index: Index) -> int:
    return Operand(view.offset, view.strides).address(index)


class _Memory:
    """An input's element is its own operand and address. A result is the list of its terms."""

    def __init__(self, what: launches.Product) -> None:
        self.what, self.item = what, _ITEMS[what.total]
        self.scratch: dict[int, Any] = {}
        self.written: list[tuple[int, Any]] = []

    def read(self, operand: int, address: int) -> Any:
        return self.scratch[address] if operand == SCRATCH else (operand, address)

    def write(self, operand: int, address: int, value: Any) -> None:
        if operand == SCRATCH and address % self.item == 0 and address not in self.scratch:
            self.scratch[address] = value
        else:
            self.written.append((address, value if operand == 0 else None))

    def run(self, launch: Any) -> bool:
        """Whether each operand has the dtype that the kernel takes, and scratch suffices."""
        kind, views = launch.kernel
        numbers = [number for number, _ in launch.addresses]
        held = [self.what.total if n == SCRATCH else self.what.dtypes[n] for n in numbers]
        if isinstance(kind, bool):
            out, *inputs, (_, own) = launch.addresses
            self._multiply([out, *inputs[:: -1 if kind else 1]], views)
            fits = own + product.SCRATCH_BYTES <= launch.scratch
            return fits and {*held} == {self.what.total} and views[0][1][-1] in (0, self.item)
        (target, to), (source, start) = launch.addresses
        for at in indices(views[0].shape):
            self.write(target, to + _at(views[0], at), self.read(source, start + _at(views[1], at)))
        return held[0] == held[1] or [kind.dtype, *kind.inputs] == held

    def _multiply(self, addresses: list[tuple[int, int]], layouts: Any) -> None:
        (target, _), (first, _), (second, _) = addresses
        out, left, right = (View(it[1], *own) for it, own in zip(addresses, layouts, strict=True))
        for *batch, i, j in indices(out.shape):
            terms = (
                (
                    self.read(first, _at(left, (*batch, i, k))),
                    self.read(second, _at(right, (*batch, k, j))),
                )
                for k in range(left.shape[-1])
            )
            self.write(target, _at(out, (*batch, i, j)), list(map(frozenset, terms)))


def _laid_out(rng: random.Random, shape: Shape, follows: list[bool], item: int, odd: bool) -> View:
    """The axes that an operand follows lie in any order. If `odd`, with gaps or backwards."""
    axes, strides, step = [n for n in range(len(shape)) if follows[n]], [0] * len(shape), item
    for axis in rng.choice([axes[::-1], rng.sample(axes, len(axes))]):
        strides[axis] = step * (rng.choice((1, 1, 1, -1)) if odd else 1)
        step *= rng.choice((shape[axis],) * 3 + (1, shape[axis] + 1)) if odd else shape[axis]
    return View(item * rng.randrange(5), shape, tuple(strides))


@seeded_sweep(
    product_reads_its_own_terms,
    "`product_launches` and `arrange`; to 4 loops over cells and 3 over terms; extents to 50; "
    "permuted, reversed, overlapping and broadcast inputs; any operand converted",
    (200, 600, 20_000),
)
def _(rng: random.Random, note: Note) -> bool:
    cells = tuple(rng.choices((1, 2, 2, 3, 33, 50), k=rng.randint(1, 4)))
    terms = tuple(rng.choices((1, 2, 3, 9), k=rng.randint(1, 3)))
    sides = rng.choices((1, 1, 1, 2, 2, 2, 3, 3, 0), k=len(cells))
    if rng.random() < 0.15:  # Many rows, and a few columns past a whole tile.
        cells, terms, sides = (33, rng.choice((5, 6, 9, 10))), (rng.choice((1, 2)),), [1, 2]
    assume(math.prod(cells + terms) <= 700)
    names = tuple(rng.choices(("float32", "float32", "float32", "float16"), k=3))
    total = rng.choice(("float32", "float32", "float64"))
    what = launches.Product(names, total, rng.choice(INSTRUCTION_SETS), False)
    sides += [3] * len(terms)
    views = (
        _laid_out(rng, cells, [True] * len(cells), _ITEMS[names[0]], odd=False),
        *(
            _laid_out(rng, cells + terms, [it & n > 0 for it in sides], _ITEMS[names[n]], odd=True)
            for n in (1, 2)
        ),
    )
    note((what, views, swapped := rng.random() < 0.5))

    def launch_for(*asked: Any) -> Any:
        (shape, strides), *inputs = asked[:3]
        out = shape, (*strides[:-1], strides[-1] * (shape[-1] > 1))
        return (swapped, (out, *inputs)), swapped, b""

    with (
        mock.patch.object(launches, "map_launches", _noted),
        mock.patch.object(product, "launch_for", launch_for),
    ):
        found: Any = launches.product_launches.__wrapped__(what, views)
    memory = _Memory(what)
    suited = all([memory.run(it) for it in found])  # noqa: C419
    own = next(it.addresses[-1][1] for it in found if isinstance(it.kernel[0], bool))
    within = all(0 <= at <= own - memory.item for at in memory.scratch)
    operands = [Operand(it.offset, it.strides) for it in views]
    return suited and within and product_reads_its_own_terms(cells, terms, operands, memory.written)


@z3_proof(
    long_row_holds_the_same_windows,
    "`window_launches` and `pitch_of`; all extents and strides; one loop over planes and one over "
    "terms; 2 inputs of float32",
)
def _(given: Given) -> Any:
    shape, item = given.shape("extents", 4, 1), 4
    out = View(given.integer("output"), shape[:3], given.shape("output's strides", 3, None))
    inputs = [
        View(given.integer(name), shape, given.shape(f"{name}'s strides", 4, None))
        for name in ("image", "weights")
    ]
    with mock.patch.multiple(launch_windows, fold_launches=_noted, map_launches=_noted):
        fold = sum_of_products(dtypes.FLOAT32, False)
        found: Any = launch_windows.window_launches.__wrapped__(fold, (out, *inputs))
    assume(len(found) == 2)
    (long, *reads), (target, kept) = (it.kernel[1] for it in found)
    if [[n for n, _ in it.addresses] for it in found] != [[SCRATCH, 1, 2], [0, SCRATCH]]:
        return False
    plane, row, column, term = point = given.index("point", shape)
    place = row * (kept.strides[1] // item) + column
    copied = place < long.shape[1] and _at(long, (plane, place)) == _at(kept, point[:3])
    other = given.integer("any window", 0, long.shape[1] - 1)
    stored = 0 <= _at(long, (plane, other)) <= found[0].scratch - item
    dense = long.shape[0] == 1 or long.strides[0] == long.shape[1] * item
    ends = (plane, 0, 0, term), (plane, shape[1] - 1, shape[2] - 1, term)
    return (copied and stored and dense and target == out) and long_row_holds_the_same_windows(
        tuple(_at(it, point) for it in inputs),
        tuple(_at(it, (plane, place, term)) for it in reads),
        tuple(_at(it, (plane, other, term)) for it in reads),
        [(_at(it, ends[0]), _at(it, ends[1])) for it in inputs],
    )
