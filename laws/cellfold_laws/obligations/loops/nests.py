"""The nests that the back end renders, with the words that their launches give them.

Each proof runs the shipped launcher on any extents and strides, and reads the very nest that it
asks for. The plans that merge and cut loops are proved in `rearranging.py`. Here they stand aside:
their stand-ins hand back the loops that they were given, at any offsets.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

from cellfold.backend import launch, launch_indirect, processor
from cellfold.ir.expression import Expression, Fold, copy_of
from cellfold.ir.scalar import trace, trace_fold, transcendental
from cellfold.plan.loops import RUN, Axis, Nest
from cellfold.plan.views import View
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.loops.one_cell import OneCell, require
from cellfold_laws.provers.claims import Given
from cellfold_spec.law import assume
from cellfold_spec.loops import Operand, Touch, nest_computes_each_cell
from cellfold_spec.shapes import Shape


@functools.cache
def _maps() -> dict[str, Expression]:
    return {
        "a copy": copy_of(1),
        "a fill": trace(lambda: 2.5, ()),
        "two inputs": trace(lambda x, y: x * 3 - y.astype("float32"), ["float32", "int64"]),
        "a long one": trace(transcendental.gelu, ["float32"]),
    }


@functools.cache
def folds() -> dict[str, Fold]:
    totals, inputs = ["float64", "int32"], ["float32", "int32"]
    steps = [
        (
            trace(lambda a, b, *xs: a * 0.5 + xs[0].astype("float64"), totals + inputs[:count]),
            trace(lambda a, b, *xs: b * 31 + xs[-1].astype("int32"), totals + inputs[:count]),
        )
        for count in (1, 2)
    ]
    return {
        "a sum": trace_fold("sum", lambda total, x: total + x, "float32", 0),
        "a fold of two totals": Fold((1, 2), steps[0], trace(lambda a, b: b + 7, totals)),
        "a fold of two inputs": Fold((1, 2), steps[1], trace(lambda a, b: a, totals)),
    }


class _Call:
    """Any operands of a launch, and what its nest does for any cell of them."""

    def __init__(self, given: Given, count: int, cells: int, terms: int = 0) -> None:
        self.instruction_sets = processor.INSTRUCTION_SETS
        self.given, self.extents = given, given.shape("extents", cells + terms, 1)
        self.addresses, self.offsets, self.more = (
            given.shape(name, count, None) for name in ("addresses", "offsets", "nest's offsets")
        )
        self.strides = [given.shape(f"strides {n}", cells + terms, None) for n in range(count)]
        self.cell = (*given.index("row", self.extents[: cells - 1]), given.integer("cell", None))

    def views(self) -> list[View]:
        return [
            View(at, self.extents, own) for at, own in zip(self.offsets, self.strides, strict=True)
        ]

    def require_apart(self) -> None:
        """Cells lie apart. One cell alone comes with no strides at all."""
        inner = len(self.cell) - 1
        if self.strides[0][inner] == 0:
            assume(self.extents[inner] == 1 and all(own[inner] == 0 for own in self.strides))

    def read(self, plan: Callable[[], Any], fold: Fold | None = None) -> OneCell:
        with self._standing_in():
            ((recipe, addresses, words, scratch),) = plan()
        own = [(number, 0) for number in range(len(self.strides))]
        require([*addresses] == own and not scratch, "the kernel gets each operand's address")
        reader = OneCell(self.given, (*self.addresses, *words), self.extents, self.cell, fold)
        reader.run(recipe.nest(*recipe.arguments))
        return reader

    def holds(self, reader: OneCell, results: int, jumps: Sequence[int] = ()) -> Any:
        require(not reader.unused, "every element that is loaded is used")
        starts = map(sum, zip(self.addresses, self.offsets, jumps or self.more, strict=True))
        operands = list(map(Operand, starts, self.strides))
        facts = results, reader.touches, reader.counts
        return nest_computes_each_cell(self.extents, operands, self.cell, *facts)

    @contextlib.contextmanager
    def _standing_in(self) -> Iterator[None]:
        def unchanged(axes: tuple[Axis, ...], operands: int) -> tuple[Axis, ...]:
            require(operands == len(self.strides), "a plan is told how many operands there are")
            return axes

        def one_nest(axes: tuple[Axis, ...], operands: int) -> list[Nest]:
            return [Nest(self.more, unchanged(axes, operands))]

        def instruction_set() -> str:
            return self.given.choose("instruction set", self.instruction_sets)

        plans: dict[str, Any] = {
            "map_nests": one_nest,
            "fold_nests": one_nest,
            "coalesce": unchanged,
        }
        native = SimpleNamespace(kernel=lambda recipe: recipe, pack=tuple)
        chosen = SimpleNamespace(instruction_set=instruction_set)
        with (
            mock.patch.multiple(launch, **plans, native=native, processor=chosen),
            mock.patch.multiple(launch_indirect, coalesce=unchanged),
        ):
            yield


def _uncached(function: Any) -> Callable[..., Any]:
    return function.__wrapped__  # type: ignore[no-any-return]


_NEST = "the launcher and its nest, by induction; all extents, strides and values"


@z3_proof(
    nest_computes_each_cell,
    f"short and long maps of 0 to 2 inputs: {_NEST}; {{rank}} loops over cells",
    rank=(1, 2, 3),
)
def _(given: Given, rank: int) -> Any:
    expression = _maps()[given.choose("function", list(_maps()))]
    call = _Call(given, 1 + len(expression.inputs), rank)
    call.require_apart()
    reader = call.read(lambda: _uncached(launch.map_launches)(expression, tuple(call.views())))
    for result, address in reader.stores:
        require(result.expression == expression, "it stores the map's function")
        for number, pair in enumerate(zip(result.operands, expression.inputs, strict=True), 1):
            reader.use(pair[0], number, pair[1])
        reader.touches.append(Touch(0, call.cell, address))
    return call.holds(reader, len(reader.stores))


def _folding(scans: bool, given: Given, rank: int, kind: str) -> Any:
    """`fold_nests` keeps the innermost loop within a run, which is proved with it."""
    fold = folds()[kind]
    cells, terms = rank, 1 if scans else rank
    call = _Call(given, 1 + len(fold.elements), cells, terms)
    assume(call.extents[cells - 1] <= RUN)
    call.require_apart()
    out, *inputs = call.views()
    if not scans:
        call.strides[0] = out.strides[:cells] + (0,) * terms
        out = View(out.offset, out.shape[:cells], out.strides[:cells])
    plan = _uncached(launch.scan_launches if scans else launch.fold_launches)
    reader = call.read(lambda: plan(fold, (out, *inputs)), fold)
    for result, address in reader.stores:
        require(result.expression == fold.finish, "it stores the finished totals")
        taken = reader.taken_by(result.operands)
        require(scans or taken is None, "every term has been taken")
        term: Shape = (*reader.layer, taken - 1)[:1] if scans else (0,) * terms
        reader.touches.append(Touch(0, (*call.cell, *term), address))
    return call.holds(reader, bool(reader.stores) if scans else len(reader.stores))


for _name, _ranks, _kinds in (
    ("folds", (1, 2, 3), ("a fold of two totals", "a fold of two totals", "a fold of two inputs")),
    ("scans", (1, 1, 2), ("a sum", "a sum", "a fold of two totals")),
):
    _scope = f"{_name}, on {{kind}}: {_NEST}; {{rank}} loops of each kind"
    z3_proof(nest_computes_each_cell, _scope, rank=_ranks, kind=_kinds)(
        functools.partial(_folding, _name == "scans")
    )


@z3_proof(
    nest_computes_each_cell,
    f"takes and scatters: {_NEST}; {{rank}} loops over cells",
    rank=(1, 2, 2),
)
def _(given: Given, rank: int) -> Any:
    """A scatter's last loop is over the terms of a line, and leaves the output where it is."""
    scatters, index = (
        given.choose("scatters", (False, True)),
        given.choose("index", ("int32", "int64")),
    )
    call = _Call(given, 3, rank)
    extent, jump = given.integer("extent", 1), given.integer("stride", None)
    step = trace(lambda total, x: total * 3 + x, ["float32"] * 2) if scatters else copy_of(2)
    # Sorting the loops changes no address, so they are taken to be in order already.
    walked = call.strides[scatters]
    assume(all(abs(a) >= abs(b) for a, b in itertools.pairwise(walked)))
    out, source, indices = call.views()
    if scatters:
        call.strides[0] = (*out.strides[:-1], 0)
        out = View(out.offset, (*out.shape[:-1], extent), (*out.strides[:-1], jump))
        plan, what = launch_indirect.scatter_launches, (step, index)
    else:
        source = View(source.offset, (*source.shape, extent), (*source.strides, jump))
        plan, what = launch_indirect.take_launches, (2, index)  # type: ignore[assignment]
    reader = call.read(lambda: _uncached(plan)(what, (out, source, indices)))
    jumps = [0, 0, 0]
    for (result, address), (element, at, last) in zip(reader.stores, reader.located, strict=True):
        require(result.expression == step, "it stores the step's result")
        require(last == extent - 1, "an index is kept on its axis")
        require(reader.lanes == 1 or call.strides[0][-1] != 0, "lanes write different cells")
        jumps[not scatters] = at * jump
        reader.use(element, 2, index)
        for operand, value in zip((0, 1)[not scatters :], result.operands, strict=True):
            reader.use(value, operand, step.dtype)
        reader.touches.append(Touch(0, call.cell, address))
    return call.holds(reader, len(reader.stores), jumps)
