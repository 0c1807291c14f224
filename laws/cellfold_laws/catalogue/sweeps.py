"""Run each row's operation on long axes, on many cells and at high ranks."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import cellfold as cf
import cellfold_spec
from cellfold.engine import costs, schedule
from cellfold.ir.map_reduce import MapReduce
from cellfold.plan.shapes import MAX_RANK
from cellfold_laws.catalogue import plain_loops
from cellfold_laws.catalogue.forms import Form, each_option, traced
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call, lowest_rank
from cellfold_laws.generators.sizes import operands_of
from cellfold_laws.generators.values import values
from cellfold_laws.obligations.common.outcomes import answer_of
from cellfold_laws.provers.claims import Result
from cellfold_spec.cells import Array
from cellfold_spec.law import Refusal
from cellfold_spec.operations import Answer, operation_compiles_to_itself, operation_gives_its_bits
from cellfold_spec.scale import size_changes_no_result


def _column_major(x: Array) -> Array:
    return np.asfortranarray(x) if x.ndim else x


def _banded(x: Array) -> Any:
    return cf.bands.split(x, 3) if cf.bands.geometry_of(x.shape).batch < 64 else cf.tensor(x)


_HELD: dict[str, Callable[[Array], Any]] = {
    "tensors": cf.tensor,
    "column-major arrays": _column_major,
    "arrays": np.asarray,
    "banded tensors": _banded,
    "reversed views": lambda x: np.flip(np.flip(x).copy()) if x.ndim else x,
}
_FULL_RANK, _MOST_TERMS = 7, 500
_ENGINES = ("inline", "threads", "processes", "unsplit")
_WORKERS = {"threads": 5}
"""More than there are cores, and no power of two."""


class _Way(NamedTuple):
    """All that may change no bit."""

    engine: str
    held: str
    compiled: bool

    def __str__(self) -> str:
        return f"{'compiled' if self.compiled else 'eager'}, {self.engine}, on {self.held}"

    def answer(self, call: Call, operands: Sequence[Array]) -> Answer:
        """Work counts as long sooner than it really does, so that it is cut into many tasks."""
        function = functools.partial(call.run, cf)
        with cf.context(engine="inline"):
            given = list(map(_HELD[self.held], operands))
        if self.engine == "unsplit":
            return answer_of(cf.compile(function) if self.compiled else function, *given)
        with (
            cf.context(engine=self.engine, workers=_WORKERS.get(self.engine, 2), always_split=True),
            mock.patch.object(
                schedule, "LONGEST_TASK", (max(x.size for x in operands) + 2500) * 10 * costs.BYTE
            ),
        ):
            return answer_of(cf.compile(function) if self.compiled else function, *given)


def _ways(row: Row, seed: int) -> Iterator[_Way]:
    """The three lengths share no factor, so every combination comes round."""
    compiles = (False, False, operation_compiles_to_itself not in row.exempt)
    cycles = (itertools.cycle(it) for it in (_ENGINES, _HELD, compiles))
    start = random.Random(f"{row.name} {seed}").randrange(60)
    return itertools.islice(map(_Way, *cycles), start, None)


def _fits(form: Form, sizes: Mapping[str, int], most: int) -> bool:
    """Whether no loop nest has more turns than that, and no tensor more cells."""
    try:
        made = traced(call := form.call(sizes), form.dtype).definitions
    except cf.CellfoldError:
        return False
    loops = [it.operation.extents for it in made if isinstance(it.operation, MapReduce)]
    shapes = (*call.operands, *loops, *(it.value.shape for it in made))
    return max(map(math.prod, shapes)) <= most


def _grown(form: Form, sizes: Mapping[str, int], names: Sequence[str], most: int) -> Call:
    """Take some sizes, in turn, just past their next power of two, for as long as that fits."""
    for name in itertools.cycle(names):
        larger = {**sizes, name: max(2 * sizes.get(name, 1) - 1, sizes.get(name, 1) + 1)}
        if not _fits(form, larger, most):
            break
        sizes = larger
    return form.call(sizes)


def _is_one_map(form: Form) -> bool:
    made = [it.operation for it in traced(form.call({}, 2), form.dtype).definitions]
    return len(made) < 2 and all(
        isinstance(it, MapReduce) and not (it.reduction or it.copies) for it in made
    )


def _large_calls(row: Row, power: int, seed: int, count: int) -> Iterator[tuple[Call, np.dtype]]:
    """Each size in turn is the long one, and then all share the work. The dtypes take turns.

    The many functions of elements have their loops in common, so each gets one call.
    """
    rng, most = random.Random(f"{row.name} {power} {seed}"), 2 ** (power + 1) + 2**power // 4
    kinds = itertools.cycle(rng.sample(list(row.dtypes), len(row.dtypes)))
    first = Form(row, row.dtypes[-1], seed, 0, max(lowest_rank(row.sized_drawer), 2))
    places = rng.sample([*range(len(first.names)), None], len(first.names) + 1)
    count = 1 if _is_one_map(first) else min(count, max(len(places), len(row.dtypes)))
    for turn, place in zip(range(count), itertools.cycle(places), strict=False):
        form = first._replace(dtype=next(kinds), turn=turn + power)
        names = rng.sample(form.names, len(form.names))
        if place is None:
            yield _grown(form, {}, names, 8 * most if len(names) > 2 else most), form.dtype
        elif _fits(form, long := {form.names[place % len(names)]: 2**power + 1}, 4 * most):
            yield _grown(form, long, [it for it in names if it not in long], most), form.dtype
        else:
            yield _grown(form, {}, list(long), most), form.dtype


def at_scale(rows: Sequence[Row], seed: int, calls: Mapping[int, int]) -> Result:
    """`calls` says how many to make of each row, at most, at each power of two."""
    count = 0
    for row in rows:
        ways = _ways(row, seed)
        for power, most in calls.items():
            for call, dtype in _large_calls(row, power, seed, most):
                count, way = count + 1, next(ways)
                operands = operands_of(call, dtype, seed, "unit")
                expected = plain_loops.results(traced(call, dtype), operands)
                given = way.answer(call, operands)
                if isinstance(given, Refusal) or not all(
                    map(size_changes_no_result, expected, given)
                ):
                    return Result(
                        "refuted",
                        f"{call.name} on {dtype} of {call.operands} with {call.facts}; {way}",
                    )
    return Result("tested", f"{count} cases")


def _tall_calls(row: Row, seed: int, between: int) -> Iterator[tuple[Call, np.dtype]]:
    """At the highest ranks only a few axes have an extent. At rank 7 all do, under each option."""
    rng = random.Random(f"{row.name} {seed}")
    for turn, rank in enumerate((MAX_RANK, MAX_RANK, *rng.sample(range(8, MAX_RANK), between))):
        form = Form(row, rng.choice(row.dtypes), seed, turn, rank)
        axes = [0, *rng.sample(range(rank), 3), rank - 2, rank - 1]
        yield form.call({f"extent {axis}": 2 for axis in axes}), form.dtype
    for form in each_option(row, row.dtypes[0], seed, _FULL_RANK) if between else ():
        yield form.call({f"extent {axis}": 2 for axis in range(_FULL_RANK)}), form.dtype


def at_each_rank(rows: Sequence[Row], seed: int, between: int) -> Result:
    """Against the definition."""
    count = 0
    for row in rows:
        for (call, dtype), way in zip(
            _tall_calls(row, seed, between), _ways(row, seed), strict=False
        ):
            operands = operands_of(call, dtype, seed, "unit")
            defined = answer_of(call.run, cellfold_spec, *operands)
            if not operation_gives_its_bits(defined, way.answer(call, operands)):
                return Result("refuted", f"{call} on {dtype}; {way}")
            count += 1
    return Result("tested", f"{count} cases")


def _odd_values(rng: random.Random, x: Array) -> Array:
    """Values that invite a short cut: all alike, all zeros, in order, or with special ones."""
    seed = rng.randrange(2**16)
    kinds: Sequence[Callable[[], Array]] = (
        lambda: np.zeros_like(x),
        lambda: np.full_like(x, x.flat[0]),
        lambda: np.sort(x, None).reshape(x.shape),
        *(
            functools.partial(values, seed, x.shape, x.dtype, it)
            for it in ("zeros", "many special")
        ),
    )
    return rng.choice(kinds)()


def on_small_sizes(row: Row, seed: int, rounds: int) -> Result:
    """Against the definition, with each option, at ranks to 5. One size may be a few dozen."""
    rng, ways, count = random.Random(f"{row.name} {seed}"), _ways(row, seed), 0
    lowest = max(lowest_rank(row.sized_drawer), 1)
    traces = operation_compiles_to_itself not in row.exempt
    alone = not traces or _is_one_map(Form(row, row.dtypes[-1], seed, 0, lowest))
    ranks = (2, 1) if alone else (1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 1, 2)
    for turn, rank in enumerate(ranks * rounds):
        dtype = rng.choice(row.dtypes) if turn % 2 else row.dtypes[0]
        form = Form(row, dtype, seed + turn // 4, turn, max(rank, lowest))
        sizes = {name: rng.choice((3, 5, 2)) for name in form.names}
        sizes[rng.choice(form.names)] = rng.choice((37, 6, 11)) if rank > 1 else 37
        while traces and max(sizes.values()) > 1 and not _fits(form, sizes, _MOST_TERMS):
            name = rng.choice(form.names)
            sizes[name] = (sizes[name] + 1) // 2
        call, way = form.call(sizes), next(ways)
        usual = operands_of(call, dtype, seed + turn, "unit")
        odd = [x if n in call.fixed else _odd_values(rng, x) for n, x in enumerate(usual)]
        for operands in usual, odd:
            defined = answer_of(call.run, cellfold_spec, *operands)
            if not operation_gives_its_bits(defined, way.answer(call, operands)):
                return Result("refuted", f"{call} on {dtype}; {way}")
            count += 1
    return Result("tested", f"{count} cases")
