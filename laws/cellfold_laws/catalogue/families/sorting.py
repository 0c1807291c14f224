"""sort, argsort and topk."""

import itertools
from typing import Any

import numpy as np

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call, Drawer, Pick, from_rank, plain
from cellfold_laws.generators.values import edges, values
from cellfold_laws.mutants import Mutant
from cellfold_laws.obligations import obligation
from cellfold_laws.provers.claims import Result
from cellfold_spec import sorting as spec
from cellfold_spec.cells import is_axis
from cellfold_spec.operations import operation_compiles_to_itself
from cellfold_spec.scale import no_size_is_special
from cellfold_spec.shapes import Shape

_FILE = "cellfold/ops/sorting.py"
_TIES, _LONG = "sorting_keeps_ties_in_index_order", "leading_positions_go_first"


def _whole(name: str) -> Drawer:
    @from_rank(1)
    def drawer(pick: Pick, shape: Shape) -> Call:
        return plain(name, shape, axis=pick.axis(shape), descending=pick.among([True, False]))

    return drawer


@from_rank(1)
def _topk(pick: Pick, shape: Shape) -> Call:
    axis = pick.axis(shape)
    extent = shape[axis] if is_axis(shape, axis) else 0
    k = pick.among([(extent + 1) // 2, pick.integer(0, extent)])
    return plain("topk", shape, k=k, axis=axis, largest=pick.among([True, False]))


@obligation(
    spec.leading_positions_go_first,
    "sweep",
    "argsort and topk; every dtype; both directions; boundary values and others, each repeated; "
    "lines of {lengths}",
    lengths=((300,), (300, 2**12 + 1), (300, 2**12 + 1, 2**16 + 1, 2**20 + 1)),
)
def _(seed: int, lengths: Shape) -> Result:
    random, count = np.random.default_rng(seed), 0
    kinds: tuple[np.dtype, ...] = dtypes.ALL
    for dtype, length, descending in itertools.product(kinds, lengths, (False, True)):
        pool = np.concatenate([edges(dtype), values(seed, (length // 9,), dtype, "ordinary")])
        line = random.choice(pool, length)
        found = {length: cf.argsort(line, descending=descending)}
        found |= {k: cf.topk(line, k, largest=descending)[1] for k in (1, 50, length // 2)}
        for k, positions in found.items():
            count += 1
            ordered = spec.leading_positions_go_first(line, descending, positions.numpy())
            if positions.shape != (k,) or not ordered:
                return Result("refuted", f"{k} of {length} {dtype}, descending={descending}")
    return Result("tested", f"{count} cases")


def _row(name: str, drawer: Drawer, summary: str, *mutants: Any) -> Row:
    return Row(
        name,
        drawer,
        dtypes.ALL,
        summary,
        bits_law=spec.sorting_keeps_ties_in_index_order,
        laws=[_LONG],
        # They hand their keys to NumPy, where neither a trace nor a solver can follow.
        exempt=[operation_compiles_to_itself, no_size_is_special],
        mutants=[Mutant(it, _FILE, old, new, laws) for it, old, new, laws in mutants],
    )


ROWS = [
    _row(
        "sort",
        _whole("sort"),
        "The elements in order along the axis",
        ("sort_puts_nan_first", "(size.dtype).max", "(size.dtype).min", (_TIES, _LONG)),
        ("sort_parts_the_zeros", "x < 0, -size", "1 / x < 0, ~size", (_LONG,)),
    ),
    _row(
        "argsort",
        _whole("argsort"),
        "The positions, as int64, from which `sort` takes its elements",
        ("argsort_is_unstable", 'keys.argsort(kind="stable")', "keys.argsort()", (_LONG,)),
    ),
    _row(
        "topk",
        _topk,
        "The first `k` of `sort` and of `argsort`, as a pair",
        (
            "topk_takes_the_last_of_equals",
            "equal.cumsum(-1) <=",
            "equal[..., ::-1].cumsum(-1)[..., ::-1] <=",
            (_LONG,),
        ),
    ),
]
