"""Explore, with Z3, each way from a row's public function down to the executor."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold.plan.assembly import plan_concat
from cellfold_laws.catalogue.forms import Form, dtypes_of, each_option
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import lowest_rank
from cellfold_laws.generators.sizes import Sizes, operands_of
from cellfold_laws.obligations.common.outcomes import answer_of
from cellfold_laws.obligations.joints.stand_ins import (
    Hollow,
    down_to_the_executor,
    hollow_tensor,
    replaced,
)
from cellfold_laws.provers.claims import Result, describe
from cellfold_laws.provers.symbolic import Path, Undecided
from cellfold_laws.provers.ways import ways
from cellfold_spec.law import assume
from cellfold_spec.scale import is_small, no_size_is_special
from cellfold_spec.shapes import Shape

_LARGEST = 2**40
_MOST_ELEMENTS = 2**23
"""Past this the definitions are too slow to say what a call should give."""


class _HollowSizes(Sizes):
    def indices(self, shape: Shape, low: int, high: int) -> Any:
        return Hollow(shape, self.among([np.int64, np.int32]))

    def mask(self, shape: Shape) -> Any:
        return Hollow(shape, dtypes.BOOL)


class _Subject(NamedTuple):
    """The size that is named `thin` is 1, and the others are 2 or more."""

    form: Form
    thin: str = ""

    def run_on_symbols(self, path: Path) -> None:
        def size(name: str) -> Any:
            return 1 if name == self.thin else path.integer(name, 2, _LARGEST)

        call, _ = self.form.drawn(size, _HollowSizes)
        as_it_comes = (hollow_tensor, Hollow)[bool(self.thin)]
        call.run(cf, *map(as_it_comes, call.operands, dtypes_of(call, self.form.dtype)))

    def fault(self, sizes: Mapping[str, int]) -> str | None:
        """Try the real code against the definition."""
        if np.prod([*sizes.values()], dtype=float) > _MOST_ELEMENTS:
            return None
        call, dtype = self.form.call(sizes), self.form.dtype
        for mix in "unit", "zeros", "a few special":
            operands = operands_of(call, dtype, self.form.seed, mix)
            given = operands if self.thin else list(map(cf.tensor, operands))
            with cf.context(engine="inline"):
                defined = answer_of(call.run, cellfold_spec, *operands)
                if not no_size_is_special({}, defined, answer_of(call.run, cf, *given)):
                    return f"{call} differs from its definition, on {mix} {dtype} values"
        return None


def _subjects(row: Row, seed: int, ranks: Sequence[int]) -> Iterator[_Subject]:
    """Each rank has a seed of its own, and so other combinations of options."""
    possible = sorted({max(rank, lowest_rank(row.sized_drawer)) for rank in ranks})
    for (number, dtype), rank in itertools.product(enumerate(row.dtypes), possible):
        for form in each_option(row, dtype, seed + rank, rank):
            yield _Subject(form)
            if form.turn == 0:
                names = form.names
                yield _Subject(form, names[(seed + number) % len(names)])


def _judge(
    subject: _Subject, sizes: Mapping[str, int], raised: BaseException | None
) -> Result | None:
    """The sizes that need not be large are first tried at 1, where the definition is quickest."""
    thinned = {name: size for name, size in sizes.items() if not is_small({name: size})}
    for tried in (thinned, sizes) if thinned else (sizes,):
        if fault := subject.fault(tried):
            return Result("refuted", fault)
    where = f"{subject.form.row.name} of {subject.form.dtype} with {sizes}"
    if raised:
        return Result("inconclusive", f"{where}: the symbolic run raised {describe(raised)}")
    if thinned:
        return Result("inconclusive", f"{where} goes a way that no small call tests")
    return None


def _if_countable(plan: Any, parts: Sequence[Any], axis: int, capacity: int) -> Any:
    """That a joined extent fits in 64 bits is a check of capacity too."""
    assume(sum(part.shape[axis] for part in parts) < 2**63)
    return plan(parts, axis, capacity)


def explore(rows: Sequence[Row], seed: int, ranks: Sequence[int]) -> Result:
    """A form with one way needs no trial here: the laws of every operation sample that way."""
    subjects = [subject for row in rows for subject in _subjects(row, seed, ranks)]
    found = []
    joining = replaced((plan_concat, functools.partial(_if_countable, plan_concat)))
    with down_to_the_executor(), joining, cf.context(engine="inline", always_split=False):
        for subject in subjects:
            try:
                found.append(list(ways(subject.run_on_symbols)))
            except Undecided as why:
                return Result("inconclusive", f"{subject.form.row.name}: {why}")
    doubts = []
    for subject, own in zip(subjects, found, strict=True):
        if not own:
            return Result("inconclusive", f"no sizes make a call of {subject.form.row.name}")
        for sizes, raised in own:
            if (len(own) > 1 or raised) and (result := _judge(subject, sizes, raised)):
                if result.verdict == "refuted":
                    return result
                doubts.append(result)
    return doubts[0] if doubts else Result("proved", f"{sum(map(len, found))} paths")
